"""A function's parameters: which are the model's to give, and how to call it with their values."""

import inspect
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, get_args, get_type_hints

from msgspec import json

from sayso.core.errors import UsageError


class BaseContext:
    """Marks a parameter that gets the call's `ToolContext` in place of an argument."""

    __slots__ = ()
    framework: Any


class Signature:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.original = function
        if isinstance(function, partial) and not hasattr(function, "__name__"):
            self.original = function.func
        self.name: str = getattr(self.original, "__name__", type(self.original).__name__)
        inner = _innermost(function)
        whole = inspect.signature(inner)
        free = [p for p in whole.parameters.values() if p.name not in inner.keywords]
        self.whole = whole.replace(parameters=free)
        self.hints = _hints(inner.func, self.whole)
        parameters = self.whole.parameters.values()
        self.context = [p.name for p in parameters if _is_context(self.hints.get(p.name))]
        self.named = [
            parameter
            for parameter in parameters
            if parameter.name not in self.context
            and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        ]
        self.takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)
        own = inspect.signature(getattr(inner.func, "__func__", inner.func)).parameters.values()
        by_name = {p.name for p in own if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
        self.bound = {*by_name, *inner.keywords} - {parameter.name for parameter in self.named}
        """What the application gives, such as a key or a tenant, is not the model's to set."""
        self._positional = [p.name for p in parameters if p.kind is p.POSITIONAL_ONLY]

    def call(self, values: dict[str, Any], context: BaseContext) -> Any:
        values = {**values, **dict.fromkeys(self.context, context)}
        return self.function(*[values.pop(name) for name in self._positional], **values)

    def rebuild(self, stored: Any) -> Any:
        """A stored result as the type that the function returns, if it still reads as one."""
        kind = self.hints.get("return", Any)
        if kind in (Any, str, int, bool, dict, list, type(None)):
            return stored
        try:
            return self._returns.validate_json(json.encode(stored))
        except Exception:
            return stored

    @cached_property
    def _returns(self) -> Any:
        from pydantic import TypeAdapter

        return TypeAdapter(self.hints["return"])


def _innermost(function: Any) -> "partial[Any]":
    """The function under all its decorators and partials, with all that those have bound."""
    args: tuple[Any, ...] = ()
    keywords: dict[str, Any] = {}
    while not (inspect.ismethod(function) or hasattr(function, "__signature__")):
        if isinstance(function, partial):
            args, keywords = function.args + args, function.keywords | keywords
            function = function.func
        elif hasattr(function, "__wrapped__"):
            function = function.__wrapped__
        else:
            break
    return partial(function, *args, **keywords)


def _is_context(hint: Any) -> bool:
    kinds = (hint, *get_args(hint))
    return any(isinstance(kind, type) and issubclass(kind, BaseContext) for kind in kinds)


def _hints(function: Callable[..., Any], signature: inspect.Signature) -> dict[str, Any]:
    """Resolve each hint alone, so that a return type under `TYPE_CHECKING` spoils no other."""
    target = inspect.unwrap(function)
    scope = getattr(target, "__globals__", None) or vars(inspect.getmodule(target) or inspect)
    written = {name: p.annotation for name, p in signature.parameters.items()}
    hints: dict[str, Any] = {}
    for name, annotation in {**written, "return": signature.return_annotation}.items():
        if annotation is signature.empty:
            continue
        holder = type("Holder", (), {"__annotations__": {name: annotation}})
        try:
            hints |= get_type_hints(
                holder,
                scope,
                {} if "ToolContext" in scope else {"ToolContext": BaseContext},
                include_extras=True,
            )
        except NameError as error:
            if name != "return":
                raise UsageError(
                    f"The type of '{name}' cannot be found at run time ({error}). "
                    "Define or import it at the top of its module."
                ) from None
    return hints
