"""Encrypted inference with CKKS, for any network that only adds and multiplies.

The names in `__all__` are the public interface. Every submodule is internal. So are those classes'
members with an underscore, which the rest of polynas does use.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from polynas.he.client import Client
    from polynas.he.compilation import compile
    from polynas.he.program import Program
    from polynas.he.server import Server
    from polynas.he.service.remote import Remote
    from polynas.he.verification import Verification, verify

__all__ = ["Client", "Program", "Remote", "Server", "Verification", "compile", "verify"]

_HOMES = {
    "Client": "client",
    "Program": "program",
    "Remote": "service.remote",
    "Server": "server",
    "Verification": "verification",
    "compile": "compilation",
    "verify": "verification",
}


def __getattr__(name: str) -> Any:
    # Only compiling needs torch, which takes seconds to import.
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
