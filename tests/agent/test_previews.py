import sqlite3
from contextlib import closing

import pytest
from pydantic import BaseModel, SecretStr

from sayso import Staged
from sayso.core.errors import UsageError
from sayso.core.sentence import headline
from sayso.requests.execution import Claim


@pytest.fixture
def orders(shop):
    """The balances of orders, and a tool that pays out of them."""
    balances = {"a": 100, "b": 7}

    def preview(order, amount):
        left = balances[order]
        return {
            "facts": {"Order": order},
            "before": {"left": left},
            "after": {"left": left - amount},
        }

    @shop.gate.tool(preview=preview, summary=lambda order, amount: f"Pay {amount} on {order}")
    def pay(order: str, amount: int) -> None:
        shop.ledger.add(order, amount)

    return balances


def pay(shop, order="a", amount=30):
    return shop.call("pay", {"order": order, "amount": amount})


def tool(shop, **options):
    shop.gate.tool(name="pay", **options)(lambda order, amount: shop.ledger.add(order, amount))


def test_the_card_has_the_preview_and_the_function_s_sentence(shop, orders):
    waiting = pay(shop)
    action = shop.reviewer.card(waiting.id).action
    assert (action.status, action.summary) == ("pending", "Pay 30 on a")
    assert (action.preview.before, action.preview.after) == ({"left": 100}, {"left": 70})
    assert (shop.approved(waiting).status, shop.effects) == ("succeeded", [("a", 30)])


def test_an_approval_of_a_stale_preview_goes_back_with_today_s(shop, orders):
    waiting = pay(shop)
    orders["a"] = 40
    again = shop.approved(waiting).action
    assert (again.status, again.rule_code, shop.effects) == ("pending", "preview_changed", [])
    assert [one.code for one in shop.reviewer.card(waiting.id).warnings] == ["SENT_BACK"]
    assert (again.preview.after, again.revision) == ({"left": 10}, 2)
    assert (shop.approved(waiting).status, shop.effects) == ("succeeded", [("a", 30)])


def test_a_database_s_own_rows_are_shown_and_compared_by_their_values(shop):
    with closing(sqlite3.connect(":memory:", check_same_thread=False)) as db:
        db.row_factory = sqlite3.Row
        db.execute("create table files as select 1 as id, x'ff00' as body")
        rows = "select * from files"
        tool(shop, preview=lambda: {"before": db.execute(rows), "after": [*db.execute(rows)]})
        waiting = pay(shop)
        preview = waiting.action.preview
        assert preview.before == preview.after == [{"id": 1, "body": "0xff00"}]
        db.execute("update files set id = 2")
        assert shop.approved(waiting).status == "pending"
        assert shop.approved(waiting).status == "succeeded"


class Team(BaseModel):
    members: set[int]
    key: SecretStr = SecretStr("hidden")


@pytest.mark.parametrize("by_fingerprint", [False, True])
def test_the_order_of_a_set_is_no_change(shop, by_fingerprint):
    members = [8, 0]
    assert [*{8, 0}] != [*{0, 8}]

    def preview():
        return {"ids": set(members), "team": Team(members=members)}

    if by_fingerprint:
        preview.fingerprint = lambda: [set(members)]
    tool(shop, preview=preview)
    waiting = pay(shop)
    assert waiting.action.preview.facts["team"] == {"members": [0, 8], "key": "**********"}
    members.reverse()
    assert shop.approved(waiting).status == "succeeded"


def test_an_edit_of_the_outcome_runs_with_its_preview_and_sentence_refreshed(shop, orders):
    waiting = pay(shop)
    edited = shop.reviewer.approve(waiting.id, {"amount": 5})
    assert edited.edited_since_preview
    assert "30" not in edited.summary
    done = shop.resume(waiting).action
    assert (done.preview.after, done.summary) == ({"left": 95}, "Pay 5 on a")
    assert (done.edited_since_preview, shop.effects) == (False, [("a", 5)])


