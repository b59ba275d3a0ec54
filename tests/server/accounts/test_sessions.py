"""Links, passwords and sessions."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from sayso import Reviewer
from sayso.core.principal import Role
from sayso.requests.accounts import AddAccount, ChangeAccount, CreateLink, RemoveAccount
from sayso.requests.audit import ListEvents, VerifyLog
from sayso.service.accounts import passwords
from sayso.service.accounts.sign_in import first_link, tidy
from tests.helpers import everything_stored
from tests.server.proxy import Proxy
from tests.server.running import Running, csrf_of

PASSWORD = "correct horse battery"


@pytest.fixture(autouse=True)
def _cheap_hashes(monkeypatch):
    from pwdlib import PasswordHash
    from pwdlib.hashers.argon2 import Argon2Hasher

    monkeypatch.setattr(passwords, "_hasher", PasswordHash([Argon2Hasher(1, 64, 1)]))
    monkeypatch.setattr(passwords, "_decoy", lambda: passwords.hashed("no one has this", ""))


@pytest.fixture
def link(served):
    served.admin.ask(AddAccount("lead"))
    return served.admin.ask(CreateLink("lead")).path


@pytest.fixture
def lead(server, link):
    browser = server.client()
    assert browser.post(link, data={"password": PASSWORD}).status_code == 303
    return browser


def signed_in(browser):
    return browser.get("/account").status_code == 200


def sign_in(server, password=PASSWORD, name="lead", address="192.0.2.1", **fields):
    browser = server.client(headers={"x-forwarded-for": address})
    return browser, browser.post("/sign-in", data={"name": name, "password": password, **fields})


def test_a_link_works_once_and_fetching_it_uses_nothing(server, link):
    scanner = server.client()
    for method in ("HEAD", "GET", "GET"):
        assert scanner.request(method, link).status_code == 200
    assert not signed_in(scanner)
    with ThreadPoolExecutor() as pool:
        statuses = pool.map(lambda _: server.client().post(link).status_code, range(6))
    assert sorted(statuses) == [303, 401, 401, 401, 401, 401]
    assert "has been used" in scanner.get(link).text


def test_a_link_ends_with_time_or_with_a_newer_one(served, server, link):
    newer = served.admin.ask(CreateLink("lead")).path
    assert [server.client().get(one).status_code for one in (link, newer)] == [401, 200]
    served.clock.advance("7d")
    assert "has expired" in server.client().post(newer).text


@pytest.mark.parametrize("weak", ["short", "aaaaaaaaaaaaaaaa", "x1y2z3" * 50])
def test_a_refused_password_does_not_use_the_link_up(server, link, weak):
    assert server.client().post(link, data={"password": weak}).status_code == 400
    assert server.client().get(link).status_code == 200


def test_the_first_link_is_offered_until_an_admin_has_a_password(served, server):
    served.admin.ask(AddAccount("admin", Role.AUDITOR))
    browser, reminder = server.client(), "Choose a password, so that you can sign in again"
    browser.post(first_link(served.admin))
    assert reminder in browser.get("/").text
    earlier, later = (first_link(served.admin) for _ in range(2))
    browser.post(earlier, data={"password": PASSWORD})
    people = browser.get("/people")
    assert (people.status_code, reminder in people.text) == (200, False)
    assert server.client().get(later).status_code == 401
    assert first_link(served.admin) is None


def test_a_password_signs_in_and_leads_back_to_the_card(server, lead):
    asked = server.client().get("/actions/act_1?from=chat")
    assert asked.headers["location"] == "/sign-in?next=%2Factions%2Fact_1%3Ffrom%3Dchat"
    browser, reply = sign_in(server, name=" Lead", next="/actions/act_1?from=chat")
    assert reply.headers["location"] == "/actions/act_1?from=chat"
    assert {"HttpOnly", "SameSite=lax"} <= set(reply.headers["set-cookie"].split("; "))
    assert signed_in(browser)


@pytest.mark.parametrize(
    "away", ["https://a.example", "//a.example", "/\\a.example", "/\t/a.example"]
)
def test_signing_in_never_leads_to_another_site(server, lead, away):
    assert sign_in(server, next=away)[1].headers["location"] == "/"


def test_another_site_cannot_sign_a_browser_in(server, lead):
    browser = server.client(headers={"sec-fetch-site": "cross-site"})
    assert browser.post("/sign-in", data={"name": "lead", "password": PASSWORD}).status_code == 403


def test_a_refusal_does_not_tell_which_names_exist(server, lead):
    known, unknown = (sign_in(server, "wrong", name)[1] for name in ("lead", "dael"))
    assert known.status_code == unknown.status_code == 401
    assert known.text == unknown.text.replace("dael", "lead")
    assert sign_in(server, "no one has this", "dael")[1].status_code == 401


def test_guesses_are_throttled_even_in_parallel_and_on_another_copy(served, server, lead):
    with ThreadPoolExecutor(12) as pool:
        statuses = list(pool.map(lambda _: sign_in(server, "wrong")[1].status_code, range(12)))
    assert (statuses.count(401), statuses.count(429)) == (5, 7)
    with Running(served.store_url, served.clock) as copy:
        assert "Try again in 15m" in sign_in(copy)[1].text
    assert sign_in(server, address="192.0.2.2")[1].status_code == 303
    served.clock.advance("15m")
    assert sign_in(server)[1].status_code == 303


def test_guesses_are_throttled_across_addresses_and_across_names(server, lead):
    from_many = [sign_in(server, "wrong", address=f"192.0.2.{n}")[1].status_code for n in range(26)]
    at_many = [sign_in(server, "wrong", f"n{n}", "192.0.2.99")[1].status_code for n in range(51)]
    assert (from_many[-2:], at_many[-2:]) == ([401, 429], [401, 429])


def test_a_new_password_ends_the_lockout(served, server, lead):
    for n in range(26):
        sign_in(server, "wrong", address=f"192.0.2.{max(n - 4, 1)}")
    assert sign_in(server)[1].status_code == 429
    new = "a wholly new phrase"
    server.client().post(served.admin.ask(CreateLink("lead")).path, data={"password": new})
    assert sign_in(server, new)[1].status_code == 303


def test_someone_who_was_removed_is_told_so_and_a_stranger_is_not(served, server, lead):
    served.admin.ask(RemoveAccount("lead"))
    assert "has removed your account, lead" in lead.get("/", follow_redirects=True).text
    assert "has removed" not in sign_in(server)[1].text


def test_right_passwords_are_never_throttled(server, lead):
    assert {sign_in(server)[1].status_code for _ in range(30)} == {303}


def test_signing_out_ends_that_session_on_the_server(server, lead):
    other, copy = sign_in(server)[0], server.client(cookies=dict(lead.cookies))
    lead.post("/sign-out", data={"csrf": csrf_of(lead)})
    assert (signed_in(copy), signed_in(other)) == (False, True)


def test_a_person_can_end_all_their_sessions_but_not_another_s(server, lead):
    other, billing = sign_in(server)[0], server.browser("reviewer", "billing")
    id = lead.cookies["sayso_session"].split("_")[1]
    assert billing.post("/account/sessions", data={"id": id}).status_code == 404
    theirs = server.api("reviewer", "billing").post("/api/v1/sessions/end", json={"name": "lead"})
    assert (theirs.status_code, signed_in(lead)) == (403, True)
    lead.post("/account/sessions", data={"csrf": csrf_of(lead)})
    assert (signed_in(lead), signed_in(other)) == (False, False)


def test_a_new_password_needs_the_old_and_ends_other_sessions(server, lead):
    other, form = sign_in(server)[0], {"csrf": csrf_of(lead), "new": "a wholly new phrase"}
    assert lead.post("/account/password", data=form | {"old": "wrong"}).status_code == 401
    assert lead.post("/account/password", data=form | {"old": PASSWORD}).status_code == 303
    assert (signed_in(lead), signed_in(other)) == (True, False)
    assert [sign_in(server, one)[1].status_code for one in (PASSWORD, form["new"])] == [401, 303]


def test_a_session_follows_its_account(served, server, lead):
    served.admin.ask(ChangeAccount("lead", Role.AUDITOR))
    assert lead.post("/pause", data={"csrf": csrf_of(lead)}).status_code == 403
    served.admin.ask(RemoveAccount("lead"))
    served.admin.ask(AddAccount("lead", Role.ADMIN))
    assert not signed_in(lead)
    assert sign_in(server)[1].status_code == 401


def test_old_sessions_links_and_guesses_end_and_are_forgotten(served, server, lead):
    sign_in(server, "wrong")
    tidy(served.admin)
    assert signed_in(lead)
    assert served.store.records("guesses/")
    served.clock.advance("15d")
    assert not signed_in(lead)
    tidy(served.admin)
    assert served.store.records("credential/") + served.store.records("guesses/") == []


def test_the_log_has_each_step_and_the_store_has_no_secret(served, link, lead):
    steps = [(logged.event.type, logged.event.actor) for logged in served.admin.ask(ListEvents())]
    assert steps == [
        ("account_added", "admin"),
        ("link_created", "admin"),
        ("password_set", "lead"),
        ("signed_in", "lead"),
    ]
    assert served.admin.ask(VerifyLog()).problems == []
    stored = everything_stored(served.store)
    for secret in (PASSWORD, link, lead.cookies["sayso_session"]):
        assert secret[-20:] not in stored


@pytest.mark.parametrize("strips", [True, False])
def test_the_server_works_behind_a_proxy_under_a_prefix(tmp_path, strips):
    with Proxy(strip="/ops/sayso" if strips else "") as proxy:
        public = f"{proxy.url}/ops/sayso"
        with Running(str(tmp_path / "sayso.db"), public_url=public) as server:
            proxy.target, server.url = server.port, public
            browser = server.client(follow_redirects=True)
            assert browser.get(public).url.path == "/ops/sayso/sign-in"
            inbox = browser.post(server.link("admin", "ops"), headers={"origin": proxy.url})
            assert (inbox.status_code, inbox.url.path) == (200, "/ops/sayso/")
            links = re.findall(r'(?:href|src|action)="(/[^"]*)', inbox.text)
            assert all(link.startswith("/ops/sayso/") for link in links)
            assert browser.get(proxy.url + next(k for k in links if ".css" in k)).is_success
            reviewer = Reviewer("ops", url=public, token=server.token("admin", "ops"))
            assert reviewer.pending() == []


def test_behind_tls_the_cookie_is_secure_and_pages_allow_no_inline_code(tmp_path):
    with Running(str(tmp_path / "sayso.db"), public_url="https://sayso.example") as server:
        reply = server.client().post(server.link("admin", "ops"))
    assert "Secure" in reply.headers["set-cookie"]
    policy = reply.headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy


@pytest.mark.parametrize(
    ("guesser", "other"),
    [("2001:db8::{}", "2001:db8:0:1::1"), ("::ffff:192.0.2.1", "::ffff:192.0.2.2")],
)
def test_one_ipv6_network_is_one_guesser(server, lead, guesser, other):
    tries = [sign_in(server, "wrong", address=guesser.format(n))[1] for n in range(1, 7)]
    assert [reply.status_code for reply in tries] == [401] * 5 + [429]
    assert signed_in(sign_in(server, address=other)[0])
