"""The store's formats, as numbered steps. A released step never changes: add another.

A step may alter tables and rewrite stored JSON. It works on plain JSON and spells out its keys,
because the types in the code describe only the newest format.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from operator import methodcaller
from typing import Any

from msgspec import DecodeError, json

from sayso.core.errors import StoreError
from sayso.core.ids import digest, key_of, new_token

Document = dict[str, Any]
_BATCH = 1000
UPGRADED = "a newer sayso has upgraded the database, so upgrade this process too"


class Migration:
    """The database during a step. Braces in SQL mark a word that differs between databases."""

    def __init__(
        self, execute: Callable[..., Any], dialect: Mapping[str, str], existed: bool
    ) -> None:
        self._execute, self._dialect, self.existed = execute, dialect, existed

    def run(self, sql: str, *parameters: Any) -> Any:
        return self._execute(sql.format_map(self._dialect), parameters)

    def documents(self, table: str, test: str) -> Iterator[tuple[Any, Document]]:
        """The key and JSON of the rows that pass a test. A damaged row is left as it is."""
        key, after = ("id", -1) if table == "sayso_actions" else ("key", "")
        sql = f"SELECT {key}, doc FROM {table} WHERE {key} > {{mark}}1 AND ({test}) ORDER BY {key}"
        while rows := self.run(f"{sql} LIMIT {_BATCH}", after).fetchall():
            after = rows[-1][0]
            for name, doc in rows:
                with suppress(DecodeError):
                    yield name, json.decode(doc, type=Document)

    def rewrite(self, table: str, test: str, change: Callable[[Document], None]) -> None:
        key = "id" if table == "sayso_actions" else "key"
        for name, document in self.documents(table, test):
            change(document)
            sql = f"UPDATE {table} SET doc = {{mark}}1 WHERE {key} = {{mark}}2"
            self.run(sql, json.encode(document).decode(), name)


_FORMAT_1 = (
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
)


# These fill from the audit log, in a migrated store as in a new one: see `text_index`.
_TEXT_INDEX = (
    "{terms}",
    """CREATE TABLE sayso_hours (
            kind TEXT, hour {integer}, part {integer}, low {integer} NOT NULL,
            high {integer} NOT NULL, earliest {real} NOT NULL, latest {real} NOT NULL,
            PRIMARY KEY (kind, hour, part)){clustered}""",
    "CREATE TABLE sayso_indexed (position {integer} PRIMARY KEY)",
    "INSERT INTO sayso_indexed VALUES (0)",
)

# The index is partial, so an action with no tenant pays nothing for it.
_TENANTS = (
    "ALTER TABLE sayso_actions ADD COLUMN tenant TEXT",
    """CREATE INDEX sayso_by_tenant ON sayso_actions (tenant, facet{and_id})
            WHERE tenant IS NOT NULL""",
)


def _to_format_1(db: Migration) -> None:
    for statement in _FORMAT_1:
        db.run(statement)


def _to_format_2(db: Migration) -> None:
    # A process of format 1 checks the format only when it starts. Every command of its own names
    # this table, so a running one can no longer write, and what takes the name tells it why.
    db.run("ALTER TABLE sayso_records RENAME TO sayso_state")
    if db.existed:
        db.run("{turn_away}")
    _forget_turns_with_secrets(db)
    for statement in (*_TENANTS, *_TEXT_INDEX):
        db.run(statement)
    policies = [policy for _, policy in db.documents("sayso_state", "key LIKE 'policy/%'")]

    def change_controls(controls: Document) -> None:
        controls.setdefault("salt", new_token())
        controls["policies_digest"] = digest(json.encode(policies))[:32]
        # A gate applied its own file under its own name. Any other version was an admin's.
        controls["assigned_policies"] = {
            policy["agent"]: policy["number"]
            for policy in policies
            if controls.get("agent_policies", {}).get(policy["agent"]) == policy["number"]
            and policy["applied_by"] != policy["agent"]
        }

    def change_action(action: Document) -> None:
        # Format 1 kept what the tool's Python conditions said only in the words of the rule.
        rule = action.get("rule", "")
        if rule == "The tool's `auto_if` holds.":
            action["findings"] = {"auto": True}
        elif "tool's `human_only_if`" in rule:
            action["findings"] = {"human_only": rule}
        for share in action.get("reservations", ()):
            share["total"] = share["amount"]
        if "preview" in action:
            action["staged"] = True
        if "invited" in action:
            action["assignees"] = action["invited"]

    # A gate added no version for a file whose text was in force already, whoever had applied it.
    for policy in reversed(policies):
        if policy["agent"]:
            key = f"policy-file/{key_of(policy['agent'], policy['text'])}"
            sql = "INSERT INTO sayso_state VALUES ({mark}1, {mark}2) ON CONFLICT DO NOTHING"
            db.run(sql, key, str(policy["number"]))
    db.run("INSERT INTO sayso_state VALUES ('controls', '{{}}') ON CONFLICT DO NOTHING")
    db.rewrite("sayso_state", "key = 'controls'", change_controls)
    words = ("_if` ", "reservations", "invited", "preview")
    db.rewrite("sayso_actions", " OR ".join(f"doc LIKE '%{w}%'" for w in words), change_action)
    _note_failed_spot_checks(db)


def _forget_turns_with_secrets(db: Migration) -> None:
    """Their keys took in the secret, and no longer do. With no turn, a replay goes by its id."""
    sql = "UPDATE sayso_state SET doc = replace(doc, {mark}1, {mark}2)"
    for number, action in db.documents("sayso_actions", "doc LIKE '%[secret]%'"):
        if turn := action.get("turn"):
            [(run,)] = db.run("SELECT run FROM sayso_actions WHERE id = {mark}1", number)
            among = "WHERE key > {mark}3 AND key < {mark}4"
            db.run(f"{sql} {among}", f'"{turn}"', '""', f"run/{run}/c", f"run/{run}/d")


def _note_failed_spot_checks(db: Migration) -> None:
    """Format 1 has them only in the log, and in the words of a note."""
    sql = "SELECT action, body FROM sayso_events WHERE body LIKE '%spot_failed%'"
    for number, body in db.run(sql).fetchall():
        with suppress(DecodeError):
            event = json.decode(body, type=Document)
            if event.get("type") == "spot_failed":
                found = {"found_wrong_by": event.get("actor")}
                db.rewrite("sayso_actions", f"id = {number:d}", methodcaller("update", found))


STEPS = (_to_format_1, _to_format_2)
FORMAT = len(STEPS)


def stored_format(execute: Callable[..., Any], where: str, upgrade: bool = True) -> int:
    found: int = execute("SELECT max(version) FROM sayso_format").fetchone()[0] or 0
    if found > FORMAT:
        raise too_new(where, found)
    if found < FORMAT and not upgrade:
        raise StoreError(
            f"{where} has format {found}, from an older sayso, and this command leaves it so. "
            "To upgrade it, copy it with VACUUM INTO or pg_dump, and then run `sayso migrate`."
        )
    return found


def too_new(where: str, found: int) -> StoreError:
    return StoreError(
        f"{where} has format {found}, from a newer sayso; this one reads format {FORMAT}. "
        "Upgrade sayso."
    )


def migrate(execute: Callable[..., Any], dialect: Mapping[str, str], where: str) -> None:
    """Call inside a transaction that shuts out other migrations and all writers."""
    execute("CREATE TABLE IF NOT EXISTS sayso_format (version INTEGER PRIMARY KEY)")
    found = stored_format(execute, where)
    for version in range(found, FORMAT):
        STEPS[version](Migration(execute, dialect, existed=found > 0))
        execute(f"INSERT INTO sayso_format VALUES ({version + 1})")


def missing(where: str) -> StoreError:
    return StoreError(
        f"There is no sayso database at {where}. Start the agent first or run `sayso migrate`, "
        "or name the database with --url or SAYSO_URL."
    )
