"""The tables, as numbered steps. A released step never changes: add another."""

from collections.abc import Callable, Mapping
from typing import Any

from sayso.core.errors import StoreError

STEPS = (
    (
        # Each index is paid for in every commit. `facet` lets one serve all filters: see `facets`.
        """CREATE TABLE sayso_actions (
            id {integer} PRIMARY KEY, agent TEXT NOT NULL, run TEXT NOT NULL,
            status TEXT NOT NULL, facet {key} NOT NULL,
            due_at {real}, urgency {real}, safety {real}, doc TEXT NOT NULL)""",
        "CREATE INDEX sayso_by_run ON sayso_actions (run{and_id})",
        "CREATE INDEX sayso_by_facet ON sayso_actions (facet{and_id})",
        "CREATE INDEX sayso_due ON sayso_actions (due_at) WHERE due_at IS NOT NULL",
        """CREATE INDEX sayso_by_urgency ON sayso_actions (facet, urgency{and_id})
            WHERE urgency IS NOT NULL""",
        """CREATE INDEX sayso_by_safety ON sayso_actions (facet, safety{and_id})
            WHERE safety IS NOT NULL""",
        """CREATE TABLE sayso_events (
            position {serial} PRIMARY KEY, action {integer} NOT NULL, number INTEGER NOT NULL,
            body TEXT NOT NULL, details TEXT)""",
        "CREATE UNIQUE INDEX sayso_chain ON sayso_events (action, number)",
        """CREATE TABLE sayso_records (
            key {key} PRIMARY KEY, doc TEXT NOT NULL){clustered}""",
        "CREATE TABLE sayso_texts (key {key} PRIMARY KEY, body TEXT NOT NULL)",
    ),
)
FORMAT = len(STEPS)

Execute = Callable[[str], Any]


def stored_format(execute: Execute, where: str) -> int:
    found: int = execute("SELECT max(version) FROM sayso_format").fetchone()[0] or 0
    if found > FORMAT:
        raise StoreError(
            f"{where} has format {found}, from a newer sayso; this one reads format {FORMAT}. "
            "Upgrade sayso."
        )
    return found


def migrate(execute: Execute, dialect: Mapping[str, str], where: str) -> None:
    """Call inside a transaction that shuts out other migrations."""
    execute("CREATE TABLE IF NOT EXISTS sayso_format (version INTEGER PRIMARY KEY)")
    for version in range(stored_format(execute, where), FORMAT):
        for statement in STEPS[version]:
            execute(statement.format_map(dialect))
        execute(f"INSERT INTO sayso_format VALUES ({version + 1})")


def missing(where: str) -> StoreError:
    return StoreError(
        f"There is no sayso database at {where}. Start the agent first, or name its database "
        "with --url or SAYSO_URL."
    )
