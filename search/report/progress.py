"""How the front grew with the compute that was spent."""

from collections.abc import Sequence

import moocore
import numpy as np

from search.report.data import ReportData
from search.study.records import log_costs
from search.study.settings import Setting

_MARGIN = 0.1  # of the range of costs, so that the dearest trial counts for something


def hypervolume_by_compute(
    data: ReportData, rivals: Sequence[ReportData] = (), floor: float = 0
) -> list[tuple[float, float]]:
    """Workers' seconds, and the share of the box of log costs and accuracy that the front covers.

    With accuracy as the only objective, that share is the best accuracy. The box holds the
    trials of `rivals` too, and its accuracies begin at `floor`.
    """
    goals = data.goals
    if not (eligible := sorted(data.eligible, key=_ended)):
        return []
    epochs = sorted((x["time"], x["seconds"]) for each in data.records for x in each.history)
    times, seconds = np.array(epochs).T
    ends = list(map(_ended, eligible))
    spent = seconds.cumsum()[np.searchsorted(times, ends, side="right") - 1]

    costs = np.array([log_costs(each.metrics, goals) for each in eligible])
    box = np.array(
        [*costs, *(log_costs(x.metrics, goals) for each in rivals for x in each.eligible)]
    )
    costs = (costs - box.min(axis=0)) / np.maximum(np.ptp(box, axis=0), 1e-9) / (1 + _MARGIN)
    # moocore wants two objectives or more, and a column of zeros changes no volume.
    points = np.c_[
        costs,
        [min((1 - (x.score or 0)) / (1 - floor), 1) for x in eligible],
        np.zeros(len(eligible)),
    ]
    front, steps = points[:0], []
    for point, moment in zip(points, spent, strict=True):
        if not (front <= point).all(axis=1).any():
            front = np.vstack([front[~(point <= front).all(axis=1)], point])
            steps.append((float(moment), float(moocore.hypervolume(front, ref=1))))
    return [*steps, (float(seconds.sum()), steps[-1][1])]


def _ended(setting: Setting) -> float:
    return max(each.history[-1]["time"] for each in setting.runs)
