"""What both ends of a hook agree on. `sayso hook` loads this, so it imports nothing."""

ROUTE = "/hooks/claude"
OWN = "sayso"
"""The key under which the relay and the server add their own fields to an event or a reply."""
BEFORE = "PreToolUse"
EVENTS = (BEFORE, "PermissionRequest", "PostToolUse", "PostToolUseFailure", "PostToolBatch")
WAIT = 45.0
"""Together with `GRACE`, this is less than the 60 seconds that the SDK gives a hook by default."""
GRACE = 10.0
"""How long after the wait a hook denies, whatever it is stuck in."""
HOST_MARGIN = 30
"""How long after the wait the host is told to give up on the hook."""
TAIL = 1024 * 1024
"""The most of a transcript that one call brings."""


def decision(verdict: str, reason: str, **more: object) -> dict[str, object]:
    fields = {"permissionDecision": verdict, "permissionDecisionReason": reason}
    return {"hookSpecificOutput": {"hookEventName": BEFORE, **fields, **more}}


def failure_message(event_name: object, cause: str) -> str:
    """What the model is told when the hook itself fails."""
    if event_name in ("PostToolUse", "PostToolUseFailure"):
        return f"The tool ran, but its result was not recorded. Do not run it again. {cause}"
    return f"The call was denied, because it could not be checked. {cause}"


def is_optional(event_name: object) -> bool:
    """If one of these fails, the host asks its own question, or the claim lapses."""
    return event_name in ("PermissionRequest", "PostToolBatch")


def failure(event_name: object, cause: str) -> dict[str, object]:
    if is_optional(event_name):
        return {}
    told = failure_message(event_name, cause)
    if event_name in EVENTS[1:]:
        return {"hookSpecificOutput": {"hookEventName": event_name, "additionalContext": told}}
    return decision("deny", told)
