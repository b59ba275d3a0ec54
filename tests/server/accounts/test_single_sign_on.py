"""Against oidc-provider, a real OpenID provider."""

import re
import subprocess
from pathlib import Path

import pytest

from sayso.requests.accounts import AddAccount, CreateLink
from sayso.service.accounts.oidc import Provider
from sayso.service.accounts.provider_claims import GroupRules
from tests.postgres import free_port
from tests.programs import node_package, program
from tests.server.running import Running, csrf_of


@pytest.fixture(scope="module")
def issuer_and_server(tmp_path_factory):
    node_package("oidc-provider")
    provider = [program("node"), Path(__file__).parent / "provider.mjs"]
    with Running(str(tmp_path_factory.mktemp("oidc") / "sayso.db"), prefix="/sayso") as server:
        command = [*provider, f"{server.url}/sign-in/callback"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as node:
            try:
                issuer = next(line.split()[1] for line in node.stdout if line.startswith("issuer"))
                for name in ("lead", "billing", "finance", "unverified", "silent"):
                    server.service.ask(AddAccount(f"the-{name}", email=f"{name}@example.com"))
                yield issuer, server
            finally:
                node.kill()


@pytest.fixture
def issuer(issuer_and_server):
    return issuer_and_server[0]


@pytest.fixture
def server(issuer_and_server, issuer):
    server = issuer_and_server[1]
    server.app.state.site.provider = Provider(issuer, "sayso", "client-secret")
    return server


def vouched(server, login):
    """A browser that has been through the provider's forms, and where it is sent back to."""
    browser = server.client()
    reply = browser.get("/sign-in/provider", params={"next": "/account"})
    while "/sign-in/callback?" not in reply.headers.get("location", ""):
        if reply.is_redirect:
            reply = browser.get(reply.url.join(reply.headers["location"]))
        else:
            prompt = re.search(r'name="prompt" value="(\w+)"', reply.text)[1]
            reply = browser.post(
                reply.url, data={"prompt": prompt, "login": login, "password": "x"}
            )
    return browser, reply.headers["location"]


def sign_in(server, login):
    browser, callback = vouched(server, login)
    return browser.get(callback, follow_redirects=True)


def test_a_person_signs_in_and_lands_where_they_were_going(server):
    assert "single sign-on" in server.client().get("/sign-in").text
    landed = sign_in(server, "lead")
    assert landed.url.path == "/sayso/account"
    assert "the-lead" in landed.text


@pytest.mark.parametrize(
    ("login", "cause"),
    [
        ("stranger", "No account has the address"),
        ("unverified", "verified e-mail"),
        ("silent", "verified e-mail"),
    ],
)
def test_the_provider_s_word_alone_admits_nobody(server, login, cause):
    refused = sign_in(server, login)
    assert (refused.status_code, cause in refused.text) == (401, True)


def test_trusting_addresses_still_honours_an_explicit_no(server, issuer):
    server.app.state.site.provider = Provider(issuer, "sayso", "client-secret", trust_email=True)
    server.service.ask(AddAccount("quiet", email="quiet@example.com"))
    assert [sign_in(server, who).status_code for who in ("quiet", "unverified")] == [200, 401]


def test_groups_are_read_from_the_userinfo_endpoint_too(server, issuer):
    groups = GroupRules(["staff=role:reviewer"])
    server.app.state.site.provider = Provider(issuer, "sayso", "client-secret", groups=groups)
    assert sign_in(server, "lead").status_code == 200


def test_a_reassigned_address_does_not_inherit_the_account(server):
    assert sign_in(server, "billing").status_code == 200
    assert "tied to another identity" in sign_in(server, "twin-billing").text


def test_an_answer_works_once_and_only_in_the_browser_that_asked(server):
    (browser, callback), (other, _) = vouched(server, "lead"), vouched(server, "billing")
    for victim in (server.client(), other):
        assert "began in another browser" in victim.get(callback).text
    copy = server.client(cookies={"sayso_attempt": browser.cookies["sayso_attempt"]})
    assert [one.get(callback).status_code for one in (browser, copy)] == [303, 401]


def test_single_sign_on_replaces_the_password(server):
    form = {"name": "the-finance", "password": "correct horse battery"}
    server.client().post(server.service.ask(CreateLink("the-finance")).path, data=form)
    assert server.client().post("/sign-in", data=form).status_code == 303
    browser, callback = vouched(server, "finance")
    browser.get(callback)
    assert server.client().post("/sign-in", data=form).status_code == 401
    again = {"csrf": csrf_of(browser), "new": form["password"]}
    assert browser.post("/account/password", data=again).status_code == 403


def test_a_wrong_secret_or_an_absent_provider_is_named(server, issuer):
    site = server.app.state.site
    site.provider = Provider(issuer, "sayso", "wrong")
    assert "invalid_client" in sign_in(server, "lead").text
    site.provider = Provider(f"http://127.0.0.1:{free_port()}", "sayso", "client-secret")
    assert "Connection refused" in server.client().get("/sign-in/provider").text
