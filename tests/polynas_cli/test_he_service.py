"""A real server, and real clients."""

import io
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tomllib
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path

import certifi
import httpx
import numpy as np
import pandas
import pytest
import torch
from torch import nn

import polynas
from benchmarks.pack import with_dependencies
from polynas import he
from polynas.container import Container
from polynas.he.service import key_store
from polynas.he.service.key_store import Holder
from tests.helpers import ROOT, image_folder, running, wait_for, write
from tests.search.harness import free_port

pytestmark = pytest.mark.slow

TOKEN = "open-sesame"
HEAVY = ["torch", "ray", "mlflow", "optuna", "scipy", "fastapi"]
CERTIFY = (
    "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1 "
    "-keyout server.key -out server.pem"
)
MAIN = "import sys; sys.modules.update(dict.fromkeys({!r})); from polynas_cli import main; main()"


class Quadratic(nn.Module):
    def __init__(self, seed=0):
        super().__init__()
        torch.manual_seed(seed)
        self.hidden, self.head = nn.Linear(4, 4), nn.Linear(4, 3)

    def forward(self, x):
        return self.head(self.hidden(x).square())


def plain(inputs):
    return Quadratic()(torch.tensor(inputs).float()).detach().numpy()


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    he.compile(Quadratic(), torch.randn(64, 4)).save(folder := tmp_path_factory.mktemp("model"))
    return folder


@contextmanager
def serving(model, *flags, port=0, token=TOKEN):
    command = [sys.executable, "-c", MAIN.format(HEAVY[:4]), "he", "serve", model, "--port", port]
    environment = os.environ | {"POLYNAS_TOKEN": token}
    with running([*map(str, command), *flags], env=environment) as server:
        wait_for(lambda: "A client runs" in server.output() or server.poll() is not None)
        assert server.poll() is None, server.output()
        yield re.search(r"https?://127.0.0.1:\d+", server.output())[0]
        assert server.poll() is None and "Traceback" not in server.output(), server.output()


@pytest.fixture(scope="module")
def url(model):
    with serving(model, "--queue", "2") as found:
        yield found


def test_four_clients_at_once_and_across_a_restart(model):
    port, inputs = free_port(), np.random.default_rng(0).normal(size=(4, 6, 4))

    def ask(number):
        remotes[number] = remotes[number] or he.Remote(address, f"keys-{number}", token=TOKEN)
        return remotes[number].predict(inputs[number])

    remotes = [None] * 4
    with ThreadPoolExecutor(4) as pool:
        with serving(model, "--queue", "2", port=port) as address:
            before = list(pool.map(ask, range(4)))
            assert httpx.get(f"{address}/health").json()["clients"] == 4
        asked_while_away = pool.map(ask, range(4))
        with serving(model, port=port):
            after = list(asked_while_away)
    for found in (before, after):
        np.testing.assert_allclose(found, plain(inputs), atol=1e-4)
    assert len({Path(f"keys-{n}/secret.key").read_bytes() for n in range(4)}) == 4


def test_the_command_needs_nothing_heavy_and_sends_its_keys_once(url, cli, monkeypatch):
    np.save("=a.npy", inputs := np.random.default_rng(0).normal(size=(2, 4)))
    words = ["he", "predict", "=a.npy", "--server", url, "--keys", "keys"]
    monkeypatch.setenv("POLYNAS_TOKEN", TOKEN)
    out = subprocess.check_output([sys.executable, "-c", MAIN.format(HEAVY), *words, "--json"])
    np.testing.assert_allclose([x["logits"] for x in json.loads(out)], plain(inputs), atol=1e-4)
    Path("keys/public").rename("sent")
    assert cli(*words).out.count("=a.npy") == 2

    he.compile(Quadratic(1), torch.randn(64, 4)).save("other")
    he.Client.keygen("other", "foreign")
    np.save("complex.npy", inputs * 1j)
    for changes, code, message in [
        (["complex.npy"], 2, "cannot be read as an array of numbers"),
        (["--ca", certifi.where()], 2, "Write https://"),
        (["--token", "guess"], 2, "missing or wrong"),
        (["--keys", "foreign"], 2, "another compiled model"),
        (["--keys", "new", "absent.npy"], 2, "absent.npy does not exist"),
        (["--server", f"{url}/elsewhere"], 2, "answered 404"),
        (["--server", "ftp://127.0.0.1"], 2, "is not a URL"),
        (["--server", f"127.0.0.1:{free_port()}"], 1, "does not answer"),
    ]:
        done = cli(*words, *changes)
        assert (done.code, message in done.err, done.err.count("\n")) == (code, True, 1), done.err
    unreadable = cli("he", "predict", "complex.npy", "--server", url, "--keys", "new")
    assert unreadable.code == 2 and "makes keys" not in unreadable.err
    assert not Path("new").exists()


