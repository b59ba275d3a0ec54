"""Who is sent a call, as accounts change."""

import re

import pytest

from sayso.core.principal import Role
from sayso.requests.accounts import AddAccount, ChangeAccount, RemoveAccount, SetAway
from sayso.requests.delivery import TryChannels
from sayso.service.local import LocalService
from tests.deployment import Deployment
from tests.service.delivery.conftest import DeliveryShop


@pytest.fixture
def shop(store_url, clock, tmp_path, services, monkeypatch):
    monkeypatch.setattr(LocalService, "start_background", lambda service: None)
    deployment = Deployment(store_url, clock, tmp_path)
    deployment.apply(services.policy("mail").replace('["billing"]', '["billing", "group:eu"]'))
    yield DeliveryShop(deployment)
    deployment.close()


def mailed(shop, services, after=None):
    services.mail.mails.clear()
    shop.deliver(after)
    return [sorted(to.partition("@")[0] for to in mail.recipients) for mail in services.mail.mails]


def invite(shop, name, **details):
    shop.deployment.admin.ask(AddAccount(name, email=f"{name}@example.com", **details))


def test_whoever_reviews_a_queue_is_mailed_at_the_address_of_their_account(shop, services):
    invite(shop, "ana", queues=("payments",))
    invite(shop, "bo", groups=("eu",))
    invite(shop, "cy")
    invite(shop, "dee")
    shop.deployment.admin.ask(SetAway("dee", shop.clock() + 60, "support-lead"))
    id = shop.refund().id
    assert mailed(shop, services) == [["ana", "billing", "bo", "dee", "lead"]]
    shop.deployment.reviewer("billing").reassign(id, "cy")
    assert mailed(shop, services) == [["cy"]]


def test_a_moved_call_is_mailed_to_its_new_queue_and_the_old_one_hears_no_more(shop, services):
    legal = '[queues.legal]\nowner = "cy"\nnotify = ["mail"]\n'
    invite(shop, "cy")
    shop.deployment.apply(services.policy("mail") + legal)
    id = shop.refund().id
    shop.deliver()
    shop.deployment.reviewer("billing").move(id, "legal")
    assert mailed(shop, services) == [["cy"]]
    assert mailed(shop, services, "2h") == [["cy"]]


def test_someone_with_no_address_holds_up_no_later_mail(shop, services):
    shop.deployment.admin.ask(AddAccount("cy"))
    id = shop.refund().id
    shop.deliver()
    shop.deployment.reviewer("billing").reassign(id, "cy")
    assert mailed(shop, services, "16m") == [["finance"]]
    assert "There is no address for cy" in " ".join(shop.health().warnings)


def test_an_address_that_is_refused_holds_up_no_mail_to_others(shop, services):
    invite(shop, "cy")
    services.mail.refuse["cy@example.com"] = "550 No such user"
    id = shop.refund().id
    shop.deliver()
    shop.deployment.reviewer("billing").reassign(id, "cy")
    assert mailed(shop, services) == []
    assert mailed(shop, services, "16m") == [["finance"]]


@pytest.mark.parametrize(
    "change",
    [
        RemoveAccount("billing"),
        ChangeAccount("billing", queues=("shipping",)),
        ChangeAccount("billing", Role.AUDITOR),
    ],
    ids=["removed", "narrowed", "auditor"],
)
def test_someone_who_lost_the_queue_gets_not_even_what_was_waiting_to_go(shop, services, change):
    shop.deployment.admin.ask(AddAccount("billing"))
    shop.refund()
    shop.deployment.admin.ask(change)
    assert mailed(shop, services) == [["lead"]]


def test_the_queue_s_owner_hears_of_a_call_whose_own_owner_was_removed(shop, services):
    invite(shop, "cy")
    shop.deployment.reviewer("billing").reassign(shop.refund().id, "cy")
    shop.deliver("16m")
    shop.deployment.admin.ask(RemoveAccount("cy"))
    assert mailed(shop, services, "1h") == [["lead"]]


def test_a_test_message_changes_what_is_said_of_its_channel(shop, services):
    def after_a_test():
        (trial,) = shop.deployment.admin.ask(TryChannels())
        health = shop.health()
        complaints = [line for line in health.warnings if "'mail'" in line]
        return trial.ok, bool(health.channels[0].failures), bool(complaints)

    services.mail.refuse["lead@example.com"] = "450 Later"
    assert after_a_test() == (False, True, True)
    services.mail.refuse.clear()
    assert after_a_test() == (True, False, False)


@pytest.mark.parametrize("calls", [1, 30], ids=["one each", "digests"])
def test_a_tenant_s_reviewer_is_mailed_that_tenant_s_calls_and_no_others(shop, services, calls):
    invite(shop, "ann", tenant="acme")
    invite(shop, "gus", tenant="globex", groups=("eu",))
    for number in range(calls):
        for tenant in ("acme", "globex", None):
            shop.refund(1, f"of-{tenant}", run=shop.gate.run(str(number), tenant=tenant))
    told = mailed(shop, services)
    assert sorted(told) == [
        ["ann", "billing", "lead"],
        ["billing", "gus", "lead"],
        ["billing", "lead"],
    ]
    for names, mail in zip(told, services.mail.mails, strict=True):
        tenant = "acme" if "ann" in names else "globex" if "gus" in names else "None"
        assert set(re.findall(r"order of-(\w+)", mail.get_content())) == {tenant}


def test_the_owner_hears_of_a_resume_handler_that_keeps_failing(shop, services):
    shop.gate.on_resume(lambda run, state, outcomes: state["missing"])
    shop.deployment.reviewer("billing").reject(shop.refund(checkpoint={}).id)
    shop.deliver()
    heard = []
    for _ in range(4):
        shop.gate.worker().drain()
        heard.append(mailed(shop, services, 20))
    assert heard == [[], [], [["lead"]], []]
