"""Which of a call's values may name a thing. Only their shapes and their arguments' names tell."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import Any, Literal, NamedTuple

from sayso.core.as_sent import DEFAULT, inner
from sayso.core.schema_types import Schema, alternatives
from sayso.core.secrets import MASK

Path = tuple[str | int, ...]
ID_WORDS = frozenset({"id", "uuid", "guid", "uid"})
KEY_WORDS = ID_WORDS | {"number", "key", "sku", "sha", "ref", "arn", "sid", "iid", "pid"}
_LONGEST = 200
_DEEPEST = 8
_WORD = re.compile(r"[A-Z]+s\b|[A-Z]+(?![a-z])|[A-Z]?[^\W_A-Z]+")
_QUANTITY = re.compile(
    r"\d{4}-\d\d(-\d\d([T ].*)?)?|\d\d?([/.-])\d\d?\3\d{2,4}|\d\d?:\d\d.*|\d{8}T\d{4,}Z?"
    r"|[-+$€£][\d.,]+|\d+[.,][\d.,]+"
)
_UNMISTAKABLE = re.compile(
    r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}|(?=\d*[a-f])(?=.*\d)[\da-f]{12,}"
    r"|[\w.+-]+@[\w-]+(\.[\w-]+)*\.[a-z]{2,}|#[A-Z]+\d{6,}"
    r"|[A-Za-z]+([_-][A-Za-z]+)*[_-]?(?!(19|20)\d{6}$)\d{5,}"
    r"|[a-z]{2,8}_(?=.*\d)(?=.*[A-Z])[A-Za-z\d]{8,}|(?=(\D*\d){8})[A-Z]{2}[A-Z\d]{13,}"
)
_CODE = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w#-]{5,}")
_TOKEN = re.compile(r"(?=.*[\d@/])(?=.*[^\d])\S{4,}")


class Candidate(NamedTuple):
    path: Path
    text: str
    name: tuple[str, ...]
    """The words of its argument's name."""
    doubt: Literal["none", "some", "much"]
    """With `none` it is an identifier. With `much` it is one only if a record goes by it."""
    beside: dict[str, Any]
    """The object that holds it."""


@lru_cache(maxsize=4096)
def words(name: str) -> tuple[str, ...]:
    """`lineItemIds` and `line_item_id` have the same words."""
    return tuple(word.lower().removesuffix("s") or "s" for word in _WORD.findall(name[:100]))


def is_key(name: str) -> bool:
    """Whether a field's name says that it holds an identifier."""
    return not KEY_WORDS.isdisjoint(words(name)[-1:])


def candidates(
    arguments: dict[str, Any], schema: Schema, marks: Any, path: Path = ()
) -> Iterator[Candidate]:
    def walk(
        value: Any, node: Any, mark: Any, path: Path, name: str, beside: dict[str, Any], depth: int
    ) -> Iterator[Candidate]:
        if mark == DEFAULT or depth > _DEEPEST:
            return
        forms = alternatives(node, schema) if node else []
        if type(value) is dict:
            known = [part for form in forms if type(part := form.get("properties")) is dict]
            for key, item in value.items():
                part = next((properties[key] for properties in known if key in properties), None)
                if part is None and _TOKEN.fullmatch(key[:_LONGEST]) and MASK not in key:
                    yield Candidate((*path, key), key, words(name), "much", {})
                # In {"customer": {"id": 7}} the outer name says what kind of thing it is.
                full = f"{name}_{key}" if len(words(key)) == 1 and is_key(key) else key
                yield from walk(item, part, inner(mark, key), (*path, key), full, value, depth + 1)
        elif type(value) is list:
            part = next((form["items"] for form in forms if form.get("items")), None)
            for at, item in enumerate(value):
                yield from walk(item, part, inner(mark, at), (*path, at), name, beside, depth + 1)
        elif type(value) in (str, int) and _may_identify(text := str(value)):
            is_choice = any("enum" in form or "const" in form for form in forms)
            doubt = "much" if is_choice else _doubt(text, words(name))
            yield Candidate(path, text, words(name), doubt, beside)

    return walk(arguments, schema, marks, path, "", arguments, 0)


def is_quantity(text: str) -> bool:
    """Whether it is a date, a time or an amount."""
    return _QUANTITY.fullmatch(text) is not None


def is_identifier(name: str, text: str) -> bool:
    """Whether an argument's name or its value's shape leaves no doubt."""
    return _may_identify(text) and _doubt(text, words(name)) == "none"


def _may_identify(text: str) -> bool:
    is_line = 0 < len(text) <= _LONGEST and "\n" not in text and not text.isspace()
    return is_line and MASK not in text and not is_quantity(text)


def _doubt(text: str, name: tuple[str, ...]) -> Literal["none", "some", "much"]:
    last = name[-1] if name else ""
    if _UNMISTAKABLE.fullmatch(text) or (last in KEY_WORDS and _CODE.fullmatch(text)):
        return "none"
    if last in ID_WORDS:
        # Many APIs take a word, such as "me" or "primary", or a zero in place of an id.
        is_word = text.isalpha() and (text.islower() or text.istitle())
        return "some" if is_word or " " in text or text == "0" else "none"
    return "some" if last in KEY_WORDS or _TOKEN.fullmatch(text) else "much"


def surest(found: Iterator[Candidate], most: int) -> list[Candidate]:
    """At most so many, in their order. Those that are surely identifiers are the last to go."""
    listed = list(islice(found, most * 20))
    kept = sorted(range(len(listed)), key=lambda at: listed[at].doubt != "none")[:most]
    return [listed[at] for at in sorted(kept)]
