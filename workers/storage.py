"""Where checkpoints and bundles are kept. Every failure is an `OSError`."""

import functools
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from polynas.files import atomically, remove

CHECKPOINT_FILE = "state.safetensors"


class Storage(Protocol):
    """Files by names such as `models/3/config.json`. A file appears whole or not at all."""

    def download(self, name: str, file: Path) -> bool:
        """Return whether it was there."""

    def upload(self, file: Path, name: str) -> None: ...

    def children(self, folder: str) -> list[str]: ...

    def remove(self, folder: str) -> None: ...


@dataclass(frozen=True)
class Folder:
    """One that has the same path on every machine."""

    path: Path

    def __str__(self) -> str:
        return str(self.path)

    def download(self, name: str, file: Path) -> bool:
        if is_there := (self.path / name).is_file():
            _copy(self.path / name, file)
        return is_there

    def upload(self, file: Path, name: str) -> None:
        _copy(file, self.path / name)

    def children(self, folder: str) -> list[str]:
        return [each.name for each in (self.path / folder).glob("*")]

    def remove(self, folder: str) -> None:
        remove(self.path / folder)


@dataclass(frozen=True)
class Bucket:
    """On S3. Each machine finds its own credentials, so none travel with a job."""

    bucket: str
    prefix: str
    endpoint: str | None = None

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.prefix}"

    def download(self, name: str, file: Path) -> bool:
        with self._client() as client:
            try:
                body = client.get_object(Bucket=self.bucket, Key=self._key(name))["Body"]
            except client.exceptions.NoSuchKey:
                return False
            with atomically(file) as scratch, scratch.open("wb") as sink:
                shutil.copyfileobj(body, sink)
        return True

    def upload(self, file: Path, name: str) -> None:
        with self._client() as client:
            client.upload_file(str(file), self.bucket, self._key(name))

    def children(self, folder: str) -> list[str]:
        start = len(self._key(folder)) + 1
        return sorted({key[start:].split("/")[0] for key in self._keys(folder)})

    def remove(self, folder: str) -> None:
        with self._client() as client:
            for key in self._keys(folder):
                client.delete_object(Bucket=self.bucket, Key=key)

    def _key(self, name: str) -> str:
        return f"{self.prefix}/{name}"

    def _keys(self, folder: str) -> list[str]:
        with self._client() as client:
            pages = client.get_paginator("list_objects_v2").paginate(
                Bucket=self.bucket, Prefix=self._key(folder) + "/"
            )
            return [each["Key"] for page in pages for each in page.get("Contents", ())]

    @contextmanager
    def _client(self) -> Iterator[Any]:
        from boto3.exceptions import Boto3Error
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            yield _s3_client(self.endpoint)
        except (Boto3Error, BotoCoreError, ClientError) as error:
            raise OSError(str(error)) from None


def checkpoint_name(number: int) -> str:
    return f"checkpoints/{number}/{CHECKPOINT_FILE}"


def shared_name(number: int, fold: int) -> str:
    """Of the weights that a trial trained for others to inherit."""
    return f"shared/{number}-{fold}.safetensors"


def bundle_name(number: int) -> str:
    return f"models/{number}"


@functools.cache
def _s3_client(endpoint: str | None) -> Any:
    import boto3
    from botocore.config import Config

    patience = Config(connect_timeout=5, read_timeout=30, retries={"max_attempts": 2})
    return boto3.client("s3", endpoint_url=endpoint, config=patience)


def _copy(source: Path, target: Path) -> None:
    if source != target:
        with atomically(target) as scratch:
            shutil.copyfile(source, scratch)
