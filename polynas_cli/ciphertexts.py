"""What the commands share in writing ciphertexts and in showing decrypted answers."""

from pathlib import Path
from typing import Any

from polynas.container import Container
from polynas.errors import InputError, RunError
from polynas.files import make_folder
from polynas.he.answers import SHARED_OVERFLOW, answer_for
from polynas.he.compiler.maps import Floats
from polynas.he.groups import FEWEST_TO_SHARE
from polynas.he.interface import Interface
from polynas.output.text import counted
from polynas_cli.predictions import Predictions


def add_answer(
    found: Predictions, which: object, outputs: Floats, interface: Interface, **more: Any
) -> None:
    answer, classes = answer_for(outputs, interface), interface.class_names
    classes = classes or tuple(map(str, range(outputs.size)))
    found.add(which, outputs, classes, answer["reason"], **more, logits=answer["logits"])


def require_within_range(found: Predictions, interface: Interface) -> None:
    if spoilt := sum(each.get("reason") == SHARED_OVERFLOW for each in found.rows):
        raise RunError(
            f"{spoilt:,} inputs have no answer, since one that shared their ciphertexts "
            f"overflowed. Ask for them again, fewer than {FEWEST_TO_SHARE} at a time."
        )
    lost = sum(each["class"] is None for each in found.rows)
    # With a limit, the plain model would have given these no class either.
    if lost and interface.logit_limit is None:
        raise RunError(
            f"{counted(lost, 'input')} outgrew the compiled range and decrypted to noise. "
            "An array must be normalised already. Otherwise, compile with data more like them."
        )


def require_replaceable(out: Path, kind: str) -> None:
    """Only an earlier output may be overwritten: a slip must not cost a key or a photo."""
    make_folder(out.parent)
    refusal = InputError(f"{out} exists and is no {kind}. Choose another --out.")
    if out.exists() and not out.is_file():
        raise refusal
    if out.exists() and out.stat().st_size:
        try:
            Container.read(out, kind)
        except InputError:
            raise refusal from None
