"""One slow or huge request does not hold up the others."""

import pytest

from sayso.desk.requests.reading import ListActions
from sayso.store import listing
from tests.gate.shop import Shop


@pytest.mark.parametrize("narrowed", [{}, {"tool": "refund"}, {"statuses": ("pending",)}])
def test_a_search_reads_a_stretch_of_history_at_a_time(deployment, monkeypatch, narrowed):
    monkeypatch.setattr(listing, "STRETCHES", (1, 2))
    shop = Shop(deployment, "sync")
    runs = [f"{'needle' if n in (0, 1, 2, 4) else 'hay'}-{n}" for n in range(8)]
    ids = [shop.refund(run=shop.gate.run(run)).id for run in runs]
    request = ListActions(search="needle", **narrowed)
    first = shop.reviewer.desk.ask(request)
    assert (first.actions, bool(first.next)) == ([], True)
    assert [one.id for one in shop.reviewer.matching(request)] == [ids[n] for n in (4, 2, 1, 0)]


@pytest.mark.timeout(60, method="signal")
@pytest.mark.parametrize("pattern", [r"^(\w+\s?)*$", r"^(?!x)[a-z ]+$"])
def test_a_value_cannot_make_a_pattern_backtrack(shop, pattern):
    schema = {"type": "object", "properties": {"name": {"type": "string", "pattern": pattern}}}
    shop.gate.tool(lambda **arguments: None, name="rename", schema=schema)
    run = shop.gate.run()
    assert run.call("rename", {"name": "two words"}, wait=0).status == "pending"
    refused = run.call("rename", {"name": "a" * 60 + "!"}, wait=0)
    assert refused.status == "invalid"
    assert "name: the value does not match" in refused.message
