"""`sayso token` and `sayso user`, on each kind of store."""

import json
import re

import pytest

from sayso import Gate, Reviewer
from sayso.cli import main
from sayso.core.errors import Conflict, Forbidden, PolicyError
from sayso.core.principal import Role
from sayso.requests.accounts import AddAccount, ChangeAccount, CheckReviewers, RemoveAccount
from sayso.requests.actions import WhoAmI
from sayso.requests.audit import ListEvents
from tests.helpers import everything_stored
from tests.server.running import Running


@pytest.fixture
def sayso(capsys):
    def run(url, *arguments, status=0):
        assert main([*arguments, "--url", url]) == status
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return run


def test_a_token_made_before_the_server_starts_works_until_it_is_revoked(store_url, sayso):
    (token,) = sayso(store_url, "token", "create", "--agent", "support").splitlines()
    with Running(store_url) as server:
        service = Gate("support", url=server.url, token=token).service
        assert service.ask(WhoAmI()).role == "agent"
        assert token[-20:] not in everything_stored(server.service.store)
        (listed,) = json.loads(sayso(store_url, "token", "list", "--json"))
        assert listed["id"] in sayso(store_url, "token", "list")
        sayso(store_url, "token", "revoke", token)
        with pytest.raises(Forbidden, match="was revoked"):
            service.ask(WhoAmI())
        logged = [one.event.type for one in server.service.ask(ListEvents())]
        assert logged == ["token_created", "token_revoked"]
        server.service.store.close()


def test_a_token_needs_its_secret_and_not_just_its_id(server):
    token = server.token("admin", "ops")
    guess = server.client(headers={"authorization": f"Bearer {token[:-20]}{'0' * 20}"})
    assert guess.get("/api/v1/me").status_code == 401


def test_a_person_s_token_follows_their_account(served, sayso):
    url = served.store_url
    token = sayso(url, "token", "create", "--reviewer", "billing").strip()
    service = Reviewer("billing", url=served.url, token=token).service
    sayso(url, "user", "change", "billing", "--queue", "payments", "--queue", "refunds")
    assert service.ask(WhoAmI()).queues == ("payments", "refunds")
    sayso(url, "user", "change", "billing", "--role", "admin")
    assert service.ask(WhoAmI()).role == "reviewer"
    sayso(url, "user", "change", "billing", "--role", "auditor")
    with pytest.raises(Forbidden, match="role that its holder lost"):
        service.ask(WhoAmI())
    sayso(url, "user", "remove", "billing")
    sayso(url, "user", "add", "billing")
    with pytest.raises(Forbidden, match="account that was removed"):
        service.ask(WhoAmI())


def test_a_token_can_expire(served):
    admin = served.server.api("admin", "ops")
    issued = admin.post("/api/v1/tokens", json={"name": "a", "role": "agent", "seconds": 60}).json()
    served.clock.advance(60)
    with pytest.raises(Forbidden, match="has expired"):
        Gate("a", url=served.url, token=issued["secret"]).service.ask(WhoAmI())


def test_an_admin_invites_through_the_server(served, sayso, monkeypatch):
    monkeypatch.setenv("SAYSO_TOKEN", served.token("admin", "ops"))
    link = sayso(served.url, "user", "add", "billing", "--email", "billing@example.com").strip()
    browser = served.server.client(follow_redirects=True)
    browser.post(link)
    assert "billing@example.com" in browser.get("/account").text
    assert "billing@example.com" in sayso(served.url, "user", "list")
    sayso(served.url, "user", "sign-out", "billing")
    assert browser.get("/account").url.path == "/sign-in"


