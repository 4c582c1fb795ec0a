"""Puts into the client's wheel its four commands, and the modules that they import."""

import re
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_COMMANDS = ("predict", "keygen", "encrypt", "decrypt")
# Only those at the start of a line. The others serve names that the client does without.
_IMPORT = re.compile(r"^(?:from|import) (polynas[\w.]*)", re.MULTILINE)


class ClientModules(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root, files = Path(self.root).parent, build_data["force_include"]
        waiting = [f"polynas_cli.commands.he.{each}" for each in _COMMANDS]
        while waiting:
            path = root.joinpath(*(module := waiting.pop()).split("."))
            file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
            if str(file) not in files:
                files[str(file)] = file.relative_to(root).as_posix()
                package = module.rpartition(".")[0] or module
                waiting += (package, *_IMPORT.findall(file.read_text("utf-8")))
        build_data["extra_metadata"][str(root / "LICENSE")] = "LICENSE"
