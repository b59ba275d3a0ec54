"""From a function's signature to its schema, and from JSON to the values that it takes."""

import inspect
import re
from collections.abc import Callable
from decimal import Decimal
from functools import cached_property, partial
from types import GenericAlias
from typing import Any, Optional, get_args, get_type_hints

from msgspec import json

from sayso.agent.spellings import plain_digits
from sayso.core import arguments
from sayso.core.action import Arguments
from sayso.core.arguments import BadArguments
from sayso.core.errors import UsageError
from sayso.core.text import one_line


class BaseContext:
    """Marks a parameter that gets the call's `ToolContext` in place of an argument."""

    __slots__ = ()


class SchemaValidator:
    secret: tuple[str, ...] = ()

    def __init__(self, schema: dict[str, Any]) -> None:
        from sayso.core import defaults, schemas

        self.schema = json.decode(json.encode(schema))
        self._validated = defaults.validated
        schemas.validator(schema)

    def validate(self, given: Arguments) -> tuple[Arguments, dict[str, Any]]:
        """The arguments as they are stored, with defaults, and as the function takes them."""
        stored = self._validated(self.schema, given)
        return stored, json.decode(json.encode(stored))


class SignatureValidator:
    """Validates strictly as JSON: `"900"` and `true` are not numbers, but a date is text."""

    def __init__(self, signature: "Signature") -> None:
        from pydantic import ConfigDict, PydanticUserError, ValidationError, create_model

        self._invalid = ValidationError  # Importing it for each call would be slow.
        self._names = [parameter.name for parameter in signature.named]
        # Fields have made-up names, since a parameter may be called `schema` or `_private`.
        fields = {f"f{n}": _field(p, signature.hints) for n, p in enumerate(signature.named)}
        config = ConfigDict(extra="allow" if signature.takes_any else "forbid")
        for name, parameter in signature.whole.parameters.items():
            if parameter.kind is parameter.VAR_KEYWORD and name in signature.hints:
                fields["__pydantic_extra__"] = GenericAlias(dict, (str, signature.hints[name]))
        try:
            self._model = create_model("Arguments", __config__=config, **fields)
            self.schema = _without_titles(self._model.model_json_schema())
        except PydanticUserError as error:
            raise UsageError(
                f"A parameter of {signature.name} cannot come as JSON, so give it another type or "
                f"pass it through ToolContext: {one_line(str(error).partition('. ')[0])}"
            ) from None
        if b'"writeOnly":true' in json.encode(self.schema.get("$defs")):
            raise UsageError(
                f"{signature.name} nests a secret type. Make it a parameter of its own."
            )
        properties = self.schema["properties"]
        self.secret = tuple(n for n, p in properties.items() if b'"writeOnly":' in json.encode(p))
        types = set(re.findall(r"'type': '(\w+)'", repr(self._model.__pydantic_core_schema__)))
        self._needs_respelling = bool(types & {"decimal", "set", "frozenset"})
        self._has_iterators = "generator" in types

    def validate(self, given: Arguments) -> tuple[Arguments, dict[str, Any]]:
        stored, model = self._read(given)
        if stored != given:
            # The function gets what a later process would get from the store.
            again, model = self._read(stored)
            if again != stored:
                raise BadArguments("the tool's own types change them each time that they are read")
        if self._has_iterators:
            # An `Iterable` can be read only once, and storing it has used it up.
            model = self._parse(stored)
        values = dict(zip(self._names, model.__dict__.values(), strict=False))
        return stored, {**values, **(model.__pydantic_extra__ or {})}

    def _parse(self, given: Arguments) -> Any:
        try:
            return self._model.__pydantic_validator__.validate_json(json.encode(given), strict=True)
        except self._invalid as error:
            causes = error.errors(include_url=False, include_input=False)[:5]
            raise BadArguments(
                "; ".join(f"{'.'.join(map(str, c['loc'])):.200}: {c['msg']}" for c in causes)
            ) from None

    def _read(self, given: Arguments) -> tuple[Arguments, Any]:
        model = self._parse(given)
        dump = self._model.__pydantic_serializer__.to_python
        stored: Arguments = dump(model, mode="json", by_alias=True, round_trip=True, warnings=False)
        if self._needs_respelling:
            stored = _respelt(stored, dump(model, by_alias=True, round_trip=True, warnings=False))
        for name in self.secret:
            if stored[name] is not None:
                value = getattr(model, f"f{self._names.index(name)}")
                stored[name] = given[name] if name in given else value.get_secret_value()
        return stored, model


