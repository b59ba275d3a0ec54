"""The outbox: retries, order, digests, and what is reported about them."""

import json
import threading
from dataclasses import dataclass

import pytest

from sayso.notify import Channel, DeliveryError, register, web
from sayso.requests.policies import ApplyPolicy
from sayso.service import background
from sayso.service.delivery import leases, outbox
from tests.helpers import eventually
from tests.notify import block_kit
from tests.notify.services import PEOPLE
from tests.service.delivery.conftest import DeliveryShop


def test_a_webhook_gets_every_change_of_an_action_in_order(shop, services):
    shop.deployment.apply(services.policy("hook", queue="approvals = 2"))
    id = shop.refund().id
    shop.clock.advance("16m")
    shop.deployment.reviewer("billing").approve(id)
    shop.deployment.reviewer("billing").reassign(id, "finance")
    shop.deployment.reviewer("finance").approve(id)
    shop.deliver()
    assert services.hook.types(id) == [
        f"action.{what}" for what in ("waiting", "escalated", "changed", "reassigned", "decided")
    ]
    last = services.hook.events[-1]
    assert last["url"] == f"https://sayso.example.com/actions/{id}"
    assert last["action"]["arguments"] == {"order_id": "88213", "amount": 340}
    assert last["action"]["approvals"] == ["billing", "finance"]
    assert shop.leftovers() == []


def test_calling_again_notifies_once(shop, services):
    shop.deployment.apply(services.policy("hook"))
    shop.refund(call_id="call_1"), shop.refund(call_id="call_1"), shop.refund(call_id="call_2")
    shop.deliver()
    assert services.hook.types() == ["action.waiting"]


def test_a_failure_is_retried_with_growing_pauses_and_nothing_overtakes_it(shop, services):
    shop.deployment.apply(services.policy("hook"))
    services.hook.failures = [(503, {})] * 6
    id = shop.refund().id
    shop.deployment.reviewer("billing").reject(id)
    tried_at = []
    for second in range(70):
        before = services.hook.requests
        shop.deliver(after=1)
        tried_at += [second] * (services.hook.requests > before)
        if second == 10:
            assert "answered 503" in shop.health().warnings[1]
            assert shop.health().channels[0].backlog == 2
    assert tried_at[1] - tried_at[0] == 1
    assert 24 <= tried_at[6] - tried_at[5] <= 32
    assert services.hook.types() == ["action.waiting", "action.decided"]
    assert shop.health().channels[0].failures == 0


@pytest.mark.parametrize(
    ("status", "headers", "pause"), [(429, {"retry-after": "120"}, 120), (410, {}, 3600)]
)
def test_a_receiver_that_asks_for_a_pause_gets_nothing_during_it(
    shop, services, status, headers, pause
):
    shop.deployment.apply(services.policy("hook", timeout="1d", after="23h"))
    services.hook.failures = [(status, headers)]
    shop.refund(order_id=1)
    shop.deliver()
    shop.refund(order_id=2)
    shop.deliver(after=pause - 1)
    assert services.hook.requests == 1
    shop.deliver(after=1)
    assert len(services.hook.events) == 2


def test_a_redirect_is_not_followed(shop, services):
    shop.deployment.apply(services.policy("hook"))
    services.hook.failures = [(307, {"location": services.hook.url + "/elsewhere"})]
    shop.refund()
    shop.deliver()
    assert (services.hook.events, shop.health().channels[0].backlog) == ([], 1)


def test_a_message_that_can_never_be_accepted_is_given_up_and_reported(shop, services):
    shop.deployment.apply(services.policy("hook"))
    services.hook.failures = [(422, {})] * 2
    lost, sent = shop.refund(order_id=1), shop.refund(order_id=2)
    shop.deliver()
    assert [event["action"]["id"] for event in services.hook.events] == [sent.id]
    assert any(lost.id in warning and "422" in warning for warning in shop.health().warnings)


