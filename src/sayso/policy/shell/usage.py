"""Sort a program's arguments into flags and operands, and find what each of them is for."""

import re
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sayso.core.text import one_line
from sayso.policy.model import Program
from sayso.policy.shell.programs import Programs

_SETTING = re.compile(r"[^=]*=")
_NUMBER = re.compile(r"-[0-9]+")


class Value(NamedTuple):
    """An argument, after the shell has expanded it."""

    text: str
    known: bool = True
    """If not, `text` only stands in for it."""
    wild: bool = False
    """It stands for the names that `text` matches."""
    split: bool = False
    """Its value is cut at spaces, so it may be several arguments, or none."""
    vetted: bool = False
    """It hides nothing: no link is among its names, or it is a variable that may be printed."""

    @property
    def names_files(self) -> bool:
        """Whether the shell may put the names of files in its place."""
        return self.wild or (self.split and not self.vetted)

    @property
    def exact(self) -> bool:
        return self.known and not self.wild


@dataclass
class Usage:
    kind: str
    entry: Program = field(default_factory=Program)
    flags: list[str] = field(default_factory=list)
    values: list[tuple[str, Value]] = field(default_factory=list)
    """Each operand and each value of a flag, after its role."""
    commands: list[list[Value]] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    hides: bool = False
    """It runs a command that could not be picked out."""

    def having(self, role: str) -> list[Value]:
        return [value for its_role, value in self.values if its_role == role]

    def uses(self, flags: str) -> bool:
        return flags == "*" or not set(flags.split()).isdisjoint(self.flags)

    @property
    def roles(self) -> list[str]:
        given = (roles for flags, roles in self.entry.operands_with.items() if self.uses(flags))
        return next(given, self.entry.operands).split()


def shown(text: str) -> str:
    return f"`{one_line(text, 60)}`"


def usage(program: str, arguments: Sequence[Value], programs: Programs) -> Usage:
    found, rest = Usage(program), deque(arguments)
    while (entry := programs.entries.get(found.kind)) is not None:
        found.entry, found.flags = entry, []
        if not entry.reads:
            found.doubts.append(f"{shown(found.kind)} is not known to only read")
        if (subcommand := _read(found, rest, programs)) is None:
            return found
        found.kind += f" {subcommand}"
    found.entry = Program()
    found.doubts.insert(0, f"{shown(found.kind)} is not known to only read")
    return found


def _read(found: Usage, rest: deque[Value], programs: Programs) -> str | None:
    """Take the arguments that belong to this entry. Returns the subcommand, if one follows."""
    style, operands, ended = found.entry.style, list[Value](), False
    while rest:
        value = rest.popleft()
        text = value.text
        is_flag = value.known and text.startswith("-") and text != "-" and style != "none"
        if is_flag and not (ended or operands) and f"{found.kind} {text}" in programs.entries:
            return text
        if is_flag and not ended:
            if text == "--" and style != "words":
                ended = True
            else:
                _flag(found, value, rest, programs.flags(found.kind))
            continue
        role = _role(found.roles, len(operands))
        if role == "subcommand" and value.exact:
            return text
        found.hides |= role == "subcommand"
        if role == "setting" and not (value.exact and _SETTING.match(text)):
            role = "command"
        if role == "command":
            found.commands.append([value, *rest])
            rest.clear()
        operands.append(value)
        ended |= style == "ordered"
    roles = found.roles
    for place, value in enumerate(operands):
        role = _role(roles, place)
        if role in ("", "unknown", "subcommand"):
            found.doubts.append(f"{shown(found.kind)} may not only read with {shown(value.text)}")
        elif not (role == "command" or (found.commands and value is found.commands[-1][0])):
            found.values.append((role, value))
        # A pattern may be several operands, which have to be of one sort.
        if value.wild and not (roles[-1:] in (["path*"], ["any*"], ["text*"]) and len(roles) < 3):
            found.doubts.append(f"{shown(value.text)} may be several arguments")
    needed = [role for role in roles[len(operands) :] if role[-1] not in "*?"]
    if roles[-1:] == ["setting*"] and not found.commands:
        found.doubts.append(f"{shown(found.kind)} prints the environment, which may hold secrets")
    elif needed:
        found.doubts.append(f"{shown(found.kind)} is not known to only read in this form")
    return None


def _role(roles: list[str], place: int) -> str:
    if place < len(roles) or (roles and roles[-1].endswith("*")):
        return roles[min(place, len(roles) - 1)].rstrip("*?")
    return ""


def _flag(found: Usage, value: Value, rest: deque[Value], known: dict[str, str | None]) -> None:
    text = value.text
    if "-NUM" in known and _NUMBER.fullmatch(text):
        found.flags.append("-NUM")
        return
    name, attached = text, None
    if text.startswith("--"):
        name, equals, after = text.partition("=")
        attached = after if equals else None
    elif found.entry.style != "words" and text not in known:
        at = 1
        while at < len(text) - 1 and known.get(f"-{text[at]}", "") is None:
            found.flags.append(f"-{text[at]}")
            at += 1
        name, attached = f"-{text[at]}", text[at + 1 :] or None
    found.flags.append(name)
    role = known.get(name)
    is_unknown = name not in known or (role is None and attached is not None)
    if is_unknown or role in ("elsewhere", "unknown"):
        found.doubts.append(f"{shown(found.kind)} is not known to only read with {shown(name)}")
    if is_unknown:
        # Nothing says whether the next word is its value, or the command.
        found.hides |= attached is None and bool({"command", "setting*"} & {*found.roles})
    elif role in ("command", "elsewhere"):
        _embedded(found, rest)
    elif role == "?" or role is None:
        return
    elif attached is not None:
        if value.wild and role != "text":
            found.doubts.append(f"{shown(text)} may be several arguments")
        found.values.append((role, Value(attached)))
    else:
        for each in role.split(","):
            _separate(found, name, each, rest)


def _separate(found: Usage, flag: str, role: str, rest: deque[Value]) -> None:
    if not rest:
        found.doubts.append(f"{shown(flag)} lacks its value")
        return
    value, is_words = rest.popleft(), found.entry.style == "words"
    # If some version of the program takes no value here, this word is a flag to it.
    if value.known and re.match("-.", value.text) and role not in ("N", "pattern"):
        found.doubts.append(f"{shown(value.text)} may be a flag, or the value of {shown(flag)}")
    elif (value.wild and not is_words) or value.split:
        found.doubts.append(f"the value of {shown(flag)} may be several arguments")
    found.values.append(("any" if role == "text" and is_words else role, value))


def _embedded(found: Usage, rest: deque[Value]) -> None:
    """A command among the flags, which ends as those of `find` do."""
    words: list[Value] = []
    while rest:
        value = rest.popleft()
        if not value.exact:
            found.doubts.append(f"{shown(value.text)} may end the command that it is part of")
        if value.text == ";" or (value.text == "+" and words[-1:] == [Value("{}")]):
            break
        if value.text == "+":
            found.doubts.append("`+` may end the command that it is part of")
        words.append(value)
    found.commands += [words] if words else []
