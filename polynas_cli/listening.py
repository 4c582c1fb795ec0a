"""The socket of a command that serves, which is opened before any slow work, and its server."""

import ipaddress
import secrets
import socket

import uvicorn
from fastapi import FastAPI
from starlette.middleware.trustedhost import TrustedHostMiddleware

from polynas.errors import InputError
from polynas.text import require_plain
from search.output.terminal import Terminal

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


def url_of(address: str, listener: socket.socket) -> str:
    name = socket.gethostname() if address in ("", "0.0.0.0", "::") else address
    return f"http://{f'[{name}]' if ':' in name else name}:{listener.getsockname()[1]}"


def token_for(listener: socket.socket, given: str | None, terminal: Terminal) -> str | None:
    """Beyond loopback there always is one."""
    require_plain(given)
    if given or ipaddress.ip_address(listener.getsockname()[0]).is_loopback:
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


def serve_until_interrupted(app: FastAPI, listener: socket.socket) -> None:
    config = uvicorn.Config(
        app, log_level="error", timeout_graceful_shutdown=2, limit_concurrency=_CONNECTIONS
    )
    uvicorn.Server(config).run([listener])
