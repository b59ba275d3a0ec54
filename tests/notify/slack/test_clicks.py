"""Deciding in Slack, over signed HTTP and Socket Mode."""

import json
import queue
import threading

import pytest
from msgspec.structs import replace
from websockets.sync.server import serve

from sayso import OutcomeUnknown
from sayso.core.principal import Role
from sayso.requests.accounts import AddAccount
from sayso.requests.policies import ApplyPolicy
from sayso.service import background
from sayso.service.accounts import people
from tests.helpers import eventually
from tests.notify.block_kit import buttons, check_view, mentioned, words
from tests.notify.stand_ins import signed
from tests.server.running import Running
from tests.service.delivery.conftest import DeliveryShop


@pytest.fixture
def slack(shop, services):
    """The stand-in, with `send(payload)` to pass an interaction to a real server."""
    shop.deployment.apply(services.policy("slack"))
    with Running(shop.deployment.store_url, shop.clock) as server, server.client() as client:
        slack = services.slack
        slack.post = lambda request: client.post("/slack/interactions", **request)

        def send(payload):
            reply = slack.post(signed(payload))
            assert reply.status_code == 200, reply.text
            shop.deliver()
            return reply.json() if reply.content else None

        slack.send = send
        yield slack


def asked(shop, *arguments, **options):
    outcome = shop.call(*arguments, **options) if arguments else shop.refund(**options)
    shop.deliver()
    return lambda: shop.deployment.reviewer("support-lead").get(outcome.id)


def test_a_click_approves_as_the_mapped_person_and_the_buttons_go(shop, slack):
    action = asked(shop)
    assert mentioned(slack.messages[0]) == ["ULEAD", "UBILLING"]
    assert list(buttons(slack.messages[0])) == ["Approve", "Edit and approve", "Reject", "Open"]
    slack.send(slack.press("UBILLING", "Open"))
    assert action().status == "pending"
    slack.send(slack.press("UBILLING", "Approve"))
    assert (action().status, action().decided_by) == ("approved", "billing")
    [message] = slack.messages
    assert "billing approved it." in words(message)
    assert (list(buttons(message)), mentioned(message)) == (["Open"], [])


def test_someone_whose_account_has_a_member_id_is_mentioned_and_can_decide(shop, slack):
    shop.deployment.admin.ask(AddAccount("ana", queues=("payments",), slack="UANA"))
    action = asked(shop)
    assert "UANA" in mentioned(slack.messages[0])
    slack.send(slack.press("UANA", "Approve"))
    assert action().decided_by == "ana"


def test_a_rejection_carries_its_reason_to_the_agent(shop, slack):
    action = asked(shop)
    slack.send(slack.press("ULEAD", "Reject"))
    assert action().status == "pending"
    assert slack.send(slack.submit("ULEAD", reason="Outside the window")) is None
    assert "Reason: Outside the window." in shop.gate.get(action().id).message


def test_an_edit_is_checked_and_then_runs_as_edited(shop, slack):
    action = asked(shop)
    slack.send(slack.press("ULEAD", "Edit and approve"))
    for amount, cause in (("abc", "is not a number"), ("5000", "args.amount > 500")):
        assert cause in slack.send(slack.submit("ULEAD", amount=amount))["errors"]["argument-1"]
        assert action().status == "pending"
    slack.send(slack.submit("ULEAD", amount="200"))
    assert action().arguments == {"order_id": "88213", "amount": 200}
    assert shop.gate.resume(action().id).result == "refunded 200"
    assert "Amount (edited): - 340\n+ 200" in words(slack.messages[0])


def test_a_form_holds_no_secret_and_trimming_is_no_edit(shop, slack):
    action = asked(shop, "reset_password", {"user": " u-1 ", "password": "hunter2-xyz"})
    slack.send(slack.press("ULEAD", "Edit and approve"))
    assert "hunter2" not in json.dumps(slack.views)
    slack.send(slack.submit("ULEAD"))
    assert (action().status, action().edited) == ("approved", False)


def test_a_decision_elsewhere_updates_every_message_and_a_late_click_is_told(shop, slack):
    action = asked(shop)
    shop.deliver(after="15m")
    assert mentioned(slack.messages[1]) == ["UFINANCE"]
    late = slack.press("UFINANCE", "Approve")
    shop.deployment.reviewer("billing").reject(action().id, "Fraud.")
    shop.deliver()
    assert [list(buttons(message)) for message in slack.messages] == [["Open"], ["Open"]]
    slack.send(late)
    assert "It is too late. billing rejected it." in words(slack.views[-1])


