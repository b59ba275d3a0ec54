import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sayso import Gate
from sayso.core.errors import PolicyError
from sayso.policy.lines import Lines
from sayso.policy.loader import SIZE_LIMIT, parse, read_text
from sayso.policy.references import undefined

SAMPLE = """[tools.issue_refund]                  # globs allowed
human_only_if = "args.amount > 500"
queue = "payments"

[queues.payments]
owner = "support-lead"
reviewers = ["support-lead", "comptabilité"]
notify = ["ops"]
timeout = "30m"
escalate = [{ after = "15m", to = ["finance"], notify = ["ops"] }]

[channels.ops]
kind = "webhook"
url = "https://example.com/hooks/sayso"
secret_env = "OPS_HOOK_SECRET"
"""
QUEUE = '[queues.q]\nowner = "lead"\n'
BUDGET = '[budgets.b]\ntools = ["a"]\nlimit = 5\n'

# The last line of each holds the mistake.
MISTAKES = {
    "\n[tool.a]": "Did you mean 'tools'?",
    '[tools.a]\nhuman_only_fi = "true"': "Did you mean 'human_only_if'?",
    '[tools.a]\ntier = "Human-only"': "Did you mean 'human_only'?",
    "[tools.github.create_issue]": '[tools."github.create_issue"]',
    '[tools.a]\nread_only = "yes"': "true or false",
    "[tools.a]\nspot_check = 5": "from 0 to 1",
    "[tools.a]\nspot_check = nan": "from 0 to 1",
    '[tools.a]\ntimeout = "15"': "not a length of time",
    "[tools.a]\ntimeout = 0": "not a length of time",
    "[tools.a]\ntimeout = 15m": "Text needs quotes",
    "[tools.a]\ntier = \u201cauto\u201d": "straight quotes",
    '[tools.a]\ntier =\u00a0"auto"': "no-break space",
    QUEUE + '[tools.a]\nqueue = "Q"': "Did you mean 'q'?",
    "[people.comptabilité]": "accents needs quotes",
    '[tools.a]\ntier = "auto"\ntier = "approve"': "not valid TOML",
    '[tools.a]\nauto_if = "args.a = 1"': "not valid CEL",
    '[tools.a]\nhuman_only_if = ""': "not valid CEL",
    '[tools.a]\nauto_if = "amount < 1"': "args.amount",
    '[queues.payments]\nowner = "a"\n[tools.a]\nqueue = "paymnets"': "Did you mean 'payments'?",
    '[[tools.a.route]]\nif = "true"\nqueue = "default"\n'
    '[[tools.a.route]]\nif = "true"\nqueue = "x"': "no queue 'x'",
    "\n\n[queues.q]": "no `owner`",
    '[queues.q]\nonwer = "a"': "Did you mean 'owner'?",
    '[queues.q]\nowner = " "': "must name a person",
    QUEUE + 'reviewers = "billing"': "a list",
    QUEUE + 'reviewers = ["lead"]\napprovals = 2': "only 1 can approve",
    QUEUE + "approvals = 0": "from 1",
    "[channels.ops]\n" + QUEUE + 'notify = ["opps"]': "Did you mean 'ops'?",
    "[people.lead]\n" + QUEUE + 'reviewers = ["*", "leed"]': "Did you mean 'lead'?",
    "[people.lead]\n" + QUEUE + 'escalate = [{ after = "1m", to = ["x"] }]': "no reviewer 'x'",
    QUEUE + 'escalate = [{ after = "30m" }]': "the deadline is 30m",
    '[settings]\ntimeout = "5m"\n' + QUEUE + 'escalate = [{ after = "6m" }]': "deadline is 5m",
    QUEUE + 'escalate = [\n{ after = "9m" },\n{ after = "5m" }]': "later than the one before",
    '[people.a]\nslack = "U1"\n[people.b]\nslack = "U1"': "also given to a",
    '[people.a]\nslack = "@billing"': "a member id",
    '[people.a]\nemail = "a@example.com, b@example.com"': "one plain address",
    BUDGET + 'per = "order_id"': "Did you mean 'args.order_id'?",
    BUDGET + 'sum = "price * count"': "one argument",
    BUDGET + 'window = "monthly"': "not a length of time",
    BUDGET + 'overflow = "auto"': '"approve", "human_only"',
    '[budgets.b]\ntools = ["a"]\nlimit = inf': "finite",
    "[budgets.b]\nlimit = 1\ntools = []": "at least one tool",
    '[settings]\ninbox_url = "javascript:x"': "https://",
}


