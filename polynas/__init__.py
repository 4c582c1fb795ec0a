"""Polynomial networks: their configs, models, data, costs and bundles.

The names in `__all__` are the public interface. Every other submodule is internal.
"""

import importlib
from typing import TYPE_CHECKING, Any

from polynas.errors import InputError, RunError

if TYPE_CHECKING:
    from polynas import he
    from polynas.api import BlockSpec, Costs, build_model, load_model, measure

__version__ = "0.1.0"
__all__ = [
    "BlockSpec",
    "Costs",
    "InputError",
    "RunError",
    "build_model",
    "he",
    "load_model",
    "measure",
]


def __getattr__(name: str) -> Any:
    # Importing torch takes seconds, which `polynas --help` should not pay.
    if name == "he":
        return importlib.import_module("polynas.he")
    if name in __all__:
        from polynas import api

        return getattr(api, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
