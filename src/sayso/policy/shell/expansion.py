"""What a word may stand for, after its quotes, braces, `~`, variables and substitutions."""

import re
from collections.abc import Callable, Iterator
from itertools import product
from math import prod

from sayso.policy.shell.syntax import Part, Word
from sayso.policy.shell.usage import Value

_CHOICES_LIMIT = 500
_LENGTH_LIMIT = 100_000
_WILD = re.compile(r"[*?]|\A[^[]*+\[.*\]", re.DOTALL)
# The braces that the reader leaves, `~user`, and zsh's `=program`.
_UNFOLLOWED = re.compile(r"\A[^{]*+\{.*,|\{[^{}]*\.\.|\A~[^/]|\A=\w|\A\w++=(?:.*:)?~", re.DOTALL)
_SPLITS = re.compile(r"[ \t\n*?[]")

Lookup = Callable[[Part], list[Value]]
"""The value of a variable or substitution. Only a list of files' names is several."""


def unknown(text: str = "…", *, split: bool = False) -> Value:
    return Value(text, known=False, split=split)


def expand(word: Word, lookup: Lookup) -> Iterator[Value]:
    options = [
        [Part("text", text) for text in part.text.split(",")] if part.kind == "choice" else [part]
        for part in word
    ]
    found = {id(part): lookup(part) for part in word if part.kind not in ("text", "choice")}
    has_choice = any(part.kind == "choice" for part in word)
    # Braces come first, so `$a{b,c}` names other variables, and `{,a}~` another `~`.
    is_tangled = has_choice and (found or any(part.text[:1] in ("~", "{") for part in word[1:]))
    if is_tangled or (has_choice and prod(map(len, options)) * len(word) > _CHOICES_LIMIT):
        yield unknown(split=True)
        return
    for parts in product(*options):
        yield from _joined([part for part in parts if part != Part("text")], found, lookup)


def _joined(parts: Word, found: dict[int, list[Value]], lookup: Lookup) -> list[Value]:
    bare = "".join("_" if part.quoted or part.kind != "text" else part.text for part in parts)
    if _UNFOLLOWED.search(bare):
        return [unknown("".join(part.text for part in parts), split=True)]
    pieces: list[Value] = []
    if bare.startswith("~"):
        pieces += lookup(Part("variable", "HOME", quoted=True))
        parts = [Part("text", parts[0].text[1:]), *parts[1:]]
    for part in parts:
        if part.kind == "text":
            pieces.append(Value(part.text))
            continue
        values = found[id(part)]
        if part.kind == "output" and values[0].wild:
            if len(parts) == 1:
                return [value._replace(split=True) for value in values]
            values = [unknown()]
        value = values[0]
        if not part.quoted and value.exact and _SPLITS.search(value.text):
            value = unknown(value.text)
        pieces.append(value._replace(split=not (part.quoted or value.exact)))
    if sum(len(piece.text) for piece in pieces) > _LENGTH_LIMIT:
        return [unknown(split=True)]
    text, is_wild = "".join(piece.text for piece in pieces), bool(_WILD.search(bare))
    is_split, names = any(piece.split for piece in pieces), [p for p in pieces if p.wild]
    if not all(piece.known for piece in pieces):
        is_vetted = not (is_wild or names) and all(
            not re.search(r"[*?[]", piece.text) if piece.known else piece.vetted for piece in pieces
        )
        return [Value(text, known=False, split=is_split or is_wild, vetted=is_vetted)]
    if names:
        # With other text around it, a name is no longer one of those that were examined.
        if text == names[0].text:
            return [names[0]._replace(split=is_split)]
        return [unknown(text, split=is_split or is_wild)]
    return [Value(text, wild=is_wild)] if text or any(part.quoted for part in parts) else []
