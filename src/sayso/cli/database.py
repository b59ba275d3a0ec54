"""`sayso migrate`, `sayso backup` and `sayso restore`."""

from pathlib import Path
from typing import Annotated

from sayso.cli import options
from sayso.cli.parameters import Argument
from sayso.cli.screen import say
from sayso.connect import is_server, resolve
from sayso.core.errors import UsageError
from sayso.core.principal import SYSTEM, Principal, Role
from sayso.service.audit import restores
from sayso.service.engine import records
from sayso.service.engine.context import CommandContext
from sayso.service.local import LocalService
from sayso.store import backups
from sayso.store.base import Store
from sayso.store.migrations import FORMAT
from sayso.store.open_stores import open_store

File = Annotated[Path, Argument(metavar="FILE")]


def migrate(url: options.Url = None) -> None:
    """Create the tables, or upgrade them to this release's format. Run it as their owner.

    An upgrade cannot be undone, and shuts out the processes of an older release.
    """
    service = LocalService(open_store(_database(url), create=True), SYSTEM)
    say(f"{service.url} has format {FORMAT}, which this sayso uses.")
    if next(iter(service.store.records(records.SECRETS.prefix())), None):
        # The key's first use encrypts the secrets that an older release left in the clear.
        service.commit(CommandContext.keyring)
        say("The secrets of its open calls are encrypted.")


def backup(file: File, url: options.Url = None) -> None:
    """Copy the database, as it is at one moment, to a new private file. It may be in use."""
    store = open_store(_database(url), create=False, upgrade=False)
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

    backups.restore(file, lambda: open_store(database, create=True, upgrade=False), prepare)
    say(f"Restored {file}. Everything is paused, and {held:,} action(s) need a person.")
    say("Check in `sayso list` which of them have happened since, and reject those.")
    say("Then run `sayso unpause`, and only then start the agents.")


def _database(url: str | None) -> str:
    if is_server(resolved := resolve(url)):
        raise UsageError("This works on the database itself, so give its --url and not a server's.")
    return resolved
