"""Create, list and revoke tokens."""

from sayso.accounts import credentials, people
from sayso.accounts.model import Account, Credential, Issued, Use
from sayso.core.errors import Conflict, NotFound
from sayso.core.ids import checked_name, key_of
from sayso.core.principal import Principal, Role
from sayso.core.text import one_line
from sayso.desk.cases.accounts import add
from sayso.desk.local import commits
from sayso.desk.requests.tokens import CreateToken, ListTokens, RevokeToken
from sayso.desk.work import Work


@commits(CreateToken, guess=False)
def create_token(work: Work, request: CreateToken) -> Issued:
    name, role, by = request.name, request.role, work.caller.name
    holder: Account | Principal
    if role is Role.AGENT:
        holder = Principal(checked_name("agent name", name), role)
    else:
        holder = people.find(work.unit, name) or add(work, people.new(name, role, work.now))
        if not people.covers(holder, role):
            raise Conflict(
                f"{holder.name} has the {holder.role} role, so cannot hold a token with the "
                f"{role} role. `sayso user change` changes a role."
            )
    label = checked_name("token's label", request.label) if request.label else None
    id = key_of(by, request.request_id, name, role)[:16]
    issued = credentials.issue(
        work.unit,
        Use.TOKEN,
        holder,
        work.now,
        by=by,
        role=role,
        lasts=request.seconds,
        label=label,
        id=id,
    )
    work.audit("token_created", token=id, name=holder.name, role=role)
    return issued


@commits(ListTokens, guess=False)
def list_tokens(work: Work, request: ListTokens) -> list[Credential]:
    return credentials.valid(work.unit, Use.TOKEN, work.now)


@commits(RevokeToken, guess=False)
def revoke_token(work: Work, request: RevokeToken) -> Credential:
    token = credentials.find(work.unit, Use.TOKEN, request.id)
    if token is None:
        raise NotFound(
            f"There is no token '{one_line(request.id, 20)}'. `sayso token list` shows the ids."
        )
    if token.revoked_at is None:
        token = credentials.revoke(work.unit, token, work.now)
        work.audit("token_revoked", token=token.id, name=token.name, role=token.role)
    return token
