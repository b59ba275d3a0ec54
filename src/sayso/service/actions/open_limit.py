"""Count a run's open actions, at no cost to a run that has few.

A process remembers what it has opened and not seen end. It asks the store only at its first call,
and when a few have piled up in one run. A run that is near its limit gets a `Crowd` in its state.
Every proposal reads that state anyway, so from then on the count is guarded and exact.
"""

from msgspec.structs import replace

from sayso.core.action import Action
from sayso.core.errors import SaysoError
from sayso.core.ids import key_of
from sayso.core.status import OPEN
from sayso.service.actions import lifecycle
from sayso.service.delivery import announcements
from sayso.service.engine.context import CommandContext
from sayso.service.engine.state import Crowd
from sayso.store import lists

_LEAST_MARGIN = 100
"""Room for the calls that other processes have opened and not yet counted."""
_COUNTS_TO_LIMIT = 50
_RUNS_REMEMBERED = 10_000
_UNKNOWN = 2**63 - 1


class RefusedAgain(SaysoError):
    """Ends a command with nothing written, so that refusing a flood cannot fill the store."""

    def __init__(self, action: Action, is_new_turn: bool) -> None:
        super().__init__(action.error)
        self.action = action
        self.is_new_turn = is_new_turn


def measure(ctx: CommandContext, run_key: str, limit: int) -> Crowd | None:
    """None if the run is far from its limit."""
    crowd, opened = ctx.run_state(run_key).crowd, ctx.store.opened
    if crowd and crowd.most < limit:
        return crowd
    near = min(limit // 2, limit - _LEAST_MARGIN)
    has_few = opened and len(opened.get(run_key, ())) < limit // _COUNTS_TO_LIMIT
    if has_few and near > 0 and not crowd:
        return None
    count, due = lists.open_in_run(ctx.store, run_key, ctx.now)
    count += sum(1 for id in due if (one := lifecycle.find(ctx, id)) and one.status in OPEN)
    if crowd and count > limit // 2:
        return replace(crowd, most=count)
    if count >= near:
        return Crowd(count)
    if crowd:
        ctx.set_run_state(run_key, crowd=None)
    # The empty key says that this process has counted once.
    opened[""] = set()
    opened.pop(run_key, None)
    return None


def admit(ctx: CommandContext, run_key: str, id: str, crowd: Crowd | None) -> None:
    if crowd:
        # Until the first record commits, calls can slip in uncounted, so the next one counts again.
        most = crowd.most + 1 if ctx.run_state(run_key).crowd else _UNKNOWN
        ctx.set_run_state(run_key, crowd=replace(crowd, most=most, latest=id))
        return
    # This outlives a command that runs again, which only brings the next count forward.
    opened = ctx.store.opened
    if len(opened) > _RUNS_REMEMBERED:
        opened.clear()
    opened.setdefault(run_key, set()).add(id)


def refuse(ctx: CommandContext, action: Action, crowd: Crowd) -> None:
    """The first refusal is stored and reported. Later ones go by its id."""
    turn = action.turn and key_of(action.turn)
    if crowd.refusal:
        raise RefusedAgain(replace(action, id=crowd.refusal), turn not in (None, crowd.turn))
    ctx.set_run_state(action.run_key, crowd=replace(crowd, refusal=action.id, turn=turn))
    text = (
        f"A run of {action.agent} has {crowd.most:,} open actions, so its new calls are blocked "
        f"({action.id}). It may be in a loop. Decide its calls, or cancel the run."
    )
    announcements.alert(ctx, action, text)


def note_turn(ctx: CommandContext, run_key: str, turn: str) -> None:
    """The rest of the turn must know that a call was refused, though that call is not stored."""
    if crowd := ctx.run_state(run_key).crowd:
        ctx.set_run_state(run_key, crowd=replace(crowd, turn=key_of(turn)))


def refusal_in_turn(ctx: CommandContext, run_key: str, turn: str | None) -> Action | None:
    crowd = ctx.run_state(run_key).crowd if turn else None
    if turn and crowd and crowd.refusal and crowd.turn == key_of(turn):
        return lifecycle.find(ctx, crowd.refusal)
    return None
