"""Stage a change to a SQL table: run it in a transaction, show the rows, and roll it back.

The reviewer here is scripted. Leave the last lines out, and `sayso review` shows the same rows.
"""

import sqlite3
import tempfile
from contextlib import closing
from typing import Any

from sayso import Gate, Reviewer, Staged

folder = tempfile.TemporaryDirectory()


def connect() -> closing[sqlite3.Connection]:
    db = sqlite3.connect(f"{folder.name}/shop.db")
    db.row_factory = sqlite3.Row
    return closing(db)


def rows(db: sqlite3.Connection, category: str) -> list[dict[str, Any]]:
    found = db.execute(
        "SELECT name, cents FROM products WHERE category = ? ORDER BY name", [category]
    )
    return [dict(row) for row in found]


def reprice(db: sqlite3.Connection, category: str, percent: int) -> str:
    change = "UPDATE products SET cents = cents * (100 - ?) / 100 WHERE category = ?"
    return f"{db.execute(change, [percent, category]).rowcount} products repriced."


class DryRun:
    def __call__(self, category: str, percent: int) -> Staged:
        with connect() as db:
            db.execute("BEGIN IMMEDIATE")
            before = rows(db, category)
            result = reprice(db, category, percent)
            after = rows(db, category)
            db.rollback()
        return Staged(result, before=before, after=after, target=before)

    def fingerprint(self, category: str) -> list[dict[str, Any]]:
        """If these rows differ at promotion, the preview is out of date and nothing runs."""
        with connect() as db:
            return rows(db, category)


gate = Gate("pricing", url=f"{folder.name}/sayso.db")


@gate.tool(shadow=DryRun(), summary="Take {percent}% off all {category}")
def discount(category: str, percent: int) -> str:
    with connect() as db, db:
        return reprice(db, category, percent)


if __name__ == "__main__":
    with connect() as db, db:
        db.execute("CREATE TABLE products (name TEXT, category TEXT, cents INTEGER)")
        products = [("Kettle", "kitchen", 4000), ("Lamp", "lights", 2500), ("Pan", "kitchen", 3000)]
        db.executemany("INSERT INTO products VALUES (?, ?, ?)", products)

    staged = gate.run("sale").call("discount", {"category": "kitchen", "percent": 10}, wait=0)
    print("before:", staged.action.preview.before)
    print("after: ", staged.action.preview.after)
    print(staged.status, "- live:", DryRun().fingerprint("kitchen"))

    Reviewer("pricing-lead", url=gate.url).approve(staged.id)
    print(gate.resume(staged.id).status, "- live:", DryRun().fingerprint("kitchen"))
