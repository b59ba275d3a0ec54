"""Follow a command line through each way that it could run, and list its commands."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from itertools import count
from typing import NamedTuple

from msgspec import Struct

from sayso.core.errors import Unclear
from sayso.policy.paths import Files, normal
from sayso.policy.shell import reach, syntax
from sayso.policy.shell.expansion import expand, unknown
from sayso.policy.shell.programs import Programs
from sayso.policy.shell.syntax import Compound, For, Headed, Node, Part, Simple, Word
from sayso.policy.shell.usage import Usage, Value, shown, usage

_STEP_LIMIT = 2000
_SIZE_LIMIT = 10 * syntax.LENGTH_LIMIT
_SYSTEM_FOLDERS = ("/bin", "/usr/bin")


class Command(Struct, frozen=True):
    program: str
    """Its name without a folder. Empty for an assignment, or a redirection of a whole group."""
    arguments: tuple[str, ...]
    text: str
    """As it was written. A command that a wrapper such as `env` runs has the wrapper's text."""
    kind: str
    """The program with its subcommands, such as `git push` or `npm run build`."""
    redirections: tuple[tuple[str, str], ...] = ()
    """Each operator with its target, such as `("2>", "/dev/null")`."""
    doubt: str | None = None
    """Why it is not known to only read inside the project. It may quote the command."""
    hides: bool = False
    """It runs a command that is not in the list, as `$PROGRAM` and `eval "$x"` do."""
    folder: str = ""
    """What stood before the program's name, such as `./`."""
    wrapped: bool = False
    """Another command runs it."""
    allowed: bool = False
    """It is one of those that were to count as reading."""

    @property
    def reads(self) -> bool:
        return self.doubt is None


class State(NamedTuple):
    cwd: str
    variables: frozenset[tuple[str, Value]] = frozenset()

    def having(self, name: str, value: Value) -> "State":
        return State(self.cwd, frozenset({**dict(self.variables), name: value}.items()))


States = dict[State, None]
"""A set that keeps its order, so that the same line always gives the same list."""


class Ending(NamedTuple):
    succeeded: States
    failed: States
    output: list[Value] | None = None
    """What it prints, if that is known to be a folder or the names of files."""

    @property
    def states(self) -> States:
        return self.succeeded | self.failed