@pytest.mark.parametrize(("edit", "balance"), [({"order": "b"}, 100), ({"amount": 5}, 40)])
def test_an_edit_never_runs_on_a_state_that_nobody_saw(shop, orders, edit, balance):
    waiting = pay(shop)
    orders["a"] = balance
    again = shop.approved(waiting, **edit).action
    assert (again.status, shop.effects) == ("pending", [])
    assert again.arguments == {"order": "a", "amount": 30} | edit
    assert again.preview.before == {"left": orders[again.arguments["order"]]}
    assert shop.approved(waiting).code == "SUCCEEDED_WITH_EDITS"


@pytest.mark.parametrize(("rate", "status"), [(2, "succeeded"), (3, "pending")])
def test_an_edit_does_not_cover_an_outcome_that_changed_for_another_reason(sync_shop, rate, status):
    rates = {"hunter2222": 2}

    @sync_shop.gate.tool(
        secret="key", preview=lambda amount, key: {"before": 0, "after": amount * rates[key]}
    )
    def convert(amount: int, key: str, note: str = "") -> None: ...

    waiting = sync_shop.call("convert", {"amount": 30, "key": "hunter2222"})
    rates["hunter2222"] = rate
    assert sync_shop.approved(waiting, amount=5, note="Less").status == status


def test_an_undone_edit_has_its_first_preview_again(sync_shop):
    tool(sync_shop, preview=lambda amount: f"Pays {amount}", check=lambda amount: amount > 9)
    again = sync_shop.approved(pay(sync_shop), amount=5).action
    assert (again.status, again.preview.facts) == ("pending", "Pays 30")
    assert not again.edited_since_preview


def test_the_reviewer_is_told_which_fact_changed(sync_shop):
    facts = {"Customer": "Ana", "Refunded": 0}
    tool(sync_shop, preview=lambda: facts)
    waiting = pay(sync_shop)
    facts["Refunded"] = 30
    assert sync_shop.approved(waiting).action.rule.endswith(
        "approved it. Refunded was 0, and is 30."
    )


def test_a_preview_that_raises_is_shown_and_the_call_still_waits(shop, orders):
    waiting = pay(shop, "missing")
    assert (waiting.status, waiting.action.preview.error) == ("pending", "KeyError: 'missing'")
    assert shop.approved(waiting).status == "succeeded"


@pytest.mark.parametrize("trouble", ["raises", "is gone"])
def test_a_preview_that_cannot_be_checked_goes_back_once(sync_shop, trouble):
    shop, balances = sync_shop, {"a": 1}
    tool(shop, preview=lambda order: balances[order])
    waiting = pay(shop)
    balances.clear()
    if trouble == "is gone":
        shop.restart()
        tool(shop)
    again = shop.approved(waiting).action
    assert (again.status, bool(again.preview.error), shop.effects) == ("pending", True, [])
    assert shop.approved(waiting).status == "succeeded"


def test_a_fingerprint_is_compared_in_place_of_a_preview_that_always_differs(sync_shop):
    state, ticks = {"etag": 1}, iter(range(99))

    async def preview():
        return {"Read at": next(ticks)}

    preview.fingerprint = lambda: state["etag"]
    tool(sync_shop, preview=preview)
    first, second = pay(sync_shop), pay(sync_shop, "b")
    assert sync_shop.approved(first).status == "succeeded"
    state["etag"] = 2
    assert sync_shop.approved(second).status == "pending"


@pytest.mark.parametrize(
    ("edit", "status"), [({"order": "b"}, "pending"), ({"amount": 5}, "succeeded")]
)
def test_an_equal_fingerprint_does_not_cover_an_edit_to_another_target(sync_shop, edit, status):
    def preview(order, amount):
        return {"before": {"order": order}, "after": {"paid": amount}}

    preview.fingerprint = lambda: "version 1"
    tool(sync_shop, preview=preview)
    assert sync_shop.approved(pay(sync_shop), **edit).status == status


