"""The same typing gives the same value, or the same error, in the inbox, the terminal and Slack."""

import re
from datetime import date, datetime
from decimal import Decimal
from html import unescape
from typing import Any, NamedTuple

import pytest
from pydantic import BaseModel

from sayso import ToolError
from sayso.cards.editable import Editable, faults_in
from sayso.cli import edits
from sayso.core.tools import ToolSpec
from tests.server.inbox.conftest import words


class Refused(NamedTuple):
    cause: str


class Line(BaseModel):
    price: Decimal
    weight: float


EXACT = "1234567890.12345678901234567890"
# The argument's type, its proposed value, what is typed over it, and what the tool then gets.
TABLE = [
    (str, "88213", "77", "77"),
    (str, "a", "null", "null"),
    (str, "a", '["b"]', '["b"]'),
    (str, "a", "", ""),
    (str, "a", "a⟨U+200D⟩b⟨U+000D⟩\nc", "a\u200db\r\nc"),
    (str | None, None, "12", "12"),
    (str | None, "a", "null", None),
    (str | None, "a", "", None),
    (int, 1, " 9223372036854775809 ", 2**63 + 1),
    (int, 1, "1.5", Refused("the value is not of type 'integer'")),
    (float, 1.0, "2.50", 2.5),
    (float, 1.0, "1,200", Refused("Value: '1,200' is not a number. Write it like 1200.50.")),
    (float, 1.0, "", Refused("Value: '' is not a number.")),
    (float, 1.0, "1e999", Refused("inf is not a number that JSON allows")),
    (float | None, None, "3", 3.0),
    (Decimal, "10.00", EXACT, Decimal(EXACT)),
    (Decimal, "10.00", "19.90 ", Decimal("19.90")),
    (Decimal, 10.5, EXACT, Decimal(EXACT)),
    (Decimal | None, None, EXACT, Decimal(EXACT)),
    (Decimal, "10.00", "abc", Refused("Value: 'abc' is not a number.")),
    (Decimal, 10.5, "NaN", Refused("Value: 'NaN' is not a number.")),
    (list[Decimal], ["1"], '["abc"]', Refused("Value: 'abc' is not a number.")),
    (float | str, "auto", "none", "none"),
    (date, "2027-02-01", "2027-02-28 ", date(2027, 2, 28)),
    (date, "2027-02-01", "2027-02-30", Refused("Value: '2027-02-30' is not a date.")),
    (str, "2027-02-01", "2027-02-30", Refused("Value: '2027-02-30' is not a date.")),
    (datetime | None, None, "noon", Refused("Value: 'noon' is not a date and time.")),
    (list[str], ["a"], "b\n7", ["b", "7"]),
    (list[str], ["a"], '["b", "c"]', ["b", "c"]),
    (list[str], ["a"], '["b"', Refused("Value: '[\"b\"' is not valid JSON")),
    (list[int], [1], "2\nx", Refused("Value: 'x' is not a number.")),
    (list[Decimal], ["1"], f"[{EXACT}]", [Decimal(EXACT)]),
    (list[str] | str, ["a"], "5", ["5"]),
    (dict[str, Decimal], {}, f'{{"a": {EXACT}}}', {"a": Decimal(EXACT)}),
    (Any, None, "[1]", [1]),
    (Any, None, "one", "one"),
    (Any, 1, "one", Refused("Value: 'one' is not a number.")),
]


def in_inbox(surfaces, id, typed):
    return words(surfaces.inbox.edit(id, {"f.0": typed.replace("\n", "\r\n")}))


def in_terminal(surfaces, id, typed):
    return surfaces.terminal("approve", id, "--set", f"value={typed}")


def in_slack(surfaces, id, typed):
    surfaces.shop.deliver()
    surfaces.press("Edit and approve")
    reply = surfaces.to_slack_endpoint(surfaces.services.slack.submit("ULEAD", value=typed))
    return reply and reply["errors"]["argument-0"]


@pytest.mark.parametrize("retype", [in_inbox, in_terminal, in_slack])
def test_the_same_typing_gives_the_same_value_or_the_same_error(surfaces, retype):
    shop, got = surfaces.shop, []
    shop.deployment.apply(surfaces.services.policy("slack", options="digest_after = 1000"))
    for number, (kind, proposed, typed, wanted) in enumerate(TABLE):

        def tool(value):
            got.append(value)

        tool.__annotations__["value"] = kind
        shop.gate.tool(tool, name=f"tool_{number}")
        id = shop.call(f"tool_{number}", {"value": proposed}).id
        said = retype(surfaces, id, typed)
        status = shop.gate.resume(id, wait=0).status
        if isinstance(wanted, Refused):
            assert (status, wanted.cause in said) == ("pending", True), (typed, said)
        else:
            assert status == "succeeded", (typed, said)
            assert repr(got.pop()) == repr(wanted), typed


