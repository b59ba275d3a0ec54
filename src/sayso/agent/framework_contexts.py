"""The objects that agent frameworks pass to a tool, known by name so that none is imported."""

from collections.abc import Collection
from typing import Any, get_args, get_origin

from sayso.agent.signature import Signature

# By package and class: the attribute that holds the application's own object, if there is one.
_CLASSES = {
    ("langgraph", "ToolRuntime"): "context",
    ("pydantic_ai", "RunContext"): "deps",
    ("agents", "RunContextWrapper"): "context",
    ("google", "ReadonlyContext"): None,
}
_USUAL_NAMES = ("runtime", "tool_context", "ctx")


def parameters(signature: Signature, arguments: Collection[str]) -> list[str]:
    """Those that ask for the framework's context: by their type, or without one by their name."""

    def asks(name: str) -> bool:
        if name in signature.hints:
            return _is_context(signature.hints[name])
        # A `ctx` alone holds all the arguments, as any lone parameter does.
        return name in _USUAL_NAMES and name not in arguments and required != ["ctx"]

    required = [p.name for p in signature.named if p.default is p.empty]
    return [
        p.name
        for p in signature.named
        if (p.name in required or p.name in signature.hints) and asks(p.name)
    ]


def deps_in(context: object) -> Any:
    for known in _lineage(type(context)):
        if name := _CLASSES.get(known):
            return getattr(context, name)
    return None


def _is_context(hint: Any) -> bool:
    kinds = (get_origin(part) or part for part in (hint, *get_args(hint)))
    return any(known in _CLASSES for kind in kinds for known in _lineage(kind))


def _lineage(kind: Any) -> list[tuple[str, str]]:
    bases = getattr(kind, "__mro__", ())
    return [(base.__module__.partition(".")[0], base.__name__) for base in bases]
