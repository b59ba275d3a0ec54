"""Turn a model's other replies into samples, whose agreement with a call the gate weighs."""

import inspect
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from sayso.adapters.loop.formats import Format
from sayso.adapters.loop.offered_tools import OfferedTools
from sayso.agent.evidence import Sampler
from sayso.core.errors import UsageError

Samples = list[list[dict[str, Any]]]


@dataclass(frozen=True, slots=True)
class Sampling:
    sample: Callable[[list[Any]], Any]
    ignore: Sequence[str]
    api: Format
    offered: OfferedTools

    def after(self, history: list[Any]) -> Sampler:
        """For the calls of the turn that follows `history`. The gate draws only if it matters."""
        return Sampler(partial(self._draw, history), ignore=self.ignore)

    def _draw(self, history: list[Any]) -> Samples | Awaitable[Samples]:
        replies = self.sample(history)
        return self._awaited(replies) if inspect.isawaitable(replies) else self._read(replies)

    async def _awaited(self, replies: Awaitable[Iterable[Any]]) -> Samples:
        return self._read(await replies)

    def _read(self, replies: Iterable[Any]) -> Samples:
        if isinstance(replies, str | Mapping) or hasattr(replies, "model_dump"):
            raise UsageError("`sample` must return a list of the model's replies.")
        return [
            [
                {"name": call.name, "arguments": self.offered.request(call, "").arguments}
                for item in self.api.items_of(reply)
                for call in self.api.calls(item)
            ]
            for reply in replies
        ]
