import pytest

from sayso import Reviewer
from sayso.core.errors import PolicyError
from sayso.core.principal import SYSTEM
from sayso.requests.policies import ApplyPolicy, RollBack

pytestmark = pytest.mark.parametrize("deployment", ["http"], indirect=True)
TABLES = [
    '[channels.a]\nkind = "slack"\nchannel = "C1"\nurl = "{url}"\ntoken_env = "OPS_KEY"',
    '[queues.a]\nowner = "ana"\non_call = {{schedule = "P", url = "{url}", token_env = "OPS_KEY"}}',
    '[judge]\nmodel = "m"\nurl = "{url}"\nkey_env = "OPS_KEY"',
]


@pytest.fixture
def send(deployment, monkeypatch):
    monkeypatch.delenv("SAYSO_ALLOW_ENV")
    monkeypatch.setenv("OPS_KEY", "private")
    admin = Reviewer("ops", url=deployment.url, token=deployment.token("admin", "ops"))
    return lambda text: admin.service.ask(ApplyPolicy(text))


@pytest.mark.parametrize("table", TABLES)
def test_a_token_can_send_no_variable_anywhere_new(deployment, send, table, monkeypatch):
    ours, theirs = (table.format(url=f"https://{host}.example") for host in ("ours", "theirs"))
    deployment.admin.acting_as(SYSTEM).ask(ApplyPolicy(ours))
    send(ours + '\n[tools.refund]\ntier = "auto"')
    with pytest.raises(PolicyError, match=r"line \d.*SAYSO_ALLOW_ENV. Add OPS_KEY"):
        send(theirs)
    monkeypatch.setenv("SAYSO_ALLOW_ENV", "OTHER, OPS_*")
    assert send(theirs).text == theirs


def test_a_default_variable_counts_and_the_refusal_hides_whether_it_is_set(send, monkeypatch):
    monkeypatch.delenv("SLACK_BOT_TOKEN", raising=False)
    with pytest.raises(PolicyError, match="Add SLACK_BOT_TOKEN"):
        send('[channels.a]\nkind = "slack"\nchannel = "C1"\nurl = "https://theirs.example"')


def test_no_pattern_allows_the_server_s_own_key(send, monkeypatch):
    monkeypatch.setenv("SAYSO_ALLOW_ENV", "*")
    with pytest.raises(PolicyError, match="Add SAYSO_KEY"):
        send(TABLES[2].format(url="https://theirs.example").replace("OPS_KEY", "SAYSO_KEY"))


def test_a_rollback_brings_back_no_forbidden_variable(deployment, send, monkeypatch):
    admin = Reviewer("ops", url=deployment.url, token=deployment.token("admin", "ops")).service
    ours, theirs = (TABLES[2].format(url=f"https://{host}.example") for host in ("ours", "theirs"))
    own = deployment.admin.acting_as(SYSTEM).ask(ApplyPolicy(ours))
    monkeypatch.setenv("SAYSO_ALLOW_ENV", "OPS_KEY")
    sent = send(theirs)
    monkeypatch.delenv("SAYSO_ALLOW_ENV")
    assert admin.ask(RollBack(own.number)).text == ours
    with pytest.raises(PolicyError, match="Add OPS_KEY"):
        admin.ask(RollBack(sent.number))
