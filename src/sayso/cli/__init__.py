"""The `sayso` command."""

import gc
import re
import sys
from collections.abc import Sequence
from importlib import import_module
from io import TextIOWrapper
from typing import Any

from sayso.cli.commands import COMMANDS, overview
from sayso.core.errors import SaysoError
from sayso.core.text import one_line, suggestion, visible

USAGE_STATUS = 2
_OBJECTS_PER_COLLECTION = 20_000
"""With Python's own 700, a late import or one large request sets off dozens of collections."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    name, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if name in ("--help", "-h", "help"):
        print(overview())
        return 0
    if name == "--version":
        from importlib.metadata import version

        print(f"sayso {version('sayso')}")
        return 0
    command = COMMANDS.get(name)
    if command is None:
        hint = suggestion(name, COMMANDS) or " `sayso --help` lists them."
        hint = " Options go after the command's name." if name.startswith("-") else hint
        complain(f"There is no command '{one_line(name, 40)}'.{hint}")
        return USAGE_STATUS
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        module, _, attribute = command.target.partition(":")
        if arguments is None:
            gc.disable()
        target = getattr(import_module(f"sayso.cli.{module}"), attribute)
        if arguments is None:
            # Modules last as long as the process, so searching them for garbage only costs time.
            gc.freeze()
            gc.set_threshold(_OBJECTS_PER_COLLECTION)
            gc.enable()
        return int(target(rest)) if command.raw else invoke(target, name, rest)
    except SaysoError as error:
        complain(str(error))
    except BaseException:
        if command.failure == 1:
            raise
        sys.excepthook(*sys.exc_info())
    return command.failure


def invoke(target: Any, name: str, arguments: Sequence[str]) -> int:
    """Run a function or a group. Click reports bad usage itself, and gives status 2."""
    from sayso.cli.parameters import command

    if re.search("[\ud800-\udfff]", "".join(arguments)):
        complain("The command line is not UTF-8.")
        return USAGE_STATUS
    try:
        command(target).main(arguments, f"sayso {name}", help_option_names=["-h", "--help"])
    except SystemExit as ended:
        return int(ended.code or 0)
    return 0


def complain(message: str) -> None:
    print(f"sayso: {visible(message)}", file=sys.stderr)
