"""The manual's examples run, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from sayso import Code
from sayso.cards.card import WarningCode
from sayso.core.transitions import TRANSITIONS
from sayso.policy.loader import parse, run_examples
from sayso.policy.references import undefined

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"(?:<!-- from (\S+) -->\n+)?```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def blocks(page, language):
    found = BLOCK.findall(page.read_text())
    return [(source, code) for source, kind, code in found if kind == language]


def pages_with(language, *, own_code=False):
    pages = [p for p in PAGES if any(not (own_code and s) for s, _ in blocks(p, language))]
    if own_code:
        # Its script takes arguments, and test_tutorial.py runs it with them.
        pages.remove(ROOT / "docs/tutorial.md")
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pages_with("python", own_code=True)
def test_a_pages_python_runs_as_one_script(page, tmp_path):
    script = tmp_path / "page.py"
    script.write_text("\n".join(code for source, code in blocks(page, "python") if not source))
    done = subprocess.run(
        [sys.executable, script],
        cwd=tmp_path,
        env={**os.environ, "HOME": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr


def test_an_excerpt_is_in_the_example_that_it_names():
    def lines(text):
        return "\n".join(line.strip() for line in text.strip().splitlines())

    excerpts = [block for page in PAGES for block in blocks(page, "python") if block[0]]
    assert excerpts
    for source, code in excerpts:
        assert lines(code) in lines((ROOT / source).read_text()), source


@pages_with("toml")
def test_a_pages_policies_load_and_pass_their_examples(page):
    for _, code in blocks(page, "toml"):
        run_examples(parse(code, page.name, undefined), code, page.name)


def links(page):
    """Each link within the project, as the file and the heading that it leads to."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text()))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def test_links_lead_to_files_and_headings():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}

    assert [
        (page.name, target.name, anchor)
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ] == []


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    listed = {index, *(target for target, _ in links(index))}
    assert [page.name for page in PAGES[1:] if page not in listed] == []


@pytest.mark.parametrize(("codes", "page"), [(Code, "python.md"), (WarningCode, "cards.md")])
def test_the_reference_names_every_code(codes, page):
    reference = (ROOT / "docs/reference" / page).read_text()
    assert [code for code in codes if f"`{code}`" not in reference] == []


def test_the_diagram_of_statuses_is_the_transition_table():
    edges = {}
    for move, pairs in TRANSITIONS.items():
        for old, new in pairs.items():
            if old is not new:
                edges.setdefault(f"    {old} --> {new}", []).append(move)
    diagram = "".join(f"{edge}: {', '.join(moves)}\n" for edge, moves in sorted(edges.items()))
    assert blocks(ROOT / "docs/background/architecture.md", "mermaid") == [
        ("", f"stateDiagram-v2\n{diagram}")
    ]


def test_the_files_that_the_architecture_names_exist():
    named = re.findall(r"`(\w+/[\w/.]+)`", (ROOT / "docs/background/architecture.md").read_text())
    assert len(named) > 20
    assert [
        n for n in named if not ((ROOT / n).exists() or (ROOT / "src/sayso" / n).exists())
    ] == []
