"""The audit log, and its upkeep."""

from sayso.core.events import LoggedEvent, logged
from sayso.desk import purging, sealing, verifying
from sayso.desk.local import LocalDesk, answers
from sayso.desk.requests.audit import ListEvents, Purge, Verification, VerifyLog
from sayso.desk.sweeping import sweep


@answers(ListEvents)
def list_events(desk: LocalDesk, request: ListEvents) -> list[LoggedEvent]:
    sweep(desk)
    end = desk.store.log_end()
    if request.before is not None:
        end = min(end, request.before - 1)
    rows = desk.store.event_rows(request.after, end, request.limit, newest=request.newest_first)
    return [logged(*row) for row in rows]


@answers(VerifyLog)
def verify_log(desk: LocalDesk, request: VerifyLog) -> Verification:
    tally = verifying.verify(desk.store, request.anchor)
    # A seal on a damaged log would vouch for the damage.
    seal = None if tally.problems else sealing.seal(desk)
    return Verification(tally.events, tally.actions, tally.purged, tally.problems, seal)


@answers(Purge)
def purge(desk: LocalDesk, request: Purge) -> int:
    return purging.purge(desk, request.older_than, dry_run=request.dry_run)
