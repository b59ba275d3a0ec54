"""The functions with which a condition parses an argument. Each parser loads with its first use."""

from collections.abc import Callable
from contextvars import ContextVar
from functools import cached_property
from typing import TYPE_CHECKING, Any

from sayso.core.action import RunInfo
from sayso.core.errors import MissingExtra, Unclear
from sayso.core.sightings import Sightings
from sayso.policy.exact_numbers import for_cel
from sayso.policy.rulebook import ToolPolicy

if TYPE_CHECKING:
    from sayso.policy.paths import Files
    from sayso.policy.shell import CommandLine


class Scope:
    """What the functions know of one call, while one condition is evaluated."""

    def __init__(
        self, policy: ToolPolicy, run: RunInfo, seen: Sightings | None, *, may_ask: bool = False
    ) -> None:
        self._policy, self._run, self._seen, self._may_ask = policy, run, seen, may_ask
        self.cause: str | None = None
        """Why a function gave no answer."""

    @cached_property
    def files(self) -> "Files":
        from sayso.policy.paths import Files

        given = (self._run.metadata.get(name) for name in ("project", "cwd", "home"))
        project, cwd, home = (folder if isinstance(folder, str) else None for folder in given)
        return Files(project, cwd, home, self._seen, may_ask=self._may_ask)

    @property
    def unseen(self) -> tuple[str, ...]:
        return tuple(self.files.unseen) if "files" in vars(self) else ()

    def command_line(self, line: str, *, routine: bool = False) -> "CommandLine":
        """With `routine`, the tool's `routine_commands` count as reading."""
        from sayso.policy import shell

        policy = self._policy
        allowed = policy.routine_commands if routine else ()
        # A line has its commands even if nothing says where it runs.
        files = self.files if routine or self.files.cwd else None
        return shell.parse(line, files, shell.Programs(*policy.programs), allowed)

    def is_routine(self, line: str) -> bool:
        found = self.command_line(line, routine=True)
        if found.problem:
            raise Unclear(found.problem)
        return found.reads

    def commands(self, line: str) -> list[dict[str, Any]]:
        found = self.command_line(line)
        if found.problem or any(command.hides for command in found.commands):
            raise Unclear(found.problem or "the command runs a program that it does not name")
        return [
            {
                "program": command.program,
                "kind": command.kind,
                "args": list(command.arguments),
                "redirections": [{"operator": o, "target": t} for o, t in command.redirections],
                "reads": command.reads and bool(self.files.cwd),
            }
            for command in found.commands
        ]

    def within(self, path: str, folder: str) -> bool:
        return self.files.steps(path, folder) is not None

    def in_project(self, path: str, pattern: str = "") -> bool:
        paths = [path, self.files.start(path, pattern)] if pattern else [path]
        return all(self.within(each, self.files.project) for each in paths)

    def editable(self, path: str, folder: str | None = None) -> bool:
        steps = self.files.steps(path, self.files.project if folder is None else folder)
        # Hidden files say what git, editors and the agent run, and a HEAD makes a repository.
        return bool(steps) and not any(s[0] == "." or s.upper() == "HEAD" for s in steps or ())

    def is_secret(self, path: str) -> bool:
        return self.files.is_secret(self.files.absolute(path))

    def sql(self, text: str, dialect: str | None = None) -> list[dict[str, Any]]:
        try:
            from sayso.policy.sql import statements
        except ImportError:
            raise Unclear(str(MissingExtra.named("sql", "`sql`"))) from None
        return statements(text, dialect)

    def url_host(self, url: str) -> str:
        from sayso.policy import hosts

        return hosts.of_url(url)

    def email_host(self, address: str) -> str:
        from sayso.policy import hosts

        return hosts.of_email(address)


current: ContextVar[Scope | None] = ContextVar("sayso_scope")
SIGNATURES: dict[str, tuple[str, *tuple[int, ...]]] = {
    "is_routine": ("BOOL", 1),
    "commands": ("LIST", 1),
    "within": ("BOOL", 2),
    "in_project": ("BOOL", 1, 2),
    "editable": ("BOOL", 1, 2),
    "is_secret": ("BOOL", 1),
    "sql": ("LIST", 1, 2),
    "url_host": ("STRING", 1),
    "email_host": ("STRING", 1),
}
"""What each gives, and how many texts it may take."""


def _implementation(name: str) -> Callable[..., Any]:
    def call(*texts: str) -> Any:
        scope = current.get()
        assert scope
        try:
            return for_cel(getattr(scope, name)(*texts))
        except Unclear as error:
            scope.cause = str(error)
            raise

    return call


def extension() -> Any:
    from cel_expr_python import cel

    def overload(name: str, gives: str, count: int) -> Any:
        takes, impl = [cel.Type.STRING] * count, _implementation(name)
        return cel.Overload(f"{name} {count}", getattr(cel.Type, gives), takes, impl=impl)

    declared = [
        cel.FunctionDecl(name, [overload(name, gives, count) for count in counts])
        for name, (gives, *counts) in SIGNATURES.items()
    ]
    return cel.CelExtension("parsers", declared)
