"""Read what was sent: as the arguments that are judged, and as the values that the tool takes."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import suppress
from copy import copy
from functools import lru_cache
from types import GenericAlias
from typing import Annotated, Any, NamedTuple, Optional

from msgspec import json

from sayso.agent.signature import Signature
from sayso.core import arguments, as_sent, defaults
from sayso.core.action import Arguments, Marks
from sayso.core.arguments import BadArguments, copied
from sayso.core.errors import UsageError
from sayso.core.reasons import NOTHING_FOUND, Findings
from sayso.core.text import one_line
from sayso.core.tools import Omissions


class Reading(NamedTuple):
    arguments: Arguments
    """For rules and cards: the values that the tool will have, as JSON, with their defaults."""
    as_sent: Marks
    """How what was sent differs from `arguments`."""
    values: dict[str, Any]
    """For checks and stagers: every value, in its Python type."""
    passed: dict[str, Any]
    """What the tool's function is called with."""
    findings: Findings = NOTHING_FOUND
    """What a JSON Schema could not check, or refuses and leaves to the tool."""

    @classmethod
    def of_misfit(cls, sent: Arguments, cause: str) -> "Reading":
        return cls(sent, {}, copied(sent), copied(sent), Findings(misfit=cause))

    @property
    def sent(self) -> Arguments:
        found: Arguments = as_sent.sent(self.arguments, self.as_sent)
        return found


class Validator:
    schema: dict[str, Any]
    omissions: Omissions
    secret: tuple[str, ...] = ()

    def read(self, sent: Arguments) -> Reading:
        raise NotImplementedError

    def read_pinned(self, sent: Arguments, pinned: Arguments, marks: Marks) -> Reading:
        """Read `pinned`, which is `sent` with the values spelt out that would otherwise change."""
        return self.read(pinned if self.omissions == "none" else sent)

    def with_objects(self, given: Mapping[str, Any]) -> tuple["Validator", Mapping[str, Any]]:
        """For arguments from Python: a validator that keeps their objects, and their JSON."""
        return self, given


class SchemaValidator(Validator):
    def __init__(self, schema: dict[str, Any], *, sends_defaults: bool) -> None:
        from sayso.core import schemas

        self.schema = json.decode(json.encode(schema))
        self.omissions = "none" if sends_defaults else "all"
        self._check = schemas.check
        if sends_defaults:
            schemas.require_well_formed(self.schema)

    def read(self, sent: Arguments) -> Reading:
        unchecked = self._check(self.schema, sent, checked_again=self.omissions == "all")
        shown, marks = defaults.filled(self.schema, sent)
        if self.omissions == "all":
            return Reading(shown, marks, copied(shown), copied(sent), Findings(unchecked=unchecked))
        try:
            if marks:
                self._check(self.schema, shown)
        except BadArguments:
            # The function would get defaults that its own schema refuses.
            shown, marks = sent, {}
        values = copied(shown)
        return Reading(shown, marks, values, values, Findings(doubts=unchecked))


