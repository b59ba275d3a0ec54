"""What a card offers. The service checks each decision again when it is made."""

from sayso.cards.card import Card, Offer
from sayso.core.action import Kind
from sayso.core.controls import Pause
from sayso.core.status import Status
from sayso.core.transitions import TRANSITIONS, Move


def offers_of(card: Card, pauses: list[Pause], reader: str | None, spot_check: bool) -> list[Offer]:
    """`reader` is the name of the person who asks. A channel has many readers, and gives None."""
    action, status = card.action, card.action.status
    moves = {move for move, targets in TRANSITIONS.items() if status in targets}
    is_call, is_question = action.kind is Kind.CALL, action.kind is Kind.QUESTION
    approvable = Move.APPROVE in moves and card.may_approve and action.intact
    # A voter may still edit, because an edit makes it another call and clears the votes.
    may_vote = approvable and all(vote.name != reader for vote in action.votes)
    completable = Move.COMPLETE in moves and card.may_approve
    staged_too = status is Status.STAGED and any(other.status is status for other in card.run)
    stoppable = Move.CANCEL in moves or status is Status.UNKNOWN
    possible = {
        Offer.APPROVE: may_vote,
        Offer.EDIT: approvable and action.arguments and not action.staged,
        Offer.PROMOTE_ALL: may_vote and staged_too,
        Offer.COMPLETE: completable and not is_question,
        Offer.ANSWER: completable and is_question,
        Offer.REJECT: Move.REJECT in moves,
        Offer.HAPPENED: Move.CONFIRM in moves,
        Offer.DID_NOT_HAPPEN: Move.DISMISS in moves,
        Offer.WAS_RIGHT: spot_check and card.may_approve,
        Offer.WAS_WRONG: spot_check,
        Offer.GRANT: may_vote and is_call and action.approvals_needed == 1,
        Offer.REASSIGN: Move.REASSIGN in moves,
        Offer.MOVE: Move.TRANSFER in moves and card.may_approve,
        Offer.EXTEND: Move.EXTEND in moves,
        Offer.CANCEL: Move.CANCEL in moves,
        Offer.PAUSE: stoppable and is_call and all(pause.by != reader for pause in pauses),
        Offer.LIFT: card.limit_reached and card.may_approve,
    }
    if action.awaits_requester:
        possible = {offer: possible[offer] for offer in (Offer.EXTEND, Offer.CANCEL, Offer.PAUSE)}
    return [offer for offer, holds in possible.items() if holds and card.may_decide]
