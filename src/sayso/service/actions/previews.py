"""At the claim: whether the preview that a person approved is still true."""

from typing import Any

from sayso.core import arguments
from sayso.core.action import SHOWN_PARTS, Action, Basis, Preview
from sayso.core.results import storable_preview
from sayso.core.sentence import given_sentence, spoken_value
from sayso.core.text import label, one_line
from sayso.requests.execution import Claim
from sayso.service.actions import edits
from sayso.service.engine.context import CommandContext

_MISSING = Preview(error="The process that would run the call gave none.")


def refresh(ctx: CommandContext, action: Action, claim: Claim) -> tuple[dict[str, Any], str | None]:
    """The fields that a claim brings up to date, and why the approval no longer covers the call."""
    fields: dict[str, Any] = {}
    stale, said = None, claim.summary if action.edited else None
    if said and not ctx.rules_for(action).for_tool(ctx.spec(action.spec_key)).summary:
        fields["summary"] = given_sentence(edits.scrubber(ctx, action).text(said))
    if action.preview:
        fresh = storable_preview(claim.preview or _MISSING, edits.scrubber(ctx, action))
        fields |= {"preview": fresh, "preview_of": None}
        stale = None if claim.findings.refusal else _staleness(ctx, action, claim, fresh)
    # The agent went on with the first staging, whose handle is still needed.
    return {} if action.staged else fields, stale


def _staleness(ctx: CommandContext, action: Action, claim: Claim, fresh: Preview) -> str | None:
    shown = action.preview
    if action.basis is not Basis.PERSON or shown is None or shown.error:
        return None  # Nobody relied on a preview.
    if fresh.error:
        return f"Its preview cannot be checked: {fresh.error}"
    changed = _changed_parts(shown, fresh, action.edited_since_preview)
    if action.edited_since_preview and claim.unedited_preview and shown.before is not None:
        unedited = storable_preview(claim.unedited_preview, edits.scrubber(ctx, action))
        if not _changed_parts(shown, unedited):
            # The reviewer has seen what the call starts from, and chose the new outcome.
            changed = [part for part in changed if part not in ("after", "diff")]
    if not changed:
        return None
    if action.staged:
        return "Its target has changed since the preview."
    since = "edited it" if action.edited_since_preview else "approved it"
    details = "; ".join(filter(None, (_in_detail(shown, fresh, part) for part in changed)))
    said = f"Its preview has changed since {action.decided_by} {since}."
    return f"{said} {one_line(details, 400)}." if details else said


def _in_detail(shown: Preview, fresh: Preview, part: str) -> str:
    """The card has only the new preview, so this says what the old one said."""
    old, new = getattr(shown, part), getattr(fresh, part)
    if part not in ("facts", "before") or not (type(old) is type(new) is dict):
        return ""
    return "; ".join(
        f"{label(name)} was {spoken_value(was, 60)}, and is {spoken_value(now, 60)}"
        for name, (was, now) in arguments.changes(old, new).items()
    )


def _changed_parts(shown: Preview, fresh: Preview, is_edited: bool = False) -> list[str]:
    parts: tuple[str, ...] = SHOWN_PARTS
    if shown.target and not is_edited:
        parts = ("target",)
    elif all(getattr(shown, part) is None for part in parts):
        # A staged result is shown when there is nothing else. Otherwise it may hold a new id.
        parts += ("result",)
    # After an edit, an equal fingerprint may be that of another target, so it is not enough.
    return [
        part
        for part in dict.fromkeys((*parts, *["target"] * bool(shown.target)))
        if arguments.canonical(getattr(shown, part)) != arguments.canonical(getattr(fresh, part))
    ]
