"""Makes a trial's bundle again from the shared weights, since only the front keeps its own."""

from contextlib import closing
from pathlib import Path

from polynas.bundle import is_bundle
from polynas.data.batches import Batches
from polynas.data.dataset import load
from polynas.errors import InputError
from polynas.sharing.weights import SharedWeights
from search.study.folder import RunFolder
from search.study.records import Record
from search.study.store import data_change
from search.study.stored import StoredRun
from workers.hardware import training_device
from workers.sharing.plans import Inherits
from workers.starting import marked, start_training
from workers.storage import shared_name


def inherited_bundle(record: Record, folder: RunFolder, run: StoredRun, data: str | None) -> Path:
    """It needs the data, on which the norms' statistics are measured."""
    if is_bundle(place := folder.path / "shared" / f"model-{record.number}"):
        return place
    config, part = record.candidate.config, record.candidate.part
    heir = part if isinstance(part, Inherits) else Inherits(record.number, epochs=0)
    dataset = load((space := run.space(data)).task)
    if change := data_change(run.data_digest, dataset.digest):
        raise InputError(f"{dataset.task.label} is not the data of that search: {change}.")
    files = (folder.path / shared_name(heir.source, fold) for fold in range(len(dataset.folds)))
    starts, batches = list(map(SharedWeights.read, files)), Batches(dataset, training_device())
    named = space.named_for_training(record.candidate)
    with closing(
        start_training(config, batches, starts=starts, part=heir, named=named)
    ) as training:
        while not training.is_finished:
            training.run_epoch()
        marked(training.bundle(), config, heir).save(place, training.scorer.network)
    return place
