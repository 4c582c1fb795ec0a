import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from polynas.config.datasets import DataConfig
from polynas.data.dataset import load
from polynas.data.identification import identify
from polynas.data.splits import first_of_each_class
from tests.helpers import image_folder, load_data, save_image


def times_decoded(folder, loaders=1):
    task, finishes = identify(DataConfig(path=folder.resolve())), []

    def note(done, total):
        finishes.append(done == total)

    with ThreadPoolExecutor(loaders) as pool:
        assert len(set(pool.map(lambda _: load(task, note).decoded.digest, range(loaders)))) == 1
    return sum(finishes)


def test_workers_that_start_together_decode_once():
    folder = image_folder("data", count=50)
    assert times_decoded(folder, loaders=4) == 1
    assert times_decoded(folder) == 0


@pytest.mark.parametrize(
    "change",
    [
        lambda: save_image("data/cat/0.png", (1, 2, 3)),
        lambda: save_image("data/cat/new.png"),
        lambda: Path("data/cat/0.png").unlink(),
        lambda: Path("data/cat/0.png").rename("data/dog/moved.png"),
    ],
)
def test_a_changed_folder_replaces_its_entry_and_old_readers_go_on(change, monkeypatch):
    monkeypatch.setenv("POLYNAS_CACHE", "cache")
    before = load_data(image_folder("data"))
    change()
    assert load_data("data").decoded.digest != before.decoded.digest
    assert len(list(Path("cache").rglob("pixels.bin"))) == 1
    assert before.decoded.read(np.array([0]))[0, 0, 0, :2].tolist() == [10, 0]


def test_a_file_that_changes_but_keeps_its_size_is_read_again():
    save_image(image_folder("data") / "cat/z.bmp", (1, 2, 3))
    before = load_data("data").decoded.digest
    save_image("data/cat/z.bmp", (3, 2, 1))
    os.utime("data/cat/z.bmp", (1, 1))
    assert load_data("data").decoded.digest != before


def test_given_test_files_take_no_part_in_the_normalisation():
    image_folder("data/train"), image_folder("data/test")
    save_image("data/test/cat/white.png", (255, 255, 255))
    assert load_data("data").preprocessing.mean[:2] == pytest.approx((15 / 255, 1 / 255), abs=1e-6)


def test_splits_are_stratified_disjoint_and_always_the_same():
    dataset = load_data(name="digits")
    labels, (train, val, test) = dataset.decoded.labels, dataset.splits
    assert sorted(np.concatenate(dataset.splits)) == list(range(1797))
    assert (np.bincount(labels[val]) == np.bincount(labels) // 5).all()
    assert (np.bincount(labels[test]) == np.bincount(labels) // 10).all()
    # Stored runs depend on these staying as they are.
    assert (train[:3].tolist(), val[:3].tolist()) == ([1537, 997, 481], [1, 2, 4])
    assert (load_data(name="digits", val_fraction=0.4).splits.test == test).all()


def test_a_smaller_training_subset_lies_inside_a_larger_one():
    dataset = load_data(name="digits")
    labels = dataset.decoded.labels
    five, ten = (first_of_each_class(dataset.splits.train, labels, n) for n in (5, 10))
    assert np.bincount(labels[five]).tolist() == [5] * 10
    assert set(five) < set(ten)


WALK = """
import sys, numpy
from pathlib import Path
from polynas.config.datasets import DataConfig
from polynas.data.dataset import load
from polynas.data.identification import identify

for folder in sys.argv[1:]:
    dataset = load(identify(DataConfig(path=Path(folder), image_size=256)))
    for rows in numpy.array_split(dataset.splits.train, len(dataset.splits.train) // 32):
        dataset.decoded.read(rows)
    print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_stays_flat_as_a_folder_grows_tenfold(monkeypatch):
    monkeypatch.setenv("POLYNAS_CACHE", "cache")
    folders = [image_folder(f"data{count}", count=count) for count in (100, 1000)]
    output = subprocess.check_output([sys.executable, "-c", WALK, *folders], text=True)
    small, large = (int(kibibytes) * 1024 for kibibytes in output.split())
    added_pixels = 1800 * 256 * 256 * 3
    assert large - small < added_pixels / 5
