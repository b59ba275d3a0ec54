"""`sayso review`."""

import threading
import time
from contextlib import suppress
from typing import Annotated

from sayso.cli import dialogue, options
from sayso.cli.card import print_card, print_commands
from sayso.cli.parameters import Argument, Option
from sayso.cli.screen import drop_typed_ahead, heading, interactive, say
from sayso.core.action import Action
from sayso.core.errors import StoreUnavailable
from sayso.core.status import UNDECIDED, Status
from sayso.requests.actions import ListActions
from sayso.requests.signals import ListSpotChecks
from sayso.review.reviewer import Reviewer

_LOOK_AHEAD = 100
_SLOW_POLL = 5.0
_BREATHER = 0.1


@options.as_reviewer
def review(
    reviewer: Reviewer,
    id: Annotated[str | None, Argument(metavar="[ID]", help="Only this action.")] = None,
    queue: options.Queue = None,
    wait: Annotated[bool, Option(help="Wait for more when nothing is left.")] = True,
) -> None:
    """Decide what is waiting, most urgent first.

    Without a terminal it prints each action with the commands that decide it, and decides nothing.
    """
    if not interactive():
        return _print_waiting(reviewer, id, queue)
    with suppress(dialogue.Quit, EOFError, KeyboardInterrupt):
        if id is None:
            _review_all(reviewer, queue, wait)
        else:
            dialogue.decide(reviewer, id)
    return say()


def _review_all(reviewer: Reviewer, queue: str | None, wait: bool) -> None:
    # An action that was skipped comes back only if its revision or status changes.
    seen: set[tuple[str, int, Status]] = set()
    changed, told = threading.Event(), ""

    def listener(_: str | None) -> None:
        changed.set()

    def is_new(action: Action) -> bool:
        if action.status in UNDECIDED and reviewer.name in (v.name for v in action.votes):
            return False
        return (action.id, action.revision, action.status) not in seen

    reviewer.service.watch(None, listener)
    try:
        while True:
            changed.clear()
            try:
                waiting = reviewer.pending(queue=queue, limit=len(seen) + _LOOK_AHEAD)
                seen.update((a.id, a.revision, a.status) for a in waiting if not is_new(a))
                fresh = list(filter(is_new, waiting))
                if fresh := fresh or list(filter(is_new, _spot_checks(reviewer, queue))):
                    if seen or told:
                        drop_typed_ahead()
                    count = f"{_LOOK_AHEAD}+" if len(fresh) >= _LOOK_AHEAD else len(fresh)
                    heading(f"── {count} to review ──", "dim")
                    action = dialogue.decide(reviewer, fresh[0].id)
                    seen.add((action.id, action.revision, action.status))
                    told = ""
                    continue
                news = _nothing_left(reviewer, queue, passed=len(waiting))
            except StoreUnavailable as error:
                if not wait:
                    raise
                news = str(error)
            if not wait:
                return say(news)
            if news != told:
                say()
                say(told := news, (" Watching for more; Ctrl-C quits.", "dim"))
            changed.wait(_SLOW_POLL)
            time.sleep(_BREATHER)
    finally:
        reviewer.service.unwatch(None, listener)


def _nothing_left(reviewer: Reviewer, queue: str | None, passed: int = 0) -> str:
    """It mentions what waits for others, since a person's login is often not their policy name."""
    said = f"Nothing needs {reviewer.name} now."
    if passed:
        return f"{said} {passed} that you passed still wait."
    for other in reviewer.matching(ListActions(queue=queue, order="urgent"), 1):
        return (
            f"{said} Something waits in the queue '{other.queue}', for other reviewers. See --as."
        )
    return said


def _spot_checks(reviewer: Reviewer, queue: str | None) -> list[Action]:
    drawn = reviewer.service.ask(ListSpotChecks(limit=_LOOK_AHEAD))
    return [action for action in drawn if queue in (None, action.queue)]


def _print_waiting(reviewer: Reviewer, id: str | None, queue: str | None) -> None:
    ids = [id] if id else [a.id for a in reviewer.pending(queue=queue, limit=_LOOK_AHEAD)]
    if not ids:
        say(_nothing_left(reviewer, queue))
    for card in map(reviewer.card, ids):
        print_card(reviewer.service, card)
        print_commands(reviewer, card)
    if len(ids) == _LOOK_AHEAD:
        say(f"\nThese are the {_LOOK_AHEAD} most urgent. `sayso list` has the rest.")
