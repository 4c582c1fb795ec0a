"""Where a search's studies are: a file in its run folder, or a database server."""

import importlib.util
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import optuna
from optuna.exceptions import StorageInternalError
from optuna.storages import RDBStorage
from sqlalchemy import URL, create_engine, make_url, text
from sqlalchemy.exc import ArgumentError, SQLAlchemyError
from sqlalchemy.pool import NullPool

from polynas.errors import ConfigError, InputError, RunError, cause_of, require_known_version
from polynas.files import write_text
from polynas.output.text import without_password
from search.study.folder import RunFolder
from search.study.sqlite import sqlite_fault

_FORMAT_VERSION = 1
_CONNECTION = {"connect_timeout": 10}
# So that the server notices a driver whose machine has vanished, and frees its lock.
_KEEP_ALIVE = (
    "tcp_keepalives_idle = 20",
    "tcp_keepalives_interval = 5",
    "tcp_keepalives_count = 3",
)


@dataclass(frozen=True)
class Database:
    url: URL
    prefix: str = ""  # of the studies' names, since a server holds many searches

    @classmethod
    def in_file(cls, file: Path) -> "Database":
        return cls(URL.create("sqlite", database=str(file)))

    @classmethod
    def of(cls, folder: RunFolder, url: str | None = None, name: str = "") -> "Database":
        """At `url`, or else wherever the run folder's search already is."""
        noted = cls._noted_in(folder)
        if url is None:
            return noted or cls.in_file(folder.database)
        if folder.database.exists():
            raise InputError(
                f"{folder.path} has its own {folder.database.name}. "
                "Leave out --study-db to continue it, or start another search with --out."
            )
        return cls(_server_url(url), noted.prefix if noted else f"{name}/")

    def __str__(self) -> str:
        if self._is_a_file:
            return str(self.url.database)
        return without_password(self.url.render_as_string().replace("+psycopg", ""))

    @property
    def is_missing(self) -> bool:
        return self._is_a_file and not Path(str(self.url.database)).is_file()

    def note_in(self, folder: RunFolder) -> None:
        """So that later commands find it. The password is left out."""
        if not self._is_a_file:
            url = self.url._replace(password=None).difference_update_query(["password"])
            note = {"format_version": _FORMAT_VERSION, "url": str(url), "prefix": self.prefix}
            write_text(folder.database_note, json.dumps(note, indent=2) + "\n")

    def open(self, *, create: bool = True) -> RDBStorage:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        if self._is_a_file and not self.is_missing:
            self._require_whole(may_be_empty=create)
        # A connection that came back by itself would be one without the lock.
        options = {"connect_args": _CONNECTION, "pool_pre_ping": False}
        try:
            url = self.url.render_as_string(hide_password=False)
            return RDBStorage(url, engine_kwargs=None if self._is_a_file else options)
        except (SQLAlchemyError, StorageInternalError) as error:
            raise InputError(f"{self} cannot be opened: {_cause(error)}.") from None
        except (RuntimeError, ValueError, AssertionError, LookupError) as error:  # of its schema
            raise self.damaged(_cause(error)) from None

    def damaged(self, cause: str) -> InputError:
        return InputError(
            f"{self} is damaged: {cause}. Restore it from a backup, or start another search with "
            "--out. The bundles and trials.csv beside it are as they were."
        )

    def _require_whole(self, *, may_be_empty: bool) -> None:
        if fault := sqlite_fault(file := Path(str(self.url.database))):
            raise self.damaged(fault)
        if not (may_be_empty or file.stat().st_size):
            raise self.damaged("it is empty")

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except ConfigError as error:
            raise self.damaged(cause_of(error)) from None
        except InputError:
            raise
        except (SQLAlchemyError, StorageInternalError) as error:
            if self._is_a_file and "locked" not in str(error):
                raise self.damaged(_cause(error)) from None
            raise RunError(f"cannot read {self}: {_cause(error)}.") from None
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise self.damaged(_cause(error)) from None

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold a server's study for one driver. A file is held with its run folder."""
        if self._is_a_file:
            yield
            return
        engine = create_engine(
            self.url, poolclass=NullPool, isolation_level="AUTOCOMMIT", connect_args=_CONNECTION
        )
        try:
            connection = engine.connect()
        except SQLAlchemyError as error:
            raise InputError(f"{self} cannot be opened: {_cause(error)}.") from None
        with connection:
            for setting in _KEEP_ALIVE:
                connection.execute(text(f"SET {setting}"))
            key = {"key": zlib.crc32(self.prefix.encode())}
            if not connection.scalar(text("SELECT pg_try_advisory_lock(:key)"), key):
                raise InputError(
                    f"another search or finalize is running on '{self.prefix[:-1]}' in {self}. "
                    "Wait for it, or give this space another name."
                )
            yield

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
        except (SQLAlchemyError, StorageInternalError) as error:
            raise RunError(
                f"cannot write to {self}: {_cause(error)}. "
                "Once that is put right, the same command continues from here."
            ) from None

    @property
    def _is_a_file(self) -> bool:
        return self.url.drivername == "sqlite"

    @classmethod
    def _noted_in(cls, folder: RunFolder) -> "Database | None":
        if not (file := folder.database_note).is_file():
            return None
        try:
            note = json.loads(file.read_bytes())
            version, url, prefix = int(note["format_version"]), note["url"], str(note["prefix"])
        except (ValueError, LookupError, TypeError):
            raise InputError(f"{file} is damaged. Delete it, and give --study-db.") from None
        require_known_version(version, _FORMAT_VERSION, folder.path)
        return cls(_server_url(url), prefix)


def _server_url(written: str) -> URL:
    try:
        url = make_url(written)
    except (ArgumentError, ValueError):
        url = None
    # An @ in the host is the end of a password that needed escaping, so nothing is quoted.
    if (
        url is None
        or url.get_backend_name() not in ("postgresql", "postgres")
        or "@" in (url.host or "")
    ):
        raise InputError(
            "--study-db takes postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with any @ in the "
            "password written as %40."
        )
    if importlib.util.find_spec("psycopg") is None:
        raise InputError("PostgreSQL needs psycopg: pip install 'psycopg[binary]'.")
    return url.set(drivername="postgresql+psycopg")


def _cause(error: BaseException) -> str:
    while error.__cause__ is not None:
        error = error.__cause__
    return without_password(cause_of(error))
