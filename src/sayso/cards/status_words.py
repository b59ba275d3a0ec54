"""Where an action stands, and what an audit event says, in a reviewer's words."""

import re
from typing import Literal, NamedTuple

from sayso.core.action import Action, Basis, Kind, StepCall
from sayso.core.events import LoggedEvent
from sayso.core.plans import progress_of
from sayso.core.sentence import spoken_value
from sayso.core.status import FINAL, NEEDS_PERSON, UNDECIDED, Code, Status
from sayso.core.text import label

Tone = Literal["waiting", "good", "warning", "bad", "quiet"]
# A waiting agent or a worker claims an approval within moments, so a longer delay is worth a word.
_PICKUP_SECONDS = 10
_RETURNED = (Code.SUCCEEDED, Code.SUCCEEDED_WITH_EDITS)
_ERROR = re.compile(r'\s*+(\w{0,40}error\s*+:|\{\s*+"error"\s*+:\s*+(true|"[^"]|\{\s*+"))', re.I)


class Standing(NamedTuple):
    word: str
    tone: Tone
    sentence: str


_STANDINGS: dict[Code | Status, tuple[str, Tone, str]] = {
    Status.PENDING: ("Waiting", "waiting", "It waits for a decision."),
    Status.STAGED: ("Staged", "waiting", "It ran against a staging target. Nothing is live yet."),
    Status.HANDED_OFF: ("Hand-off", "waiting", "Only a person may do this. sayso never runs it."),
    Code.QUESTION_PENDING: ("Question", "waiting", "The agent waits for an answer."),
    Status.APPROVED: ("Approved", "good", "{allowed} It has not started yet."),
    Code.OPINION_PENDING: (
        "With the judge",
        "waiting",
        "It waits for the judge. Then it runs by itself, or goes to a person.",
    ),
    Status.RUNNING: ("Running", "good", "{allowed} It is running."),
    Status.UNKNOWN: (
        "Outcome unknown",
        "warning",
        "It started, and nobody knows how it ended. Check whether it took effect.",
    ),
    Status.SUCCEEDED: ("Done", "good", "{allowed} It ran."),
    Code.COMPLETED_BY_PERSON: ("Done by hand", "good", "{by} did it by hand."),
    Code.ANSWERED: ("Answered", "good", "{by} answered it."),
    Code.CONFIRMED_BY_PERSON: ("Done", "good", "{resolver} confirmed that it took effect."),
    Status.FAILED: ("Failed", "bad", "{allowed} It failed, and nothing happened."),
    Code.TOOL_MAY_HAVE_RUN: ("Failed", "bad", "{allowed} It failed, and may have taken effect."),
    Code.STAGING_FAILED: ("Failed", "bad", "It could not be staged. Nothing went live."),
    Status.REJECTED: ("Rejected", "bad", "{by} rejected it."),
    Status.CANCELLED: ("Cancelled", "quiet", "{by} cancelled it."),
    Status.EXPIRED: ("Expired", "quiet", "Nobody decided in time, so it did not run."),
    Code.APPROVAL_STALE: ("Expired", "warning", "{allowed} Nothing ran it in time."),
    Status.BLOCKED: ("Blocked", "bad", "It was stopped before it ran."),
    **{
        code: ("Blocked", "bad", f"{{allowed}} It did not run, because {cause}.")
        for code, cause in {
            Code.TARGET_CHANGED: "its target may no longer be as the preview showed it",
            Code.EARLIER_CALL_FAILED: "an earlier staged change did not go live",
            Code.TOOL_CHANGED: "the tool has changed since",
            Code.POLICY_CHANGED: "the rules have been tightened since",
            Code.ARGUMENTS_CHANGED: "its arguments were altered in the store",
        }.items()
    },
    Status.INVALID: ("Invalid", "quiet", "It was refused before anyone was asked."),
}
# A plan's status is that of its approval. What was done is told by its steps.
_APPROVED_PLANS: dict[Code, tuple[str, Tone, str]] = {
    Code.PLAN_APPROVED: ("Approved", "good", "{allowed} Each step may run once, in order."),
    Code.PLAN_COMPLETED: ("Ended", "quiet", "{allowed} The agent reached its last step."),
    Code.APPROVAL_STALE: ("Expired", "warning", "{allowed} The approval has lapsed."),
}
_ALLOWED = {
    Basis.PLAN: "{people} approved it as a step of a plan.",
    Basis.GRANT: "{people} allowed it in advance.",
}
_EVENTS = {
    "proposed": "proposed it",
    "staged": "staged it",
    "voted": "approved it, and more approvals were needed",
    "approved": "approved it",
    "rejected": "rejected it",
    "accepted": "confirmed it",
    "declined": "declined it",
    "linked": "made a link to confirm it",
    "completed": "completed it",
    "cancelled": "cancelled it",
    "expired": "let it expire",
    "escalated": "escalated it",
    "reassigned": "reassigned it",
    "moved": "moved it",
    "extended": "extended its deadline",
    "judged": "asked the judge about it",
    "cleared": "let it run",
    "referred": "sent it to a person",
    "blocked": "blocked it",
    "claimed": "started it",
    "retries_ended": "withdrew it from further tries",
    "succeeded": "finished it",
    "failed": "reported that it failed",
    "lost": "lost track of it",
    "confirmed": "confirmed that it took effect",
    "dismissed": "found that it did not take effect",
    "joined": "asked for it again",
    "stalled": "could not carry the run on",
    "passed_over": "left it to another release",
    "lifted": "lifted the rejection limit",
    "suspended": "suspended its run",
    "reported": "reported on it late",
    "paused": "set a pause",
    "restored": "restored a backup",
    "key_reset": "gave up a lost key",
    "unpaused": "ended a pause",
    "granted": "gave a grant",
    "grant_revoked": "revoked a grant",
    "spot_passed": "checked it afterwards, and found it right",
    "spot_failed": "checked it afterwards, and found it wrong",
    "policy_applied": "applied a policy",
    "link_created": "made a sign-in link",
    "password_set": "set a password",
    "token_created": "made a token",
    "token_revoked": "revoked a token",
    "absence_set": "named a stand-in",
    "absence_ended": "ended an absence",
    "account_added": "added an account",
    "account_changed": "changed an account",
    "account_suspended": "suspended an account",
    "account_removed": "removed an account",
}


