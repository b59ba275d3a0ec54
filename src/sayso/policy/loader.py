"""Read and check a policy file. Every mistake is named with its file and line."""

import os
import re
import tomllib
from collections.abc import Callable, Iterable
from os import PathLike
from typing import Any

from msgspec import ValidationError, convert, json

from sayso.core.errors import PolicyError
from sayso.core.text import one_line
from sayso.policy import checks, shapes
from sayso.policy.lines import Lines
from sayso.policy.model import Policy
from sayso.policy.shapes import Mistake

Check = Callable[[Policy], Iterable[Mistake]]
SIZE_LIMIT = 1024 * 1024
_REPORTED = 50


class Mistakes(PolicyError):
    """The message names the first mistake, and `lines` has them all."""

    def __init__(self, *lines: str) -> None:
        more = f" ({len(lines) - 1} more after it.)" if lines[1:] else ""
        super().__init__(lines[0] + more)
        self.lines = lines


def read_text(path: str | PathLike[str]) -> str:
    """A policy file, with the guidance files that it names added as its last table.

    A version then holds all of its words, for a server on another machine and for a rollback.
    """
    text = _read(path, "policy")
    if "guidance" not in text:
        return text
    try:
        policy = _shaped(text, str(path))
    except Mistakes:
        return text  # Parsing it reports them.
    names = dict.fromkeys(name for _, name in checks.guidance_files(policy))
    if names and not policy.documents:
        text += "\n[documents]\n"
        for name in names:
            words = _read(os.path.join(os.path.dirname(path), name), "guidance")
            if len(text := f"{text}{_quoted(name)} = {_quoted(words)}\n") > SIZE_LIMIT:
                raise PolicyError(f"With {name}, {path} is over the limit of 1 MiB for a policy.")
    return text


def _read(path: str | PathLike[str], what: str) -> str:
    try:
        with open(path, encoding="utf-8-sig") as file:
            return file.read(SIZE_LIMIT + 1)
    except OSError as error:
        raise PolicyError(f"Cannot read the {what} file {path}: {error.strerror}.") from None
    except ValueError:
        raise PolicyError(f"The {what} file {path} is not UTF-8. Save it as UTF-8.") from None


def _quoted(text: str) -> str:
    """A JSON string is a TOML string too, except that TOML wants DEL escaped."""
    return json.encode(text).decode().replace("\x7f", "\\u007f")


def parse(text: str, source: str = "policy", *more: Check) -> Policy:
    """`more` are checks that need more than the file: its references, or a channel's options."""
    policy = _shaped(text, source)
    found = (mistake for check in (checks.mistakes, *more) for mistake in check(policy))
    if lines := located(found, text, source):
        raise Mistakes(*lines)
    return policy


def run_examples(policy: Policy, text: str, source: str) -> None:
    """Raise unless each example call of a parsed policy gets its verdict."""
    if any(rule.examples for rule in policy.tools.values()):
        from sayso.policy import examples

        if lines := located(examples.failures(policy), text, source):
            raise Mistakes(*lines)


def _shaped(text: str, source: str) -> Policy:
    tables = _tables(text, source)
    try:
        return convert(tables, Policy)
    except ValidationError:
        raise Mistakes(*located(shapes.mistakes(tables, Policy), text, source)) from None


def located(mistakes: Iterable[Mistake], text: str, source: str) -> list[str]:
    """The first mistakes as "FILE, line N: message", in the order of the file."""
    found = [mistake for _, mistake in zip(range(_REPORTED), mistakes, strict=False)]
    if not found:
        return []
    lines = Lines(text)
    numbered = sorted({(lines.of(path), message) for path, message in found})
    return [_at(source, line, message) for line, message in numbered]


def _at(source: str, line: int, message: str) -> str:
    return one_line(f"{source}, line {line}: {message}", 1000)


def _tables(text: str, source: str) -> dict[str, Any]:
    if not text.lstrip("\ufeff").strip():
        # A failed export or a bad mount looks like this, and must not drop every rule.
        raise PolicyError(f"{source} is empty. To have no rules, put a comment in the file.")
    if len(text) > SIZE_LIMIT:
        raise PolicyError(f"{source} is larger than the limit of 1 MiB for a policy.")
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise Mistakes(_bad_syntax(str(error), text, source)) from None
    except (RecursionError, ValueError):
        raise PolicyError(f"{source} nests too deeply, or has too long a number.") from None


def _bad_syntax(error: str, text: str, source: str) -> str:
    cause, _, place = error.rpartition(" (at ")
    lines = text.rstrip().split("\n")
    numbers = re.findall(r"\d+", place) or [len(lines)]
    number = min(int(numbers[0]), len(lines))
    line, hint = lines[number - 1], ""
    if "\u00a0" in line:
        hint = " It has a no-break space: type a plain one."
    elif re.search("[\u2018\u2019\u201c\u201d]", line):
        hint = ' Use straight quotes (").'
    elif re.fullmatch(r"""[^"']*=\s*[^\s"'\[{][^"']*""", line) and not _is_toml(line):
        hint = " Text needs quotes."
    elif not line.partition("=")[0].isascii():
        hint = " A name with accents needs quotes."
    return _at(source, number, f"`{one_line(line, 80)}` is not valid TOML: {cause}.{hint}")


def _is_toml(line: str) -> bool:
    try:
        return bool(tomllib.loads(line))
    except ValueError:
        return False
