"""`sayso user`."""

import sys
from typing import Annotated

import typer
from msgspec import UNSET

from sayso.cli import options
from sayso.cli.screen import say, table
from sayso.cli.serve import DEFAULT_PORT
from sayso.cli.token import day
from sayso.connect import is_server
from sayso.core.accounts import Account
from sayso.core.errors import NotFound, UsageError
from sayso.core.principal import Role
from sayso.core.text import one_line
from sayso.requests import accounts
from sayso.requests.protocol import Service

app = options.group("Invite and manage the people who sign in.")
Name = Annotated[str, typer.Argument(help="As policies name them.")]
Queues = Annotated[
    list[str] | None,
    typer.Option("--queue", metavar="NAME", help="Limit a reviewer to it. May be repeated."),
]
Email = Annotated[str | None, typer.Option(metavar="ADDRESS", help="For single sign-on.")]
PublicUrl = Annotated[
    str | None,
    typer.Option(metavar="URL", envvar="SAYSO_PUBLIC_URL", help="The server that the link is for."),
]
_ROLE = typer.Option(metavar="ROLE", help="reviewer, auditor or admin.")


@app.command()
def add(
    name: Name,
    role: Annotated[Role, _ROLE] = Role.REVIEWER,
    queues: Queues = None,
    email: Email = None,
    public_url: PublicUrl = None,
    url: options.Url = None,
    token: options.Token = None,
) -> None:
    """Add a person, and print their invitation link."""
    service = options.operator(url, token, create=True)
    service.ask(accounts.AddAccount(name, role, tuple(queues) if queues else None, email))
    _print_link(service, name, public_url)


@app.command()
@options.as_operator
def link(service: Service, name: Name, public_url: PublicUrl = None) -> None:
    """Print a one-time link to sign in and choose a password. Earlier links stop working."""
    _print_link(service, name, public_url)


def _print_link(service: Service, name: str, public_url: str | None) -> None:
    issued = service.ask(accounts.CreateLink(name))
    remote = service.url if is_server(service.url) else None
    server = public_url or remote or issued.server or f"http://127.0.0.1:{DEFAULT_PORT}"
    print(f"For {one_line(name)}. It works once, within a week:", file=sys.stderr)
    say(server.rstrip("/") + issued.path)


@app.command("list")
@options.as_operator
def list_people(service: Service, as_json: options.Json = False) -> None:
    """List everyone."""
    people = service.ask(accounts.ListAccounts())
    if as_json:
        options.print_json(people)
    elif people:
        _show(people)
    else:
        say("Nobody has an account. `sayso user add NAME` invites someone.")


def _show(people: list[Account]) -> None:
    def queues(person: Account) -> str:
        if person.role is not Role.REVIEWER:
            return "all"
        return "as the policy says" if person.queues is None else ", ".join(person.queues)

    table(
        ["name", "role", "e-mail", "signed in", "queues"],
        ((p.name, p.role, p.email or "", day(p.signed_in_at), queues(p)) for p in people),
    )


@app.command()
@options.as_operator
def change(
    service: Service,
    name: Name,
    role: Annotated[Role | None, _ROLE] = None,
    queues: Queues = None,
    by_policy: Annotated[
        bool, typer.Option("--by-policy", help="Let the policy say which queues they review.")
    ] = False,
    email: Email = None,
) -> None:
    """Change a person's role, queues or address."""
    if queues and by_policy:
        raise UsageError("Give --queue or --by-policy, not both.")
    request = accounts.ChangeAccount(
        name,
        role or UNSET,
        tuple(queues) if queues else None if by_policy else UNSET,
        UNSET if email is None else email or None,
    )
    _show([service.ask(request)])


@app.command("sign-out")
@options.as_operator
def sign_out(service: Service, name: Name) -> None:
    """End all of a person's sessions and links."""
    service.ask(accounts.EndSessions(name))
    say(f"{name} is signed out everywhere.")


@app.command()
@options.as_operator
def remove(service: Service, name: Name) -> None:
    """Remove a person, with their sessions, tokens and grants. The audit log keeps their name."""
    if not service.ask(accounts.RemoveAccount(name)):
        raise NotFound(f"Nobody is called '{one_line(name, 60)}'. `sayso user list` shows who is.")
    say(f"Removed {name}.")