def test_many_inputs_come_back_in_order(url):
    inputs = np.random.default_rng(0).normal(size=(4 * 64 + 65, 4))
    found = he.Remote(url, "keys", token=TOKEN).predict(inputs)
    np.testing.assert_allclose(found, plain(inputs), atol=1e-4)


def test_threads_may_share_new_keys_and_no_proxy_is_asked_for_loopback(url, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("NO_PROXY", "")
    remote = he.Remote(url, "keys", token=TOKEN)
    inputs = np.random.default_rng(0).normal(size=(4, 1, 4))
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_allclose(list(pool.map(remote.predict, inputs)), plain(inputs), atol=1e-4)


def test_a_request_that_a_stopping_server_cuts_short_may_be_tried_again(model):
    start = f"PUT /v1/clients/{'0' * 32}/keys/relinearise.key HTTP/1.1\r\nHost: 127.0.0.1\r\n"
    command = [sys.executable, "-c", MAIN.format(HEAVY[:4]), "he", "serve", str(model)]
    with running([*command, "--port", str(port := free_port())]) as server:
        wait_for(lambda: "A client runs" in server.output())
        with socket.create_connection(("127.0.0.1", port)) as client:
            client.sendall(f"{start}Content-Length: 99\r\n\r\nhalf".encode())
            wait_for(lambda: httpx.get(f"http://127.0.0.1:{port}/health").json()["clients"])
            server.send_signal(signal.SIGINT)
            assert client.recv(12) == b"HTTP/1.1 503"


def test_a_token_is_one_clients_and_binds_its_keys(model, cli):
    shutil.copytree(model, "model")
    first, second = (cli("he", "token", "model", name).out.strip() for name in ("a", "b"))
    assert first not in Path("model/tokens.json").read_text()
    assert "has a token already" in cli("he", "token", "model", "a").err
    assert cli("he", "token", "model").out.split() == ["a", "b"]
    inputs = np.ones((1, 4))

    def works(keys, token):
        found = he.Remote(address, keys, token=token).predict(inputs)
        return np.allclose(found, plain(inputs), atol=1e-4)

    with serving("model", token=first) as address:
        # One who knows another's id sends wrong keys under it first.
        own = he.Client.keygen(model, "keys")._header
        he.Client.keygen(model, "wrong")
        for file in Path("wrong/public").iterdir():
            forged = Container.of_blobs("public key", own, Container.read(file, "public key").blobs)
            place = f"{address}/v1/clients/{own['key_id']}/keys/{file.name}"
            headers = {"Authorization": f"Bearer {second}"}
            assert httpx.put(place, content=forged.to_bytes(), headers=headers).is_success
        assert works("keys", first) and works("second", second) and works("third", second)
        assert httpx.get(f"{address}/health").json()["clients"] == 2
        assert works("fourth", cli("he", "token", "model", "c").out.strip())
        assert cli("he", "token", "model", "a", "--revoke").code == 0
        for token in (first, None):
            with pytest.raises(polynas.InputError, match="missing or wrong"):
                works("keys", token)
        Path("model/tokens.json").unlink()
        assert httpx.get(f"{address}/v1/client.json").status_code == 401


def test_the_clients_wheel_alone_does_all_that_predict_does_over_tls(cli):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", Path.cwd()]
    subprocess.run(build, cwd=ROOT / "client", check=True)
    [wheel] = Path().glob("*.whl")
    assert wheel.stat().st_size < 150_000
    zipfile.ZipFile(wheel).extractall("site")
    ours, theirs = (
        tomllib.loads((x / "pyproject.toml").read_text())["project"]
        for x in (ROOT, ROOT / "client")
    )
    assert set(theirs["dependencies"]) <= {
        *ours["dependencies"],
        *ours["optional-dependencies"]["he"],
    }
    # Only what pip would install beside it.
    names = with_dependencies(re.match(r"[\w-]+", each)[0] for each in theirs["dependencies"])
    for each in map(metadata.distribution, names):
        for top in {file.parts[0] for file in each.files} - {"..", "__pycache__"}:
            Path("site", top).symlink_to(each.locate_file(top))

    image_folder("photos", count=12)
    network = {"he": True, "blocks": 1, "widths": [4]}
    write(
        "net.yaml",
        json.dumps({"data": "photos", "model": network, "train": {"recipe": "fast", "epochs": 3}}),
    )
    assert cli("train", "net.yaml", "--out", "net").code == 0
    assert cli("he", "compile", "net", "--out", "model").code == 0
    write("photos/cat/broken.png", "no picture")
    expected = cli("predict", "net", "photos", "--csv", "--top", 2)
    subprocess.run(CERTIFY.split(), check=True, capture_output=True)
    with serving("model", "--certificate", "server.pem", "--private-key", "server.key") as address:
        command = [sys.executable, "-S", "-c", MAIN.format([]), "he", "predict", "photos"]
        command += ["--server", address, "--keys", "keys", "--csv", "--top", "2"]
        options = {"env": os.environ | {"PYTHONPATH": "site", "POLYNAS_TOKEN": TOKEN}, "text": True}
        refused = subprocess.run(command, capture_output=True, **options)
        done = subprocess.run([*command, "--ca", "server.pem"], capture_output=True, **options)
    assert (refused.returncode, "is not trusted" in refused.stderr) == (2, True), refused.stderr
    assert done.returncode == expected.code == 2 and done.stderr.endswith(expected.err)
    found, wanted = (pandas.read_csv(io.StringIO(x)) for x in (done.stdout, expected.out))
    assert len(found) == 24
    pandas.testing.assert_frame_equal(found, wanted, atol=1e-3)


def test_bad_uploads_are_refused_and_the_server_goes_on(url, model):
    remote, rng = he.Remote(url, "keys", token=TOKEN), np.random.default_rng(0)
    expected = remote.predict(np.ones((1, 4)))
    client, stranger = he.Client("keys"), he.Client.keygen(model, "stranger")
    he.compile(Quadratic(1), torch.randn(64, 4)).save("other")
    foreign = he.Client.keygen("other", "foreign")
    own = f"{url}/v1/clients/{client._header['key_id']}"
    web = httpx.Client(headers={"Authorization": f"Bearer {TOKEN}"}, timeout=60)
    key = Path("keys/public/relinearise.key").read_bytes()

    def refusal(target, body):
        answer = web.request(
            "POST" if target == "predict" else "PUT", f"{own}/{target}", content=body
        )
        return f"{answer.status_code} {answer.json()['detail']}"

    def resealed(data, kind, change):
        container = Container.from_bytes(data, kind, "")
        return Container.of_blobs(kind, container.header, [change(container.blobs[0])]).to_bytes()

    def flipped(data):
        damaged = bytearray(data)
        damaged[rng.integers(len(data) if rng.random() < 0.5 else 200)] ^= 1 << rng.integers(8)
        return bytes(damaged)

    for target, kind, good, alien in [
        ("predict", "encrypted input", *(x.encrypt(np.ones((1, 4))) for x in (client, foreign))),
        (
            "keys/relinearise.key",
            "public key",
            key,
            Path("foreign/public/relinearise.key").read_bytes(),
        ),
    ]:
        assert re.match("400 .*truncated", refusal(target, good[:-1]))
        assert re.match("400 .*truncated", refusal(target, b""))
        assert re.match("400 .*another compiled model", refusal(target, alien))
        assert re.match(
            "400 .*length is wrong", refusal(target, resealed(good, kind, lambda x: x[:-1]))
        )
        assert re.match("413 .*is over", refusal(target, bytes(2**24)))
        assert re.match("413 .*is over", refusal(target, (bytes(2**20) for _ in range(16))))
        assert all(refusal(target, flipped(good)).startswith("400") for _ in range(30))
    assert "another secret key" in refusal("predict", stranger.encrypt(np.ones((1, 4))))
    assert "at most 4 groups" in refusal("predict", client.encrypt(np.ones((5, 4))))
    assert "other parameters" in refusal(f"keys/rotate{client._interface.rotations[-1]:+}.key", key)
    assert refusal("keys/secret.key", key).startswith("404")
    assert httpx.get(f"{url}/v1/client.json").status_code == 401

    # Two that never finish fill the queue, and free it when they hang up.
    start = f"POST {httpx.URL(own).path}/predict HTTP/1.1\r\nHost: x\r\nContent-Length: 99\r\n"
    address = ("127.0.0.1", httpx.URL(url).port)
    with socket.create_connection(address) as one, socket.create_connection(address) as two:
        for each in (one, two):
            each.sendall(f"{start}Authorization: Bearer {TOKEN}\r\n\r\nhalf".encode())
        wait_for(lambda: web.get(f"{url}/health").json()["waiting"] == 2)
        assert refusal("predict", b"").startswith("503")
    np.testing.assert_allclose(remote.predict(np.ones((1, 4))), expected, atol=1e-4)


def test_a_program_of_release_1_is_served_and_a_foreign_host_name_is_not():
    frozen = Path(__file__).parents[1] / "compatibility/v1"
    from tests.compatibility.freeze import IMAGES

    with serving(frozen / "he", token="") as address:
        found = he.Remote(address, "keys").predict(IMAGES[:1])
        assert httpx.get(f"{address}/v1/client.json").json()["format_version"] == 1
        assert httpx.get(f"{address}/health", headers={"Host": "a.example"}).status_code == 400
    expected = json.loads((frozen / "logits.json").read_text())["bundle"][:1]
    np.testing.assert_allclose(found, expected, atol=1e-2)


def test_a_password_in_the_servers_url_is_never_shown(url, cli):
    np.save("x.npy", np.ones(4))
    for place in (url, f"{url}/elsewhere", f"http://127.0.0.1:{free_port()}", "http://[broken"):
        server = place.replace("://", "://me:hunter/2@x@")
        done = cli("he", "predict", "x.npy", "--server", server, "--keys", "keys")
        assert done.code and "hunter" not in done.out + done.err


def test_wrong_flags_are_named_before_any_work(model, cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for flags, message in [
            (["--port", taken.getsockname()[1]], "Address already in use"),
            (["--token", "é"], "plain letters"),
            (["--certificate", "absent.pem"], "cannot use the certificate"),
            (["--private-key", "a.key"], "needs a --certificate"),
            (["--memory", "8"], "a size with a unit"),
            (["--memory", "100MB", "--clients", 50], "Lower --clients"),
        ]:
            done = cli("he", "serve", model, *flags)
            assert (done.code, message in done.err) == (2, True), done.err
    with pytest.raises(polynas.InputError, match="plain letters"):
        he.Remote("127.0.0.1:1", "keys", token="é\n")


def test_only_an_idle_client_gives_up_its_place(monkeypatch):
    store = key_store.KeyStore([None], places=2)

    def visit(name):
        with store.held(Holder(None, name)):
            store.add(Holder(None, name), None, object())

    with store.held(Holder(None, "refused before any key")):
        pass
    visit("first"), visit("second")
    with pytest.raises(key_store.FullError):
        visit("third")
    monkeypatch.setattr(key_store, "GRACE_SECONDS", 0)
    with store.held(Holder(None, "first")):
        visit("third")
    assert [store.missing(Holder(None, x)) for x in ("first", "second", "third")] == [
        [],
        [None],
        [],
    ]