@pytest.mark.parametrize(
    "text",
    [
        "Monday \U0001f469\u200d\U0001f4bb \u0645\u06cc\u200c\u062e",
        "SUMMARY:Monday\r\nLOCATION:Room 2\r\n",
        "\n  Monday\n\tand <b>so</b> on ",
        "Monday is spelt ⟨U+200D⟩ here",
    ],
)
def test_changing_one_word_alters_nothing_else(surfaces, text):
    shop, slack = surfaces.shop, surfaces.services.slack
    ids = [shop.call("run_command", {"command": text}, run=run).id for run in "ab"]
    page = surfaces.inbox.get(f"/actions/{ids[0]}/edit").text
    box = re.search(r'name="f.0"[^>]*?(?: value="(.*?)"|>\n(.*?)</textarea>)', page, re.DOTALL)
    in_inbox(surfaces, ids[0], unescape(box[1] or box[2]).replace("Monday", "Friday"))
    shop.deliver()
    surfaces.press("Edit and approve")
    initial = slack.views[-1]["blocks"][1]["element"]["initial_value"]
    surfaces.to_slack_endpoint(slack.submit("ULEAD", command=initial.replace("Monday", "Friday")))
    for id in ids:
        assert shop.gate.get(id).action.arguments == {"command": text.replace("Monday", "Friday")}


def test_a_step_of_a_plan_is_read_by_its_own_tool_s_schema(surfaces):
    @surfaces.shop.gate.tool
    def buy(lines: list[Line], code: str): ...

    step = {"name": "buy", "arguments": {"lines": []}, "open": {"code": {"max_length": 5}}}
    id = surfaces.shop.gate.run("r").propose_plan([step], wait=0).id
    lines = f'1.lines=[{{"price": {EXACT}, "weight": 0.5}}]'
    surfaces.terminal("approve", id, "--set", lines, "--set", "1.code=123")
    [edited] = surfaces.shop.gate.get(id).action.arguments["steps"]
    assert edited["arguments"] == {"lines": [{"price": EXACT, "weight": 0.5}], "code": "123"}


def test_slack_and_the_terminal_start_from_a_refused_edit(surfaces, monkeypatch):
    def known(city):
        if city == "Atlantis":
            raise ToolError("Nothing goes there.")

    @surfaces.shop.gate.tool(check=known)
    def post(city: str, weight: int): ...

    shop, slack = surfaces.shop, surfaces.services.slack
    id = shop.call("post", {"city": "Leeds", "weight": 1}).id
    lead = shop.deployment.reviewer("support-lead")
    lead.approve(id, {"city": "Atlantis", "weight": 2})
    shop.gate.resume(id, wait=0)

    answers = iter(["York", "heavy", ""])
    monkeypatch.setattr(edits, "ask", lambda prompt: next(answers))
    assert edits.from_prompts(lead.card(id)).arguments == {"city": "York", "weight": 2}

    answers = iter(["", "3"])
    again = edits.from_prompts(lead.card(id), edits.TypedEdit({"city": "Hull", "weight": 0}))
    assert again.arguments == {"city": "Hull", "weight": 3}

    shop.deliver()
    surfaces.press("Edit and approve")
    boxes = [block["element"] for block in slack.views[-1]["blocks"] if "element" in block]
    assert [box.get("initial_value") for box in boxes] == ["Atlantis", "2", None]
    reply = surfaces.to_slack_endpoint(slack.submit("ULEAD", city="York", weight="1.5"))
    assert list(reply["errors"]) == ["argument-1"]
    surfaces.press("Approve")
    assert shop.gate.resume(id, wait=0).arguments == {"city": "Leeds", "weight": 1}
    assert shop.gate.get(id).status == "succeeded"


def test_slack_repeats_a_form_that_came_too_late(surfaces):
    id = surfaces.shop.refund().id
    surfaces.shop.deliver()
    surfaces.press("Edit and approve")
    surfaces.shop.deployment.reviewer("support-lead").reject(id)
    reply = surfaces.to_slack_endpoint(surfaces.services.slack.submit("ULEAD", amount="17.25"))
    assert reply["view"]["title"]["text"] == "Nothing was decided"
    assert "17.25" in str(reply["view"])


def test_a_number_that_was_not_retyped_in_json_stays_a_number():
    schema = {"additionalProperties": {"type": ["number", "string"]}}
    prices = Editable.arguments({"a": 1.5, "b": 2.5}, ToolSpec(name="t", schema=schema))
    assert prices.read(prices.text.replace("2.5", "2.60")) == {"a": 1.5, "b": "2.60"}


def test_a_fault_is_read_past_a_line_break():
    found = faults_in("items.0.qty: too many:\n9; note: too long")
    assert found == [(["items", "0", "qty"], "too many:\n9"), (["note"], "too long")]
