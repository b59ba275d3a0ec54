"""Google's and Entra's documented claims, and groups, from a real provider on loopback."""

import json
import subprocess
from contextlib import closing
from pathlib import Path
from uuid import uuid4

import pytest

from sayso import Gate, Reviewer
from sayso.core.errors import Conflict, Forbidden, Unauthenticated, UsageError
from sayso.core.principal import Role
from sayso.requests.accounts import AddAccount, ChangeAccount, ListAccounts, ListPeople
from sayso.requests.policies import ApplyPolicy
from sayso.service.accounts import people, provider_claims
from sayso.service.accounts.oidc import Provider
from sayso.service.accounts.provider_claims import GroupRules, Vendor
from sayso.service.accounts.sign_in import Browser, change_password, with_password
from tests.programs import node_package, program
from tests.server.accounts.test_single_sign_on import sign_in
from tests.server.running import Running

ENTRA = {"tid": "our-tenant", "oid": "00000000-0000-0000-66f3-3332eca7ea81"}
RULES = ["it=role:admin", "staff=role:reviewer", "cn=finance=group:billing"]


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    node_package("oidc-provider")
    folder, script = tmp_path_factory.mktemp("claims"), Path(__file__).parent / "provider.mjs"
    with Running(str(folder / "sayso.db")) as server:
        command = [program("node"), script, f"{server.url}/sign-in/callback", folder / "claims"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as node:
            try:
                issuer = next(line.split()[1] for line in node.stdout if line.startswith("issuer"))
                yield server, issuer, folder / "claims"
            finally:
                node.kill()


class Employee:
    def __init__(self, running, monkeypatch):
        self.server, self._issuer, self._file = running
        self._monkeypatch, self.name = monkeypatch, uuid4().hex
        self.email = f"{self.name}@example.com"
        self.server.service.ask(AddAccount(self.name, email=self.email))

    def use(self, vendor, *rules, claim="groups"):
        self._monkeypatch.setitem(provider_claims._VENDORS, "127.0.0.1", vendor)
        provider = Provider(self._issuer, "sayso", "client-secret", groups=GroupRules(rules, claim))
        self.server.app.state.site.provider = provider

    def claim(self, **claims):
        self._file.write_text(json.dumps({"email": self.email, **claims}))

    def sign_in(self, **claims):
        self.claim(**claims)
        return sign_in(self.server, self.name)

    def ways_in(self):
        return self.server.browser("reviewer", self.name), self.server.api("reviewer", self.name)

    def change(self, **fields):
        self.server.service.ask(ChangeAccount(self.name, **fields))

    @property
    def rights(self):
        [own] = (one for one in self.server.service.ask(ListAccounts()) if one.name == self.name)
        return own.role, own.groups


@pytest.fixture
def ana(running, monkeypatch):
    return Employee(running, monkeypatch)


@pytest.mark.parametrize(
    ("vendor", "claims", "status"),
    [
        (Vendor.GOOGLE, {"email_verified": True, "hd": "example.com"}, 200),
        (Vendor.GOOGLE, {"email_verified": True}, 401),
        (Vendor.GOOGLE, {"email_verified": False, "hd": "example.com"}, 401),
        (Vendor.ENTRA, {**ENTRA, "xms_edov": True}, 200),
        (Vendor.ENTRA, {**ENTRA, "xms_edov": "1"}, 200),
        (Vendor.ENTRA, {**ENTRA, "xms_edov": "0"}, 401),
        (Vendor.ENTRA, {**ENTRA, "email_verified": True}, 401),
        (Vendor.ENTRA, {**ENTRA, "xms_edov": True, "tid": "another"}, 401),
    ],
)
def test_what_proves_an_address(ana, vendor, claims, status):
    ana.use(vendor)
    assert ana.sign_in(**claims).status_code == status


def test_a_gmail_address_needs_no_workspace(ana):
    ana.use(Vendor.GOOGLE)
    ana.change(email="ana@gmail.com")
    assert ana.sign_in(email="ana@gmail.com", email_verified=True).status_code == 200


def test_an_object_id_finds_the_account_and_then_the_address_does_not(ana):
    ana.use(Vendor.ENTRA)
    own = {**ENTRA, "oid": str(uuid4())}
    assert f"the sign-on id {own['oid']}" in ana.sign_in(**own).text
    ana.change(sso_id=own["oid"])
    assert "tied to another identity" in ana.sign_in(**ENTRA, xms_edov=True).text
    assert ana.sign_in(**own, email=None).status_code == 200
    with pytest.raises(Conflict, match="has the sign-on id"):
        ana.server.service.ask(AddAccount("twin", sso_id=own["oid"]))


def test_groups_give_and_take_roles_and_queues_at_each_sign_in(ana):
    def queues():
        return next(one.queues for one in ask(ListPeople()) if one.name == ana.name)

    ask = ana.server.service.ask
    ask(ApplyPolicy('[queues.payments]\nowner = "lead"\nreviewers = ["group:billing"]'))
    ana.use(Vendor.OTHER, *RULES)
    ana.change(groups=("night",))
    ana.sign_in(email_verified=True, groups=["staff", "cn=finance", "unmapped"])
    assert (ana.rights, queues()) == ((Role.REVIEWER, ("night", "billing")), ["payments"])
    ana.sign_in(groups=["staff", "it"])
    assert ana.rights == (Role.ADMIN, ("night",))
    ana.sign_in(groups="staff")
    assert (ana.rights, queues()) == ((Role.REVIEWER, ("night",)), [])
    assert "None of your groups" in ana.sign_in().text


def test_whoever_loses_their_last_role_can_do_nothing_until_it_is_back(ana):
    def statuses():
        return [session.get("/account").status_code, api.get("/api/v1/sessions").status_code]

    def listed():
        return next(one for one in ask(ListPeople()) if one.name == ana.name)

    ask, (session, api) = ana.server.service.ask, ana.ways_in()
    ask(ApplyPolicy('[queues.payments]\nowner = "lead"\nreviewers = ["*"]'))
    ana.use(Vendor.OTHER, *RULES)
    assert ana.sign_in(email_verified=True).status_code == 401
    assert statuses() == [200, 200]  # The provider has given them nothing yet.
    ana.sign_in(email_verified=True, groups=["staff"])
    ana.sign_in(groups=["alumni"])
    assert (statuses(), listed().queues) == ([303, 401], [])
    assert "is suspended" in listed().warnings[0]
    with closing(Gate("support", url=ana.server.service.url)) as gate:
        gate.tool(lambda: None, name="refund", queue="payments")
        id = gate.run().call("refund", wait=0).id
    with pytest.raises(Forbidden, match="is suspended"):
        Reviewer(ana.name, url=ana.server.service.url).approve(id)
    ana.sign_in(groups=["staff"])
    assert (statuses(), listed().queues) == ([303, 200], ["payments"])


def test_no_password_lifts_a_suspension(ana):
    service, browser, password = ana.server.app.state.site.service, Browser("", ""), uuid4().hex
    ana.use(Vendor.OTHER, *RULES)
    ana.sign_in(email_verified=True, groups=["staff"])
    # A server that runs without the provider, as during an outage, lets them set one.
    change_password(service, people.load(service.scratch(), ana.name), "", password, browser)
    ana.sign_in(groups=["alumni"])
    with pytest.raises(Unauthenticated, match="do not match"):
        with_password(service, ana.name, password, browser)


@pytest.mark.parametrize(("rules", "status"), [(RULES, 401), ([], 200)])
def test_a_token_needs_a_sign_in_each_month_if_groups_give_rights(ana, monkeypatch, rules, status):
    service, api = ana.server.app.state.site.service, ana.ways_in()[1]
    ana.use(Vendor.OTHER, *rules)
    ana.sign_in(email_verified=True, groups=["staff"])
    later = service.now() + 30 * 86400
    monkeypatch.setattr(service, "now", lambda: later)
    assert api.get("/api/v1/sessions").status_code == status
    ana.sign_in(groups=["staff"])
    assert api.get("/api/v1/sessions").status_code == 200


def test_a_rule_s_group_is_not_taken_for_a_slip(ana):
    ana.use(Vendor.OTHER, "a=group:team-a", "b=group:team-b")
    for theirs in "ab":
        assert ana.sign_in(email_verified=True, groups=[theirs]).status_code == 200
    assert ana.rights == (Role.REVIEWER, ("team-b",))


def test_an_admin_gives_the_id_on_the_people_page(ana):
    own, page = {**ENTRA, "oid": str(uuid4())}, f"/people/person?name={ana.name}"
    ana.use(Vendor.ENTRA)
    with ana.server.browser("admin", "boss") as boss:
        boss.post(page, data={"role": "reviewer", "sso_id": own["oid"]})
        boss.post(page, data={"role": "auditor"})
        assert f'name="sso_id" value="{own["oid"]}"' in boss.get(page).text
    assert ana.sign_in(**own).status_code == 200


def test_too_many_groups_are_not_taken_for_none(ana):
    ana.use(Vendor.ENTRA, "finance=group:billing")
    assert "too many groups" in ana.sign_in(**ENTRA, xms_edov=True, hasgroups=True).text
    with pytest.raises(Unauthenticated, match="too many groups"):
        GroupRules(RULES).rights({"_claim_names": {"groups": "src1"}})


@pytest.mark.parametrize(
    ("issuer", "options"),
    [
        ("https://accounts.google.com", {"groups": GroupRules(RULES)}),
        ("https://login.microsoftonline.com/our-tenant/v2.0", {"trust_email": True}),
        ("https://our-tenant.ciamlogin.com/our-tenant/v2.0", {"trust_email": True}),
    ],
)
def test_an_option_that_a_vendor_cannot_bear_out_is_refused(issuer, options):
    with pytest.raises(UsageError, match="--oidc-"):
        Provider(issuer, "sayso", None, **options)


def test_an_app_role_in_entra_opens_the_admin_s_pages_in_a_browser(ana, chromium):
    ana.use(Vendor.ENTRA, *RULES, claim="roles")
    ana.claim(**ENTRA, xms_edov=True, roles=["it"])
    with chromium.new_context() as context:
        # The provider's own forms ask for a web font.
        context.route(lambda url: "//127.0.0.1:" not in url, lambda route: route.abort())
        tab = context.new_page()
        tab.goto(f"{ana.server.url}/people")
        tab.get_by_role("link", name="Continue with single sign-on").click()
        tab.fill("[name=login]", ana.name)
        tab.fill("[name=password]", "x")
        tab.get_by_role("button", name="Sign-in").click()
        tab.get_by_role("button", name="Continue").click()
        tab.wait_for_url(f"{ana.server.url}/people")
        assert ana.email in tab.inner_text("main")
