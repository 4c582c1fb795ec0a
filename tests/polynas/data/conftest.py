import json

import pytest

from tests.polynas.data.shades import noise


@pytest.fixture(autouse=True)
def fresh_noise():
    noise.seed(0)


@pytest.fixture
def read(cli):
    """What `polynas data` finds, or its message."""

    def run(*settings, code=0, at="data"):
        done = cli("data", at, "--json", *(x for each in settings for x in ("--set", each)))
        assert done.code == code, done.err
        return done.err if code else json.loads(done.out)

    return run
