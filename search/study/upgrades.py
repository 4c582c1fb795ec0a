"""Brings a study from an earlier release up to today's format as it is read."""

import dataclasses
from typing import Any

from polynas.he.timing import seal_costs
from polynas.upgrades import EARLIER_CHOICES, EARLIER_DEFAULTS, upgraded_config

Tree = dict[str, Any]


def upgraded_description(stored: Tree) -> Tree:
    if "chosen" not in stored:  # formats 1 and 2 go on with their own defaults
        space = stored["space"] | {"data": EARLIER_DEFAULTS | stored["space"]["data"]}
        stored = stored | {"chosen": EARLIER_CHOICES, "space": space}
    settings = {"weights": "own"} | stored["space"]["search"]
    stored = stored | {"space": stored["space"] | {"search": settings}}
    if "he_costs" not in stored:
        stored = stored | {"he_costs": dataclasses.asdict(seal_costs())}
    return {"first_id": stored["id"], "artifacts": None} | stored


def upgraded_sizes(attributes: Tree) -> Tree:
    before = {"splits": attributes.get("split_sizes", {}), "validated": ()}
    return dict(attributes.get("sizes", before))


def upgraded_trial(attributes: Tree) -> Tree:
    upgraded = attributes | {"config": upgraded_config(attributes["config"])}
    if (report := attributes.get("report")) is not None:
        upgraded["report"] = {"paused": report["error"] == "out of time"} | report
    return upgraded
