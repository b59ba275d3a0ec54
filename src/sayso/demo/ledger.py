"""The shop's books, in a database of their own. They show what really happened."""

import sqlite3
from contextlib import closing
from typing import Any

_OPENING = """
CREATE TABLE orders (
    id TEXT PRIMARY KEY, name TEXT, total REAL, paid_with TEXT, delivered_days_ago INTEGER
);
CREATE TABLE entries (id INTEGER PRIMARY KEY, what TEXT, by TEXT);
INSERT INTO orders VALUES
    ('88213', 'Espresso machine', 340, 'Visa 4242', 2),
    ('71540', 'Coffee roaster', 900, 'Visa 4242', 214);
"""


class Ledger:
    def __init__(self, path: str) -> None:
        self._path = path
        with closing(sqlite3.connect(path)) as database:
            database.executescript(_OPENING)

    def _run(self, sql: str, *values: object) -> list[dict[str, Any]]:
        with closing(sqlite3.connect(self._path)) as database, database:
            database.row_factory = sqlite3.Row
            return [dict(row) for row in database.execute(sql, values)]

    def order(self, id: str) -> dict[str, Any] | None:
        return next(iter(self._run("SELECT * FROM orders WHERE id = ?", id)), None)

    def refund(self, order_id: str, amount: float, by: str) -> None:
        self._enter(f"Refunded ${amount:g} on order {order_id}", by)

    def close_account(self, user_id: str, by: str) -> None:
        self._enter(f"Closed the account {user_id}", by)

    def _enter(self, what: str, by: str) -> None:
        self._run("INSERT INTO entries VALUES (NULL, ?, ?)", what, by)

    def entries(self) -> list[dict[str, Any]]:
        return self._run("SELECT * FROM entries ORDER BY id")
