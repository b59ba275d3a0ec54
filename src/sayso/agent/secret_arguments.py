"""Mask the secret arguments of a call in a conversation, even of a plan or an invalid call."""

from collections.abc import Mapping
from typing import Any

from sayso.agent.tool import Tool
from sayso.core import arguments
from sayso.core.plans import PLAN_TOOL
from sayso.core.results import as_text
from sayso.core.secrets import MASK, Scrubber


def masked(name: str, given: Any, tools: Mapping[str, Tool]) -> tuple[Any, list[Any]]:
    """The call's arguments without their secrets, as text if they were text; and the secrets."""
    names = _secret_names(name, tools)
    if not names:
        return given, []
    found: list[Any] = []
    try:
        plain = arguments.parse(given or {})
    except arguments.BadArguments:
        plain = None
    if plain is None or arguments.NOT_JSON in plain:
        # A secret could be anywhere in unreadable arguments, so all of them are masked.
        plain = {"arguments": MASK}
    else:
        parts: list[tuple[Any, tuple[str, ...]]] = [(plain, names)]
        if name == PLAN_TOOL:
            steps = plan_steps(plain)
            parts = [(s.get("arguments"), _secret_names(str(s.get("name")), tools)) for s in steps]
        for part, secret in parts:
            for key in secret if isinstance(part, dict) else ():
                if part.get(key) is not None:
                    found.append(part[key])
                    part[key] = MASK
        if not found:
            return given, []
        plain = Scrubber(found).value(plain)
    return as_text(plain) if isinstance(given, str) else plain, found


def plan_steps(arguments: Any) -> list[dict[str, Any]]:
    steps = arguments.get("steps") if isinstance(arguments, dict) else None
    return [step for step in steps if isinstance(step, dict)] if isinstance(steps, list) else []


def _secret_names(name: str, tools: Mapping[str, Tool]) -> tuple[str, ...]:
    """A call to a misspelt tool may hold any tool's secret."""
    if tool := tools.get(name):
        return tool.spec.secret
    return tuple({secret for tool in tools.values() for secret in tool.spec.secret})
