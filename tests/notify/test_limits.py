"""What each service refuses, and that a request still arrives."""

import base64
from contextlib import closing

import pytest
from apprise.plugins.custom_json import NotifyJSON

from sayso.client.pool import Pool
from sayso.requests.accounts import AddAccount
from sayso.requests.delivery import TryChannels
from tests.notify import block_kit
from tests.notify.services import Mailbox
from tests.notify.stand_ins import SECRETS

LEAD, BILLING = "lead@example.com", "billing@example.com"


def recipients(services):
    return [mail.recipients for mail in services.mail.mails]


def dropped(shop):
    return [one.error for one in shop.health().channels[0].dropped]


def test_only_a_deferred_recipient_is_tried_again(shop, services):
    shop.deployment.apply(services.policy("mail", options='to = ["gone@example.com"]'))
    services.mail.refuse = {BILLING: "452 Mailbox full", "gone@example.com": "550 Unknown"}
    shop.refund(order_id=1)
    for _ in range(3):
        shop.deliver(after=60)
    assert recipients(services) == [[LEAD]]
    del services.mail.refuse[BILLING]
    shop.deliver(after=60)
    assert (recipients(services), shop.leftovers()) == ([[LEAD], [BILLING]], [])
    assert dropped(shop) == ["127.0.0.1 refused gone@example.com: 550 Unknown"]
    assert shop.health().channels[0].failures == 0


def test_mail_is_combined_though_one_address_is_dead(shop, services):
    options = 'to = ["gone@example.com"]\ndigest_after = 2'
    shop.deployment.apply(services.policy("mail", options=options))
    services.mail.refuse = {"gone@example.com": "550 Unknown"}
    for order in range(6):
        shop.refund(order_id=order)
        shop.deliver()
    shop.deliver(after=15)
    assert "3 actions" in services.mail.mails[-1]["subject"]


def test_a_recipient_at_whom_the_session_ends_holds_up_no_other(shop, services):
    shop.deployment.apply(services.policy("mail"))
    services.mail.refuse = {BILLING: "421 Closing"}
    shop.refund()
    shop.deliver()
    assert recipients(services) == [[LEAD]]
    services.mail.refuse = {}
    shop.deliver(after=60)
    assert recipients(services) == [[LEAD], [BILLING]]


@pytest.mark.parametrize(("code", "given_up"), [(451, []), (554, [True])])
def test_a_whole_mail_refused_for_one_recipient_reaches_the_others(shop, services, code, given_up):
    shop.deployment.apply(services.policy("mail"))
    services.mail.verdict = lambda mail: f"{code} No" if LEAD in mail.recipients else "250 OK"
    shop.refund()
    for _ in range(4):
        shop.deliver(after=60)
        assert recipients(services) == [[BILLING]]
    assert "Amount: 340" in services.mail.mails[0].text
    assert [LEAD in error for error in dropped(shop)] == given_up


def test_only_the_recipient_whose_filter_refuses_a_mail_gets_it_in_brief(shop, services):
    shop.deployment.apply(services.policy("mail"))
    services.mail.verdict = lambda mail: (
        "554 Spam" if LEAD in mail.recipients and "lottery" in mail.text else "250 OK"
    )
    shop.refund(reasoning="They won the lottery.")
    shop.deliver()
    got = [(mail.recipients, "lottery" in mail.text) for mail in services.mail.mails]
    assert (got, dropped(shop)) == ([([BILLING], True), ([LEAD], False)], [])


def test_a_recipient_past_the_server_s_limit_gets_the_next_mail(shop, services):
    shop.deployment.apply(services.policy("mail"))
    services.mail.refuse = {BILLING: "552 Too many recipients"}
    shop.refund()
    shop.deliver()
    services.mail.refuse = {}
    shop.deliver(after=60)
    assert recipients(services) == [[LEAD], [BILLING]]


@pytest.mark.parametrize("utf8", [False, True])
def test_an_address_that_is_not_ascii_blocks_no_other(shop, services, utf8):
    services.mail = services.stack.enter_context(closing(Mailbox(enable_SMTPUTF8=utf8)))
    policy = services.policy("mail", options='to = ["a@straße.example", "zoë@example.com"]')
    shop.deployment.apply(policy.replace("sayso@example.com", "sayso@bücher.example"))
    shop.refund()
    shop.deliver()
    shop.deliver(after=60)
    usual = [LEAD, BILLING, "a@xn--strae-oqa.example"]
    assert recipients(services) == ([usual, ["zoë@example.com"]] if utf8 else [usual])
    assert ["zoë@example.com" in error for error in dropped(shop)] == ([] if utf8 else [True])


def test_a_recipient_with_no_usable_address_holds_up_no_other(shop, services):
    shop.deployment.apply(services.policy("mail"))
    for name in ("cy", "dee @ night", ".eve@example.com", "fay@[example.com", "root[x@example.com"):
        shop.deployment.admin.ask(AddAccount(name, queues=("payments",)))
    shop.refund()
    shop.deliver()
    assert (recipients(services), shop.leftovers()) == ([[LEAD, BILLING]], [])


