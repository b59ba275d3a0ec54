"""Conditions that parse an argument, through a real gate. No command or query is ever run."""

import subprocess
import sys

import pytest

from sayso import Gate
from sayso.core.errors import PolicyError, Unclear
from sayso.policy import hosts, sql, text_matches
from sayso.policy.loader import parse


@pytest.fixture
def project(tmp_path):
    project = tmp_path / "project"
    for folder in ("src/deep", "clean", "odd", ".git"):
        (project / folder).mkdir(parents=True)
    for name in ("src/a.py", "clean/b.py", "odd/-o.py", "odd/a b.txt", "../secret"):
        (project / name).touch()
    (project / "src/out").symlink_to(tmp_path)
    (project / "src/leak.txt").symlink_to("../../secret")
    (project / "src/circle").symlink_to(".")
    (project / "in").symlink_to("src/deep")
    (project / "config").symlink_to(".git")
    (project / "loop").symlink_to("loop")
    return project


@pytest.fixture
def judge(tmp_path, project):
    """Gives the assessment of a call with one argument, under a rule."""

    def under(rule, more="", **metadata):
        (tmp_path / "policy.toml").write_text(f"[tools.use]\n{rule}\n{more}")
        gate = Gate("coder", url=tmp_path / "store.db", policy=tmp_path / "policy.toml")

        @gate.tool
        def use(it: str) -> str:
            return "done"

        run = gate.run(metadata=metadata or {"project": str(project), "home": str(tmp_path)})
        return lambda it: run.assess("use", {"it": it})

    return under


def passing(assess, texts):
    return [text for text in texts if assess(text).tier == "auto"]


def test_a_path_is_judged_by_where_it_leads(judge, project):
    inside = ["src/a.py", ".", "new/file", "in/x", "~/project/a", f"{project}/src/../a"]
    inside += ["src/out/project/a"]
    others = ["..", "/etc/passwd", f"{project}2/a", "src/out/secret", "src/leak.txt", "~/secret"]
    others += ["src/out/new", "in/../../x", "src/out/../a", "~root", "", " /etc/passwd", "$HOME/a"]
    others += ["file:///etc/passwd", "loop", "a" * 5000, f"/proc/self/root{project}/a"]
    assert passing(judge('auto_if = "in_project(args.it)"'), inside + others) == inside


def test_a_folder_may_be_a_link_or_relative(judge):
    assess = judge("""auto_if = "within(args.it, 'in')" """)
    assert passing(assess, ["src/deep/a", "in/a", "src/a.py"]) == ["src/deep/a", "in/a"]


def test_an_edit_keeps_out_of_hidden_files(judge):
    paths = ["src/a.py", ".git/config", "config/hooks/a", "src/.claude/a", "a/HEAD", ".", "../a"]
    assert passing(judge('auto_if = "editable(args.it)"'), paths) == ["src/a.py"]


def test_a_pattern_stays_in_its_folder(judge, project):
    inside = ["**/*.py", "src/**/*.{ts,tsx}", "{src,clean}/*", f"{project}/src/*", "**/.env*"]
    others = ["/etc/*", "../*", "*/../../*", "{/etc,a}/*", "{..,a}/*", ".{.,a}/*", "{,a}/etc/*"]
    others += ["~/*", "src/out/*", "{.,a}{.,a}/*"]
    assert passing(judge("""auto_if = "in_project('.', args.it)" """), inside + others) == inside


def test_a_command_is_judged_by_the_files_that_it_would_meet(judge):
    inside = ["cat in/a src/*.py", "grep -R x clean", "grep -r x .", "cat odd/*"]
    inside += [
        "find . -name '*.py' | xargs cat",
        "find src -type f -exec cat {} +",
        "cd clean && sort *",
    ]
    others = ["cat src/leak.txt", "cat src/*.txt", "cat src/*/secret", "cd src/out && ls"]
    others += ["cat < src/leak.txt", "grep -R x src", "diff -r src clean", "cd odd && sort *.py"]
    others += ["find src | xargs cat", "find odd -type f | xargs cat", "git -C src/out status"]
    others += ["grep -l x odd/*.txt | xargs cat", "git ls-files | xargs -0 cat"]
    inside += ["cd clean && git ls-files | xargs wc -l", "grep -rl x clean | xargs cat"]
    others += ["find src -print -name '*.py' | xargs cat", "cd in && cat ../leak.txt"]
    others += ["cd in/../.. && ls", 'for f in src/*; do cat "$f"; done', "cat src/LEAK.*"]
    assert passing(judge('auto_if = "is_routine(args.it)"'), inside + others) == inside


def test_a_rule_can_name_a_program_wherever_it_stands(judge):
    rule = "commands(args.it).exists(c, c.kind == 'git push' && '-f' in c.args)"
    assess = judge(f'tier = "auto"\nhuman_only_if = "{rule}"', no_project=True)
    lines = ["git push", "echo git push -f", "a && (sudo git -C x push -f)", "$X push -f", "a 'b"]
    assert [assess(line).tier for line in lines] == ["auto"] * 2 + ["human_only"] * 3


