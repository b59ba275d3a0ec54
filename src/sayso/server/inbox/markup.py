"""Shown values as HTML. A card can hold many thousands, too many for a template's macros."""

from collections.abc import Callable, Iterable
from html import escape

from markupsafe import Markup

from sayso.cards import forms, line_ups
from sayso.cards.card import Card, LookUp, Source
from sayso.cards.contents import caveat
from sayso.cards.differences import Line
from sayso.cards.line_ups import LineUp, Pair
from sayso.cards.shown_values import Field, Shown, rewritten, shown
from sayso.core.text import label, one_line, visible

Link = Callable[[LookUp], str] | None
"""Gives the address of the result that a look-up comes from."""
_BRIEF = 48
_DEFAULT = '<span class="tag quiet" title="The agent left this out.">Default</span>'


def value(shown: Shown) -> Markup:
    return Markup(_value(shown, None))


def fields(all: list[Field], style: str = "fields", link: Link = None) -> Markup:
    return Markup(_fields(all, style, link))


def diff(lines: list[Line]) -> Markup:
    return Markup(_diff(lines))


def call(card: Card, link: Link = None) -> Markup:
    """A call's arguments, with what the agent had looked up about them."""
    lined, rows = line_ups.line_up(card), []
    parts = forms.mail_parts(card.action.arguments)
    for field in line_ups.call_fields(card):
        if lined and field.name == lined.names[0]:
            rows.append(f"<div>{_line_up(lined, link)}</div>")
        elif not (lined and field.name == lined.names[1]):
            style = f' class="mail-{parts[field.name]}"' if field.name in parts else ""
            rows.append(f"<div{style}>{_field(field, link)}</div>")
    style = "fields mail" if parts else "fields"
    return Markup(f'<dl class="{style}">{"".join(rows)}</dl>')


def _value(shown: Shown, link: Link) -> str:
    html = _unmarked(shown, link) + (f" {_DEFAULT}" if shown.is_default else "")
    return _explained(html, shown.look_up, link) if shown.look_up else html


def _unmarked(shown: Shown, link: Link) -> str:
    if shown.kind == "text":
        style = "text brief" if len(shown.text) < _BRIEF else "text"
        return f'<span class="{style}">{escape(shown.text)}</span>'
    if shown.kind == "empty":
        return f'<span class="none brief">{escape(shown.text)}</span>'
    if shown.kind == "code":
        # A browser drops a line break that comes first in a <pre>.
        return f'<pre class="code"><span>{escape(shown.text)}</span></pre>'
    if shown.kind == "diff":
        return _diff(shown.lines)
    if shown.kind == "fields":
        return _fields(shown.fields, "nested", link)
    if len(shown.items) == 1:
        return _value(shown.items[0], link)
    if shown.kind == "list":
        return f'<ol class="items">{_each("li", (_value(i, link) for i in shown.items))}</ol>'
    head = _each("th", (escape(name or "(no name)") for name in shown.columns))
    body = "".join(_row(row, link) for row in shown.rows)
    table = f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
    return f'<div class="scroll" tabindex="0">{table}</div>'


def _row(cells: list[Shown], link: Link) -> str:
    """A cell is too narrow for a record, so each goes across the table below its row."""
    found = [cell.look_up for cell in cells if cell.look_up]
    texts = (_unmarked(cell, link) + (f" {_DEFAULT}" * cell.is_default) for cell in cells)
    below = "".join(
        f'<tr><td colspan="{len(cells)}" class="below">{_explained(lead, one, link)}</td></tr>'
        for one in found
        for lead in [_text(one.identifier) if found[1:] else ""]
    )
    return f"<tr>{_each('td', texts)}</tr>{below}"


def _fields(all: list[Field], style: str, link: Link) -> str:
    return f'<dl class="{style}">{_each("div", (_field(field, link) for field in all))}</dl>'