def unclaimed(action: Action, now: float) -> bool:
    """Whether it was approved a while ago and no process has started it."""
    return overdue(action, now) and not action.builds_on


def overdue(action: Action, now: float) -> bool:
    """The same, also of a call that may be waiting for the staged change that it builds on."""
    return action.code is Code.APPROVED and now - action.allowed_at >= _PICKUP_SECONDS


def reads_as_error(result: object) -> bool:
    """A guess at how tools report a failure without raising. It may change only what is shown."""
    if isinstance(result, dict):
        return any(result.get(name) for name in ("error", "isError", "is_error"))
    return isinstance(result, str) and bool(_ERROR.match(result))


def returned_error(action: Action) -> bool:
    return action.code in _RETURNED and reads_as_error(action.result)


def standing(action: Action, now: float) -> Standing:
    word, tone, sentence = _STANDINGS.get(action.code) or _STANDINGS[action.status]
    if action.kind is Kind.PLAN:
        word, tone, sentence = _APPROVED_PLANS.get(action.code, (word, tone, sentence))
        word, tone = _of_steps(action) or ("Plan" if action.status in UNDECIDED else word, tone)
        if action.step_calls and (action.has_begun or action.status in FINAL):
            sentence += f" {progress_of(action)}"
    elif action.awaits_requester:
        word, tone, sentence = "With the requester", "quiet", "It waits for {requester} to confirm."
    elif action.went_unanswered:
        sentence = "{requester} did not confirm it in time, so it did not run."
    elif (action.status, action.basis) == (Status.REJECTED, Basis.REQUESTER):
        word, tone, sentence = "Declined", "quiet", "{requester} declined it."
    elif unclaimed(action, now):
        word, tone, sentence = "Not picked up", "warning", "{allowed} Nothing has started it yet."
    elif action.status is Status.PENDING and action.refused_edit:
        word = "Edit refused"
    elif action.found_wrong_by:
        word, tone, sentence = "Found wrong", "bad", sentence + " {checker} found it wrong."
    elif returned_error(action):
        word, tone = "Returned an error", "warning"
        sentence = "{allowed} It ran, and its result reads as an error."
    elif action.staged and action.code is Code.APPROVED:
        word, tone = "Approved to go live", "quiet"
        sentence = "{allowed} It goes live in its turn, if its target is as the preview showed it."
    elif action.staging and action.status is Status.RUNNING:
        word, tone, sentence = "Staging", "quiet", "It is running against a staging target."
    if action.status in UNDECIDED and action.votes and not action.approver:
        sentence += f" It has {len(action.votes)} of {action.approvals_needed} approvals."
    names = {"by": action.decided_by, "resolver": action.resolved_by, "allowed": _allowed(action)}
    names["requester"] = _requester(action)
    return Standing(word, tone, sentence.format(**names, checker=action.found_wrong_by))


