"""What this process has sent of a run's conversation, so that each call sends only the rest."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from msgspec import json
from msgspec.structs import replace

from sayso.agent.tool import Tool
from sayso.core import arguments, conversation
from sayso.core.conversation import Excerpt, Message, ToolCall
from sayso.core.errors import UsageError
from sayso.core.ids import digest
from sayso.core.secrets import MASK, NO_SECRETS, Scrubber


class Sent(NamedTuple):
    items: list[Any]
    key: str | None
    last: Message | None


class Transcript:
    __slots__ = ("_secrets", "parents", "scrubber", "sent")

    def __init__(self) -> None:
        self.sent = Sent([], None, None)
        self.scrubber = NO_SECRETS
        self.parents: tuple[str, ...] = ()
        self._secrets: list[Any] = []

    def hide(self, values: Sequence[Any]) -> None:
        """A secret of one call stays out of the rest of the run too."""
        if new := [value for value in values if value not in (*self._secrets, None, MASK)]:
            self._secrets = [*self._secrets, *new]
            self.scrubber = Scrubber(self._secrets)

    def excerpt(self, context: Sequence[Any], tools: Mapping[str, Tool]) -> tuple[Excerpt, Sent]:
        """The new messages, and what to keep as `sent` once the desk has them."""
        if isinstance(context, str | bytes | Mapping):
            raise UsageError("`context` is the conversation, as a list of chat messages.")
        items, sent = list(context), self.sent
        if items[: len(sent.items)] != sent.items:
            sent = Sent([], None, None)
        messages = [m for item in items[len(sent.items) :] for m in conversation.read(item)]
        messages = [self._without_secrets(m, tools) if m.calls else m for m in messages]
        if self.scrubber:
            messages = [conversation.scrubbed(message, self.scrubber) for message in messages]
        excerpt = Excerpt(tuple(conversation.within_limit(messages)), sent.key)
        return excerpt, Sent(items, excerpt.key, messages[-1] if messages else sent.last)

    def _without_secrets(self, message: Message, tools: Mapping[str, Tool]) -> Message:
        calls = []
        for call in message.calls:
            if (tool := tools.get(call.name)) and tool.spec.secret:
                try:
                    given = arguments.parse(call.arguments)
                    self.hide([given.get(name) for name in tool.spec.secret])
                except arguments.BadArguments:
                    call = ToolCall(call.id, call.name, MASK)
            calls.append(call)
        return replace(message, calls=tuple(calls))


def turn_key(calls: Sequence[ToolCall], before: Sequence[Message] = ()) -> str:
    """Names a model turn by its calls, so that trimming or rewriting the history leaves it alone.

    A turn that repeats an earlier call, id and all, is told apart by the answer that call got, if
    that names an action, or else by the count of repeats. Trimming lowers the count, which gives
    an earlier turn's key: a stored result is safer than a second run.
    """
    own, ids = [_identity(call) for call in calls], {call.id for call in calls}
    repeats, answer, repeated = 0, "", set[str]()
    for message in before:
        for call in message.calls:
            repeated.discard(call.id)
            if call.id in ids and _identity(call) in own:
                repeats += 1
                repeated.add(call.id)
        if message.answers in repeated:
            answer = message.text if "(action act_" in message.text else ""
    return digest(json.encode((own, answer or repeats)))[:16]


def _identity(call: ToolCall) -> tuple[str, str, str]:
    try:
        return call.id, call.name, arguments.canonical(arguments.parse(call.arguments)).decode()
    except arguments.BadArguments:
        return call.id, call.name, call.arguments
