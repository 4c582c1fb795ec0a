"""A server that other machines can reach answers only to a token."""

import os
import re
from pathlib import Path

import httpx
import pytest

from tests.helpers import POLYNAS, ROOT, running, wait_for
from tests.search.harness import answers, free_port

FROZEN = ROOT / "tests/compatibility/v2"


@pytest.mark.slow
@pytest.mark.skipif(
    Path("/proc/net/route").read_text().count("\n") > 1, reason="needs loopback as the only network"
)
@pytest.mark.parametrize(
    ("words", "method", "path", "status"),
    [
        (("serve", FROZEN / "bundle"), "POST", "predict", 400),
        (("he", "serve", FROZEN / "he"), "GET", "v1/client.json", 200),
    ],
)
def test_beyond_loopback_a_token_is_made(words, method, path, status):
    port, environment = free_port(), os.environ | {"POLYNAS_TOKEN": ""}
    command = [POLYNAS, *words, "--host", "0.0.0.0", "--port", str(port)]
    with running(command, env=environment) as server:
        wait_for(lambda: answers("127.0.0.1", port) or server.poll() is not None)

        def ask(token):
            headers, url = {"Authorization": f"Bearer {token}"}, f"http://127.0.0.1:{port}/{path}"
            return httpx.request(method, url, headers=headers, timeout=90, trust_env=False)

        assert ask("guess").status_code == 401
        assert ask(re.search(r"POLYNAS_TOKEN=(\w+)", server.output())[1]).status_code == status
