"""Brings stored configs and bundles up to today's format as they are read."""

from typing import Any

Tree = dict[str, Any]

# What a config of format 1 or 2 means where it has no such key.
EARLIER_DEFAULTS: dict[str, Any] = {
    "fit": "crop",
    "standardize": "dataset",
    "mirror": True,
    "guard": False,
    "score_copies": True,
    "merge_classes": False,
    "combine": False,
    "guess": True,
    "group_column": None,
    "group_pattern": None,
    "sample_rate": None,
}
# The same as dotted keys, for a training or a search that must go on as it began.
EARLIER_CHOICES = {f"data.{key}": value for key, value in EARLIER_DEFAULTS.items()}
EARLIER_FINE_TUNING_RATES = {"sgd": 0.01, "adamw": 0.0003, "muon": 0.005}


def upgraded_config(tree: Tree) -> Tree:
    return tree | {"data": EARLIER_DEFAULTS | tree["data"]}


def upgraded_bundle(tree: Tree) -> Tree:
    added = dict.fromkeys(("data_digest", "weights_sha256", "logit_limit"))
    config = upgraded_config(tree["config"])
    if tree["format_version"] < 3 and ":" in config["model"]["family"] and "he" in config["model"]:
        config["model"] = config["model"] | {"he_activations": None}  # `he` was the builder's
    return (
        added
        | {"behaviour": (), "backbone": None, "started_from": None}
        | tree
        | {"config": config}
    )
