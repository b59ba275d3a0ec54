"""The patterns of JSON Schema, which are JavaScript's regular expressions.

Each is translated for the `regex` package. That engine has look-around and back-references, it can
be given a time limit, and it lets other threads run. A pattern is read as with JavaScript's `u`
flag, and what only works without that flag, such as `[\\w-.]`, is allowed too. Python and Rust
servers publish patterns as well, so syntax that only they have, such as `(?i)`, keeps its meaning.
"""

import re
from collections.abc import Iterator

import regex

# The engine writes a repeated part out, so `((a{999}){999}){999}` would fill the memory.
_SIZE_LIMIT = 50_000
_ESCAPE = (
    r"\\(?:u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|[uxpP]\{[\w=^ ]+\}"
    r"|[pP][A-Z]|c[A-Za-z]|k<\w+>|0[0-7]{0,2}|[1-9][0-9]*|.)"
)
_POSIX_CLASS = r"\[:[a-z]+:\]"
_REPEAT = r"\{([0-9]+)(?:,[0-9]*)?\}"
_TOKEN = re.compile(rf"\[(?:{_POSIX_CLASS}|\\.|[^]\\])*+\]?|{_ESCAPE}|{_REPEAT}|.", re.DOTALL)
_MEMBER = re.compile(rf"{_POSIX_CLASS}|{_ESCAPE}|.", re.DOTALL)
_FLAGS = re.compile(r"\(\?([a-z]+)[-:)]")
_SPACE = r"\t-\r \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff"
_SETS = {"d": "0-9", "w": "0-9A-Za-z_", "s": _SPACE}
_CONTROLS = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
_ANY = r"\x00-\U0010ffff"
_OUTSIDE_CLASSES = {
    "{": r"\{",
    r"\b": r"(?a:\b)",
    r"\B": r"(?a:\B)",
    r"\A": r"\A",
    r"\Z": r"\Z",
    r"\z": r"\Z",
}
_ANY_LETTER = {rf"[{_SETS['w']}]": r"\w", rf"[^{_SETS['w']}]": r"\W", "(?a:": "(?:"}


def compiled(pattern: str, any_letter: bool = False) -> "regex.Pattern[str] | None":
    """None if it cannot be read. With `any_letter`, a word is what it is in Python and Rust."""
    try:
        text = "".join(_translated(pattern))
        # A class of the pattern's own is spelt in code points, so it is never taken for `\w`.
        for ascii_only, wider in _ANY_LETTER.items() if any_letter else ():
            text = text.replace(ascii_only, wider)
        return regex.compile(text, regex.V1, cache_pattern=False)
    except (regex.error, ValueError, TypeError, KeyError, OverflowError, RecursionError):
        return None


def _translated(pattern: str) -> Iterator[str]:
    tokens = list(_TOKEN.finditer(pattern))
    _check_size(tokens)
    texts = [token[0] for token in tokens]
    if "]" in texts and {"[]", "[^]"}.intersection(texts):
        raise ValueError("`[^]]` means one thing in JavaScript and another elsewhere")
    flags, plain = "".join(_FLAGS.findall(pattern)), dict(_OUTSIDE_CLASSES)
    if "s" not in flags:
        plain["."] = r"[^\n\r\u2028\u2029]"
    if "m" not in flags:
        plain["$"] = r"\Z"
    for token in texts:
        if token in plain:
            yield plain[token]
        elif token[0] == "[":
            yield _class(token)
        elif group := re.fullmatch(r"\\([1-9][0-9]*)|\\k<(\w+)>", token):
            # In JavaScript a reference to a group that took no part matches the empty text.
            name = group[1] or group[2]
            yield rf"(?({name})\g<{name}>|)"
        else:
            yield _member(token) if token[0] == "\\" else token


def _check_size(tokens: list[re.Match[str]]) -> None:
    """Count the tokens with each repeat written out. There is one total for each open group."""
    totals, last = [0], 0
    for token in tokens:
        if token[0] == "(":
            totals.append(1)
            continue
        if token[1]:
            last *= int(token[1])
        else:
            last = totals.pop() if token[0] == ")" and len(totals) > 1 else 1
        totals[-1] += last
    if sum(totals) > _SIZE_LIMIT:
        raise ValueError("the pattern is too large")


def _class(token: str) -> str:
    negated = token.startswith("[^")
    members = _MEMBER.findall(token[2 if negated else 1 :])
    if members[-1:] != ["]"]:
        raise ValueError("a class is not closed")
    parts, index = [], 0
    while index < len(members) - 1:
        is_range = members[index + 1] == "-" and index + 2 < len(members) - 1
        if is_range:
            first, last = members[index], members[index + 2]
            # Beside a set such as `\w`, a hyphen stands for itself.
            hyphen = r"\-" if _set(first) or _set(last) else "-"
            parts.append(_member(first) + hyphen + _member(last))
        else:
            parts.append(_member(members[index]))
        index += 3 if is_range else 1
    if not parts:
        parts, negated = [_ANY], not negated
    return f"[{'^' * negated}{''.join(parts)}]"


def _member(token: str) -> str:
    return _set(token) or rf"\U{_code_point(token):08x}"


def _set(token: str) -> str | None:
    """The translation of a token that stands for many characters."""
    if len(token) == 2 and (members := _SETS.get(token[1].lower())):
        return f"[{'^' * token[1].isupper()}{members}]"
    return token if len(token) > 2 and token.startswith(("[:", r"\p", r"\P")) else None


def _code_point(token: str) -> int:
    kind, rest = token[1:2], token[2:]
    if kind.isascii() and kind.isdigit():
        return int(token[1:], 8)
    if kind == "c":
        return ord(rest) % 32  # This raises if no letter follows.
    if not rest:
        return ord(_CONTROLS.get(kind, token[-1]))
    units = "".join(chr(int(digits.strip("{}"), 16)) for digits in rest.split(r"\u"))
    # This raises for half a surrogate pair, whose meaning depends on a flag that a schema lacks.
    return ord(units.encode("utf-16", "surrogatepass").decode("utf-16"))
