"""Recognise arguments that people know in a form of their own: an edit, code, a mail."""

import re
from collections.abc import Iterable
from typing import Any

from sayso.cards.identifiers import words

MAIL_ORDER = ("from", "to", "cc", "bcc", "other", "subject", "body")
_MAIL_PARTS = {
    **dict.fromkeys(("from", "sender"), "from"),
    **dict.fromkeys(("to", "recipient"), "to"),
    **{name: name for name in ("cc", "bcc", "subject")},
    **dict.fromkeys(("body", "text", "html", "content", "message"), "body"),
}
_SIDES = {"old": "new", "search": "replace", "find": "replace", "original": "new"}
_TEXTS = frozenset({"string", "str", "text", "content", "code", "source", "line", "body"})
_CODE = frozenset(
    {"command", "cmd", "script", "code", "sql", "query", "statement", "expression", "regex"}
)
_FILES = frozenset({"path", "file", "filename"})
_PATCH = re.compile(r"(diff |Index: |--- |@@ -\d|\*\*\* Begin Patch)")
_CHANGE = re.compile(r"^@@|^\*\*\* \w+ File: ", re.MULTILINE)
_INDENTED = re.compile(r"[{(:\[]\n(\t|  )+[^\s*-]")


def edit_pair(names: Iterable[str]) -> tuple[str, str] | None:
    """The names of a text and of its replacement, such as `old_string` and `new_string`."""
    by_words = {words(name): name for name in names}
    for parts, name in by_words.items():
        if parts and parts[0] in _SIDES:
            is_text = _TEXTS.issuperset(parts[1:]) and parts != ("old",)
            if is_text and (new := by_words.get((_SIDES[parts[0]], *parts[1:]))):
                return name, new
    return None


def is_patch(text: str) -> bool:
    return bool(_PATCH.match(text) and _CHANGE.search(text))


def is_code(name: str, arguments: dict[str, Any], schema: Any) -> bool:
    text, last = arguments[name], words(name)[-1:]
    if isinstance(schema, dict) and "contentMediaType" in schema:
        return True
    if not _CODE.isdisjoint(last):
        # One word is more likely a postal code or a search than a program.
        return len(text.split(None, 1)) > 1 or last[0] in ("command", "cmd")
    if "\n" in text and len(arguments) < 20 and not _TEXTS.isdisjoint(last):
        return any(not _FILES.isdisjoint(words(other)[-1:]) for other in arguments)
    return bool(_INDENTED.search(text))


def mail_parts(names: Iterable[str]) -> dict[str, str]:
    """The part of a mail that each argument is, or nothing if they do not make a mail."""
    parts = {
        name: _MAIL_PARTS[first]
        for name in names
        if (first := next(iter(words(name)), "")) in _MAIL_PARTS
        and (_MAIL_PARTS[first] != "body" or _MAIL_PARTS.keys() >= set(words(name)))
    }
    return parts if {"to", "subject", "body"} <= set(parts.values()) else {}
