"""What a model is told for each code: what happened, whether it ran, and what to do next."""

from msgspec import json

from sayso.core.action import Action, Basis, Kind
from sayso.core.arguments import changes
from sayso.core.as_sent import only_defaults, sent
from sayso.core.plans import progress_of
from sayso.core.results import as_text
from sayso.core.status import Code, Status

USER_MESSAGES = {
    Code.REJECTION_LIMIT: (
        "I can't go ahead with this: a reviewer has declined it. "
        "A member of the team will need to take it from here."
    ),
    Code.OPEN_LIMIT: (
        "I can't go on for now: too many of my requests are still open. "
        "A member of the team will need to look at them first."
    ),
}

_NOT_RUN = "{tool} did not run."
_TEMPLATES = {
    Code.APPROVAL_PENDING: (
        "{tool} is waiting for a person's approval (action {id}) and has not run. Do not call it "
        "again and do not say that it is done; you will get the result.{holding}"
    ),
    Code.STAGED: (
        "{tool} ran against a staging copy and is NOT live (action {id}). It goes live only if a "
        "person approves. You may continue, but do not say that it is done. Staged result: {staged}"
    ),
    Code.HANDED_OFF: (
        "Only a person may do this, so {tool} has not run. Your recommendation was handed to one "
        "(action {id}). Do not call it again; you will get their result.{holding}"
    ),
    Code.QUESTION_PENDING: (
        "Your question is with a person (action {id}). Do not ask again or assume an answer."
        "{holding}"
    ),
    Code.OPINION_PENDING: (
        "{tool} is being checked and has not started yet (action {id}). Do not call it again; you "
        "will get the result."
    ),
    Code.APPROVED: (
        "{tool} is approved and has not started yet (action {id}). Do not call it again; you will "
        "get the result."
    ),
    Code.PLAN_APPROVED: (
        "A reviewer approved the plan. Nothing has run yet: now make these calls, in this order, "
        "with exactly these arguments, and no step that is not listed: {steps}{note}"
    ),
    Code.RUNNING: "{tool} is running (action {id}). Do not call it again; you will get the result.",
    Code.OUTCOME_UNKNOWN: (
        "{tool} was interrupted and may or may not have taken effect (action {id}). A person has "
        "been asked to check. Do not call it again, and do not say that it worked or failed."
    ),
    Code.SUCCEEDED: "{result}",
    Code.SUCCEEDED_WITH_EDITS: "{tool} ran. Result: {result}",
    Code.COMPLETED_BY_PERSON: "A person did this instead of {tool}. Their result: {result}",
    Code.CONFIRMED_BY_PERSON: (
        "{tool} was interrupted, and a person confirmed that it took effect. Result: {result}"
    ),
    Code.ANSWERED: "A person answered: {result}",
    Code.PLAN_COMPLETED: "Every approved step of the plan has been called: {steps}{note}",
    Code.TOOL_FAILED: "{tool} failed and changed nothing: {error}",
    Code.TOOL_MAY_HAVE_RUN: (
        "{tool} failed, but its effect may have happened: {error} Check before you try again; "
        "an identical call may go to a person."
    ),
    Code.STAGING_FAILED: "{tool} could not be staged, and nothing live was changed: {error}",
    Code.UNKNOWN_TOOL: "Nothing ran: {error} Call one of the tools that you were given.",
    Code.INVALID_ARGUMENTS: _NOT_RUN + " Fix the arguments and call it again: {error}",
    Code.CHECK_FAILED: _NOT_RUN + " It would have failed: {error} Do not repeat it unchanged.",
    Code.DENIED: (
        _NOT_RUN + " It is not allowed: {error} Nobody can approve it, so do not repeat it or try "
        "to get around the rule."
    ),
    Code.REJECTION_LIMIT: (
        _NOT_RUN + " Reviewers have rejected it too often, so it is blocked in this conversation. "
        "Stop, and tell the user that a person has to take over."
    ),
    Code.OPEN_LIMIT: (
        _NOT_RUN + " {error} Make no more calls. Stop, and tell the user that a person has to look "
        "at those first."
    ),
    Code.PAUSED: _NOT_RUN + " {error} Do not retry; tell the user that it is unavailable for now.",
    Code.TOOL_CHANGED: (
        _NOT_RUN + " The tool changed after this call was proposed. Propose it afresh if it is "
        "still needed."
    ),
    Code.POLICY_CHANGED: (
        _NOT_RUN + " The rules were tightened after it was approved: {error} Propose it afresh if "
        "it is still needed."
    ),
    Code.ARGUMENTS_CHANGED: (
        _NOT_RUN + " Its stored arguments are not the ones that were approved. Tell the user that "
        "a person has to look into it."
    ),
    Code.TARGET_CHANGED: (
        "{tool} did not go live: its target changed after the preview that the reviewer saw. "
        "Look at the target again before you propose it afresh."
    ),
    Code.EARLIER_CALL_FAILED: (
        "{tool} did not go live, because an earlier staged call did not. {error} Look at the "
        "target again before you propose it afresh."
    ),
    Code.TOOL_REJECTED: (
        "A person rejected this (action {id}), so {tool} did not run.{reason} Do not repeat the "
        "call. Tell the user, or take another approach."
    ),
    Code.APPROVAL_TIMEOUT: (
        "Nobody decided in time (action {id}), so {tool} did not run. {fallback}"
    ),
    Code.APPROVAL_STALE: (
        "The approval of {tool} lapsed before it was used (action {id}), so it did not run. "
        "{fallback}"
    ),
    Code.CANCELLED: "The request was cancelled (action {id}), so {tool} did not run.{reason}",
}
# Once a step has been called, it is no longer true of its plan that nothing ran.
_BEGUN_PLAN = {
    Code.PLAN_APPROVED: (
        "A reviewer approved the plan. {progress} Make the calls that are left, in this order, "
        "with exactly these arguments, and no step that is not listed: {steps}{note}"
    ),
    Code.APPROVAL_STALE: (
        "The approval of the plan lapsed before its last step (action {id}). {progress} Do not "
        "repeat a step that was called. Tell the user what has been done and what has not."
    ),
    Code.CANCELLED: (
        "The rest of the plan was cancelled (action {id}).{reason} {progress} Do not repeat a "
        "step that was called."
    ),
}
_TO_REQUESTER = {
    Code.APPROVAL_PENDING: (
        "{tool} is waiting for the user to confirm it (action {id}) and has not run. The "
        "application asks them, and a yes in this conversation does not count. Do not call it "
        "again and do not say that it is done; you will get the result."
    ),
    Code.APPROVAL_TIMEOUT: (
        "The user did not confirm it in time (action {id}), so {tool} did not run. {fallback}"
    ),
}
_WAITING = {
    Code.APPROVAL_PENDING: (
        "{tool} is waiting for a person's approval (action {id}) and has not run."
    ),
    Code.OPINION_PENDING: "{tool} is being checked (action {id}), and has not run yet.",
    Code.QUESTION_PENDING: "Your question is with a person (action {id}). Do not assume an answer.",
    Code.APPROVED: "{tool} is approved (action {id}), and has not run yet.",
    Code.RUNNING: "{tool} is running (action {id}).",
    Code.HANDED_OFF: (
        "Only a person may do this, so {tool} has not run. Your recommendation was handed to one "
        "(action {id})."
    ),
}
_UNCONFIRMED = (
    "{tool} is waiting for the user to confirm it (action {id}) and has not run. The application "
    "asks them, and a yes in this conversation does not count."
)
_CALL_AGAIN = (
    " Do not say that it is done. To follow it up later, call it again with exactly the same "
    "arguments: that joins this action, which never runs twice."
)
_DECLINED = (
    "The user declined this (action {id}), so {tool} did not run.{reason} Do not repeat the call "
    "unless they ask for it."
)
_UNANSWERED = "Tell them that it has not been done."
_AGAIN = " You may call it again with the same arguments, which needs no new approval."
_RETRYABLE = {
    Code.TOOL_FAILED: _TEMPLATES[Code.TOOL_FAILED] + _AGAIN,
    Code.TOOL_MAY_HAVE_RUN: "{tool} failed, but its effect may have happened: {error}" + _AGAIN,
}
_KIND_BLOCKED = (
    _NOT_RUN + " {error} They are blocked in this conversation, in any form. Other calls still "
    "work: go on without this one, or tell the user that a person has to take over."
)
_FALLBACK = "Tell the user that it has not been done and that a person will have to follow up."


