"""Example calls beside the rules, wherever a policy is tried or applied."""

import re
from pathlib import Path

import pytest

from sayso import Gate
from sayso.core.errors import PolicyError

POLICY = """
[tools.refund]
auto_if = "args.amount <= 20 || run.on_behalf_of == 'vip'"
human_only_if = "args.amount > 500 || now > timestamp('2020-01-01T00:00:00Z')"
route = [{ if = "args.amount > 100", queue = "large" }]

[[tools.refund.examples]]
auto = [{ amount = 20 }]
approve = [{ amount = 20.01 }]

[[tools.refund.examples]]
run.on_behalf_of = "vip"
queue = "large"
auto = [{ amount = 340 }]
human_only = [{ amount = 900 }]

[[tools.refund.examples]]
now = 2021-01-01T00:00:00Z
human_only = [{ amount = 1 }]

[tools."mail_*"]
deny_if = "args.to == 'all'"
examples.deny = ["all"]
examples.approve = [
  "ann",
  "bob",
]

[queues.large]
owner = "lead"
"""
WRONG = POLICY.replace('"bob"', '"all"')
FAILURE = 'policy.toml, line 26: The example "all" of mail_* gets `deny`, not `approve`. A rule'


def test_each_failure_has_its_line(sayso):
    Path("policy.toml").write_text(POLICY)
    assert sayso("policy", "test", "policy.toml").output == "8 of 8 examples pass.\n"
    Path("policy.toml").write_text(WRONG.replace("<= 20", "< 20").replace("> 100", "> 1000"))
    ran = sayso("policy", "test", "policy.toml")
    first, second, third, total = ran.out.splitlines()
    assert first.startswith('policy.toml, line 8: The example {"amount":20} of refund gets `app')
    assert second.endswith("waits in the queue 'default', not in 'large'.")
    assert third.startswith(FAILURE)
    assert (total, ran.status) == ("5 of 8 examples pass.", 1)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("[tools.a]", "has no examples"),
        ("[tools.a.examples]\nallow = []", "line 2: [tools.a.examples] has no key 'allow'"),
        ("[tools.a.examples]\nauto = [5]", "line 2: Each entry of `auto` must be text"),
        ("[tools.a.examples]\nnow = 5", "line 2: `now` must be a time such as"),
        ("[tools.a.examples]\nauto = ['x']", "its conditions read no argument"),
        ("[tools.a.examples]\napprove = [{ n = nan }]", "cannot be tried"),
        ("[tools.a]\ndeny_if = [{ reason = 'No.' }]", "line 2: [tools.a.deny_if] has no `if`"),
        ("[tools.a]\n\ndeny_if = 'args.'", "line 3: `args.` is not valid CEL"),
    ],
)
def test_what_cannot_be_tried_fails(sayso, text, complaint):
    Path("policy.toml").write_text(text)
    ran = sayso("policy", "test", "policy.toml")
    assert ran.status == 1
    assert complaint in ran.out + ran.err


@pytest.mark.parametrize("shop", ["sqlite", "http"], indirect=True)
def test_no_entry_point_applies_a_policy_whose_example_fails(sayso, shop):
    Path("policy.toml").write_text(WRONG)
    assert FAILURE in sayso("policy", "apply", "policy.toml").complaint
    assert FAILURE in sayso("policy", "apply", "policy.toml", "--agent", "support").complaint
    assert "line 26" in sayso("check", "--policy", "policy.toml").out
    with pytest.raises(PolicyError, match="line 26"):
        Gate("support", url=shop.deployment.store_url, token="", policy="policy.toml")
    assert sayso("policy", "history", "--json").json == []


def test_a_server_does_not_start_with_one(sayso):
    Path("policy.toml").write_text(WRONG)
    assert FAILURE in sayso("serve", "--policy", "policy.toml", "--port", "0").complaint


@pytest.mark.parametrize("name", ["claude", "filesystem", "git", "sql"])
def test_a_presets_examples_pass_with_its_suggestions_too(sayso, name):
    text = sayso("policy", "preset", name).output
    for version in (text, re.sub(r"(?m)^# (\w+ = )", r"\1", text)):
        Path("policy.toml").write_text(version)
        assert sayso("policy", "test", "policy.toml").status == 0
