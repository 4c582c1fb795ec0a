"""The client's side."""

import functools
import math
import re
import ssl
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
from numpy.typing import ArrayLike

from polynas.container import read_bytes
from polynas.errors import InputError, RunError, cause_of
from polynas.he.answers import all_answered, answer_for
from polynas.he.backbone import BACKBONE_FILE, ClientBackbone
from polynas.he.client import PUBLIC_FOLDER, SECRET_FILE, Client, key_file
from polynas.he.compiler.maps import Floats
from polynas.he.groups import groups_a_request, sizes_for
from polynas.he.inputs import File, batch_of
from polynas.he.interface import CLIENT_FILE, Interface
from polynas.he.runtime.seal import required
from polynas.text import require_plain

_SECONDS_TO_CONNECT, _SECONDS_TO_ANSWER = 10, 3600
_SECONDS_WHILE_BUSY, _SECONDS_WHILE_AWAY = 600, 60
_AWAY = (502, 503, 504)  # as a proxy says. A server that is only busy adds Retry-After.
_LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|::1")
_NEEDS_KEYS, _WRONG_TOKEN = 409, 401
_TRIES_TO_PLACE_KEYS = 5


def _without_login(server: str, scheme: str) -> tuple[str, tuple[str, str] | None]:
    """The URL, which messages may then show, and the user and password that it had."""
    scheme, rest = server.split("://", 1) if "://" in server else (scheme, server)
    login, _, place = rest.rpartition("@")
    user, _, password = login.partition(":")
    return f"{scheme}://{place}", (unquote(user), unquote(password)) if login else None


def _trusting(certificate: Path) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=certificate.expanduser())
    except OSError:
        raise InputError(f"{certificate} is missing, or is no certificate in PEM form.") from None


