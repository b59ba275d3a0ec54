"""The tool gets what the model sent, with the reviewer's edit. Rules and cards see defaults too."""

import functools
import itertools
import json
import uuid
from base64 import b64encode
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Literal

import pytest
from pydantic import (
    AfterValidator,
    AliasChoices,
    AliasPath,
    Base64Bytes,
    BaseModel,
    Field,
    PlainSerializer,
    PrivateAttr,
    SecretStr,
    TypeAdapter,
    computed_field,
)
from typing_extensions import TypedDict

from sayso import NotExecuted, SaysoError
from sayso.agent.tool import Tool
from sayso.cards.contents import contents
from sayso.core.action import RunInfo
from sayso.core.tools import ToolSpec
from sayso.requests.audit import VerifyLog
from sayso.requests.calls import Call, Propose
from sayso.requests.execution import GetArguments
from sayso.service.audit.purges import purge
from sayso.testing import ScriptedReviewer, approve
from tests.helpers import everything_stored, execute_sql

Cents = Annotated[int, AfterValidator(lambda dollars: dollars * 100)]
BLOCK = {
    "type": "object",
    "properties": {
        "id": {"type": "string"},
        "archived": {"type": "boolean", "default": True},
        "cursor": {"type": "string", "default": None},
        "style": {"$ref": "#/$defs/Style", "default": {"bold": False, "size": 12, "font": "a"}},
        "lines": {"type": "array", "items": {"$ref": "#/$defs/Style"}},
    },
    "$defs": {
        "Style": {
            "type": "object",
            "properties": {"bold": {"default": False}, "size": {"type": "integer", "default": 12}},
        }
    },
}


class Patch(BaseModel):
    name: str | None = None
    email: str | None = None


class Stamped(BaseModel):
    text: str
    id: uuid.UUID = Field(default_factory=uuid.uuid4)
    at: datetime = Field(default_factory=datetime.now)


class Desk:
    """Gates that share nothing but the store, each of which records what its tool gets."""

    def __init__(self, deployment):
        self.deployment, self.reviewer, self.got = deployment, deployment.reviewer(), []

    def foreign(self, **options):
        gate = self.deployment.gate()
        tool = Tool(lambda **given: self.got.append(given), name="act", schema=BLOCK, **options)
        gate.tools["act"] = tool
        return gate

    def taking(self, kind, **options):
        def act(x: kind):
            self.got.append(x)

        gate = self.deployment.gate()
        self.function = gate.tool(act, **options)
        return gate

    def approved(self, make_gate, arguments, edit=None):
        """Propose in one gate, and run in another."""
        pending = make_gate().run().call("act", arguments, wait=0)
        self.reviewer.approve(pending.id, edit)
        return make_gate().resume(pending.id, wait=0)


@pytest.fixture
def desk(on_sqlite):
    yield Desk(on_sqlite)
    assert on_sqlite.admin.ask(VerifyLog()).problems == []


def test_a_foreign_schemas_defaults_are_judged_and_shown_but_not_sent(deployment):
    desk, sent = Desk(deployment), {"id": "b", "lines": [{"size": 9}]}
    done = desk.approved(desk.foreign, sent)
    assert desk.got == [sent]
    assert done.arguments["lines"] == [{"size": 9, "bold": False}]
    assert "cursor" not in done.arguments
    assert done.action.summary == "Act: id b, …"
    shown = {i.label: i.text for i in contents(desk.reviewer.card(done.id))["Arguments"]}
    assert shown["Archived (default)"] == "yes"
    assert shown["Lines"] == "- Size: 9\n  Bold (default): no"
    ruled = desk.foreign(tier="auto", human_only_if="args.archived")
    assert ruled.run().call("act", sent, wait=0).status == "handed_off"


def test_a_tool_that_declares_its_own_schema_gets_its_defaults(desk):
    gate = desk.deployment.gate()
    gate.tool(name="act", schema=BLOCK, tier="auto")(lambda **given: given)
    done = gate.run().call("act", {"id": "b"})
    assert done.result == done.arguments
    assert done.result["archived"] is True
    assert done.action.as_sent == {"archived": "default", "style": "default"}


