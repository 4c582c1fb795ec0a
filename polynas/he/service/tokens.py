"""A token for each client of a compiled model. Its folder holds only their digests."""

import hashlib
import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from polynas.container import read_bytes
from polynas.errors import InputError, require_known_version, suggest
from polynas.files import write_text

TOKENS_FILE = "tokens.json"

_FORMAT_VERSION = 1


class Tokens:
    """The file is read for each request, so a change needs no restart."""

    def __init__(self, model: Path) -> None:
        self._file, self._was_seen = model / TOKENS_FILE, False

    @property
    def are_needed(self) -> bool:
        """From the first token on. Losing the file must not let everyone in."""
        self._was_seen |= self._file.exists()
        return self._was_seen

    def names(self) -> list[str]:
        return sorted(self._digests())

    def name_of(self, token: str) -> str | None:
        return next((name for name, x in self._digests().items() if x == _digest(token)), None)

    def issue(self, name: str) -> str:
        with self._changing() as digests:
            if name in digests:
                raise InputError(f"'{name}' has a token already. To replace it, revoke it first.")
            digests[name] = _digest(token := secrets.token_hex(16))
        return token

    def revoke(self, name: str) -> None:
        with self._changing() as digests:
            if digests.pop(name, None) is None:
                raise InputError(f"'{name}' has no token. {suggest(name, digests) * bool(digests)}")

    @contextmanager
    def _changing(self) -> Iterator[dict[str, str]]:
        with FileLock(self._file.with_name(f".{TOKENS_FILE}.lock")):
            yield (digests := self._digests())
            tree = {"format_version": _FORMAT_VERSION, "sha256": digests}
            write_text(self._file, json.dumps(tree, indent=2) + "\n")

    def _digests(self) -> dict[str, str]:
        if not self._file.exists():
            return {}
        data = read_bytes(self._file)
        try:
            tree = json.loads(data)
            version, digests = int(tree["format_version"]), dict(tree["sha256"])
        except (ValueError, LookupError, TypeError):
            raise InputError(f"{self._file} is damaged. Remove it, and issue new tokens.") from None
        require_known_version(version, _FORMAT_VERSION, self._file)
        return digests


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
