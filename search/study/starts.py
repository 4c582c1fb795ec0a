"""The weights that trials start from. They lie in the run folder, and go to the storage."""

import hashlib

from polynas.config.datasets import Task
from polynas.errors import RunError
from polynas.sharing.start import read_start
from search.space.candidate import Candidate
from search.study.folder import RunFolder
from workers.sharing.plans import Inherits
from workers.storage import Storage, shared_name


class Starts:
    def __init__(self, folder: RunFolder, task: Task) -> None:
        self._folder, self._folds = folder, task.data.folds or 1
        self._stored: set[str] = set()

    def names_for(self, candidate: Candidate) -> tuple[str, ...]:
        """The run keeps its own copy of `train.start_from`, so that all trials start alike."""
        if isinstance(candidate.part, Inherits):
            return tuple(shared_name(candidate.part.source, fold) for fold in range(self._folds))
        if (source := candidate.config.train.start_from) is None:
            return ()
        name = f"shared/start-{hashlib.sha256(source.encode()).hexdigest()[:8]}.safetensors"
        if not (file := self._folder.path / name).exists():
            read_start(source, candidate.config.model).save(file)
        return (name,)

    def stored_for(self, candidate: Candidate, storage: Storage) -> tuple[str, ...]:
        for name in set(names := self.names_for(candidate)) - self._stored:
            if (file := self._folder.path / name).exists():
                storage.upload(file, name)
            elif not storage.download(name, file):
                raise RunError(f"{file} is missing. Put it back, or start another search.")
            self._stored.add(name)
        return names
