"""Every surface gives the warnings of the one card, and offers only what the card offers."""

import json

import pytest

from sayso import Risk
from sayso.agent.previews import Staged
from sayso.requests.cards import GetCard
from sayso.requests.decisions import Approve
from tests.helpers import execute_sql
from tests.notify import block_kit

OTHER_QUEUE = """
[queues.large]
owner = "finance"
reviewers = ["billing"]
approvals = 2
[tools.refund]
route = [{ if = "args.amount > 400", queue = "large" }]
"""


def off_plan(shop):
    steps = [{"name": "run_command", "arguments": {"command": "ls"}}]
    plan = shop.gate.run("ticket").propose_plan(steps, wait=0).id
    shop.deployment.reviewer("billing").approve(plan)
    return shop.refund(run=shop.run).id, "OFF_PLAN", "not the next step of the approved plan", plan


def struck_step(shop):
    steps = [{"name": "refund", "arguments": {"order_id": n, "amount": 340}} for n in ("1", "2")]
    plan = shop.run.propose_plan(steps, wait=0).id
    shop.deployment.reviewer("billing").approve_plan(plan, strike=[2], reason="Paid before.")
    shop.refund(order_id="1", run=shop.run)
    text = "from a plan, as step 2 (decided by billing): Refund $340 on order 2 “Paid before.”"
    return shop.refund(order_id="2", run=shop.run).id, "OBJECTED_STEP", text, plan


def earlier_rejection(shop):
    shop.deployment.reviewer("billing").reject(
        earlier := shop.refund(400, run=shop.run).id, "Too much."
    )
    text = "billing rejected a call of this tool earlier: Refund $400 on order 88213 “Too much.”"
    return shop.refund(run=shop.run).id, "EARLIER_REJECTION", text, earlier


def identical_call(shop):
    twin, id = (shop.refund(turn="t", call_id=call, run=shop.run).id for call in "ab")
    return id, "IDENTICAL_CALL", "This run has an identical call (waiting).", twin


def masked_conversation(shop):
    said = [{"role": "user", "content": "Please do NOT refund me"}]
    shop.call("reset_password", {"user": "u", "password": "do NOT "}, context=said)
    id = shop.refund(
        context=[{"role": "user", "content": "Please [secret]refund 88213"}], run=shop.run
    ).id
    return id, "MASKED_TEXT", "[secret] hides words in the conversation.", None


def masked_reasoning(shop):
    arguments = {"user": "u", "password": "must not"}
    id = shop.call("reset_password", arguments, reasoning="We must not reset it.").id
    return id, "MASKED_TEXT", "[secret] hides words in the agent's reasoning.", None


def masked_argument(shop):
    id = shop.call("run_command", {"command": "curl https://corp.example[secret]/x"}).id
    return id, "MASKED_ARGUMENT", "an argument that is no secret: command.", None


def masked_step(shop):
    steps = [
        {"name": "reset_password", "arguments": {"user": "u", "password": "hunter2"}},
        {"name": "run_command", "arguments": {"command": "rm [secret]"}},
    ]
    id = shop.gate.run("r").propose_plan(steps, wait=0).id
    return id, "MASKED_ARGUMENT", "that is no secret: command of step 2.", None


def two_pauses(shop):
    id = shop.refund(run=shop.run).id
    shop.deployment.reviewer("billing").pause(tool="ref*")
    shop.deployment.reviewer("support-lead").pause(agent="support")
    return id, "PAUSED", "billing and support-lead paused this tool.", None


@pytest.mark.parametrize(
    "arrange",
    [
        off_plan,
        struck_step,
        earlier_rejection,
        identical_call,
        masked_conversation,
        masked_reasoning,
        masked_argument,
        masked_step,
        two_pauses,
    ],
)
def test_every_surface_gives_the_warning(surfaces, arrange):
    shop, services = surfaces.shop, surfaces.services
    id, code, text, other = arrange(shop)
    shop.deliver()
    [warning] = shop.deployment.reviewer("support-lead").card(id).warnings
    assert (warning.code, warning.action) == (code, other)
    assert text in warning.text
    [[sent]] = (e["warnings"] for e in services.hook.events if e["action"]["id"] == id)
    assert sent == {"code": code, "text": warning.text, "tone": warning.tone, "action": other}
    shown = {
        "card": surfaces.inbox.read(f"/actions/{id}"),
        "edit form": surfaces.inbox.read(f"/actions/{id}/edit"),
        "terminal": surfaces.terminal("show", id),
        "mail": services.mail.mails[-1].text,
        "slack": block_kit.words(services.slack.messages[-1]),
    }
    assert [surface for surface, words in shown.items() if warning.text not in words] == []
    assert "refund 88213" not in shown["mail"] + shown["slack"] + json.dumps(services.hook.events)