def last_words(action: Action) -> str | None:
    """What the user is told if the run has to end. The limit for one kind of call ends none."""
    return None if action.parts else USER_MESSAGES.get(action.code)


def message_for(action: Action) -> str:
    if action.purged:
        return f"This call was made before (action {action.id}) and ended as {action.status}."
    result = "Done." if action.result is None else as_text(action.result)
    if action.code is Code.SUCCEEDED:
        return result
    holding = action.holding_message
    begun = _BEGUN_PLAN.get(action.code) if action.has_begun else None
    of_kind = _KIND_BLOCKED if action.parts and action.code is Code.REJECTION_LIMIT else None
    retry = _RETRYABLE[action.code] if action.retryable else None
    asked = _TO_REQUESTER.get(action.code) if action.approver else None
    if (action.code, action.basis) == (Code.TOOL_REJECTED, Basis.REQUESTER):
        asked = _DECLINED
    message = (begun or of_kind or retry or asked or _TEMPLATES[action.code]).format(
        note=f" The reviewer's note: {ended(action.reason)}" if action.reason else "",
        progress=progress_of(action),
        id=action.id,
        tool="the plan" if action.kind is Kind.PLAN else action.tool,
        result=result,
        error=ended(action.error or ""),
        reason=f" Reason: {ended(action.reason)}" if action.reason else "",
        holding=f" Tell the user: {holding}" if holding else "",
        fallback=action.on_timeout or (_UNANSWERED if asked else _FALLBACK),
        staged=as_text(action.preview.result) if action.preview else "",
        steps=_live_steps(action) if action.kind is Kind.PLAN else "",
    )
    return edits_told(action) + message


