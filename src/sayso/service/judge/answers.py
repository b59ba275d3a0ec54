"""Read an opinion out of a chat completion. What cannot be read is a failed opinion.

`error` is in our own words. What the model or its server said goes into `why`, because it may
quote the conversation.
"""

import re
from contextlib import suppress
from typing import Annotated, Any

from msgspec import DecodeError, Meta, Struct, ValidationError, convert, json

from sayso.core.conversation import field
from sayso.core.opinion import Opinion

Chance = Annotated[float, Meta(ge=0, le=1)]
# The thinking that some servers leave in the text may hold drafts of the answer.
_THINKING = re.compile(r"<think>|\[THINK\]")
_THOUGHT = re.compile(r"</think>|\[/THINK\]")
_LONGEST_ANSWER = 20_000
_STARTS_TRIED = 50
UNREADABLE = (DecodeError, UnicodeError, RecursionError)


class _Message(Struct):
    content: str | list[Any] | None = None
    refusal: str | None = None


class _Choice(Struct):
    message: _Message
    finish_reason: str | None = None


class _Completion(Struct):
    choices: Annotated[list[_Choice], Meta(min_length=1)]
    usage: Any = None


class _Answer(Struct):
    wrong: Chance
    fails: Chance
    why: str


def read(model: str, body: bytes) -> Opinion:
    try:
        completion = json.decode(body, type=_Completion)
    except UNREADABLE:
        return Opinion(model=model, error="Its reply is no chat completion.", why=complaint(body))
    counts = {
        name: field(completion.usage, name) for name in ("prompt_tokens", "completion_tokens")
    }
    cost: dict[str, Any] = {k: n for k, n in counts.items() if type(n) is int and 0 <= n < 2**31}
    return Opinion(model=model, **cost, **_of_choice(completion.choices[0]))


def complaint(body: bytes) -> str:
    """The message in a server's error, in the shapes that OpenAI, vLLM and Ollama give it."""
    with suppress(*UNREADABLE):
        reply = json.decode(body)
        error = field(reply, "error") or reply
        return next((t for t in (error, field(error, "message")) if isinstance(t, str)), "")
    return ""


def _of_choice(choice: _Choice) -> dict[str, Any]:
    message, text = choice.message, choice.message.content or ""
    if isinstance(text, list):
        text = "".join(part for block in text if isinstance(part := field(block, "text"), str))
    if message.refusal or choice.finish_reason == "content_filter":
        return {"error": "It refused to answer.", "why": message.refusal or ""}
    if choice.finish_reason == "length":
        return {"error": "It ran out of tokens before its answer was complete."}
    *thought, said = (part.strip() for part in _THOUGHT.split(text))
    if not thought and _THINKING.match(said):
        said = ""
    if not said:
        return {"error": "Its answer is empty."}
    # A fence in the middle of prose may be a quotation, so only one at the start counts.
    fenced = _last_object(said.split("```")[1]) if said.startswith("```") else None
    # The whole text is read, since `why` may quote the mark that ends the thinking.
    if (answer := fenced or _last_object(text)) is None:
        return {"error": "Its answer is not a JSON object.", "why": said}
    try:
        read = convert(answer, _Answer)
    except ValidationError as error:
        return {"error": f"Its answer is not as asked: {str(error).replace('$.', '')}."}
    return {"wrong": read.wrong, "fails": read.fails, "why": read.why}


def _last_object(text: str) -> Any:
    """The object with which a text ends. One in the middle of prose may be a quotation."""
    text = text[-_LONGEST_ANSWER:].rstrip().removesuffix("```")
    for start in [found.start() for found in re.finditer("{", text)][::-1][:_STARTS_TRIED]:
        with suppress(*UNREADABLE):
            return json.decode(text[start:])
    return None