class Walk:
    def __init__(self, programs: Programs, files: Files, allowed: Sequence[str]) -> None:
        self.commands: dict[object, Command] = {}
        self._programs, self._files = programs, files
        self._allowed = [entry.split() for entry in allowed]
        self.tokens = count()
        self._steps = self._size = self._depth = 0

    def run(self, node: Node, state: State, given: list[Value] | None = None) -> Ending:
        self._spend(1 + len(state.variables) // 20, 0)
        same = {state: None}
        match node:
            case Simple():
                return self._simple(node, state, given)
            case Headed(head, body):
                self._head(head, state, [])
                ending = self.run(body, state)
                return Ending(ending.succeeded, ending.failed | same)
            case For(head, name, body):
                values = self._head(head, state, [name])
                return self._repeat([body], same, name, values or [unknown()])
            case Compound("loop", parts):
                return self._repeat(parts, same)
            case Compound("not", [part]):
                ending = self.run(part, state)
                return Ending(ending.failed, ending.succeeded)
            case Compound("subshell" | "function", [part]):
                if node.kind == "function":
                    self.commands[node] = Command("", (), "()", "", doubt="it defines a function")
                self.run(part, state)
                return Ending(same, same)
            case Compound("pipeline", parts):
                for part in parts:
                    ending = self.run(part, state, given)
                    given = None if "|&" in node.operators else ending.output
                # zsh runs the last part in the shell itself, and bash does not.
                return Ending(same | ending.states, same | ending.states, given)
            case Compound("chain", parts, operators):
                good, bad = same, States()
                for operator, part in zip(operators, parts, strict=True):
                    ending = self._each(part, good if operator == "&&" else bad)
                    good = ending.succeeded | (good if operator == "||" else {})
                    bad = ending.failed | (bad if operator == "&&" else {})
                return Ending(good, bad)
        for part in node.parts:
            same = self._each(part, same).states | (same if node.kind == "maybe" else {})
        return Ending(same, same)

    def _spend(self, steps: int, size: int) -> None:
        self._steps, self._size = self._steps + steps, self._size + size
        if self._steps > _STEP_LIMIT or self._size > _SIZE_LIMIT:
            raise Unclear("the command has too many parts, or too many ways to run")

    def _each(self, node: Node, states: Iterable[State]) -> Ending:
        total = Ending({}, {})
        for state in states:
            ending = self.run(node, state)
            total.succeeded.update(ending.succeeded)
            total.failed.update(ending.failed)
        return total

    def _repeat(
        self, parts: list[Node], states: States, name: str = "", values: Sequence[Value] = ()
    ) -> Ending:
        """Go round until no new state turns up."""
        tried = States()
        while True:
            self._spend(len(states) * len(values) // 10, 0)
            starts = [s.having(name, v) for s in states for v in values] if name else states
            if not (new := {state: None for state in starts if state not in tried}):
                return Ending(states, states)
            tried |= new
            for part in parts:
                new = self._each(part, new).states
                states = states | new

    def _expand(self, words: Iterable[Word], state: State, doubts: list[str]) -> list[Value]:
        def lookup(part: Part) -> list[Value]:
            self._spend(0, 100 + len(state.variables))
            outputs = [self.run(node, state).output for node in part.inner]
            if part.kind in ("variable", "altered"):
                value = self._variable(part.text, state, doubts)
                return [value if part.kind == "variable" else unknown()]
            if part.kind == "opaque":
                doubts.append("it has an expansion that is not understood")
                return [unknown()]
            return [reach.PIPE] if part.kind == "pipe" else outputs[0] or [unknown("$(…)")]

        values = []
        for word in words:
            self._spend(0, 10 * len(word))
            for value in expand(word, lookup):
                self._spend(0, len(value.text) + len(state.cwd) + 300)
                values.append(value)
        return values

    def _variable(self, name: str, state: State, doubts: list[str]) -> Value:
        if value := dict(state.variables).get(name):
            return value
        if text := {"PWD": state.cwd, "HOME": self._files.home}.get(name):
            return Value(text)
        if not re.fullmatch(self._programs.variables.readable, name):
            doubts.append(f"{shown('$' + name)} is not known, and may hold a secret")
        return Value(f"${name}", known=False, vetted=True)

    def _setting(self, name: str, value: Value) -> list[str]:
        text = f"{name}={value.text if value.exact else '…'}"
        if re.fullmatch(self._programs.variables.settable, text, re.DOTALL):
            return []
        return [f"setting {shown(name)} may change what programs do"]

    def _redirect(
        self, node: Simple, state: State, doubts: list[str]
    ) -> tuple[tuple[str, str], ...]:
        found = []
        for operator, word in node.redirections:
            targets = self._expand([word], state, doubts)
            doubts += reach.of_redirection(operator, targets, state.cwd, self._files)
            found.append((operator, " ".join(target.text for target in targets)))
        return tuple(found)

    def _head(self, head: Simple, state: State, names: list[str]) -> list[Value]:
        doubts = [doubt for name in names for doubt in self._setting(name, unknown())]
        values = self._expand(head.words, state, doubts)
        for value in values if names else ():
            if value.names_files:
                doubts += reach.outside(value, state.cwd, self._files, reach.LOOP)
        redirections = self._redirect(head, state, doubts)
        if doubts or redirections:
            self._list(head, Command("", (), head.text, "", redirections, next(iter(doubts), None)))
        return values

    def _list(self, node: Simple, command: Command) -> None:
        key = (node, command.program, command.arguments, command.redirections)
        if key not in self.commands or self.commands[key].reads:
            self.commands[key] = command

    def _simple(self, node: Simple, state: State, given: list[Value] | None) -> Ending:
        doubts, after = list[str](), state
        values = self._expand(node.words, state, doubts)
        for name, word in node.assignments:
            # An assignment's value is not cut at spaces, and its wildcards and braces are text.
            parts = [part._replace(quoted=True) for part in word]
            found = self._expand([[Part("text", "", True), *parts]], after, doubts)
            is_plain = len(found) == 1 and not any(
                part.kind == "choice" or ("~" in part.text and not part.quoted) for part in word
            )
            value = found[0] if is_plain else unknown()
            doubts += self._setting(name, value)
            self._spend(1, 0)
            after = after.having(name, value)
        redirections = self._redirect(node, state, doubts)
        if not values:
            # Without a command, the assignments are made before the redirections.
            doubts += ["it redirects no command"] if redirections else []
            self._list(node, Command("", (), node.text, "", redirections, next(iter(doubts), None)))
            return Ending({after: None}, {after: None})
        is_piped = all(pair == ("2>", "/dev/null") for pair in redirections)
        # A substitution shares the command's input, and could take the start off a name.
        words = (*node.words, *(word for _, word in (*node.assignments, *node.redirections)))
        if not is_piped or any(part.inner for word in words for part in word):
            given = None
        ending = self._command(node, values, state, given, doubts, redirections)
        # In sh, an assignment before one of the shell's own commands outlasts it.
        kept = {after: None} if values[0].text in (":", "set", "exit", "export") else {}
        return Ending(ending.succeeded | kept, ending.failed, ending.output if is_piped else None)

    def _command(
        self,
        node: Simple,
        values: list[Value],
        state: State,
        given: list[Value] | None,
        doubts: list[str],
        redirections: tuple[tuple[str, str], ...] | None = None,
    ) -> Ending:
        """`redirections` is None for a command that another one runs."""
        first, *arguments = values
        folder, program = posixpath.split(first.text)
        files, same = self._files, {state: None}
        if is_allowed := any(_fits(entry, values) for entry in self._allowed):
            used = Usage(usage(program, arguments, self._programs).kind)
            doubts += reach.of_any_program(arguments, state.cwd, files)
        else:
            used = usage(program, arguments, self._programs)
            if not first.exact:
                doubts.append("the name of its program is not known")
            elif folder and folder not in _SYSTEM_FOLDERS:
                doubts.append(f"{shown(first.text)} is not known to only read")
            doubts += (*used.doubts, *reach.doubts(used, state.cwd, files))
        for value in used.having("setting"):
            name, _, text = value.text.partition("=")
            doubts += self._setting(name, Value(text))
        if program == "[[" and arguments[-1:] != [Value("]]")]:
            doubts.append("`[[` has several tests")
        ending = Ending(same, same, reach.names_printed(used, given))
        if program != "cd":
            if any(reach.outside(Value("."), state.cwd, files)):
                doubts.append("it runs outside the project")
        elif redirections is None or folder or len(arguments) != 1 or arguments[0].text == "-":
            doubts.append("the folder that it changes to is not known")
        elif arguments[0].exact:
            # A shell first takes `..` as undoing the step before it, and then follows links.
            path = posixpath.join(state.cwd, arguments[0].text)
            doubts += reach.outside(Value(normal(path)), state.cwd, files)
            ways = (normal(path), path) if ".." in path.split("/") else (normal(path),)
            ending = Ending({State(way, state.variables): None for way in ways}, same)
        if program == "pwd" and not (arguments or is_allowed):
            ending = Ending(same, same, [Value(state.cwd)])
        scripts = used.having("shell")
        hides = used.hides or not first.exact or not all(script.exact for script in scripts)
        hides |= program == "!" or "=" in program  # After `time`, these are the shell's syntax.
        texts = tuple(value.text for value in arguments)
        doubt = next(iter(doubts), None)
        how = first.text.removesuffix(program), redirections is None, is_allowed
        command = Command(
            program, texts, node.text, used.kind, redirections or (), doubt, hides, *how
        )
        self._list(node, command)
        self._wrapped(node, used, state, given)
        return ending

    def _wrapped(self, node: Simple, used: Usage, state: State, given: list[Value] | None) -> None:
        self._depth += 3
        if self._depth > syntax.DEPTH_LIMIT:
            raise Unclear("the command has too many wrappers around one another")
        for words in used.commands:
            words = _filled(words, used, given)
            self._spend(1, sum(len(word.text) + 100 for word in words))
            self._command(node, words, state, None, [])
        if (scripts := used.having("shell")) and all(script.exact for script in scripts):
            line = " ".join(script.text for script in scripts)
            self._spend(1, len(line))
            # The new shell has none of the variables that this one has not exported.
            self.run(syntax.tree(line, self._depth, self.tokens), State(state.cwd))
        self._depth -= 3


def _fits(entry: list[str], values: list[Value]) -> bool:
    """An entry names a whole command, or with a last `*` its first words."""
    if entry[1:] and entry[-1] == "*":
        entry, values = entry[:-1], values[: len(entry) - 1]
    return values == [Value(word) for word in entry]


def _filled(words: list[Value], used: Usage, given: list[Value] | None) -> list[Value]:
    """The command with the names that `xargs` or `find` puts into it."""
    if used.entry.feeds is None:
        return words
    if used.entry.feeds == "found":
        names, marks = reach.names_found(used), ["{}"]
    else:
        names = [
            name._replace(split=not used.uses("-0 --null")) if name.wild else unknown(split=True)
            for name in given or [unknown()]
        ]
        marks = [value.text for value in used.having("placeholder")]
    filled = []
    for word in words:
        is_marked = any(mark in word.text for mark in marks)
        filled += names if [word.text] == marks else [unknown(word.text) if is_marked else word]
    # A later flag of `xargs` can cancel its placeholder, and then the names come last.
    is_appended = used.entry.feeds == "input" and (not marks or len(used.flags) > 1)
    return filled + names if is_appended else filled
