"""The audit log, and its upkeep."""

from msgspec.structs import replace

from sayso.core.events import LoggedEvent
from sayso.requests.audit import ListEvents, Purge, Verification, VerifyLog
from sayso.service.actions.sweeper import sweep
from sayso.service.audit import purges, seals, verification
from sayso.service.engine.commands import Engine, Handlers


def list_events(engine: Engine, request: ListEvents) -> list[LoggedEvent]:
    sweep(engine)
    end = engine.store.log_end()
    if request.before is not None:
        end = min(end, request.before - 1)
    return engine.store.events(request.after, end, request.limit, newest=request.newest_first)


def verify_log(engine: Engine, request: VerifyLog) -> Verification:
    found = verification.verify(engine.store, request.anchor)
    # A seal on a damaged log would vouch for the damage.
    return found if found.problems else replace(found, seal=seals.seal(engine))


def purge(engine: Engine, request: Purge) -> int:
    return purges.purge(engine, request.older_than, dry_run=request.dry_run)


HANDLERS: Handlers = {ListEvents: list_events, VerifyLog: verify_log, Purge: purge}