def test_the_list_shows_groups_and_who_stands_in(store_url, sayso):
    sayso(store_url, "user", "add", "ana", "--group", "eu")
    sayso(store_url, "user", "add", "cover")
    assert "cover stands in" in sayso(
        store_url, "user", "away", "ana", "--stand-in", "cover", "--for", "2d"
    )
    assert re.search(r"ana .* eu .*cover,", sayso(store_url, "user", "list"))
    sayso(store_url, "user", "back", "ana")
    assert not re.search(r"eu|cover", sayso(store_url, "user", "change", "ana", "--group", ""))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("token create", "one of --agent"),
        ("token create --agent a --reviewer b", "one of --agent"),
        ("token create --admin lead", "has the reviewer role"),
        ("token create --agent a --expires soon", "not a length of time"),
        ("token revoke nothing", "There is no token"),
        ("user add LEAD", "lead has an account already"),
        ("user add sayso", "reserved"),
        ("user add a\u202eb", "printable"),
        ("user add b --role agent", "has a token and no account"),
        ("user add b --role auditor --queue payments", "Only a reviewer"),
        ("user add b --email nowhere", "not an e-mail address"),
        ("user add b --email LEAD@example.com", "lead has the address"),
        ("user link nobody", "Nobody is called"),
        ("user remove nobody", "Nobody is called"),
    ],
)
def test_a_mistake_gets_one_line(tmp_path, sayso, arguments, cause):
    url = str(tmp_path / "sayso.db")
    sayso(url, "user", "add", "lead", "--email", "lead@example.com")
    (line,) = sayso(url, *arguments.split(), status=1).splitlines()
    assert cause in line


def test_reloading_the_page_does_not_end_the_token_or_link_that_it_showed(server):
    admin, form = server.browser("admin", "ops"), {"name": "billing", "role": "reviewer"}
    link, token = (
        re.search(r"sayso_\w+", admin.post(path, data=form).text)[0]
        for path in ("/people", "/tokens")
    )
    assert "has an account already" in admin.post("/people", data=form).text
    admin.post("/tokens", data=form)
    assert server.client().get(f"/welcome/{link}").status_code == 200
    assert Reviewer("billing", url=server.url, token=token).pending() == []


def test_an_admin_manages_a_person_from_their_page(served, server):
    admin, billing = server.browser("admin", "ops"), server.browser("reviewer", "billing")
    page = "/people/person?name=billing"
    assert "not an e-mail" in admin.post(page, data={"role": "auditor", "email": "b"}).text
    admin.post(page, data={"role": "auditor", "email": "b@example.com"})
    assert "Auditor · b@example.com" in billing.get("/account").text
    admin.post(page, data={"do": "sign-out"})
    assert billing.get("/account").is_redirect
    assert "/welcome/sayso_" in admin.post(page, data={"do": "link"}).text
    admin.post(page, data={"do": "remove"})
    assert admin.get(page).status_code == 404


def test_an_admin_cannot_lock_everyone_out(served):
    service = Reviewer("ops", url=served.url, token=served.token("admin", "ops")).service
    for request in (RemoveAccount("OPS"), ChangeAccount("ops", Role.AUDITOR)):
        with pytest.raises(Conflict, match="Ask another admin"):
            service.ask(request)


@pytest.mark.parametrize(
    ("change", "then"),
    [
        (RemoveAccount("lead"), "pending"),
        (ChangeAccount("lead", Role.AUDITOR), "pending"),
        (ChangeAccount("lead", queues=("shipping",)), "pending"),
        (ChangeAccount("lead", Role.ADMIN), "succeeded"),
        (ChangeAccount("lead", email="lead@example.com"), "succeeded"),
    ],
)
def test_a_grant_ends_with_the_rights_of_its_giver(shop, served, change, then):
    shop.reviewer.grant("support", "refund", duration="1d")
    assert shop.refund(1).status == "succeeded"
    served.admin.ask(change)
    assert shop.refund(2).status == then


def test_a_misspelt_reviewer_is_refused_and_one_not_yet_invited_is_reported(served):
    def check(*names):
        text = f"[queues.payments]\nowner = {names[0]!r}\nreviewers = {list(names)}"
        return served.admin.ask(CheckReviewers(text))

    assert check("suport-lead") == []
    served.admin.ask(AddAccount("support-lead"))
    with pytest.raises(PolicyError, match="Did you mean 'support-lead'"):
        check("suport-lead")
    (warning,) = check("support-lead", "support-lead-2", "*")
    assert "`sayso user add support-lead-2`" in warning
