"""The names that exist: to offer in forms, and to tell a typing mistake from a name that is new."""

from collections.abc import Collection
from functools import cache

from sayso.core.principal import Role
from sayso.policy.model import DEFAULT_QUEUE
from sayso.requests.accounts import ListNames
from sayso.service.accounts import directories, permissions
from sayso.service.engine.context import CommandContext
from sayso.store import facets
from sayso.store.facets import Facet


def calls(ctx: CommandContext) -> list[Facet]:
    """Each sort of call that has been made of a real tool, within the caller's tenant."""
    return [facet for facet in facets.present(ctx.store, tenant=ctx.caller.tenant) if facet.tool]


def seen_by_caller(ctx: CommandContext, made: Collection[Facet]) -> list[Facet]:
    if ctx.caller.role is not Role.REVIEWER or ctx.caller.direct:
        return list(made)

    @cache
    def reviews(agent: str, queue: str) -> bool:
        return permissions.reviews(ctx, ctx.rules(agent), ctx.caller, queue)

    return [facet for facet in made if reviews(facet.agent, facet.queue)]


def queues(ctx: CommandContext) -> set[str]:
    """Those that a policy defines, and those that a tool's own code has sent a call to."""
    defined = (name for rules in ctx.rulebooks().values() for name in rules.queues)
    return {DEFAULT_QUEUE, *defined, *(facet.queue for facet in seen_by_caller(ctx, calls(ctx)))}


def list_names(ctx: CommandContext, request: ListNames) -> list[str]:
    agent = request.agent
    match request.of:
        case "tools":
            return sorted({facet.tool for facet in seen_by_caller(ctx, calls(ctx))})
        case "agents":
            return sorted({facet.agent for facet in seen_by_caller(ctx, calls(ctx))})
        case "queues" if ctx.caller.tenant:
            return sorted({facet.queue for facet in seen_by_caller(ctx, calls(ctx))})
        case "queues":
            return sorted(ctx.rules(agent).queues if agent else queues(ctx))
        case "groups":
            return directories.whole(ctx).groups
        case "deciders":
            directory = (
                directories.under(ctx, ctx.rules(agent)) if agent else directories.whole(ctx)
            )
            within = (n for n in directory.people if directory.tenant(n) in (None, request.tenant))
            return [*filter(directory.decides, within)]
