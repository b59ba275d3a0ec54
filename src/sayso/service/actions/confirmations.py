"""The requester's answer, which an app passes on, and the links that let them give it directly."""

from hmac import compare_digest
from secrets import token_hex
from typing import Any

from msgspec import Struct

from sayso.core.accounts import Use
from sayso.core.action import Action, Basis
from sayso.core.confirmation import Confirmation, ConfirmationLink, confirmation_of
from sayso.core.errors import Conflict, Forbidden, NotFound, UsageError
from sayso.core.ids import checked_name, digest
from sayso.core.principal import Principal
from sayso.core.status import Code
from sayso.core.transitions import Move
from sayso.policy.rulebook import DAY
from sayso.requests.confirmations import Accept, CreateConfirmationLink, Decline, GetConfirmation
from sayso.service.accounts import credentials
from sayso.service.actions import edits, lifecycle, objections
from sayso.service.engine import records
from sayso.service.engine.commands import Handlers, command
from sayso.service.engine.context import CommandContext

_LINKS_KEPT = 16


class _Link(Struct, frozen=True):
    hash: str
    expires_at: float
    app: Principal


def _load(ctx: CommandContext, id: str, acting_for: str) -> Action:
    """One refusal serves every cause, so that it tells nothing of another's call."""
    checked_name("customer's id in `acting_for`", acting_for)
    action = lifecycle.load(ctx, id)
    if action.run.on_behalf_of != acting_for or not (action.approver or action.confirmed):
        raise Forbidden(f"{action.id} is not for {acting_for} to confirm.")
    return action


def _card(action: Action) -> Confirmation:
    card = confirmation_of(action)
    assert card, "a purge erases whom the run acts for"
    return card


def _require_waiting(action: Action) -> None:
    if not action.awaits_requester:
        state = _card(action).state.replace("_", " ")
        raise Conflict(f"{action.id} no longer waits for an answer: it is {state}.")


def get(ctx: CommandContext, request: GetConfirmation) -> Confirmation:
    return _card(_load(ctx, request.id, request.acting_for))


def answer(ctx: CommandContext, request: Accept | Decline) -> Confirmation:
    """The event's actor is the app. The customer is in its details, which can be erased."""
    action = _load(ctx, request.id, request.acting_for)
    if action.last_request == request.request_id:
        return _card(action)
    _require_waiting(action)
    if request.revision not in (None, action.revision):
        raise Conflict(f"{action.id} was changed after it was shown. Show it again.")
    details: dict[str, Any] = {"acting_for": request.acting_for}
    changes: dict[str, Any] = {"basis": Basis.REQUESTER, "decided_by": request.acting_for}
    changes |= {"decided_at": ctx.now, "last_request": request.request_id}
    if isinstance(request, Decline):
        reason = edits.clean(ctx, action, (request.reason or "").strip()) or None
        details["reason"] = changes["reason"] = reason
        move, code = Move.DECLINE, Code.TOOL_REJECTED
        # No rule may now run a smaller version unasked. The rejection limit is for reviews only.
        objections.note(ctx, action)
    elif not action.intact:
        raise Conflict(f"{action.id} was altered in the store, so it cannot be confirmed.")
    else:
        move, code = Move.ACCEPT, Code.APPROVED
        deadline = ctx.now + ctx.rules_for(action).stale_after
        if action.votes:
            changes |= {"basis": Basis.PERSON, "decided_by": action.votes[-1].name}
        elif action.opinion_due:
            code, deadline = Code.OPINION_PENDING, action.opinion_due
        changes |= {"confirmed": action.digest, "deadline": deadline}
    return _card(lifecycle.move(ctx, action, move, code, details=details, **changes))


def create_link(ctx: CommandContext, request: CreateConfirmationLink) -> ConfirmationLink:
    action = _load(ctx, request.id, request.acting_for)
    _require_waiting(action)
    if not 0 < request.seconds <= DAY:
        raise UsageError("A link to a confirmation can last up to a day.")
    server = ctx.inbox_url(ctx.rules_for(action))
    if server is None:
        raise UsageError("A link needs a server. Start `sayso serve`, or set `inbox_url`.")
    key, secret = records.CONFIRMATION_LINKS.key(action.id), f"{action.id}-{token_hex(20)}"
    link = _Link(digest(secret.encode()), ctx.now + request.seconds, ctx.caller)
    ctx.put(key, [*(ctx.get(key, list[_Link]) or ()), link][-_LINKS_KEPT:])
    ctx.note(action, "linked", {"acting_for": request.acting_for, "until": link.expires_at})
    return ConfirmationLink(f"{server}/confirm/{secret}", link.expires_at)


def _is_open(ctx: CommandContext, link: _Link) -> bool:
    token = link.app.token
    return link.expires_at > ctx.now and (not token or credentials.is_valid(ctx, Use.TOKEN, token))


def open_link(ctx: CommandContext, secret: str) -> tuple[Principal, GetConfirmation]:
    """The app that made a link, and the card that it leads to."""
    id, given = secret.partition("-")[0], digest(secret.encode(errors="replace"))
    action = ctx.action(id)
    if action and (requester := action.run.on_behalf_of):
        for link in ctx.get(records.CONFIRMATION_LINKS.key(action.id), list[_Link]) or ():
            if compare_digest(link.hash, given) and _is_open(ctx, link):
                return link.app, GetConfirmation(action.id, requester)
    raise NotFound("This link has expired, or is incomplete.")


HANDLERS: Handlers = {
    GetConfirmation: command(get),
    Accept: command(answer),
    Decline: command(answer),
    CreateConfirmationLink: command(create_link),
}
