"""Rejections, grants and rates go by what is run. The tools here only record their text."""

import random
import tomllib

import pytest

from sayso import Code, Gate
from sayso.cards.contents import contents, shortened
from sayso.core.errors import Conflict, UsageError
from sayso.core.parts import entries_of
from sayso.requests.calls import Call, Propose
from sayso.requests.insights import Backtest, GetAdvice, GetStats

SHELL = '[tools.shell]\nauto_if = "is_routine(args.text)"\nroutine_commands = ["pytest *"]\n'
SQL = '[tools.shell]\nauto_if = "sql(args.text).all(s, s.reads)"\n'
WRAPPERS = [
    "ls && {}",
    "{} | head -3",
    "echo $( {} )",
    "( {} )",
    "bash -c {!r}",
    "if true; then {}; fi",
    "for f in a b; do {}; done",
    "pytest -q; {}",
]


class Session:
    def __init__(self, deployment, policy=SHELL):
        deployment.apply(policy)
        self.deployment, self.gate = deployment, deployment.gate()
        self.reviewer, self.failing = deployment.reviewer(), False

        @self.gate.tool
        def shell(text: str):
            if self.failing:
                raise RuntimeError("exit status 1")

        self.begin()

    def begin(self):
        self.run = self.gate.run(metadata={"cwd": str(self.deployment.folder)})

    def call(self, text, **options):
        return self.run.call("shell", {"text": text}, wait=0, **options)

    def statuses(self, *texts):
        return [self.call(text).status for text in texts]

    def reject(self, text):
        return self.reviewer.reject(self.call(text).id)

    def grant(self, *commands):
        return self.reviewer.grant("support", "shell", run_id=self.run.id, commands=commands)

    def listed(self, text):
        items = contents(self.reviewer.card(self.call(text).id)).get("Commands", [])
        return [(item.label, item.text) for item in items]


@pytest.fixture
def session(on_sqlite):
    return Session(on_sqlite)


def test_rejections_block_their_kind_and_nothing_else(deployment):
    session = Session(deployment)
    session.reject("pytest && git push origin main")
    last = session.reject("git push --force")
    assert session.statuses("git status", "pytest -x", "git commit -m x") == [
        "succeeded",
        "succeeded",
        "pending",
    ]
    blocked = session.call("ls && env git -C . push")
    assert (blocked.code, blocked.stop) == (Code.REJECTION_LIMIT, False)
    assert "`git push` were rejected 2 time(s)" in blocked.message
    assert "Other calls still work" in blocked.message
    assert session.reviewer.card(last.id).limit_reached
    session.reviewer.lift(blocked.id)
    assert session.call("git push origin other").status == "pending"


def test_an_objection_to_a_write_leaves_the_programs_reading_alone(session):
    for text in ("git branch -D a", "git branch -D b", "cat /etc/a", "cat /etc/b"):
        session.reject(text)
    assert session.statuses("git branch", "cat README.md") == ["succeeded"] * 2
    assert session.statuses("git branch -D c", "cat /etc/c") == ["blocked"] * 2


def test_an_edit_and_a_struck_step_object_to_their_kind(session):
    session.reviewer.approve(session.call("pytest > /tmp/log").id, {"text": "pytest"})
    again = session.call("pytest -q")
    assert (again.status, again.action.rule_code) == ("pending", "objected_kind")
    session.begin()
    plan = session.run.propose_plan([{"name": "shell", "arguments": {"text": "pytest"}}], wait=0)
    session.reviewer.reject(plan.id)
    assert session.statuses("ls", "pytest -q") == ["succeeded", "pending"]


@pytest.mark.parametrize(
    "policy",
    [
        SHELL.replace('"pytest *"', '"pytest *", "git *", "uv run *", "sudo *"'),
        '[tools.shell]\ntier = "auto"\n',
    ],
)
def test_a_rejected_command_never_runs_wrapped_or_chained(on_sqlite, policy):
    forced = "commands(args.text).exists(c, '--force' in c.args)"
    session, draw = Session(on_sqlite, f'{policy}human_only_if = "{forced}"'), random.Random(1)
    assert session.call("git push").status == "succeeded"
    session.reject("git push --force")
    forms = ["git push", "sudo git push", "uv run git push", "/usr/bin/git push", 'g"i"t push']
    forms += [
        "x=push; git $x",
        "$(which git) push",
        "git $(echo push)",
        "timeout 5 git push",
        "xargs git push",
    ]
    for text in forms * 5:
        for wrapper in draw.sample(WRAPPERS, draw.randrange(3)):
            text = wrapper.format(text)
        assert session.call(text).status in ("pending", "handed_off"), text
    assert session.call("ls && git log").status == "succeeded"


