"""Secrets at rest: under which key, and what a process without it can do."""

import json
import os
import random
import re
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from msgspec.json import encode

from sayso import Gate, ToolRequest
from sayso.cli import main
from sayso.core import secrets
from sayso.core.arguments import canonical
from sayso.core.conversation import ChatMessage, Excerpt
from sayso.core.errors import MissingKey
from sayso.core.ids import digest
from sayso.requests.audit import Purge
from sayso.service.search import indexer
from sayso.store import text_index
from tests.deployment import KEY, Deployment
from tests.helpers import everything_stored, execute_sql, traces
from tests.shop import Shop

SECRET = "hunter2-zq"
OTHER = "another key, which is long enough too"


def install(shop):
    @shop.gate.tool(secret="password")
    def login(user: str, password: str) -> str:
        shop.ledger.add(user, password)
        return password


@pytest.fixture
def shop(store_url, clock, tmp_path):
    with closing(Deployment(store_url, clock, tmp_path)) as deployment:
        install(made := Shop(deployment))
        yield made


@pytest.fixture
def use(monkeypatch):
    def use(key="", old=""):
        monkeypatch.setenv("SAYSO_KEY", key)
        monkeypatch.setenv("SAYSO_OLD_KEY", old)

    return use


def login(shop, user="ana", **options):
    return shop.call("login", {"user": user, "password": SECRET}, **options)


def test_a_waiting_secret_is_not_stored_and_cannot_be_guessed_from_a_digest(shop):
    login(shop)
    assert traces(shop.deployment.store, SECRET, KEY) == []
    salt = f"{shop.deployment.admin.scratch().controls.salt} ".encode()
    shop.call("email", {"text": "a"})
    stored = everything_stored(shop.deployment.store)
    assert digest(salt + b"email " + canonical({"text": "a"}))[:24] in stored
    guess = canonical({"user": "ana", "password": SECRET})
    assert digest(salt + b"login " + guess)[:24] not in stored


@pytest.mark.parametrize("key", ["", "short", OTHER])
def test_without_the_key_a_call_is_decided_but_neither_run_nor_lost(shop, use, key):
    waiting, unwanted = login(shop), login(shop, "bo")
    use(key)
    assert shop.reviewer.card(waiting.id).action.arguments["password"] == "[secret]"
    assert shop.reviewer.reject(unwanted.id).status == "rejected"
    for typed in ({"arguments": {"user": "cy"}}, {"reason": f"{SECRET} is fine"}):
        with pytest.raises(MissingKey, match="SAYSO_KEY"):
            shop.reviewer.approve(waiting.id, **typed)
    shop.reviewer.approve(waiting.id)
    for attempt in (lambda: shop.resume(waiting), lambda: login(shop)):
        with pytest.raises(MissingKey, match="SAYSO_KEY"):
            attempt()
    assert (shop.gate.worker().drain(), shop.effects) == (0, [])
    use(KEY)
    assert shop.resume(waiting).status == "succeeded"
    assert shop.effects == [("ana", SECRET)]


def test_a_server_says_that_it_lacks_the_key(served, use):
    install(shop := Shop(served))
    login(shop)
    use(OTHER)
    with pytest.raises(MissingKey, match="another key"):
        login(shop)
    shop.restart()
    with pytest.raises(MissingKey, match="another key"):
        install(shop)


def test_a_rotation_keeps_waiting_calls_and_replays_and_never_goes_back(shop, use, capsys):
    done, waiting = shop.approved(login(shop, call_id="a")), login(shop, "bo")
    use(OTHER, old=KEY)
    for changes in (True, False):
        assert main(["key", "--url", shop.deployment.url]) == 0
        assert ("The key is changed" in capsys.readouterr().out) is changes
    use(KEY, old=OTHER)
    assert login(shop, "bo").id == waiting.id
    use(KEY)
    with pytest.raises(MissingKey):
        login(shop)
    use(OTHER)
    assert login(shop, call_id="a").id == done.id
    shop.approved(waiting)
    assert shop.effects == [("ana", SECRET), ("bo", SECRET)]


def test_a_call_that_outlasts_a_rotation_keeps_its_result(shop, use):
    @shop.gate.tool(tier="auto", secret="password")
    def slow(password: str) -> str:
        use(OTHER, old=KEY)
        main(["key", "--url", shop.deployment.url])
        use(KEY)
        return "done"

    assert shop.call("slow", {"password": SECRET}).result == "done"


