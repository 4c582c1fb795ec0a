"""`polynas train`."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import torch
from typer import Option

from polynas.api import OpenedModel, open_model
from polynas.bundle import CONFIG_FILE, WEIGHTS_FILE, Bundle
from polynas.data.batches import Batches
from polynas.data.dataset import Dataset
from polynas.data.suiting import imbalance
from polynas.depth_advice import require_swaps_suffice
from polynas.errors import InputError, RunError
from polynas.files import claimed, make_folder, set_aside
from polynas.output.terminal import Terminal, noise_to
from polynas.output.text import command, compact, percent
from polynas.seen import Learned
from polynas.sharing.start import read_start, require_fit
from polynas.sharing.weights import SharedWeights
from polynas_cli.epochs import run_epochs
from polynas_cli.options import Assignments, Data, Model, TrustBuilder
from search.output.guessing import say_what_guessing_scores
from search.output.loading import consult_teacher, decode_showing_progress, introduce
from workers.checkpoint import UnreadableCheckpointError, defaults_in
from workers.engines import require_engine
from workers.hardware import gpu_objection, is_out_of_memory, training_device
from workers.loop import DivergedError
from workers.notices import notices_to
from workers.starting import start_training

_CHECKPOINT = "checkpoint.safetensors"


def main(
    model: Model,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The new bundle. Default: runs/<name>-trained.")
    ] = None,
    data: Data = None,
    assignments: Assignments = None,
    fine_tune: Annotated[
        bool, Option("--fine-tune", help="Start from the bundle's weights, not from scratch.")
    ] = False,
    trust_builder: TrustBuilder = False,
) -> None:
    """Train one config. The same command again continues after an interruption."""
    source = Path(model).expanduser()
    # The ending keeps it out of the run folder of a search with the same name.
    out = out or Path("runs", f"{source.resolve().stem}-trained")
    defaults = defaults_in(out / _CHECKPOINT)
    opened = open_model(
        model,
        data,
        assignments or (),
        trust_builder=trust_builder,
        needs_data=True,
        fine_tune=fine_tune,
        defaults=defaults,
    )
    start = str(source) if fine_tune else opened.config.train.start_from
    require_swaps_suffice(opened.config.model, opened.task.input_shape, opened.task.facts.classes)
    require_engine(opened.config.train.engine)
    _require_free(out)
    dataset = decode_showing_progress(opened.task, terminal := Terminal())
    introduce(dataset, terminal, opened.config.data.train_per_class)
    consult_teacher(opened.config.train.teacher, dataset, terminal)
    if not defaults and _leaves_balance_open(opened, dataset) and (unequal := imbalance(dataset)):
        terminal.say(f"Chosen: train.balance=true, since {unequal}.")
        train = opened.config.train.changed(balance=True)
        opened = opened._replace(config=replace(opened.config, train=train))
    starts = []
    if start is not None:
        starts.append(read_start(start, opened.config.model))
        given = require_fit(starts[0], start, opened.config.model, opened.task, dataset.classes)
        head = "its own head" if starts[0].classes == dataset.classes else "a new head"
        terminal.say(
            f"Fine-tuning {start} with {head}, at train.lr={opened.config.train.lr:g}. "
            f"It gives {given.share:.0%} of the parameters."
        )
    finish = _finisher(start, starts[0].learned if starts else None, dataset, terminal)
    if fine_tune and opened.bundle is not None:
        known = opened.bundle.preprocessing
        steps = dataset.preprocessing.changed(mean=known.mean, std=known.std)
        dataset = replace(dataset, preprocessing=steps)
    make_folder(out)
    with claimed(out / WEIGHTS_FILE):
        _require_free(out)  # another command may have finished meanwhile
        _train(opened, dataset, starts, finish, out)


def _leaves_balance_open(opened: OpenedModel, dataset: Dataset) -> bool:
    is_settled = opened.bundle is not None and opened.bundle.data_digest == dataset.decoded.digest
    return not (opened.task.data.path is None or is_settled or opened.document.has("train.balance"))


def _require_free(out: Path) -> None:
    if (out / CONFIG_FILE).exists():
        raise InputError(f"{out} already has a {CONFIG_FILE}. Remove it, or choose another --out.")
    if (out / WEIGHTS_FILE).exists() and not (out / _CHECKPOINT).exists():
        raise InputError(f"{out} already has a {WEIGHTS_FILE}. Remove it, or choose another --out.")


def _train(
    opened: OpenedModel,
    dataset: Dataset,
    starts: Sequence[SharedWeights],
    finish: Callable[[Bundle], Bundle],
    out: Path,
) -> None:
    config, costs = opened.config, opened.costs
    device, checkpoint = training_device(), out / _CHECKPOINT
    with noise_to(out / "train.log") as terminal, notices_to(terminal.warn):
        if device.type == "cpu" and torch.cuda.device_count():
            terminal.warn(f"This machine {gpu_objection()}")
        terminal.say(
            f"Model: {config.model.summary()}; {compact(costs.params)} params, "
            f"{compact(costs.flops)} flops; on {device.type}"
        )
        try:
            batches = Batches(dataset, device)
            with closing(start_training(config, batches, checkpoint, starts=starts)) as training:
                run_epochs(training, checkpoint, terminal)
                bundle = finish(training.bundle(test=True))
                bundle.save(out, training.scorer.network)
        except DivergedError as error:
            set_aside(checkpoint)  # so that another rate can use this folder
            clipping = "" if config.train.clip_norm else ", or train.clip_norm=5"
            advice = f"Try a train.lr below {config.train.lr:g}{clipping}."
            raise RunError(f"training diverged: {error}. {advice}") from None
        except UnreadableCheckpointError as error:
            raise RunError(f"{error}. It is kept, and the same command continues it.") from None
        except KeyboardInterrupt:
            terminal.say("Interrupted. The same command continues from the last whole epoch.")
            raise
        except (MemoryError, RuntimeError) as error:
            if is_out_of_memory(error):
                raise RunError("out of memory. Try a smaller train.batch_size.") from None
            raise
        checkpoint.unlink()
        _show_scores(bundle, dataset, out, terminal)


def _finisher(
    start: str | None, parent: Learned | None, dataset: Dataset, terminal: Terminal
) -> Callable[[Bundle], Bundle]:
    """What records the start in the new bundle, and drops the figures that the start spoils."""
    seen = parent.spoiled_splits(dataset) if parent else {}
    for split, why in seen.items():
        terminal.warn(f"{start}: {why} The tuned model therefore keeps no {split} figures.")

    def finish(bundle: Bundle) -> Bundle:
        metrics = {k: x for k, x in bundle.metrics.items() if k.partition("_")[0] not in seen}
        if parent and "test" in seen:  # so that `evaluate` sees the change too
            bundle = replace(
                bundle,
                data_digest=parent.digest,
                split_digests=parent.split_digests,
                groups_digest=parent.groups_digest,
            )
        return replace(bundle, metrics=metrics, started_from=start)

    return finish


def _show_scores(bundle: Bundle, dataset: Dataset, out: Path, terminal: Terminal) -> None:
    quality = "balanced_accuracy" if bundle.config.train.balance else "accuracy"
    metrics = bundle.metrics.items()
    scores = (
        f"{key} {percent(x)}"
        for key, x in metrics
        if key.partition("_")[2] in (quality, "accuracy")
    )
    terminal.say(f"{', '.join(scores) or 'Done'}. The bundle is {command(out)}.", "bold")
    if (key := f"val_{quality}") in bundle.metrics:
        guess = dataset.guess(dataset.validated, quality)
        say_what_guessing_scores(terminal, guess, key, bundle.metrics[key])
