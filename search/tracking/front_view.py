"""The chart of the front that a link opens in MLflow. MLflow documents none of these names."""

import json
from typing import Any

from search.report.words import BASELINE, BEATEN, FRONT
from search.space.candidate import SEED
from search.space.goals import ACCURACY, Goals

VIEW_TAG = "mlflow.sharedViewState.front"
PAGE = "/front/"  # and a search's id, on `polynas ui`
# MLflow loads a hundred runs, so they are sorted by these names.
ROLES = {"baseline": BASELINE, "front": FRONT, "other": BEATEN}

# The best trials lie at the top right of a chart, and none at the bottom right.
STYLE = "<style>.modebar-container { top: auto !important; bottom: 80px }</style>"

_SECTION = "polynas-front"
_LOGARITHMIC = ("params", "flops")  # MLflow has no log axis


def axis_of(cost: str) -> str:
    return f"log10_{cost}" if cost in _LOGARITHMIC else cost


def view_of(space: dict[str, Any]) -> str:
    goals, (section, key) = Goals.parse(space), SEED.split(".")
    score = "accuracy" if goals.lead == ACCURACY else goals.lead
    train = space.get(section) or {}
    if any(
        isinstance(x, dict) and isinstance(x.get(key), dict | list)
        for x in [train, *train.get("values", [])]
    ):
        score = "mean"
    charts = [
        {
            "uuid": f"{_SECTION}-{cost}",
            "type": "SCATTER",
            "metricSectionId": _SECTION,
            "xaxis": {"key": axis_of(cost), "type": "METRIC"},
            "yaxis": {"key": score, "type": "METRIC"},
        }
        for cost in goals.costs or _LOGARITHMIC
    ]
    state = {
        "searchFilter": "tags.status = 'complete'",
        "orderByKey": "tags.`role`",
        "orderByAsc": True,
        "runsHiddenMode": "SHOW_ALL",
        "isAccordionReordered": True,
        "compareRunSections": [
            {"uuid": _SECTION, "name": "Pareto front", "display": True, "columns": 2}
        ],
        "compareRunCharts": charts,
    }
    return json.dumps({"name": "Pareto front", "createdAt": 0, "state": json.dumps(state)})


def address_of(experiment: str, *, shared: bool) -> str:
    """From the server's root."""
    query = "workflowType=machine_learning&compareRunsMode=CHART"
    return f"#/experiments/{experiment}/runs?{query}{'&viewStateShareKey=front' * shared}"


def landing_page(experiment: str, view: str) -> str:
    """A reload loses a shared view, so this makes it the browser's own, unless that is in use."""
    values = {
        "key": f'MLflowLocalStorage-1.1-ExperimentPage-["{experiment}"]-ReactComponentState',
        "state": json.loads(json.loads(view)["state"]),
        "own": f"/{address_of(experiment, shared=False)}",
        "shared": f"/{address_of(experiment, shared=True)}",
    }
    given = json.dumps(values).replace("<", r"\u003c")
    return f"""<!doctype html><title>polynas</title><link rel="icon" href="data:,"><script>
const {{ key, state, own, shared }} = {given};
const before = JSON.parse(localStorage.getItem(key)) ?? {{}};
const charts = before.compareRunCharts ?? [];
const isOurs = charts.some((chart) => chart.metricSectionId === "{_SECTION}");
const isTheirs = !isOurs && charts.some((chart) => !chart.isGenerated);
const {{ compareRunCharts, compareRunSections }} = before;
const kept = isOurs ? {{ compareRunCharts, compareRunSections }} : {{}};
if (!isTheirs) localStorage.setItem(key, JSON.stringify({{ ...before, ...state, ...kept }}));
localStorage.setItem("mlflow.assistant.fab.autoOpenedOnFirstLoad_v1", "true");
// Or a run's page would lead back to "Evaluation runs", which is empty.
localStorage.setItem("mlflow.workflowType_v1", '"machine_learning"');
location.replace(isTheirs ? shared : own);
</script>"""
