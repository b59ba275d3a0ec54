"""What is known of programs: `programs.toml`, with what a policy adds to it."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from functools import cache, lru_cache
from itertools import product
from math import prod
from pathlib import Path

from msgspec import Struct, convert, structs

from sayso.core.text import suggestion
from sayso.policy.model import Program
from sayso.policy.shell.scripts import CHECKS

_VALUES = (
    "text",
    "pattern",
    "path",
    "archive",
    "folder",
    "name",
    "placeholder",
    "command",
    "elsewhere",
    "unknown",
)
_OPERANDS = (
    "text",
    "any",
    "path",
    "archive",
    "subcommand",
    "command",
    "shell",
    "setting",
    "unknown",
)
_FLAG = re.compile(r"(-[^=\s]+)(?:=(\S*))?")


class Variables(Struct, frozen=True):
    readable: str
    settable: str


class _File(Struct, frozen=True):
    variables: Variables
    flags: dict[str, str]
    programs: dict[str, Program]


class Programs:
    def __init__(self, *added: Mapping[str, Program]) -> None:
        self.variables = _built_in().variables
        self.entries = _entries()
        for table in added:
            self.entries = _with(self.entries, table)

    def flags(self, name: str) -> dict[str, str | None]:
        """Each harmless flag, with the role of its value if it takes one."""
        return _flags(self.entries[name].flags)


@lru_cache(maxsize=1024)
def _flags(listed: str) -> dict[str, str | None]:
    found = filter(None, map(_FLAG.fullmatch, _listed(listed)))
    return {flag[1]: "text" if flag[2] == "" else flag[2] for flag in found}


@cache
def _built_in() -> _File:
    text = Path(__file__).with_name("programs.toml").read_text(encoding="utf-8")
    return convert(tomllib.loads(text), _File)


@cache
def _entries() -> dict[str, Program]:
    return _with({}, _built_in().programs)


def _with(known: dict[str, Program], table: Mapping[str, Program]) -> dict[str, Program]:
    entries = dict(known)
    for names, entry in table.items():
        for words in product(*(word.split("|") for word in names.split())):
            name = " ".join(words)
            entries[name] = _extended(entries.get(name), entry)
            # A program whose subcommand is known has subcommands.
            for count in range(1, len(words)):
                entries.setdefault(" ".join(words[:count]), Program(operands="subcommand"))
    return entries


def _listed(flags: str) -> list[str]:
    """`@NAME` stands for a list that several programs share."""
    shared = {f"@{name}": text for name, text in _built_in().flags.items()}
    return [flag for word in flags.split() for flag in shared.get(word, word).split()]


def _extended(base: Program | None, more: Program) -> Program:
    if base is None:
        return more
    default = structs.asdict(Program())
    given = {key: value for key, value in structs.asdict(more).items() if value != default[key]}
    given["flags"] = f"{base.flags} {more.flags}"
    given["operands_with"] = base.operands_with | more.operands_with
    return structs.replace(base, **given)


def mistakes(names: str, entry: Program) -> Iterator[tuple[str, str]]:
    """Each key of a policy's entry that is written wrongly, with what is wrong."""
    if not names.strip() or prod(word.count("|") + 1 for word in names.split()) > 100:
        yield "flags", "A table in [programs] must name from 1 to 100 programs."
    for word in _listed(entry.flags):
        if not (flag := _FLAG.fullmatch(word)):
            yield "flags", f"'{word}' is not a flag. Write -x, --long, or --long=ROLE."
        elif flag[2] and flag[2] != "?":
            for role in flag[2].split(","):
                yield from _unknown("flags", role, _VALUES)
    lists = [
        ("operands", entry.operands),
        *(("operands_with", v) for v in entry.operands_with.values()),
    ]
    for key, roles in lists:
        for role in roles.split():
            yield from _unknown(key, role.rstrip("*?"), _OPERANDS)


def _unknown(key: str, role: str, roles: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    if role not in (known := (*roles, *CHECKS)):
        hint = suggestion(role, known) or f" The roles are: {', '.join(known)}."
        yield key, f"`{key}` has no role '{role}'.{hint}"
