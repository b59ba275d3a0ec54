"""The commands of a shell's command line, and whether each of them only reads. Nothing is run."""

from collections.abc import Sequence

from msgspec import Struct

from sayso.core.errors import Unclear
from sayso.policy.paths import Files
from sayso.policy.shell import syntax
from sayso.policy.shell.programs import Programs
from sayso.policy.shell.walk import Command, State, Walk

__all__ = ["Command", "CommandLine", "Programs", "parse"]


class CommandLine(Struct, frozen=True):
    commands: tuple[Command, ...] = ()
    """In the order in which they start. A wrapper comes before the command that it runs."""
    problem: str | None = None
    """Why the line could not be read. Then it has no commands. It quotes none of the line."""

    @property
    def reads(self) -> bool:
        return self.problem is None and all(command.reads for command in self.commands)


def parse(
    line: str,
    files: Files | None = None,
    programs: Programs | None = None,
    allowed: Sequence[str] = (),
) -> CommandLine:
    """`allowed` are commands that count as reading, such as "npm test" or "pytest *".

    Without `files`, only a relative path can lie inside the project.
    """
    files = files or Files("/…")
    walk = Walk(programs or Programs(), files, allowed)
    try:
        walk.run(
            syntax.tree(line, 0, walk.tokens), State(files.absolute(files.cwd or files.project))
        )
    except Unclear as error:
        return CommandLine(problem=str(error))
    except RecursionError:
        return CommandLine(problem="the command nests too deeply")
    return CommandLine(tuple(walk.commands.values()))
