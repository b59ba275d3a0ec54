"""What a tool's conditions say about one call. A condition that fails takes the stricter branch."""

from typing import Any

from sayso.core.action import Arguments, RunInfo
from sayso.policy.conditions import ConditionError, holds
from sayso.policy.rulebook import ToolPolicy

Variables = dict[str, Any]


def variables(
    agent: str, run: RunInfo, tool: str, arguments: Arguments, signals: dict[str, Any]
) -> Variables:
    about_run = {"id": run.id, "on_behalf_of": run.on_behalf_of, "metadata": run.metadata}
    return {"args": arguments, "tool": tool, "agent": agent, "run": about_run, "signals": signals}


def crossed_line(policy: ToolPolicy, facts: Variables) -> str | None:
    """Why the call is for a person only, if a condition says so."""
    for condition in policy.human_only_if:
        try:
            if holds(condition, facts):
                return f"Only a person may do this when `{condition}`."
        except ConditionError as error:
            return f"Only a person may do this, because the rule {error}."
    return None


def permits(condition: str, facts: Variables, notes: list[str]) -> bool:
    try:
        return holds(condition, facts)
    except ConditionError as error:
        notes.append(f"The rule {error}.")
        return False


def queue_for(policy: ToolPolicy, facts: Variables, notes: list[str]) -> str:
    for route in policy.route:
        try:
            if holds(route.condition, facts):
                return route.queue
        except ConditionError as error:
            notes.append(f"The routing rule {error}.")
            return route.queue
    return policy.queue
