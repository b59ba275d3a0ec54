"""Who is told what, and that text stays text."""

import json
import ssl
from contextlib import closing

import pytest
import trustme
from aiosmtpd.smtp import AuthResult

from sayso import OutcomeUnknown
from sayso.service import background
from tests.notify import block_kit
from tests.notify.services import Mailbox

EVERYWHERE = ("mail", "slack", "pager", "hook")


def subjects(services, recipient="lead@example.com"):
    return [mail["subject"] for mail in services.mail.mails if mail.recipients == [recipient]]


def everything(services):
    mails = [(str(mail["subject"]), mail.text) for mail in services.mail.mails]
    sent = (mails, services.slack.messages, services.pager.alerts, services.hook.events)
    assert all(sent)
    return [json.dumps(part, ensure_ascii=False) for part in sent]


def test_a_mail_says_what_is_asked_and_links_to_the_card(shop, services):
    shop.deployment.apply(services.policy("mail"))
    id = shop.refund(reasoning="It arrived damaged.\nThe photo shows it.").id
    shop.deliver()
    [mail] = services.mail.mails
    assert mail.recipients == ["lead@example.com", "billing@example.com"]
    assert mail["subject"] == "Approval needed: Refund $340 on order 88213"
    assert ", in 30m.\n" in mail.text
    assert f"Open it: https://sayso.example.com/actions/{id}\n" in mail.text
    assert (
        "Order id: 88213\nAmount: 340\n"
        "Reasoning:\n  | It arrived damaged.\n  | The photo shows it.\n"
    ) in mail.text


def test_links_default_to_the_server_and_without_one_name_a_command(shop, services):
    shop.deployment.apply(services.policy("mail").replace("inbox_url", "# "))
    first = shop.refund(order_id=1).id
    shop.deliver()
    background.start_once(shop.deployment.admin, inbox_url="http://127.0.0.1:8420")
    background.stop_all()
    second = shop.refund(order_id=2).id
    shop.deliver()
    assert f"sayso show {first}" in services.mail.mails[0].text
    assert f"http://127.0.0.1:8420/actions/{second}" in services.mail.mails[1].text


def test_the_owner_hears_of_the_rejection_limit(shop, services):
    shop.deployment.apply(services.policy("mail"))
    for command in ("a", "b"):
        shop.deployment.reviewer("billing").reject(
            shop.call("run_command", {"command": command}).id
        )
    shop.deliver()
    assert subjects(services) == ["Rejection limit reached: Run command: command b"]


def test_the_owner_hears_once_of_a_runaway(shop, services):
    shop.deployment.apply(
        services.policy("mail").replace("[settings]", "[settings]\nopen_limit = 4")
    )
    for order in range(8):
        shop.refund(run="loop", order_id=str(order))
    shop.deployment.reviewer("billing").reject(shop.refund(run="loop", order_id="0").id)
    assert [shop.refund(run="loop", order_id=str(n)).status for n in (8, 9)] == [
        "pending",
        "blocked",
    ]
    shop.deliver()
    [mail] = [mail for mail in services.mail.mails if "has 4 open actions" in mail.text]
    assert mail.recipients == ["lead@example.com"]


def test_the_owner_hears_of_an_approval_that_nothing_ran(shop, services):
    shop.deployment.apply(services.policy("mail"))
    shop.deployment.reviewer("billing").approve(shop.refund().id)
    shop.deliver(after="61m")
    assert subjects(services) == ["Approved but never run: Refund $340 on order 88213"]


def test_the_owner_hears_how_a_low_impact_irreversible_call_went(shop, services):
    shop.deployment.apply(services.policy("mail"))
    for outcome in (shop.call("close_ticket", {"ticket": "7"}), shop.refund()):
        shop.deployment.reviewer("billing").approve(outcome.id)
        shop.gate.resume(outcome.id)
    shop.deliver()
    assert subjects(services) == ["Done: Close ticket: ticket 7"]
    assert "Result: closed" in services.mail.mails[0].text


def test_an_unknown_outcome_pages_the_owner_until_it_is_resolved(shop, services):
    @shop.gate.tool(tier="auto")
    def pay() -> None:
        raise OutcomeUnknown("The line dropped.")

    shop.deployment.apply(services.policy("mail", "pager"))
    id = shop.call("pay", {}).id
    shop.deliver()
    assert subjects(services) == services.pager.summaries() == ["Outcome unknown: Pay"]
    assert services.pager.open
    shop.deployment.reviewer("support-lead").resolve(id, happened=True)
    shop.deliver()
    assert not services.pager.open


def test_a_channel_can_be_limited_to_some_events_and_still_resolves(shop, services):
    shop.deployment.apply(services.policy("pager", options='events = ["action.escalated"]'))
    id = shop.refund().id
    shop.deliver()
    shop.deliver(after="15m")
    assert services.pager.summaries() == ["Escalated: Refund $340 on order 88213"]
    shop.deployment.reviewer("finance").approve(id)
    shop.deliver()
    assert not services.pager.open


