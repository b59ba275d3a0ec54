"""Put one action before a person at a terminal, and carry out what they choose."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from sayso.cards.card import Card, Offer
from sayso.cards.opinion import objection
from sayso.cli import edits
from sayso.cli.card import print_card, print_commands, print_conversation, report
from sayso.cli.screen import Piece, ask, confirm, drop_typed_ahead, say
from sayso.core.action import Action, Kind
from sayso.core.errors import Conflict, Forbidden, UsageError
from sayso.core.status import NEEDS_PERSON, Status
from sayso.requests.actions import GetAction
from sayso.requests.signals import SpotCheck
from sayso.review.reviewer import Reviewer


class Choice(NamedTuple):
    key: str
    words: str
    carry_out: Callable[[], Action | None]
    """It returns the decided action, or None to ask again. The card's own action means move on."""


class Quit(Exception):
    """The person chose to stop reviewing."""


def decide(reviewer: Reviewer, id: str) -> Action:
    """Ask until the action is decided or skipped. It is shown again if it changes meanwhile."""
    with suppress(ImportError):
        import readline  # noqa: F401 - gives `input` line editing
    card = reviewer.card(id)
    while True:
        print_card(reviewer.service, card)
        try:
            return Dialogue(reviewer, card).hold()
        except Conflict as error:
            say((str(error), "red"))
        card = reviewer.card(id)
        if card.action.status not in NEEDS_PERSON or card.action.awaits_requester:
            return card.action
        drop_typed_ahead()


class Dialogue:
    """The prompts for one card. Decisions name its revision, so they fail if it has changed."""

    def __init__(self, reviewer: Reviewer, card: Card) -> None:
        self.reviewer, self.card, self.action = reviewer, card, card.action
        self.id, self.revision = card.action.id, card.action.revision
        self._unused: edits.TypedEdit | None = None

    def hold(self) -> Action:
        choices = self._offered()
        if not choices:
            print_commands(self.reviewer, self.card)
            return self.action
        if Offer.WAS_WRONG in self.card.offers:
            say(("Spot check: this ran by itself. Should it have?", "yellow"))
        if Offer.REJECT in self.card.offers and (reason := objection(self.action)):
            reject = partial(self.reviewer.reject, self.id, reason, revision=self.revision)
            choices.append(Choice("o", "object as the judge does", reject))
        if self.card.conversation:
            choices.append(Choice("c", "conversation", self._conversation))
        choices += [Choice("s", "skip", lambda: self.action), Choice("q", "quit", _quit)]
        while True:
            menu: list[Piece] = []
            for key, words, _ in choices:
                menu += [(f"[{key}]", "bold"), f" {words}  "]
            say()
            say(*menu)
            answer = ask("> ").lower()
            if answer not in ("s", "skip", "q", "quit"):
                self._catch_up()
            chosen = [c for c in choices if answer in (c.key, c.words, c.words.split()[0])]
            if len(chosen) != 1:
                say(("Type one of the letters, then Enter.", "dim"))
                continue
            try:
                if decided := chosen[0].carry_out():
                    if decided is not self.action:
                        report(decided)
                    return decided
            except (UsageError, Forbidden) as error:
                say((str(error), "red"))

    def _catch_up(self) -> None:
        """A terminal cannot update the card, so an objection that came since shows it again."""
        if self.action.opinion_due is not None:
            latest = self.reviewer.service.ask(GetAction(self.id)).opinion
            if latest and latest.objects:
                raise Conflict("The judge has objected meanwhile. Read the card again.")

    def _offered(self) -> list[Choice]:
        edit = "edit or strike steps" if self.action.kind is Kind.PLAN else "edit"
        choices = {
            Offer.APPROVE: Choice("a", "approve", self._approve),
            Offer.EDIT: Choice("e", edit, self._edit),
            Offer.PROMOTE_ALL: Choice("p", f"promote all {len(self._staged())}", self._promote),
            Offer.COMPLETE: Choice("d", "done by hand", self._complete),
            Offer.ANSWER: Choice("a", "answer", self._answer),
            Offer.REJECT: Choice("r", "reject", self._reject),
            Offer.HAPPENED: Choice("y", "it took effect", lambda: self._resolve(happened=True)),
            Offer.DID_NOT_HAPPEN: Choice("n", "it did not", lambda: self._resolve(happened=False)),
            Offer.WAS_RIGHT: Choice("y", "right", lambda: self._judge(right=True)),
            Offer.WAS_WRONG: Choice("n", "wrong", lambda: self._judge(right=False)),
        }
        return [choices[offer] for offer in self.card.offers if offer in choices]

    def _staged(self) -> list[str]:
        return sorted([self.id, *(a.id for a in self.card.run if a.status is Status.STAGED)])

    def _approve(self) -> Action:
        return self.reviewer.approve(self.id, revision=self.revision)

    def _edit(self) -> Action | None:
        edit = edits.from_prompts(self.card, self._unused)
        self._unused = None
        if not edit:
            say(("Nothing was changed.", "dim"))
            return None
        edit.show(self.action)
        if not confirm("Approve with these changes?"):
            return None
        self._unused = edit
        return edit.approve(self.reviewer, self.id, self.revision)

    def _reject(self) -> Action:
        reason = ask("Why? The agent reads this: ")
        return self.reviewer.reject(self.id, reason, revision=self.revision)

    def _complete(self) -> Action:
        result = ask("What did you do? The agent reads this: ")
        return self.reviewer.complete(self.id, result or None, revision=self.revision)

    def _answer(self) -> Action:
        options = self.action.arguments.get("options", ())
        answer = ask("The option's number: " if options else "Your answer: ")
        numbered = {str(number): option for number, option in enumerate(options, 1)}
        if answer in numbered and answer in options and numbered[answer] != answer:
            # What was typed is one option's number and another option's text.
            meant = confirm(
                f"Option {answer} is '{numbered[answer]}'. Answer that, not '{answer}'?"
            )
            numbered = numbered if meant else {}
        return self.reviewer.complete(self.id, numbered.get(answer, answer), revision=self.revision)

    def _resolve(self, *, happened: bool) -> Action:
        found = ask("What did you find? (optional): ") or None
        return self.reviewer.resolve(
            self.id, happened=happened, result=found if happened else None, reason=found
        )

    def _judge(self, *, right: bool) -> Action:
        reason = None if right else ask("What was wrong? ") or None
        self.reviewer.service.ask(SpotCheck(self.id, right, reason))
        say(("Recorded.", "green"))
        return self.action

    def _promote(self) -> Action | None:
        ids = self._staged()
        if not agrees_to_promote(self.reviewer, ids):
            return None
        for action in self.reviewer.promote(ids):
            report(action)
        return self.action

    def _conversation(self) -> None:
        print_conversation(self.card.conversation, whole=True)


def agrees_to_promote(reviewer: Reviewer, ids: list[str]) -> bool:
    for id in ids:
        print_card(reviewer.service, reviewer.card(id))
    return confirm(f"Take these {len(ids)} live, in order?")


def _quit() -> None:
    raise Quit
