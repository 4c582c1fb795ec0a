"""Whether an SQLite file is whole."""

import sqlite3
from contextlib import closing
from pathlib import Path

from polynas.errors import cause_of

_SECONDS_FOR_A_WRITER = 30


def sqlite_fault(file: Path) -> str | None:
    """What is damaged in it. Being busy or out of reach is no damage."""
    try:
        with closing(sqlite3.connect(file, timeout=_SECONDS_FOR_A_WRITER)) as connection:
            [verdict] = connection.execute("PRAGMA integrity_check(1)").fetchone()
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        name = getattr(error, "sqlite_errorname", "SQLITE_CORRUPT")
        return (
            cause_of(error)
            if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR"))
            else None
        )
    return None if verdict == "ok" else str(verdict).splitlines()[-1]
