"""When a network's answer is withheld.

A polynomial explodes on an input unlike its training data, and softmax would turn that into
certainty. Its logits give it away, since they are then larger than those that it usually gives.
"""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

_USUAL_SHARE = 0.99
_ROOM = 20  # in widths of the tail, over the root of the number of samples
_LEAST_LIMIT = math.log(99) / 2  # logits within this cannot claim 99%


def logit_limit(peaks: NDArray[np.float32], labels: NDArray[np.int64]) -> float:
    """From the largest absolute logit of each of some training samples."""
    peaks = np.nan_to_num(peaks, nan=0, posinf=0)
    # A rare class may have larger logits than all the rest.
    medians = (np.quantile(peaks[labels == x], 0.5, method="lower") for x in np.unique(labels))
    usual = max(np.quantile(peaks, _USUAL_SHARE, method="lower"), *medians)
    tail = max(usual - np.median(peaks), usual / 3)
    return float(f"{max(usual + _ROOM * tail / math.sqrt(len(peaks)), _LEAST_LIMIT):.3g}")


def reason_to_refuse(logits: ArrayLike, limit: float | None) -> str | None:
    """For one input. Without a limit, only logits that are not finite are refused."""
    peak = float(np.abs(np.asarray(logits)).max())
    if not math.isfinite(peak):
        return "unlike the training data: the logits overflowed"
    if limit is not None and peak > limit:
        return f"unlike the training data: a logit of {peak:.3g} is beyond the limit of {limit:g}"
    return None
