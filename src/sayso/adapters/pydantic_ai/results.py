"""Between outcomes and what a tool of Pydantic AI returns or raises."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from pydantic_ai import exceptions as signals
from pydantic_ai import messages as parts

from sayso.adapters.bridge import Answer
from sayso.core.errors import ToolError

RETRIES = (signals.ModelRetry, signals.ToolRetryError, signals.ToolRetriesExceeded)


@dataclass
class Deferred:
    """The result of a tool that raised `CallDeferred`: it has run, and the application answers."""

    metadata: dict[str, Any] | None
    kind: Any


def read_out(result: Any) -> Any:
    """Pydantic AI would run a generator as it writes the request, when the call is long over."""
    if isinstance(result, parts.ToolReturn):
        return replace(result, return_value=read_out(result.return_value))
    if type(result) is dict:
        return {key: read_out(item) for key, item in result.items()}
    if type(result) is tuple:
        return tuple(map(read_out, result))
    if type(result) is list or isinstance(result, Iterator):
        return [read_out(item) for item in result]
    return result


def result_of(answer: Answer) -> Any:
    raised = answer.raised
    answer.raise_if_paused()
    if isinstance(raised, ToolError) and isinstance(raised.__cause__, RETRIES):
        raise _signal_with_note(raised.__cause__, answer.note)
    if isinstance(raised, signals.ToolFailedError):
        raise _signal_with_note(raised, answer.note)
    if answer.notice:
        raise signals.ApprovalRequired(answer.notice)
    if isinstance(answer.value, Deferred):
        raise signals.CallDeferred(answer.value.metadata, kind=answer.value.kind)
    if answer.has_value:
        return _with_note(answer.value, answer.note)
    if answer.failed:
        raise signals.ToolFailed(answer.text)
    return answer.text


def _with_note(value: Any, note: str) -> Any:
    if not note:
        return value
    if isinstance(value, parts.ToolReturn):
        return replace(value, return_value=_with_note(value.return_value, note))
    if isinstance(value, str):
        return note + value
    # Pydantic AI finds files only among the items of the result itself.
    has_files = isinstance(value, list | tuple) and any(map(parts.is_multi_modal_content, value))
    return [note, *value] if has_files else [note, value]


def _signal_with_note(signal: Exception, note: str) -> Exception:
    if isinstance(signal, signals.ToolFailedError):
        signal.tool_failed.content = _with_note(signal.tool_failed.content, note)
    elif isinstance(signal, signals.ToolRetryError):
        signal.tool_retry.content = _with_note(signal.tool_retry.content, note)
    elif isinstance(signal, signals.ModelRetry):
        signal.message = note + signal.message
    return signal