def message_on_demand(action: Action) -> str:
    """For a caller that cannot hand over a late result, so that the model has to come back."""
    if action.purged or action.code not in _WAITING:
        return message_for(action)
    words = _UNCONFIRMED if action.awaits_requester else _WAITING[action.code]
    text = words.format(tool=action.tool, id=action.id) + _CALL_AGAIN
    waits_for_a_person = action.status in (Status.PENDING, Status.HANDED_OFF)
    holding = action.holding_message if waits_for_a_person else None
    return f"{text} Tell the user: {holding}" if holding else text


def is_provisional(text: str) -> bool:
    """Whether `message_on_demand` wrote this of a call that had not ended."""
    return _CALL_AGAIN in text


def ended(text: str) -> str:
    return text if text.endswith((".", "!", "?")) else f"{text}."


def edits_told(action: Action) -> str:
    if action.proposed is None:
        return ""
    if action.kind is Kind.PLAN:
        return "The reviewer changed or struck some steps. "
    changed = changes(action.proposed, action.arguments)
    edits = [
        f"{name} from {json.encode(old).decode()} to {json.encode(new).decode()}"
        for name, (old, new) in changed.items()
    ]
    defaults = (only_defaults(marks) or {} for marks in (action.proposed_as_sent, action.as_sent))
    edits += [
        f"{name} to spell out a default" for name in changes(*defaults) if name not in changed
    ]
    reason = f" Reason: {ended(action.reason)}" if action.reason else ""
    # A model may copy these into its next call, which would then send the defaults.
    now = sent(action.arguments, only_defaults(action.as_sent))
    return (
        f"A reviewer changed {', '.join(edits) or 'a secret argument'}.{reason} The arguments are "
        f"now {as_text(now)}; report these, and do not ask for the original again. "
    )


def _live_steps(action: Action) -> str:
    steps, is_open = [], action.code is Code.PLAN_APPROVED
    called = max((call.number for call in action.step_calls if call.action and is_open), default=0)
    for step in action.arguments.get("steps", [])[called:]:
        if not step.get("struck"):
            steps.append({key: step[key] for key in ("name", "arguments", "open") if key in step})
            if "as_sent" in step:
                steps[-1]["arguments"] = sent(step.get("arguments", {}), step["as_sent"])
    return as_text(steps)
