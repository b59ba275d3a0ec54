"""`sayso token`."""

from datetime import datetime
from typing import Annotated

from sayso.cli import complain, options
from sayso.cli.parameters import Argument, Group, Option
from sayso.cli.screen import say, table
from sayso.core.accounts import id_in
from sayso.core.durations import seconds
from sayso.core.errors import UsageError
from sayso.core.principal import Role
from sayso.requests.protocol import Service
from sayso.requests.tokens import CreateToken, ListTokens, RevokeToken

app = Group("Create, list and revoke the tokens that reach a server.")
Holder = Annotated[str | None, Option(metavar="NAME")]


@app.command()
def create(
    agent: Holder = None,
    app: Annotated[
        str | None, Option(metavar="NAME", help="A backend that answers for customers.")
    ] = None,
    reviewer: Holder = None,
    auditor: Holder = None,
    admin: Holder = None,
    tenant: Annotated[
        str | None, Option(metavar="NAME", help="Confine an agent, app or reviewer to it.")
    ] = None,
    label: Annotated[str | None, Option(metavar="TEXT", help="What it is for.")] = None,
    expires: Annotated[str | None, Option(metavar="TIME", help="Such as 90d.")] = None,
    url: options.Url = None,
    token: options.Token = None,
    as_json: options.Json = False,
) -> None:
    """Print a new token, and nothing else. Only its hash is stored."""
    holders = {Role.AGENT: agent, Role.REVIEWER: reviewer, Role.AUDITOR: auditor, Role.ADMIN: admin}
    holders[Role.APP] = app
    given = [(name, role) for role, name in holders.items() if name is not None]
    if len(given) != 1:
        raise UsageError(
            "Say whose token it is: one of --agent, --app, --reviewer, --auditor, --admin."
        )
    request = CreateToken(*given[0], label, seconds(expires) if expires else None, tenant=tenant)
    issued = options.operator(url, token, create=True).ask(request)
    if issued.warning:
        complain(issued.warning)
    if as_json:
        options.print_json(issued)
    else:
        print(issued.secret)


@app.command("list")
@options.as_operator
def list_tokens(service: Service, as_json: options.Json = False) -> None:
    """List the tokens that work."""
    tokens = service.ask(ListTokens())
    if as_json:
        options.print_json(tokens)
    elif not tokens:
        say("There are no tokens. `sayso token create --agent NAME` makes one.")
    else:
        table(
            ["id", "role", "name", "created", "expires", "label"],
            (
                (
                    t.id,
                    t.role,
                    of_tenant(t.name, t.tenant),
                    day(t.created_at),
                    day(t.expires_at),
                    t.label or "",
                )
                for t in tokens
            ),
        )


@app.command()
@options.as_operator
def revoke(
    service: Service, id: Annotated[str, Argument(help="Its id, or the token itself.")]
) -> None:
    """End a token now."""
    revoked = service.ask(RevokeToken(id_in(id)))
    say(f"Revoked {revoked.id}, a token of the {revoked.role} {revoked.name}.")


def of_tenant(name: str, tenant: str | None) -> str:
    return f"{name} ({tenant})" if tenant else name


def day(at: float | None) -> str:
    return "never" if at is None else f"{datetime.fromtimestamp(at):%Y-%m-%d}"
