"""A span around a flow."""

from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, ParamSpec

from sayso.agent.flows import Flow
from sayso.core import tracing
from sayso.core.outcome import Outcome

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer

P = ParamSpec("P")


def traced(name: str) -> Callable[[Callable[P, Flow[Outcome]]], Callable[P, Flow[Outcome]]]:
    def decorate(function: Callable[P, Flow[Outcome]]) -> Callable[P, Flow[Outcome]]:
        @wraps(function)
        def start(*args: P.args, **kwargs: P.kwargs) -> Flow[Outcome]:
            flow, tracer = function(*args, **kwargs), tracing.tracer()
            return _in_span(tracer, name, flow) if tracer else flow

        return start

    return decorate


def _in_span(tracer: "Tracer", name: str, flow: Flow[Outcome]) -> Flow[Outcome]:
    with tracing.span(tracer, name) as span:
        outcome = yield from flow
        tracing.describe(span, outcome.action)
        return outcome
