import asyncio
import datetime
import enum
import inspect
import io
from collections.abc import Iterable
from decimal import Decimal

import pytest
from pydantic import BaseModel, computed_field

from sayso import Gate, NotExecuted, SaysoError, ToolContext
from sayso.testing import ScriptedReviewer, approve, complete, ignore, reject, sandbox
from tests.helpers import eventually


class Receipt(BaseModel):
    amount: Decimal
    day: datetime.date


class Colour(enum.Enum):
    RED = "red"


@pytest.fixture
def gate(tmp_path):
    gate = Gate("support", url=tmp_path / "real.db", deps={"bank": "b"})
    with sandbox(gate):
        yield gate


def test_a_call_waits_and_returns_the_real_value(gate):
    @gate.tool
    def refund(amount: Decimal, /, day: datetime.date, *, schema: Colour = Colour.RED) -> Receipt:
        """Refund it."""
        assert schema is Colour.RED
        return Receipt(amount=amount, day=day)

    day = datetime.date(2027, 1, 1)
    with ScriptedReviewer(gate, {"refund": approve(amount="2.50")}) as script, gate.run("ticket"):
        assert refund(Decimal("3.10"), day) == Receipt(amount=Decimal("2.50"), day=day)
    (seen,) = script.seen
    assert seen.arguments == {"amount": "3.10", "day": "2027-01-01", "schema": "red"}
    assert (seen.run_id, refund.__name__, refund.__doc__) == ("ticket", "refund", "Refund it.")
    assert gate.resume(seen.id).result == Receipt(amount=Decimal("2.50"), day=day)


def test_a_refusal_raises_with_its_outcome_and_the_tools_own_error_propagates(gate):
    @gate.tool
    async def deploy() -> None:
        raise KeyError("own")

    with ScriptedReviewer(gate, {"*": [reject("Friday"), approve()]}):
        with pytest.raises(NotExecuted, match="Friday") as raised:
            asyncio.run(deploy())
        assert raised.value.outcome.status == "rejected"
        with pytest.raises(KeyError, match="own"):
            asyncio.run(deploy())


def test_a_human_only_function_hands_off_and_raises_at_once(gate):
    close = gate.tool(name="close", tier="human_only")(lambda user: pytest.fail("it ran"))
    with pytest.raises(NotExecuted) as raised:
        close("u")
    with ScriptedReviewer(gate, {"close": complete("Closed.")}):
        assert gate.resume(raised.value.outcome.id).result == "Closed."


def test_the_tool_context_is_hidden_from_the_model_and_given_to_the_tool(gate):
    @gate.tool(tier="auto")
    def charge(context: ToolContext, amount: int):
        return context.action_id, context.run.id, context.deps

    assert list(gate.tools["charge"].spec.schema["properties"]) == ["amount"]
    assert list(inspect.signature(charge).parameters) == ["amount"]
    outcome = gate.run("t").call("charge", {"amount": 1})
    assert outcome.result == (outcome.id, "t", {"bank": "b"})
    assert gate.run("t").call("charge", {"amount": 1, "context": {}}).status == "invalid"


@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_gated_call_inside_a_tool_belongs_to_the_same_run(gate, asynchronous):
    @gate.tool(tier="auto")
    def inner(context: ToolContext) -> str:
        return context.run.id

    @gate.tool(tier="auto")
    async def outer() -> str:
        return inner()

    run = gate.run("ticket")
    outcome = asyncio.run(run.acall("outer")) if asynchronous else run.call("outer")
    assert outcome.result == "ticket"


def test_an_async_tool_runs_from_a_sync_call_inside_an_event_loop(gate):
    @gate.tool(tier="auto")
    async def ping() -> str:
        return "pong"

    async def careless():
        return gate.run().call("ping").result

    assert asyncio.run(careless()) == "pong"