def test_an_agent_over_http_is_told_what_to_send(served):
    service = served.gate().service
    call = Call(
        run=RunInfo("r"), call_id="c", tool=ToolSpec(name="act", schema=BLOCK), arguments={}
    )
    action = service.ask(Propose(call))
    served.reviewer().approve(action.id, {"id": "b"})
    assert action.arguments["archived"] is True
    assert service.ask(GetArguments(action.id)) == {"id": "b"}


SENT = {"id": "b", "lines": [{"size": 1}, {"size": 2, "bold": False}, {"size": 3}]}
SHOWN_LINES = [{"size": n, "bold": False} for n in (1, 2, 3)]
STYLE = BLOCK["properties"]["style"]["default"]
SHOWN = {"id": "b", "lines": SHOWN_LINES, "archived": True, "style": STYLE}


@pytest.mark.parametrize(
    ("edit", "differences"),
    [
        ({"id": "c"}, {"id": "c"}),
        ({"archived": False}, {"archived": False}),
        ({"archived": True}, {"archived": True}),
        (SHOWN, {}),
        (SHOWN | {"id": "c"}, {"id": "c"}),
        ({"id": "b", "archived": True}, {}),
        (SHOWN | {"archived": {"sayso/send": True}}, {"archived": True}),
        # No schema would give the font back, so it has to be sent.
        ({"style": STYLE | {"size": 9}}, {"style": {"size": 9, "font": "a"}}),
        ({"lines": SHOWN_LINES[1:]}, {"lines": SENT["lines"][1:]}),
        ({"lines": SHOWN_LINES[::-1]}, {"lines": SENT["lines"][::-1]}),
        (
            {"lines": [SHOWN_LINES[1], SHOWN_LINES[2] | {"font": "b"}]},
            {"lines": [SENT["lines"][1], {"size": 3, "font": "b"}]},
        ),
        ({"lines": [*SHOWN_LINES, {}]}, {"lines": [*SENT["lines"], {}]}),
        (
            {"lines": [{"size": 1, "bold": {"sayso/send": False}}]},
            {"lines": [{"size": 1, "bold": False}]},
        ),
    ],
)
def test_an_edit_sends_what_it_changes_and_no_other_default(desk, edit, differences):
    done = desk.approved(desk.foreign, SENT, edit)
    assert desk.got == [SENT | differences]
    assert done.action.edited == bool(differences)
    assert ("archived" in done.message) == ("archived" in differences)


def test_an_edit_of_one_field_leaves_the_others_unset(desk):
    edit = {"x": {"name": "Bo", "email": None}}
    desk.approved(lambda: desk.taking(Patch), {"x": {"name": "Anne"}}, edit)
    assert desk.got[0].model_dump(exclude_unset=True) == {"name": "Bo"}


def test_an_edit_that_is_undone_takes_its_defaults_back(desk):
    make = functools.partial(desk.foreign, check=lambda archived: archived)
    undone = desk.approved(make, {"id": "b"}, {"archived": False})
    desk.reviewer.approve(undone.id)
    make().resume(undone.id)
    assert desk.got == [{"id": "b"}]


def test_the_digest_binds_which_values_are_defaults(on_sqlite):
    desk = Desk(on_sqlite)
    pending = desk.foreign().run().call("act", {"id": "b"}, wait=0)
    desk.reviewer.approve(pending.id)
    sql = "UPDATE sayso_actions SET doc = replace(doc, ?, '')"
    execute_sql(on_sqlite.store_url, sql, '"archived":"default",')
    assert (desk.foreign().resume(pending.id).code, desk.got) == ("ARGUMENTS_CHANGED", [])


class Wipe(BaseModel):
    dry_run: bool = Field(False, exclude=True)


class Card(BaseModel):
    number: Annotated[str, PlainSerializer(lambda number: "****")]


