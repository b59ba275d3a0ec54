"""A channel that cannot work is refused when its policy is applied."""

import sys

import pytest
from standardwebhooks import Webhook

from sayso.core.errors import PolicyError
from sayso.notify import web
from sayso.notify.channel_checks import problems
from sayso.policy.model import Policy
from sayso.requests.delivery import TryChannels

HOOK = 'kind = "webhook"\nurl = "http://127.0.0.1:9/hook"\n'
MAIL = 'kind = "email"\nhost = "127.0.0.1"\nsender = "sayso@example.com"\n'


@pytest.mark.parametrize(
    ("table", "line", "words"),
    [
        ('url = "x"', 1, "needs a `kind`"),
        ('kind = "slak"', 2, "Did you mean 'slack'?"),
        ('kind = "os:system"', 2, "not a channel kind"),
        (HOOK, 1, "has no `secret_env`"),
        (HOOK + 'secret_evn = "A"', 4, "Did you mean 'secret_env'?"),
        (HOOK + 'secret_env = "NOT_SET"', 4, "NOT_SET is not set"),
        (HOOK + 'secret_env = "NOT_BASE64"', 4, "must hold whsec_ and base64"),
        (HOOK + 'secret_env = "whsec_c2VjcmV0"', 4, "not the secret"),
        ('kind = "pagerduty"\nurl = "events.example.com"', 3, "starts with https://"),
        ('kind = "pagerduty"\nurl = "https://a:b@example.com"', 3, "cannot hold a password"),
        ('kind = "pagerduty"\nevents = ["action.wating"]', 3, "Did you mean 'action.waiting'?"),
        ('kind = "slack"\nchannel = "C1"\napp_token_env = "NOT_SET"', 4, "NOT_SET is not set"),
        ('kind = "apprise"\nurl_env = "NOT_BASE64"', 3, "a URL that Apprise knows"),
        (MAIL + 'to = ["ops"]', 5, "not an e-mail address"),
        (MAIL + 'user = "sayso"', 5, "Give both"),
        (MAIL + "port = 70000", 5, "from 1 to 65535"),
        (MAIL.replace("127.0.0.1", "127.0.0.1:25"), 3, "The port goes in `port`"),
    ],
)
def test_a_bad_channel_is_refused_with_its_line(shop, monkeypatch, table, line, words):
    monkeypatch.setenv("NOT_BASE64", "whsec_a")
    with pytest.raises(PolicyError) as refusal:
        shop.deployment.apply(f"[channels.ops]\n{table}")
    assert words in str(refusal.value)
    assert f"policy:{line}" in str(refusal.value) or f"line {line}" in str(refusal.value)
    assert "c2VjcmV0" not in str(refusal.value)


def test_a_missing_on_call_token_is_refused(shop):
    with pytest.raises(PolicyError, match="NOT_SET is not set"):
        shop.deployment.apply(
            '[queues.q]\nowner = "o"\non_call = { schedule = "P1", token_env = "NOT_SET" }'
        )


def test_an_installed_package_can_add_a_kind(tmp_path, monkeypatch):
    (tmp_path / "pigeons.py").write_text(
        "from sayso.notify import Channel\nclass Pigeon(Channel):\n    loft: str\n"
    )
    (info := tmp_path / "pigeons-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: pigeons\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[sayso.channels]\npigeon = pigeons:Pigeon\n")
    monkeypatch.syspath_prepend(tmp_path)
    found = list(problems(Policy(channels={"ops": {"kind": "pigeon", "loft": 7}}), secrets=True))
    del sys.modules["pigeons"]
    assert found == [(("channels", "ops", "loft"), "`loft` must be text in quotes, not 7.")]


def test_a_trial_tries_each_channel_and_schedule_and_leaves_no_alert_open(shop, services):
    schedule = f'on_call = {{ schedule = "PSCHED1", url = "{services.pager.url}" }}'
    shop.deployment.apply(services.policy("mail", "slack", "pager", "hook", queue=schedule))
    services.pager.put_on_call("PFINANCE")
    services.hook.failures = [(404, {})]
    trials = {trial.what: trial for trial in shop.deployment.admin.ask(TryChannels())}
    assert [what for what, trial in trials.items() if not trial.ok] == ["channel hook"]
    assert "404" in trials["channel hook"].detail
    assert trials["schedule PSCHED1"].detail == "finance is on call."
    assert services.mail.mails[0].recipients == ["lead@example.com"]
    assert len(services.slack.messages) == len(services.pager.changes) == 1
    assert not services.pager.open


@pytest.mark.parametrize(
    "secret", ["whsec_" + "A" * 43, "c0ffee" * 8, "s3cret", "my-hook-secret!", "topsecret", "clé"]
)
def test_a_secret_is_refused_or_signs_what_the_standards_library_verifies(
    shop, monkeypatch, secret
):
    sent = []
    monkeypatch.setattr(web, "request", lambda *_, **request: sent.append(request))
    monkeypatch.setenv("SECRET", secret)
    queue = '[queues.default]\nowner = "lead"\nnotify = ["ops"]'
    policy = f'[channels.ops]\n{HOOK}secret_env = "SECRET"\n{queue}'
    if secret in ("topsecret", "clé"):
        with pytest.raises(PolicyError, match="line 4: SECRET must hold whsec_ and base64"):
            shop.deployment.apply(policy)
        return
    shop.deployment.apply(policy)
    waiting = shop.refund()
    shop.deliver()
    [request] = sent
    event = Webhook(secret).verify(request["content"], request["headers"])
    assert event["action"]["id"] == waiting.id