def test_what_cannot_be_read_goes_to_a_person_with_the_cause(judge):
    assess = judge('auto_if = "is_routine(args.it)"')
    assert "an open quote" in assess("ls 'a").reasons[1]
    assert "limit of 100,000 characters" in assess("ls " * 50_000).reasons[1]
    assert "`cwd`" in judge('auto_if = "is_routine(args.it)"', other=1)("ls").reasons[1]


def test_a_policy_adds_programs_flags_and_routine_commands(judge):
    assess = judge(
        'auto_if = "is_routine(args.it)"\nroutine_commands = ["make test"]',
        '[programs."lint show"]\nflags = "-q --config=path"\noperands = "path*"\n'
        '[programs.tail]\nflags = "-f"\n[programs.cat]\nreads = false',
    )
    known = ["lint show -q --config=a src", "tail -f -n 3 a", "make test"]
    others = [
        "lint fix",
        "lint show --fix",
        "lint show --config /a",
        "lint show /a",
        "cat a",
        "lint",
    ]
    assert passing(assess, known + others) == known


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[programs.a]\nflags = "v"', "line 2: 'v' is not a flag"),
        ('[programs.a]\nflags = "-f=paht"', "Did you mean 'path'"),
        ('[programs.a]\noperands = "file*"', "has no role 'file'"),
        ('[tools.a]\nroutine_commands = ["a && b"]', "line 2: A routine command must be plain"),
        ('[tools.a]\nroutine_commands = ["*"]', "A routine command must be plain"),
    ],
)
def test_a_mistake_in_them_is_named(text, cause):
    with pytest.raises(PolicyError, match=cause):
        parse(text)