def test_a_receiver_that_refuses_the_signature_loses_nothing(shop, services):
    shop.deployment.apply(services.policy("hook"))
    services.hook.failures = [(400, {})]
    shop.refund()
    shop.deliver()
    assert any("400" in warning for warning in shop.health().warnings)
    shop.deliver(after="5s")
    assert services.hook.types() == ["action.waiting"]


@pytest.mark.parametrize(
    ("channel", "variable"), [("pager", "PAGERDUTY_ROUTING_KEY"), ("slack", "SLACK_BOT_TOKEN")]
)
def test_a_wrong_secret_loses_nothing_and_is_not_shown(
    shop, services, monkeypatch, caplog, channel, variable
):
    shop.deployment.apply(services.policy(channel))
    shop.refund()
    with monkeypatch.context() as patch:
        patch.setenv(variable, "mistyped-secret")
        shop.deliver()
    assert "fails, with 1 waiting" in shop.health().warnings[1]
    assert "mistyped-secret" not in caplog.text + repr(shop.health())
    shop.deliver(after=1)
    assert len(services.pager.alerts) + len(services.slack.messages) == 1


def test_corrected_options_are_tried_at_once(shop, services):
    shop.deployment.apply(services.policy("hook"))
    services.hook.failures = [(410, {})]
    shop.refund()
    shop.deliver()
    shop.deployment.apply(
        services.policy("hook").replace(services.hook.url, services.hook.url + "/new")
    )
    shop.deliver()
    assert services.hook.types() == ["action.waiting"]


@dataclass
class Phone:
    texts: list
    trouble: object = None


@pytest.fixture
def phone(shop):
    """A channel of a user's own."""
    made = Phone([])

    class Sms(Channel):
        number: str

        def send(self, message):
            if made.trouble:
                made.trouble(message)
            made.texts.append((self.number, message.subject))

    register("sms", Sms)
    shop.deployment.apply(
        f'{PEOPLE}[queues.payments]\nowner = "billing"\nnotify = ["phone"]\n'
        '[channels.phone]\nkind = "sms"\nnumber = "555-0100"'
    )
    return made


def test_a_message_that_keeps_failing_blocks_no_other_and_ends_after_three_days(shop, phone):
    def trouble(message):
        if "order 1" in message.subject:
            raise KeyError("a bug in the channel")

    phone.trouble = trouble
    shop.refund(order_id=1)
    for _ in range(8):
        shop.deliver(after=60)
    shop.refund(order_id=2)
    shop.deliver(after=5)
    assert phone.texts == [("555-0100", "Approval needed: Refund $340 on order 2")]
    shop.deliver(after="4d")
    shop.deliver(after="4d")  # the news of its expiry fails too
    assert shop.leftovers() == []
    assert "KeyError: 'a bug in the channel'" in shop.health().channels[0].dropped[0].error


def test_people_are_not_asked_about_what_is_already_settled(shop, phone):
    shop.deployment.reviewer("billing").approve(shop.refund().id)
    shop.deliver()
    assert (phone.texts, shop.leftovers()) == ([], [])


def test_a_channel_can_say_that_a_failure_is_permanent(shop, phone):
    def trouble(message):
        raise DeliveryError("No such number.", permanent=True)

    phone.trouble = trouble
    shop.refund()
    shop.deliver()
    assert [one.error for one in shop.health().channels[0].dropped] == ["No such number."]


