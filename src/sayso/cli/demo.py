"""`sayso demo`."""

import logging
import os
import sys
import tempfile
import time
import webbrowser
from contextlib import ExitStack, suppress
from functools import partial
from typing import Annotated

from sayso import Gate, Outcome, Reviewer, Status
from sayso.cards.contents import judge_item, looked_up
from sayso.cards.opinion import of_opinion
from sayso.cards.status_words import standing
from sayso.cli import dialogue
from sayso.cli.card import TONES
from sayso.cli.parameters import Option
from sayso.cli.screen import drop_typed_ahead, field, heading, interactive, paragraph, say
from sayso.cli.work import stop_on_sigterm
from sayso.connect import connect
from sayso.core.principal import SYSTEM, Role
from sayso.demo.ledger import Ledger
from sayso.demo.story import Review, Speaker, Story, scripted_review
from sayso.demo.tools import support_gate
from sayso.requests.audit import VerifyLog
from sayso.service.local import LocalService

_REVIEWER = "support-lead"
_BEAT = 0.36
_tell = partial(field, margin=13)


def demo(
    terminal: Annotated[
        bool, Option("--terminal", help="Review here, and not in the inbox.")
    ] = False,
    scripted: Annotated[
        bool, Option("--scripted", help="Play the reviewer too, as without a terminal.")
    ] = False,
    browser: Annotated[bool, Option(help="Open the inbox in your browser.")] = True,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free one.")] = 0,
) -> None:
    """Watch a scripted support agent ask for approval, and be its reviewer.

    It needs no model and no API key. Its files are in a temporary folder, and go when it ends.
    """
    scripted = scripted or not interactive()
    # The story says what is waiting, so the gate's own notices would only repeat it.
    logging.getLogger("sayso").setLevel(logging.ERROR)
    stop_on_sigterm()
    say(("sayso demo", "bold"))
    role = "The reviewer is scripted too." if scripted else "You are its reviewer."
    paragraph(
        "A scripted support agent: no model, no API key. The gate, the audit log and the shop's "
        f"ledger are real. {role}",
        "dim",
    )
    with ExitStack() as stack, suppress(dialogue.Quit, EOFError, KeyboardInterrupt):
        folder = stack.enter_context(
            tempfile.TemporaryDirectory(prefix="sayso-demo-", ignore_cleanup_errors=True)
        )
        ledger = Ledger(os.path.join(folder, "ledger.db"))
        gate = support_gate(os.path.join(folder, "sayso.db"), ledger)
        service = connect(gate.url, SYSTEM)
        assert isinstance(service, LocalService)
        reviewer, inbox = Reviewer(_REVIEWER, url=gate.url), None
        if scripted:
            review = scripted_review(gate, reviewer)
        elif terminal:
            review = _in_terminal(gate, reviewer)
        else:
            review = inbox = Inbox(gate, service, stack, port, browser=browser)
        # The story runs faster for the inbox, whose user waits for a card and does not read along.
        beat = 0 if not interactive() else _BEAT / 3 if inbox else _BEAT
        Story(gate, ledger, Narrator(beat, reviewer), review).play()
        _conclude(ledger, service)
        if inbox:
            say()
            say("The inbox stays open, with the history and the audit log. Ctrl-C ends the demo.")
            while True:
                time.sleep(60)
    say()


class Narrator:
    def __init__(self, beat: float, reviewer: Reviewer) -> None:
        self._beat, self._reviewer = beat, reviewer
        self._waited: set[str] = set()

    def hear(self, speaker: Speaker, text: str) -> None:
        time.sleep(self._beat)
        if speaker == "Customer":
            say()
        _tell(speaker, text, "bold" if speaker == "Customer" else "")

    def see(self, outcome: Outcome) -> None:
        time.sleep(self._beat)
        action = outcome.action
        _, tone, sentence = standing(action, action.created_at)
        if action.id in self._waited:
            _tell("", sentence, TONES[tone])
        elif outcome.status is Status.SUCCEEDED:
            remark = "read-only" if action.read_only else action.rule
            _tell("runs", f"{action.summary} ({remark})", "dim")
        elif outcome.settled:
            _tell("tries", f"{action.summary}. {action.error or sentence}", "red")
        else:
            self._waited.add(action.id)
            verb = "asks" if action.status is Status.PENDING else "hands off"
            _tell(verb, action.summary, "yellow")
            card = self._reviewer.card(action.id)
            for item in looked_up(card):
                _tell("", f"{item.label}: {item.text}")
            _tell("", action.rule, "dim")
            if opinion := card.action.opinion:
                _tell("judge", judge_item(of_opinion(opinion)).text, "red")

    def explain(self, text: str) -> None:
        time.sleep(self._beat)
        _tell("", text, "cyan")


def _in_terminal(gate: Gate, reviewer: Reviewer) -> Review:
    def review(outcome: Outcome) -> Outcome:
        while True:
            drop_typed_ahead()
            decided = dialogue.decide(reviewer, outcome.id)
            outcome = gate.resume(outcome.id, wait=0)
            # An edit that the tool's own check refuses comes back as a new revision.
            if outcome.settled or outcome.action.revision == decided.revision:
                say()
                return outcome

    return review


class Inbox:
    """A review in the inbox. Its link is shown only once there is something to decide."""

    def __init__(
        self, gate: Gate, service: LocalService, stack: ExitStack, port: int, *, browser: bool
    ) -> None:
        from sayso.server.launch import serving
        from sayso.server.site import Site
        from sayso.service.accounts.sign_in import link_for

        self._gate, self._browser = gate, browser
        server = stack.enter_context(serving(Site(service), port=port))
        self._link: str | None = server.url + link_for(service, _REVIEWER, Role.ADMIN)

    def __call__(self, outcome: Outcome) -> Outcome:
        if self._link:
            say()
            say(("The agent is waiting for you.", "bold"), " Approve, edit or reject in the inbox:")
            say("  ", (self._link, "cyan"))
            say(("The link works once. No browser here? Run `sayso demo --terminal`.", "dim"))
            say()
            if self._browser and _has_desktop():
                webbrowser.open(self._link)
            self._link = None
        else:
            _tell("", "Waiting for you in the inbox…", "dim")
        return self._gate.resume(outcome.id)


def _has_desktop() -> bool:
    """Without a desktop, `webbrowser` would take over the terminal with a text browser."""
    named = any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")))
    return named or sys.platform in ("darwin", "win32")


def _conclude(ledger: Ledger, service: LocalService) -> None:
    heading("What really happened", "bold")
    entries = "\n".join(f"{entry['what']} ({entry['by']})" for entry in ledger.entries())
    _tell("Ledger", entries or "Nothing changed.")
    log = service.ask(VerifyLog())
    verdict = log.problems[0] if log.problems else "The hash chains verify."
    _tell("Audit", f"{log.events} events of {log.actions} calls. {verdict}")
    heading("Gate a tool of your own", "bold")
    say('  gate = Gate("support")')
    say()
    say(('  @gate.tool(tier="approve", human_only_if="args.amount > 500")', "cyan"))
    say("  def issue_refund(order_id: str, amount: float) -> str: ...")
    say()
    say("Then decide with `sayso review`, or in the inbox with `sayso serve`.")
