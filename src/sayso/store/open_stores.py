"""One open store per database and process, so that all its users share commits and a watcher."""

import os
import threading
from weakref import WeakValueDictionary

from sayso.core.errors import MissingExtra
from sayso.store.base import Store
from sayso.store.sqlite import SqliteStore

_lock = threading.RLock()
_open: WeakValueDictionary[str, Store] = WeakValueDictionary()
_forking: list[Store] = []


def open_store(url: str, *, create: bool, upgrade: bool = True) -> Store:
    """`url` is a PostgreSQL URL or an absolute path. Only `upgrade` opens an old format."""
    with _lock:
        store = _open.get(url)
        if store is None or (isinstance(store, SqliteStore) and store.was_replaced()):
            store = _open[url] = _connect(url, create, upgrade)
        return store


def _connect(url: str, create: bool, upgrade: bool) -> Store:
    if not url.startswith("postgres"):
        return SqliteStore(url, create=create, upgrade=upgrade)
    try:
        from sayso.store.postgres import PostgresStore
    except ImportError:
        raise MissingExtra.named("postgres", "A postgresql:// URL") from None
    return PostgresStore(url, create=create, upgrade=upgrade)


def _before_fork() -> None:
    _lock.acquire()
    _forking[:] = _open.values()
    for store in _forking:
        if isinstance(store, SqliteStore):
            store.before_fork()


def _after_fork(*, in_child: bool) -> None:
    for store in _forking:
        if isinstance(store, SqliteStore):
            store.after_fork()
        if in_child:
            store.reset()
    _forking.clear()
    _lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=lambda: _after_fork(in_child=False),
        after_in_child=lambda: _after_fork(in_child=True),
    )
