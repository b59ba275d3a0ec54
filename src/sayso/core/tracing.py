"""OpenTelemetry spans, for an application that has set up tracing. Others pay nothing.

Spans carry names and statuses only: arguments, results and errors may hold secrets.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from sayso.core.action import Action
from sayso.core.status import Status

if TYPE_CHECKING:
    from opentelemetry.trace import Span, Tracer


def tracer() -> "Tracer | None":
    trace = sys.modules.get("opentelemetry.trace")
    # Many frameworks import the module, and its public look-up searches the environment each time.
    if trace is None or getattr(trace, "_TRACER_PROVIDER", None) is None:
        return None
    found: Tracer = trace.get_tracer("sayso")
    return found


@contextmanager
def span(tracer: "Tracer", name: str) -> Iterator["Span"]:
    from opentelemetry.trace import StatusCode

    with tracer.start_as_current_span(
        name, record_exception=False, set_status_on_exception=False
    ) as current:
        try:
            yield current
        except Exception as error:
            current.set_status(StatusCode.ERROR, type(error).__name__)
            raise


def describe(span: "Span", action: Action) -> None:
    from opentelemetry.trace import StatusCode

    span.set_attributes(
        {
            "gen_ai.agent.name": action.agent,
            "gen_ai.conversation.id": action.run.id,
            "gen_ai.tool.name": action.tool,
            "gen_ai.tool.call.id": action.call_id,
            "sayso.action.id": action.id,
            "sayso.tier": str(action.tier),
            "sayso.status": str(action.status),
            "sayso.code": str(action.code),
        }
    )
    if action.status in (Status.FAILED, Status.UNKNOWN):
        span.set_status(StatusCode.ERROR, str(action.code))
