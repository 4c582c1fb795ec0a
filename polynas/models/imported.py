"""Finds the builder or the block that a config names as package.module:name."""

import importlib
import inspect
import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from pydantic import AfterValidator

from polynas.errors import ConfigError, KeyPath, cause_of, suggest

_PATCHING = threading.RLock()  # or one thread could restore another's stand-in


def import_path(kind: str) -> AfterValidator:
    def check(path: str) -> str:
        module, _, name = path.partition(":")
        if not all(each.isidentifier() for each in (*module.split("."), name)):
            raise ValueError(f"'{path}' is not of the form package.module:{kind}")
        return path

    return AfterValidator(check)


def look_for_users_code_in(folders: Iterable[str | Path]) -> None:
    """Last on the path, so that a user's `workers.py` cannot hide an installed package."""
    for folder in map(str, folders):
        if folder not in sys.path:
            sys.path.append(folder)


@contextmanager
def as_plain_python() -> Iterator[None]:
    """Inside, `torch.compile` and `torch.jit.script` change nothing, so code can be traced."""

    def unchanged(code: Any = None, *_: Any, **__: Any) -> Any:
        return unchanged if code is None else code

    with _PATCHING, patch("torch.compile", unchanged), patch("torch.jit.script", unchanged):
        yield


def imported(path: str, kind: str, at: KeyPath) -> Callable[..., Any]:
    module_name, _, name = path.partition(":")
    try:
        with as_plain_python():
            module = importlib.import_module(module_name)
    except (ImportError, SyntaxError) as error:
        raise ConfigError(
            at,
            f"cannot import '{module_name}' ({error}). "
            "Put it beside this file or in the current folder, or install it.",
        ) from error
    except Exception as error:
        raise ConfigError(at, f"importing '{module_name}' raised {fault(error, path)}.") from error
    callables = dict(inspect.getmembers(module, callable))
    if name not in callables:
        raise ConfigError(at, f"'{module_name}' has no {kind} '{name}'. {suggest(name, callables)}")
    return callables[name]


def require_call_fits(
    target: Callable[..., Any],
    path: str,
    given: tuple[str, ...],
    options: dict[str, Any],
    at: KeyPath,
    options_at: KeyPath,
) -> None:
    """It will get the arguments that are `given`, and then the user's `options` by name."""
    signature = inspect.signature(target)
    keys = list(signature.parameters)[len(given) :]
    if all(each.kind != each.VAR_KEYWORD for each in signature.parameters.values()):
        for key in (each for each in options if each not in keys):
            hint = suggest(key, keys) if keys else "It takes none."
            raise ConfigError((*options_at, key), f"{path} has no such key. {hint}")
    try:
        signature.bind(*given, **options)
    except TypeError as error:
        raise ConfigError(at, f"cannot call {path}({', '.join(given)}, **keys): {error}.") from None


def fault(error: BaseException, path: str) -> str:
    """An exception in a few words, with the last line of the user's module that it came through."""
    module = path.partition(":")[0]
    lines = [
        f" at line {line} of {Path(frame.f_code.co_filename).name}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__") == module
    ]
    return f"{type(error).__name__}{''.join(lines[-1:])}: {cause_of(error)}"