class SignatureValidator(Validator):
    """Validates strictly as JSON: `"900"` and `true` are not numbers, but a date is text."""

    def __init__(self, signature: Signature) -> None:
        from pydantic import ConfigDict, PydanticUserError, ValidationError, create_model

        from sayso.agent.values import ABSENT, ValueReader

        self._invalid, self._absent = ValidationError, ABSENT  # Importing for each call is slow.
        self._parameters = {parameter.name: parameter for parameter in signature.named}
        # Fields have made-up names, since a parameter may be called `schema` or `_private`.
        self._fields = {name: f"f{n}" for n, name in enumerate(self._parameters)}
        fields = {self._fields[p.name]: _field(p, signature.hints) for p in signature.named}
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
        properties = {name: json.encode(p) for name, p in self.schema["properties"].items()}
        self.secret = tuple(name for name, p in properties.items() if b'"writeOnly":' in p)
        self._structured = [name for name, p in properties.items() if b'"$ref":' in p]
        self._objects: dict[str, tuple[Any, Any, Any]] = {}
        """Of one call from Python: each object as JSON, as it was given, and as it is passed."""

        nodes = list(_nodes(self._model.__pydantic_core_schema__))
        models = [
            n["cls"] for n in nodes if n.get("type") == "model" and n["cls"] is not self._model
        ]
        self.omissions = "nested" if models else "none"
        self._has_iterators = any(node.get("type") == "generator" for node in nodes)
        self._reader = ValueReader(_aliases(nodes))
        self._secret_reader = ValueReader({}, reveals_secrets=True)

    def read(self, sent: Arguments) -> Reading:
        values, shown, marks = self._parse(sent), {}, {}
        for name, value in values.items():
            reader = self._secret_reader if name in self.secret else self._reader
            shown[name], mark = reader.read(value, sent.get(name, self._absent))
            if mark:
                marks[name] = mark if name in sent else as_sent.DEFAULT
        if self._has_iterators:
            # An `Iterable` can be read only once, and showing it has used it up.
            values = self._parse(sent)
        passed = values
        if len(sent) < len(values):
            passed = {
                n: v for n, v in values.items() if n in sent or not self._is_own_default(n, v)
            }
        return Reading(shown, marks, values, passed)

    def _is_own_default(self, name: str, value: Any) -> bool:
        """Whether Python itself gives the function this value if it is not passed."""
        parameter = self._parameters[name]
        return parameter.kind is not parameter.POSITIONAL_ONLY and parameter.default == value

    def read_pinned(self, sent: Arguments, pinned: Arguments, marks: Marks) -> Reading:
        reading = self.read(pinned)
        self._reader.unset_defaults(reading.values, marks)
        return reading._replace(as_sent=reading.as_sent | marks)

    def _parse(self, sent: Arguments) -> dict[str, Any]:
        # A reviewer may have edited an object's JSON, and its owner may have changed the object.
        kept = {
            name: passed
            for name, (plain, given, passed) in self._objects.items()
            if sent.get(name) == plain == self._reader.set_fields(given)
        }
        model: Any = self._model
        if kept:
            model = _unchecked(model, tuple((self._fields[name], name) for name in kept))
        try:
            read = model.__pydantic_validator__.validate_json(json.encode(sent), strict=True)
        except self._invalid as error:
            causes = error.errors(include_url=False, include_input=False)[:5]
            raise BadArguments(
                "; ".join(f"{'.'.join(map(str, c['loc'])):.200}: {c['msg']}" for c in causes)
            ) from None
        values = dict(zip(self._parameters, read.__dict__.values(), strict=False))
        return values | (read.__pydantic_extra__ or {}) | kept

    def with_objects(self, given: Mapping[str, Any]) -> tuple[Validator, Mapping[str, Any]]:
        """An object has been validated already, and a second time could change it."""
        if not self._structured:
            return self, given
        from sayso.agent.values import holds_objects

        objects = {}
        for name in self._structured:
            # What is not of the parameter's own type goes through JSON, like any other value.
            with suppress(Exception):
                if holds_objects(given.get(name)):
                    field, holder = self._fields[name], self._model.model_construct()
                    validator = self._model.__pydantic_validator__
                    validator.validate_assignment(holder, field, given[name], strict=True)
                    plain = self._reader.set_fields(given[name])
                    objects[name] = plain, given[name], getattr(holder, field)
        if not objects:
            return self, given
        keeping = copy(self)
        keeping._objects = objects
        return keeping, {**given, **{name: forms[0] for name, forms in objects.items()}}


@lru_cache(maxsize=256)
def _unchecked(model: Any, names: tuple[tuple[str, str], ...]) -> Any:
    """The same model, which takes any value for these fields."""
    from pydantic import Field, create_model

    fields: dict[str, Any] = {field: (Any, Field(alias=name)) for field, name in names}
    return create_model("Arguments", __base__=model, **fields)


def _field(parameter: inspect.Parameter, hints: dict[str, Any]) -> Any:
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


def _nodes(core_schema: Any) -> Iterator[dict[str, Any]]:
    waiting = [core_schema]
    for node in waiting:
        if isinstance(node, dict):
            yield node
            waiting += node.values()
        elif isinstance(node, list | tuple):
            waiting += node


def _aliases(nodes: list[dict[str, Any]]) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for node in nodes:
        if node.get("type") in ("typed-dict", "dataclass-args"):
            fields = node["fields"]
            named = fields.items() if isinstance(fields, dict) else ((f["name"], f) for f in fields)
            for name, field in named:
                if isinstance(alias := field.get("validation_alias"), str):
                    found.setdefault(name, set()).add(alias)
    return found
