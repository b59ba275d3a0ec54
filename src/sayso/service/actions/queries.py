"""Read, list and count actions."""

from msgspec.structs import replace

from sayso.core.action import Action
from sayso.core.errors import UsageError
from sayso.core.ids import checked_name, run_key
from sayso.core.principal import Principal, Role
from sayso.core.query import Page
from sayso.requests.actions import (
    COUNT_LIMIT,
    CountWaiting,
    GetAction,
    ListActions,
    ListRefusedEdits,
    WhoAmI,
)
from sayso.service.accounts import permissions
from sayso.service.actions import lifecycle, refused_edits
from sayso.service.actions.sweeper import sweep
from sayso.service.engine.commands import Engine, Handlers, command
from sayso.service.engine.context import CommandContext
from sayso.service.search import indexer
from sayso.service.search.entries import Search
from sayso.service.search.words import squeezed
from sayso.store import facets, lists
from sayso.store.base import Store
from sayso.store.lists import Filter

_NAMES = ("queue", "agent", "tool")


def who_am_i(engine: Engine, request: WhoAmI) -> Principal:
    return engine.caller


def get_action(ctx: CommandContext, request: GetAction) -> Action:
    return lifecycle.load(ctx, request.id)


def list_actions(engine: Engine, request: ListActions) -> Page:
    caller, store = engine.caller, engine.store
    if caller.role is not Role.AGENT:
        request = _with_known_names(store, request)
    agent, search = request.agent, Search(request, store)
    for name in _NAMES:
        if (value := getattr(request, name)) is not None:
            checked_name(f"{name} name", value)
    if caller.role is Role.AGENT:
        if agent not in (None, caller.name):
            return Page([])
        agent = caller.name
    run = None
    if request.run_id is not None and not request.sub_runs:
        if agent is None:
            raise UsageError("Two agents can use one run id, so name the agent too.")
        run = run_key(agent, request.run_id, request.tenant)
    sweep(engine)
    if search.needs_index:
        indexer.catch_up(engine)
    ctx = engine.scratch()
    only: set[str] | None = None
    never: set[str] = set()
    is_limited = caller.role is Role.REVIEWER and (request.mine or not caller.direct)
    if is_limited:
        only, never = permissions.queue_bounds(ctx)
    if request.queue is not None:
        only = {request.queue} if only is None else only & {request.queue}

    def keep(action: Action) -> bool:
        if request.except_runs and action.run_key in request.except_runs:
            return False
        is_seen = not is_limited or permissions.may_decide(ctx, caller, action)
        is_same_run = request.run_id is None or action.run.tenant == request.tenant
        return is_seen and is_same_run and search.finds(action)

    where = Filter(
        statuses=request.statuses,
        queues=only,
        except_queues=never,
        except_agents=request.except_agents,
        agent=agent,
        tool=request.tool,
        run_key=run,
        tenant=request.tenant,
        terms=search.terms,
        numbers=search.numbers(),
        order=request.order,
        keep=keep,
    )
    return lists.page(store, where, max(request.limit, 1), request.cursor)


def _with_known_names(store: Store, request: ListActions) -> ListActions:
    """A name that nothing has stands for the one that differs only in case, spaces and signs."""
    given = {field: name for field in _NAMES if (name := getattr(request, field))}
    present = facets.present(store, tenant=request.tenant) if given else []
    for field, name in given.items():
        known = {getattr(facet, field) for facet in present}
        alike = [other for other in known if squeezed(other) == squeezed(name)]
        given[field] = alike[0] if len(alike) == 1 else name
    return replace(request, **given)


def list_refused_edits(engine: Engine, request: ListRefusedEdits) -> list[Action]:
    sweep(engine)
    ctx = engine.scratch()
    found = refused_edits.waiting(ctx, ctx.caller.name)
    return [action for action in found if permissions.may_see(ctx, action)]


def count_waiting(engine: Engine, request: CountWaiting) -> dict[str, int]:
    sweep(engine)
    ctx, caller, counts = engine.scratch(), engine.caller, {}
    rulebooks = ctx.rulebooks().values()
    for queue, count in lists.waiting_counts(engine.store, COUNT_LIMIT, caller.tenant).items():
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
    ListRefusedEdits: list_refused_edits,
    CountWaiting: count_waiting,
}
