from contextlib import closing

import pytest

from sayso import Gate, Reviewer
from sayso.core.errors import PolicyError
from sayso.policy.loader import parse, read_text
from sayso.requests.policies import ApplyPolicy, RollBack

RULES = "# Refunds\n\n- Say \"no\" to C:\\temp ''' \x7f\x1b\tand to 💸 over €500."


@pytest.fixture
def policy(tmp_path):
    (tmp_path / "rules").mkdir()
    (tmp_path / "rules/refund rules.md").write_text(RULES)
    (tmp_path / "sayso.toml").write_text('[tools.refund]\nguidance = "rules/refund rules.md"')
    return tmp_path / "sayso.toml"


def guidance_of(shop):
    return shop.reviewer.card(shop.refund().id).guidance


def test_every_matching_guidance_is_on_the_card_and_the_tool_s_own_comes_first(sync_shop):
    sync_shop.deployment.apply(
        '[settings]\nguidance = "Be kind."\n[tools.refund]\nguidance = "Ask for a photo."\n'
        '[tools."re*"]\nguidance = "See https://wiki.example/a.md"\n[tools.email]\nguidance = "No."'
    )
    assert guidance_of(sync_shop) == "Ask for a photo.\n\nSee https://wiki.example/a.md\n\nBe kind."


def test_a_version_keeps_the_words_of_its_file(sync_shop, policy):
    admin = sync_shop.deployment.admin
    admin.ask(ApplyPolicy(read_text(policy)))
    (policy.parent / "rules/refund rules.md").write_text("Newer.")
    admin.ask(ApplyPolicy(read_text(policy)))
    assert guidance_of(sync_shop) == "Newer."
    admin.ask(RollBack())
    assert guidance_of(sync_shop) == RULES


def test_a_gate_finds_the_file_beside_its_policy_however_it_was_saved(policy, tmp_path):
    saved = "\ufeff" + RULES.replace("\n", "\r\n")
    (policy.parent / "rules/refund rules.md").write_bytes(saved.encode())
    url = f"sqlite:///{tmp_path}/sayso.db"
    with closing(Gate("support", url=url, policy=policy)) as gate:
        gate.tool(lambda: None, name="refund")
        waiting = gate.run("chat").call("refund", {}, wait=0)
    assert Reviewer("lead", url=url).card(waiting.id).guidance == RULES


def test_an_exported_policy_stands_alone(policy, tmp_path):
    (tmp_path / "rules/exported.toml").write_text(read_text(policy))
    assert read_text(tmp_path / "rules/exported.toml") == read_text(policy)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "Cannot read the guidance file .*No such file"),
        (b" \n", "line 2: The guidance file rules/refund rules.md is empty"),
        ("Règles".encode("utf-16"), "is not UTF-8"),
        (b"x" * 2**20, "over the limit of 1 MiB"),
    ],
    ids=["missing", "empty", "utf-16", "huge"],
)
def test_a_file_that_cannot_be_used_is_refused_with_its_cause(policy, content, cause):
    file = policy.parent / "rules/refund rules.md"
    file.unlink() if content is None else file.write_bytes(content)
    with pytest.raises(PolicyError, match=cause):
        parse(read_text(policy))


def test_a_server_never_opens_a_file_that_a_policy_names(sync_shop, policy):
    named = policy.parent / "rules/refund rules.md"
    with pytest.raises(PolicyError, match=r"whose text \[documents\] lacks"):
        sync_shop.deployment.apply(f'[settings]\nguidance = "{named}"')