def test_a_burst_of_500_calls_makes_digests_and_the_pages_resolve(shop, services):
    shop.deployment.apply(services.policy("pager", "mail", "slack", "hook"))
    ids = []
    for order in range(500):
        ids.append(shop.refund(order_id=order).id)
        if order < 20 or order % 100 == 0:
            shop.deliver(after=0.1)
    shop.deliver(after=15)
    assert len(services.hook.events) == 500
    subjects = [mail["subject"] for mail in services.mail.mails]
    assert subjects[-1] == "Approval needed: 489 actions in the queue payments"
    assert len(subjects) == len(services.slack.messages) == len(services.pager.open) == 12
    assert "and 479 more" in services.mail.mails[-1].text
    assert "Approve" not in block_kit.buttons(services.slack.messages[-1])

    for id in ids[-3:]:
        shop.deployment.reviewer("billing").reject(id)
    shop.deliver()
    assert "486 of them still need a person" in block_kit.words(services.slack.messages[-1])
    for id in ids[-6:-3]:
        shop.deployment.reviewer("billing").reject(id)
        shop.deliver()
    assert (len(services.pager.open), services.slack.updates) == (12, 1)
    shop.deployment.apply(services.policy("pager", "mail", "slack"))
    shop.deliver(after="15m")
    assert services.pager.summaries()[12:] == ["Escalated: 494 actions in the queue payments"]
    shop.deliver(after="15m")
    assert services.mail.mails[-1]["subject"].startswith("Expired unanswered: 494 actions")
    assert (len(services.mail.mails), services.pager.open) == (14, set())
    assert shop.leftovers() == []


def test_a_burst_in_one_queue_does_not_hold_up_another(shop, services):
    other = '[queues.ops]\nowner = "finance"\nnotify = ["mail"]\n[tools.run_command]\nqueue = "ops"'
    shop.deployment.apply(services.policy("mail", options="digest_after = 1") + other)
    for order in range(5):
        shop.refund(order_id=order)
        shop.deliver()
    shop.call("run_command", {"command": "ls"})
    shop.deliver()
    assert len(services.mail.mails) == 3
    assert services.mail.mails[-1].recipients == ["finance@example.com"]


def test_a_page_whose_acknowledgement_was_lost_is_still_resolved(shop, services):
    class Killed(BaseException):
        pass

    def die_after_sending(*arguments, **options):
        send(*arguments, **options)
        raise Killed

    shop.deployment.apply(services.policy("pager"))
    id, send = shop.refund().id, web.request
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(web, "request", die_after_sending)
        with pytest.raises(Killed):
            shop.deliver()
    assert len(services.pager.open) == 1
    shop.deployment.reviewer("billing").approve(id)
    shop.deliver()
    assert (len(services.pager.alerts), services.pager.open, shop.leftovers()) == (1, set(), [])


def test_a_page_is_resolved_even_after_its_queue_drops_the_channel(shop, services):
    shop.deployment.apply(services.policy("pager"))
    id = shop.refund().id
    shop.deliver()
    shop.deployment.apply(services.policy("pager").replace("notify = ['pager']", ""))
    shop.deployment.reviewer("billing").approve(id)
    shop.deliver()
    assert (len(services.pager.alerts), services.pager.open) == (1, set())


def test_a_channel_that_leaves_the_policy_leaves_nothing_behind(shop, services, caplog):
    shop.deployment.apply(services.policy("pager"))
    shop.refund(order_id=1)
    shop.deliver()
    shop.refund(order_id=2)
    shop.deployment.apply(services.policy())
    shop.deliver()
    assert "given up. The channel is no longer in the policy." in caplog.text
    shop.deliver(after="1h")
    assert shop.leftovers() == []


def test_an_edit_that_moves_a_call_tells_its_new_queue(shop, services):
    shop.deployment.apply(
        services.policy("pager")
        + f"""
[channels.mail]
{services.table("mail")}
[queues.large]
owner = "finance"
reviewers = ["billing"]
approvals = 2
notify = ["mail"]
[tools.refund]
route = [{{ if = "args.amount > 400", queue = "large" }}]
"""
    )
    id = shop.refund().id
    shop.deliver()
    shop.deployment.reviewer("billing").approve(id, arguments={"amount": 450})
    shop.deliver()
    assert (len(services.pager.alerts), services.pager.open) == (1, set())
    assert "Approvals: 1 of 2, by billing" in services.mail.mails[0].text


