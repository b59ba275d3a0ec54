"""A model's call as it stands in a history, where it can be read and repaired."""

from collections.abc import Mapping, MutableMapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from msgspec import DecodeError, json

from sayso.core.arguments import NOT_JSON
from sayso.core.conversation import field
from sayso.core.results import as_text, storable
from sayso.core.secrets import NO_SECRETS

_CUT_OFF = "sayso/cut_off"


class Slot(NamedTuple):
    """A field of a dict or of an SDK object."""

    holder: Any
    name: str

    def get(self) -> Any:
        return field(self.holder, self.name)

    def set(self, value: Any) -> None:
        if isinstance(self.holder, MutableMapping):
            self.holder[self.name] = value
        else:
            setattr(self.holder, self.name, value)


@dataclass(frozen=True, slots=True)
class ModelCall:
    """A call where it stands in the history.

    Arguments that must not run are replaced there by an object that says why. An empty object
    would not do: if the turn were answered again, the tool would run with its defaults.
    """

    name: str
    id_slot: Slot
    arguments_slot: Slot
    form: Literal["json", "object", "free text"]

    @property
    def id(self) -> str:
        return str(self.id_slot.get() or "")

    @property
    def arguments(self) -> Any:
        """As the model wrote them."""
        written = self._noted(NOT_JSON)
        # A model may copy the note that it has seen, and nothing inside one may run.
        return written if written and _object(written) is None else self.arguments_slot.get()

    @property
    def cut_off(self) -> str | None:
        """How the call's reply ended, if that was early."""
        return self._noted(_CUT_OFF)

    def mark_cut_off(self, ending: str) -> None:
        self._write({_CUT_OFF: ending})

    def repair(self) -> None:
        """Ollama, vLLM and llama.cpp refuse a history in which arguments are not a JSON object."""
        given = self.arguments_slot.get()
        if self.form == "free text" or not isinstance(given, str | None):
            return
        if not (given and given.strip()):
            self._write({})
        elif _object(given) is None:
            self._write({NOT_JSON: storable(given, NO_SECRETS)})

    def _write(self, arguments: dict[str, str]) -> None:
        is_object = self.form == "object" or isinstance(self.arguments_slot.get(), Mapping)
        self.arguments_slot.set(arguments if is_object else as_text(arguments))

    def _noted(self, key: str) -> str | None:
        given = self.arguments_slot.get()
        note = field(_object(given) if isinstance(given, str) and key in given else given, key)
        return note if isinstance(note, str) else None


def _object(text: str) -> dict[str, Any] | None:
    try:
        return json.decode(text, type=dict)
    except (DecodeError, UnicodeError, RecursionError):
        return None


def listed(value: Any) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) else ()


def name_of(body: Any, group: str | None = None) -> str:
    """The name with its namespace, if any, since a tool in a namespace is never the gate's."""
    parts = (group and field(body, group), field(body, "name"))
    return ".".join(str(part) for part in parts if part)
