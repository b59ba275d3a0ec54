import io

from tests.cli.conftest import everywhere
from tests.helpers import traces


@everywhere
def test_a_subject_is_erased_only_after_a_yes(shop, sayso, monkeypatch):
    id = shop.refund(run=shop.gate.run("chat-ana-7", on_behalf_of="ana-7")).id
    assert "Nothing matched" in sayso("erase", "--subject", "ana", "--yes").complaint
    assert sayso("erase", "--subject", "ana-7", "--dry-run").output.startswith("Would erase 1 run")
    for typed, refusal in (("", "give --yes"), ("n\n", "Nothing was erased")):
        monkeypatch.setattr("sys.stdin", io.StringIO(typed))
        assert refusal in sayso("erase", "--subject", "ana-7").complaint
    assert shop.action(id).status == "pending"

    monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))
    said = sayso("erase", "--subject", "ana-7").output
    assert "Erased 1 run(s) with 1 action(s), and cancelled 1 of them." in said
    assert traces(shop.deployment.store, "ana-7", "88213") == []
    assert "cancelled" in sayso("show", id).output.lower()
    assert sayso("audit", "verify").status == 0
    assert "Nothing matched" in sayso("erase", "--subject", "ana-7", "--yes").complaint


def test_a_run_is_erased_and_what_could_not_be_cancelled_is_named(shop, sayso):
    id = shop.call("book_courier", {"order_id": "88213"}).id
    assert id in sayso("erase", "--run", "ticket", "--yes").output
    assert traces(shop.deployment.store, "ticket", "88213") == []
    assert sayso("resolve", id, "--happened").status == 0
    assert "Name a subject" in sayso("erase", "--yes").complaint
