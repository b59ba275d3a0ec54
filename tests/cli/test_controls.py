from sayso import Status
from tests.cli.conftest import everywhere


@everywhere
def test_a_pause_holds_until_the_same_pause_is_ended(shop, sayso):
    sayso("approve", shop.refund().id)
    assert "sayso unpause --tool 'ref*'" in sayso("pause", "--tool", "ref*", "--reason", "Bug").out
    assert shop.effects_after_work() == []
    assert "Bug" in sayso("pause", "--list").out
    assert "sayso unpause --tool 'ref*'" in sayso("unpause").complaint
    assert "Nothing is paused." in sayso("unpause", "--tool", "ref*").out
    assert shop.effects_after_work() == [("refund", "88213", 340)]


def test_pausing_a_misspelt_tool_warns(shop, sayso):
    shop.refund()
    assert "Did you mean 'refund'" in sayso("pause", "--tool", "refnd").err
    assert sayso("pause", "--tool", "refund").err == ""


@everywhere
def test_a_grant_holds_under_its_condition_until_revoked(shop, sayso):
    def status(amount):
        return shop.refund(amount, "1").status

    shop.call("search", {"query": "x"})
    assert "--agent" in sayso("grant", "add", "refund", "--for", "1h").complaint
    words = ("grant", "add", "refund", "--run", "ticket", "--if", "args.amount <= 50")
    grant = sayso(*words, "--json").json["id"]
    assert (status(50), status(51)) == (Status.SUCCEEDED, Status.PENDING)
    assert "refund of support in the run ticket when" in sayso("grant", "list").out
    assert sayso("grant", "revoke", grant).status == 0
    assert status(49) is Status.PENDING
