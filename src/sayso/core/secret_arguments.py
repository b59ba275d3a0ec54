"""Mask the secret arguments of a call in a conversation, even of a plan or an invalid call."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from sayso.core import arguments
from sayso.core.conversation import ChatMessage, ToolCall
from sayso.core.plans import PLAN_TOOL
from sayso.core.results import as_text
from sayso.core.secrets import MASK, Scrubber

SecretNames = Mapping[str, tuple[str, ...]]
"""For each tool, the names of its secret arguments."""


def with_masked_calls(
    messages: Sequence[ChatMessage], tools: SecretNames
) -> tuple[list[ChatMessage], list[Any]]:
    """The messages without the secret arguments of their calls; and the secrets."""
    kept, found = [], []
    for message in messages:
        calls = []
        for call in message.calls:
            shown, secrets = masked(call.name, call.arguments, tools)
            calls.append(ToolCall(call.id, call.name, shown))
            found += secrets
        kept.append(replace(message, calls=tuple(calls)) if calls else message)
    return kept, found


def masked(name: str, given: Any, tools: SecretNames) -> tuple[Any, list[Any]]:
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


def _secret_names(name: str, tools: SecretNames) -> tuple[str, ...]:
    """A call to a misspelt tool may hold any tool's secret."""
    if name in tools:
        return tools[name]
    return tuple({secret for names in tools.values() for secret in names})
