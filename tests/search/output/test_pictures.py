import warnings
from pathlib import Path

import pytest
from matplotlib.figure import Figure

from search.output.fonts import drawable
from search.output.pictures import label, save


def test_a_name_in_any_script_has_its_glyphs():
    if drawable("猫") != "猫":
        pytest.skip("needs a Chinese font")
    figure = Figure()
    figure.subplots().set_yticks(range(3), list(map(label, ["猫と犬", "кошка", "고양이"])))
    save(figure, Path("a.pdf"))
    with warnings.catch_warnings(action="error"):  # of a missing glyph
        figure.savefig("a.png")
    assert b"/Type3" not in Path("a.pdf").read_bytes()


def test_a_letter_that_no_font_has_is_drawn_as_its_code():
    assert label("a\U000f4242") == "a[F4242]"
