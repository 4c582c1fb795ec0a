"""Each data set's official format, in miniature."""

import functools
import gzip
import hashlib
import http.server
import os
import pickle
import shutil
import socket
import struct
import threading
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat

from polynas import InputError
from polynas.config.datasets import DataConfig
from polynas.data import download
from polynas.data.identification import identify
from tests.helpers import load_data, pixels_and_names, save_image, write

LABELS = [0, 1, 0, 1]


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, dtype=np.uint8)


def recognised(path):
    return identify(DataConfig(path=Path(path).resolve())).data.name


def held_out(dataset):
    """With any copies of training samples."""
    given = dataset.decoded.splits
    return pixels_and_names(dataset, given["test" if "test" in given else "val"])


def dump(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(pickle.dumps(value, protocol=2))


def write_cifar10(root):
    folder, images = Path(root, "cifar-10-batches-py"), noise(4, 3, 32, 32)
    for name in [*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"]:
        dump(folder / name, {"data": images.reshape(4, -1), "labels": LABELS})
    dump(folder / "batches.meta", {"label_names": ["airplane", "bird"]})
    return images.transpose(0, 2, 3, 1)


def test_cifar10():
    images = write_cifar10("data")
    pixels, names = held_out(load_data("data"))
    assert recognised("data") == recognised("data/cifar-10-batches-py") == "cifar10"
    assert (pixels == images).all()
    assert names == ["airplane", "bird"] * 2


def test_a_cifar_file_cannot_run_code():
    class Payload:
        def __reduce__(self):
            return os.mkdir, ("ran",)

    write_cifar10("data")
    dump(Path("data/cifar-10-batches-py/test_batch"), Payload())
    with pytest.raises(InputError, match="test_batch is not a CIFAR file"):
        load_data("data")
    assert not Path("ran").exists()


def test_cifar10_is_downloaded_once(monkeypatch, tmp_path):
    images = write_cifar10("unpacked")
    archive = Path(shutil.make_archive("site/cifar", "gztar", "unpacked"))
    checksum = hashlib.md5(archive.read_bytes()).hexdigest()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "site")
    monkeypatch.setenv("POLYNAS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(download, "_TRIES", 1)
        for wrong in ({"absent.tar.gz": checksum}, {archive.name: checksum[::-1]}):
            monkeypatch.setitem(download._SOURCES, "cifar10", (address, wrong))
            with pytest.raises(InputError, match=r"could not be downloaded.*--data"):
                load_data(name="cifar10")
        monkeypatch.setitem(download._SOURCES, "cifar10", (address, {archive.name: checksum}))
        load_data(name="cifar10")
        server.shutdown()
    assert (held_out(load_data(name="cifar10"))[0] == images).all()


def test_cifar100_is_picked_by_name_from_a_shared_folder():
    write_cifar10("data")
    folder, images = Path("data/cifar-100-python"), noise(4, 3, 32, 32)
    for name in ("train", "test"):
        batch = {"data": images.reshape(4, -1), "fine_labels": LABELS, "coarse_labels": [0] * 4}
        dump(folder / name, batch)
    dump(folder / "meta", {b"fine_label_names": [b"apple", b"bed"]})
    pixels, names = held_out(load_data("data", name="cifar100"))
    assert recognised(folder) == "cifar100"
    assert (pixels == images.transpose(0, 2, 3, 1)).all()
    assert names == ["apple", "bed"] * 2


def test_stl10_is_stored_by_columns_and_counts_from_one():
    images = noise(4, 96, 96, 3)
    folder = write("data/stl10_binary/class_names.txt", "airplane\nbird\n").parent
    for split in ("train", "test"):
        (folder / f"{split}_X.bin").write_bytes(images.transpose(0, 3, 2, 1).tobytes())
        (folder / f"{split}_y.bin").write_bytes(bytes(label + 1 for label in LABELS))
    pixels, names = held_out(load_data("data"))
    assert recognised("data") == "stl10"
    assert (pixels == images).all()
    assert names == ["airplane", "bird"] * 2
    (folder / "test_X.bin").write_bytes(b"cut short")
    with pytest.raises(InputError, match="damaged"):
        load_data("data")


@pytest.mark.parametrize(("suffix", "pack"), [("", bytes), (".gz", gzip.compress)])
def test_mnist(suffix, pack):
    images, folder = noise(4, 28, 28), Path("data/MNIST/raw")
    folder.mkdir(parents=True)
    for prefix in ("train", "t10k"):
        raw = struct.pack(">4I", 2051, 4, 28, 28) + images.tobytes()
        (folder / f"{prefix}-images-idx3-ubyte{suffix}").write_bytes(pack(raw))
        raw = struct.pack(">2I", 2049, 4) + bytes([7, 2, 7, 2])
        (folder / f"{prefix}-labels-idx1-ubyte{suffix}").write_bytes(pack(raw))
    pixels, names = held_out(load_data("data"))
    assert recognised("data") == "mnist"
    assert (pixels[..., 0] == images).all()
    assert names == ["7", "2"] * 2


def test_flowers102():
    folder = Path("data/flowers-102")
    for number in range(1, 7):
        save_image(folder / f"jpg/image_{number:05}.jpg", (40 * number,) * 3, (200, 160))
    savemat(folder / "imagelabels.mat", {"labels": np.uint8([[1, 2, 1, 2, 2, 1]])})
    savemat(folder / "setid.mat", {"trnid": [[1, 2]], "valid": [[3, 4]], "tstid": [[6, 5]]})
    dataset = load_data("data")
    pixels, names = held_out(dataset)
    assert recognised("data") == "flowers102"
    assert (dataset.preprocessing.resize, dataset.preprocessing.crop) == (150, 128)
    assert (pixels[:, 0, 0, 0].tolist(), names) == ([240, 200], ["1", "2"])


A, B = "n01440764", "n01443537"


def tiny_imagenet(root):
    write(
        root / "val/val_annotations.txt",
        f"val_0.JPEG\t{B}\t0\t0\t9\t9\nval_1.JPEG\t{A}\t0\t0\t9\t9\n",
    )
    save_image(root / "test/images/test_0.JPEG")
    return root / "train/{}/images", [root / f"val/images/val_{n}.JPEG" for n in (0, 1)]


def kaggle_imagenet(root):
    write(
        root / "LOC_val_solution.csv", f"ImageId,PredictionString\nv1,{B} 1 1 9 9\nv2,{A} 1 1 9 9\n"
    )
    root /= "ILSVRC/Data/CLS-LOC"
    return root / "train/{}", [root / f"val/v{n}.JPEG" for n in (1, 2)]


def devkit_imagenet(root):
    truth = write(
        root / "ILSVRC2012_devkit_t12/data/ILSVRC2012_validation_ground_truth.txt", "1\n2\n"
    )
    synsets = np.array([(1, B), (2, A)], dtype=[("ILSVRC2012_ID", "O"), ("WNID", "O")])
    savemat(truth.with_name("meta.mat"), {"synsets": synsets})
    return root / "train/{}", [root / f"val/ILSVRC2012_val_0000000{n}.JPEG" for n in (1, 2)]


def sorted_imagenet(root):
    return root / "train/{}", [root / f"val/{wnid}/0.JPEG" for wnid in (B, A)]


@pytest.mark.parametrize(
    "layout", [tiny_imagenet, kaggle_imagenet, devkit_imagenet, sorted_imagenet]
)
def test_the_imagenets_keep_their_official_val_for_testing(layout):
    train, (val_of_b, val_of_a) = layout(Path("data"))
    for wnid in (A, B):
        for number in range(3):
            save_image(Path(str(train).format(wnid), f"{number}.JPEG"))
    save_image(val_of_a, (0, 0, 0))
    save_image(val_of_b, (255, 255, 255))
    dataset = load_data("data")
    pixels, names = held_out(dataset)
    is_tiny = layout is tiny_imagenet
    # Two WordNet folders alone are no sign of ImageNet.
    name = None if layout is sorted_imagenet else "imagenet"
    assert recognised("data") == ("tiny-imagenet" if is_tiny else name)
    assert dataset.decoded.shape[0] == (64 if is_tiny else 256 if name else 8)
    assert dict(zip(names, pixels[:, 0, 0, 0].tolist(), strict=True)) == {A: 0, B: 255}
    assert list(map(len, dataset.splits)) == [4, 2, 2]


def test_a_download_that_stalls_is_tried_three_times_and_then_given_up(monkeypatch, tmp_path):
    monkeypatch.setenv("POLYNAS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("polynas.data.download._SECONDS_OF_SILENCE", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"http://127.0.0.1:{silent.getsockname()[1]}"
        monkeypatch.setitem(download._SOURCES, "cifar10", (address, {"x.tar.gz": "0"}))
        with pytest.raises(InputError, match=r"could not be downloaded: .*timed out"):
            load_data(name="cifar10")
        silent.setblocking(False)
        for _ in range(3):
            silent.accept()[0].close()


def test_imagenet_is_never_downloaded():
    with pytest.raises(InputError, match="give its folder with --data"):
        load_data(name="imagenet")


IMAGES = noise(4, 8, 8, 3)


@pytest.mark.parametrize(
    ("arrays", "classes"),
    [
        ({"x": IMAGES, "y": LABELS, "classes": 2, "meta": np.array([{}])}, "01"),
        ({"X": IMAGES.transpose(0, 3, 1, 2) / 255, "y": np.eye(2)[LABELS]}, "01"),
        ({"images": IMAGES.astype(float), "labels": list("abab")}, "ab"),
        ({"x_train": IMAGES, "y_train": [3.0, 7.0, 3.0, 7.0]}, "37"),
        ({"train_images": IMAGES, "train_labels": np.c_[LABELS], "classes": ["p", "q"]}, "pq"),
    ],
)
def test_npz_as_people_write_it(arrays, classes):
    np.savez("data.npz", **arrays)
    pixels, names = pixels_and_names(load_data("data.npz"), range(4))
    assert (pixels == IMAGES).all()
    assert names == list(classes) * 2


def test_npz_with_splits_and_one_channel():
    grey = IMAGES[..., 0]
    np.savez_compressed("data.npz", x_train=grey, y_train=LABELS, x_test=grey[:1], y_test=[1])
    pixels, names = held_out(load_data("data.npz"))
    assert (pixels.shape, names) == ((1, 8, 8, 1), ["1"])


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"pictures": IMAGES}, "and has pictures"),
        ({"x": IMAGES, "y": [0, 1]}, "4 images but 2 labels"),
        ({"x": IMAGES[..., None], "y": LABELS}, "must be N×D, N×H×W"),
        ({"x": IMAGES * np.nan, "y": LABELS}, "not finite"),
        ({"x": IMAGES, "y": np.array([{}] * 4)}, "cannot be read as arrays"),
    ],
)
def test_a_bad_npz_is_explained(arrays, message):
    np.savez("data.npz", **arrays)
    with pytest.raises(InputError, match=message):
        load_data("data.npz")
