"""Take a call apart as its tool's rules do, so that each command can be judged by itself."""

import re
import shlex
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import TYPE_CHECKING, Any, NamedTuple

from sayso.core.action import Arguments
from sayso.core.errors import Unclear
from sayso.core.parts import ALLOWED_COMMAND, UNREAD, Part
from sayso.core.text import clip, one_line
from sayso.policy import conditions
from sayso.policy.condition_text import Constant, FieldPath
from sayso.policy.functions import Scope
from sayso.policy.rulebook import ToolPolicy

if TYPE_CHECKING:
    from sayso.policy.shell import Command, CommandLine

_KIND_LIMIT = 60
_TEXT_LIMIT = 300
_SYNTAX = "(the shell itself)"
_RUNS_ANOTHER = frozenset({"subcommand", "command", "shell", "setting", "unknown"})
_WORD = re.compile(r"""[^\s'"`;&|(),=\[\]]+""")


class Source(NamedTuple):
    """An argument that a condition parses."""

    field: FieldPath
    is_sql: bool
    dialect: str | None


class Piece(NamedTuple):
    """A part, with what the parser made of it. One that was not understood has neither."""

    part: Part
    line: str
    command: "Command | None" = None
    statement: dict[str, Any] | None = None

    @property
    def is_opaque(self) -> bool:
        return self.command.hides if self.command else self.statement is None

    def may_be(self, keys: Collection[str]) -> list[str]:
        """A program that is no known wrapper may run its arguments, so these count too."""
        if self.is_opaque:
            return list(keys)
        words = set[str]()
        if self.command and not self.command.reads:
            written = " ".join((self.command.program, *self.command.arguments))
            words = {word.rpartition("/")[2] for word in _WORD.findall(written)}
        return [key for key in keys if key == self.part.key or words.issuperset(key.split())]


@lru_cache(maxsize=1024)
def sources(rules: tuple[str, ...]) -> tuple[Source, ...]:
    found: dict[FieldPath, Source] = {}
    for terms in (conditions.compiled(rule).terms for rule in rules):
        for at, term in enumerate(terms):
            if term in ("is_routine", "commands", "sql"):
                given = list(_bracketed(terms[at + 1 :]))
                last = given[-1] if given[-2:-1] == [","] else None
                dialect = last.value if isinstance(last, Constant) else None
                for field in given:
                    if isinstance(field, FieldPath) and field[0] == "args":
                        found.setdefault(field, Source(field, term == "sql", dialect))
    return tuple(found.values())


def confines(rule: str) -> bool:
    return not {"in_project", "within", "editable"}.isdisjoint(
        term for term in conditions.compiled(rule).terms if type(term) is str
    )


def _bracketed(terms: Sequence[Any]) -> Iterator[Any]:
    depth = 0
    for term in terms:
        if not (depth := depth + (term == "(") - (term == ")")):
            return
        yield term