def test_a_secret_argument_alone_gives_no_warning(surfaces):
    arguments = {"user": "u", "password": "hunter2"}
    call = {"id": "c", "function": {"name": "reset_password", "arguments": json.dumps(arguments)}}
    said = [{"role": "assistant", "content": "Resetting.", "tool_calls": [call]}]
    id = surfaces.shop.call("reset_password", arguments, context=said).id
    card = surfaces.shop.deployment.reviewer("billing").card(id)
    assert "[secret]" in card.conversation[0].calls[0].arguments
    assert card.warnings == []


@pytest.mark.parametrize("moved", [False, True])
def test_a_channel_hears_nothing_of_another_queue_s_actions(surfaces, moved):
    shop, services = surfaces.shop, surfaces.services
    shop.deployment.apply(services.policy("mail", "slack", "hook") + OTHER_QUEUE)
    shop.deployment.reviewer("finance").reject(
        hidden := shop.refund(450, run=shop.run).id, "Classified."
    )
    id = shop.refund(run=shop.run).id
    shop.deliver()
    if moved:
        shop.deployment.admin.ask(Approve(id, {"amount": 460}))
        shop.deliver()
        assert "It moved to the queue large." in block_kit.words(services.slack.messages[-1])
    assert "Classified." in shop.deployment.admin.ask(GetCard(id)).warnings[0].text
    sent = repr((services.mail.mails[-1].text, services.slack.messages, services.hook.events))
    assert "Classified" not in sent
    assert hidden not in sent


def test_slack_offers_no_approval_unless_every_warning_fits(surfaces):
    shop, services = surfaces.shop, surfaces.services
    shop.deployment.apply(
        services.policy("slack").replace("[settings]", "[settings]\nrejection_limit = 20")
    )
    for amount in range(7):
        shop.deployment.reviewer("billing").reject(
            shop.refund(amount, run=shop.run).id, "No. " * 100
        )
    id = shop.refund(run=shop.run).id
    shop.deliver()
    assert list(block_kit.buttons(services.slack.messages[-1])) == ["Reject", "Open"]
    click = services.slack.press("ULEAD", "Reject")
    click["actions"] = [{**click["actions"][0], "action_id": "approve"}]
    surfaces.to_slack_endpoint(click)
    assert shop.gate.get(id).status == "pending"


@pytest.mark.parametrize("posted_by", ["this version", "0.1.0"])
def test_slack_shows_a_warning_that_arose_later_before_it_approves(surfaces, posted_by):
    shop, slack = surfaces.shop, surfaces.services.slack
    first, second = shop.refund(1, run=shop.run).id, shop.refund(2, run=shop.run).id
    shop.deliver()
    if posted_by == "0.1.0":
        block_kit.buttons(slack.messages[-1])["Approve"]["value"] = f"{second} 1 0"
    shop.deployment.reviewer("billing").reject(first, "Fraud.")
    surfaces.press("Approve")
    assert shop.gate.get(second).status == "pending"
    assert "“Fraud.”" in block_kit.words(slack.views[-1])
    surfaces.to_slack_endpoint(slack.submit("ULEAD"))
    assert shop.gate.get(second).status == "approved"


def test_a_batch_and_a_promotion_give_the_warnings_too(surfaces):
    shop = surfaces.shop
    shop.gate.tool(lambda: None, name="tag", risk=Risk("high", reversible=True))
    shop.gate.tool(lambda: None, name="publish", shadow=lambda: Staged("saved", diff="+x"))
    tag, _ = (shop.call(tool, {}, reasoning="Do [secret] it.").id for tool in ("tag", "publish"))
    assert "[secret] hides words" in surfaces.inbox.read("/batch", pick=tag)
    assert "[secret] hides words" in surfaces.inbox.read("/run", agent="support", id="ticket")


def test_no_surface_offers_to_approve_what_was_altered_in_the_store(surfaces):
    shop = surfaces.shop
    id = shop.call("run_command", {"command": "ls"}).id
    execute_sql(
        shop.deployment.store_url, """UPDATE sayso_actions SET doc = replace(doc, '"ls"', '"rm"')"""
    )
    shop.deliver()
    assert list(block_kit.buttons(surfaces.services.slack.messages[-1])) == ["Reject", "Open"]
    page, printed = surfaces.inbox.get(f"/actions/{id}").text, surfaces.terminal("show", id)
    for shown, approve, reject in (
        (page, "/approve", "/reject"),
        (printed, "approve act", "reject"),
    ):
        assert "altered in the store" in shown
        assert (approve in shown, reject in shown) == (False, True)


def test_a_damaged_neighbour_stops_no_message_and_permits_no_click(surfaces):
    shop, services = surfaces.shop, surfaces.services
    shop.refund(1, run=shop.run)
    shop.deliver()
    id = shop.refund(2, run=shop.run).id
    execute_sql(
        shop.deployment.store_url,
        "UPDATE sayso_actions SET doc = '{}' WHERE doc LIKE '%Refund $1 %'",
    )
    shop.deliver()
    assert id in services.mail.mails[-1].text
    assert list(block_kit.buttons(services.slack.messages[-1])) == ["Open"]
    assert services.hook.events[-1]["warnings"] is None
