"""Conditions that match the text of an argument which has to be parsed, for `sayso check`."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from sayso.core.text import one_line
from sayso.policy.condition_text import Constant, FieldPath, Term
from sayso.policy.conditions import compiled

_MATCHES = ("startsWith", "endsWith", "contains", "matches", "indexOf")


class Sort(NamedTuple):
    names: str
    """The last words of the names that such an argument has."""
    literal: str
    """What such an argument is matched with, whatever its name."""
    parsers: tuple[str, ...]
    advice: str
    is_mistake: bool = True


_SQL_WORDS = r"(?i)\b(?:select|insert|update|delete|drop|truncate|alter)\b"
_SORTS = (
    Sort(
        "command|cmd",
        "",
        ("is_routine", "commands"),
        "`git status; rm x` starts as `git status` does. Use is_routine({}) or commands({}).",
    ),
    Sort(
        "url|uri|href",
        r"^\^?https?\??://",
        ("url_host",),
        "`https://example.com@evil.test` starts as `https://example.com` does. Use url_host({}).",
    ),
    Sort(
        "path|file|filename|dir|directory|folder|cwd",
        "",
        ("within", "in_project", "editable", "is_secret"),
        "`/repo/../etc` starts as `/repo/` does. Use within({}, FOLDER).",
    ),
    Sort(
        "sql",
        "",
        ("sql",),
        "a comment, a space or a second statement gets past a pattern. Use sql({}).",
    ),
    # Many tools take only one address in each string, and then the match is sound.
    Sort(
        "email",
        r"^@[\w\\-]+\.",
        ("email_host",),
        "`a@evil.test, b@example.com` ends as `b@example.com` does. Use email_host({}).",
        is_mistake=False,
    ),
)


def found_in(condition: str) -> Iterator[tuple[bool, str]]:
    """Each such match: whether it is a mistake or only a caution, and what to write instead."""
    terms = compiled(condition).terms
    for at, field in enumerate(terms):
        if not (isinstance(field, FieldPath) and field[0] == "args" and field[1:]):
            continue
        method, literal = _match_after(terms, at)
        sort = _sort_of(field, literal) if method else None
        if sort is None or (method == "endsWith" and "within" in sort.parsers):
            continue  # The end of a path does say what kind of file it names.
        # Beside a parser, a match only narrows what the parser has established.
        if not any(
            terms[n] in sort.parsers and terms[n + 2] == field for n in range(len(terms) - 2)
        ):
            advice = sort.advice.replace("{}", str(field))
            told = f"`{one_line(condition, 80)}` matches the text of {field}, but {advice}"
            yield sort.is_mistake, told


def _match_after(terms: list[Term], at: int) -> tuple[str, str]:
    """The match that is applied to a field, also after steps such as `.trim()`, and its text."""
    rest = terms[at + 1 :]
    if terms[at - 2 : at] == ["matches", "("]:
        rest = [".", "matches", "(", *rest[1:]]
    while rest[0] == "." and rest[1] not in _MATCHES and ")" in rest:
        if rest[1] in ("all", "exists", "exists_one", "map", "filter"):
            break
        rest = rest[rest.index(")") + 1 :]
    if rest[0] != "." or rest[1] not in _MATCHES:
        return "", ""
    return str(rest[1]), str(rest[3].value) if isinstance(rest[3], Constant) else ""


def _sort_of(field: FieldPath, literal: str) -> Sort | None:
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", str(field))
    name = words[-1].lower().removesuffix("s")
    # A `query` may be a search, and a `source` a path or anything else.
    if name in ("query", "statement") and re.search(_SQL_WORDS, literal.replace("\\b", " ")):
        name = "sql"
    elif name in ("source", "destination", "src", "dest", "target") and re.match(r"\^?/", literal):
        name = "path"
    named = (sort for sort in _SORTS if re.fullmatch(sort.names, name))
    alike = (sort for sort in _SORTS if sort.literal and re.search(sort.literal, literal))
    return next(named, None) or next(alike, None)
