"""Small data sets whose pictures show their class: dark ones and light ones."""

from pathlib import Path

import numpy as np
import soundfile
from PIL import Image

from tests.helpers import load_data, pixels_and_names, save_image, write

SHADES = {"dark": 40, "light": 200}
FILES = [(name, f"{name[0]}{number:02}") for name in SHADES for number in range(10)]


noise = np.random.RandomState()


def values(name, top=255):
    return (SHADES[name] + noise.uniform(-30, 30, (12, 12))) * top / 255


def picture(name):
    return Image.fromarray(values(name).astype(np.uint8)).convert("RGB")


def pictures(pattern):
    for name, stem in FILES:
        save_image(Path("data", pattern.format(name=name, stem=stem)), picture(name))


def table(file, header, row, separator="\n"):
    rows = (
        row.format(name=name, stem=stem, n=n, label=n // 10, other=1 - n // 10, third=n % 3)
        for n, (name, stem) in enumerate(FILES)
    )
    write(Path("data", file), separator.join(filter(None, [header, *rows])))


def tone(path, hertz, rate=16_000, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    wave = np.sin(2 * np.pi * hertz * np.arange(rate // 4) / rate) / 2
    soundfile.write(path, wave + noise.normal(0, 0.01, len(wave)), rate, **options)


def warned(found):
    return " ".join(found["warnings"])


def assert_labels_fit(count=20, **keys):
    dataset = load_data("data", **keys)
    pixels, names = pixels_and_names(dataset, np.arange(len(dataset.decoded.labels)))
    assert len(names) == count
    assert [each.mean() > 120 for each in pixels] == [x in ("light", "1") for x in names]
