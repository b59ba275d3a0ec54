"""Calling again is resuming: find the action that a proposal repeats."""

from collections.abc import Sequence
from itertools import takewhile
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from sayso.core.action import Action, Basis, Marks
from sayso.core.arguments import canonical
from sayso.core.as_sent import noticed
from sayso.core.ids import alias, digest
from sayso.core.reasons import Reason, ReasonCode
from sayso.core.status import FINAL, Code, Status
from sayso.core.tools import ToolSpec
from sayso.policy.evaluate import Facts
from sayso.requests.calls import GUESSED_TURN, Call
from sayso.service.actions import lifecycle
from sayso.service.engine import records
from sayso.service.engine.context import CommandContext

if TYPE_CHECKING:
    from sayso.service.engine.keyring import Keyring

_TWINS_SEARCHED = 200


class Attempt(Struct, frozen=True, array_like=True, omit_defaults=True):
    """One call id under which a tool was asked for with given arguments."""

    call_id: str
    turn: str
    action: str
    erased: bool = False
    """Its call id has been replaced by the alias."""


class AttemptLog:
    """All the times that a run asked for one tool with the same arguments.

    They are filed under the arguments both as given and as validated. The first still matches after
    a deploy changes a default, and the second matches a call that spells a default out.
    """

    def __init__(
        self,
        ctx: CommandContext,
        run_key: str,
        tool: str,
        *forms: Any,
        keyring: "Keyring | None" = None,
    ) -> None:
        """With a `keyring`, nobody can try guesses at a secret against the names of the records."""
        self._ctx = ctx
        salt = f"{ctx.controls.salt} {tool} ".encode()
        self._filed: dict[str, list[Attempt]] = {}
        self.all: list[Attempt] = []
        for form in forms:
            if form is not None:
                name = digest(salt + canonical(form))
                # What was filed before the store had a key is still found.
                for one in (name, keyring.digest(name)) if keyring else (name,):
                    key = records.ATTEMPTS.key(run_key, one[:24])
                    found = ctx.get(key, list[Attempt], rare=True) or []
                    self.all += found
                self._filed[key] = found

    def replayed(self, call_id: str, turn: str) -> str | None:
        """The action that this call replays. If either turn is unknown, the call id is enough."""
        for attempt in reversed(self.all):
            if attempt.call_id == (alias(call_id) if attempt.erased else call_id) and (
                turn == attempt.turn or not (_is_known(turn) and _is_known(attempt.turn))
            ):
                return attempt.action
        return None

    def earlier(self) -> list[Action]:
        """The twins since the last one that a later call can safely repeat, newest first."""
        twins = []
        for id in sorted({attempt.action for attempt in self.all}, reverse=True)[:_TWINS_SEARCHED]:
            if twin := lifecycle.find(self._ctx, id):
                twins.append(twin)
                alone = twin.turn is None or not twin.twins
                if twin.status is Status.SUCCEEDED and twin.delivered and alone:
                    break
        return twins

    def joinable(self, twins: list[Action], call: Call) -> list[Action]:
        """The twins whose end the model has not heard, which this call may repeat. Oldest first.

        Equal calls in one turn are both meant, and so is a call that a running twin makes.
        """
        apart = {*call.inside, *(a.action for a in self.all if call.turn and a.turn == call.turn)}
        unheard = (
            t for t in reversed(twins) if t.retryable or not (t.status in FINAL and t.delivered)
        )
        return [twin for twin in unheard if twin.id not in apart]

    def add(self, *attempts: Attempt) -> None:
        for key, filed in self._filed.items():
            self._ctx.put(key, [*filed, *attempts])


def _is_known(turn: str) -> bool:
    return bool(turn) and not turn.startswith(GUESSED_TURN)


def sends_the_same(twin: Action, marks: Marks, tool: ToolSpec) -> bool:
    """False if only one of the two spells out a default, and the tool could tell."""
    forms = (twin.as_sent, twin.proposed_as_sent) if twin.edited else (twin.as_sent,)
    own = noticed(marks, tool.omissions)
    return any(form is None or noticed(form, tool.omissions) == own for form in forms)


def doubt_from_look_alike(twin: Action) -> Reason:
    """It may be a retry of that call or another call, which only a person can say."""
    text = f"The agent has not heard the end of a call that differs only in defaults ({twin.id})."
    return Reason(ReasonCode.REPEATED_CALL, text)


def add_doubts(facts: Facts, twins: Sequence[Action]) -> None:
    """Why the same call may not simply run again."""
    if facts.policy.confirms:
        # Someone who changes their mind is asked again, and needs no staff for that.
        twins = [twin for twin in twins if not _was_not_confirmed(twin)]
    if facts.policy.parses:
        # Whether a failure counts depends on what is run, and must not hide an older doubt.
        recent = takewhile(lambda twin: twin.status is not Status.SUCCEEDED, twins)
        failure = _doubt([twin for twin in recent if twin.code is Code.TOOL_MAY_HAVE_RUN])
        facts.failure = Reason(ReasonCode.REPEATED_CALL, failure) if failure else None
        twins = [twin for twin in twins if twin.code is not Code.TOOL_MAY_HAVE_RUN]
    if doubt := _doubt(twins):
        facts.doubts += (Reason(ReasonCode.REPEATED_CALL, doubt),)


def _was_not_confirmed(twin: Action) -> bool:
    is_declined = (twin.status, twin.basis) == (Status.REJECTED, Basis.REQUESTER)
    return (is_declined or twin.went_unanswered) and not twin.votes


def _doubt(twins: Sequence[Action]) -> str | None:
    for twin in twins:
        if twin.code is Code.TOOL_MAY_HAVE_RUN:
            return f"The same call failed before and may have taken effect ({twin.id})."
        if twin.status is Status.REJECTED:
            # A rule goes to every channel, and the judge's words do not.
            is_own = twin.reason and not (twin.opinion and twin.opinion.why == twin.reason)
            reason = f" Reason: {twin.reason}" if is_own else ""
            return f"{twin.decided_by} rejected the same call before ({twin.id}).{reason}"
        if twin.edited:
            return f"{twin.decided_by} edited the same call before, to: {twin.summary} ({twin.id})."
        if twin.code is Code.APPROVAL_TIMEOUT:
            return f"The same call was put to a person before, and expired ({twin.id})."
        if twin.status is Status.SUCCEEDED:
            break
    return None