def test_a_lost_key_is_given_up_only_on_request(shop, use):
    waiting, command = login(shop), ["key", "--url", shop.deployment.url]
    assert main([*command, "--reset"]) == 0
    assert login(shop).id == waiting.id
    use(OTHER)
    assert (main(command), main([*command, "--reset"])) == (1, 0)
    with pytest.raises(MissingKey, match="reset"):
        shop.approved(waiting)
    shop.approved(login(shop, "bo"))
    assert shop.effects == [("bo", SECRET)]


def test_after_a_reset_a_replayed_call_does_not_run_by_itself_again(shop, use):
    shop.gate.tool(name="unlock", tier="auto", secret="pin")(lambda pin: shop.ledger.add(pin))
    assert shop.call("unlock", {"pin": "4821"}, call_id="a").status == "succeeded"
    use(OTHER)
    assert main(["key", "--url", shop.deployment.url, "--reset"]) == 0
    assert "key was reset" in shop.call("unlock", {"pin": "4821"}, call_id="a").action.rule
    assert shop.call("email", {"text": "a"}).status == "succeeded"
    assert shop.call("unlock", {"pin": "7"}, run="another").status == "succeeded"
    assert shop.effects.count(("4821",)) == 1


def test_one_action_s_secret_cannot_be_put_in_another_s_place(shop):
    first, second = login(shop), shop.call("login", {"user": "bo", "password": "other-zq"})
    sql = "UPDATE sayso_state SET doc = (SELECT doc FROM sayso_state WHERE key = ?) WHERE key = ?"
    execute_sql(shop.deployment.url, sql, f"secret/{first.id}", f"secret/{second.id}")
    assert shop.approved(second).code == "ARGUMENTS_CHANGED"
    assert shop.effects == []


def test_sqlite_makes_one_private_key_file_and_never_replaces_a_lost_one(tmp_path, use):
    use()
    gate, file = Gate("support", url=tmp_path / "sayso.db"), tmp_path / "sayso.db.key"
    assert not file.exists()
    gate.tool(name="a", secret="password")(lambda password: None)
    assert file.stat().st_mode & 0o777 == 0o600
    key = file.read_text()
    file.unlink()
    with pytest.raises(MissingKey, match=r"sayso\.db\.key"):
        gate.tool(name="b", secret="password")(lambda password: None)
    assert not file.exists()
    use(OTHER, old=key)
    gate.tool(name="b", secret="password")(lambda password: None)


def test_postgres_refuses_a_secret_without_a_key_at_the_start(postgres, use):
    use()
    gate = Gate("support", url=postgres.new_url())
    gate.tool(name="plain")(lambda text: None)
    with pytest.raises(MissingKey, match=r"SAYSO_KEY is not set.*openssl rand"):
        gate.tool(name="login", secret="password")(lambda password: None)


@pytest.mark.parametrize("written", ["before", "meanwhile", "after"])
def test_no_checkpoint_holds_a_secret_whenever_and_wherever_it_was_written(shop, use, written):
    def suspend():
        shop.restart()
        install(shop)
        return shop.refund(checkpoint={"said": f"it is {SECRET}"})

    waiting = written == "before" and suspend()
    call = login(shop)
    waiting = waiting or (written == "meanwhile" and suspend())
    shop.approved(call)
    waiting = waiting or suspend()
    shop.clock.advance(2)
    assert shop.deployment.admin.ask(Purge(1)) == 1
    assert traces(shop.deployment.store, SECRET) == []

    woken = []
    shop.gate.on_resume(lambda run, state, outcomes: woken.append(state))
    shop.reviewer.reject(waiting.id)
    use()
    assert shop.gate.worker().drain() == 0
    use(KEY)
    shop.gate.worker().drain()
    assert woken == [{"said": "it is [secret]"}]
    assert "fingerprints/" not in everything_stored(shop.deployment.store)


@pytest.mark.parametrize("secret", ["4821", 'a"b\\c é', "-" * 300 + "x"], ids=len)
@pytest.mark.parametrize("read_only", [True, False])
def test_a_sub_run_s_ended_secret_is_masked_in_a_later_checkpoint(shop, secret, read_only):
    tier = {"read_only": True} if read_only else {"tier": "auto"}
    shop.gate.tool(name="unlock", secret="pin", **tier)(lambda pin: None)
    shop.call("unlock", {"pin": secret}, run=shop.gate.run("inner", parent=shop.run))
    shop.restart()
    state = {secret: [json.dumps({"pin": secret}), secret[:-1], f"-{secret}"]}
    shop.reviewer.reject(shop.refund(checkpoint=state).id)
    woken = []
    shop.gate.on_resume(lambda run, state, outcomes: woken.append(state))
    shop.gate.worker().drain()
    assert woken == [{"[secret]": ['{"pin": "[secret]"}', secret[:-1], "-[secret]"]}]


