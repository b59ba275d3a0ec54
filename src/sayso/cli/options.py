"""The options that commands share, and the service that they lead to."""

import getpass
import json
import os
import sys
from collections.abc import Iterable
from typing import Annotated, Any

import msgspec
import typer

from sayso.connect import connect, is_server, resolve
from sayso.core.ids import checked_name
from sayso.core.principal import Principal, Role
from sayso.core.text import visible
from sayso.requests.protocol import Service
from sayso.review.reviewer import Reviewer

Url = Annotated[
    str | None,
    typer.Option(
        "--url",
        metavar="URL",
        help="A SQLite path, postgresql://… or a server's https://… "
        "[default: SAYSO_URL, else sayso.db]",
    ),
]
Token = Annotated[
    str | None,
    typer.Option("--token", metavar="TOKEN", help="For a server. [default: SAYSO_TOKEN]"),
]
As = Annotated[
    str | None,
    typer.Option(
        "--as",
        metavar="NAME",
        help="Who is acting. [default: the token's owner, else SAYSO_REVIEWER, else your login]",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
ActionId = Annotated[str, typer.Argument(metavar="ID")]
Agent = Annotated[str | None, typer.Option("--agent", metavar="NAME", help="One agent.")]
Tool = Annotated[str | None, typer.Option("--tool", metavar="NAME", help="One tool.")]
Queue = Annotated[str | None, typer.Option("--queue", metavar="NAME", help="One queue.")]
RunId = Annotated[str | None, typer.Option("--run", metavar="ID", help="One run.")]
Reason = Annotated[str | None, typer.Option("--reason", metavar="TEXT", help="Why.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
GateTarget = Annotated[
    str, typer.Argument(metavar="MODULE:GATE", help="Such as app:gate or /path/app.py:gate.")
]


def group(help: str) -> typer.Typer:
    """For a command with subcommands."""
    app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None)
    app.callback(help=help)(lambda: None)
    return app


def person(url: str | None, token: str | None, name: str | None = None) -> str:
    """The name under which a command acts."""
    if name is None and is_server(resolve(url)):
        from sayso.requests.actions import WhoAmI

        return connect(url, Principal("", Role.REVIEWER), token=token).ask(WhoAmI()).name
    return checked_name("reviewer's name", _own_name() if name is None else name)


def _own_name() -> str:
    try:
        return os.environ.get("SAYSO_REVIEWER") or getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"uid-{os.getuid()}"


def reviewer(url: str | None, token: str | None, name: str | None = None) -> Reviewer:
    """One who decides. Queues say what they may decide. No database is created."""
    return Reviewer(person(url, token, name), url=url, token=token)


def operator(
    url: str | None, token: str | None, name: str | None = None, *, create: bool = False
) -> Service:
    """For reading and administering: all of a database, or all that a token allows."""
    named = "" if name is None and is_server(resolve(url)) else person(url, token, name)
    caller = Principal(named, Role.ADMIN, direct=True)
    return connect(url, caller, token=token, create=create)


def print_json(value: Any) -> None:
    print(_as_json(value, indent=2))


def print_json_list(values: Iterable[Any]) -> None:
    """One item to a line, as they come."""
    lead = "["
    for value in values:
        print(lead, _as_json(value), sep="\n", end="")
        lead = ","
    print("[]" if lead == "[" else "\n]")


def _as_json(value: Any, indent: int | None = None) -> str:
    """ASCII only, so that nothing in it can act on a terminal."""
    return json.dumps(msgspec.to_builtins(value), indent=indent)


def print_file(text: str) -> None:
    """Exactly as it is, unless a terminal would get it."""
    print(visible(text) if sys.stdout.isatty() else text, end="" if text.endswith("\n") else "\n")