def test_mail_waits_until_its_sender_is_verified(shop, services):
    shop.deployment.apply(services.policy("mail"))
    accept, services.mail.verdict = services.mail.verdict, lambda mail: "554 Not verified"
    shop.refund()
    for _ in range(4):
        shop.deliver(after=60)
    assert "554 Not verified" in " ".join(shop.health().warnings)
    services.mail.verdict = accept
    shop.deliver(after=60)
    [mail] = services.mail.mails
    assert "Amount: 340" in mail.text


def test_mail_whose_content_is_refused_goes_in_brief(shop, services):
    shop.deployment.apply(services.policy("mail"))
    services.mail.verdict = lambda mail: "554 Spam" if "lottery" in mail.text else "250 OK"
    id = shop.refund(reasoning="They won the lottery.").id
    for _ in range(3):
        shop.deliver(after=5)
    [mail] = services.mail.mails
    assert f"/actions/{id}" in mail.text
    assert "This was shortened" in mail.text


def test_a_long_conversation_gives_way_in_slack_and_the_buttons_stay(shop, services):
    shop.deployment.apply(services.policy("slack", options="conversation = 20"))
    context = [{"role": "user", "content": f"Turn {n}. " + "word " * 90} for n in range(20)]
    shop.call("run_command", {"command": "echo ok; " * 250}, context=context)
    shop.deliver()
    [message] = services.slack.messages
    shown = block_kit.words(message)
    assert ("Turn 19." in shown, "Turn 1." in shown, "Left out" in shown) == (True, False, True)
    assert "Approve" in block_kit.buttons(message)
    assert services.slack.requests == 1


def test_what_slack_still_refuses_goes_in_brief_and_is_updated(shop, services):
    shop.deployment.apply(services.policy("slack"))
    services.slack.limit = 1000
    id = shop.refund().id
    shop.deliver()
    assert list(block_kit.buttons(services.slack.messages[0])) == ["Open"]
    assert block_kit.mentioned(services.slack.messages[0]) == ["ULEAD", "UBILLING"]
    shop.deployment.reviewer("billing").reject(id)
    shop.deliver()
    assert (services.slack.updates, dropped(shop)) == (1, [])


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(("limit", "title"), [(160, 0), (1024, 250), (2000, 40), (4096, 0)])
def test_apprise_keeps_to_its_service_s_length(shop, services, monkeypatch, limit, title):
    monkeypatch.setattr(NotifyJSON, "body_maxlen", limit)
    monkeypatch.setattr(NotifyJSON, "title_maxlen", title)
    services.team.limit = limit
    shop.deployment.apply(services.policy("team"))
    id = shop.call("run_command", {"command": "echo [a](b)\n" * 450}).id
    shop.deliver()
    got = services.team.got
    assert len(got["title"]) <= title
    assert (got["title"] or got["message"]).startswith("Approval needed: Run command")
    assert f"https://sayso.example.com/actions/{id}" in got["message"]
    assert ("This was shortened" in got["message"]) == (limit > 160)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_service_that_takes_less_than_apprise_says_gets_the_brief_form(shop, services):
    services.team.limit = 400
    shop.deployment.apply(services.policy("team"))
    id = shop.refund(reasoning="It broke. " * 50).id
    for _ in range(3):
        shop.deliver(after=5)
    assert id in services.team.got["message"]


@pytest.mark.parametrize("chosen", [False, True])
def test_news_pages_only_if_it_was_chosen_and_a_test_does_not(shop, services, chosen):
    options = 'events = ["action.stale"]' if chosen else ""
    shop.deployment.apply(services.policy("pager", options=options))
    shop.deployment.reviewer("billing").approve(shop.refund().id)
    shop.deliver(after="61m")
    assert shop.deployment.admin.ask(TryChannels())[0].ok
    news = ["Approved but never run: Refund $340 on order 88213"]
    assert services.pager.changes.pop().startswith("Test: ")
    sent = (services.pager.summaries(), services.pager.changes)
    assert sent == ((news, []) if chosen else ([], news))


def test_a_webhook_s_secret_is_rotated_without_a_gap(shop, services, monkeypatch):
    old, new = SECRETS["OPS_HOOK_SECRET"], "whsec_" + base64.b64encode(b"n" * 32).decode()
    monkeypatch.setenv("OPS_HOOK_SECRET", f"{old} {new}")
    shop.deployment.apply(services.policy("hook"))
    for order, known in enumerate((old, new)):
        services.hook.secrets = [known]
        shop.refund(order_id=order)
        shop.deliver()
        assert services.hook.signed_with == known


def test_a_webhook_that_is_too_large_for_its_receiver_goes_in_outline(shop, services):
    shop.deployment.apply(services.policy("hook"))
    services.hook.failures = [(413, {})]
    id = shop.refund().id
    shop.deliver()
    [event] = services.hook.events
    assert (event["action"]["id"], event["action"]["arguments"]) == (id, None)
    assert "arguments" in event["omitted"]


def test_the_api_s_client_passes_a_firewall_that_wants_a_user_agent(services):
    connections = Pool(services.team.url)
    response, _ = connections.exchange("POST", "/", b'{"message": ""}', {}, 10)
    assert response.status == 200
