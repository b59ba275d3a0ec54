"""Keep secret arguments out of what a loop derives from its history: keys, ids and checkpoints."""

from collections.abc import Mapping
from typing import Any

from sayso.adapters.loop.formats import ModelCall
from sayso.adapters.loop.menu import plan_steps
from sayso.agent.tool import Tool
from sayso.core import arguments
from sayso.core.plans import PLAN_TOOL
from sayso.core.results import as_text
from sayso.core.secrets import MASK, Scrubber


def masked(call: ModelCall, tools: Mapping[str, Tool]) -> tuple[Any, list[Any]]:
    """The call's arguments without their secrets, as text if they were text; and the secrets."""
    names = _secret_names(call.name, tools)
    if not names:
        return call.arguments, []
    found: list[Any] = []
    try:
        plain = arguments.parse(call.arguments or {})
    except arguments.BadArguments:
        # Nothing tells where in them a secret is.
        plain = {"arguments": MASK}
    else:
        parts: list[tuple[Any, tuple[str, ...]]] = [(plain, names)]
        if call.name == PLAN_TOOL:
            steps = plan_steps(plain)
            parts = [(s.get("arguments"), _secret_names(str(s.get("name")), tools)) for s in steps]
        for part, secret in parts:
            for name in secret if isinstance(part, dict) else ():
                if part.get(name) is not None:
                    found.append(part[name])
                    part[name] = MASK
        if not found:
            return call.arguments, []
        plain = Scrubber(found).value(plain)
    return as_text(plain) if isinstance(call.arguments, str) else plain, found


def _secret_names(name: str, tools: Mapping[str, Tool]) -> tuple[str, ...]:
    """A call to a misspelt tool may hold any tool's secret."""
    if tool := tools.get(name):
        return tool.spec.secret
    return tuple({secret for tool in tools.values() for secret in tool.spec.secret})