def _field(field: Field, link: Link) -> str:
    title = f' title="{escape(field.description)}"' if field.description else ""
    html = _value(field.value, link)
    if field.was:
        changes = None if field.was.is_default else rewritten(field.was, field.value)
        html = (
            _diff(changes.lines)
            if changes
            else (
                f'<del><span class="unseen">was </span>{_value(field.was, None)}</del> '
                f'<ins><span class="unseen">now </span>{html}</ins>'
            )
        )
    elif changes := rewritten(field.on_record, field.value):
        html = f'{_diff(changes.lines)}<span class="hint">Compared with the text on record.</span>'
    elif field.on_record:
        present = _value(field.on_record, None)
        html += f' <div class="on-record"><span>on record:</span> {present}</div>'
    return f"<dt{title}>{escape(field.label)}</dt><dd>{html}</dd>"


def _diff(lines: list[Line]) -> str:
    rows = []
    for line in lines:
        pieces = (f"<mark>{escape(t)}</mark>" if on else escape(t) for t, on in line.pieces)
        rows.append(f'<span class="{line.mark}">{line.sign}{"".join(pieces)}</span>')
    return f'<pre class="diff">{"".join(rows)}</pre>'


def _explained(html: str, one: LookUp, link: Link) -> str:
    style = "caveat warning" if one.source is Source.NOWHERE else "caveat"
    said = f'<span class="{style}">{escape(text)}</span> ' if (text := caveat(one)) else ""
    if one.record is None:
        return f"{html} {said}"
    title = "" if one.title == one.identifier else escape(one.title)
    title = title and (f"<b>{title}</b>" if one.source is Source.RECORD else title)
    told = f'<span class="told">{said}{title} {_facts(one.facts)}</span>'
    summary = f"<summary>{html} {told}</summary>"
    return f'<details class="look-up">{summary}{_record(one, link)}</details>'


def _facts(facts: list[tuple[str, str]]) -> str:
    return " ".join(f'<span class="fact"><i>{escape(n)}</i> {escape(t)}</span>' for n, t in facts)


def _record(one: LookUp, link: Link) -> str:
    source = escape(one_line(label(one.tool), 80)) or "a tool's result"
    if link:
        source = f'<a href="{escape(link(one))}">{source}</a>'
    origin = f'<p class="muted">Looked up by the agent, in {source}</p>'
    return f'<div class="record">{origin}{_value(shown(one.record), None)}</div>'


def _line_up(lined: LineUp, link: Link) -> str:
    head = _each("th", map(escape, lined.labels))
    body = "".join(_pair(pair, link) for pair in lined.pairs)
    table = f"<table><thead><tr><td></td>{head}</tr></thead>{body}</table>"
    names = escape(" and ".join(lined.labels))
    return f'<dt class="unseen">{names}</dt><dd class="line-up">{table}</dd>'


def _pair(pair: Pair, link: Link) -> str:
    old, new = pair.old, pair.new
    is_same = old.title == new.title
    title = escape(old.title) if is_same else ""
    ids = _each("td", (_text(one.identifier) for one in (old, new)))
    rows = [f'<th scope="row" class="title">{title or "Id"}</th>{ids}']
    changed = pair.changed if is_same else [("name", old.title, new.title), *pair.changed]
    for name, was, now in changed:
        cells = f"<del>{escape(was)}</del>", f"<ins>{escape(now)}</ins>"
        # A field that only one record has is no change.
        cells = cells if was and now else (escape(was), escape(now))
        rows.append(f'<th scope="row">{escape(name)}</th>{_each("td", cells)}')
    if old.identifier == new.identifier:
        lead = '<span class="caveat warning">Both are the same.</span>'
    else:
        lead = f"{pair.more} more differ." if pair.more else ""
    same = f"<i>Same:</i> {_facts(pair.same)}" if pair.same else "<i>The records</i>"
    summary = f'<summary><span class="told">{lead} {same}</span></summary>'
    records = (
        f'<details class="look-up">{summary}{_record(old, link)}{_record(new, link)}</details>'
    )
    rows.append(f'<td colspan="3">{records}</td>')
    return f"<tbody>{_each('tr', rows)}</tbody>"


def _text(text: str) -> str:
    return f'<span class="text">{escape(visible(text))}</span>'


def _each(tag: str, contents: Iterable[str]) -> str:
    return "".join(f"<{tag}>{content}</{tag}>" for content in contents)