class Named(BaseModel, extra="allow"):
    first: str = Field(validation_alias="firstName", serialization_alias="given")
    last: str = Field("", validation_alias=AliasChoices("surname", "family"))
    town: str = Field("", validation_alias=AliasPath("address", "town"))

    @computed_field
    def initial(self) -> str:
        return self.first[0]


class Price(BaseModel):
    cents: Cents
    currency: str = "USD"


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = 9


class Dog(BaseModel):
    kind: Literal["dog"]
    tricks: int = 0


@dataclass
class Parcel:
    weight: Cents
    tags: list[str] = field(default_factory=list)


class Query(TypedDict, total=False):
    user_id: Annotated[str, Field(alias="userId")]
    page: Annotated[int, Field(default=1)]


@pytest.mark.parametrize(
    ("kind", "sent", "judged", "defaults"),
    [
        (Patch, {"name": "A"}, {"name": "A", "email": None}, ["email"]),
        (Patch, {"email": None, "unknown": 1}, {"name": None, "email": None}, ["name"]),
        (Wipe, {"dry_run": True}, {"dry_run": True}, []),
        (Card, {"number": "4242"}, {"number": "4242"}, []),
        (
            Named,
            {"firstName": "A", "family": "B", "address": {"town": "C"}, "age": 3},
            {"firstName": "A", "surname": "B", "town": "C", "age": 3},
            [],
        ),
        (Price, {"cents": 5}, {"cents": 500, "currency": "USD"}, ["currency"]),
        (
            Annotated[Cat | Dog, Field(discriminator="kind")],
            {"kind": "dog"},
            {"kind": "dog", "tricks": 0},
            ["tricks"],
        ),
        (Parcel, {"weight": 2}, {"weight": 200, "tags": []}, ["tags"]),
        (Query, {"userId": "u"}, {"userId": "u", "page": 1}, ["page"]),
    ],
)
def test_rules_see_the_values_that_the_tool_gets(desk, kind, sent, judged, defaults):
    done = desk.approved(lambda: desk.taking(kind), {"x": sent})
    ungated = TypeAdapter(kind).validate_python(sent)
    assert desk.got == [ungated]
    assert getattr(desk.got[0], "model_fields_set", 0) == getattr(ungated, "model_fields_set", 0)
    assert done.arguments == {"x": judged}
    marks = done.action.as_sent.get("x", {})
    assert [name for name, mark in marks.items() if mark == "default"] == defaults


def test_a_limit_holds_for_a_validators_result(desk):
    gate = desk.taking(Price, tier="auto", human_only_if="args.x.cents > 400")
    assert gate.run().call("act", {"x": {"cents": 5}}, wait=0).status == "handed_off"


def test_an_edit_that_a_validator_would_change_does_not_run(desk):
    edit = {"x": {"cents": 300, "currency": "USD"}}
    undone = desk.approved(lambda: desk.taking(Price), {"x": {"cents": 5}}, edit)
    assert (undone.status, undone.action.edited, desk.got) == ("pending", False, [])


def test_a_validator_that_never_gives_the_same_value_pages_nobody(desk):
    salts = itertools.count()
    gate = desk.taking(Annotated[str, AfterValidator(lambda text: f"{text}{next(salts)}")])
    assert gate.run().call("act", {"x": "a"}, wait=0).status == "invalid"


def test_a_default_from_a_factory_runs_as_it_was_shown_and_stays_unset(desk):
    checked = []
    make = functools.partial(desk.taking, list[Stamped], check=lambda x: checked.append(x[0].id))
    done = desk.approved(make, {"x": [{"text": "a"}]})
    ((got,),) = desk.got
    assert [got.model_dump(mode="json")] == done.arguments["x"]
    assert (got.model_fields_set, checked) == ({"text"}, [got.id, got.id])


def test_a_parameters_default_is_left_to_python(desk):
    def spied(function):
        return functools.wraps(function)(lambda *args, **named: (args, named))

    gate = desk.deployment.gate()

    @gate.tool(tier="auto")
    @spied
    def act(first: int = 1, /, second: int = 2, third: int = 3): ...

    done = gate.run().call("act", {"third": 3})
    assert done.result == ((1,), {"third": 3})
    assert done.arguments == {"first": 1, "second": 2, "third": 3}


