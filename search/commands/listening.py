"""The socket of a command that serves, opened before any slow work."""

import socket

from polynas.errors import InputError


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
