"""The driver's side of storage: choosing it, and keeping only what the front needs."""

import importlib.util
import os
import re
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from polynas.bundle import CONFIG_FILE, WEIGHTS_FILE, is_bundle
from polynas.errors import InputError, RunError
from polynas.files import make_folder
from search.study.folder import RunFolder
from search.study.records import Record
from workers.results import FAILURES
from workers.storage import CHECKPOINT_FILE, Bucket, Folder, Storage, bundle_name


def locate_artifacts(location: str) -> str:
    """`--artifacts` in a form that means the same in any later launch, once it is known to work."""
    if "://" not in location:
        make_folder(folder := Path(location).expanduser().resolve())
        return str(folder)
    if not re.fullmatch(r"s3://[\w.-]+(/.*)?", location):
        raise InputError(
            "--artifacts takes a folder or s3://BUCKET/PREFIX. Credentials and an endpoint go "
            "where AWS's tools look, such as AWS_ACCESS_KEY_ID and AWS_ENDPOINT_URL."
        )
    if importlib.util.find_spec("boto3") is None:
        raise InputError("S3 needs boto3: pip install boto3.")
    try:
        with probe(storage_at(location, "polynas")):
            return location.rstrip("/")
    except OSError as error:
        raise InputError(f"cannot write to {location}: {error}") from None


def storage_at(location: str, search_id: str) -> Storage:
    """Each search has a folder of its own there."""
    if not location.startswith("s3://"):
        return Folder(Path(location, search_id))
    bucket, *prefix = filter(None, [*location.removeprefix("s3://").split("/"), search_id])
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    return Bucket(bucket, "/".join(prefix), endpoint)


@contextmanager
def probe(storage: Storage) -> Iterator[str]:
    """Yield the name of a new file, for others to prove that they see the same storage."""
    folder = f"probes/{uuid.uuid4().hex}"
    with tempfile.TemporaryDirectory() as scratch:
        (file := Path(scratch, "probe")).write_text(folder)
        storage.upload(file, f"{folder}/driver")
    try:
        yield f"{folder}/driver"
    finally:
        storage.remove(folder if len(storage.children("probes")) > 1 else "probes")


class Retention:
    """Drops what finished trials no longer need, and brings the rest into the run folder.

    It spares a model that was there before this launch, since the user may have been given its
    path, and any folder with a file that is not ours. It works on a thread, since S3 may be slow.
    """

    def __init__(self, folder: RunFolder, artifacts: str | None, search_id: str) -> None:
        self._folder, self._home = folder, Folder(folder.path)
        self._elsewhere = None if artifacts is None else storage_at(artifacts, search_id)
        self.storage = self._elsewhere or folder.path
        """Where workers put their files."""
        self._earlier = {f"models/{name}" for name in self._home.children("models")}
        self._thread = ThreadPoolExecutor(1, "retention")
        self._pending: Future[None] | None = None

    def keep(self, records: Sequence[Record], models: Sequence[Record]) -> None:
        """Keep the bundles of `models`, and whatever unfinished trials have."""
        if self._pending is not None:
            self._pending.cancel()  # each pass also does what the earlier ones could not
        self._wanted = tuple(records), {x.number for x in models if x.status == "complete"}
        self._pending = self._thread.submit(self._keep, *self._wanted)

    def finish(self) -> None:
        try:
            self._thread.submit(self._keep, *self._wanted).result()
        except OSError as error:
            raise RunError(
                f"the models could not be fetched from {self.storage}: {error}. "
                "The same command fetches them."
            ) from None

    def _keep(self, records: Sequence[Record], kept: set[int]) -> None:
        # What failed may have lacked only memory, or a file.
        ended = {x.number for x in records if not x.is_unfinished and x.status not in FAILURES}
        for storage in filter(None, (self._home, self._elsewhere)):
            for kind, needless in (("models", ended - kept), ("checkpoints", ended)):
                for name in storage.children(kind):
                    if name.isdecimal() and int(name) in needless:
                        self._drop(storage, f"{kind}/{name}")
        if self._elsewhere is None:
            return
        for number in kept:
            if not is_bundle(self._folder.bundle(number)):
                self._fetch(self._elsewhere, number)
        for name in set(self._elsewhere.children("shared")) - set(self._home.children("shared")):
            if name.endswith(".safetensors"):
                self._elsewhere.download(f"shared/{name}", self._folder.path / "shared" / name)

    def _drop(self, storage: Storage, folder: str) -> None:
        if storage is not self._home or folder not in self._earlier:
            others = set(storage.children(folder)) - {CHECKPOINT_FILE, CONFIG_FILE, WEIGHTS_FILE}
            if all(each.endswith(".partial") for each in others):
                storage.remove(folder)

    def _fetch(self, storage: Storage, number: int) -> None:
        target = self._folder.bundle(number)
        for file in (WEIGHTS_FILE, CONFIG_FILE):
            if not storage.download(f"{bundle_name(number)}/{file}", target / file):
                return
