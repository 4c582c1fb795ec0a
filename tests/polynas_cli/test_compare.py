import re
from dataclasses import replace
from pathlib import Path

import pytest

from benchmarks.pretend import pretend_search
from search.report.comparison import Comparison
from search.space.space import Space
from search.study.folder import RunFolder
from search.study.stored import read_run
from tests.helpers import write
from tests.search.browser import chromium, console_errors, texts


@pytest.fixture(autouse=True)
def two_searches():
    for name, widths, epochs in (("narrow", [4, 8], 1), ("<i>wide", [4, 8, 64], 2)):
        model = {"blocks": 1, "widths": [{"values": widths}]}
        space = Space.load({"data": "digits", "model": model, "train": {"epochs": epochs}})
        pretend_search(space, RunFolder.at(f"runs/{name}"), 12)


def test_searches_are_measured_in_one_box_and_their_differences_named(cli):
    code, out, _ = cli("compare", "runs/narrow", "runs/<i>wide")
    assert code == 0 and re.search(r"train.epochs +1 +2", out) and "model.blocks" not in out
    assert "different numbers of epochs" in out and "data differs" not in out
    narrow, wide = (float(x.split()[-2]) for x in out.partition("─\n")[2].splitlines()[:2])
    assert 0 <= narrow < wide < 1


def test_equal_time_is_the_shorter_searchs():
    runs = {name: read_run(RunFolder.at(f"runs/{name}")) for name in ("narrow", "<i>wide")}
    volumes = {"narrow": [(5, 0.3)], "<i>wide": [(4, 0.2), (9, 0.6)]}
    rows = replace(Comparison.of(runs), volumes=volumes).rows()
    assert [row[-2:] for row in rows] == [["0.300", "0.300"], ["0.600", "0.200"]]


def test_only_a_comparison_is_replaced(cli):
    assert "two different" in cli("compare", "runs/narrow", "runs/narrow/").err
    write("mine.html", "mine")
    assert cli("compare", "runs/narrow", "runs/<i>wide", "--out", "mine.html").code == 2
    assert [cli("compare", "runs/narrow", "runs/<i>wide").code for _ in range(2)] == [0, 0]


@pytest.mark.slow
def test_the_page(cli):
    said = cli("compare", "runs/narrow", "runs/<i>wide").out
    with chromium() as browser:
        browser.get(Path("compare.html").resolve().as_uri())
        assert len(texts(browser, ".js-plotly-plot")) == 3
        assert texts(browser, "h1") == said.splitlines()[:1]
        assert texts(browser, ".claims li")[0].startswith("With a budget of")
        assert "● <i>wide" in texts(browser, "td")
        assert console_errors(browser) == []
