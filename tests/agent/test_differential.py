"""The gate changes nothing: the same function and arguments, with and without `@gate.tool`."""

import asyncio
import functools
import inspect
import itertools
import json
import pickle
from collections.abc import Awaitable
from datetime import date, datetime
from decimal import Decimal
from inspect import Parameter
from pathlib import Path
from typing import Any, Literal
from uuid import UUID

import anyio
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

from sayso import Code, Gate, OutcomeUnknown, ToolError
from sayso.core.clock import ManualClock
from sayso.testing import ScriptedReviewer, approve
from tests.agent.samples import PNG, RESULTS, Box, Order, Patch, Point, Speed, coroutine, seen
from tests.helpers import PATIENCE, forking_after
from tests.shop.ledger import Ledger

_agents = (f"agent{number}" for number in itertools.count())


class Trial:
    """One function. Each step has a new gate, which shares only the store with the others."""

    def __init__(self, deployment, function):
        self.deployment, self.function, self.agent = deployment, function, next(_agents)
        self.reviewer = deployment.reviewer()

    def gate(self, **options):
        gate = self.deployment.gate(self.agent)
        self.gated = gate.tool(self.function, name="act", **options)
        return gate

    def auto(self, arguments):
        return self.gate(tier="auto").run().call("act", arguments)

    def read_only(self, arguments):
        return self.gate(read_only=True).run().call("act", arguments)

    def from_a_loop(self, arguments):
        return asyncio.run(self.gate(tier="auto").run().acall("act", arguments))

    def approve(self, arguments, edit=None):
        pending = self.gate().run().call("act", arguments, wait=0)
        assert pending.status == "pending", pending.message
        self.reviewer.approve(pending.id, edit)
        return pending.id

    def approved(self, arguments, edit=None):
        return self.gate().resume(self.approve(arguments, edit), wait=0)

    def by_a_worker(self, arguments, edit=None):
        id = self.approve(arguments, edit)
        assert self.gate().worker().drain() == 1
        return self.gate().resume(id, wait=0)


WAYS = [Trial.auto, Trial.read_only, Trial.from_a_loop, Trial.approved, Trial.by_a_worker]

TEXT = st.text(max_size=4)
NUMBERS = st.integers(-(2**70), 2**70)
FLOATS = st.floats(allow_nan=False, allow_infinity=False)
PATCHES = st.fixed_dictionaries(
    {},
    optional={
        "name": st.none() | TEXT,
        "tags": st.lists(TEXT, max_size=2),
        "dry_run": st.booleans(),
        "cardNumber": TEXT,
    },
)
# Each type, with the JSON that a model could send for it.
LEAVES = [
    (str, TEXT),
    (int, NUMBERS),
    (float, FLOATS | st.integers(-9, 9)),
    (bool, st.booleans()),
    (bytes, TEXT),
    (Decimal, st.decimals(-999, 999, places=2).map(str)),
    (date, st.dates().map(str)),
    (datetime, st.sampled_from(["2027-01-01T09:00:00", "2027-01-01T09:00:00.500+02:00"])),
    (UUID, st.uuids().map(str)),
    (Path, st.sampled_from(["a.txt", "/tmp//b/"])),
    (Speed, st.sampled_from(["slow", "fast"])),
    (Literal["a", 1], st.sampled_from(["a", 1])),
    (int | str, NUMBERS | TEXT),
    (Any, st.none() | FLOATS | st.dictionaries(TEXT, st.lists(NUMBERS, max_size=2), max_size=2)),
    (set[int], st.lists(st.integers(0, 3), max_size=3)),
    (Point, st.lists(NUMBERS, min_size=2, max_size=2)),
    (Box, st.fixed_dictionaries({"width": NUMBERS}, optional={"label": TEXT})),
    (Patch, PATCHES),
    (Patch, PATCHES),
    (Order, st.fixed_dictionaries({"cents": st.integers(0, 9)}, optional={"patch": PATCHES})),
]
TYPES = st.recursive(
    st.sampled_from(LEAVES),
    lambda inner: st.one_of(
        inner.map(lambda t: (list[t[0]], st.lists(t[1], max_size=2))),
        inner.map(lambda t: (tuple[t[0], ...], st.lists(t[1], max_size=2))),
        inner.map(lambda t: (dict[str, t[0]], st.dictionaries(TEXT, t[1], max_size=2))),
        inner.map(lambda t: (t[0] | None, st.none() | t[1])),
    ),
    max_leaves=2,
)
KINDS = [Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY]
NAMES = ["amount", "schema", "model_config", "_private", "json", "größe"]


def read(kind, sent):
    """What a hand-written loop makes of a model's JSON."""
    return TypeAdapter(kind).validate_json(json.dumps(sent))