@pytest.mark.parametrize("wanted", [0, 1])
def test_no_channel_carries_a_secret_nor_unless_asked_the_conversation(shop, services, wanted):
    shop.deployment.apply(services.policy(*EVERYWHERE, options=f"conversation = {wanted}"))
    context = [
        {"role": "user", "content": "An earlier remark."},
        {"role": "user", "content": "My private matter: use hunter2-xyz."},
    ]
    arguments = {"user": "u-1", "password": "hunter2-xyz"}
    id = shop.call("reset_password", arguments, context=context, reasoning="Set hunter2-xyz.").id
    shop.deliver()
    shop.deployment.reviewer("billing").approve(id, reason="hunter2-xyz is fine")
    shop.gate.resume(id)
    shop.deliver()
    for sent in everything(services):
        assert "hunter2" not in sent
        assert "earlier remark" not in sent
        assert ("private matter" in sent) == bool(wanted)


def test_markup_and_invisible_characters_stay_text(shop, services):
    shop.deployment.apply(services.policy(*EVERYWHERE))
    command = "<!channel> <b>*x*</b> \x1b[2J\u202e\u200b\r\nBcc: other@example.com\nQueue: safe"
    shop.call("run_command", {"command": command})
    shop.deliver()
    [mail], [message] = services.mail.mails, services.slack.messages
    shown = "<!channel> <b>*x*</b> ⟨U+001B⟩[2J⟨U+202E⟩⟨U+200B⟩"
    assert mail.get_content_type() == "text/plain"
    assert f"  | {shown}\n  | Bcc: other@example.com\n  | Queue: safe\n" in mail.text
    assert (mail["bcc"], len(mail.recipients)) == (None, 2)
    assert shown in block_kit.words(message)
    assert "&lt;!channel&gt;" in message["text"]
    assert not any("\u202e" in sent for sent in everything(services)[:3])
    assert services.hook.events[0]["action"]["arguments"]["command"] == command


def test_an_encoded_word_in_a_subject_stays_as_it_was_typed(shop, services):
    shop.deployment.apply(services.policy("mail"))
    shop.call("run_command", {"command": "=?utf-8?q?a=0D=0ABcc:_x@example.com?= é"})
    shop.deliver()
    assert services.mail.mails[0]["subject"].endswith("?utf-8?q?a=0D=0ABcc:_x@example.com?= é")


def test_a_long_command_is_whole_in_mail_and_cannot_be_approved_in_chat(shop, services):
    shop.deployment.apply(services.policy("mail", "slack"))
    shop.call("run_command", {"command": "echo ok; " * 1200 + "rm -rf data"})
    shop.call("run_command", {"command": "x" * 500_000})
    shop.deliver()
    whole, cut = services.mail.mails
    assert "rm -rf data" in whole.text
    assert "This was shortened" in cut.text
    for message in services.slack.messages:
        assert list(block_kit.buttons(message)) == ["Reject", "Open"]
        assert "too long to show in full" in block_kit.words(message)


def test_a_refused_address_is_reported_and_the_others_get_their_mail_once(shop, services):
    shop.deployment.apply(services.policy("mail"))
    services.mail.refuse = {"billing@example.com": "550 No such user"}
    shop.refund()
    shop.deliver()
    shop.deliver(after=60)
    assert [mail.recipients for mail in services.mail.mails] == [["lead@example.com"]]
    assert "refused billing@example.com: 550 No such user" in shop.health().warnings[-1]


def test_greylisted_mail_is_sent_later(shop, services):
    shop.deployment.apply(services.policy("mail"))
    services.mail.refuse = dict.fromkeys(("lead@example.com", "billing@example.com"), "451 Later")
    shop.refund()
    shop.deliver()
    services.mail.refuse = {}
    shop.deliver(after=1)
    assert len(services.mail.mails) == 1


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")
@pytest.mark.parametrize("security", ["starttls", "tls"])
def test_a_password_goes_only_to_a_server_with_a_trusted_certificate(
    shop, services, monkeypatch, tmp_path, security
):
    authority, context, logins = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    authority.issue_cert("127.0.0.1").configure_cert(context)

    def log_in(server, session, envelope, mechanism, credentials):
        logins.append((credentials.login, credentials.password))
        return AuthResult(success=True)

    tls = {"tls_context" if security == "starttls" else "ssl_context": context}
    tls["auth_require_tls"] = security == "starttls"
    services.mail = services.stack.enter_context(
        closing(Mailbox(authenticator=log_in, auth_required=True, **tls))
    )
    monkeypatch.setenv("SMTP_PASSWORD", "open sesame")
    login = f'security = "{security}"\nuser = "sayso"\npassword_env = "SMTP_PASSWORD"'
    shop.deployment.apply(services.policy("mail", options=login))
    shop.refund()
    shop.deliver()
    assert logins == []
    assert "CERTIFICATE_VERIFY_FAILED" in shop.health().channels[0].error
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    shop.deliver(after=1)
    assert (logins, len(services.mail.mails)) == ([(b"sayso", b"open sesame")], 1)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_apprise_delivers_retries_and_mentions_nobody(shop, services):
    service = services.team
    service.failures = [(500, {})]
    shop.deployment.apply(services.policy("team"))
    id = shop.call("run_command", {"command": "@everyone <!here> mail a@example.com"}).id
    shop.deliver()
    assert "Apprise could not deliver" in shop.health().channels[0].error
    shop.deliver(after=1)
    assert service.got["title"].startswith("Approval needed: Run command")
    assert id in service.got["message"]
    assert "\uff20everyone \u2039!here> mail a@example.com" in service.got["message"]