def test_a_caller_in_python_hands_over_its_own_objects(desk):
    class Session(Price):
        _connection: object = PrivateAttr(default_factory=object)

    gate, price = desk.taking(list[Price]), Session(cents=5)
    with ScriptedReviewer(gate, {"act": approve()}) as script:
        desk.function([price])
    assert desk.got[0][0] is price
    assert (price.cents, price.model_fields_set) == (500, {"cents"})
    assert script.seen[0].arguments == {"x": [{"cents": 500, "currency": "USD"}]}


def test_an_objects_set_fields_survive_another_process_and_a_later_change(desk):
    patch, gate = Patch(name="A"), desk.taking(Patch)
    desk.approved(lambda: desk.taking(Patch), {"x": patch})

    def change_then_approve(reviewer, action):
        patch.name = "B"
        return approve()(reviewer, action)

    with ScriptedReviewer(gate, {"act": change_then_approve}):
        gate.run().call("act", {"x": patch})
    assert [got.model_dump(exclude_unset=True) for got in desk.got] == [{"name": "A"}] * 2


def test_large_arguments_are_stored_as_often_as_plain_ones(desk):
    class Upload(BaseModel):
        file: Base64Bytes
        at: datetime
        public: bool = False

    file = b64encode(b"hello " * 1000).decode()
    desk.approved(
        lambda: desk.taking(Upload), {"x": {"file": file, "at": "2027-01-01T00:00+00:00"}}
    )
    assert desk.got[0].file == b"hello " * 1000
    # One copy is the action's, and one its first audit event's.
    assert everything_stored(desk.deployment.store).count(file) == 2


def test_a_secret_stays_hidden_in_the_form_that_it_was_sent_in(deployment):
    desk = Desk(deployment)

    def make():
        gate = deployment.gate()

        @gate.tool(secret="key")
        def act(
            key: Annotated[str, AfterValidator(str.upper)], x: Patch, pin: SecretStr = "pin-77"
        ):
            desk.got.append((key, pin))
            return f"{key} {key.lower()}"

        return gate

    sent = {"key": "hunter2", "x": {"ignored": "hunter2"}}
    pending = make().run().call("act", sent, reasoning="It is hunter2.", wait=0)
    shown = repr(desk.reviewer.card(pending.id))
    desk.reviewer.approve(pending.id, reason="hunter2 will do")
    make().resume(pending.id)
    assert desk.got == [("HUNTER2", "pin-77")]
    for text in (shown, everything_stored(deployment.store)):
        assert "hunter2" not in text.lower()
        assert "pin-77" not in text


def test_a_purge_erases_what_was_sent(desk):
    make = functools.partial(desk.taking, Patch)
    desk.approved(make, {"x": {"phone": "555-0100"}}, {"x": {"name": "Bo"}})
    assert "555-0100" in everything_stored(desk.deployment.store)
    desk.deployment.clock.advance("1d")
    assert purge(desk.deployment.admin, 60) == 1
    assert "555-0100" not in everything_stored(desk.deployment.store)


@pytest.mark.parametrize(
    ("planned", "called", "status"),
    [
        ({}, {}, "succeeded"),
        ({}, {"archived": True}, "pending"),
        ({"archived": True}, {}, "pending"),
        ({"archived": True}, {"archived": True}, "succeeded"),
    ],
)
def test_a_step_admits_no_other_spelling_where_the_tool_could_tell(desk, planned, called, status):
    run = desk.foreign().run()
    plan = run.propose_plan([{"name": "act", "arguments": {"id": "a", **planned}}], wait=0)
    desk.reviewer.approve_plan(plan.id, edit={1: {"id": "b"}})
    assert ("archived" in run.gate.get(plan.id).message) == bool(planned)
    assert run.call("act", {"id": "b", **called}, wait=0).status == status


