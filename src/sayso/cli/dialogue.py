"""Put one action before a person at a terminal, and carry out what they choose."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from sayso.cli import edits
from sayso.cli.card import print_card, print_conversation, report
from sayso.cli.screen import Piece, ask, confirm, drop_typed_ahead, say
from sayso.core.action import Action, Kind
from sayso.core.errors import Conflict, Forbidden, UsageError
from sayso.core.status import NEEDS_PERSON, Status
from sayso.requests.actions import Card
from sayso.requests.signals import SpotCheck
from sayso.review.reviewer import Reviewer

Step = Callable[[], Action | None]
"""Returns the decided action, the card's own if there is no more to say, or None to ask again."""


class Choice(NamedTuple):
    key: str
    words: str
    step: Step


class Quit(Exception):
    """The person has had enough."""


def decide(reviewer: Reviewer, id: str) -> Action:
    """Returns the action as it was decided or, if it was skipped, as it was shown."""
    with suppress(ImportError):
        import readline  # noqa: F401 - gives `input` line editing
    card = reviewer.card(id)
    while True:
        signals = print_card(reviewer.service, card)
        if card.action.status not in NEEDS_PERSON and not signals.spot_check:
            return card.action
        try:
            return Dialogue(reviewer, card).hold()
        except Conflict as error:
            say((str(error), "red"))
        card = reviewer.card(id)
        if card.action.status not in NEEDS_PERSON:
            return card.action
        drop_typed_ahead()


class Dialogue:
    """Every decision is bound to the revision on the card."""

    def __init__(self, reviewer: Reviewer, card: Card) -> None:
        self.reviewer, self.card, self.action = reviewer, card, card.action
        self.id, self.revision = card.action.id, card.action.revision

    def hold(self) -> Action:
        choices = self._choices()
        while True:
            menu: list[Piece] = []
            for key, words, _ in choices:
                menu += [(f"[{key}]", "bold"), f" {words}  "]
            say()
            say(*menu)
            answer = ask("> ").lower()
            chosen = [c for c in choices if answer in (c.key, c.words, c.words.split()[0])]
            if len(chosen) != 1:
                say(("Type one of the letters, then Enter.", "dim"))
                continue
            try:
                if decided := chosen[0].step():
                    if decided is not self.action:
                        report(decided)
                    return decided
            except (UsageError, Forbidden) as error:
                say((str(error), "red"))

    def _choices(self) -> list[Choice]:
        card, status = self.card, self.action.status
        choices = []
        if not card.may_decide:
            say((f"{self.reviewer.name} is not a reviewer of this queue. See --as.", "yellow"))
        elif status not in NEEDS_PERSON:
            say(("Spot check: this ran by itself. Should it have?", "yellow"))
            choices += [
                Choice("y", "right", lambda: self._judge(right=True)),
                Choice("n", "wrong", lambda: self._judge(right=False)),
            ]
        elif status is Status.UNKNOWN:
            choices += [
                Choice("y", "it took effect", lambda: self._resolve(happened=True)),
                Choice("n", "it did not", lambda: self._resolve(happened=False)),
            ]
        else:
            if card.may_approve:
                choices += self._ways_to_agree()
            else:
                say(("This run acts on your behalf, so someone else must approve.", "yellow"))
            choices.append(Choice("r", "reject", self._reject))
        if card.conversation:
            choices.append(Choice("c", "conversation", self._conversation))
        return [*choices, Choice("s", "skip", lambda: self.action), Choice("q", "quit", _quit)]

    def _ways_to_agree(self) -> list[Choice]:
        action = self.action
        if action.kind is Kind.QUESTION:
            return [Choice("a", "answer", self._answer)]
        if action.status is Status.HANDED_OFF:
            return [Choice("d", "done by hand", self._complete)]
        choices = [Choice("a", "approve", self._approve)]
        if action.preview:
            if others := sum(other.status is Status.STAGED for other in self.card.run):
                choices.append(Choice("p", f"promote all {others + 1}", self._promote))
        elif action.arguments:
            words = "edit or strike steps" if action.kind is Kind.PLAN else "edit"
            choices.append(Choice("e", words, self._edit))
        return choices

    def _approve(self) -> Action:
        return self.reviewer.approve(self.id, revision=self.revision)

    def _edit(self) -> Action | None:
        edit = edits.from_prompts(self.card)
        if not edit:
            say(("Nothing was changed.", "dim"))
            return None
        edit.show(self.action)
        if not confirm("Approve with these changes?"):
            return None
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
            # The options are numbers themselves.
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
        ids = sorted([self.id, *(a.id for a in self.card.run if a.status is Status.STAGED)])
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
