"""`sayso user`."""

import sys
from typing import Annotated

from msgspec import UNSET

from sayso.cli import complain, options
from sayso.cli.card import moment
from sayso.cli.parameters import Argument, Group, Option
from sayso.cli.screen import say, table
from sayso.cli.serve import DEFAULT_PORT
from sayso.cli.token import day, of_tenant
from sayso.connect import is_server
from sayso.core.durations import seconds
from sayso.core.errors import NotFound, UsageError
from sayso.core.principal import Role
from sayso.core.text import one_line
from sayso.requests import accounts
from sayso.requests.accounts import Member
from sayso.requests.protocol import Service

app = Group("Invite and manage the people who sign in.")
Name = Annotated[str, Argument(help="As policies name them.")]
Queues = Annotated[
    list[str] | None,
    Option("--queue", metavar="NAME", help="Limit a reviewer to it. May be repeated."),
]
Email = Annotated[str | None, Option(metavar="ADDRESS", help="For mail and single sign-on.")]
Slack = Annotated[str | None, Option(metavar="ID", help="Their member id in Slack.")]
SsoId = Annotated[
    str | None, Option(metavar="ID", help="Entra's object id, or a provider's subject.")
]
Groups = Annotated[
    list[str] | None,
    Option("--group", metavar="NAME", help="Put them in it. May be repeated."),
]
PublicUrl = Annotated[
    str | None,
    Option(metavar="URL", envvar="SAYSO_PUBLIC_URL", help="The server that the link is for."),
]
_ROLE = Option(metavar="ROLE", help="reviewer, auditor or admin.")


@app.command()
def add(
    name: Name,
    role: Annotated[Role, _ROLE] = Role.REVIEWER,
    tenant: Annotated[str | None, Option(metavar="NAME", help="Confine a reviewer to it.")] = None,
    queues: Queues = None,
    groups: Groups = None,
    email: Email = None,
    slack: Slack = None,
    sso_id: SsoId = None,
    public_url: PublicUrl = None,
    url: options.Url = None,
    token: options.Token = None,
) -> None:
    """Add a person, and print their invitation link."""
    service = options.operator(url, token, create=True)
    limited, joined = tuple(queues) if queues else None, tuple(filter(None, groups or ()))
    service.ask(
        accounts.AddAccount(
            name, role, limited, email, slack=slack, groups=joined, tenant=tenant, sso_id=sso_id
        )
    )
    _warn(_listed(service, name))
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
    """List everyone who has an account, or whom a policy names."""
    if as_json:
        options.print_json(service.ask(accounts.ListAccounts()))
    elif people := service.ask(accounts.ListPeople()):
        _show(people)
    else:
        say("Nobody has an account. `sayso user add NAME` invites someone.")


def _listed(service: Service, name: str) -> list[Member]:
    everyone = service.ask(accounts.ListPeople())
    return [person for person in everyone if person.name.casefold() == name.casefold()]


def _show(people: list[Member]) -> None:
    def row(person: Member) -> tuple[str, ...]:
        account, away = person.account, person.absence
        queues = ", ".join((account and account.queues) or person.queues)
        return (
            of_tenant(person.name, account.tenant if account else None),
            account.role if account else "no account",
            person.email or "",
            day(account.signed_in_at if account else None),
            "all" if account and account.role is not Role.REVIEWER else queues,
            ", ".join(person.groups),
            f"{away.stand_in}, until {day(away.until)}" if away else "",
        )

    table(["name", "role", "e-mail", "signed in", "queues", "groups", "stand-in"], map(row, people))
    _warn(people)


def _warn(people: list[Member]) -> None:
    for person in people:
        for warning in person.warnings:
            complain(warning)


@app.command()
@options.as_operator
def change(
    service: Service,
    name: Name,
    role: Annotated[Role | None, _ROLE] = None,
    queues: Queues = None,
    by_policy: Annotated[
        bool, Option("--by-policy", help="Let the policy say which queues they review.")
    ] = False,
    groups: Groups = None,
    email: Email = None,
    slack: Slack = None,
    sso_id: SsoId = None,
) -> None:
    """Change a person's role, queues, groups or addresses. An empty group or address clears it."""
    if queues and by_policy:
        raise UsageError("Give --queue or --by-policy, not both.")
    request = accounts.ChangeAccount(
        name,
        role or UNSET,
        tuple(queues) if queues else None if by_policy else UNSET,
        UNSET if email is None else email or None,
        UNSET if slack is None else slack or None,
        tuple(filter(None, groups)) if groups else UNSET,
        UNSET if sso_id is None else sso_id or None,
    )
    _show(_listed(service, service.ask(request).name))


@app.command()
@options.as_operator
def away(
    service: Service,
    name: Name,
    stand_in: Annotated[str, Option(metavar="NAME", help="Who takes their place.")],
    length: Annotated[str, Option("--for", metavar="LENGTH", help="Such as 14d.")],
) -> None:
    """Let someone else be told of a person's calls, and decide them, for a time."""
    absence = service.ask(accounts.SetAway(stand_in, service.now() + seconds(length), name))
    assert absence
    say(f"{absence.stand_in} stands in for {absence.name} until {moment(absence.until)}.")


@app.command()
@options.as_operator
def back(service: Service, name: Name) -> None:
    """End a person's absence now."""
    service.ask(accounts.SetAway(name=name))
    say(f"Nobody stands in for {name}.")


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
    _warn(_listed(service, name))
