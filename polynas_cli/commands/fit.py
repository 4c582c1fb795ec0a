"""`polynas fit`: the other commands, one after another."""

import json
import sys
import time
from collections.abc import Sequence
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from typer import Argument, Option

from polynas.api import open_bundle, task_for
from polynas.config.datasets import Task
from polynas.config.document import Document
from polynas.config.resolve import apply_flags, requested_data, section
from polynas.config.train import TrainConfig
from polynas.cores import usable_cores
from polynas.data.dataset import load
from polynas.data.identification import identify, open_manifest
from polynas.errors import InputError
from polynas.inference import evaluate
from polynas.metrics import QUALITIES
from polynas.output.terminal import Terminal
from polynas.output.text import command, percent, short_path
from polynas.shipped import SHIPPED
from polynas_cli.commands import export, finalize
from polynas_cli.options import AsJson, Assignments, Gpus, Mlflow
from search.api import run_search
from search.output.loading import ask_teacher, decode_showing_progress
from search.space.goals import as_time
from search.space.space import Space, read_space
from search.study.folder import RunFolder

_QUICK_BACKBONE = {"backbone": "timm/mobilenetv4_conv_small.e2400_r224_in1k", "image_size": 224}
_PICTURES_A_SECOND = 6  # of the whole time and each core, that the usual backbone has time for
_SHARE_TO_SEARCH = {"head": 0.5, "whole": 0.85, "pretrained": 0.9}  # of the time that is left
_LEAST_SECONDS = 60
_FEW = 5000  # samples
_PRETRAINED = "polynas-pretrained"
_SMALL_SIDE = 32  # pixels. Smaller pictures, and recordings, start from nothing.
# A few validation photos cannot tell sizes apart, so a narrow network might win by luck.
_WIDEST = {"model.widths": [32, 64, 128, 256], "train.lr": {"values": [0.008, 0.016]}}
_LEVELS_OF_A_HEAD = 5  # more need a larger ring, and ten times as long


class Route(NamedTuple):
    space: str  # a shipped one
    keys: dict[str, Any]  # to change in it
    why: str


def main(
    place: Annotated[str, Argument(metavar="PATH", help="Your images, recordings or vectors.")],
    out: Annotated[
        Path | None, Option(metavar="BUNDLE", help="The model. Default: <name>-model.")
    ] = None,
    limit: Annotated[
        str, Option("--time", metavar="5m", help="About how long it may take.")
    ] = "5m",
    he: Annotated[bool, Option("--he", help="Only a model that can run encrypted.")] = False,
    backbone: Annotated[
        str | None, Option(metavar="NAME", help="From timm, or none for a wholly polynomial model.")
    ] = None,
    assignments: Assignments = None,
    gpus: Gpus = None,
    mlflow: Mlflow = None,
    as_json: AsJson = False,
) -> None:
    """From a folder to a tested model, in one step. The same command again continues."""
    started, seconds = time.monotonic(), _seconds_in(limit)
    name = Path(place).expanduser().resolve().stem
    out = out or Path(f"{name}-model")
    export.require_free(out, is_file=False)
    run = RunFolder.choose(None, f"{out.resolve().name}-fit")
    with redirect_stdout(sys.stderr) if as_json else nullcontext():
        terminal = Terminal()
        route, keys, why = _route_for(*_asked(place, assignments or ()), backbone, seconds)
        terminal.say(f"Chosen: {why}", "bold")
        keys |= {"name": run.path.name}
        keys |= {"model.he": True, "constraints.he_runnable": True} if he else {}
        keys |= {"constraints.he_depth.max": _LEVELS_OF_A_HEAD} if he and route == "head" else {}
        changes = [*(f"{k}={json.dumps(x)}" for k, x in keys.items()), *(assignments or ())]
        file = SHIPPED / "spaces" / f"{route}.yaml"
        space = Space(read_space(file, place, changes))
        dataset = decode_showing_progress(space.task, terminal)  # so that the search keeps its time
        if not len(dataset.splits.test):
            raise InputError(f"{space.task.label} has too few samples for a test split.")
        train = space.config_at(space.lowest_point()).train
        if train.teacher is not None:
            ask_teacher(train.teacher, dataset, terminal)  # likewise
        left = max(_SHARE_TO_SEARCH[route] * (started + seconds - time.monotonic()), _LEAST_SECONDS)
        where: dict[str, Any] = {"gpus": gpus, "mlflow": mlflow}
        run_search(file, data=place, set=changes, time=left, out=run.path, **where)
        if not space.shares_weights:  # inherited weights have had the longer training already
            finalize.main(run.path, models=1, he=he, seeds=1, epochs=train.epochs, **where)
        export.main(run.path, out, "bundle", he=he)
        accuracy = _tested(out, terminal)
        terminal.say(f"  {command('polynas', 'predict', out)} FILE")
        if he:
            terminal.say(f"  {command('polynas', 'he', 'compile', out, '--out', f'{out}-server')}")
    if as_json:
        found = {"test_accuracy": accuracy, "bundle": str(out.resolve()), "run": str(run.path)}
        print(json.dumps(found, indent=2))