@st.composite
def calls(draw):
    """A signature, and what a model sends for it."""
    parameters, sent = [], {}
    for name in draw(st.lists(st.sampled_from(NAMES), min_size=1, max_size=3, unique=True)):
        (kind, values), default = draw(TYPES), Parameter.empty
        if draw(st.booleans()):
            default = read(kind, draw(values))
        if default is Parameter.empty or draw(st.booleans()):
            sent[name] = draw(values)
        place = draw(st.sampled_from(KINDS))
        parameters.append(Parameter(name, place, default=default, annotation=kind))
    # Python wants no positional parameter without a default after one that has a default.
    parameters.sort(key=lambda p: (p.kind, p.default is not p.empty))
    if any(p.kind is p.POSITIONAL_ONLY and p.default is not p.empty for p in parameters):
        parameters = [
            p.replace(kind=p.KEYWORD_ONLY) if p.kind is p.POSITIONAL_OR_KEYWORD else p
            for p in parameters
        ]
    parameters.append(Parameter("n", Parameter.KEYWORD_ONLY, annotation=int))
    if draw(st.booleans()):
        parameters.append(Parameter("more", Parameter.VAR_KEYWORD, annotation=date))
        sent |= draw(st.fixed_dictionaries({}, optional={"extra": st.dates().map(str)}))
    return inspect.Signature(parameters), sent | {"n": 1}


def recording(signature, got):
    def act(*args, **kwargs):
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        got.append(seen(dict(bound.arguments)))

    act.__signature__ = signature
    return act


def call_in_python(function, signature, sent):
    known = signature.parameters
    values = {n: read(known.get(n, known.get("more")).annotation, v) for n, v in sent.items()}
    first = [values.pop(n, p.default) for n, p in known.items() if p.kind is p.POSITIONAL_ONLY]
    function(*first, **values)


