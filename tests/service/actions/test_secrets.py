import json
from functools import partial
from pathlib import Path
from typing import Annotated

import pytest
from pydantic import AfterValidator, SecretStr

from sayso import SaysoError
from tests.helpers import everything_stored

SECRET = 'hunter2-"é-zq'
TELLTALE = "hunter2"


@pytest.fixture
def vault(shop):
    def install():
        @shop.gate.tool(secret="password", summary="Set {user}'s password to {password}")
        def set_password(user: str, password: str) -> dict:
            shop.ledger.add(user, password)
            if user == "fails":
                raise ValueError(f"bad password {password!r}")
            return {"now": password}

    install()
    return install


def conversation(arguments):
    call = {"id": "c", "function": {"name": "set_password", "arguments": json.dumps(arguments)}}
    return [
        {"role": "user", "content": f"Make it {SECRET}"},
        {"role": "assistant", "content": f"Setting {SECRET}", "tool_calls": [call]},
    ]


@pytest.mark.parametrize("user", ["ana", "fails"])
def test_a_secret_reaches_the_tool_and_nothing_else(shop, vault, caplog, user):
    arguments = {"user": user, "password": SECRET}
    context = conversation(arguments)
    shop.call("search", {"query": "rules"}, context=context[:1])
    outcome = shop.call("set_password", arguments, context=context, reasoning=f"It is {SECRET}")
    assert TELLTALE not in repr(shop.reviewer.card(outcome.id))
    shop.restart()
    vault()
    shop.reviewer.approve(outcome.id, reason=f"{SECRET} is fine")
    done = shop.resume(outcome)
    shop.restart()
    vault()
    shop.call("search", {"query": "more"}, context=[*context, {"role": "user", "content": SECRET}])

    assert shop.effects == [(user, SECRET)]
    assert TELLTALE not in done.message + caplog.text + everything_stored(shop.deployment.store)


def test_a_call_that_needs_nobody_may_repeat_its_secret(shop, vault):
    shop.deployment.apply('[tools.set_password]\ntier = "auto"')
    user = f"https://ana:{SECRET}@example.com"
    done = shop.call("set_password", {"user": user, "password": SECRET})
    assert shop.effects == [(user, SECRET)]
    assert TELLTALE not in done.message + everything_stored(shop.deployment.store)


def test_a_secret_is_never_in_sqlites_files(tmp_path):
    from sayso import Gate, Reviewer

    gate = Gate("support", url=tmp_path / "sayso.db")
    gate.tool(name="login", secret="password")(lambda password: None)
    outcome = gate.run().call("login", {"password": SECRET}, wait=0)

    def on_disk():
        return any(TELLTALE.encode() in Path(file).read_bytes() for file in tmp_path.iterdir())

    assert not on_disk()
    Reviewer("lead", url=gate.url).reject(outcome.id)
    assert not on_disk()


def test_an_invalid_call_does_not_leak_its_secret(shop, vault):
    broken = json.dumps({"user": "ana", "password": SECRET})[:-1]
    attempts = [
        ("set_password", broken),
        ("set_password", {"user": 1, "password": SECRET}),
        ("set_password", {"user": "ana", "passwd": SECRET}),
        ("set_pasword", {"user": "ana", "password": SECRET}),
    ]
    for number, (name, arguments) in enumerate(attempts):
        assert shop.call(name, arguments, run=shop.gate.run(str(number))).status == "invalid"
    assert TELLTALE not in everything_stored(shop.deployment.store)


def test_calls_that_differ_only_in_a_secret_are_different_calls(shop, vault):
    ids = {shop.call("set_password", {"user": "a", "password": p}).id for p in ("one-x", "two-x")}
    assert len(ids) == 2


def test_a_masked_history_replays_the_call_and_never_runs_the_mask(shop, vault):
    outcome = shop.call("set_password", {"user": "ana", "password": SECRET}, call_id="c")
    assert shop.call("set_password", outcome.arguments, call_id="c").id == outcome.id
    assert shop.call("set_password", outcome.arguments, call_id="new").status == "invalid"


def test_other_arguments_can_be_edited_and_the_secret_cannot(shop, vault):
    outcome = shop.call("set_password", {"user": "ana", "password": SECRET})
    with pytest.raises(SaysoError, match="cannot be edited"):
        shop.reviewer.approve(outcome.id, {"password": "other"})
    shop.approved(outcome, user="bo", password="[secret]")
    assert shop.effects == [("bo", SECRET)]


