"""A suspended run's state, and when it is ready to wake."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from msgspec import json
from msgspec.structs import replace

from sayso.core.action import Action, RunInfo
from sayso.core.errors import UsageError
from sayso.core.ids import key_of, run_key
from sayso.core.results import STORED_LIMIT
from sayso.core.tools import Runner
from sayso.desk.requests.calls import Suspension
from sayso.desk.state import Checkpoint

if TYPE_CHECKING:
    from sayso.desk.work import Work


def ready_prefix(agent: str) -> str:
    return f"ready/{key_of(agent)}/"


def state_key(key: str) -> str:
    return f"checkpoint/{key}/state"


def find(work: "Work", key: str) -> Checkpoint | None:
    return work.unit.get(f"checkpoint/{key}", Checkpoint)


def check_size(state: Any) -> None:
    if len(json.encode(state)) > STORED_LIMIT:
        raise UsageError("The checkpoint is larger than the limit of 8 MiB. Nothing was queued.")


def is_ready(action: Action) -> bool:
    """An approved call that only its framework can run wakes the run, as an outcome does."""
    return action.settled or (action.runner is Runner.CALLER and action.claimable)


def suspend(
    work: "Work",
    run: RunInfo,
    state: Any,
    actions: Iterable[Action],
    how: Suspension | None = None,
    lease: float = 0,
) -> None:
    """Replace the run's state. It still waits for all that it has not been told the end of."""
    agent, how = work.caller.name, how or Suspension(None)
    key = run_key(agent, run.id)
    earlier = find(work, key) or Checkpoint(run, (), ())
    waits = {
        action.id: action
        for action in filter(None, map(work.find, earlier.waits))
        if not action.delivered and (action.holds_turn or not how.whole_turn)
    }
    waits |= {a.id: work.mark(a, awaited=True, delivered=False) for a in actions}
    unsettled = tuple(id for id, action in waits.items() if not is_ready(action))
    checkpoint = replace(earlier, run=run, waits=tuple(waits), unsettled=unsettled, wakes=0)
    if how.holder and checkpoint.held_until <= work.now:
        checkpoint = replace(checkpoint, holder=how.holder, held_until=work.now + lease)
    work.unit.put(state_key(key), state)
    save(work, agent, checkpoint)


def settle(work: "Work", action: Action) -> None:
    for run_id in action.run.lineage:
        checkpoint = find(work, run_key(action.agent, run_id))
        if checkpoint and action.id in checkpoint.unsettled:
            rest = tuple(id for id in checkpoint.unsettled if id != action.id)
            save(work, action.agent, replace(checkpoint, unsettled=rest))


def save(work: "Work", agent: str, checkpoint: Checkpoint) -> None:
    key = run_key(agent, checkpoint.run.id)
    work.unit.put(f"checkpoint/{key}", checkpoint)
    if checkpoint.unsettled:
        work.unit.delete(ready_prefix(agent) + key)
    else:
        work.unit.put(ready_prefix(agent) + key, (checkpoint.run.id, checkpoint.held_until))


def drop(work: "Work", agent: str, key: str) -> None:
    for record in (f"checkpoint/{key}", state_key(key), ready_prefix(agent) + key):
        work.unit.delete(record)
