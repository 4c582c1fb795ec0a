import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from polynas import RunError, export
from tests.helpers import training
from tests.polynas.models.test_families import NARROW

MODELS = {name: model for name, (model, _) in NARROW.items()} | {
    "dense pdc": {"base": "dpdc", "width_scale": 0.125, "blocks": 1, "init": "torch"},
    "attention": NARROW["polynext"][0] | {"mixer": "attention"},
    "attention by position": NARROW["polynext"][0] | {"mixer": "attention", "norm": "position"},
    "encryptable ccp": {
        "decomposition": "ccp",
        "blocks": 1,
        "widths": [8, 8],
        "alpha": 1,
        "he": True,
    },
}

# Each runs every file of its kind, where the modules in its first line cannot be imported.
RUN_PT2 = """
import sys; sys.modules.update(dict.fromkeys(["polynas", "workers", "search"]))
import json, pathlib, numpy as np, torch
for file in pathlib.Path().glob("*.pt2"):
    extras = {"config.json": ""}
    model = torch.export.load(file, extra_files=extras).module()
    images = torch.from_numpy(np.load(file.with_suffix(".npy")))
    logits = [model(images[:size]).tolist() for size in (1, 7)]
    print(json.dumps([file.stem, logits, json.loads(extras["config.json"])["class_names"]]))
"""
RUN_ONNX = """
import sys; sys.modules.update(dict.fromkeys(["polynas", "torch", "onnx", "onnxscript"]))
import json, pathlib, numpy as np, onnxruntime
for file in pathlib.Path().glob("*.onnx"):
    session = onnxruntime.InferenceSession(file)
    images = np.load(file.with_suffix(".npy"))
    logits = [session.run(["logits"], {"images": images[:size]})[0].tolist() for size in (1, 7)]
    classes = json.loads(session.get_modelmeta().custom_metadata_map["class_names"])
    print(json.dumps([file.stem, logits, classes]))
"""


@pytest.mark.slow
def test_every_family_runs_without_polynas_at_any_batch_size():
    expected = {}
    for name, model in MODELS.items():
        size = 32 if name in ("alexnet", "squeezenet", "inception") else 8
        data = {"image_size": size, "train_per_class": 32}
        run = training(model, data, epochs=1, batch_size=8, lr=0.02, clip_norm=2)
        run.run_epoch()
        images, _ = next(run._batches.in_order(run.rows, 7))
        np.save(f"{name}.npy", images.contiguous().numpy())
        expected[name] = run.network.eval()(images).detach().numpy()
        for kind, write in (("pt2", export.write_pt2), ("onnx", export.write_onnx)):
            export.export(run.bundle(), run.network, write, Path(f"{name}.{kind}"))
    for script in (RUN_PT2, RUN_ONNX):
        done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        results = list(map(json.loads, done.stdout.splitlines()))
        assert {name for name, *_ in results} == set(MODELS)
        for name, (one, seven), classes in results:
            np.testing.assert_allclose(one, expected[name][:1], rtol=0, atol=1e-4, err_msg=name)
            np.testing.assert_allclose(seven, expected[name], rtol=0, atol=1e-4, err_msg=name)
            assert classes == list("0123456789")


def test_an_export_that_reads_back_wrong_is_not_kept():
    def write_wrongly(bundle, network, folder):
        loaded = export.write_bundle(bundle, network, folder)
        with torch.no_grad():
            loaded.head.bias[3] += 0.01
        return loaded

    run = training(epochs=1)
    run.run_epoch()
    with pytest.raises(RunError, match=r"differ from the model's by 0\.01,"):
        export.export(run.bundle(), run.network, write_wrongly, Path("out"))
    assert not list(Path().iterdir())
