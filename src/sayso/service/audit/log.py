"""The audit log, and its upkeep."""

import re

from msgspec.structs import replace

from sayso.core.dates import ALWAYS, span
from sayso.core.errors import UsageError
from sayso.core.events import LoggedEvent
from sayso.requests.audit import Entry, Erase, ListEvents, Purge, Verification, VerifyLog
from sayso.service.actions.sweeper import sweep
from sayso.service.audit import erasure, purges, seals, verification
from sayso.service.audit.entries import entries
from sayso.service.engine.commands import Engine, Handlers
from sayso.service.search import indexer
from sayso.service.search.entries import EVENTS
from sayso.store import text_index

_SIFTED_AT_ONCE = 2000


def list_events(engine: Engine, request: ListEvents) -> list[Entry]:
    store, when = engine.store, span(request.since, request.until)
    sweep(engine)
    if when == ALWAYS:
        after, end = request.after, store.log_end()
    else:
        end = indexer.catch_up(engine)
        low, high = text_index.bounds(store, EVENTS, when)
        after, end = max(request.after, low - 1), min(end, high)
    if request.before is not None:
        end = min(end, request.before - 1)
    found: list[LoggedEvent] = []
    batch, newest = request.limit, request.newest_first
    while len(found) < request.limit and (some := store.events(after, end, batch, newest=newest)):
        found += (logged for logged in some if when.holds(logged.event.at))
        after, end = (after, some[-1].position - 1) if newest else (some[-1].position, end)
        batch = max(batch, _SIFTED_AT_ONCE)
    return list(entries(store, found[: request.limit], with_arguments=request.arguments))


def verify_log(engine: Engine, request: VerifyLog) -> Verification:
    anchor = request.anchor and request.anchor.strip().lower()
    if anchor is not None and not re.fullmatch("[0-9a-f]{64}", anchor):
        raise UsageError(
            "An anchor is a seal's whole hash, of 64 hexadecimal digits. Nothing was checked."
        )
    found = verification.verify(engine.store, anchor)
    # A seal on a damaged log would vouch for the damage.
    return found if found.problems else replace(found, seal=seals.seal(engine))


def purge(engine: Engine, request: Purge) -> int:
    count = purges.purge(engine, request.older_than, dry_run=request.dry_run)
    if not request.dry_run:
        # With nothing purged too, so that a second try finishes one that was cut short.
        engine.store.vacuum()
    return count


HANDLERS: Handlers = {
    ListEvents: list_events,
    VerifyLog: verify_log,
    Purge: purge,
    Erase: erasure.erase,
}