def test_a_set_is_stored_in_one_order(gate):
    @gate.tool
    def tag(names: set[str]) -> None: ...

    outcome = gate.run().call("tag", {"names": list("qwertyuiop")}, wait=0)
    assert outcome.arguments == {"names": sorted("qwertyuiop")}


def test_a_function_that_cannot_be_gated_is_refused(gate):
    def stream():
        yield 1

    def query(connection: Gate): ...

    def method(self, amount: int): ...

    def spend(limit: float = float("inf")): ...

    causes = {stream: "generator", query: "come as JSON", method: "bound", spend: "'limit'"}
    for function, cause in causes.items():
        with pytest.raises(SaysoError, match=cause):
            gate.tool(function)
    nameless = gate.tool(name="nameless", tier="auto")(lambda *args, **kwargs: None)
    with pytest.raises(SaysoError, match="need names"):
        nameless(1, 2)


def test_a_tool_cannot_let_the_models_confidence_spare_a_person(gate):
    with pytest.raises(SaysoError, match="the model writes"):
        gate.tool(name="pay", auto_if="signals.confidence > 0.9")(lambda: None)
    gate.tool(name="pay", human_only_if="signals.confidence < 0.5")(lambda: None)


def test_an_empty_path_does_not_stand_for_no_policy(tmp_path):
    with pytest.raises(SaysoError, match="Cannot read the policy file"):
        Gate("a", url=tmp_path / "sayso.db", policy="")


def test_bound_methods_and_async_callable_objects_are_tools(gate):
    class Line(BaseModel, extra="forbid"):
        price: int

        @computed_field
        def doubled(self) -> int:
            return self.price * 2

    class Till:
        def add(self, line: Line) -> int:
            return line.doubled

        async def __call__(self, amount: int) -> int:
            return amount

    assert gate.tool(Till().add, tier="auto")(Line(price=2)) == 4
    assert asyncio.run(gate.tool(Till(), tier="auto")(3)) == 3


def test_a_call_that_the_script_does_not_cover_fails_the_test_instead_of_hanging(gate):
    gate.tool(name="deploy")(lambda: None)
    with pytest.raises(AssertionError, match="no decision for: Deploy"), ScriptedReviewer(gate, {}):
        assert gate.run().call("deploy").status == "cancelled"


def test_the_sandboxs_clock_expires_an_ignored_call(gate):
    gate.tool(name="deploy")(lambda: None)
    with sandbox(gate) as clock, ScriptedReviewer(gate, {"*": ignore()}) as script:
        outcome = gate.run().call("deploy", wait=0)
        eventually(lambda: script.seen)
        clock.advance("30m")
        assert gate.resume(outcome.id).status == "expired"


def test_storing_an_iterable_argument_does_not_empty_it(gate):
    @gate.tool(tier="auto")
    def keep_only(names: Iterable[str]) -> list[str]:
        return list(names)

    assert keep_only(name for name in "ab") == ["a", "b"]
    assert gate.run().call("keep_only", {"names": ["a", 1]}).status == "invalid"


@pytest.mark.parametrize("options", [{"tier": "auto"}, {"read_only": True}])
def test_storing_a_result_does_not_use_it_up(gate, options):
    gate.tool(name="invert", **options)(lambda numbers: (1 / n for n in numbers))
    outcome = gate.run().call("invert", {"numbers": [1, 2]})
    assert list(outcome.result) == outcome.action.result == [1, 0.5]
    assert gate.run().call("invert", {"numbers": [0]}).status == "failed"

    export = gate.tool(name="export", **options)(lambda: {"files": [io.StringIO("a,b")]})
    assert export()["files"][0].read() == "a,b"


def test_the_type_of_further_keywords_is_checked(gate):
    @gate.tool(tier="auto")
    def count(**stock: int) -> int:
        return sum(stock.values())

    assert count(kettles=2, pans=3) == 5
    assert gate.run().call("count", {"kettles": "2"}).status == "invalid"
