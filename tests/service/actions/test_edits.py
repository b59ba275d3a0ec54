from datetime import datetime
from decimal import Decimal
from typing import Annotated

import pytest
from pydantic import AfterValidator

from sayso import SaysoError
from tests.helpers import execute_sql


def test_the_edit_runs_and_the_model_is_told_what_changed(shop):
    outcome = shop.approved(shop.refund(call_id="c"), amount=200)
    assert shop.effects == [("refund", "88213", 200)]
    assert outcome.code == "SUCCEEDED_WITH_EDITS"
    assert outcome.arguments == {"order_id": "88213", "amount": 200}
    assert "reviewer changed amount from 340.0 to 200" in outcome.message
    assert outcome.action.summary == "Refund $200 on order 88213"
    assert shop.refund(340, call_id="c").id == shop.refund(200, call_id="c").id == outcome.id


def test_asking_for_the_original_again_says_so_on_the_card(shop):
    shop.approved(shop.refund(), amount=200)
    assert "lead edited the same call before, to: Refund $200" in shop.refund().action.notes[0]


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        ({"amount": 5000}, "only a person may do this when `args.amount > 500`"),
        ({"amount": "abc"}, "amount: the value is not of type 'number'"),
        ({"amount": float("nan")}, "nan is not a number"),
        ({"amuont": 1}, "Did you mean 'amount'"),
    ],
)
def test_a_bad_edit_is_refused_with_its_cause(sync_shop, edit, cause):
    outcome = sync_shop.refund()
    with pytest.raises(SaysoError, match=cause):
        sync_shop.reviewer.approve(outcome.id, edit)
    assert sync_shop.reviewer.get(outcome.id) == outcome.action


def test_an_edit_that_changes_nothing_is_a_plain_approval(shop):
    assert shop.approved(shop.refund(), amount=340).code == "SUCCEEDED"


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        ({"amount": 900}, "human_only_if"),
        ({"amount": 13}, "unlucky"),
        ({"to": "B"}, "another value"),
    ],
)
def test_an_edit_that_python_rules_refuse_returns_to_pending(shop, edit, cause):
    @shop.gate.tool(
        human_only_if=lambda amount: amount > 500,
        check=lambda args: "unlucky" if args.amount == 13 else None,
    )
    def pay(to: Annotated[str, AfterValidator(str.lower)], amount: int) -> None:
        shop.ledger.add(to, amount)

    outcome = shop.approved(shop.call("pay", {"to": "A", "amount": 1}), **edit)
    assert (outcome.status, outcome.arguments) == ("pending", {"to": "a", "amount": 1})
    assert cause in outcome.action.notes[-1]
    assert shop.approved(outcome).code == "SUCCEEDED"
    assert shop.effects == [("a", 1)]


@pytest.mark.tampers
def test_arguments_changed_in_the_store_after_approval_do_not_run(shop):
    outcome = shop.refund()
    shop.reviewer.approve(outcome.id)
    change = "UPDATE sayso_actions SET doc = replace(doc, '\"amount\":340', '\"amount\":499')"
    execute_sql(shop.deployment.store_url, change)
    assert (shop.resume(outcome).code, shop.effects) == ("ARGUMENTS_CHANGED", [])


def test_a_decision_is_bound_to_the_revision_that_was_read(sync_shop):
    shop = sync_shop
    shop.deployment.apply('[queues.default]\nowner = "lead"\nreviewers = ["b"]\napprovals = 2')
    outcome = shop.refund()
    shop.reviewer.approve(outcome.id, {"amount": 499})
    with pytest.raises(SaysoError, match="changed by lead"):
        shop.deployment.reviewer("b").approve(outcome.id, revision=outcome.action.revision)


def test_a_reviewer_who_was_beaten_to_it_is_told_by_whom(sync_shop):
    outcome = sync_shop.refund()
    sync_shop.deployment.reviewer("quick").reject(outcome.id)
    with pytest.raises(SaysoError, match="quick already rejected it"):
        sync_shop.reviewer.approve(outcome.id)


def test_an_edit_may_spell_a_decimal_or_a_time_in_its_own_way(shop):
    @shop.gate.tool
    def pay(amounts: list[Decimal], at: datetime) -> None:
        shop.ledger.add(repr(amounts), at.isoformat())

    outcome = shop.call("pay", {"amounts": [340], "at": "2027-01-01T10:00:00Z"})
    shop.approved(outcome, amounts=[200, 19.99], at="2027-01-02T10:00:00+00:00")
    assert shop.effects == [("[Decimal('200'), Decimal('19.99')]", "2027-01-02T10:00:00+00:00")]
