"""Tools for the differential suite: what they take, and what they give in each framework."""

import inspect
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from typing import Literal, NamedTuple

import agents
import pydantic_ai
from google.genai import types
from hypothesis import strategies as st
from langchain_core.messages import ToolMessage
from langchain_core.tools import StructuredTool, ToolException
from langgraph.types import Command
from pydantic import BaseModel, Field, field_serializer

PNG = b"\x89PNG\r\n\x1a\n\xff\x00"
DATA_URL = "data:image/png;base64,iVBORw0KGgr/AA=="


class Speed(Enum):
    SLOW = "slow"
    FAST = "fast"


class Address(BaseModel):
    street: str
    zip_code: int | None = Field(None, alias="zip")


class Patch(BaseModel):
    name: str | None = None
    address: Address | None = None
    dry_run: bool = Field(False, exclude=True)
    card: str = ""

    @field_serializer("card")
    def mask(self, card):
        return "*" * len(card)


@dataclass
class Receipt:
    day: date
    total: Decimal


class Ticket:
    def __str__(self):
        return "ticket 7"


class Kind(NamedTuple):
    annotation: object
    default: object
    exact: st.SearchStrategy
    lax: st.SearchStrategy = st.nothing()
    """What pydantic takes although the schema does not."""


WORDS = st.text('ab 1é"\n', max_size=4)
NUMBERS = st.integers(-9, 900)
ADDRESSES = st.fixed_dictionaries({"street": WORDS}, optional={"zip": NUMBERS | NUMBERS.map(str)})
PATCHES = st.fixed_dictionaries(
    {},
    optional={
        "name": st.none() | WORDS,
        "address": ADDRESSES,
        "dry_run": st.booleans(),
        "card": WORDS,
    },
)
KINDS = [
    Kind(Patch | None, None, PATCHES),
    Kind(Address, inspect.Parameter.empty, ADDRESSES),
    Kind(str, "none", WORDS),
    Kind(int, 3, NUMBERS | NUMBERS.map(float), NUMBERS.map(str)),
    Kind(float, 0.5, NUMBERS | st.floats(-9, 900), st.floats(-9, 900).map(str)),
    Kind(bool, True, st.booleans(), st.sampled_from(["true", "no", 0, 1])),
    Kind(int | None, None, st.none() | NUMBERS, NUMBERS.map(str)),
    Kind(list[int], inspect.Parameter.empty, st.lists(NUMBERS, max_size=2), st.just(["1", 2])),
    Kind(Literal["late", "broken"], "late", st.sampled_from(["late", "broken"])),
    Kind(Speed, Speed.SLOW, st.sampled_from(["slow", "fast"])),
    Kind(date, date(2027, 1, 5), st.dates().map(str), st.just(1798761600)),
    Kind(datetime | None, None, st.just("2027-01-05T10:00:00+02:00")),
    Kind(Decimal, Decimal("1.50"), st.sampled_from(["19.90", 2.5, 7])),
]


def described(value):
    """Tells apart all that a tool could: the types, and which fields were left unset."""
    if isinstance(value, BaseModel):
        return [sorted(value.model_fields_set), {name: described(item) for name, item in value}]
    return repr(value)


def taking(parameters, ledger):
    """A function with these parameters, which notes what it gets."""
    signature = inspect.Signature(parameters, return_annotation=str)

    def act(*args, **kwargs):
        """Act."""
        given = signature.bind(*args, **kwargs)
        given.apply_defaults()
        ledger.add({name: described(value) for name, value in given.arguments.items()})
        return "done"

    act.__signature__ = signature
    act.__annotations__ = {p.name: p.annotation for p in parameters} | {"return": str}
    return act


def _raise(error):
    raise error


def _lines(ledger):
    ledger.add("read")
    yield from ("one", "two")


async def _later(ledger):
    ledger.add("awaited")
    return "late"


async def _stream(ledger):
    ledger.add("streamed")
    yield "one"


_IMAGE_BLOCK = {"type": "image", "base64": "iVBORw0KGgr/AA==", "mime_type": "image/png"}
_FILE_BLOCK = {"type": "file", "url": "https://shop.example/invoice.pdf"}
_RECEIPT = Receipt(date(2027, 1, 5), Decimal("19.90"))
_IMAGE = pydantic_ai.BinaryContent(PNG, media_type="image/png")
PART = types.Part.from_bytes(data=PNG, mime_type="image/png")
_EVERYWHERE = {
    "text": lambda _: "Refunded é",
    "nothing": lambda _: None,
    "data": lambda _: {"rows": [1, 2.5, None], "pair": (1, "a"), "day": date(2027, 1, 5)},
    "model": lambda _: Address(street="Main", zip=7),
}
_LANGCHAIN = {
    "blocks": lambda _: [{"type": "text", "text": "A chart."}, _IMAGE_BLOCK, _FILE_BLOCK],
    "artifact": lambda _: ("A chart.", {"png": PNG, "receipt": _RECEIPT, 7: {1.5}}),
    "command": lambda _: Command(
        update={"messages": [ToolMessage([_IMAGE_BLOCK], artifact=PNG, tool_call_id="a")]}
    ),
    "generator": _lines,
    "error": lambda _: _raise(ToolException("The bank is closed.")),
}
RESULTS = {
    "langchain": _EVERYWHERE | _LANGCHAIN,
    "langgraph": _LANGCHAIN,
    "openai": _EVERYWHERE
    | {
        "image": lambda _: agents.ToolOutputImage(image_url=DATA_URL),
        "blocks": lambda _: [
            {"type": "text", "text": "The invoice."},
            agents.ToolOutputFileContent(file_data="JVBERg==", filename="invoice.pdf"),
        ],
        "object": lambda _: Ticket(),
        "dataclass": lambda _: [_RECEIPT, Speed.FAST],
        "generator": _lines,
        "async generator": _stream,
        "error": lambda _: _raise(ValueError("postgres://shop:hunter2@db")),
    },
    "pydantic": _EVERYWHERE
    | {
        "image": lambda _: _IMAGE,
        "blocks": lambda _: ["A chart.", _IMAGE, pydantic_ai.DocumentUrl(_FILE_BLOCK["url"])],
        "artifact": lambda _: pydantic_ai.ToolReturn("Drawn.", content=[_IMAGE], metadata=_RECEIPT),
        "awaitable": _later,
        "retry": lambda _: _raise(pydantic_ai.ModelRetry("Pick another.")),
        "error": lambda _: _raise(pydantic_ai.ToolFailed("The bank is closed.")),
    },
    "adk": _EVERYWHERE
    | {
        "image": lambda _: PART,
        "blocks": lambda _: [{"title": "A chart.", "image": PART}],
        "file": lambda _: {
            "pages": [types.Part.from_uri(file_uri="gs://shop/a.pdf", mime_type="application/pdf")]
        },
        "awaitable": _later,
        "error": lambda _: {"error": "The bank is closed."},
    },
}
FAILURES = ("error", "retry")
"""The store keeps the gate's account of a failure, and not the framework's words for it."""


def giving(framework, result, ledger):
    def act(amount: int):
        """Act."""
        ledger.add("act", amount)
        return RESULTS[framework][result](ledger)

    if framework not in ("langchain", "langgraph"):
        return act
    form = "content_and_artifact" if result == "artifact" else "content"
    return StructuredTool.from_function(act, response_format=form, handle_tool_error=True)
