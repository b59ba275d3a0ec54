"""Read, list and count actions."""

from collections.abc import Callable
from functools import partial

from sayso.core.action import Action
from sayso.core.errors import UsageError
from sayso.core.ids import checked_name, run_key
from sayso.core.principal import Principal, Role
from sayso.core.query import Page
from sayso.requests.actions import COUNT_LIMIT, CountWaiting, GetAction, ListActions, WhoAmI
from sayso.service.accounts import permissions
from sayso.service.actions import lifecycle
from sayso.service.actions.sweeper import sweep
from sayso.service.engine.commands import Engine, Handlers, command
from sayso.service.engine.context import CommandContext
from sayso.store import lists
from sayso.store.lists import Filter


def who_am_i(engine: Engine, request: WhoAmI) -> Principal:
    return engine.caller


def get_action(ctx: CommandContext, request: GetAction) -> Action:
    return lifecycle.load(ctx, request.id)


def list_actions(engine: Engine, request: ListActions) -> Page:
    caller, agent = engine.caller, request.agent
    for name in ("queue", "agent", "tool"):
        if (value := getattr(request, name)) is not None:
            checked_name(f"{name} name", value)
    if caller.role is Role.AGENT:
        if agent not in (None, caller.name):
            return Page([])
        agent = caller.name
    if request.run_id is not None and agent is None:
        raise UsageError("Two agents can use one run id, so name the agent too.")
    sweep(engine)
    ctx = engine.scratch()
    only: set[str] | None = None
    never: set[str] = set()
    keep: Callable[[Action], bool] | None = None
    if caller.role is Role.REVIEWER and (request.mine or not caller.direct):
        only, never = permissions.queue_bounds(ctx)
        keep = partial(permissions.may_decide, ctx, caller)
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
    return lists.page(engine.store, where, max(request.limit, 1), request.cursor)


def count_waiting(engine: Engine, request: CountWaiting) -> dict[str, int]:
    sweep(engine)
    ctx, caller, counts = engine.scratch(), engine.caller, {}
    rulebooks = ctx.rulebooks().values()
    for queue, count in lists.waiting_counts(engine.store, COUNT_LIMIT).items():
        if caller.role is not Role.REVIEWER or all(
            permissions.reviews(ctx, rules, caller, queue) for rules in rulebooks
        ):
            counts[queue] = count
        else:
            mine = ListActions(queue=queue, mine=True, order="urgent", limit=COUNT_LIMIT)
            counts[queue] = len(engine.ask(mine).actions)
    return {queue: count for queue, count in counts.items() if count}


HANDLERS: Handlers = {
    WhoAmI: who_am_i,
    GetAction: command(get_action),
    ListActions: list_actions,
    CountWaiting: count_waiting,
}
