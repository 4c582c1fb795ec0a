"""The search driver.

The names in `__all__` are the public interface. Every submodule but `run` is internal.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from search.api import SearchResult, run_search

__all__ = ["SearchResult", "run_search"]


def __getattr__(name: str) -> Any:
    # A search imports torch, Ray and Optuna, which the light commands must do without.
    if name in __all__:
        from search import api

        return getattr(api, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
