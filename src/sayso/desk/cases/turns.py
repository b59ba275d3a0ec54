"""What a tool loop asks when it picks a conversation up again."""

from sayso.core.action import Action
from sayso.core.ids import checked_name, run_key
from sayso.desk import state
from sayso.desk.local import LocalDesk, answers, commits
from sayso.desk.requests.turns import ListTurn, ListUndelivered
from sayso.desk.work import Work
from sayso.store import listing


@commits(ListTurn, guess=False)
def list_turn(work: Work, request: ListTurn) -> list[Action]:
    key = run_key(work.caller.name, request.run_id)
    ids = work.unit.get(state.turn_key(key, checked_name("turn key", request.turn)), list[str])
    return [work.load(id) for id in ids or ()]


@answers(ListUndelivered)
def list_undelivered(desk: LocalDesk, request: ListUndelivered) -> list[Action]:
    where = listing.Filter(
        run_key=run_key(desk.caller.name, request.run_id),
        keep=lambda action: not (action.delivered or action.purged),
    )
    return list(listing.every(desk.store, where))[::-1]
