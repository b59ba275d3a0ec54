import pytest

from sayso import Status
from tests.cli.conftest import everywhere

QUORUM = '[queues.default]\nowner = "lead"\nreviewers = ["billing"]\napprovals = 2'


@everywhere
def test_approve_runs_once_and_names_the_reviewer(shop, sayso):
    id = shop.refund().id
    assert sayso("approve", id).out.startswith("Approved: Refund $340 on order 88213")
    assert "lead already" in sayso("approve", id).complaint
    assert shop.effects_after_work() == [("refund", "88213", 340)]


@everywhere
def test_set_reads_each_value_as_its_argument_s_type(shop, sayso):
    edits = ("--set", "amount=200", "--set", "order_id=77", "--set", "note=12")
    approved = sayso("approve", shop.refund().id, *edits, "--json").json
    assert approved["arguments"] == {"order_id": "77", "amount": 200, "why": "late", "note": "12"}
    assert shop.effects_after_work() == [("refund", "77", 200, "12")]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("--set", "amount=5000"), "only a person"),
        (("--set", "amount=abc"), "Amount: 'abc' is not a number"),
        (("--set", "amount=NaN"), "Amount: 'NaN' is not a number"),
        (("--set", "amout=1"), "Did you mean 'amount'?"),
        (("--set", "amount"), "NAME=VALUE"),
        (("--arguments", "{amount: 1}"), "not valid JSON"),
        (("--arguments", "[]"), "JSON object"),
        (("--strike", "1"), "not a plan"),
        (("--revision", "2"), "was changed"),
    ],
)
def test_a_bad_edit_approves_nothing(shop, sayso, words, cause):
    id = shop.refund().id
    assert cause in sayso("approve", id, *words).complaint
    assert shop.action(id).status is Status.PENDING


@everywhere
def test_a_quorum_takes_two_people_who_saw_the_same_revision(shop, sayso):
    shop.deployment.apply(QUORUM)
    id, billing = shop.refund().id, shop.acting("billing")
    assert "1 of 2 approvals" in sayso("approve", id, "--arguments", '{"amount": 9}').out
    assert "changed by lead" in sayso("approve", id, "--revision", 1, *billing).complaint
    assert sayso("approve", id, *shop.acting("intern")).status == 1
    assert sayso("approve", id, "--revision", 2, *billing).status == 0
    assert shop.effects_after_work() == [("refund", "88213", 9)]


@everywhere
def test_reject_tells_the_agent_why_and_lift_ends_the_limit(shop, sayso):
    for amount in (1, 2):
        id = shop.refund(amount, "1").id
        sayso("reject", id, "--reason", "Too late.")
    assert "Too late." in shop.gate.get(id).message
    assert shop.refund().status is Status.BLOCKED
    assert f"sayso lift {id}" in " ".join(sayso("show", id).out.split())
    assert sayso("lift", id).status == 0
    assert shop.refund().status is Status.PENDING


@everywhere
def test_complete_records_a_result_or_an_answer(shop, sayso):
    closure = shop.call("close_account", {"user": "u1"}).id
    assert "complete it" in sayso("approve", closure).complaint
    sayso("complete", closure, "--result", '{"ticket": 7}')
    question = shop.run.ask("How many?", ["1", "[2]"], wait=0).id
    assert "use 1, [2]" in sayso("complete", question, "--result", "3").complaint
    sayso("complete", question, "--result", "[2]")
    assert [shop.action(id).result for id in (closure, question)] == [{"ticket": 7}, "[2]"]
    assert shop.effects_after_work() == []


@everywhere
def test_resolve_must_say_which_way(shop, sayso):
    first, second = (shop.call("book_courier", {"order_id": n}).id for n in "12")
    assert sayso("resolve", first).status == 2
    assert sayso("resolve", first, "--happened", "--json").json["status"] == "succeeded"
    assert sayso("resolve", second, "--did-not-happen", "--json").json["status"] == "failed"


@everywhere
def test_plan_steps_are_struck_and_edited(shop, sayso):
    id = shop.plan()
    assert "1 to 3" in sayso("approve", id, "--set", "4.amount=1").complaint
    assert "STEP.NAME" in sayso("approve", id, "--set", "amount=1").complaint
    sayso("approve", id, "--strike", 1, "--set", "2.amount=5", "--set", "2.order_id=9")
    for order, amount in (("9", 5), ("3", 10), ("1", 10)):
        shop.refund(amount, order)
    assert shop.effects_after_work() == [("refund", "9", 5), ("refund", "3", 10)]


@everywhere
def test_promote_takes_a_run_live_in_order(shop, sayso):
    staged = [shop.stage(path) for path in ("a.txt", "b.txt")]
    assert "+new a.txt" in sayso("show", staged[0]).out
    assert shop.effects_after_work() == []
    assert sayso("promote", "--run", "ticket").status == 0
    assert shop.effects_after_work() == [("write", "a.txt"), ("write", "b.txt")]


@everywhere
def test_cancel_takes_an_action_or_a_run(shop, sayso):
    first, second = shop.refund().id, shop.call("run_command", {"command": "ls"}).id
    assert "--run" in sayso("cancel").complaint
    assert sayso("cancel", first).out.startswith("Cancelled")
    assert [a["id"] for a in sayso("cancel", "--run", "ticket", "--json").json] == [second]


@everywhere
def test_reassign_and_extend(shop, sayso):
    id = shop.refund().id
    deadline = shop.action(id).deadline
    shop.deployment.token("reviewer", "finance")
    assert sayso("reassign", id, "finance").out == f"finance now owns {id}.\n"
    assert "not a length of time" in sayso("extend", id, "soon").complaint
    assert sayso("extend", id, "2h", "--json").json["deadline"] == deadline + 7200


@everywhere
def test_a_spot_check_is_listed_and_judged(shop, sayso):
    shop.deployment.apply('[tools.refund]\ntier = "auto"\nspot_check = 1')
    id = shop.refund().id
    assert [action["id"] for action in sayso("list", "--spot-checks", "--json").json] == [id]
    assert sayso("spot-check", id, "--wrong", "--reason", "Not ours.").status == 0
    assert sayso("list", "--spot-checks", "--json").json == []


@pytest.mark.parametrize("shop", ["http"], indirect=True)
def test_on_a_server_the_token_says_who_decides(shop, sayso):
    id, billing = shop.refund().id, shop.acting("billing")
    assert sayso("approve", id, "--token", shop.deployment.token("agent", "support")).complaint
    assert sayso("approve", id, *billing, "--as", "lead").complaint
    assert sayso("approve", id, *billing, "--json").json["decided_by"] == "billing"


def test_a_call_is_moved_to_another_queue(shop, sayso):
    shop.deployment.apply('[queues.legal]\nowner = "counsel"')
    id = shop.refund().id
    assert "Did you mean 'legal'" in sayso("move", id, "legl").complaint
    assert sayso("move", id, "legal").out == f"{id} now waits in the queue legal.\n"
