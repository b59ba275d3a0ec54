"""A backup is one SQLite file, whichever store it is from, so migrations apply to it too."""

import os
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from sayso.core.errors import StoreError, UsageError
from sayso.store import copies
from sayso.store.base import Store
from sayso.store.sqlite import SqliteStore


def write(store: Store, file: Path) -> None:
    """The file is private from its first byte, and has its name only once it is whole."""
    if os.path.lexists(file):
        raise UsageError(f"{file} exists, and a backup replaces nothing. Give a new name.")
    with _scratch(file.absolute().parent) as path:
        taken_at = store.now()
        with closing(SqliteStore(path, create=True)) as copy:
            copies.copy(store, copy)
        with closing(sqlite3.connect(path, isolation_level=None)) as db:
            db.execute("PRAGMA journal_mode = DELETE")
            db.execute(
                "CREATE TABLE sayso_backup AS SELECT ? AS taken_at, ? AS gapless",
                (taken_at, store.gapless),
            )
        os.rename(path, file)


def restore(
    file: Path, connect: Callable[[], Store], prepare: Callable[[Store, Store, float], None]
) -> None:
    """`prepare(copy, target, taken_at)` changes a copy, before the target gets any of it."""
    with _scratch(None) as path:
        shutil.copyfile(file, path)
        taken_at, gapless = _checked(file, path)
        with closing(SqliteStore(path, create=False)) as copy:
            target = connect()
            if target.gapless and not gapless:
                raise UsageError(f"{file} is from PostgreSQL, so restore it to PostgreSQL.")
            prepare(copy, target, taken_at)
            copies.copy(copy, target)


def _checked(file: Path, path: str) -> tuple[float, bool]:
    try:
        with closing(sqlite3.connect(path)) as db:
            [(taken_at, gapless)] = db.execute("SELECT taken_at, gapless FROM sayso_backup")
            [(verdict,)] = db.execute("PRAGMA integrity_check(1)")
    except sqlite3.Error as error:
        raise UsageError(f"{file} is not a whole file from `sayso backup`: {error}.") from None
    if verdict != "ok":
        raise StoreError(f"{file} is damaged. Restore another backup.")
    return taken_at, gapless


@contextmanager
def _scratch(folder: Path | None) -> Iterator[str]:
    try:
        with TemporaryDirectory(prefix="sayso-", dir=folder) as private:
            yield os.path.join(private, "copy.db")
    except OSError as error:
        raise UsageError(f"Cannot use {error.filename or 'the disk'}: {error.strerror}.") from None