def test_a_pydantic_secret_is_secret_without_being_named(shop):
    @shop.gate.tool
    def login(token: SecretStr) -> None:
        shop.ledger.add(token.get_secret_value())

    assert shop.approved(shop.call("login", {"token": SECRET})).arguments == {"token": "[secret]"}
    assert shop.effects == [(SECRET,)]


def test_a_secrets_default_and_what_a_partial_binds_stay_out(shop):
    def charge(amount: int, key: str = SECRET) -> None:
        """Charge the card."""
        shop.ledger.add(amount, key)

    shop.gate.tool(partial(charge, key=f"{SECRET}2"))
    shop.gate.tool(charge, name="by_default", secret="key")
    shop.approved(shop.call("by_default", {"amount": 1}), amount=2)
    shop.approved(shop.call("charge", {"amount": 3}))
    assert shop.call("charge", {"amount": 3, "key": "another"}).status == "invalid"
    assert shop.effects == [(2, SECRET), (3, f"{SECRET}2")]
    assert shop.gate.tools["charge"].spec.description == "Charge the card."
    assert TELLTALE not in everything_stored(shop.deployment.store)


@pytest.mark.parametrize("key", [f"{TELLTALE}\n{TELLTALE}", TELLTALE * 500], ids=["lines", "long"])
def test_an_error_is_masked_before_it_is_shortened(sync_shop, key):
    def refuse(key):
        raise ValueError(f"bad key {key}")

    @sync_shop.gate.tool(secret="key")
    def validated(key: Annotated[str, AfterValidator(refuse)]): ...

    sync_shop.gate.tool(name="checked", secret="key", check=refuse)(lambda key: None)
    assert "bad key [secret]" in sync_shop.call("validated", {"key": key}).message
    sync_shop.rejected(sync_shop.call("checked", {"key": key}))
    assert TELLTALE not in everything_stored(sync_shop.deployment.store)


@pytest.fixture
def fetch(sync_shop):
    @sync_shop.gate.tool(secret="token")
    def fetch(url: str, token: str) -> None:
        sync_shop.ledger.add("fetch", url)

    return lambda **arguments: sync_shop.call("fetch", arguments)


@pytest.mark.parametrize("refusal", ["invalid", "unknown tool", "paused"])
def test_a_refused_call_hides_no_words_on_other_cards(sync_shop, fetch, refusal):
    said = [{"role": "user", "content": "do NOT refund me"}]
    waiting = sync_shop.refund(context=said)
    sync_shop.reviewer.pause(tool="fetch")
    arguments = {"url": 7 if refusal == "invalid" else "/", "token": "do NOT "}
    tool = "ftech" if refusal == "unknown tool" else "fetch"
    assert sync_shop.call(tool, arguments, context=said).status in ("invalid", "blocked")
    assert sync_shop.reviewer.card(waiting.id).conversation[0].text == "do NOT refund me"


def test_a_refused_call_s_own_card_does_not_show_its_secret(sync_shop, fetch):
    said = [{"role": "user", "content": "my token is hunter22"}]
    sync_shop.refund(context=said)
    said = [*said, {"role": "user", "content": "go on"}]
    refused = sync_shop.call("fetch", {"url": 7, "token": "hunter22"}, context=said)
    shown = [message.text for message in sync_shop.reviewer.card(refused.id).conversation]
    assert shown == ["my token is [secret]", "go on"]


def test_a_reviewer_is_never_asked_about_an_argument_that_a_secret_hides(sync_shop, fetch):
    outcome = fetch(url="https://corp.example.evil.test/x", token=".evil.test")
    assert outcome.code == "INVALID_ARGUMENTS"
    assert "a secret also occurs in url" in outcome.message
    assert ".evil.test" not in everything_stored(sync_shop.deployment.store)


def test_a_plan_cannot_stand_for_an_argument_that_a_secret_hides(sync_shop, fetch):
    def plan(url, token):
        step = {"name": "fetch", "arguments": {"url": url, "token": token}}
        return sync_shop.run.propose_plan([step], wait=0)

    assert plan("https://corp.example.evil.test/x", ".evil.test").status == "invalid"
    sync_shop.reviewer.approve(plan("https://corp.example[secret]/x", "[secret]").id)
    assert fetch(url="https://corp.example.evil.test/x", token=".evil.test").status == "invalid"
    assert sync_shop.effects == []
