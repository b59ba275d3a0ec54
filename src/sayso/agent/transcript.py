"""What this process has sent of a run's conversation, so that each call sends only the rest."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from msgspec import json

from sayso.agent.tool import Tool, secret_names
from sayso.core import arguments, conversation
from sayso.core.conversation import ChatMessage, Excerpt, ToolCall
from sayso.core.errors import UsageError
from sayso.core.ids import ACTION_ID, digest
from sayso.core.results import STORED_LIMIT
from sayso.core.secret_arguments import with_masked_calls
from sayso.core.secrets import MASK, Scrubber
from sayso.core.text import one_line


class Sent(NamedTuple):
    items: list[Any]
    key: str | None
    last: ChatMessage | None
    call_ids: tuple[str, ...]


_NOTHING_SENT = Sent([], None, None, ())


class Transcript:
    __slots__ = ("parents", "scrubber", "sent")

    def __init__(self) -> None:
        self.sent = _NOTHING_SENT
        self.scrubber = Scrubber()
        self.parents: tuple[str, ...] = ()

    def hide(self, values: Sequence[Any]) -> None:
        """A secret of one call stays out of the rest of the run too."""
        self.scrubber.add(value for value in values if value != MASK)

    def line(self, error: str) -> str:
        """An error as one short line. Secrets are masked first, since a cut one is not found."""
        return one_line(self.scrubber.text(error), 2000)

    def storable_state(self, state: Any) -> Any:
        """A checkpoint is never cut or approximated as a result is: the run goes on from it."""
        from pydantic_core import to_json

        try:
            encoded = to_json(state)
            if len(encoded) > STORED_LIMIT:
                raise ValueError("it is larger than the limit of 8 MiB")
            plain = json.decode(encoded)
        except (ValueError, RecursionError) as error:
            raise UsageError(
                f"The checkpoint cannot be stored, so nothing was queued: {one_line(str(error))}"
            ) from None
        return self.scrubber.checkpoint(plain) if self.scrubber else plain

    def excerpt(self, context: Sequence[Any], tools: Mapping[str, Tool]) -> tuple[Excerpt, Sent]:
        """The new messages, and what to keep as `sent` once the service has them."""
        if isinstance(context, str | bytes | Mapping):
            raise UsageError("`context` is the conversation, as a list of chat messages.")
        items, sent = list(context), self.sent
        if items[: len(sent.items)] != sent.items:
            sent = _NOTHING_SENT
        messages = self._read(items[len(sent.items) :], tools)
        kept = tuple(conversation.within_limit(messages))
        excerpt = Excerpt(kept, sent.key, masked=True, salt=conversation.SALT)
        call_ids = sent.call_ids + tuple(call.id for m in messages for call in m.calls)
        return excerpt, Sent(items, excerpt.key, messages[-1] if messages else sent.last, call_ids)

    def _read(self, items: Sequence[Any], tools: Mapping[str, Tool]) -> list[ChatMessage]:
        messages = [message for item in items for message in conversation.read(item)]
        if any((names := secret_names(tools)).values()):
            messages, secrets = with_masked_calls(messages, names)
            self.hide(secrets)
        if self.scrubber:
            return [conversation.scrubbed(message, self.scrubber) for message in messages]
        return messages

    def turn_of(self, call_id: str, sent: Sent, tools: Mapping[str, Tool]) -> str | None:
        """The key of the turn that ends the conversation, if the call is one of its own."""
        calls = sent.last.calls if sent.last else ()
        if all(call.id != call_id for call in calls):
            return None
        # Only a model that reuses ids makes it worth reading the whole history again.
        reused = any(sent.call_ids.count(call.id) > 1 for call in calls)
        return turn_key(calls, self._read(sent.items, tools)[:-1] if reused else ())


def turn_key(calls: Sequence[ToolCall], before: Sequence[ChatMessage] = ()) -> str:
    """Names a model turn by its calls, so that trimming or rewriting the history leaves it alone.

    Some models repeat an earlier call with the same id. The key of such a turn also takes in the
    answer to that earlier call, if it names an action, or else the number of repeats. Trimming
    lowers that number and so gives an earlier turn's key. The model then gets a stored result,
    which is safer than a second run.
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
            answer = message.text if ACTION_ID.search(message.text) else ""
    return digest(json.encode((own, answer or repeats)))[:16]


def _identity(call: ToolCall) -> tuple[str, str, str]:
    return call.id, call.name, canonical_text(call.arguments)


def canonical_text(written: str) -> str:
    try:
        return arguments.canonical(arguments.parse(written)).decode()
    except arguments.BadArguments:
        return written
