"""Patterns mean what they mean in Node."""

import json
import subprocess

import pytest

from sayso.core import patterns
from tests.programs import program

IN_NODE = """
const [patterns, texts] = JSON.parse(require("fs").readFileSync(0, "utf8"));
const read = (p) => { try { return new RegExp(p, "u") } catch { return new RegExp(p) } };
console.log(JSON.stringify(patterns.map(read).map((r) => texts.filter((t) => r.test(t)))));
"""
PATTERNS = r"""
    ^[\p{L}\p{N}_.()-]+$ ^\p{Script=Greek}+$ ^\P{L}+$ ^[^\p{Lu}]$ ^[\p{L}\p{N}]{1,255}$
    ^(?<year>\d{4})-(?<month>\d{2})$ ^(?<q>['"]).*\k<q>$ ^(a)?\1b$ ^\1(a)$
    ^https\:\/\/ ^\-\_\@\e$ ^[a-z0-9_[\]-]+$ ^[\w-.]+$ ^[a-\d]+$ ^[\d-a-z]$ ^[+--]$ ^[--a]$
    ^\d+$ ^\w+$ ^\s$ ^\S+$ ^\W$ ^[\W\d]+$ ^[^\W\d]+$ ^[^\S\n]$ \bé a\b \Bb ^abc$ ^.$ ^.+$
    ^[\s\S]{1,50000}$ ^[^]*$ [] ^[&&a]$ ^[a||b~~]$ ^[[]$ ^[\b]$ ^[$.*]$ ^a{,2}$ ^{a}$ a{e<1}
    ^(?=.*[A-Z])(?=.*\d).{8,}$ ^(?!.*\.\.)[a-z.]+$ (?<=a+)b (?<!a|bc)c
    ^\cJ$ ^\0$ ^\x41\u0042$ ^\u{1F600}$ ^\ud83d\ude00$ ^[\ud83d\ude00-\ud83d\ude4f]$ ^\u12$
""".split()  # noqa: SIM905
TEXTS = [
    *"abAé&|~[$,-._1 \t\n\r\0\b\x1c\x85\xa0\u2028\ufeff😀",
    *("", "ab", "aab", "abc", "abc\n", "\nabc", "AB", "aé", "Qualité(v2)", "2027-01", "٢٠٢٧", "αβ"),
    *("https://x", "row[1]", "a-b.c", "a..b", "Passw0rd", "'a'", "'a\"", "a{,2}", "{a}", "-_@e"),
    *("bcc", "u12", "a{e<1}"),
]


def test_each_pattern_matches_the_texts_that_it_matches_in_node():
    given = json.dumps([PATTERNS, TEXTS])
    node = subprocess.run(
        [program("node"), "-e", IN_NODE], input=given.encode(), capture_output=True
    )
    wanted = dict(zip(PATTERNS, json.loads(node.stdout), strict=True))
    assert {p: [*filter(patterns.compiled(p).search, TEXTS)] for p in PATTERNS} == wanted


@pytest.mark.parametrize(
    ("pattern", "matching"),
    [
        (r"(?i)^ab$", ["ab", "AB"]),
        (r"\Aabc\z", ["abc"]),
        (r"(?m)^abc$", ["abc", "abc\n", "\nabc"]),
        (r"(?s)^abc.$", ["abc\n"]),
        (r"^(?P<x>a)(?P=x)b$", ["aab"]),
        (r"^[[:upper:]]{2}$", ["AB"]),
    ],
)
def test_what_only_python_or_rust_has_keeps_its_meaning(pattern, matching):
    assert [*filter(patterns.compiled(pattern).search, TEXTS)] == matching


@pytest.mark.parametrize(
    "pattern",
    ["(", "[a", "[z-a]", r"\p{Nope}", r"\c", r"[\ud800-\udbff]", "[^]]", "((a{999}){999}){999}"],
)
def test_a_broken_ambiguous_or_huge_pattern_is_not_guessed_at(pattern):
    assert patterns.compiled(pattern) is None
