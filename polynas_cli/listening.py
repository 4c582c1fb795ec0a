"""The socket of a command that serves, which is opened before any slow work, and its server."""

import ipaddress
import secrets
import socket
import ssl
from pathlib import Path
from typing import NamedTuple

import uvicorn
from fastapi import FastAPI
from starlette.middleware.trustedhost import TrustedHostMiddleware

from polynas.errors import InputError
from polynas.output.terminal import Terminal
from polynas.text import require_plain

_CONNECTIONS = 512


def listen(address: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    try:
        return socket.create_server((address, port), family=family)
    except (OSError, TypeError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (")[0]
        raise InputError(
            f"cannot listen on {address}, port {port}: {cause}. Choose another --host or --port."
        ) from None


class Tls(NamedTuple):
    certificate: Path
    private_key: Path | None  # unless it is in the same file


def tls_from(certificate: Path | None, private_key: Path | None) -> Tls | None:
    if certificate is None:
        if private_key is not None:
            raise InputError("--private-key needs a --certificate.")
        return None
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, private_key, "")
    except OSError as error:
        raise InputError(
            f"cannot use the certificate {certificate}: {error.strerror}. It and its --private-key "
            "must match, be in PEM form, and have no passphrase."
        ) from None
    return Tls(certificate, private_key)


def url_of(address: str, listener: socket.socket, tls: Tls | None = None) -> str:
    name = socket.gethostname() if address in ("", "0.0.0.0", "::") else address
    place = f"[{name}]" if ":" in name else name
    return f"{'https' if tls else 'http'}://{place}:{listener.getsockname()[1]}"


def warn_if_open(listener: socket.socket, tls: Tls | None, terminal: Terminal) -> None:
    if not (tls or _is_loopback(listener)):
        terminal.warn("Without --certificate, whoever is on the network can read the tokens.")


def _is_loopback(listener: socket.socket) -> bool:
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback


def token_for(listener: socket.socket, given: str | None, terminal: Terminal) -> str | None:
    """Beyond loopback there always is one."""
    require_plain(given)
    if given or _is_loopback(listener):
        return given
    token = secrets.token_hex(16)
    terminal.say("Other machines can reach this address, so clients need this new token:")
    terminal.say(f"  export POLYNAS_TOKEN={token}")
    return token


def guard_loopback(app: FastAPI, address: str, listener: socket.socket) -> None:
    """Answer only to loopback's own names, or a web page could reach it through another."""
    bound = listener.getsockname()[0]
    names = ["localhost", bound, address, f"[{bound}]"]
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=names)


def serve_until_interrupted(app: FastAPI, listener: socket.socket, tls: Tls | None = None) -> None:
    certificate, private_key = tls or (None, None)
    config = uvicorn.Config(
        app,
        log_level="error",
        timeout_graceful_shutdown=2,
        limit_concurrency=_CONNECTIONS,
        ssl_certfile=certificate,
        ssl_keyfile=private_key,
    )
    uvicorn.Server(config).run([listener])
