"""Small data sets on which a careless default gives a wrong result."""

import shutil
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits

from tests.helpers import save_image, write


def save(path, levels):
    save_image(path, Image.fromarray(np.clip(levels, 0, 255).astype(np.uint8)))


def arrows(root):
    random = np.random.default_rng(0)
    for number in range(300):
        levels, (row, start) = random.uniform(200, 255, (16, 16)), random.integers((4, 1), (12, 5))
        levels[row, start : start + 10] = 0
        for step in range(1, 4):
            levels[row - step : row + step + 1, start + step] = 0
        name = ("left", "right")[number % 2]
        save(f"{root}/{name}/{number}.png", levels if name == "left" else levels[:, ::-1])
    return root


def wide(root):
    random = np.random.default_rng(0)
    for number in range(300):
        levels, (row, column) = random.uniform(150, 200, (8, 24)), random.integers(0, (5, 21))
        levels[row : row + 4, column : column + 4] *= number % 2
        save(f"{root}/{('defect', 'ok')[number % 2]}/{number}.png", levels)
    return root


def scans(root):
    """Pale digits in usual/, and some with a black row in edge/ or at full contrast/."""
    random, digits = np.random.default_rng(0), load_digits()
    for number, (image, label) in enumerate(zip(digits.images, digits.target, strict=True)):
        ink = np.asarray(Image.fromarray(image / 16).resize((16, 16), Image.Resampling.BILINEAR))
        noise = random.normal(0, 3, (3, 16, 16))
        save(f"{root}/usual/{label}/{number}.png", 215 - 110 * ink + noise[0])
        if number < 100:
            below_the_edge = np.arange(16)[:, None] > 0
            save(f"{root}/edge/{label}/{number}.png", (215 - 110 * ink + noise[1]) * below_the_edge)
            save(f"{root}/contrast/{label}/{number}.png", 255 - 255 * ink + noise[2])
    return root


def by_brightness_and_grain(root):
    random = np.random.default_rng(0)
    for name, level, grain in (("day", 170, 10), ("night", 80, 10), ("snow", 170, 40)):
        for number in range(100):
            levels = random.normal(level + random.uniform(-25, 25), grain, (12, 12))
            save(f"{root}/{name}/{number}.png", levels)
    return root


def patients(root, column="patient"):
    """Each has a look of their own, and a label that has nothing to do with it."""
    random, rows = np.random.default_rng(0), [f"file,label,{column}"]
    for patient in range(100):
        look = random.uniform(40, 215, (8, 8))
        for visit in range(6):
            save(f"{root}/img/{patient}_{visit}.png", random.normal(look, 10))
            rows.append(f"{patient}_{visit}.png,{('well', 'ill')[patient % 2]},p{patient}")
    write(f"{root}/labels.csv", "\n".join(rows))
    return root


def rare_and_copied(root):
    """given/test is all copies of given/train, and unseen/ is not."""
    random, digits = np.random.default_rng(0), load_digits()
    for label, count in ((8, 400), (3, 100), (9, 25)):
        for split, size in (("given/train", count), ("given/val", count // 4), ("unseen", count)):
            for number, image in enumerate(
                random.choice(digits.images[digits.target == label], size)
            ):
                save(f"{root}/{split}/{label}/{number}.png", random.normal(9 * image + 50, 55))
        Path(root, f"given/test/{label}").mkdir(parents=True)
        for number in range(count // 4):
            shutil.copy(f"{root}/given/train/{label}/{number}.png", f"{root}/given/test/{label}")
    return root