class Remote:
    """The model that `polynas he serve` offers at the URL `server`.

    Keys are made in the folder `keys` unless it has them, and sent whenever the server lacks them.
    `ca` is a certificate to trust in place of the usual authorities.
    """

    def __init__(
        self,
        server: str,
        keys: str | Path,
        *,
        token: str | None = None,
        ca: str | Path | None = None,
    ) -> None:
        self._httpx, self._folder = required("httpx"), Path(keys).expanduser()
        self._trust = self._httpx.create_ssl_context() if ca is None else _trusting(Path(ca))
        self._server, self._login = _without_login(server, "http" if ca is None else "https")
        if ca is not None and not self._server.lower().startswith("https:"):
            raise InputError(f"a certificate is of no use with {self._server}. Write https://.")
        self._has_answered = False
        require_plain(token)
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._interface = self._fetch_interface()
        self._client = Client(keys) if (self._folder / SECRET_FILE).exists() else None
        if self._client is not None:
            self._require_same_model(self._client._interface)

    @property
    def class_names(self) -> tuple[str, ...] | None:
        """None unless the model was compiled from a bundle."""
        return self._interface.class_names

    def predict(self, inputs: ArrayLike | File | Sequence[File]) -> Floats:
        """The network's outputs, a row for each input. It takes what `Client.encrypt` does."""
        outputs = list(self._outputs(batch_of(inputs, self._interface, self._backbone)))
        return all_answered(np.array(outputs), self._interface)

    def classify(self, inputs: ArrayLike | File | Sequence[File]) -> list[dict[str, Any]]:
        """As `Client.classify` answers."""
        outputs = self._outputs(batch_of(inputs, self._interface, self._backbone))
        return [answer_for(each, self._interface) for each in outputs]

    @functools.cached_property
    def _backbone(self) -> ClientBackbone | None:
        """It is fetched once, and then kept with the keys."""
        if self._client is not None:
            return self._client._backbone
        if (digest := self._interface.backbone_sha256) is None:
            return None
        data = self._request("GET", BACKBONE_FILE).content
        return ClientBackbone.from_bytes(data, digest, self._url(BACKBONE_FILE))

    def _keyed_client(self) -> Client:
        if self._client is None:
            try:
                self._client = Client._with_new_keys(self._interface, self._backbone, self._folder)
            except (InputError, OSError):
                if not (self._folder / SECRET_FILE).exists():
                    raise
                self._client = Client(self._folder)  # another process or thread was first
            self._require_same_model(self._client._interface)
        return self._client

    def _outputs(self, batch: Floats) -> Iterator[Floats]:
        """For each input, as they arrive."""
        sizes, most = sizes_for(len(batch), self._interface), groups_a_request(self._interface)
        for start in range(0, len(sizes), most):
            inputs, batch = np.split(batch, [sum(sizes[start : start + most])])
            yield from self._ask(inputs, sizes[start : start + most])

    def _ask(self, inputs: Floats, sizes: Sequence[int]) -> Floats:
        client = self._keyed_client()
        encrypted, own = client._encrypt(inputs, sizes), f"clients/{client._header['key_id']}"
        for _ in range(_TRIES_TO_PLACE_KEYS):
            if (result := self._request("POST", f"{own}/predict", encrypted)) is not None:
                outputs = client._outputs(result.content, "the server's result")
                if len(outputs) != len(inputs):
                    raise RunError(f"{self._server} answered for another number of inputs.")
                return outputs
            self._require_same_model(self._fetch_interface())  # it may have been restarted
            missing = self._request("GET", own).json()["missing"]
            # By our own list of names, so that a server cannot ask for any other file.
            for name in map(key_file, (None, *self._interface.key_steps)):
                if name in missing:
                    key = read_bytes(self._folder / PUBLIC_FOLDER / name)
                    self._request("PUT", f"{own}/keys/{name}", key)
        raise RunError(
            f"{self._server} keeps dropping the keys. It needs room for more clients, or this "
            "token is in use with other keys."
        )

    def _fetch_interface(self) -> Interface:
        return Interface.from_json(
            self._request("GET", CLIENT_FILE).content, self._url(CLIENT_FILE)
        )

    def _require_same_model(self, other: Interface) -> None:
        if other.fingerprint != self._interface.fingerprint:
            raise InputError(
                f"the keys in {self._folder} are for another compiled model than the one at "
                f"{self._server}. Name a new folder for new keys."
            )

    def _url(self, path: str) -> str:
        return f"{self._server.rstrip('/')}/v1/{path}"

    def _request(self, method: str, path: str, body: bytes | None = None) -> Any:
        """None if the server needs keys first. It waits for one that is busy or restarting."""
        httpx, started, away_since = self._httpx, time.monotonic(), math.inf
        timeout = httpx.Timeout(_SECONDS_TO_ANSWER, connect=_SECONDS_TO_CONNECT)
        while True:
            try:
                answer = httpx.request(
                    method,
                    self._url(path),
                    content=body,
                    headers=self._headers,
                    auth=self._login,
                    timeout=timeout,
                    verify=self._trust,
                    # A proxy cannot reach this machine's loopback, and would see the token.
                    trust_env=not _LOOPBACK.fullmatch(httpx.URL(self._server).host),
                )
            except (httpx.InvalidURL, httpx.UnsupportedProtocol) as error:
                raise InputError(f"{self._server} is not a URL: {cause_of(error)}.") from None
            except httpx.TransportError as error:
                if "CERTIFICATE_VERIFY_FAILED" in str(error):
                    cause = re.sub(r".*failed: | \(_ssl.*", "", str(error)).rstrip(".")
                    raise InputError(
                        f"the certificate of {self._server} is not trusted: {cause}. "
                        "If its owner gave you a certificate, name that with --ca."
                    ) from None
                away_since = min(away_since, time.monotonic())
                if not self._has_answered or time.monotonic() - away_since > _SECONDS_WHILE_AWAY:
                    raise RunError(f"{self._server} does not answer: {cause_of(error)}.") from None
            else:
                now, is_away = time.monotonic(), answer.status_code in _AWAY
                if is_away and "retry-after" in answer.headers:
                    away_since, waits = math.inf, now - started < _SECONDS_WHILE_BUSY
                else:
                    away_since = min(away_since, now)
                    waits = is_away and now - away_since < _SECONDS_WHILE_AWAY
                self._has_answered = True
                if not waits:
                    return self._accepted(answer)
            time.sleep(1)

    def _accepted(self, answer: Any) -> Any:
        if answer.is_success:
            return answer
        if answer.status_code == _NEEDS_KEYS and answer.request.method == "POST":
            return None
        if answer.status_code == _WRONG_TOKEN:
            raise InputError(f"{self._server} wants a token, and this one is missing or wrong.")
        try:
            cause = cause_of(answer.json()["detail"])[:200]
        except (ValueError, LookupError, TypeError):
            is_text = answer.headers.get("content-type", "").startswith("text/plain")
            cause = cause_of(answer.text)[:200] if is_text else answer.reason_phrase
        kind = InputError if answer.is_client_error else RunError
        raise kind(f"{answer.url} answered {answer.status_code}: {cause}.")
