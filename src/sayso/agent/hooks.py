"""A user's functions about a call: a `check`, a condition, a stager."""

from collections.abc import Callable, Collection
from typing import Any

from sayso.agent.context import ToolContext
from sayso.agent.signature import Signature
from sayso.core.errors import UsageError
from sayso.core.text import suggestion


class Args(dict[str, Any]):
    """A call's arguments, as `args["amount"]` or `args.amount`."""

    def __getattribute__(self, name: str) -> Any:
        # An argument called `items` or `values` wins over the method of that name.
        if not name.startswith("_") and name in self:
            return self[name]
        return super().__getattribute__(name)


class Hook:
    """Takes the tool's arguments by name, any or all of them, or one parameter for the lot."""

    def __init__(self, what: str, function: Callable[..., Any], known: Collection[str]) -> None:
        if not callable(function):
            raise UsageError(f"`{what}` must be a function, not {function!r}.")
        self.what = what
        self._signature = signature = Signature(function)
        self._names = [parameter.name for parameter in signature.named]
        self._optional = {p.name for p in signature.named if p.default is not p.empty}
        strangers = [name for name in self._names if name not in {*known, *self._optional}]
        alone = len(set(self._names) - self._optional) == 1 and not signature.takes_any
        self._lot = strangers[0] if strangers and alone else None
        if strangers and known and not self._lot:
            raise UsageError(
                f"`{what}` takes '{strangers[0]}', which is not an argument of the tool."
                f"{suggestion(strangers[0], known)}"
            )

    def __call__(self, values: dict[str, Any], context: ToolContext) -> Any:
        if self._lot and self._lot not in values:
            values = {self._lot: Args(values)}
        elif not self._signature.takes_any:
            wanted = (name for name in self._names if name in values or name not in self._optional)
            values = {name: values.get(name) for name in wanted}
        return self._signature.call(values, context)
