"""Ask a model why it makes a call, in the tool's schema, and take the answer out again."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from msgspec import json

from sayso.core import arguments, schema_types
from sayso.core.results import as_text
from sayso.core.schema_types import resolved

_REASONING = {
    "type": "string",
    "description": (
        "One or two sentences for the person who reviews this call: why it is right, and which "
        "facts support it."
    ),
}
_CONFIDENCE = {
    "type": "number",
    "description": (
        "From 0 to 1: the chance that a careful reviewer would approve this exact call. Give a "
        "low number if you guessed an argument or the request was unclear."
    ),
}


class SplitArguments(NamedTuple):
    arguments: Any
    """The tool's own, with the numerals of JSON text kept as `Raw`, so that money stays exact.

    What cannot be read comes back as it was given, so that the gate names the fault.
    """
    reasoning: str | None = None
    confidence: Any = None
    """Unchecked: the gate sends a call with a senseless one to a person."""


class ReasoningFields:
    """The `reasoning` and `confidence` fields of one tool.

    A tool that has an argument of such a name keeps it, and the field gets a longer name.
    """

    __slots__ = ("_confidence", "_reasoning", "_schema")

    def __init__(
        self, schema: Mapping[str, Any], *, reasoning: bool = True, confidence: bool = False
    ) -> None:
        # A recursive model's schema is only a `$ref`, whose target would not admit the fields.
        self._schema = resolved(schema, schema) or schema
        taken = _argument_names(self._schema)
        self._reasoning = _free_name("reasoning", taken) if reasoning else None
        self._confidence = _free_name("confidence", taken) if confidence else None

    def schema(self, *, required: bool = True) -> dict[str, Any]:
        """What the model is shown. Required fields keep a strict schema strict."""
        # A model writes fields in order: its reasons before the arguments, its confidence after.
        first = {self._reasoning: dict(_REASONING)} if self._reasoning else {}
        last = {self._confidence: dict(_CONFIDENCE)} if self._confidence else {}
        fields = {**first, **schema_types.properties(self._schema), **last}
        schema = {"type": "object", **self._schema, "properties": fields}
        if required and (first or last):
            schema["required"] = [*first, *schema_types.required_in(self._schema), *last]
        return schema

    def split(self, given: Any) -> SplitArguments:
        """Take the fields out of a mapping or of the model's JSON text. Either may be missing."""
        try:
            own = arguments.Written({} if given is None else given)
        except arguments.BadArguments:
            return SplitArguments(given)
        reasoning = own.pop(self._reasoning, None) if self._reasoning else None
        confidence = own.pop(self._confidence, None) if self._confidence else None
        said = as_text(reasoning).strip() if reasoning else ""
        return SplitArguments(own, said or None, json.decode(json.encode(confidence)))


def _argument_names(root: Mapping[str, Any]) -> set[str]:
    """The names in every branch, also those beside a `type`, which `alternatives` leaves out."""
    names, waiting, seen = set[str](), [root], set()
    while waiting:
        if id(node := waiting.pop()) not in seen:
            seen.add(id(node))
            part = resolved(node, root)
            names.update(schema_types.properties(part), schema_types.required_in(part))
            for branches in map(part.get, ("allOf", "anyOf", "oneOf")):
                waiting += branches if isinstance(branches, list) else ()
    return names


def _free_name(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_for_reviewer"
    return name