def test_a_click_holds_only_for_the_revision_that_was_shown(shop, services, slack):
    shop.deployment.apply(services.policy("slack", queue="approvals = 2"))
    action = asked(shop)
    stale = slack.press("ULEAD", "Approve")
    slack.send(slack.press("ULEAD", "Edit and approve"))
    shop.deployment.reviewer("billing").approve(action().id, arguments={"amount": 499})
    slack.send(stale)
    assert "changed after you saw it" in words(slack.views.pop())
    reply = slack.send(slack.submit("ULEAD", amount="10"))
    check_view(reply["view"])
    assert "changed after you saw it" in words(reply["view"])
    assert "Refund $499" in words(slack.messages[0])
    slack.send(slack.press("UBILLING", "Approve"))
    assert action().status == "pending"
    slack.send(slack.press("ULEAD", "Approve"))
    assert (action().status, action().arguments["amount"]) == ("approved", 499)


def test_a_forged_or_old_request_decides_nothing(shop, slack):
    action, click = asked(shop), slack.press("ULEAD", "Approve")
    altered = signed(slack.press("UNOBODY", "Approve"))
    altered["content"] = altered["content"].replace(b"UNOBODY", b"ULEAD")
    odd = {**signed(click), "headers": {"x-slack-request-timestamp": "nan"}}
    for request in (
        signed(click, secret="guessed"),
        signed(click, secret=""),
        signed(click, age=400),
        signed(click, age=-400),
        {"content": signed(click)["content"]},
        altered,
        odd,
    ):
        assert slack.post(request).status_code == 403
    assert action().status == "pending"


@pytest.mark.parametrize("payload", [{"type": "block_actions"}, {"type": "view_submission"}])
def test_a_signed_request_that_makes_no_sense_is_refused(slack, payload):
    assert slack.post(signed(payload)).status_code in (400, 422)


def test_a_replayed_click_decides_nothing(shop, slack):
    action = asked(shop)
    request = signed(slack.press("UFINANCE", "Approve"))
    slack.post(request)
    assert "finance is not a reviewer" in words(slack.views[-1])
    shop.deployment.reviewer("billing").reassign(action().id, "finance")
    assert slack.post(request).status_code == 409
    assert action().status == "pending"


def test_an_unmapped_user_decides_nothing_and_is_told_why(shop, slack):
    action = asked(shop)
    for label in ("Approve", "Reject"):
        slack.send(slack.press("UNOBODY", label))
        assert 'slack = "UNOBODY"' in words(slack.views[-1])
    assert action().status == "pending"


@pytest.mark.parametrize("change", ["removed", "auditor", "other queues"])
def test_an_account_that_lost_its_rights_cannot_decide_in_slack(shop, slack, change):
    def alter(ctx):
        role = Role.AUDITOR if change == "auditor" else Role.REVIEWER
        account = people.save(ctx, people.new("billing", role, ctx.now))
        if change == "removed":
            people.delete(ctx, account)
        elif change == "other queues":
            people.save(ctx, replace(account, queues=("deploys",)))

    action = asked(shop)
    shop.deployment.admin.commit(alter)
    slack.send(slack.press("UBILLING", "Approve"))
    assert (action().status, slack.views[-1]["title"]["text"]) == ("pending", "Nothing was decided")


def test_what_was_shortened_cannot_be_approved_even_by_a_made_up_click(shop, slack):
    action = asked(shop, "run_command", {"command": "x" * 10_000})
    click = slack.press("ULEAD", "Reject")
    click["actions"] = [{**click["actions"][0], "action_id": "approve"}]
    slack.send(click)
    assert action().status == "pending"


def test_one_agents_app_cannot_decide_for_another(shop, services, slack, monkeypatch):
    monkeypatch.setenv("SALES_SECRET", "the sales app's secret")
    own = services.table("slack").replace("SLACK_SIGNING_SECRET", "SALES_SECRET")
    shop.deployment.admin.ask(ApplyPolicy(f"[channels.sales]\n{own}", agent="sales"))
    DeliveryShop(shop.deployment, name="sales")
    action = asked(shop)
    request = signed(slack.press("ULEAD", "Approve"), secret="the sales app's secret")
    assert (slack.post(request).status_code, action().status) == (403, "pending")


def test_a_hand_off_is_completed_and_never_approved(shop, slack):
    action = asked(shop, amount=900)
    assert list(buttons(slack.messages[0])) == ["Mark as done", "Reject", "Open"]
    slack.send(slack.press("ULEAD", "Mark as done"))
    slack.send(slack.submit("ULEAD", result="Paid by transfer"))
    assert (action().code, action().result) == ("COMPLETED_BY_PERSON", "Paid by transfer")


