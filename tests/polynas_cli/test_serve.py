"""`predict`, `serve`, the MLflow model and the manual's ONNX recipe, on the same odd files."""

import base64
import json
import os
import runpy
import shutil
import sys
from pathlib import Path

import httpx
import numpy as np
import pytest
from PIL import Image

from polynas.serving import LARGEST_UPLOAD
from tests.helpers import (
    POLYNAS,
    ROOT,
    finish,
    running,
    save_bundle,
    save_image,
    training,
    wait_for,
)
from tests.search.harness import answers, free_port
from tests.test_docs import blocks

pytestmark = pytest.mark.slow
SIDES = {"top": 0, "left": 1, "bottom": 2}


def dark_at(side, seed):
    half = np.repeat([40, 215], 8)[:, None] + np.random.default_rng(seed).integers(
        40, size=(16, 16)
    )
    return np.rot90(half, SIDES[side]).astype(np.uint8)


@pytest.fixture
def expected(cli):
    for side in SIDES:
        for number in range(20):
            save_image(f"photos/{side}/{number}.png", Image.fromarray(dark_at(side, number)))
        pixels, exif = dark_at(side, 99), Image.Exif()
        exif[0x112] = 6
        save_image(f"odd/{side}-turned.jpg", Image.fromarray(np.rot90(pixels)), exif=exif)
        save_image(
            f"odd/{side}-clear.png", Image.fromarray(np.dstack([0 * pixels] * 3 + [255 - pixels]))
        )
        save_image(f"odd/{side}-deep.png", Image.fromarray(pixels.astype(np.uint16) * 257))
        save_image(f"odd/{side}-float.tif", Image.fromarray(pixels.astype(np.float32) / 255))
    model = {"blocks": 1, "widths": [8, 8], "phi": "batch", "dropblock": 0}
    data = {"name": None, "path": "photos"}
    save_bundle(
        finish(training(model, data, recipe="fast", epochs=15, batch_size=8, augment=[])), "model"
    )
    rows = json.loads(cli("predict", "model", "odd", "--json").out)
    assert [x["class"] for x in rows] == [Path(x["file"]).name.partition("-")[0] for x in rows]
    return rows


def assert_same(found, expected):
    assert [x["class"] for x in found] == [x["class"] for x in expected]
    shares = [x["probabilities"][x["class"]] for x in found]
    assert shares == pytest.approx([x["probability"] for x in expected], abs=1e-4)


def test_serve_answers_as_predict_does_and_survives_bad_uploads(expected):
    port = free_port()
    command = [POLYNAS, "serve", "model", "--port", str(port)]
    with (
        running(command),
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=90, trust_env=False) as client,
    ):
        wait_for(lambda: answers("127.0.0.1", port))
        files = [Path(each["file"]).read_bytes() for each in expected]
        form = {"content-type": "multipart/form-data; boundary=x"}
        for status, request in (
            (400, {"content": b""}),
            (400, {"content": files[0][:60]}),
            (400, {"content": b"II*\0" + bytes(range(200))}),
            (400, {"files": {"other": files[0]}}),
            (400, {"content": b"--y", "headers": form}),
            (413, {"content": bytes(LARGEST_UPLOAD + 1)}),
            (413, {"content": (bytes(2**20) for _ in range(33))}),
        ):
            refusal = client.post("/predict", **request)
            assert (refusal.status_code, bool(refusal.json()["detail"])) == (status, True)
        assert client.get("/health", headers={"host": "elsewhere.example"}).status_code == 400
        assert client.get("/health").json()["status"] == "ok"
        assert_same([client.post("/predict", content=x).json() for x in files], expected)
        assert_same([client.post("/predict", files={"file": x}).json() for x in files], expected)


def test_the_mlflow_model_takes_files_without_polynas(cli, expected):
    assert cli("export", "model", "--out", "served", "--format", "mlflow").code == 0
    for name in ("polynas", "search", "workers"):
        Path("hidden", name).mkdir(parents=True)
        Path("hidden", name, "__init__.py").write_text("raise ImportError")
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "PYTHONPATH": str(Path("hidden").resolve())}
    command = [sys.executable, "-m", "mlflow", "models", "serve", "-m", "served"]
    command += ["--env-manager", "local", "--port", str(port := free_port())]

    def ask(**body):
        return httpx.post(
            f"http://127.0.0.1:{port}/invocations", json=body, timeout=90, trust_env=False
        )

    with running(command, env=environment) as server:
        wait_for(lambda: answers("127.0.0.1", port) or server.poll() is not None)
        assert server.poll() is None, server.output()
        texts = [base64.b64encode(Path(x["file"]).read_bytes()).decode() for x in expected]
        assert_same(ask(inputs=texts).json()["predictions"], expected)
        assert_same(
            ask(dataframe_records=[{"image": x} for x in texts]).json()["predictions"], expected
        )
        assert "raw pixels" in ask(inputs=[[dark_at("top", 0).tolist()] * 3]).text
        assert ask(inputs=["aGVsbG8="]).status_code == 400


def test_the_mlflow_model_loads_on_a_machine_with_a_gpu(cli, expected, monkeypatch):
    assert cli("export", "model", "--out", "served", "--format", "mlflow").code == 0
    import mlflow.pyfunc

    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    model = mlflow.pyfunc.load_model("served")
    assert_same(model.predict([Path(x["file"]).read_bytes() for x in expected]), expected)


def test_the_manuals_onnx_recipe(cli, expected, capsys):
    assert cli("export", "model", "--out", "model.onnx").code == 0
    Path("example.py").write_text(*blocks(ROOT / "docs/export.md", "python"))
    for row in expected:
        shutil.copy(row["file"], "photo.jpg")
        [logits] = runpy.run_path("example.py")["logits"]
        assert capsys.readouterr().out.strip() == row["class"]
        assert 1 / np.exp(logits - logits.max()).sum() == pytest.approx(
            row["probability"], abs=1e-3
        )
