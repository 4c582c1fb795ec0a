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
_HE_COMMANDS = "compile serve predict keygen encrypt run decrypt verify calibrate"
_SIGNATURE_AND_HELP = re.compile(r'^def main\(.*?""".*?"""', re.DOTALL | re.MULTILINE)


def _command(module: str) -> Callable[..., None]:
    """It has the signature of the module's `main`, which is read without importing torch."""
    file = Path(__file__).parent / "commands" / f"{module.replace('.', '/')}.py"
    names = dict(vars(options))
    exec(_SIGNATURE_AND_HELP.findall(file.read_text("utf-8"))[0], names)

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
for name in _COMMANDS.split():
    app.command(name)(_command(name))
for name in _HE_COMMANDS.split():
    he.command(name)(_command(f"he.{name}"))
