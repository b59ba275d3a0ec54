"""Ask a tool's `summary` and `preview` functions about a call. One that fails stops nothing."""

import logging
from functools import partial

from sayso.agent.base import BaseRun
from sayso.agent.flows import Flow, invoke
from sayso.agent.tool import Tool, described
from sayso.agent.validators import Reading
from sayso.core import arguments, as_sent
from sayso.core.action import Action, Preview
from sayso.core.sentence import given_sentence

log = logging.getLogger("sayso")


def summary(run: BaseRun, tool: Tool, reading: Reading, id: str | None) -> Flow[str | None]:
    """None leaves the sentence to the service."""
    if tool.summarize is None:
        return None
    try:
        said = yield from invoke(
            partial(tool.summarize, tool.copied(reading), run.tool_context(id))
        )
        if not isinstance(said, str):
            raise TypeError(f"it gave a {type(said).__name__}, not text")
    except Exception as error:
        log.warning("The `summary` of %s failed: %s", tool.name, _cause(run, error))
        return None
    return given_sentence(run.transcript.scrubber.text(said))


def preview(run: BaseRun, tool: Tool, reading: Reading, id: str | None) -> Flow[Preview | None]:
    if tool.previewer is None:
        return None
    try:
        values, hide = tool.copied(reading), run.transcript.scrubber
        return (yield from tool.previewer.look(values, run.tool_context(id), hide))
    except Exception as error:
        return failed_preview(run, error)


def unedited_preview(
    run: BaseRun, tool: Tool, reading: Reading, action: Action
) -> Flow[Preview | None]:
    """Today's preview of the call as the agent proposed it. `reading` is of the edited call."""
    first, first_marks = action.as_proposed, action.proposed_as_sent or {}
    # What the edit left alone comes from the reading, since only that has the secrets.
    kept = first.keys() - arguments.changes(first, action.arguments).keys()
    shown = first | {name: reading.arguments[name] for name in kept & reading.arguments.keys()}
    marks = first_marks | {name: reading.as_sent[name] for name in kept & reading.as_sent.keys()}
    try:
        earlier = tool.read_again(
            as_sent.sent(shown, marks), *tool.with_new_defaults(action, shown, marks)
        )
    except Exception as error:
        return failed_preview(run, error)
    return (yield from preview(run, tool, earlier, action.id))


def failed_preview(run: BaseRun, error: Exception) -> Preview:
    return Preview(error=_cause(run, error))


def _cause(run: BaseRun, error: Exception) -> str:
    return run.transcript.line(described(error))
