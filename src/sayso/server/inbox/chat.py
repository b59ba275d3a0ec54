"""A conversation as a card shows it: what was said, with each call folded into one line."""

from dataclasses import dataclass

from sayso.core import arguments
from sayso.core.conversation import ChatMessage, ToolCall
from sayso.core.sentence import sentence
from sayso.core.text import one_line

_MESSAGES_SHOWN = 80
_SPOKEN_UNFOLDED = 4
_LARGEST_RESULT = 50_000


@dataclass
class ChatEntry:
    role: str
    """user, assistant, system, or tool for a call and its result."""
    text: str | None = None
    call: ToolCall | None = None
    result_at: int | None = None
    """The place of its result in the conversation, by which a look-up links to it."""

    @property
    def is_large(self) -> bool:
        """Whether laying its result out would hold up the card."""
        return len(self.text or "") > _LARGEST_RESULT

    @property
    def sentence(self) -> str:
        assert self.call
        try:
            given = arguments.parse(self.call.arguments)
        except arguments.BadArguments:
            given = {}
        return one_line(sentence(self.call.name[:100], None, given))


@dataclass
class Chat:
    left_out: int
    earlier: list[ChatEntry]
    latest: list[ChatEntry]


def of(messages: list[ChatMessage], *, whole: bool) -> Chat:
    shown = messages if whole else messages[-_MESSAGES_SHOWN:]
    entries: list[ChatEntry] = []
    unanswered: dict[str | None, ChatEntry] = {}
    for at, message in enumerate(shown, len(messages) - len(shown)):
        if message.role == "tool" and (asked := unanswered.pop(message.answers, None)):
            asked.text, asked.result_at = message.text, at
        elif message.text:
            entries.append(ChatEntry(message.role, message.text, result_at=at))
        for call in message.calls:
            unanswered[call.id] = ChatEntry("tool", call=call)
            entries.append(unanswered[call.id])
    spoken = [n for n, entry in enumerate(entries) if entry.role in ("user", "assistant")]
    fold = spoken[-_SPOKEN_UNFOLDED] if len(spoken) > _SPOKEN_UNFOLDED and not whole else 0
    return Chat(len(messages) - len(shown), entries[:fold], entries[fold:])
