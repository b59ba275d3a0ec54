"""Remember the forms that a person has sent, so that a reload does not send one again."""

from sayso.service.engine import records
from sayso.service.engine.context import CommandContext

_REMEMBERED = 50


def note(ctx: CommandContext, person: str, form: str) -> bool:
    """False if the form with this digest has been sent already."""
    key = records.SENT_FORMS.named(person)
    sent = ctx.get(key, list[str]) or []
    if form not in sent:
        ctx.put(key, [*sent, form][-_REMEMBERED:])
    return form not in sent


def forget(ctx: CommandContext, person: str, form: str) -> None:
    key = records.SENT_FORMS.named(person)
    ctx.put(key, [other for other in ctx.get(key, list[str]) or [] if other != form])
