"""The options that commands share, and the service that they lead to."""

import getpass
import json
import os
import sys
from collections.abc import Callable, Iterable
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Annotated, Any

import msgspec

from sayso.cli.parameters import Argument, Option
from sayso.connect import connect, is_server, resolve
from sayso.core.ids import checked_name
from sayso.core.principal import Principal, Role
from sayso.core.text import visible
from sayso.requests.protocol import Service
from sayso.review.reviewer import Reviewer

Command = Callable[..., None]
Url = Annotated[
    str | None,
    Option(
        "--url",
        metavar="URL",
        help="A SQLite path, postgresql://… or a server's https://… "
        "[default: SAYSO_URL, else sayso.db]",
    ),
]
Token = Annotated[
    str | None,
    Option("--token", metavar="TOKEN", help="For a server. [default: SAYSO_TOKEN]"),
]
As = Annotated[
    str | None,
    Option(
        "--as",
        metavar="NAME",
        help="Who is acting. [default: the token's owner, else SAYSO_REVIEWER, else your login]",
    ),
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
ActionId = Annotated[str, Argument(metavar="ID")]
Agent = Annotated[str | None, Option("--agent", metavar="NAME", help="One agent.")]
Tool = Annotated[str | None, Option("--tool", metavar="NAME", help="One tool.")]
Queue = Annotated[str | None, Option("--queue", metavar="NAME", help="One queue.")]
Tenant = Annotated[str | None, Option("--tenant", metavar="NAME", help="One tenant.")]
RunId = Annotated[str | None, Option("--run", metavar="ID", help="One run.")]
Since = Annotated[
    str | None,
    Option(metavar="WHEN", help="From this date or time, such as 2027-01-31T14:30. UTC."),
]
Until = Annotated[str | None, Option(metavar="WHEN", help="Through this date, or up to this time.")]
Reason = Annotated[str | None, Option("--reason", metavar="TEXT", help="Why.")]
Yes = Annotated[bool, Option("--yes", "-y", help="Do not ask first.")]
Days = Annotated[int | None, Option(min=1, max=36500, metavar="N", help="Only the last N days.")]


def person(url: str | None, token: str | None, name: str | None = None) -> str:
    """Find the name under which a command acts. On a server, the token says whose it is."""
    if name is None and is_server(resolve(url)):
        from sayso.requests.actions import WhoAmI

        return connect(url, Principal("", Role.REVIEWER), token=token).ask(WhoAmI()).name
    return checked_name("reviewer's name", _own_name() if name is None else name)


def _own_name() -> str:
    try:
        return os.environ.get("SAYSO_REVIEWER") or getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return f"uid-{os.getuid()}"


def reviewer(url: str | None, token: str | None, name: str | None) -> Reviewer:
    """Connect as a person who decides, and whom the policy's queues limit."""
    return Reviewer(person(url, token, name), url=url, token=token)


def operator(
    url: str | None,
    token: str | None,
    name: str | None = None,
    *,
    create: bool = False,
    upgrade: bool = True,
) -> Service:
    """Connect to read or administer. Only a server limits this, by the role of the token."""
    named = "" if name is None and is_server(resolve(url)) else person(url, token, name)
    caller = Principal(named, Role.ADMIN, direct=True)
    return connect(url, caller, token=token, create=create, upgrade=upgrade)


def _connected(connect: Callable[..., object], **shared: object) -> Callable[[Command], Command]:
    """A decorator that adds the `shared` options to a command, and connects with their values.

    The command gets the connection as its first argument. Options are read from signatures.
    """

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**given: Any) -> None:
            command(connect(**{name: given.pop(name) for name in shared}), **given)

        _, *own = signature(command).parameters.values()
        added = (
            Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=option)
            for name, option in shared.items()
        )
        run.__signature__ = Signature([*own, *added])  # type: ignore[attr-defined]
        return run

    return decorate


as_reviewer = _connected(reviewer, url=Url, token=Token, name=As)
as_operator = _connected(operator, url=Url, token=Token)
as_named_operator = _connected(operator, url=Url, token=Token, name=As)


def print_json(value: Any) -> None:
    print(_as_json(value, indent=2))


def print_json_list(values: Iterable[Any]) -> None:
    """Print each item as it comes, so that a long list is never held in memory."""
    lead = "["
    for value in values:
        print(lead, _as_json(value), sep="\n", end="")
        lead = ","
    print("[]" if lead == "[" else "\n]")


def _as_json(value: Any, indent: int | None = None) -> str:
    """The JSON is all ASCII, so that nothing in it can act on a terminal."""
    return json.dumps(msgspec.to_builtins(value), indent=indent)


def print_file(text: str) -> None:
    """A pipe gets the exact text. In a terminal, control characters are spelt out."""
    print(visible(text) if sys.stdout.isatty() else text, end="" if text.endswith("\n") else "\n")
