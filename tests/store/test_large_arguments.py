import pytest

from sayso.requests.audit import Erase, Purge, VerifyLog
from sayso.store import lists
from tests.helpers import traces

ROWS = [{"sku": f"sku-{n}", "note": "x" * 40} for n in range(1000)]


@pytest.fixture
def gate(deployment):
    gate = deployment.gate()

    @gate.tool
    def load(rows: list[dict[str, str]]) -> int:
        return len(rows)

    return gate


def sizes(deployment):
    """Of the action's row, and of each text that holds arguments."""
    ((row,),) = deployment.store.scan("SELECT length(doc) FROM sayso_actions")
    sql = "SELECT length(body) FROM sayso_texts WHERE key LIKE '%/arguments'"
    return row, [size for (size,) in deployment.store.scan(sql)]


def test_they_are_written_once_and_every_reader_gets_them(deployment, gate, monkeypatch):
    reviewer, store, written = deployment.reviewer(), deployment.store, []
    pending = gate.run().call("load", {"rows": ROWS}, wait=0)
    commit = store.commit
    monkeypatch.setattr(store, "commit", lambda changes: written.append(changes) or commit(changes))

    assert [action.arguments["rows"] for action in reviewer.pending()] == [ROWS]
    assert reviewer.approve(pending.id).arguments["rows"] == ROWS
    outcome = gate.resume(pending.id)

    assert (outcome.result, outcome.arguments["rows"]) == (1000, ROWS)
    assert len(written) == 3
    assert max(len(repr(changes)) for changes in written) < 8000
    assert [a.id for a in lists.every(store, lists.Filter(naming="sku-999"))] == [pending.id]
    assert deployment.admin.ask(VerifyLog()).problems == []


@pytest.mark.parametrize(("first", "edit"), [(1000, 900), (1000, 1), (1, 1000)])
def test_an_edit_replaces_them_and_keeps_what_was_proposed(deployment, gate, first, edit):
    pending = gate.run().call("load", {"rows": ROWS[:first]}, wait=0)
    deployment.reviewer().approve(pending.id, {"rows": ROWS[:edit]})
    outcome = gate.resume(pending.id)
    assert (outcome.result, outcome.action.proposed) == (edit, {"rows": ROWS[:first]})
    row, apart = sizes(deployment)
    assert (row < 4000, len(apart)) == (True, 1)


@pytest.mark.parametrize(
    "change",
    ["UPDATE sayso_texts SET body = replace(body, 'sku-7', 'sku-8')", "DELETE FROM sayso_texts"],
)
def test_a_call_whose_stored_arguments_were_altered_does_not_run(deployment, gate, change):
    pending = gate.run().call("load", {"rows": ROWS}, wait=0)
    deployment.reviewer().approve(pending.id)
    deployment.store.aside(lambda execute: execute(f"{change} WHERE key LIKE ?", ["%/arguments"]))
    assert gate.resume(pending.id).code == "ARGUMENTS_CHANGED"
    assert len(deployment.admin.ask(VerifyLog()).problems) == 1


@pytest.mark.parametrize("request_", [Purge(60), Erase(subject="mia")], ids=["purge", "erase"])
def test_nothing_is_left_of_them(deployment, gate, request_):
    pending = gate.run(on_behalf_of="mia").call("load", {"rows": ROWS}, wait=0)
    deployment.reviewer().reject(pending.id)
    gate.resume(pending.id)
    assert traces(deployment.store, "sku-999")
    deployment.clock.advance(120)
    deployment.admin.ask(request_)
    assert (sizes(deployment)[1], traces(deployment.store, "sku-999")) == ([], [])
