"""What is known of programs: `programs.toml`, with what a policy adds to it."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import product
from pathlib import Path

from msgspec import Struct, convert, structs

from sayso.core.text import suggestion
from sayso.policy.model import Program
from sayso.policy.shell.scripts import CHECKS

_VALUES = (
    "text",
    "pattern",
    "path",
    "folder",
    "name",
    "placeholder",
    "command",
    "elsewhere",
    "unknown",
)
_OPERANDS = ("text", "any", "path", "subcommand", "command", "shell", "setting", "unknown")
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
        self.entries: dict[str, Program] = {}
        for table in (_built_in().programs, *added):
            for names, entry in table.items():
                for words in product(*(word.split("|") for word in names.split())):
                    name = " ".join(words)
                    self.entries[name] = _extended(self.entries.get(name), entry)
        self._flags: dict[str, dict[str, str | None]] = {}

    def flags(self, name: str) -> dict[str, str | None]:
        """Each harmless flag, with the role of its value if it takes one."""
        if name not in self._flags:
            found = filter(None, map(_FLAG.fullmatch, _listed(self.entries[name].flags)))
            self._flags[name] = {flag[1]: "text" if flag[2] == "" else flag[2] for flag in found}
        return self._flags[name]


@cache
def _built_in() -> _File:
    text = Path(__file__).with_name("programs.toml").read_text(encoding="utf-8")
    return convert(tomllib.loads(text), _File)


@cache
def built_in() -> Programs:
    return Programs()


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


def mistakes(entry: Program) -> Iterator[tuple[str, str]]:
    """Each key of a policy's entry that is written wrongly, with what is wrong."""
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
