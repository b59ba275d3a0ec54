"""The same hooks, as callbacks of the Claude Agent SDK."""

import logging
from typing import TYPE_CHECKING, Any

from msgspec import convert

from sayso.adapters.claude.events import EVENTS, HostEvent, decision
from sayso.adapters.claude.host import GRACE, HOST_MARGIN, WAIT, Host, failure_message
from sayso.agent.flows import adrive
from sayso.core.durations import Duration, seconds
from sayso.core.errors import MissingExtra
from sayso.core.text import one_line

if TYPE_CHECKING:
    from claude_agent_sdk.types import HookEvent, HookMatcher

log = logging.getLogger("sayso")


def hooks(
    *, url: str | None = None, token: str | None = None, wait: Duration = WAIT
) -> "dict[HookEvent, list[HookMatcher]]":
    """For `ClaudeAgentOptions(hooks=...)`. `url` is a sayso server's, and `token` an agent's.

    A call waits for its decision for `wait`. Then the model is told to ask again.
    """
    import asyncio

    try:
        from claude_agent_sdk import HookMatcher
    except ImportError:
        raise MissingExtra.named("claude", "The Claude Agent SDK adapter") from None
    patience = 0.0 if wait == 0 else seconds(wait)
    host = Host(url, token, patience)

    async def callback(given: Any, tool_use_id: str | None, context: Any) -> Any:
        try:
            async with asyncio.timeout(patience + GRACE):
                reply = await adrive(host.answer(convert(given, HostEvent)))
        except Exception as error:
            name = given.get("hook_event_name")
            cause = one_line(str(error), 500) or "The sayso server took too long."
            told = failure_message(name, cause)
            log.warning("%s", told)
            if name not in EVENTS[1:]:
                return decision("deny", told)
            return {"hookSpecificOutput": {"hookEventName": name, "additionalContext": told}}
        return {"continue_" if key == "continue" else key: value for key, value in reply.items()}

    timeout = patience + HOST_MARGIN
    # Without `on_failure`, a hook that fails or is late counts as having no objection.
    before = HookMatcher(hooks=[callback], timeout=timeout, on_failure="block")
    return {
        name: [before if name == "PreToolUse" else HookMatcher(hooks=[callback], timeout=timeout)]
        for name in EVENTS
    }
