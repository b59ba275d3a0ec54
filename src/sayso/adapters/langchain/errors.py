"""Offer a tool's exception to the retries and error handlers around the gate.

No middleware can get outside those that are listed before it, so `ToolNode` is patched: an
exception that none of them takes becomes the gate's message there, and the run goes on.
"""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph._internal._constants import CONFIG_KEY_CALL
from langgraph.prebuilt import ToolNode

from sayso.adapters.langchain.probe import PATCHES
from sayso.adapters.langchain.results import Reply


@dataclass
class _Attempts:
    """One call on its way through all the middleware, which may try it several times."""

    failure: Reply | None = None
    """The gate's latest reply, if it raised the tool's exception in its place."""
    result: Any = None


_attempts: ContextVar[_Attempts] = ContextVar("sayso_attempts")
RETRIED_RUN = "sayso_retried_run"
"""In a node's config under `with_retry`: the run of all its tries, if they have no other."""


def offer_error(reply: Reply) -> None:
    # A middleware that calls on in a bare thread has left the patch behind.
    if attempts := _attempts.get(None):
        error = reply.answer.unhandled
        attempts.failure = reply if error else None
        if error:
            raise error


@PATCHES.wrap(ToolNode, "_run_one")
def _run_one(own: Any, node: ToolNode, call: Any, input_type: str, runtime: Any) -> Any:
    with _outermost(runtime.config) as attempts:
        attempts.result = own(node, call, input_type, runtime)
    return attempts.result


@PATCHES.wrap(ToolNode, "_arun_one")
async def _arun_one(own: Any, node: ToolNode, call: Any, input_type: str, runtime: Any) -> Any:
    with _outermost(runtime.config) as attempts:
        attempts.result = await own(node, call, input_type, runtime)
    return attempts.result


@contextlib.contextmanager
def _outermost(config: RunnableConfig) -> Iterator[_Attempts]:
    token = _attempts.set(attempts := _Attempts())
    try:
        yield attempts
    except Exception as error:
        failure = attempts.failure
        if failure is None or error is not failure.answer.unhandled:
            raise
        if failure.answer.read_only and _node_is_retried(config):
            raise
        attempts.result = failure.result()
    else:
        if attempts.failure:
            attempts.result = attempts.failure.with_note(attempts.result)
    finally:
        _attempts.reset(token)


def _node_is_retried(config: RunnableConfig) -> bool:
    if RETRIED_RUN in config["configurable"]:
        return True
    # LangGraph shows a node its task only among the arguments of this function.
    call = config["configurable"].get(CONFIG_KEY_CALL)  # A node may be run with no graph.
    return bool(call and (call.args[0]().retry_policy or call.keywords["retry_policy"]))
