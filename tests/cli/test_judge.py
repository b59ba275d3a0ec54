import sys
from types import SimpleNamespace

import pytest

from tests.cli.conftest import everywhere
from tests.cli.test_check import check, flat  # noqa: F401 - a fixture
from tests.helpers import eventually
from tests.judges import WRONG


@everywhere
def test_the_prompt_shown_is_the_one_that_was_sent_and_asking_stores_nothing(
    shop, sayso, judge, monkeypatch
):
    monkeypatch.setenv("JUDGE_KEY", "sk-private")
    shop.deployment.apply(judge.policy('key_env = "JUDGE_KEY"'))
    id = shop.refund(context=[{"role": "user", "content": "It is cracked \x1b[2J"}]).id
    eventually(lambda: shop.action(id).opinion)
    shop.reviewer.reject(id, "It was not cracked.")
    shown = sayso("judge", id, "--show-prompt")
    assert [shown.json] == judge.requests
    assert f"POST {judge.url}/chat/completions" in shown.err
    assert "sk-private" not in shown.out + shown.err

    judge.answer = WRONG
    assert f"85% likely wrong. “{WRONG['why']}” A model's" in flat(sayso("judge", id))
    assert shop.action(id).opinion.wrong == 0.02
    judge.answer = (429, b"")
    failed = sayso("judge", id)
    assert (failed.status, "429 Too Many Requests" in flat(failed)) == (1, True)


def test_judge_says_why_it_cannot_ask(shop, sayso, judge):
    refund, read, plan = shop.refund().id, shop.call("search", {"query": "x"}).id, shop.plan()
    assert "No policy has a [judge]" in sayso("judge", refund).complaint
    shop.deployment.apply(judge.policy())
    assert sayso("judge", refund, "--json").json["wrong"] == 0.02
    assert "search is read-only" in sayso("judge", read).complaint
    assert "reads only calls" in sayso("judge", plan).complaint


def test_an_objection_stops_an_approval_that_missed_it_and_one_key_rejects(shop, terminal, judge):
    shop.deployment.apply(judge.policy())
    judge.answer = WRONG
    judge.free.clear()
    id = shop.refund().id
    screen = terminal("review", id)
    screen.expect("The judge is reading it")
    judge.free.set()
    eventually(lambda: shop.action(id).opinion)
    screen.choose("a")
    card = screen.choose("o")
    assert card.index("The judge objects") < card.index("Arguments")
    assert screen.finish() == 0
    assert (shop.action(id).status, shop.action(id).reason) == ("rejected", WRONG["why"])


JUDGE = '[judge]\nurl = "https://models.example.com/v1"\nmodel = "second"\n'


@pytest.mark.parametrize(
    ("policy", "status", "said"),
    [
        (JUDGE, 0, "high risk, irreversible, external blast radius. + the judge, second"),
        (JUDGE + 'key_env = "NO_SUCH_KEY"', 0, "line 4: The judge cannot be asked from here"),
        (JUDGE + 'key_env = "sk-private"', 1, "line 4: `key_env` must name an environment"),
        (JUDGE.replace("/v1", "/v1/chat/completions"), 1, "line 2: `url` must be the base"),
        (JUDGE.replace("//", "//me:sk-private@"), 1, "`url` must be the base"),
        (JUDGE.replace(".com", ".com:port"), 1, "`url` must be the base"),
        (JUDGE.replace("https://", ""), 1, "`url` must be the base"),
        (JUDGE.replace("model =", "modle ="), 1, "Did you mean 'model'?"),
        (JUDGE + 'timeout = "1h"', 1, "up to 10m"),
        (JUDGE + "concurrency = 0", 1, "from 1 to 256"),
        (JUDGE + "options = { stream = true }", 1, "cannot set `stream`"),
        ('[tools.refund]\nauto_if = "signals.judge < 0.1"', 0, "no policy has a [judge]"),
        ('[tools.refund]\nhuman_only_if = "signals.judge > 0.9"', 1, "only an `auto_if` can"),
    ],
    ids=range(13),
)
def test_check_reads_the_judges_table(check, policy, status, said):  # noqa: F811
    ran = check(policy=policy)
    assert ran.status == status
    assert said in flat(ran)
    assert "sk-private" not in ran.out


@pytest.mark.parametrize("shop", ["http"], indirect=True)
@pytest.mark.parametrize("marked", [False, True])
def test_check_names_a_look_up_that_a_server_would_judge(shop, sayso, judge, monkeypatch, marked):
    shop.deployment.apply(judge.policy("[tools.search]\nread_only = true" * marked))
    monkeypatch.setitem(sys.modules, "the_shop", SimpleNamespace(gate=shop.gate))
    checked = sayso("check", "the_shop:gate", "--token", shop.deployment.token("admin", "ops"))
    assert ("search: An agent's code cannot spare" in checked.out + checked.err) is not marked
