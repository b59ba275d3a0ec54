import json
from pathlib import Path

import pytest
from pydantic import SecretStr

from sayso import SaysoError
from tests.gate.shop import everything_stored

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


@pytest.mark.parametrize("user", ["ana", "fails", f"https://ana:{SECRET}@example.com"])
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


def test_an_erased_secret_leaves_no_copy_in_sqlites_files(tmp_path):
    from sayso import Gate, Reviewer

    gate = Gate("support", url=tmp_path / "sayso.db")
    gate.tool(name="login", secret="password")(lambda password: None)
    outcome = gate.run().call("login", {"password": SECRET}, wait=0)

    def on_disk():
        return any(TELLTALE.encode() in Path(file).read_bytes() for file in tmp_path.iterdir())

    assert on_disk()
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