@pytest.mark.parametrize("options", [(), ("1", "0"), ("0", "long " * 30)])
def test_a_question_is_answered(shop, slack, options):
    id = shop.gate.run("r").ask("Which one?", options, wait=0).id
    shop.deliver()
    slack.send(slack.press("ULEAD", "Answer"))
    slack.send(slack.submit("ULEAD", answer="0"))
    assert shop.gate.get(id).result == "0"


def test_a_plan_is_shown_step_by_step_and_approved_whole(shop, slack):
    steps = [{"name": "refund", "arguments": {"order_id": "7", "amount": 40}}]
    id = shop.gate.run("r").propose_plan(steps, wait=0).id
    shop.deliver()
    assert "Step 1: Refund $40 on order 7" in words(slack.messages[0])
    assert list(buttons(slack.messages[0])) == ["Approve", "Reject", "Open"]
    slack.send(slack.press("ULEAD", "Approve"))
    assert shop.gate.get(id).code == "PLAN_APPROVED"


@pytest.mark.parametrize(
    ("label", "status"), [("It took effect", "succeeded"), ("It did not", "failed")]
)
def test_an_unknown_outcome_is_resolved(shop, slack, label, status):
    @shop.gate.tool(tier="auto")
    def pay() -> None:
        raise OutcomeUnknown("The line dropped.")

    action = asked(shop, "pay", {})
    slack.send(slack.press("ULEAD", label))
    slack.send(slack.submit("ULEAD"))
    assert (action().status, action().resolved_by) == (status, "support-lead")


def test_a_channel_that_cannot_hear_clicks_shows_only_a_link(shop, services):
    shop.deployment.apply(services.policy("slack").replace("signing_secret_env", "# "))
    asked(shop)
    assert list(buttons(services.slack.messages[0])) == ["Open"]


def socket_policy(services):
    signing = 'signing_secret_env = "SLACK_SIGNING_SECRET"'
    return services.policy("slack").replace(signing, 'app_token_env = "SLACK_APP_TOKEN"')


def test_socket_mode_decides_and_follows_slack_to_a_new_connection(shop, services):
    slack, connections, acknowledgements = services.slack, queue.Queue(), queue.Queue()

    def talk(connection):
        connection.send(json.dumps({"type": "hello"}))
        connections.put(connection)
        for text in connection:
            acknowledgements.put(json.loads(text))

    def send(connection, payload):
        id = payload["trigger_id"]
        connection.send(json.dumps({"type": "interactive", "envelope_id": id, "payload": payload}))
        reply = acknowledgements.get(timeout=60)
        assert reply["envelope_id"] == id
        return reply.get("payload")

    with serve(talk, "127.0.0.1", 0, ping_interval=None, close_timeout=0.1) as sockets:
        threading.Thread(target=sockets.serve_forever, daemon=True).start()
        slack.socket_url = f"ws://127.0.0.1:{sockets.socket.getsockname()[1]}/link?ticket=1"
        shop.deployment.apply(socket_policy(services))
        action = asked(shop)
        background.start_once(shop.deployment.admin)
        first = connections.get(timeout=60)
        send(first, slack.press("ULEAD", "Edit and approve"))
        assert send(first, slack.submit("ULEAD", amount="x"))["response_action"] == "errors"
        first.send(json.dumps({"type": "disconnect", "reason": "refresh_requested"}))
        assert send(connections.get(timeout=60), slack.submit("ULEAD", amount="200")) is None
        assert (action().status, action().arguments["amount"]) == ("approved", 200)
        eventually(lambda: list(buttons(slack.messages[0])) == ["Open"])
        background.stop_all()


def test_a_refused_app_token_shows_in_the_health(shop, services, monkeypatch):
    monkeypatch.setenv("SLACK_APP_TOKEN", "xapp-revoked")
    shop.deployment.apply(socket_policy(services))
    background.start_once(shop.deployment.admin)
    wanted = "The buttons of the channel 'slack' do nothing. Slack refused the app token: invalid"
    eventually(lambda: any(line.startswith(wanted) for line in shop.health().warnings))
    background.stop_all()


def test_a_tenant_s_reviewer_decides_only_that_tenant_s_call(shop, slack):
    shop.deployment.admin.ask(AddAccount("ann", slack="UANN", tenant="acme"))
    shop.deployment.admin.ask(AddAccount("gus", slack="UGUS", tenant="globex"))
    action = asked(shop, run=shop.gate.run("ticket", tenant="acme"))
    assert mentioned(slack.messages[0]) == ["ULEAD", "UBILLING", "UANN"]
    slack.send(slack.press("UGUS", "Approve"))
    assert action().status == "pending"
    slack.send(slack.press("UANN", "Approve"))
    assert action().decided_by == "ann"
