"""The tree of commands. A command's file is imported only when it runs, so `--help` is instant."""

import functools
import importlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

import polynas
from polynas_cli import options

_COMMANDS = (
    "fit run finalize ablate compare data check doctor report ui "
    "baselines init describe train export predict serve evaluate explain"
)
_HE_COMMANDS = "compile serve token predict keygen encrypt run decrypt verify calibrate"
_SIGNATURE_AND_HELP = re.compile(r'^def main\(.*?""".*?"""', re.DOTALL | re.MULTILINE)


def _file_of(module: str) -> Path:
    return Path(__file__).parent / "commands" / f"{module.replace('.', '/')}.py"


def _command(module: str) -> Callable[..., None]:
    """It has the signature of the module's `main`, which is read without importing torch."""
    names = dict(vars(options))
    exec(_SIGNATURE_AND_HELP.findall(_file_of(module).read_text("utf-8"))[0], names)

    @functools.wraps(names["main"])
    def run(**given: Any) -> None:
        arguments = {name: _with_home(value) for name, value in given.items()}
        importlib.import_module(f"polynas_cli.commands.{module}").main(**arguments)

    return run


def _with_home(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_with_home, value))
    return value.expanduser() if isinstance(value, Path) else value


def _show_version(asked: bool) -> None:
    if asked:
        print(f"polynas {polynas.__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Neural-architecture search for polynomial networks."""


app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.callback()(_root)
app.add_typer(
    he := typer.Typer(no_args_is_help=True), name="he", help="Run a model on encrypted inputs."
)
for group, prefix, names in ((app, "", _COMMANDS), (he, "he.", _HE_COMMANDS)):
    for name in names.split():
        if _file_of(prefix + name).exists():  # the client's wheel has only a few
            group.command(name)(_command(prefix + name))