def test_a_call_that_is_stopped_at_its_claim_has_its_kinds(session):
    first, second = session.call("pytest > /tmp/a"), session.call("pytest > /tmp/b")
    allowed = [
        session.gate.service.ask(
            Propose(
                Call(
                    run=session.run.info,
                    call_id=text,
                    tool=session.gate.tools["shell"].spec,
                    arguments={"text": text},
                )
            )
        )
        for text in ("pytest a", "pytest b")
    ]
    session.reviewer.reject(first.id)
    referred = session.gate.resume(allowed[0].id, wait=0)
    assert (referred.status, referred.action.parts[0].kind) == ("pending", "pytest")
    session.reviewer.reject(second.id)
    blocked = session.gate.resume(allowed[1].id, wait=0)
    assert (blocked.code, blocked.stop) == (Code.REJECTION_LIMIT, False)


def test_a_grant_covers_its_commands_and_no_more(session):
    session.grant("npm test")
    session.grant("npm run build *")
    covered = ["npm test", "cd web && npm test 2>&1 | tail -5", "npm run build -- -w && npm test"]
    assert session.statuses(*covered) == ["succeeded"] * 3
    others = [
        *(wrapper.format("npm test && rm -rf x") for wrapper in WRAPPERS),
        "npm test -- --update",
        "npm test > notes.txt",
        "NODE_OPTIONS=--require=./x.js npm test",
        "cd / && npm test",
        "./npm test",
        "npm run build /etc",
        "npm run build $(rm x)",
        "npm test; (",
    ]
    assert session.statuses(*others) == ["pending"] * len(others)


def test_a_grant_lets_no_other_reading_through_than_the_policy_does(on_sqlite):
    rule = "commands(args.text).all(c, c.program == 'ls')"
    session = Session(on_sqlite, f'[tools.shell]\nauto_if = "{rule}"')
    session.grant("npm test")
    assert session.statuses("ls; npm test", "npm test; cat a", "cat a") == [
        "succeeded",
        "pending",
        "pending",
    ]


def test_a_rejection_ends_a_grant_for_the_whole_shell_and_not_one_for_a_command(session):
    waiting = session.call("rm x")
    session.grant()
    session.grant("make *")
    assert session.call("./deploy.sh").status == "succeeded"
    session.reviewer.reject(waiting.id)
    assert session.statuses("./deploy.sh", "make all") == ["pending", "succeeded"]
    for commands in ((), ("rm *",)):
        with pytest.raises(Conflict):
            session.grant(*commands)
    with pytest.raises(UsageError, match="plain words"):
        session.grant("npm test && rm x")


def test_statements_count_by_kind_and_are_granted_by_table(on_sqlite):
    session = Session(on_sqlite, SQL)
    session.reject("SELECT 1; DROP TABLE a")
    session.reject("drop  table b")
    session.grant("insert notes", "update *")
    assert session.statuses("SELECT 2", "DROP TABLE c") == ["succeeded", "blocked"]
    covered = ["INSERT INTO notes VALUES (1); SELECT 1", "UPDATE a SET x = 1 WHERE id = 2"]
    assert session.statuses(*covered) == ["succeeded"] * 2
    others = [
        "INSERT INTO users VALUES (1)",
        "INSERT INTO notes VALUES (1); DELETE FROM notes WHERE id = 1",
        "INSERT INTO notes VALUES (pg_terminate_backend(1))",
        "UPDATE a SET x = 1",
    ]
    assert session.statuses(*others) == ["pending"] * 4
    session.failing = True
    assert session.statuses(*["INSERT INTO notes VALUES (3)"] * 2) == ["failed", "pending"]


def test_a_rejected_path_outside_leaves_those_inside_alone(on_sqlite):
    session = Session(on_sqlite, '[tools.shell]\nauto_if = "in_project(args.text)"')
    session.reject("/etc/a")
    session.reject("/etc/b")
    assert session.statuses("a.txt", "/etc/c") == ["succeeded", "blocked"]


def test_a_failing_test_runs_again_and_a_failed_push_warns(session):
    session.failing = True
    assert session.statuses(*["pytest -x"] * 3) == ["failed"] * 3
    session.reviewer.approve(push := session.call("git push").id)
    session.gate.resume(push)
    assert "may have taken effect" in session.call("git push").action.notes[0]


def test_a_failed_call_holds_back_the_changes_of_its_turn_and_not_its_reading(session):
    session.failing = True
    texts = ("grep x a", "ls", "pytest")
    assert [session.call(text, turn="one").status for text in texts] == [
        "failed",
        "failed",
        "pending",
    ]