@pytest.mark.parametrize(("text", "cause"), MISTAKES.items())
def test_a_mistake_is_one_line_with_its_file_line_and_fix(text, cause):
    with pytest.raises(PolicyError) as raised:
        parse(text, "p.toml", undefined)
    [line] = raised.value.lines
    assert line.startswith(f"p.toml, line {text.count(chr(10)) + 1}: ")
    assert cause in line
    assert str(raised.value) == line


def test_several_mistakes_come_in_the_order_of_the_file():
    with pytest.raises(PolicyError, match=r"line 3: .*\(1 more after it\.\)$"):
        parse(QUEUE + 'timeout = "x"\n[tools.a]\ntimeout = "y"')


@pytest.mark.parametrize(
    "text",
    [
        "# No rules.",
        SAMPLE,
        QUEUE + 'reviewers = ["*"]\napprovals = 3',
        QUEUE + 'approvals = 2\nescalate = [{ after = 60, to = ["finance"] }]',
        '[tools."mcp__git__*"]\nqueue = "default"',
        BUDGET + 'sum = "args.price.cents"\nper = "args.customer.id"',
    ],
)
def test_a_sound_policy_loads(text):
    assert (
        parse(text, "p.toml", undefined).queues.keys()
        == tomllib.loads(text).get("queues", {}).keys()
    )


@pytest.mark.parametrize("ends", ["\r\n", "\r"])
def test_a_file_saved_on_another_system_reads_the_same(tmp_path, ends):
    file = tmp_path / "p.toml"
    file.write_bytes(SAMPLE.replace("\n", ends).encode("utf-8-sig"))
    assert read_text(file) == SAMPLE


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_refused_and_never_misread(tmp_path, encoding):
    file = tmp_path / "p.toml"
    file.write_bytes(SAMPLE.encode(encoding))
    with pytest.raises(PolicyError, match="Save it as UTF-8"):
        read_text(file)


@pytest.mark.parametrize("text", ["#" * (SIZE_LIMIT + 1), "a = " + "[" * 5000], ids=["big", "deep"])
def test_a_file_past_the_limits_is_refused(text):
    with pytest.raises(PolicyError, match=r"limit|deeply"):
        parse(text)


def test_a_gate_that_would_deliver_needs_its_channel_s_secret(tmp_path):
    (tmp_path / "p.toml").write_text(SAMPLE, encoding="utf-8")
    with pytest.raises(PolicyError, match=r"p\.toml, line 15: .*OPS_HOOK_SECRET"):
        Gate("support", url=tmp_path / "sayso.db", policy=tmp_path / "p.toml")


def test_lines_are_found_past_strings_and_comments_that_look_like_keys():
    lines = Lines(
        'a = """\n[b]\nc = \\""" 1"""" # [b]\n'
        "d = '''\n[b]'''\n"
        '[ b . "x.y" ]\n'
        "c = 1979-05-27 07:32:00.5\n"
        "e.f = [ [1.5], # ]\n { g = ']' },\n]\n"
    )
    table = ("b", "x.y")
    assert [lines.of(path) for path in (("d",), table, (*table, "c"))] == [4, 6, 7]
    assert lines.of((*table, "e", "f", 1, "g")) == 9


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    st.integers(0, len(SAMPLE)),
    st.integers(0, 12),
    st.text("[]{}=,.\"'#\n\\ a1é\x1b", max_size=3),
)
def test_any_slip_of_the_hand_loads_or_gives_one_printable_line(start, length, typed):
    complaints = []
    try:
        parse(SAMPLE[:start] + typed + SAMPLE[start + length :])
    except PolicyError as error:
        complaints = error.lines
    assert all(line.startswith("policy, line ") and line.isprintable() for line in complaints)
