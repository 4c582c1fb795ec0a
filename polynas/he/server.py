"""A compiled model with one client's public keys: ciphertexts in, ciphertexts out."""

from pathlib import Path

from polynas.container import Container
from polynas.errors import InputError
from polynas.he.client import PUBLIC_FOLDER, SECRET_FILE, key_file
from polynas.he.groups import groups_in
from polynas.he.host import Host, Progress
from polynas.he.memory import default_memory_limit
from polynas.he.program import Program
from polynas.he.runtime.evaluation import Keys


class Server:
    """Runs a compiled model, or the one in a folder, with one client's public keys.

    It encodes the weights once, as far as `memory_limit` bytes allow: by default, most of what is
    free. Under a lower limit it is slower.
    """

    _KEPT = slice(None)  # of the plans

    def __init__(
        self,
        program: Program | str | Path,
        public_keys: str | Path,
        *,
        memory_limit: int | None = None,
    ) -> None:
        memory = default_memory_limit() if memory_limit is None else memory_limit
        self._host = Host(program if isinstance(program, Program) else Program.load(program))
        self._key_id, self._keys = _read_keys(self._host, Path(public_keys).expanduser())
        self._host.prepare(memory - self._host.keys_bytes, self._host.plans[self._KEPT])

    def run(
        self, encrypted: bytes, *, workers: int | None = None, progress: Progress | None = None
    ) -> bytes:
        """On `workers` cores; by default, all."""
        container = Container.from_bytes(encrypted, "encrypted input", "the input")
        return self._run(container, "the input", workers, progress)

    def _run(
        self, container: Container, name: str, workers: int | None, progress: Progress | None
    ) -> bytes:
        self._host.interface.require_own(container, self._key_id, name)
        groups = groups_in(container, self._host.interface, name)
        return self._host.run(groups, self._keys, self._key_id, name, workers, progress)


class ServerForSingles(Server):
    _KEPT = slice(1)


class ServerForOneRun(Server):
    """It keeps no weights, since a run encodes each step's once for all its inputs."""

    _KEPT = slice(0)


def _read_keys(host: Host, folder: Path) -> tuple[str, Keys]:
    if (folder / SECRET_FILE).exists():
        raise InputError(
            f"{folder} holds the secret key, which a server must never be given. "
            f"Name {folder / PUBLIC_FOLDER}."
        )
    first = Container.read(folder / key_file(None), "public key")
    host.interface.require_own(first, None, str(folder))
    key_id, keys = str(first.header.get("key_id")), {}
    for step in host.key_steps:
        container = Container.read(file := folder / key_file(step), "public key")
        keys[step] = host.key_in(container, step, key_id, str(file))
    return key_id, keys
