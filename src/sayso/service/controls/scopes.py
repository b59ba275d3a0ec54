"""Whether a pause or a grant names a tool and an agent that exist."""

from collections.abc import Collection
from glob import has_magic

from sayso.core.controls import Pause
from sayso.core.errors import UsageError
from sayso.core.text import did_you_mean, one_line, respelt, suggestion
from sayso.service.accounts import known_names
from sayso.service.engine.context import CommandContext
from sayso.store.facets import Facet


def require_spelling(
    ctx: CommandContext, made: Collection[Facet], agent: str | None, tool: str | None
) -> None:
    """Refuse a known name in another spelling. Any other may be of a tool that is yet to come."""
    seen = known_names.seen_by_caller(ctx, made)
    for what, name in (("tool", tool), ("agent", agent)):
        is_new = name and all(getattr(call, what) != name for call in made)
        if name and is_new and (meant := respelt(name, {getattr(call, what) for call in seen})):
            raise UsageError(f"No {what} is called '{one_line(name, 60)}'.{did_you_mean(meant)}")


def unmatched(
    ctx: CommandContext, made: Collection[Facet], agent: str | None, tool: str | None
) -> str | None:
    """Why the names cover none of the calls that have been made."""
    covers = Pause("", 0, tool, agent).covers
    if not (agent or tool) or any(covers(call.agent, call.tool, None) for call in made):
        return None
    seen = known_names.seen_by_caller(ctx, made)
    if agent and all(call.agent != agent for call in made):
        hint = suggestion(agent, {call.agent for call in seen})
        return f"No agent called '{agent}' has made a call so far.{hint}"
    hint = suggestion(tool, {call.tool for call in seen if agent in (None, call.agent)})
    named = "that matches" if has_magic(tool or "") else "called"
    return f"No tool {named} '{tool}' has been used{f' by {agent}' if agent else ''} so far.{hint}"
