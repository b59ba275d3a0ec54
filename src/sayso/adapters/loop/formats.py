"""What a loop needs to know of a model API: its replies and calls, its schemas and results."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sayso.adapters.loop import schemas
from sayso.adapters.loop.calls import ModelCall, listed
from sayso.core.conversation import field

Block = dict[str, Any]
NO_TEXT = "(no text)"


class Reply(NamedTuple):
    """What a whole API response adds to a history, and the API's word for how it ended."""

    items: Sequence[Any]
    ending: str | None


class Content(NamedTuple):
    """Words for the model, and then the content blocks that a tool returned."""

    text: str
    blocks: Sequence[Block] = ()


class CallResult(NamedTuple):
    call: ModelCall
    content: Content
    failed: bool


class Format(ABC):
    turn_spans_items = False
    strict_mode = schemas.OPENAI
    text_type = "text"
    block_fields: frozenset[str]
    """Every field of the content blocks that a result may hold."""

    @abstractmethod
    def schema(
        self, name: str, description: str, parameters: dict[str, Any], strict: bool
    ) -> dict[str, Any]: ...

    @abstractmethod
    def calls(self, item: Any) -> list[ModelCall]: ...

    @abstractmethod
    def thinking(self, item: Any) -> list[Any]: ...

    @abstractmethod
    def result(self, result: CallResult) -> dict[str, Any]: ...

    @abstractmethod
    def reply(self, response: Any) -> Reply | None:
        """None unless it is a whole API response."""

    @abstractmethod
    def is_block(self, value: Any) -> bool:
        """Whether a value has the type and the main fields of a content block."""

    @abstractmethod
    def as_last(self, item: Any) -> Any:
        """The item that ends a reply, or another if the API would refuse it in that place."""

    def ending(self, item: Any) -> str | None:
        """How a reply ended, as far as its last item tells."""
        return None

    def open_server_calls(self, items: Sequence[Any]) -> list[Any]:
        """The calls that the API itself has yet to finish. Only results may follow them."""
        return []

    def without_server_calls(self, items: list[Any]) -> list[Any]:
        """The same items, less the open calls of the API itself."""
        return items

    def by_model(self, item: Any) -> bool:
        return bool(field(item, "role") == "assistant")

    def text(self, item: Any) -> list[Any]:
        content = field(item, "content") if field(item, "role") else None
        if isinstance(content, str):
            return [content]
        parts = [field(part, "text") or field(part, "refusal") for part in listed(content)]
        return [*parts, field(item, "refusal")]

    def messages(self, results: Sequence[CallResult], notices: Sequence[Content]) -> list[Any]:
        told: Any = "\n\n".join(notice.text for notice in notices)
        if any(notice.blocks for notice in notices):
            told = self.user_blocks(notices)
        # A notice quotes a tool's output, which must not get a system message's authority.
        return [*map(self.result, results), *([{"role": "user", "content": told}] if told else [])]

    def user_blocks(self, notices: Sequence[Content]) -> list[Block]:
        return [block for notice in notices for block in self.blocks(notice)]

    def blocks(self, content: Content) -> list[Block]:
        words = [{"type": self.text_type, "text": content.text}] if content.text else []
        return [*words, *content.blocks]

    def text_or_blocks(self, content: Content) -> str | list[Block]:
        return self.blocks(content) if content.blocks else content.text

    def after_change(self, item: Any) -> Any:
        """A plain item as the API accepts it once it, or something before it, was altered."""
        return item


def named(name: str, description: str, strict: bool) -> Mapping[str, Any]:
    given = {"name": name, "description": description, "strict": strict}
    return {key: value for key, value in given.items() if value}