class Pieces:
    """`scope` has the call's folders. It collects the paths that have yet to be examined."""

    def __init__(self, policy: ToolPolicy, arguments: Arguments, scope: Scope) -> None:
        self.scope, self._policy, self._arguments = scope, policy, arguments
        self._lines: dict[tuple[str, tuple[str, ...]], dict[object, Command]] = {}

    @cached_property
    def all(self) -> list[Piece]:
        found: list[Piece] = []
        for source in sources(self._policy.conditions):
            for text in conditions.values_at(self._arguments, source.field[1:]):
                try:
                    if not isinstance(text, str):
                        raise Unclear("the argument is not text")
                    found += self._sql(text, source.dialect) if source.is_sql else self._shell(text)
                except Unclear as error:
                    shown = clip(str(text), _TEXT_LIMIT)
                    found.append(Piece(Part(UNREAD, shown, why=str(error)), str(text)))
        return found

    @property
    def are_commands(self) -> bool:
        return bool(self.all) and not any(piece.is_opaque or piece.statement for piece in self.all)

    def has_read(self, line: str) -> bool:
        return (line, ()) in self._lines

    def _commands(self, line: str, allowed: tuple[str, ...] = ()) -> dict[object, "Command"]:
        from sayso.policy import shell

        if (line, allowed) not in self._lines:
            programs = shell.Programs(*self._policy.programs)
            found = shell.parse(line, self.scope.files, programs, allowed)
            if found.problem:
                raise Unclear(found.problem)
            known = self._lines[line, allowed] = {}
            for command in found.commands:
                # The same words may be harmless in one folder, and not in the next.
                if _identity(command) not in known or known[_identity(command)].reads:
                    known[_identity(command)] = command
        return self._lines[line, allowed]

    def _shell(self, line: str) -> Iterator[Piece]:
        for command in self._commands(line).values():
            kind = one_line(command.kind, _KIND_LIMIT) or _SYNTAX
            text = clip(_written(command), _TEXT_LIMIT)
            yield Piece(Part(kind, text, command.reads, why=command.doubt), line, command)

    def _sql(self, text: str, dialect: str | None) -> Iterator[Piece]:
        for statement in self.scope.sql(text, dialect):
            kind, tables = statement["kind"], ", ".join(statement["tables"])
            shown = clip(f"{kind.upper()} {tables}".strip(), _TEXT_LIMIT)
            why = "it has no WHERE" if _is_unbounded(statement) else None
            yield Piece(Part(kind, shown, statement["reads"], why=why), text, None, statement)

    def under(self, piece: Piece, allowed: tuple[str, ...]) -> "Command | None":
        """The command if `allowed` count as reading. None if one of them wraps it."""
        assert piece.command
        try:
            found = self._commands(piece.line, allowed).get(_identity(piece.command))
        except Unclear:
            return piece.command
        # An allowed command's output is not followed, so a later one may have other arguments.
        return found or (None if self._is_wrapped(piece, allowed) else piece.command)

    def _is_wrapped(self, piece: Piece, allowed: tuple[str, ...]) -> bool:
        own, others = piece.command, self._commands(piece.line, allowed).values()
        return bool(own and own.wrapped) and any(
            own and other.text == own.text and other.allowed and other.reads for other in others
        )

    def doubt(self, piece: Piece) -> str | None:
        """Of a routine command, only what goes beyond the routine is worth telling."""
        command = piece.command and self.under(piece, self._policy.routine_commands)
        return (command and command.doubt) or piece.part.why

    def allows(self, entries: tuple[str, ...], piece: Piece) -> bool:
        """Whether a grant with these entries covers the piece."""
        if statement := piece.statement:
            return _is_grantable(statement) and any(
                kind == statement["kind"]
                and (
                    tables == ["*"] or (statement["tables"] and {*tables} >= {*statement["tables"]})
                )
                for kind, *tables in map(str.split, map(str.lower, entries))
            )
        if piece.command is None or piece.is_opaque:
            return False
        command = self.under(piece, entries)
        return command is None or (command.reads and command.allowed)

    def entry(self, piece: Piece) -> str | None:
        """An entry that covers the piece and its like. It holds no more of a call than its kind."""
        if piece.statement:
            entry = " ".join((piece.part.kind, *piece.statement["tables"]))
        elif piece.command and not self._may_run_anything(piece.command.kind):
            entry = f"{piece.command.folder}{piece.command.kind} *"
        else:
            return None
        is_plain = len(entry) <= _KIND_LIMIT and entry.isprintable()
        fits = is_plain and ALLOWED_COMMAND.fullmatch(entry) and self.allows((entry,), piece)
        return entry if fits else None

    def _may_run_anything(self, kind: str) -> bool:
        """A known program asks for its flags, or because it runs another, as in `uv run python`."""
        from sayso.policy.shell import Programs

        known, last = Programs(*self._policy.programs).entries, kind.rpartition(" ")[2]
        roles = (
            known[last].operands.replace("*", "").replace("?", "").split() if last in known else ()
        )
        starts = accumulate(kind.split(), "{} {}".format)
        if not all(known[name].suggest for name in (*starts, last) if name in known):
            return True
        return kind in known or last == "-" or not _RUNS_ANOTHER.isdisjoint(roles)


class Alone(Scope):
    """Shows a condition one piece of the call, as if the call had no other."""

    def __init__(self, pieces: Pieces, piece: Piece) -> None:
        vars(self).update(vars(pieces.scope), files=pieces.scope.files, cause=None)
        self._pieces, self._piece = pieces, piece

    def command_line(self, line: str, *, routine: bool = False) -> "CommandLine":
        from sayso.policy.shell import CommandLine

        if not self._pieces.has_read(line):
            return super().command_line(line, routine=routine)
        command = self._piece.command if line == self._piece.line else None
        if command and routine:
            command = self._pieces.under(self._piece, self._policy.routine_commands)
        return CommandLine((command,) if command else ())

    def sql(self, text: str, dialect: str | None = None) -> list[dict[str, Any]]:
        if self._piece.statement and text == self._piece.line:
            return [self._piece.statement]
        return super().sql(text, dialect)


def _identity(command: "Command") -> object:
    return command.text, command.program, command.arguments


def _written(command: "Command") -> str:
    """A command that a wrapper runs has the wrapper's text, so it is given by its own words."""
    return shlex.join((command.program, *command.arguments)) if command.wrapped else command.text


def _is_unbounded(statement: dict[str, Any]) -> bool:
    return statement["kind"] in ("update", "delete") and not statement["has_where"]


def _is_grantable(statement: dict[str, Any]) -> bool:
    """A query that does more than read, or a function that is not known, may do anything."""
    does_more = statement["kind"] == "select" and not statement["reads"]
    return statement["plain"] and not (does_more or _is_unbounded(statement))
