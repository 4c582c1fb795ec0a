"""What decrypted outputs say. They are not finite where the compiled range was outgrown."""

from typing import Any

import numpy as np

from polynas.errors import RunError
from polynas.he.compiler.maps import Floats
from polynas.he.interface import Interface
from polynas.refusal import reason_to_refuse

SHARED_OVERFLOW = "it, or an input that shared its ciphertexts, overflowed: ask for it alone"


def answer_for(outputs: Floats, interface: Interface) -> dict[str, Any]:
    logits, names = outputs.ravel(), interface.class_names
    reason = reason_to_refuse(logits, interface.logit_limit)
    if np.isinf(logits).any():
        reason = SHARED_OVERFLOW
    if reason:
        return {"class": None, "probability": None, "logits": None, "reason": reason}
    best = int(logits.argmax())
    return {
        "class": names[best] if names else str(best),
        "probability": float(1 / np.exp(logits - logits[best]).sum()),
        "logits": logits.tolist(),
        "reason": None,
    }


def all_answered(outputs: Floats, interface: Interface) -> Floats:
    if lost := [number for number, each in enumerate(outputs) if not np.isfinite(each).all()]:
        raise RunError(f"the outputs for inputs {lost} outgrew the compiled range.")
    for number, each in enumerate(outputs):
        if reason := reason_to_refuse(each, interface.logit_limit):
            raise RunError(f"input {number} is {reason}. `classify` answers for the others.")
    return outputs
