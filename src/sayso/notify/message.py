"""What a channel is given to send, and its words."""

from datetime import UTC, datetime

from msgspec import Struct
from msgspec.structs import replace

from sayso.cards.agreement import call_terms, gist
from sayso.cards.card import Card
from sayso.cards.contents import Item, Shortened, looked_up, origin, shortened
from sayso.cards.status_words import standing
from sayso.core.action import Action, Kind
from sayso.core.durations import spoken
from sayso.core.notices import NoticeType
from sayso.core.sentence import headline
from sayso.core.status import UNDECIDED, Status
from sayso.core.text import one_line, visible
from sayso.policy.model import Person

_LEADS = {
    NoticeType.WAITING: "Approval needed",
    NoticeType.ESCALATED: "Escalated",
    NoticeType.REASSIGNED: "Reassigned",
    NoticeType.EXPIRED: "Expired unanswered",
    NoticeType.STALE: "Approved but never run",
    NoticeType.UNKNOWN: "Outcome unknown",
    NoticeType.FINISHED: "Finished",
    NoticeType.BLOCKED: "Blocked after approval",
    NoticeType.REJECTION_LIMIT: "Rejection limit reached",
}
_SUBJECT_LIMIT = 200
_TEXT_ROOM = 20_000
_SAID_ROOM = 400
_CUT_AT = 400
_NAME_LIMIT = 60
_LOOK_UPS_SHOWN = 10
SHORTENED = "This was shortened. Open the action to read all of it."


class Message(Struct, frozen=True, kw_only=True):
    id: str
    """The id is the same on every try, so that a receiver can drop repeats."""
    type: NoticeType
    queue: str
    at: float
    """When it happened."""
    now: float
    to: dict[str, Person] = {}
    """The people that it is meant for, by name."""
    actions: tuple[Action, ...] = ()
    """The actions as they stand now. A digest has its first few, and an alert has none."""
    count: int = 1
    """How many actions it is about. A message about more than one is a digest."""
    waiting: int = 0
    """How many of its actions still wait for the decision that it asks for."""
    alert: str | None = None
    card: Card | None = None
    """The card of its one action. A digest and an alert have none."""
    inbox_url: str | None = None
    receipt: str | None = None
    reached: tuple[str, ...] = ()
    """The recipients that an earlier try reached."""
    brief: bool = False
    """The whole message was refused, so this one has only its subject, its state and its link."""

    def in_brief(self) -> "Message":
        return replace(self, card=None, brief=True)

    @property
    def action(self) -> Action | None:
        """Its one action, unless it is a digest or an alert."""
        return self.actions[0] if self.count == 1 and self.actions else None

    @property
    def link(self) -> str | None:
        return self.link_to(self.action) if self.action else self.inbox_url

    def link_to(self, action: Action) -> str | None:
        return self.inbox_url and f"{self.inbox_url}/actions/{action.id}"

    @property
    def lead(self) -> str:
        """A few words that say what kind of news it is. None of them comes from an agent."""
        action = self.action
        if self.type.asks and not self.waiting:
            if action is None:
                return "All settled"
            return "Moved" if action.queue != self.queue else standing(action, 0).word
        if action and self.type is NoticeType.WAITING:
            if action.status is Status.HANDED_OFF:
                return "Question" if action.kind is Kind.QUESTION else "For a person to do"
        elif action and self.type is NoticeType.FINISHED:
            return standing(action, 0).word
        return _LEADS.get(self.type, self.type.title())

    @property
    def headline(self) -> str:
        if self.action:
            return self.action.summary
        return self.alert or f"{self.count} actions in the queue {self.queue}"

    def short_headline(self, limit: int) -> str:
        return headline(self.action, limit) if self.action else one_line(self.headline, limit)

    @property
    def subject(self) -> str:
        return f"{self.lead}: {self.short_headline(_SUBJECT_LIMIT - len(self.lead) - 2)}".strip()

    @property
    def state(self) -> str:
        """Where things stand, in a sentence or two."""
        action = self.action
        if action is None:
            settled_some = self.type.asks and 0 < self.waiting < self.count
            return f"{self.waiting} of them still need a person." if settled_some else ""
        if action.queue != self.queue:
            return visible(f"It moved to the queue {action.queue}.")
        state = standing(action, 0).sentence
        if action.status in UNDECIDED and action.deadline is not None:
            at = datetime.fromtimestamp(action.deadline, UTC)
            left = spoken(action.deadline - self.now)
            state += f" It expires at {at:%H:%M} UTC on {at.day} {at:%b}, in {left}."
        return visible(state)

    @property
    def where(self) -> str:
        """How to get to the whole of it."""
        if self.link:
            return f"Open it: {self.link}"
        return f"See it with: sayso show {self.action.id}" if self.action else ""

    def details(self, room: int, most: int | None = None) -> Shortened:
        """The card in about `room` characters, followed by its origin and its conversation.

        `most` keeps only that many look-ups, and that many of the latest turns.
        """
        if self.card is None:
            return Shortened([], whole=self.action is None)
        card = self.card
        items, whole = shortened(card, room)
        # What follows informs a decision and is not what is decided, so it may be cut.
        found = [
            Item(f"Looked up, {one_line(name, _NAME_LIMIT)}", _cut(text), layout=layout)
            for name, text, _, layout, _ in looked_up(card)[:_LOOK_UPS_SHOWN]
        ]
        wanted = call_terms(card)
        said = [
            Item(turn.role.capitalize(), gist(turn.text, wanted, _SAID_ROOM, with_start=True)[0])
            for turn in card.conversation
            if turn.text.strip()
        ]
        if most is not None and max(len(found), len(said)) > most:
            found, said = found[:most], said[max(len(said) - most, 0) :]
            said.append(Item("Left out", "Open the action for more look-ups and conversation."))
        guidance = visible(card.guidance or "").strip()
        if len(guidance) > _CUT_AT:
            guidance = "Open the action to read it."
        rules = [Item("Guidance", guidance)] if guidance else []
        return Shortened([*items, *found, *origin(card), *said, *rules], whole)

    @property
    def text(self) -> str:
        """The whole message as plain text. A bar sets off each line of a longer value."""
        is_cut = self.action or self.brief
        lines = [self.subject if is_cut else visible(f"{self.lead}: {self.headline}")]
        lines += [*filter(None, (self.state, self.where)), ""]
        shown = self.details(_TEXT_ROOM)
        for name, value, *_ in shown.items:
            rows = value.split("\n")
            lines.append(
                f"{name}: {value}" if len(rows) == 1 else "\n  | ".join([f"{name}:", *rows])
            )
        if not shown.whole:
            lines += ["", SHORTENED]
        if self.count > 1 and not self.brief:
            for action in self.actions:
                lines += [f"- {headline(action)}", f"  {self.link_to(action) or action.id}"]
            if more := self.unlisted:
                lines.append(f"and {more} more")
        return "\n".join(lines).strip() + "\n"

    @property
    def unlisted(self) -> int:
        """How many actions a digest is about beyond those that it names."""
        return (self.waiting if self.type.asks else self.count) - len(self.actions)


def _cut(text: str) -> str:
    return text if len(text) <= _CUT_AT else text[:_CUT_AT] + "…"
