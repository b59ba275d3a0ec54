import re
import signal
import sys

from sayso import Status
from tests.cli.conftest import everywhere


@everywhere
def test_review_decides_what_waits_and_then_what_arrives(shop, terminal):
    context = [{"role": "user", "content": "It is cracked \x1b[2J"}]
    shop.refund(reasoning="It arrived damaged.", context=context)
    screen = terminal("review")
    card = screen.choose("a")
    for part in ("Refund $340 on order 88213", "It arrived damaged.", "need approval", "Time left"):
        assert part in card
    assert "It is cracked ⟨U+001B⟩[2J" in card
    screen.expect("Watching for more")
    later = shop.call("run_command", {"command": "ls"}).id
    screen.choose("r")
    screen.answer("reads this: ", "Not now.")
    screen.expect("Watching for more")
    screen.process.send_signal(signal.SIGINT)
    assert screen.finish() == 0
    assert shop.action(later).reason == "Not now."
    assert shop.effects_after_work() == [("refund", "88213", 340)]


def test_the_logged_command_reviews_the_call_with_an_edit(shop, terminal, caplog, monkeypatch):
    shop.refund()
    words = re.search(r"Review it: .* (review .*)", caplog.text)[1].split()
    monkeypatch.delenv("SAYSO_URL")
    screen = terminal(*words)
    for amount, reply in ((5000, "The edit was refused"), (200, "Approved with edits")):
        screen.choose("e")
        screen.answer("order_id [88213]: ", "")
        screen.answer(f"amount [{340 if amount == 5000 else 5000}]: ", amount)
        screen.answer("why [late]: ", "")
        screen.answer("note []: ", "")
        assert re.search(rf"- 340\n +\+ {amount}\n", screen.answer("[y/N] ", "y"))
        screen.expect(reply)
    assert screen.finish() == 0
    assert shop.effects_after_work() == [("refund", "88213", 200)]


def test_a_long_value_is_shown_whole_and_edited_in_an_editor(shop, terminal, tmp_path):
    editor = tmp_path / "editor.py"
    editor.write_text("import sys\nopen(sys.argv[1], 'w').write('echo safe\\n')")
    id = shop.call("run_command", {"command": "echo " + "x" * 10_000 + "; rm -rf data"}).id
    screen = terminal("review", id, VISUAL=f"{sys.executable} {editor}")
    assert "x" * 10_000 + ";rm-rfdata" in "".join(screen.choose("e").split())
    screen.answer("editor? [y/N] ", "y")
    screen.answer("changes? [y/N] ", "y")
    assert screen.finish() == 0
    assert shop.effects_after_work() == [("command", "echo safe")]


def test_a_decision_is_bound_to_the_revision_on_the_screen(shop, terminal):
    shop.deployment.apply('[queues.default]\nowner = "lead"\nreviewers = ["*"]\napprovals = 2')
    id, billing = shop.refund().id, shop.deployment.reviewer("billing")
    screen = terminal("review", id)
    screen.expect("quit  \n> ")
    billing.approve(id, {"amount": 499})
    screen.type("a")
    screen.expect("was changed by billing")
    screen.expect("Refund $499")
    screen.expect("quit  \n> ")
    assert shop.action(id).status is Status.PENDING
    billing.reject(id)
    screen.type("a")
    screen.expect("billing already rejected it")
    assert screen.finish() == 0


def test_keys_typed_ahead_never_decide_the_next_action(shop, terminal):
    shop.refund()
    second = shop.call("run_command", {"command": "rm -rf data"}).id
    screen = terminal("review", "--no-wait")
    screen.choose("a\na")
    screen.expect("rm -rf data")
    screen.choose("")
    screen.choose("s")
    screen.expect("1 that you passed still wait")
    assert screen.finish() == 0
    assert shop.action(second).status is Status.PENDING


def test_review_handles_every_kind_of_action(shop, terminal):
    shop.deployment.apply('[tools.run_command]\ntier = "auto"\nspot_check = 1')
    shop.call("run_command", {"command": "ls"})
    unknown, plan = shop.call("book_courier", {"order_id": "5"}).id, shop.plan()
    shop.stage("a.txt")
    shop.stage("b.txt")
    closure = shop.call("close_account", {"user": "u1"}).id
    question = shop.run.ask("Which carrier?", ["Post", "Courier"], wait=0).id
    screen = terminal("review", "--no-wait")

    assert "OUTCOME UNKNOWN" in screen.choose("y")
    screen.answer("(optional): ", "It is on the statement.")
    assert "Step 3" in screen.choose("e")
    screen.answer("strike, such as 2 4 (Enter for none): ", "1")
    screen.answer("edit (Enter for none): ", "2")
    screen.answer("order_id [2]: ", "")
    screen.answer("amount [10]: ", "4")
    screen.answer("why [late]: ", "")
    screen.answer("note []: ", "")
    screen.answer("[y/N] ", "y")
    assert "+new a.txt" in screen.choose("p")
    assert "+new b.txt" in screen.answer("in order? [y/N] ", "y")
    assert "[a]" not in screen.choose("d")
    screen.answer("reads this: ", "Closed.")
    screen.choose("a")
    screen.answer("number: ", "2")
    assert "Spot check" in screen.choose("y")
    screen.expect("Recorded.")
    assert screen.finish() == 0

    results = [shop.action(id).result for id in (unknown, closure, question)]
    assert results == ["It is on the statement.", "Closed.", "Courier"]
    assert shop.action(plan).summary.startswith("Plan of 2 steps: Refund $4 on order 2")
    assert shop.effects_after_work() == [("command", "ls"), ("write", "a.txt"), ("write", "b.txt")]


def test_approve_in_a_terminal_shows_the_action_and_asks(shop, terminal):
    id = shop.refund().id
    for answer, status in (("", 1), ("y", 0)):
        screen = terminal("approve", id, "--set", "amount=20")
        assert "+ 20" in screen.answer("Approve? [y/N] ", answer)
        assert screen.finish() == status
    assert shop.effects_after_work() == [("refund", "88213", 20)]


def test_without_a_terminal_review_prints_and_decides_nothing(shop, sayso):
    assert sayso("review").out == "Nothing needs lead now.\n"
    id, closure = shop.refund().id, shop.call("close_account", {"user": "u1"}).id
    out = sayso("review").out
    assert f"sayso complete {closure} --result" in out
    assert shop.action(id).status is Status.PENDING
    assert sayso(*re.search(r"sayso (approve .*)", out)[1].split()).status == 0
    assert shop.effects_after_work() == [("refund", "88213", 340)]


def test_review_tells_of_other_peoples_queues_and_prints_commands_that_work(shop, sayso):
    shop.deployment.apply('[queues.default]\nowner = "billing"')
    shop.refund()
    assert "Something waits in the queue 'default'" in sayso("review").out
    out = sayso("review", "--as", "billing").out
    assert sayso(*re.search(r"sayso (approve .*)", out)[1].split()).status == 0
    assert shop.effects_after_work() == [("refund", "88213", 340)]
