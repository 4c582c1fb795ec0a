"""`polynas train`."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import torch

from polynas.api import OpenedModel
from polynas.bundle import CONFIG_FILE, WEIGHTS_FILE
from polynas.data.batches import Batches
from polynas.errors import InputError, RunError
from polynas.files import make_folder
from polynas.transfer import Pretrained, pretrained_from
from search.output.loading import load_showing_progress
from search.output.terminal import Terminal, noise_to
from search.output.text import command, compact, duration, percent
from workers.engines import require_engine
from workers.hardware import gpu_objection, is_out_of_memory, training_device
from workers.loop import DivergedError, Training
from workers.notices import notices_to


def train_model(opened: OpenedModel, out: Path, start: Path | None) -> None:
    """`start` is the bundle to fine-tune."""
    config, costs = opened.config, opened.costs
    require_engine(config.train.engine)
    if (out / CONFIG_FILE).exists():
        raise InputError(f"{out} already has a {CONFIG_FILE}. Remove it, or choose another --out.")
    checkpoint = out / "checkpoint.safetensors"
    if (out / WEIGHTS_FILE).exists() and not checkpoint.exists():
        raise InputError(f"{out} already has a {WEIGHTS_FILE}. Remove it, or choose another --out.")
    dataset = load_showing_progress(opened.task, Terminal(), config.data.train_per_class)
    pretrained = None if start is None else _pretrained(opened, start, dataset.classes)
    if pretrained is not None and opened.bundle is not None:
        dataset = replace(dataset, preprocessing=opened.bundle.preprocessing)
    make_folder(out)
    device, was_interrupted = training_device(), checkpoint.exists()
    with noise_to(out / "train.log") as terminal, notices_to(terminal.warn):
        if device.type == "cpu" and torch.cuda.device_count():
            terminal.warn(f"This machine {gpu_objection()}")
        terminal.say(
            f"Model: {config.model.summary()}; {compact(costs.params)} params, "
            f"{compact(costs.flops)} flops; on {device.type}"
        )
        if pretrained is not None:
            head = "its own head" if pretrained.has_head else "a new head"
            terminal.say(f"Fine-tuning {start} with {head}, at train.lr={config.train.lr:g}")
        try:
            batches = Batches(dataset, device)
            with closing(Training(config, batches, checkpoint, pretrained=pretrained)) as training:
                if was_interrupted and not training.history:
                    raise InputError(
                        f"{out} holds an unfinished training of another config or other data. "
                        "Repeat its command to continue it, or choose another --out."
                    )
                _run_epochs(training, checkpoint, terminal)
                bundle = training.bundle(test=True)
                bundle.save(out, training.network)
        except DivergedError as error:
            checkpoint.unlink(missing_ok=True)
            clipping = "" if config.train.clip_norm else ", or train.clip_norm=5"
            advice = f"Try a train.lr below {config.train.lr:g}{clipping}."
            raise RunError(f"training diverged: {error}. {advice}") from None
        except KeyboardInterrupt:
            terminal.say("Interrupted. The same command continues from the last whole epoch.")
            raise
        except (MemoryError, RuntimeError) as error:
            if is_out_of_memory(error):
                raise RunError("out of memory. Try a smaller train.batch_size.") from None
            raise
        checkpoint.unlink()
        metrics = bundle.metrics.items()
        scores = (f"{key} {percent(x)}" for key, x in metrics if key.endswith("accuracy"))
        terminal.say(f"{', '.join(scores)}. The bundle is {command(out)}.", "bold")


def _pretrained(opened: OpenedModel, folder: Path, classes: Sequence[str]) -> Pretrained:
    assert opened.bundle is not None
    network, shape = opened.bundle.load_network(folder), opened.task.input_shape
    return pretrained_from(opened.bundle, network, opened.config.model, shape, classes)


def _run_epochs(training: Training, checkpoint: Path, terminal: Terminal) -> None:
    epochs = training.config.train.epochs
    if training.history:
        terminal.say(f"Continuing after epoch {len(training.history)}.")
    while not training.is_finished:
        epoch = training.run_epoch()
        training.checkpoint().save(checkpoint)
        left = epoch["seconds"] * (epochs - epoch["epoch"])
        parts = (
            f"epoch {epoch['epoch']:>{len(str(epochs))}}/{epochs}",
            f"loss {epoch['train_loss']:.3f}",
            "" if epoch["val_accuracy"] is None else f"val {percent(epoch['val_accuracy'])}",
            f"about {duration(left)} left" if left else "",
        )
        terminal.say("  ".join(filter(None, parts)))
