"""What the commands share in writing ciphertexts and in showing decrypted answers."""

import json
from pathlib import Path
from typing import Any

from polynas.container import Container
from polynas.errors import InputError, RunError
from polynas.files import make_folder
from polynas.he.interface import Interface
from search.output.terminal import Terminal, make_table
from search.output.text import counted, percent


def show_answers(found: list[dict[str, Any]], interface: Interface, as_json: bool) -> None:
    lost = sum(each["class"] is None for each in found)
    if as_json:
        print(json.dumps(found, indent=2))
    else:
        columns = ("input", "class", "probability", "reason")[: 4 if lost else 3]
        rows = [
            (
                str(x.get("file", x["input"])),
                x["class"] or "(none)",
                percent(x["probability"]),
                x["reason"] or "",
            )[: len(columns)]
            for x in found
        ]
        Terminal().print(make_table(columns, rows, text=("input", "class", "reason")))
    # With a limit, the plain model would have given these no class either.
    if lost and interface.logit_limit is None:
        raise RunError(
            f"{counted(lost, 'input')} outgrew the compiled range and decrypted to noise. "
            "An array must be normalised already. Otherwise, compile with data more like them."
        )


def require_replaceable(out: Path, kind: str) -> None:
    """Only an earlier output may be overwritten: a slip must not cost a key or a photo."""
    make_folder(out.parent)
    if out.exists() and (out.is_dir() or out.stat().st_size):
        try:
            Container.read(out, kind)
        except InputError:
            raise InputError(f"{out} exists and is no {kind}. Choose another --out.") from None
