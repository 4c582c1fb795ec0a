"""A model that takes files."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polynas.data.preprocessing import Preprocessing
from polynas.data.source import File
from polynas.refusal import reason_to_refuse


@dataclass(frozen=True)
class Classifier:
    network: Callable[[NDArray[np.float32]], Any]
    preprocessing: Preprocessing
    classes: Sequence[str]
    logit_limit: float | None

    def classify(self, file: File) -> dict[str, Any]:
        inputs = self.preprocessing.read(file)[None].astype(np.float32)
        logits = np.asarray(self.network(inputs), float)[0]
        if reason := reason_to_refuse(logits, self.logit_limit):
            return {"class": None, "probabilities": {}, "reason": reason}
        weights = np.exp(logits - logits.max())
        shares = (weights / weights.sum()).round(6).tolist()
        return {
            "class": self.classes[int(logits.argmax())],
            "probabilities": dict(zip(self.classes, shares, strict=True)),
        }