def _field(parameter: inspect.Parameter, hints: dict[str, Any]) -> Any:
    from typing import Annotated

    from pydantic import Field
    from pydantic.fields import FieldInfo

    kind, default = hints.get(parameter.name, Any), parameter.default
    if isinstance(default, FieldInfo):
        return Annotated[kind, default], Field(alias=parameter.name)
    if default is not parameter.empty:
        try:
            arguments.parse({parameter.name: default})
        except BadArguments as error:
            raise UsageError(
                f"The default of '{parameter.name}' cannot be shown to a reviewer: {error}. "
                "Use None, or bind it with functools.partial."
            ) from None
    if default is None:
        kind = Optional[kind]  # noqa: UP045 - `|` refuses some annotations
    return kind, Field(... if default is parameter.empty else default, alias=parameter.name)


def _without_titles(schema: dict[str, Any]) -> dict[str, Any]:
    """Titles repeat the names, and cost tokens in every request."""
    for node in (schema, *schema.get("$defs", {}).values()):
        for part in (node, *node.get("properties", {}).values()):
            part.pop("title", None)
    return schema


def _respelt(stored: Any, value: Any) -> Any:
    """The stored form of a value, with its decimals in plain digits and its sets sorted.

    A set's order differs between processes, which would make one call look like two.
    """
    if isinstance(value, Decimal) and stored == str(value):
        return plain_digits(value)
    if isinstance(value, set | frozenset):
        by_text = {str(item): item for item in value}
        return sorted((_respelt(s, by_text.get(str(s))) for s in stored), key=json.encode)
    if isinstance(stored, dict) and isinstance(value, dict) and len(stored) == len(value):
        return {k: _respelt(stored[k], v) for k, v in zip(stored, value.values(), strict=True)}
    if isinstance(stored, list) and isinstance(value, list | tuple) and len(stored) == len(value):
        return list(map(_respelt, stored, value))
    return stored


class Signature:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.original = function
        if isinstance(function, partial) and not hasattr(function, "__name__"):
            self.original = function.func
        self.name: str = getattr(self.original, "__name__", type(self.original).__name__)
        self.whole = _unbound(function)
        self.hints = _hints(function, self.whole)
        parameters = self.whole.parameters.values()
        self.context = [p.name for p in parameters if _is_context(self.hints.get(p.name))]
        self.named = [
            parameter
            for parameter in parameters
            if parameter.name not in self.context
            and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        ]
        self.takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)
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


def _unbound(function: Callable[..., Any]) -> inspect.Signature:
    """What a `partial` has bound, such as a key or a tenant, is not the model's to see or set."""
    whole = inspect.signature(function)
    bound = function.keywords if isinstance(function, partial) else ()
    return whole.replace(parameters=[p for p in whole.parameters.values() if p.name not in bound])


def _is_context(hint: Any) -> bool:
    kinds = (hint, *get_args(hint))
    return any(isinstance(kind, type) and issubclass(kind, BaseContext) for kind in kinds)


def _hints(function: Callable[..., Any], signature: inspect.Signature) -> dict[str, Any]:
    """Resolve each hint alone, so that a return type under `TYPE_CHECKING` spoils no other."""
    target = inspect.unwrap(getattr(function, "func", function))
    scope = getattr(target, "__globals__", None) or vars(inspect.getmodule(target) or inspect)
    written = {name: p.annotation for name, p in signature.parameters.items()}
    hints: dict[str, Any] = {}
    for name, annotation in {**written, "return": signature.return_annotation}.items():
        if annotation is signature.empty:
            continue
        holder = type("Holder", (), {"__annotations__": {name: annotation}})
        try:
            hints |= get_type_hints(
                holder, scope, {"ToolContext": BaseContext}, include_extras=True
            )
        except NameError as error:
            if name != "return":
                raise UsageError(
                    f"The type of '{name}' cannot be found at run time ({error}). "
                    "Define or import it at the top of its module."
                ) from None
    return hints
