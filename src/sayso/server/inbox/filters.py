"""What templates need in order to write times, names and files."""

import operator
import re
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment
from markupsafe import Markup, escape
from msgspec import json

from sayso.cards import differences, opinion, shown_values, status_words
from sayso.cards.listed_parts import listed
from sayso.core import sentence
from sayso.core.action import Action, Arguments, Kind
from sayso.core.durations import spoken
from sayso.core.ids import digest
from sayso.core.parts import entries_of
from sayso.core.text import label, one_line, visible
from sayso.server.inbox import markup

STATIC = Path(__file__).parent / "static"


def install(templates: Environment) -> None:
    templates.finalize = _visible
    templates.filters.update(
        label=label,
        one_line=one_line,
        moment=moment,
        left=left,
        ticks=ticks,
        percent="{:.0%}".format,
        version=version,
        stamp=stamp,
        opened=opened,
        headline=headline,
        brief=sentence.headline,
        shown=shown_values.shown,
        decoded=shown_values.decoded,
    )
    templates.tests["day"] = is_day
    templates.tests["contains"] = operator.contains
    templates.tests["long"] = is_long
    templates.tests["compound"] = is_compound
    templates.globals.update(
        static=static,
        markup=markup,
        opinion=opinion,
        status_words=status_words,
        shown_values=shown_values,
        differences=differences,
        listed_parts=listed,
        entries_of=entries_of,
    )


def _visible(value: Any) -> Any:
    """Runs on all that a template prints, so that no page can forget it."""
    return visible(value) if type(value) is str else value


@cache
def static(name: str) -> str:
    """A path that changes with the files, so that browsers may keep them for good.

    They share one folder, because scripts import one another by their bare names.
    """
    contents = b"".join(file.read_bytes() for file in sorted(STATIC.iterdir()))
    return f"/static/{digest(contents)[:10]}/{name}"


def moment(at: float, style: str = "minutes") -> Markup:
    """A time in UTC. The page's script turns it into the reader's own time."""
    time = datetime.fromtimestamp(at, UTC)
    clock = f"{time:%H:%M:%S}" if style == "seconds" else f"{time:%H:%M}"
    return Markup('<time datetime="{}" data-style="{}">{}</time>').format(
        time.isoformat(timespec="seconds"), style, f"{time.day} {time:%b %Y}, {clock} UTC"
    )


def left(deadline: float, now: float) -> Markup:
    """The time left, which the page's script counts down."""
    rest = deadline - now
    unit = 1 if rest < 60 else 60 if rest < 86400 else 3600
    return Markup('<time datetime="PT{}S" data-deadline="{}"{}>{}</time>').format(
        max(int(rest), 0),
        deadline,
        Markup(' class="soon"') if rest < 300 else "",
        spoken(rest // unit * unit),
    )


def headline(action: Action, limit: int | None = None) -> Markup:
    """The action's summary. Where sayso wrote it, the details after the colon are set lighter."""
    text = sentence.headline(action, limit) if limit else visible(action.summary)
    lead, colon, rest = text.partition(": ")
    if colon and (action.kind is Kind.PLAN or lead == label(action.tool)):
        return Markup('{}<span class="unseen">:</span> <span class="rest">{}</span>').format(
            lead, rest
        )
    return escape(text)


def is_compound(action: Action) -> bool:
    """Whether the headline may hold several commands, so that a list must not clip it."""
    return action.kind is not Kind.QUESTION and bool(sentence.JOINT.search(action.summary))


def is_day(text: str | None) -> bool:
    """Whether a date field can hold it. A browser would silently drop anything else."""
    return not text or bool(re.fullmatch(r"\d{4}-\d\d-\d\d", text))


def is_long(arguments: Arguments) -> bool:
    """Whether the arguments may run off the screen while the Approve button is in sight."""
    text = json.encode(arguments)
    return len(text) + 80 * text.count(b"\\n") > 2400


def version(action: Action) -> str:
    """The page's script disables an open card's buttons when this changes."""
    return f"{action.status}.{action.revision}"


def opened(action: Action) -> str:
    """How the page's script notes that a card was opened. A changed one counts as new."""
    return f"{action.id}.{action.revision}"


def stamp(action: Action, now: float) -> str:
    """The page's script treats an open card as out of date when this changes."""
    steps = digest(json.encode(action.step_calls))[:8] if action.step_calls else ""
    return f"{action.event_count}.{status_words.standing(action, now).tone}{steps}"


def ticks(text: str) -> Markup:
    """Set text between backticks as code, since that is how rules quote their conditions."""
    parts = [escape(part) for part in visible(text).split("`")]
    if len(parts) % 2 == 0:
        return escape(visible(text))
    code = Markup("<code>{}</code>")
    return Markup().join(code.format(part) if n % 2 else part for n, part in enumerate(parts))
