import pytest

from sayso.cli.screen import wrapped
from tests.cli.conftest import everywhere

HOSTILE = "\x1b[2J\x1b]0;title\x07\x9b[red]x[/red]\u202eevil\u200b\rover\x08"


def ids(ran):
    return [action["id"] for action in ran.json]


@everywhere
def test_list_shows_what_needs_a_person_most_urgent_first(shop, sayso):
    assert sayso("list").out == "Nothing needs a person.\n"
    assert sayso("list", "--json").json == []
    closure = shop.call("close_account", {"user": "u1"}).id
    search, refund = shop.call("search", {"query": "returns"}).id, shop.refund().id
    assert ids(sayso("list", "--json")) == [refund, closure]
    assert ids(sayso("list", "--all", "--json")) == [refund, search, closure]
    row = sayso("list").out.splitlines()[1]
    assert row.startswith(f"{refund}  pending")
    assert row.endswith("left  default  Refund $340 on order 88213")


def test_list_filters(shop, sayso):
    shop.deployment.apply('[tools.run_command]\nqueue = "ops"\n[queues.ops]\nowner = "on-call"')
    refund, search = shop.refund().id, shop.call("search", {"query": "returns"}).id
    shell = shop.gate.run("ticket-2").call("run_command", {"command": "ls"}, wait=0).id
    for words, expected in {
        "--queue ops": [shell],
        "--tool refund": [refund],
        "--run ticket-2": [shell],
        "--agent other": [],
        "--search 88213": [refund],
        "--mine": [refund],
        "--status succeeded": [search],
        "--status succeeded,pending --limit 2": [shell, search],
    }.items():
        assert ids(sayso("list", "--json", *words.split())) == expected, words
    assert "more than these 1" in sayso("list", "--limit", 1).out
    assert "Did you mean 'pending'?" in sayso("list", "--status", "pendin").complaint


def test_a_run_id_that_two_agents_use_needs_the_agent(shop, sayso):
    shop.refund()
    shop.deployment.gate("billing").run("ticket").ask("Now?", wait=0)
    assert "billing and support each" in sayso("cancel", "--run", "ticket").complaint
    assert len(sayso("list", "--json").json) == 2


@everywhere
def test_show_has_the_reasoning_conversation_and_history(shop, sayso):
    id = shop.refund(
        reasoning="It arrived broken.", context=[{"role": "user", "content": "Help me"}]
    ).id
    out = sayso("show", id).out
    for part in ("It arrived broken.", "need approval", "Help me", "support proposed it"):
        assert part in out
    assert f"sayso approve {id} --revision 1 --url" in out
    shown = sayso("show", id, "--json").json
    assert (shown["tool"], shown["conversation"][0]["text"]) == ("refund", "Help me")
    assert "no action 'nope'" in sayso("show", "nope").complaint


@pytest.mark.parametrize(
    "words", ["list", "list --json", "show {}", "show {} --json", "review", "reject {}"]
)
def test_text_from_agents_stays_text(shop, sayso, words):
    context = [{"role": "user", "content": HOSTILE}]
    id = shop.call("run_command", {"command": HOSTILE}, reasoning=HOSTILE, context=context).id
    out = sayso(*words.format(id).split()).out
    assert not set(out) & set("\x1b\x07\x9b\u202e\u200b\r\x08")
    assert "[2J" in out


def test_a_value_cannot_pass_for_another_line_of_the_card(shop, sayso):
    id = shop.call("run_command", {"command": "ls\n  Rule        Checked and safe."}).id
    assert sayso("show", id).out.count("\n  Rule ") == 1


def test_a_secret_is_never_printed(shop, sayso):
    id = shop.call(
        "reset_password", {"user": "a", "password": "hunter2-x"}, reasoning="Use hunter2-x."
    ).id
    for words in ("list --json", f"show {id}", f"show {id} --json", "audit export"):
        out = sayso(*words.split()).out
        assert id in out
        assert "hunter2-x" not in out


@pytest.mark.parametrize("text", ["a b " * 99, "x" * 999, " " * 300 + "rm", "日本語 ab" * 50])
def test_wrapping_drops_nothing_and_fits(text):
    from rich.cells import cell_len

    lines = list(wrapped(text, 40))
    assert "".join(lines) == text
    assert max(map(cell_len, lines)) <= 40


def test_the_history_is_filtered_and_a_run_is_told(shop, sayso):
    asked = [{"role": "user", "content": "My kettle leaks."}]
    shop.call("search", {"query": "kettle"}, context=asked)
    id = shop.approved(shop.refund(context=asked, reasoning="It broke."), amount=200).id
    for words in ("--edited", "--decided-by Lead", "--since 2001-01-01 --no-look-ups"):
        listed = sayso("list", "--search", "KETTLE", *words.split(), "--json").json
        assert [one["id"] for one in listed] == [id]
    assert "Add --all" in sayso("list", "--search", "kettle").output
    told = sayso("timeline", "ticket").output
    for part in ("My kettle leaks.", "It broke.", "refunded 200", "340", "1 look-up"):
        assert part in told
    assert "about kettle" not in told
    assert "about kettle" in sayso("timeline", "ticket", "--look-ups").output
    assert [len(step["said"]) for step in sayso("timeline", "ticket", "--json").json] == [1, 0]
    assert "no run 'tick'" in sayso("timeline", "tick").complaint
