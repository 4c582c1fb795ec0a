"""The weights that trials start from. They lie in the run folder, and go to the storage."""

import hashlib

from polynas.config.datasets import Task
from polynas.errors import RunError
from polynas.sharing.start import read_start
from search.space.candidate import Candidate
from search.study.folder import RunFolder
from workers.sharing.plans import Inherits
from workers.storage import Folder, Storage, shared_name


class StorageDownError(RunError):
    """A later try may work."""


class Starts:
    def __init__(self, folder: RunFolder, task: Task) -> None:
        self._folder, self._folds = folder, range(task.data.folds or 1)
        self._stored: set[str] = set()

    def stored_for(self, candidate: Candidate, storage: Storage) -> tuple[str, ...]:
        """The run keeps its own copy of `train.start_from`, so that all trials start alike."""
        if isinstance(candidate.part, Inherits):
            names = tuple(shared_name(candidate.part.source, fold) for fold in self._folds)
            for name in names:
                if not self._is_in_both(name, storage):
                    file = self._folder.path / name
                    raise RunError(f"{file} is missing. Put it back, or start another search.")
            return names
        if (source := candidate.config.train.start_from) is None:
            return ()
        name = f"shared/start-{hashlib.sha256(source.encode()).hexdigest()[:8]}.safetensors"
        while not self._is_in_both(name, storage):
            read_start(source, candidate.config.model).save(self._folder.path / name)
        return (name,)

    def _is_in_both(self, name: str, storage: Storage) -> bool:
        """The run folder and the storage, once it is copied from whichever has it."""
        if name in self._stored:
            return True
        try:
            if (file := self._folder.path / name).exists():
                storage.upload(file, name)
            elif not storage.download(name, file):
                return False
        except OSError as error:
            cause = error.strerror or error
            raise StorageDownError(f"the driver cannot use {storage}: {cause}") from None
        self._stored.add(name)
        return True


def copy_starts(run: RunFolder, to: RunFolder) -> None:
    """For trainings that must begin as that run's did, whatever became of the original."""
    for file in run.path.glob("shared/start-*.safetensors"):
        Folder(to.path).upload(file, f"shared/{file.name}")
