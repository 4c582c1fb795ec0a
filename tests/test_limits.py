"""Absurd and very large input, under caps on memory and processor time."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from polynas import InputError
from polynas.api import open_model
from polynas.config.families import FAMILIES, keys_of
from tests.helpers import POLYNAS, TINY, save_bundle, training, write

CAPPED = """
import atexit, resource, sys
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
resource.setrlimit(resource.RLIMIT_DATA, (4 * 2**30,) * 2)
peak = lambda: open("/proc/self/status").read().split("VmHWM:")[1].split()[0]
atexit.register(lambda: print(peak(), file=sys.stderr))
from polynas_cli import main
main()
"""


def capped(*words):
    """Its output, and its peak memory in GB."""
    done = subprocess.run([sys.executable, "-c", CAPPED, *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout, int(done.stderr.split()[-1]) * 1024 / 1e9


@pytest.mark.parametrize("family", FAMILIES)
def test_a_huge_number_is_refused_by_name(family):
    for key in keys_of(family).model_fields.keys() - {"family", "alpha", "dropblock_size"}:
        for value in (1e300, 1e308, 10**19):
            with pytest.raises(InputError, match="model"):
                open_model({"data": "cifar10", "model": {"family": family, key: value}})


@pytest.mark.slow
def test_five_thousand_classes_are_evaluated_in_proportion():
    images = np.random.default_rng(0).integers(256, size=(10_000, 4, 4), dtype=np.uint8)
    labels = np.arange(10_000) % 5000
    np.savez("a.npz", x_train=images, y_train=labels, x_test=images[::-1] // 2, y_test=labels)
    run = training(
        {"blocks": 1, "widths": [4]}, {"name": None, "path": "a.npz"}, epochs=1, batch_size=2000
    )
    run.run_epoch()
    save_bundle(run, "model")
    out, gigabytes = capped("evaluate", "model", "--json", "--out", "out")
    assert gigabytes < 1.3
    assert sum(map(sum, json.loads(out)["confusion"])) == 10_000
    assert Path("out/confusion.csv").read_text().count("\n") == 5001


@pytest.mark.slow
def test_the_largest_transparent_image_is_read_in_proportion():
    Image.new("RGBA", (10_900, 10_900), (9, 9, 9, 128)).save("a.png", compress_level=1)
    run = training(TINY, epochs=1)
    run.run_epoch()
    save_bundle(run, "model")
    assert capped("predict", "model", "a.png")[1] < 1.4


@pytest.mark.slow
def test_a_space_of_very_deep_networks_is_checked_in_time():
    write("a.yaml", "model: {blocks: [60, 60, 60], widths: [{min: 8, max: 64}, 16, 16]}")
    assert "is valid" in capped("check", "a.yaml")[0]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["pt2", "onnx", "mlflow", "bundle"])
def test_an_export_to_a_full_disk_is_a_message(kind):
    if subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    run = training({"blocks": 1, "widths": [32]}, epochs=1, batch_size=2000)
    run.run_epoch()
    save_bundle(run, "model")
    script = 'mkdir full && mount -t tmpfs -o size=16k none full && "$@"; echo $? $(ls -A full)'
    export = [POLYNAS, "export", "model", "--out", "full/a"]
    done = subprocess.run(
        ["unshare", "-rm", "sh", "-c", script, "sh", *export, "--format", kind],
        capture_output=True,
        text=True,
    )
    assert (done.stdout, done.stderr.splitlines()[-1][:24]) == ("1\n", "Error: the disk is full.")
