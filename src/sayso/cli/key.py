"""`sayso key`."""

from typing import Annotated

from sayso.cli import options
from sayso.cli.parameters import Option
from sayso.cli.screen import say
from sayso.core.errors import UsageError
from sayso.requests.protocol import Service
from sayso.service.engine import records
from sayso.service.engine.commands import Engine
from sayso.service.engine.context import CommandContext

_WEEK = 7 * 86400


@options.as_named_operator
def key(
    service: Service,
    reset: Annotated[
        bool, Option("--reset", help="The key is lost: give up what it encrypts, for good.")
    ] = False,
) -> None:
    """Check that SAYSO_KEY opens the database's secrets. With SAYSO_OLD_KEY, change to it."""
    if not isinstance(service, Engine):
        raise UsageError("A server keeps its key to itself. Give the database's own --url.")
    if reset and service.commit(_reset):
        say("The old key is given up. Cancel the open calls and suspended runs that had secrets.")
    before = service.store.doc(records.KEYRING.key())
    service.commit(CommandContext.keyring)
    if before and before != service.store.doc(records.KEYRING.key()):
        say("The key is changed. Give it to every process, and keep the old one for older backups.")
    say(f"This key opens the secrets in {service.url}.")


def _reset(ctx: CommandContext) -> bool:
    """A key that works is not lost, so nothing is given up then."""
    if ctx.optional_keyring():
        return False
    ctx.delete(records.KEYRING.key())
    ctx.keyring()
    start = records.RUN.prefix()
    sql = "SELECT key FROM sayso_state WHERE key > ? AND key < ? AND doc LIKE ?"
    for (record,) in ctx.store.scan(sql, (start, start + "~", '{%"secret_names":%')):
        ctx.set_run_state(record.removeprefix(start), key_lost_until=ctx.now + _WEEK)
    ctx.audit("key_reset")
    return True
