"""Shown values as HTML. A card can hold many thousands, too many for a template's macros."""

from collections.abc import Iterable
from html import escape

from markupsafe import Markup

from sayso.cards.shown_values import Field, Shown

_BRIEF = 48
_DEFAULT = '<span class="tag quiet" title="The agent left this out.">Default</span>'


def value(shown: Shown) -> Markup:
    return Markup(_value(shown))


def fields(all: list[Field], style: str = "fields") -> Markup:
    return Markup(_fields(all, style))


def _value(shown: Shown) -> str:
    html = _unmarked(shown)
    return f"{html} {_DEFAULT}" if shown.is_default else html


def _unmarked(shown: Shown) -> str:
    if shown.kind == "text":
        style = "text brief" if len(shown.text) < _BRIEF else "text"
        return f'<span class="{style}">{escape(shown.text)}</span>'
    if shown.kind == "empty":
        return f'<span class="none brief">{escape(shown.text)}</span>'
    if shown.kind == "fields":
        return _fields(shown.fields, "nested")
    if len(shown.items) == 1:
        return _value(shown.items[0])
    if shown.kind == "list":
        return f'<ol class="items">{_each("li", map(_value, shown.items))}</ol>'
    head = _each("th", (escape(name or "(no name)") for name in shown.columns))
    body = _each("tr", (_each("td", map(_value, row)) for row in shown.rows))
    table = f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
    return f'<div class="scroll" tabindex="0">{table}</div>'


def _fields(all: list[Field], style: str) -> str:
    return f'<dl class="{style}">{_each("div", map(_field, all))}</dl>'


def _field(field: Field) -> str:
    title = f' title="{escape(field.description)}"' if field.description else ""
    html = _value(field.value)
    if field.was:
        html = (
            f'<del><span class="unseen">was </span>{_value(field.was)}</del> '
            f'<ins><span class="unseen">now </span>{html}</ins>'
        )
    return f"<dt{title}>{escape(field.label)}</dt><dd>{html}</dd>"


def _each(tag: str, contents: Iterable[str]) -> str:
    return "".join(f"<{tag}>{content}</{tag}>" for content in contents)