def test_an_outbox_is_left_to_its_holder_until_the_lease_runs_out(shop, services):
    shop.deployment.apply(services.policy("hook"))
    shop.refund()
    assert leases.take(shop.deployment.admin, outbox.Outbox("hook", None).key, "another process")
    shop.deliver(after=leases.LENGTH - 1)
    assert services.hook.events == []
    shop.deliver(after=1)
    assert services.hook.types() == ["action.waiting"]


def test_two_agents_channels_of_one_name_stay_apart(shop, services):
    for agent, name in (("support", "hook"), ("sales", "mail")):
        text = services.policy(name).replace(f"'{name}'", "'ops'").replace(f".{name}]", ".ops]")
        shop.deployment.admin.ask(ApplyPolicy(text, agent=agent))
    shop.refund()
    DeliveryShop(shop.deployment, name="sales").call("run_command", {"command": "ls"})
    shop.deliver()
    assert [event["action"]["agent"] for event in services.hook.events] == ["support"]
    assert [mail["subject"] for mail in services.mail.mails] == [
        "Approval needed: Run command: command ls"
    ]


def test_a_hung_channel_delays_neither_another_channel_nor_a_decision(shop, services):
    released = threading.Event()
    services.hook.hold = lambda: released.wait(100)
    shop.deployment.apply(services.policy("hook", "pager"))
    background.start_once(shop.deployment.admin)
    try:
        id = shop.refund().id
        eventually(lambda: services.hook.events and services.pager.open)
        shop.deployment.reviewer("billing").approve(id)
        assert shop.gate.resume(id).status == "succeeded"
        eventually(lambda: not services.pager.open)
        assert services.hook.types() == ["action.waiting"]
    finally:
        released.set()
    eventually(lambda: len(services.hook.events) == 2)
    background.stop_all()


def test_health_says_when_nothing_is_delivering(shop, services):
    shop.deployment.apply(services.policy("hook"))
    shop.refund()
    assert shop.health().warnings == [
        "Nothing is delivering notifications, and 1 cannot go out. "
        "Run `sayso serve` or `sayso work`."
    ]
    background.start_once(shop.deployment.admin)
    eventually(lambda: services.hook.events and shop.health().warnings == [])
    background.stop_all()
    assert not shop.health().delivering


def test_a_process_without_a_secret_leaves_the_outbox_alone_and_says_so(
    shop, services, monkeypatch
):
    shop.deployment.apply(services.policy("hook"))
    monkeypatch.delenv("OPS_HOOK_SECRET")
    shop.refund()
    background.start_once(shop.deployment.admin)
    eventually(lambda: shop.health().delivering)
    assert shop.health().warnings == [
        "No running process can use the channel 'hook'. "
        "The environment variable OPS_HOOK_SECRET is not set."
    ]
    background.stop_all()
    assert (shop.health().channels[0].backlog, shop.health().channels[0].failures) == (1, 0)


def test_health_names_the_queues_that_notify_nobody(shop, services):
    shop.refund()
    shop.deployment.apply(
        f"""
[queues]
quiet = {{ owner = "billing" }}
no-address = {{ owner = "billing", notify = ["mail"] }}
fine = {{ owner = "billing@example.com", notify = ["mail"] }}
[channels.mail]
{services.table("mail")}
"""
    )
    assert shop.health().silent_queues == ["default", "no-address", "quiet"]


def test_a_huge_call_still_makes_a_small_webhook(shop, services):
    shop.deployment.apply(services.policy("hook"))
    shop.call("run_command", {"command": "é" * 400_000}, reasoning="Cleaning up.")
    shop.deliver()
    [event] = services.hook.events
    assert (event["omitted"], event["action"]["reasoning"]) == (["arguments"], "Cleaning up.")
    assert "é" * 200 not in json.dumps(event, ensure_ascii=False)