def _seconds_in(limit: str) -> float:
    try:
        if (seconds := float(as_time(limit))) > 0:
            return seconds
    except ValueError:
        pass
    raise InputError(f"--time takes a time such as 90s, 5m or 1h30m, not '{limit}'.")


def _asked(place: str, assignments: Sequence[str]) -> tuple[Task, str | None]:
    """The data, and the weights that a wholly polynomial network would start from."""
    apply_flags(document := Document({}, "polynas fit"), place, assignments)
    with document.locating():
        start = section(document.tree, "train").get("start_from", _PRETRAINED)
        start = TrainConfig.parse({"start_from": start}, ("train",)).start_from
        return identify(requested_data(document.tree)), start


def _route_for(task: Task, start: str | None, backbone: str | None, seconds: float) -> Route:
    samples = len(open_manifest(task.data).samples())
    if task.facts.medium == "vector":
        keys: dict[str, Any] = {"data.backbone": None, "data.image_size": None}
        return Route("head", keys, "a head on these vectors.")
    if (backbone or ("none" if task.facts.medium == "audio" else "")).lower() == "none":
        return _wholly_polynomial(task, samples, start)
    why = "a polynomial head on a pretrained backbone, which learns the most from few pictures."
    if backbone is not None:
        return Route("head", {"data.backbone": backbone, "data.image_size": None}, why)
    if samples <= _PICTURES_A_SECOND * seconds * usable_cores():
        return Route("head", {}, why)
    keys = {f"data.{key}": value for key, value in _QUICK_BACKBONE.items()}
    return Route("head", keys, f"{why} It is small, since a larger would need a longer --time.")


def _wholly_polynomial(task: Task, samples: int, start: str | None) -> Route:
    """It has one split, since only one fold's network would be kept, after a shorter training."""
    side, why = task.sample_shape.height, "a wholly polynomial network"
    if start and task.facts.medium == "image" and side >= _SMALL_SIDE:
        keys = {"data.image_size": side, "data.val_fraction": 0.1}
        terms = ", which is for research only" if start == _PRETRAINED else ""
        why += f", at {side} pixels. It starts from {start}{terms}."
        return Route("pretrained", keys | _WIDEST, why)
    size = min(side, _SMALL_SIDE)
    keys = {"data.image_size": size, "data.val_fraction": 0.2 if samples < _FEW else 0.1}
    return Route("whole", keys, f"{why}, at {size} pixels.")


def _tested(folder: Path, terminal: Terminal) -> float | None:
    bundle, network = open_bundle(folder)
    dataset = load(task_for(bundle, None))
    found = evaluate(bundle, network, dataset, dataset.splits.test, lambda _: None)
    accuracy, ends = QUALITIES["accuracy"].of(found.answers), found.interval("accuracy")
    interval = f" (95% interval: {' to '.join(map(percent, ends))})" if ends else ""
    terminal.say(
        f"\n{short_path(folder)} has {percent(accuracy)} accuracy on "
        f"{len(dataset.splits.test):,} test samples{interval}.",
        "bold",
    )
    return accuracy
