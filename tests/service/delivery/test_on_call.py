"""Whoever is on call owns the queue, and otherwise its named owner does."""

from datetime import UTC, datetime

import pytest

from sayso.service.delivery import on_call


@pytest.fixture
def pager(shop, services):
    schedule = f'on_call = {{ schedule = "PSCHED1", url = "{services.pager.url}" }}'
    shop.deployment.apply(services.policy("mail", queue=schedule))
    return services.pager


def owner(shop, after=None):
    if after:
        shop.clock.advance(after)
    on_call.refresh_all(shop.deployment.admin)
    return shop.refund(order_id=shop.clock()).action.owner


def test_the_person_on_call_is_told_and_may_decide(shop, services, pager):
    pager.put_on_call("PLEAD", level=2)
    pager.put_on_call("PFINANCE")
    assert owner(shop) == "finance"
    shop.deliver()
    assert services.mail.mails[0].recipients == ["finance@example.com", "billing@example.com"]
    [action] = shop.deployment.reviewer("finance").pending()
    assert shop.deployment.reviewer("finance").approve(action.id).status == "approved"


def test_a_user_is_also_found_by_address(shop, pager):
    pager.put_on_call("PUNLISTED", "Billing@example.com")
    assert owner(shop) == "billing"


def test_the_schedule_is_read_once_a_minute_and_when_a_shift_ends(shop, pager):
    pager.put_on_call("PFINANCE", end=datetime.fromtimestamp(shop.clock() + 90, UTC).isoformat())
    assert [owner(shop), owner(shop, 30), owner(shop, 30), pager.requests] == [*["finance"] * 3, 2]
    pager.oncalls.clear()
    pager.put_on_call("P", "billing@example.com")
    assert owner(shop, 30) == "billing"


def test_the_named_owner_takes_over_when_pagerduty_stays_down(shop, pager):
    pager.put_on_call("PFINANCE")
    owner(shop)
    pager.failures = [(500, {})] * 2
    assert [owner(shop, "5m"), owner(shop, "11m")] == ["finance", "support-lead"]
    assert any("PSCHED1" in line and "500" in line for line in shop.health().warnings)


def test_the_named_owner_takes_over_from_someone_whom_the_policy_does_not_know(shop, pager):
    pager.put_on_call("PFINANCE")
    owner(shop)
    pager.oncalls.clear()
    pager.put_on_call("PNEW")
    assert owner(shop, 60) == "support-lead"
    assert any('pagerduty = "PNEW"' in line for line in shop.health().warnings)


def test_the_first_page_of_a_new_process_reaches_the_person_on_call(shop, services, pager):
    pager.put_on_call("PFINANCE")
    assert shop.refund().action.owner == "support-lead"
    shop.deliver()
    assert services.mail.mails[0].recipients[:2] == ["finance@example.com", "lead@example.com"]
