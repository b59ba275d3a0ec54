"""`sayso backup` and `sayso restore`."""

from pathlib import Path
from typing import Annotated

from sayso.cli import options
from sayso.cli.parameters import Argument
from sayso.cli.screen import say
from sayso.connect import is_server, resolve
from sayso.core.errors import UsageError
from sayso.core.principal import Principal, Role
from sayso.service.audit import restores
from sayso.service.engine import records
from sayso.service.local import LocalService
from sayso.store import backups
from sayso.store.base import Store
from sayso.store.open_stores import open_store

File = Annotated[Path, Argument(metavar="FILE")]


def backup(file: File, url: options.Url = None) -> None:
    """Copy the database, as it is at one moment, to a new private file. It may be in use."""
    store = open_store(_database(url), create=False)
    backups.write(store, file)
    say(f"Copied {store.url} to {file}.")
    if store.doc(records.KEYRING.key()):
        say("Its secrets are encrypted, and the key is not in it. Keep that somewhere else.")


def restore(file: File, url: options.Url = None, name: options.As = None) -> None:
    """Fill a new database from a backup.

    It starts paused, and whatever could have run since the backup goes to a person.
    """
    database, held = _database(url), 0
    caller = Principal(options.person(url, None, name), Role.ADMIN)

    def prepare(copy: Store, target: Store, taken_at: float) -> None:
        nonlocal held
        held = restores.hold(LocalService(copy, caller, clock=target.now), taken_at)

    backups.restore(file, lambda: open_store(database, create=True), prepare)
    say(f"Restored {file}. Everything is paused, and {held:,} action(s) need a person.")
    say("Check in `sayso list` which of them have happened since. Then run `sayso unpause`.")


def _database(url: str | None) -> str:
    if is_server(resolved := resolve(url)):
        raise UsageError("This works on the database itself, so give its --url and not a server's.")
    return resolved