def _of_steps(plan: Action) -> tuple[str, Tone] | None:
    """The word for a plan that has begun."""
    statuses = {call.status for call in plan.step_calls}
    called = {status for status in statuses if status}
    if not called:
        return None
    erred = any(call.returned_error for call in plan.step_calls)
    if statuses == {Status.SUCCEEDED} and plan.code is Code.PLAN_COMPLETED:
        return ("Returned an error", "warning") if erred else ("Done", "good")
    if called & NEEDS_PERSON:
        return "Held up", "warning"
    went_wrong = erred or bool(called & FINAL - {Status.SUCCEEDED})
    if plan.status is Status.APPROVED or called - FINAL:
        return "Under way", "warning" if went_wrong else "good"
    if Status.SUCCEEDED in called:
        return "Partly done", "bad" if went_wrong else "warning"
    return "Failed" if Status.FAILED in called else "Not done", "bad"


def of_step(call: StepCall) -> tuple[str, Tone]:
    if call.code is None or call.status is None:
        return "Not called", "quiet"
    if call.returned_error:
        return "Returned an error", "warning"
    return (_STANDINGS.get(call.code) or _STANDINGS[call.status])[:2]


def _requester(action: Action) -> str:
    return action.run.on_behalf_of or "The requester"


def _allowed(action: Action) -> str:
    confirmed = f"{_requester(action)} confirmed it."
    if action.basis is Basis.REQUESTER:
        return confirmed
    if action.basis is Basis.PERSON:
        approved = f"{action.approvers} approved it{' with edits' if action.edited else ''}."
        return f"{approved} {confirmed}" if action.confirmed else approved
    sentence = _ALLOWED.get(action.basis) if action.basis else None
    return sentence.format(people=action.approvers) if sentence else "It needed no decision."


def happening(logged: LoggedEvent) -> str:
    """What the event's actor did: the words that follow their name."""
    event, details = logged.event, logged.details or {}
    words = _EVENTS.get(event.type) or label(event.type).lower()
    if event.type in ("approved", "voted") and "arguments" in details:
        return f"edited and {words}"
    if "acting_for" in details:
        return f"{words} for {details['acting_for']}"
    if event.type in ("escalated", "reassigned", "moved") and details.get("to"):
        return f"{words} to {spoken_value(details['to'])}"
    if event.type == "signed_out" and details.get("name", event.actor) != event.actor:
        return "signed someone else out"
    return words
