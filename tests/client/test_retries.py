"""A lost reply or an absent server never repeats an effect, and never loses one."""

import ssl
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from sayso import Gate, Reviewer
from sayso.client import remote as remote
from sayso.connect import connect
from sayso.core.errors import Forbidden, NotFound, StoreError, StoreUnavailable, UsageError
from sayso.core.principal import Principal, Role
from sayso.requests.accounts import AddAccount, RemoveAccount
from sayso.requests.actions import WhoAmI
from sayso.requests.policies import ApplyPolicy, RollBack
from sayso.requests.tokens import CreateToken, ListTokens, RevokeToken
from tests.helpers import eventually
from tests.postgres import free_port
from tests.programs import program
from tests.server.proxy import Proxy
from tests.shop import Shop


@pytest.fixture(params=["drop", 502])
def lossy(request, served):
    """Each command is carried out twice, since the reply to its first sending is lost."""
    sent = Counter()

    def fault(method, path, body):
        sent[path, body] += method == "POST"
        return request.param if sent[path, body] % 2 else None

    with Proxy(served.server.port, fault) as proxy:
        served.url = proxy.url
        yield Shop(served)
    assert sum(sent.values()) >= 2


def test_lost_replies_make_one_action_and_one_execution_of_each_call(lossy):
    assert lossy.call("search", {"query": "returns"}).result == ["about returns"]
    assert lossy.call("email", {"text": "hello"}).result == "sent"
    assert lossy.approved(lossy.refund(), amount=200).result == "refunded 200"
    assert lossy.call("refund", {"amount": "abc"}).status == "invalid"
    assert lossy.effects == [("email", "hello"), ("refund", "88213", 200)]
    tools = [action.tool for action in lossy.reviewer.actions()]
    assert tools == ["refund", "refund", "email", "search"]


def test_lost_replies_count_each_decision_once(lossy):
    lossy.deployment.apply('[queues.default]\nowner = "lead"\nreviewers = ["*"]\napprovals = 2')
    asked, reviewer = lossy.refund(), lossy.reviewer
    assert reviewer.extend(asked.id, "10m").deadline == asked.action.deadline + 600
    assert len(reviewer.approve(asked.id).votes) == 1
    assert not lossy.rejected(asked).stop
    assert lossy.refund(5).status == "pending"


def test_lost_replies_administer_once(lossy):
    served = lossy.deployment
    admin = connect(served.url, Principal("", Role.ADMIN), token=served.token("admin", "ops"))
    for limit in (1, 2, 3):
        admin.ask(ApplyPolicy(f"[settings]\nrejection_limit = {limit}"))
    assert admin.ask(RollBack()).restores == 2
    admin.ask(AddAccount("billing"))
    admin.ask(RemoveAccount("billing"))
    issued = admin.ask(CreateToken("deployer", Role.AGENT))
    assert [token.name for token in admin.ask(ListTokens())].count("deployer") == 1
    assert Gate("deployer", url=served.url, token=issued.secret).service.ask(WhoAmI())
    admin.ask(RevokeToken(issued.credential.id))
    lossy.reviewer.revoke(lossy.reviewer.grant("support", "refund", duration="1h").id)
    assert lossy.reviewer.brakes().grants == []


def test_a_suspended_run_is_woken_once_despite_lost_replies(lossy):
    woken = []
    lossy.gate.on_resume(lambda run, state, outcomes: woken.append(state))
    lossy.reviewer.approve(lossy.refund(checkpoint={"step": 3}).id)
    lossy.gate.worker().drain()
    assert (woken, len(lossy.effects)) == ([{"step": 3}], 1)


def test_a_waiter_and_a_result_both_outlive_a_killed_server(served, processes, monkeypatch):
    monkeypatch.setattr(remote, "PATIENCE", 90)
    port, effects = free_port(), []
    servers = [processes.serve("--url", served.store_url, port=port)]
    gate = Gate("support", url=servers[0].url, token=served.token("agent", "support"))
    reviewer = Reviewer("lead", url=gate.url, token=served.token("reviewer", "lead"))

    def restart():
        servers[-1].kill()
        servers.append(processes.serve("--url", served.store_url, port=port))

    @gate.tool
    def deploy(service: str) -> str:
        effects.append(service)
        restart()
        return "deployed"

    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(gate.run("release").call, "deploy", {"service": "api"}, wait=110)
        (action,) = eventually(reviewer.pending)
        restart()
        reviewer.approve(action.id)
        assert waiting.result().result == "deployed"
    assert effects == ["api"]
    assert [(a.status, a.result) for a in reviewer.actions()] == [("succeeded", "deployed")]


def test_nothing_runs_when_the_server_is_down(shop, server, monkeypatch):
    monkeypatch.setattr(remote, "PATIENCE", 0.1)
    shop.call("email", {"text": "before"})
    server.close(wait=True)
    with pytest.raises(StoreUnavailable, match=r"server at http://127.* did not answer"):
        shop.call("email", {"text": "after"})
    assert shop.effects == [("email", "before")]


def test_a_wrong_prefix_is_named_as_the_cause(served):
    token = served.token("reviewer", "lead")
    with pytest.raises(StoreError, match="Check the URL and its prefix"):
        Reviewer("lead", url=f"{served.url}/approvals", token=token).pending()


@pytest.mark.parametrize(
    "url", ["http://:80", "http://127.0.0.1:port", "http://me:secret@127.0.0.1"]
)
def test_a_malformed_url_is_refused_without_being_repeated(url):
    with pytest.raises(UsageError, match="A server's URL is") as refused:
        Gate("support", url=url, token="token")
    assert "secret" not in str(refused.value)


@pytest.mark.parametrize("token", [None, "two\nlines", "sayso_wrong"])
def test_a_missing_or_wrong_token_says_how_to_get_one(served, token):
    with pytest.raises(Forbidden, match="sayso token create"):
        Reviewer("lead", url=served.url, token=token).pending()


def test_an_id_cannot_lead_to_another_route(shop):
    for id in (f"{shop.refund().id}/card", "", "..", "?", None):
        with pytest.raises(NotFound, match="There is no action"):
            shop.reviewer.get(id)


def test_the_client_keeps_the_store_s_time(served):
    served.clock.advance("3h")
    service = connect(served.url, Principal("", Role.ADMIN), token=served.token("admin", "ops"))
    service.ask(WhoAmI())
    assert service.now() == pytest.approx(served.clock(), abs=120)


def test_a_token_goes_only_to_a_trusted_certificate(served, tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    program("openssl")
    command = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext"
    subprocess.run(
        [*command.split(), "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate],
        check=True,
        capture_output=True,
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    token = served.token("reviewer", "lead")
    monkeypatch.setenv("no_proxy", "*")
    untrusted, trusted = (Proxy(served.server.port, tls=tls) for _ in range(2))
    with untrusted, trusted:
        with pytest.raises(StoreError, match=r"certificate .* is not trusted"):
            Reviewer("lead", url=untrusted.url, token=token).pending()
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert Reviewer("lead", url=trusted.url, token=token).pending() == []