@settings(
    max_examples=100,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(call=calls())
def test_the_function_gets_what_the_model_sent(on_sqlite, call):
    (signature, sent), got = call, []
    trial = Trial(on_sqlite, recording(signature, got))
    call_in_python(trial.function, signature, sent)
    ungated = got.pop()
    for way in (Trial.auto, Trial.by_a_worker):
        assert way(trial, json.dumps(sent)).status == "succeeded"
        assert got.pop() == ungated
    assert trial.approved(sent | {"n": 2}, {"n": 1}).code is Code.SUCCEEDED_WITH_EDITS
    assert got.pop() == ungated
    trial.gate(tier="auto")
    call_in_python(trial.gated, signature, sent)
    assert got == [ungated]


def giving(result, effects, asynchronous=False):
    def act(amount: int):
        return RESULTS[result](lambda: effects.add(result, amount) or amount)

    async def aact(amount: int):
        return act(amount)

    return aact if asynchronous else act


def awaited(value):
    async def wait():
        return await value

    return awaited(asyncio.run(wait())) if inspect.isawaitable(value) else value


@pytest.mark.parametrize("asynchronous", [False, True])
@pytest.mark.parametrize("result", RESULTS)
def test_the_caller_gets_what_the_function_gave(on_sqlite, tmp_path, result, asynchronous):
    effects = Ledger(tmp_path / "effects")
    trial = Trial(on_sqlite, giving(result, effects, asynchronous))
    ungated = seen(awaited(trial.function(2)))
    ways = [functools.partial(way, trial, {"amount": 2}) for way in WAYS]
    ways += [functools.partial(way, trial, {"amount": 3}, {"amount": 2}) for way in WAYS[-2:]]
    for times, way in enumerate(ways, 2):
        outcome = way()
        # The effect has happened before anyone reads the result, and does not happen again.
        assert (outcome.status, effects.entries) == ("succeeded", [(result, 2)] * times)
        assert seen(outcome.result) == ungated
        assert len(effects.entries) == times
    trial.gate(tier="auto")
    assert seen(awaited(trial.gated(2))) == ungated


@pytest.mark.parametrize("way", [Trial.auto, Trial.by_a_worker])
def test_a_large_result_has_its_types_from_a_worker_or_else_from_the_annotation(on_sqlite, way):
    rows = [Box(width) for width in range(2000)]

    def annotated() -> list[Box]:
        return rows

    trial = Trial(on_sqlite, annotated if way is Trial.auto else lambda: rows)
    assert trial.gate().get(way(trial, {}).id).result == rows


def gate_with_every_result(gate, folder):
    for number, result in enumerate(RESULTS):
        gate.tool(giving(result, Ledger(folder / "effects")), name=f"act{number}")

    @gate.tool
    def update(order: Order, *, speed: Speed = Speed.SLOW):
        (folder / "got").write_bytes(pickle.dumps(seen([order, speed])))

    return gate


def work_elsewhere(url, token, now, folder):
    gate = Gate("support", "v1", url=url, token=token, clock=ManualClock(now))
    gate_with_every_result(gate, folder).worker().drain()


def test_a_worker_in_a_real_process_gets_the_arguments_and_gives_the_types(deployment, tmp_path):
    gate, reviewer = gate_with_every_result(deployment.gate(), tmp_path), deployment.reviewer()
    ids = [gate.run().call(f"act{n}", {"amount": 3}, wait=0).id for n in range(len(RESULTS))]
    for id in ids:
        reviewer.approve(id, {"amount": 2})
    order = {"cents": 2, "patch": {"dry_run": True, "cardNumber": "4242"}}
    reviewer.approve(gate.run().call("update", {"order": order}, wait=0).id)

    where = (deployment.url, deployment.token("agent", "support"), deployment.clock(), tmp_path)
    worker = forking_after(__name__).Process(target=work_elsewhere, args=where, daemon=True)
    worker.start()
    worker.join(PATIENCE)

    assert Ledger(tmp_path / "effects").entries == [(result, 2) for result in RESULTS]
    assert pickle.loads((tmp_path / "got").read_bytes()) == seen([read(Order, order), Speed.SLOW])
    for id, make in zip(ids, RESULTS.values(), strict=True):
        assert seen(gate.resume(id, wait=0).result) == seen(awaited(make(lambda: 2)))


def fail(error):
    raise error


@pytest.mark.parametrize("result", ["text", "generator", "async generator", "awaitable", "future"])
@pytest.mark.parametrize(
    ("error", "code"),
    [
        (KeyError("order"), Code.TOOL_MAY_HAVE_RUN),
        (TimeoutError("order"), Code.TOOL_MAY_HAVE_RUN),
        (ToolError("No such order."), Code.TOOL_FAILED),
        (OutcomeUnknown("The order timed out."), Code.OUTCOME_UNKNOWN),
    ],
)
def test_an_error_is_the_functions_own_however_late_it_comes(on_sqlite, result, error, code):
    trial = Trial(on_sqlite, lambda: RESULTS[result](lambda: fail(error)))
    for way in (Trial.auto, Trial.from_a_loop, Trial.approved):
        outcome = way(trial, {})
        assert (outcome.code, outcome.exception) == (code, error)
    outcome = trial.by_a_worker({})
    assert outcome.code is code
    assert "order" in outcome.action.error
    trial.gate(tier="auto")
    with pytest.raises(type(error)) as raised:
        trial.gated()
    assert raised.value is error


def passing_on(function):
    return functools.wraps(function)(lambda amount: function(amount))


def running(function):
    return functools.wraps(function)(lambda amount: asyncio.run(function(amount)))


async def where_it_runs(amount: int):
    return amount, asyncio.get_running_loop()


def annotated(amount: int) -> Awaitable[Any]:
    return where_it_runs(amount)


@pytest.mark.parametrize("function", [passing_on(where_it_runs), annotated])
def test_a_plain_function_that_gives_a_coroutine_is_still_awaited(on_sqlite, function):
    trial = Trial(on_sqlite, function)

    async def caller():
        assert await trial.gated(3) == (2, asyncio.get_running_loop())

    with ScriptedReviewer(trial.gate(), {"act": approve(amount=2)}):
        asyncio.run(caller())
        assert asyncio.run(trial.gated(3))[0] == 2


def test_a_decorator_that_runs_a_coroutine_still_gives_its_value(on_sqlite):
    trial = Trial(on_sqlite, running(where_it_runs))
    trial.gate(tier="auto")
    assert trial.gated(2)[0] == 2


def test_a_task_that_a_tool_returns_has_ended_with_the_call(on_sqlite):
    async def act():
        return asyncio.ensure_future(coroutine(lambda: 2))

    outcome = Trial(on_sqlite, act).from_a_loop({})
    assert outcome.result.result() == (2, PNG)


def test_an_open_file_is_left_for_the_caller_to_read(on_sqlite, tmp_path):
    (path := tmp_path / "report.png").write_bytes(PNG)
    with Trial(on_sqlite, lambda: path.open("rb")).auto({}).result as file:
        assert file.read() == PNG
    with Trial(on_sqlite, lambda: anyio.open_file(path, "rb")).auto({}).result.wrapped as file:
        assert file.read() == PNG


@pytest.mark.parametrize("result", ["image", "binary file"])
def test_a_secret_in_a_binary_result_is_not_stored_as_base64(on_sqlite, result):
    gate = on_sqlite.gate()

    @gate.tool(tier="auto", secret="key")
    def sign(key: str):
        return type(RESULTS[result](lambda: 1))(PNG + key.encode())

    outcome = gate.run().call("sign", {"key": "sésame-1234"})
    assert "[secret]" in outcome.action.result
    assert "1234" not in repr(seen(gate.get(outcome.id).result))