def test_a_model_that_repeats_the_approved_steps_is_on_the_plan(desk):
    gate = desk.deployment.gate()

    @gate.tool
    def act(price: Price, note: Stamped, notify: bool = True): ...

    run, sent = gate.run(), {"price": {"cents": 5}, "note": {"text": "a"}}
    plan = run.propose_plan([{"name": "act", "arguments": sent}] * 2, wait=0)
    desk.reviewer.approve(plan.id)
    first, second = json.loads(gate.get(plan.id).message.partition("listed: ")[2])
    assert run.call("act", first["arguments"], wait=0).status == "succeeded"
    assert run.call("act", second["arguments"] | {"notify": True}, wait=0).status == "succeeded"


def test_a_call_that_spells_out_a_default_joins_no_twin_that_left_it_out(desk):
    run = desk.foreign().run()
    first = run.call("act", {"id": "b"}, wait=0)
    desk.deployment.apply('[tools.act]\ntier = "auto"')
    second = run.call("act", {"id": "b", "archived": True}, wait=0)
    assert (second.id != first.id, second.status) == (True, "pending")
    assert run.call("act", {"id": "b"}, wait=0).id == first.id
    assert run.call("act", {"id": "b", "archived": True}, wait=0).id == second.id


@pytest.mark.parametrize(("archived", "code"), [(True, "TOOL_CHANGED"), (False, "SUCCEEDED")])
def test_a_call_of_format_1_does_not_run_if_it_may_hold_a_default(desk, archived, code):
    sent = {"id": "b", "archived": archived, "style": {"bold": True, "size": 1}}
    pending = desk.foreign().run().call("act", sent, wait=0)
    sql = "UPDATE sayso_actions SET doc = replace(doc, ?, '')"
    execute_sql(desk.deployment.store_url, sql, '"as_sent":{},')
    desk.reviewer.approve(pending.id)
    assert desk.foreign().resume(pending.id).code == code
    assert desk.got == [sent] * (code == "SUCCEEDED")


def find(tenant: str, region: str, query: str, **filters: str):
    return tenant, region, filters


def logged(function):
    return functools.wraps(function)(lambda *args, **named: function(*args, **named))


def named(function):
    return functools.update_wrapper(function, find)


@pytest.mark.parametrize(
    "bound",
    [
        functools.partial(find, tenant="acme", region="eu"),
        functools.partial(find, "acme", "eu"),
        named(functools.partial(find, "acme", region="eu")),
        functools.partial(named(functools.partial(find, tenant="acme")), region="eu"),
        logged(functools.partial(logged(functools.partial(find, "acme")), region="eu")),
    ],
)
def test_what_a_partial_has_bound_is_not_the_models_to_set(desk, bound):
    gate = desk.deployment.gate()
    function = gate.tool(bound, name="find", read_only=True)
    assert list(gate.tools["find"].spec.schema["properties"]) == ["query"]
    assert function(query="x", colour="red") == ("acme", "eu", {"colour": "red"})
    for name in ("tenant", "region"):
        assert gate.run().call("find", {"query": "x", name: "other"}).status == "invalid"
        with pytest.raises(NotExecuted, match=name):
            function(query="x", **{name: "other"})


def test_what_a_check_has_bound_is_not_the_models_to_set(desk):
    check = functools.partial(lambda limit, **given: given["amount"] <= limit, limit=10)
    gate = desk.deployment.gate()
    gate.tool(name="pay", tier="auto", check=check)(lambda **given: None)
    assert gate.run().call("pay", {"amount": 50, "limit": 99}).code == "CHECK_FAILED"


def test_defaults_that_outgrow_the_limit_are_refused(desk):
    item = {"type": "object", "properties": {"text": {"default": "x" * 2000}}}
    schema = {"type": "object", "properties": {"lines": {"type": "array", "items": item}}}
    tool, run = Tool(None, name="act", schema=schema), desk.deployment.gate().run()
    assert "1 MiB" in run.call(tool, {"lines": [{}] * 1000}, wait=0).message
    with pytest.raises(SaysoError, match="1 MiB"):
        desk.reviewer.approve(run.call(tool, {}, wait=0).id, {"lines": [{}] * 1000})