def test_a_secret_that_a_turn_s_later_call_brings_is_masked_even_if_that_is_refused(shop):
    refunds = [ToolRequest("refund", {"order_id": id, "amount": 340}) for id in "ab"]
    turn = [refunds[0], ToolRequest("login", {"password": SECRET}), refunds[1]]
    for outcome in shop.turn(turn, checkpoint={"said": SECRET})[::2]:
        shop.reviewer.reject(outcome.id)
    woken = []
    shop.gate.on_resume(lambda run, state, outcomes: woken.append(state))
    shop.gate.worker().drain()
    assert woken == [{"said": "[secret]"}]


def test_a_message_that_was_stored_before_its_secret_was_known_leaves_no_digest(shop):
    said, store = [ChatMessage("user", "It is 48213 or 97531.")], shop.deployment.store
    first = shop.call("email", {"text": "a"}, context=said)
    assert [action.id for action in shop.reviewer.actions(search="48213")] == [first.id]
    message = digest(encode(said[0]))[:20]
    excerpt = digest(encode(Excerpt((*said,))))[:20]
    # FTS5 leaves out the start that a term shares with the one before it.
    word = text_index.terms_of(["48213"])[0][2:]
    assert all(traces(store, one) for one in (message, word))
    shop.call("login", {"user": "ana", "password": "48213"})
    indexer.drop_stale_terms(shop.deployment.admin)
    assert traces(store, "48213", message, excerpt, word) == []

    shop.restart()
    install(shop)
    again = shop.call("email", {"text": "b"}, context=said)
    shop.call("login", {"user": "bo", "password": "97531"})
    for outcome in (first, again):
        assert shop.reviewer.card(outcome.id).conversation[0].text == "It is [secret] or [secret]."
    assert traces(store, "48213", "97531", message) == []


def test_a_purge_leaves_no_old_bytes_in_the_file(tmp_path, clock):
    with closing(Deployment(str(tmp_path / "sayso.db"), clock, tmp_path)) as deployment:
        Shop(deployment).call("email", {"text": SECRET * 3000})
        # As when a row has moved to another page, an old copy is in space that no row uses.
        with closing(sqlite3.connect(deployment.url)) as db:
            copy = "CREATE TABLE old AS SELECT doc FROM sayso_actions"
            db.executescript(f"PRAGMA secure_delete = OFF; {copy}; DROP TABLE old")
        clock.advance(2)
        assert deployment.admin.ask(Purge(1)) == 1
        assert traces(deployment.store, SECRET) == []


def test_many_secrets_are_masked_as_few_are_and_only_those_present_are_compiled(monkeypatch):
    chance, compiled, compile = random.Random(1), [], re.compile
    values = ["".join(chance.choices("abcd", k=chance.choice((2, 9)))) for _ in range(2000)]
    many, all_at_once = secrets.Scrubber(), secrets._pattern(set(values))
    monkeypatch.setattr(re, "compile", lambda text: compiled.append(len(text)) or compile(text))
    for value in values:
        many.add([value])
    for _ in range(100):
        text = chance.choice(" -a").join(chance.choices(values, k=3))
        assert many.text(text) == all_at_once.sub("[secret]", text)
    assert max(compiled) < 1000


def test_a_process_with_no_secret_loads_no_cipher(tmp_path):
    code = """if True:
        import json, sys, sayso
        gate = sayso.Gate("a", url=sys.argv[1])
        gate.tool(name="pay")(lambda: None)
        outcome = gate.run().call("pay", {}, wait=0, checkpoint={"step": 1})
        sayso.Reviewer("lead", url=gate.url).approve(outcome.id, reason="Fine")
        gate.resume(outcome.id)
        print(json.dumps([m for m in sys.modules if "cryptography" in m or "keyring" in m]))"""
    out = subprocess.check_output([sys.executable, "-c", code, tmp_path / "a.db"], env=os.environ)
    assert json.loads(out.splitlines()[-1]) == []