def test_the_card_marks_the_commands_that_ask(session):
    assert session.listed("git status && pytest -q | tail -1; timeout 5 rm -rf 'a b'") == [
        ("Passes", "git status"),
        ("Passes", "pytest -q"),
        ("Passes", "tail -1"),
        ("Passes", "timeout 5 rm -rf 'a b'"),
        ("Asks", "rm -rf 'a b'  ← `rm` is not known to only read"),
    ]
    long = session.listed("; ".join([*(f"ls {n}" for n in range(30)), "rm x"]))
    assert [label for label, _ in long] == [*["Passes"] * 19, "Asks", "And"]
    card = session.reviewer.card(session.call(f"echo {'a' * 250} && rm x").id)
    for room, labels in ((900, ["Passes", "Asks"]), (500, ["Asks"]), (360, [])):
        items, whole = shortened(card, room)
        assert ([item.label for item in items], whole) == (["Text", *labels, "Rule"], True)
    session.reject("rm y")
    assert session.reviewer.card(session.call("git push").id).warnings == []
    assert (
        "rejected a call of this kind"
        in session.reviewer.card(session.call("rm z").id).warnings[0].text
    )


@pytest.mark.parametrize(
    ("text", "entries"),
    [
        ("ls && npm test -- -u; ./bin/lint src", ("npm test *", "./bin/lint *")),
        ("sudo make install", ("make install *",)),
        ("rm a; ssh a; git push; uv run rm a; aws s3 ls; mkdir a", ("mkdir *",)),
        ("npm test > out.txt", ()),
        ("cat x | bash; python - < x; uv run python x.py; sed -i s/a/b/ x", ()),
    ],
)
def test_no_entry_is_offered_that_would_run_anything_or_would_not_help(session, text, entries):
    assert entries_of(session.call(text).action.parts) == entries


@pytest.mark.parametrize(
    ("policy", "good", "bad", "allowed"),
    [
        (SHELL, "ls && npm test -- -t {}", "rm {}", "Allow `npm test`."),
        (SQL, "INSERT INTO notes VALUES ({})", "DROP TABLE t{}", "Allow `insert notes`."),
    ],
)
def test_advice_names_a_command_and_its_lines_work(on_sqlite, policy, good, bad, allowed):
    session = Session(on_sqlite, policy)
    for number in range(12):
        session.begin()
        (session.reviewer.approve if number else session.reviewer.reject)(
            session.call(bad.format(number) if number < 2 else good.format(number)).id
        )
    rates = on_sqlite.admin.ask(GetStats()).kinds
    assert [(rate.approved, rate.rejected) for rate in rates] == [(10, 0), (1, 1)]
    assert on_sqlite.admin.ask(GetAdvice())[0].kind == "wait"
    (advice,) = on_sqlite.admin.ask(GetAdvice(0.6, 0))
    assert advice.headline == allowed
    pasted = (
        tomllib.loads(policy)["tools"]["shell"] | tomllib.loads(advice.snippet)["tools"]["shell"]
    )
    text = "\n".join(["[tools.shell]", *(f"{k} = {v!r}" for k, v in pasted.items())])
    tried = on_sqlite.admin.ask(Backtest(text))
    assert (tried.reviews_saved, tried.missed) == (10, 0)
    on_sqlite.apply(text)
    chained = f"{good.format(1)}; {bad.format(1)}"
    assert session.statuses(good.format(99), chained) == ["succeeded", "pending"]
    assert "relax" not in [one.kind for one in on_sqlite.admin.ask(GetAdvice(0.6, 0))]


def test_a_backtest_of_the_policy_in_force_changes_nothing(session):
    session.reject("rm x")
    session.reject("pytest > /tmp/log")
    session.deployment.clock.advance(1)
    assert session.statuses("ls", "pytest") == ["succeeded", "pending"]
    tried = session.deployment.admin.ask(Backtest(SHELL))
    assert (tried.reviews_saved, tried.reviews_added) == (0, 0)


@pytest.mark.parametrize(
    ("metadata", "command", "cause"),
    [
        ({}, "git status", "the run's metadata has no absolute path as its `project` or `cwd`."),
        ({"cwd": "/srv"}, "echo 'a", "the command has an open quote"),
    ],
)
def test_the_rule_of_a_call_that_cannot_be_parsed_says_why(tmp_path, metadata, command, cause):
    gate = Gate("coder", url=str(tmp_path / "sayso.db"))

    @gate.tool(auto_if="is_routine(args.command)")
    def shell(command: str) -> None: ...

    action = gate.run(metadata=metadata).call("shell", {"command": command}, wait=0).action
    assert action.rule.startswith(f"No rule lets this call run by itself, because {cause}")