def test_a_process_loads_only_the_parsers_that_it_uses(tmp_path):
    script = f"""
import sys, sayso
gate = sayso.Gate("a", url={str(tmp_path / "store.db")!r})
@gate.tool(auto_if="url_host(args.url) == 'example.com'")
def get(url: str): return "page"
assert gate.run().call("get", {{"url": "https://example.com"}}).result == "page"
print([m for m in sys.modules if m.endswith(("sqlglot", ".shell", ".paths", ".disk", ".hosts"))])
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "['sayso.policy.hosts']\n", done.stderr


READING = [
    "SELECT 1;",
    "select count(*), lower(name) from users u join orders o on (o.id = u.id) where a in (1, 2)",
    "WITH t(a) AS (SELECT 1) SELECT row_number() OVER (PARTITION BY a ORDER BY (a)) FROM t",
    "(SELECT a FROM b) UNION ALL (SELECT 'DROP TABLE x; --') -- it's a note",
    'SELECT CAST(a AS DECIMAL(9, 2)), "my col" FROM b GROUP BY (a)',
    "SELECT `a` FROM `b`",
    "SELECT log.a, j.value, n.b FROM log, json_each(log.c) j, generate_series(1, 2) n(b)",
    "EXPLAIN ANALYZE SELECT 1",
    "SHOW TABLES",
]
CHANGING = [
    "DROP  TABLE a",
    "/* a */ dRoP/* b */TABLE a",
    "SELECT 1; DELETE FROM a",
    "WITH d AS (DELETE FROM a RETURNING *) SELECT * FROM d",
    "EXPLAIN ANALYZE DELETE FROM a",
    "EXPLAIN (ANALYZE) DELETE FROM a",
    "DESCRIBE ANALYZE DELETE FROM a",
    "SELECT * INTO b FROM a",
    "SELECT * FROM a INTO OUTFILE '/tmp/a'",
    "SELECT * FROM a FOR UPDATE",
    "SELECT pg_terminate_backend(1)",
    "SELECT nextval('a')",
    'SELECT "setval"(1)',
    "SELECT mine.lower(1)",
    "SELECT * FROM dblink('a', 'b') AS t(a int)",
    "SELECT load_file('/etc/passwd')",
    "SELECT @a := 1",
    "SELECT (7).pg_terminate_backend",
    "SELECT n.pg_terminate_backend FROM abs(7) n",
    "SELECT abs.pg_terminate_backend FROM abs(7)",
    "SELECT n.pg_terminate_backend FROM a, LATERAL abs(a.b) n",
    "SELECT n.pg_terminate_backend FROM unnest(ARRAY[7]) n",
    "SELECT n.pg_terminate_backend FROM ROWS FROM (abs(7)) n",
    "SELECT 1 /*!50000 ; DROP TABLE a */",
    r"SELECT 'a\'; DROP TABLE a; --'",
    "SELECT 1 /* /* */ ; DROP TABLE a; -- */",
    "SELECT 1 -- a\r; DROP TABLE a",
    "DO $$ BEGIN DELETE FROM a; END $$",
    "CALL purge()",
    "COPY a TO PROGRAM 'sh'",
    "PRAGMA writable_schema = 1",
    "ATTACH 'a' AS b",
    "SET ROLE admin",
    "COMMIT",
    "VACUUM",
    "SHUTDOWN",
    "",
    "SELECT " + "(" * 2000,
]


@pytest.mark.parametrize("dialect", ["", ", 'postgres'", ", 'mysql'", ", 'sqlite'"])
def test_only_sql_that_reads_passes(judge, dialect, caplog):
    assess = judge(f'auto_if = "sql(args.it{dialect}).all(s, s.reads)"')
    assert passing(assess, CHANGING) == []
    portable = READING[:5] if dialect else READING
    assert passing(assess, portable) == portable
    assert [record for record in caplog.records if record.name == "sqlglot"] == []


@pytest.mark.parametrize("rest", ["* FROM a" + " JOIN b" * 40, "struct(" * 25 + "1" + ")" * 25])
def test_sql_that_would_keep_the_parser_busy_is_refused(rest):
    with pytest.raises(Unclear, match="too large"):
        sql.statements(f"SELECT {rest}", "postgres")


def test_each_statement_has_its_kind_tables_and_where():
    text = """UPDATE Shop.Orders SET a = (SELECT b FROM c WHERE d = 1); DELETE FROM a WHERE id = 7;
        DELETE FROM a WHERE 1 = 1; WITH d AS (DELETE FROM e) SELECT 1; TRUNCATE f; DROP TABLE g"""
    assert [(s["kind"], s["tables"], s["has_where"]) for s in sql.statements(text)] == [
        ("update", ["c", "shop.orders"], False),
        ("delete", ["a"], True),
        ("delete", ["a"], False),
        ("select", ["e"], False),
        ("delete", ["e"], False),
        ("truncate", ["f"], False),
        ("drop", ["g"], False),
    ]


@pytest.mark.parametrize(
    ("read", "text", "host"),
    [
        (hosts.of_url, "HTTPS://Example.COM.:8443/a?b=@c", "example.com"),
        (hosts.of_url, "https://example.com:x@evil.test/", "evil.test"),
        (hosts.of_url, "https://evil.test#@example.com", "evil.test"),
        (hosts.of_url, "http://[::ffff:192.0.2.1]/", "192.0.2.1"),
        (hosts.of_url, "https://evil.test\\@example.com", None),
        (hosts.of_url, "https://a@b@example.com", None),
        (hosts.of_url, "https://example%2ecom", None),
        (hosts.of_url, "https://ex\u0430mple.com", None),
        (hosts.of_url, "https://example.com\n.evil.test", None),
        (hosts.of_url, "http://0xc0.1/", None),
        (hosts.of_url, "example.com/a", None),
        (hosts.of_url, "file://example.com/etc/passwd", None),
        (hosts.of_url, "javascript://example.com/%0aalert(1)", None),
        (hosts.of_email, "Ann+x@Example.com", "example.com"),
        (hosts.of_email, '"Lee, Ann" <ann@example.com>', "example.com"),
        (hosts.of_email, "a@evil.test, b@example.com", None),
        (hosts.of_email, "a@example.com <b@evil.test>", None),
        (hosts.of_email, "a%evil.test@example.com", None),
        (hosts.of_email, "a@example.com\nBcc: b@evil.test", None),
    ],
)
def test_the_real_host_is_found_or_none(read, text, host):
    if host:
        assert read(text) == host
    else:
        with pytest.raises(Unclear):
            read(text)


@pytest.mark.parametrize(
    ("condition", "advice"),
    [
        ("args.command.startsWith('git status')", "is_routine(args.command)"),
        ("!matches(args.cmd, 'rm')", "commands(args.cmd)"),
        ("args.file_path.startsWith('/repo')", "within(args.file_path,"),
        ("args.paths.all(p, !p.contains('..'))", "within(args.paths[],"),
        ("args.query.trim().upperAscii().contains('DROP TABLE')", "sql(args.query)"),
        ("args.page.startsWith('https://example.com')", "url_host(args.page)"),
        ("args.to.all(a, a.endsWith('@example.com'))", "email_host(args.to[])"),
        ("args.query.contains('refund')", None),
        ("args.order_id.startsWith('B2B')", None),
        ("string(args.path).startsWith('/docs')", None),
        ("args.path.endsWith('.md')", None),
        ("args.command in ['git status']", None),
        ("url_host(args.url).endsWith('.example.com')", None),
        ("in_project(args.path) && !args.path.contains('secret')", None),
    ],
)
def test_a_match_on_text_that_needs_parsing_is_flagged(condition, advice):
    found = [advice in told for _, told in text_matches.found_in(condition)]
    assert found == ([True] if advice else [])
