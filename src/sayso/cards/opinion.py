"""What a card says of the judge's opinion. The judge's own words are always marked as a model's."""

from typing import NamedTuple

from msgspec.structs import replace

from sayso.cards.status_words import Tone
from sayso.core.action import Action
from sayso.core.opinion import OBJECTS_FROM, Opinion
from sayso.core.reasons import ReasonCode
from sayso.core.text import one_line, percent

_AGREED = "For the reason that the judge gave."


class Told(NamedTuple):
    lead: str
    tone: Tone
    quote: str = ""
    """The words of the model or of its server, which may repeat the conversation."""
    source: str = ""

    @property
    def warns(self) -> bool:
        return self.tone != "quiet"


def told(action: Action, now: float) -> Told | None:
    if opinion := action.opinion:
        said = of_opinion(opinion)
        is_older = opinion.wrong is not None and (opinion.at or 0) < (action.asked_at or 0)
        if is_older and action.rule_code is ReasonCode.PREVIEW_CHANGED:
            return said._replace(lead=f"{said.lead} That was before the preview changed.")
        return said
    if action.opinion_due is None or action.purged:
        return None
    if now < action.opinion_due:
        return Told("The judge is reading it…", "quiet")
    return Told("The judge has not answered.", "warning")


def of_opinion(opinion: Opinion) -> Told:
    model, why = one_line(opinion.model, 80), opinion.why
    if opinion.wrong is None:
        source = f"From the reply of the model ({model})." if why else ""
        return Told(f"The judge gave no opinion. {opinion.error}", "warning", why, source)
    chance, source = f"{percent(opinion.wrong)} likely wrong", f"A model's opinion ({model})."
    if opinion.objects:
        return Told(f"The judge objects: {chance}.", "bad", why, source)
    if opinion.fails is not None and opinion.fails >= OBJECTS_FROM:
        lead = f"The judge expects it to fail: {percent(opinion.fails)} likely."
        return Told(lead, "warning", why, source)
    return Told(f"The judge does not object: {chance}.", "quiet", why, source)


def objection(action: Action) -> str | None:
    """The reason with which one key rejects the call."""
    return action.opinion.why or None if action.opinion and action.opinion.objects else None


def unquoted(action: Action) -> Action:
    """The action without the judge's words, for a channel that carries no conversation."""
    present, first = action.opinion, action.proposed_opinion
    if not (present or first):
        return action
    is_quoted = action.reason and action.reason == objection(action)
    return replace(
        action,
        opinion=present and replace(present, why=""),
        proposed_opinion=first and replace(first, why=""),
        reason=_AGREED if is_quoted else action.reason,
    )
