"""Lists and cards."""

from collections.abc import Callable
from functools import partial

from sayso.core.action import Action
from sayso.core.errors import UsageError
from sayso.core.ids import action_number, checked_name, run_key
from sayso.core.principal import Principal, Role
from sayso.core.query import Page
from sayso.core.status import Status
from sayso.desk import judging, permissions, transcripts
from sayso.desk.local import LocalDesk, answers, commits
from sayso.desk.requests.reading import (
    COUNT_LIMIT,
    Card,
    CountWaiting,
    GetAction,
    GetCard,
    ListActions,
    WhoAmI,
)
from sayso.desk.sweeping import sweep
from sayso.desk.work import Work
from sayso.store import listing
from sayso.store.listing import Filter

_RUN_SHOWN = 100


@answers(WhoAmI)
def who_am_i(desk: LocalDesk, request: WhoAmI) -> Principal:
    return desk.caller


@commits(GetAction, guess=False)
def get_action(work: Work, request: GetAction) -> Action:
    return work.load(request.id)


@answers(ListActions)
def list_actions(desk: LocalDesk, request: ListActions) -> Page:
    caller, agent = desk.caller, request.agent
    for name in ("queue", "agent", "tool"):
        if (value := getattr(request, name)) is not None:
            checked_name(f"{name} name", value)
    if caller.role is Role.AGENT:
        if agent not in (None, caller.name):
            return Page([])
        agent = caller.name
    if request.run_id is not None and agent is None:
        raise UsageError("Two agents can use one run id, so name the agent too.")
    sweep(desk)
    work = desk.scratch()
    only: set[str] | None = None
    never: set[str] = set()
    keep: Callable[[Action], bool] | None = None
    if caller.role is Role.REVIEWER and (request.mine or not caller.direct):
        only, never = permissions.queue_bounds(work)
        keep = partial(permissions.may_decide, work, caller)
    if request.queue is not None:
        only = {request.queue} if only is None else only & {request.queue}
    where = Filter(
        statuses=request.statuses,
        queues=only,
        except_queues=never,
        agent=agent,
        tool=request.tool,
        run_key=run_key(agent, request.run_id) if agent and request.run_id is not None else None,
        search=request.search,
        order=request.order,
        keep=keep,
    )
    return listing.page(desk.store, where, max(request.limit, 1), request.cursor)


@answers(GetCard)
def get_card(desk: LocalDesk, request: GetCard) -> Card:
    action = desk.ask(GetAction(request.id))
    work = desk.scratch()
    rules, caller = work.rules(action.agent), desk.caller

    def neighbours(limit: int, *statuses: Status, tool: str | None = None) -> list[Action]:
        def keep(other: Action) -> bool:
            return other.id != action.id and permissions.may_see(work, other)

        where = Filter(statuses, run_key=action.run_key, tool=tool, keep=keep)
        return listing.page(desk.store, where, limit).actions[::-1]

    run = neighbours(_RUN_SHOWN)
    later_twins = [other for other in run if action.id in other.twins]
    twins = [twin for id in reversed(action.twins) if (twin := work.find(id))]
    may_decide = permissions.may_decide(work, caller, action)
    rejections = work.run_state(action.run_key).rejections.get(action.tool, 0)
    return Card(
        action=action,
        tool=work.spec(action.spec_key),
        conversation=transcripts.conversation(work, action),
        events=desk.store.chain(action_number(action.id)),
        run=run,
        twins=[twin for twin in twins if permissions.may_see(work, twin)] + later_twins,
        rejections=neighbours(10, Status.REJECTED, tool=action.tool),
        limit_reached=rejections >= rules.rejection_limit,
        pause=judging.pause_on(work, action.agent, action.tool),
        may_decide=may_decide,
        may_approve=may_decide
        and not permissions.is_own_request(work, rules, caller, action.queue, action.run),
        now=work.now,
    )


@answers(CountWaiting)
def count_waiting(desk: LocalDesk, request: CountWaiting) -> dict[str, int]:
    sweep(desk)
    work, caller, counts = desk.scratch(), desk.caller, {}
    books = [work.rules(agent) for agent in (None, *work.controls.agent_policies)]
    for queue, count in listing.waiting_counts(desk.store, COUNT_LIMIT).items():
        if caller.role is not Role.REVIEWER or all(
            permissions.reviews(work, rules, caller, queue) for rules in books
        ):
            counts[queue] = count
        else:
            mine = ListActions(queue=queue, mine=True, order="urgent", limit=COUNT_LIMIT)
            counts[queue] = len(desk.ask(mine).actions)
    return {queue: count for queue, count in counts.items() if count}
