"""What a valid CEL condition names and compares, read from its text: the library shows no tree."""

import re
from collections.abc import Callable, Iterator
from itertools import takewhile
from typing import Any, NamedTuple

from sayso.core.schema_types import ITEM

VARIABLES = ("args", "tool", "agent", "run", "signals", "now")
_STRING = (
    r'''[bB]?(?:[rR][bB]?(?:""".*?"""|'{3}.*?'{3}|".*?"|'.*?')'''
    r'''|"""(?:\\.|[^\\])*?"""|'{3}(?:\\.|[^\\])*?'{3}|"(?:\\.|[^\\])*?"|'(?:\\.|[^\\])*?')'''
)
NUMBER = re.compile(r"0[xX]\w+|\d*\.?\d+(?:[eE][-+]?\d+)?[uU]?")
_TOKEN = re.compile(
    rf"//[^\n]*|({_STRING}|{NUMBER.pattern}|\w+|`.*?`|[=!<>]=|&&|\|\||\S)", re.DOTALL
)
_MACROS = ("all", "exists", "exists_one", "map", "filter")


class FieldPath(tuple[str, ...]):
    """A variable and the steps into it, such as `args.lines[].price`."""

    def __str__(self) -> str:
        return ".".join(self).replace(f".{ITEM}", ITEM)


class Constant(NamedTuple):
    value: Any


Term = FieldPath | Constant | str
COMPUTED = FieldPath([""])
"""Stands for a value that the text does not trace to a variable."""


def tokens(condition: str) -> list[str]:
    """The condition's tokens, without its spaces and comments."""
    return [token for token in _TOKEN.findall(condition) if token]


def ends_operand(token: str) -> bool:
    """Whether a minus after this token subtracts, and a dot selects."""
    return token != "in" and re.search(r"""[\w'"`)\]}]$""", token) is not None


def terms(condition: str, value_of: Callable[[str], Any]) -> list[Term]:
    """The tokens, with each field and literal as one term. `value_of` evaluates a literal."""
    found: list[Term] = [""]
    words, loops = ["", *tokens(condition), ""], dict[str, FieldPath]()
    for at, word in enumerate(words[1:-1], 1):
        is_selected = words[at - 1] == "." and ends_operand(words[at - 2])
        if NUMBER.fullmatch(word):
            found.append(Constant(0))  # Only its type matters here.
        elif word[-1] in "'\"" or (word in ("true", "false", "null") and not is_selected):
            found.append(Constant(value_of(word)))
        elif words[at + 1] == "(":
            # A macro's variable stands for the items of its list, unless it hides one of ours.
            if is_selected and word in _MACROS and words[at + 2] not in VARIABLES:
                items = found[-2] if isinstance(found[-2], FieldPath) else COMPUTED
                loops[words[at + 2]] = FieldPath([*items, ITEM])
            found.append(word)
        elif is_selected and isinstance(found[-2], FieldPath):
            found[-2:] = [FieldPath([*found[-2], word.strip("`")])]
        elif word.isidentifier() and word != "in" and not is_selected:
            found.append(loops.get(word, FieldPath([word])))
        else:
            found.append(word)
        match found[-4:]:
            case [FieldPath() as field, "[", Constant(key), "]"]:
                found[-4:] = [FieldPath([*field, key if type(key) is str else ITEM])]
    return [*found, "", ""]  # With blanks at the ends, every term has neighbours.


def equalities(found: list[Term]) -> Iterator[tuple[FieldPath, FieldPath | Constant]]:
    """Each field with what `==`, `!=` or `in` compares it with. Two fields come in both orders."""
    for at, relation in enumerate(found):
        if relation not in ("==", "!=", "in"):
            continue
        right, *rest = (term for term in found[at + 1 :] if term != "-")
        if relation == "in" and right == "[":
            others = [term for term in takewhile(lambda term: term != "]", rest) if term != ","]
        elif relation == "in" and isinstance(right, FieldPath):
            others = [FieldPath([*right, ITEM])]
        else:
            others = [right]
        if rest[0] in (".", "[") or str in map(type, others):
            others = [COMPUTED]
        left = COMPUTED if isinstance(before := found[at - 1], str) else before
        for other in others:
            for one, two in ((left, other), (other, left)):
                if isinstance(one, FieldPath) and not isinstance(two, str):
                    yield one, two


def inspected(found: list[Term]) -> Iterator[FieldPath]:
    """The fields of which the form matters, and not only the value."""
    for at, term in enumerate(found):
        is_passed = found[at - 2] in ("size", "string", "type") and found[at + 1] == ")"
        if isinstance(term, FieldPath) and (is_passed or found[at + 1] == "."):
            yield term
