"""A user's functions about a call: a `check`, a condition, a stager."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from sayso.agent import framework_contexts
from sayso.agent.signature import BaseContext, Signature
from sayso.core.errors import UsageError
from sayso.core.text import suggestion


class Args(dict[str, Any]):
    """A call's arguments, as `args["amount"]` or `args.amount`.

    A function whose only parameter is misspelt gets these too. Using them as if they were that
    one argument raises, since `"rm " in cmd` would otherwise be false with no warning.
    """

    _parameter = "args"
    _known: Collection[str] = ()

    def __getattribute__(self, name: str) -> Any:
        # An argument called `items` or `values` wins over the method of that name.
        if not name.startswith("_") and super().__contains__(name):
            return self[name]
        return super().__getattribute__(name)

    def __contains__(self, name: object) -> bool:
        found = super().__contains__(name)
        if not found and self._known and name not in self._known:
            raise self._misused()
        return found

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Mapping):
            raise self._misused()
        return super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def _misused(self) -> TypeError:
        return TypeError(
            f"'{self._parameter}' is not an argument's name, so it holds all of them: "
            f"{', '.join(self._known or self)}"
        )


class Hook:
    """A function that takes some of the tool's arguments by name, or all of them as one `Args`."""

    def __init__(self, what: str, function: Callable[..., Any], known: Collection[str]) -> None:
        if not callable(function):
            raise UsageError(f"`{what}` must be a function, not {function!r}.")
        self.what = what
        self._known = known
        self._signature = signature = Signature(function)
        self.framework_parameters = framework_contexts.parameters(signature, known)
        named = [p for p in signature.named if p.name not in self.framework_parameters]
        self._names = [parameter.name for parameter in named]
        self._optional = {p.name for p in named if p.default is not p.empty}
        unknown = [name for name in self._names if name not in {*known, *self._optional}]
        alone = len(set(self._names) - self._optional) == 1 and not signature.takes_any
        self._takes_all_as = unknown[0] if unknown and alone else None
        if unknown and known and not self._takes_all_as:
            raise UsageError(
                f"`{what}` takes '{unknown[0]}', which is not an argument of the tool."
                f"{suggestion(unknown[0], known)}"
            )

    @property
    def reads_arguments(self) -> bool:
        return bool(self._names or self._signature.takes_any)

    @property
    def takes_context(self) -> bool:
        return bool(self._signature.context)

    def __call__(self, values: dict[str, Any], context: BaseContext) -> Any:
        if self._takes_all_as and self._takes_all_as not in values:
            args = Args(values)
            args._parameter, args._known = self._takes_all_as, self._known
            values = {self._takes_all_as: args}
        elif not self._signature.takes_any:
            wanted = (name for name in self._names if name in values or name not in self._optional)
            values = {name: values.get(name) for name in wanted}
        else:
            values = {n: value for n, value in values.items() if n not in self._signature.bound}
        if self.framework_parameters:
            values |= dict.fromkeys(self.framework_parameters, self._framework(context))
        return self._signature.call(values, context)

    def _framework(self, context: BaseContext) -> Any:
        if context.framework is None:
            raise UsageError(f"`{self.what}` takes a framework's context, and no adapter gave one.")
        return context.framework