def test_a_claim_cannot_reword_a_call_that_nobody_edited(sync_shop):
    tool(sync_shop)
    approved = sync_shop.reviewer.approve(pay(sync_shop).id)
    claimed = sync_shop.gate.service.ask(Claim(approved.id, "mine", summary="Something else"))
    assert (claimed.action.status, claimed.action.summary) == ("running", approved.summary)


@pytest.mark.parametrize("length", [600, 100_000])
def test_a_long_sentence_is_not_cut_before_a_later_command(sync_shop, length):
    tool(sync_shop, summary=lambda order: f"Run {order}")
    said = headline(pay(sync_shop, f"echo {'a' * length}; drop-all").action)
    assert said.endswith("; drop-all")


def test_a_sentence_may_name_a_file_that_is_not_utf_8(sync_shop):
    tool(sync_shop, summary=lambda: "Pay \udcff.pdf")
    assert pay(sync_shop).action.summary == "Pay \\udcff.pdf"


def test_neither_function_can_alter_the_call_or_show_its_secret(sync_shop):
    def meddle(items, key):
        items.clear()
        return f"With {key}"

    @sync_shop.gate.tool(preview=meddle, summary=meddle, secret="key")
    def ship(items: list[int], key: str) -> None:
        sync_shop.ledger.add(len(items), key)

    waiting = sync_shop.call("ship", {"items": [1, 2], "key": "hunter2222"})
    assert (waiting.action.summary, waiting.action.preview.facts) == ("With [secret]",) * 2
    assert (sync_shop.approved(waiting).status, sync_shop.effects) == (
        "succeeded",
        [(2, "hunter2222")],
    )


@pytest.mark.parametrize("summary", [lambda: 1 / 0, lambda: None])
def test_a_summary_that_fails_leaves_the_plain_sentence(sync_shop, summary, caplog):
    tool(sync_shop, summary=summary)
    assert pay(sync_shop).action.summary == "Pay: order a, amount 30"
    assert "The `summary` of pay failed" in caplog.text


def test_a_policy_s_sentence_wins_over_the_function_s(sync_shop):
    tool(sync_shop, summary=lambda: "From code")
    sync_shop.deployment.apply('[tools.pay]\nsummary = "Pay {amount}"')
    assert sync_shop.approved(pay(sync_shop), amount=5).action.summary == "Pay 5"


def test_a_call_that_needs_nobody_runs_whatever_its_preview_does(sync_shop):
    tool(sync_shop, tier="auto", preview=lambda: 1 / 0)
    assert pay(sync_shop).status == "succeeded"


@pytest.mark.parametrize(
    "shown", [lambda left: f"{left} left", lambda left: Staged(object(), before={"left": left})]
)
def test_a_stager_with_no_fingerprint_has_its_preview_compared(shop, shown):
    balances, kept = {"a": 100, "b": 7}, []
    tool(shop, shadow=lambda order: kept.append(shown(balances[order])) or kept[-1])
    changed, same = pay(shop, "a"), pay(shop, "b")
    balances["a"] = 40
    assert shop.approved(changed).code == "TARGET_CHANGED"
    assert (shop.approved(same).status, shop.effects) == ("succeeded", [("b", 30)])


def test_staging_again_starts_clean_and_leaves_nothing_behind(sync_shop):
    copies = []

    def stage(amount):
        copies.append(amount)
        return Staged(after=sum(copies), handle=amount)

    stage.discard = lambda context, handle: handle in copies and copies.remove(handle)
    tool(sync_shop, shadow=stage)
    assert (sync_shop.approved(pay(sync_shop)).status, copies) == ("succeeded", [])


def test_a_tool_has_one_source_of_previews(sync_shop):
    with pytest.raises(UsageError, match="`shadow` makes the preview"):
        tool(sync_shop, shadow=lambda: 1, preview=lambda: 1)
