"""What a client can do for a server, as a set of names.

A server is told of no more than its clients have, since it may act differently for each.
"""

from collections.abc import Awaitable, Callable
from typing import Any

from mcp import types

Abilities = frozenset[str]
Answer = Callable[[types.InputRequest], Awaitable[Any]]
_PARTS = {"sampling": ("tools", "context"), "elicitation": ("form", "url"), "roots": ()}


def declared(capabilities: types.ClientCapabilities | None) -> Abilities:
    names: set[str] = set()
    for name, parts in _PARTS.items():
        if (given := getattr(capabilities, name, None)) is not None:
            names |= {name, *(f"{name}.{p}" for p in parts if getattr(given, p) is not None)}
    if "elicitation" in names and "elicitation.url" not in names:
        names.add("elicitation.form")  # Before there were modes, it meant forms.
    return frozenset(names)


def needed_for(question: types.InputRequest) -> str:
    if isinstance(question, types.ElicitRequest):
        return f"elicitation.{question.params.mode}"
    if isinstance(question, types.CreateMessageRequest):
        plain = question.params.tools is None and question.params.tool_choice is None
        return "sampling" if plain else "sampling.tools"
    return "roots"


def answer_type(question: types.InputRequest) -> Any:
    return {
        "roots": types.ListRootsResult,
        "sampling": types.CreateMessageResult,
        "sampling.tools": types.CreateMessageResultWithTools,
    }.get(needed_for(question), types.ElicitResult)


def client_options(abilities: Abilities, answer: Answer) -> dict[str, Any]:
    """The SDK's client declares a capability if it is given the callback."""

    def parts(name: str) -> dict[str, Any]:
        return {part: {} for part in _PARTS[name] if f"{name}.{part}" in abilities}

    # `_meta` describes the server's connection, which may be of another revision.
    async def sample(_: object, params: types.CreateMessageRequestParams) -> Any:
        params = params.model_copy(update={"meta": None})
        return await answer(types.CreateMessageRequest(params=params))

    async def elicit(_: object, params: types.ElicitRequestParams) -> Any:
        return await answer(types.ElicitRequest(params=params.model_copy(update={"meta": None})))

    async def list_roots(_: object) -> Any:
        return await answer(types.ListRootsRequest())

    return {
        "sampling_callback": sample if "sampling" in abilities else None,
        "sampling_capabilities": types.SamplingCapability(**parts("sampling")),
        "elicitation_callback": elicit if "elicitation" in abilities else None,
        "elicitation_capabilities": types.ElicitationCapability(**parts("elicitation")),
        "list_roots_callback": list_roots if "roots" in abilities else None,
    }
