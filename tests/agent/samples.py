"""Types and results for the differential suite. Another process can import them."""

import asyncio
import io
import itertools
from collections import Counter, OrderedDict
from collections.abc import AsyncIterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, fields, is_dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum, IntEnum, StrEnum
from pathlib import Path
from typing import Annotated, NamedTuple
from uuid import UUID

from pydantic import AfterValidator, BaseModel, Field, field_serializer

PNG = b"\x89PNG\r\n\x1a\n\x00\xff"


class Speed(Enum):
    SLOW = "slow"
    FAST = "fast"


class Size(StrEnum):
    SMALL = "small"


class Level(IntEnum):
    HIGH = 3


class Patch(BaseModel):
    name: str | None = None
    tags: list[str] = []
    dry_run: bool = Field(False, exclude=True)
    card: str = Field("", alias="cardNumber")

    @field_serializer("card")
    def masked(self, card):
        return "*" * len(card)


class Order(BaseModel):
    cents: Annotated[int, AfterValidator(lambda dollars: dollars * 100)]
    patch: Patch | None = None


class Picture(BaseModel):
    data: bytes
    taken: date
    caption: str | None = None


class Album(BaseModel):
    title: str = ""
    pictures: list[Picture] = []


@dataclass
class Box:
    width: int
    label: str = "plain"


class Point(NamedTuple):
    x: int
    y: int


def seen(value):
    """All that a program could tell about a value, which is read if it is lazy."""
    kind = type(value)
    if isinstance(value, BaseModel):
        return kind, seen(dict(value)), sorted(value.model_fields_set)
    if is_dataclass(value):
        return kind, [seen(getattr(value, field.name)) for field in fields(value)]
    if isinstance(value, dict):
        return kind, [(seen(key), seen(item)) for key, item in value.items()]
    if isinstance(value, set | frozenset):
        return kind, sorted(map(repr, value))
    if isinstance(value, list | tuple):
        return kind, list(map(seen, value))
    if isinstance(value, io.IOBase):
        return kind, value.read()
    if isinstance(value, Iterator):
        return "iterator", list(map(seen, value))
    if isinstance(value, AsyncIterable):
        return "stream", list(map(seen, asyncio.run(_items(value))))
    if isinstance(value, Future):
        return "future", seen(value.result())
    return kind, value.isoformat() if isinstance(value, datetime) else repr(value)


async def _items(stream):
    return [item async for item in stream]


async def stream(work):
    yield work()
    yield PNG


async def coroutine(work):
    await asyncio.sleep(0)
    return work(), PNG


class Feed:
    def __init__(self, work):
        self._work = work

    def __aiter__(self):
        return stream(self._work)


class Query:
    """Like an ORM's, it does nothing until it is awaited."""

    def __init__(self, work):
        self._work = work

    def __await__(self):
        return coroutine(self._work).__await__()


def in_a_pool(work):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(lambda: (work(),))


# Each is given the tool's effect, as a function that returns the amount.
RESULTS = {
    "nothing": lambda work: work() and None,
    "text": lambda work: f"Paid {work()} €\n\x00",
    "json": lambda work: {"rows": [work(), 1.0, None, True], "big": 10**30},
    "text that looks typed": lambda work: [f"{work()}.10", "2027-01-01", {"iterator": None}],
    "infinity": lambda work: work() * float("inf"),
    "bytes": lambda work: b"%d" % work(),
    "image": lambda work: PNG * work(),
    "image in a dict": lambda work: {"png": bytearray(PNG), "amount": work()},
    "image in a model": lambda work: [Picture(data=PNG, taken=date.fromordinal(work()))],
    "model": lambda work: Album(pictures=[Picture(data=b"a", taken=date.fromordinal(work()))]),
    "binary file": lambda work: io.BytesIO(PNG * work()),
    "text file": lambda work: io.StringIO(f"a,{work()}"),
    "path": lambda work: Path(f"/invoices/{work()}.pdf"),
    "money and time": lambda work: (Decimal(f"{work()}.10"), datetime(2027, 1, 1, tzinfo=UTC)),
    "containers": lambda work: [{work(): {1, 2}}, Point(1, 2), Box(3), UUID(int=1)],
    "equal to its json": lambda work: [Size.SMALL, Level.HIGH, OrderedDict(a=work()), Counter("a")],
    "generator": lambda work: (Point(work(), n) for n in [1]),
    "map": lambda work: map(lambda _: work(), [1]),  # noqa: C417
    "itertools": lambda work: itertools.takewhile(lambda _: work(), [1]),
    "async generator": stream,
    "async iterable": Feed,
    "coroutine": coroutine,
    "awaitable": Query,
    "future": in_a_pool,
}
