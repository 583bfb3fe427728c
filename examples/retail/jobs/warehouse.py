"""The steps that run in SQLite. Each replaces its own day, so it is safe to run twice."""

import csv
import os
import sqlite3
import sys
from collections.abc import Callable
from pathlib import Path

FOLDER = Path(os.environ["WAREHOUSE"])
DAY = os.environ["TIDEGATE_DATE"]
DB = sqlite3.connect(FOLDER / "warehouse.db", timeout=60)


def load(store: str) -> None:
    DB.execute(f'CREATE TABLE IF NOT EXISTS "raw_{store}" (day, number INTEGER, cents INTEGER, status)')
    DB.execute(f'DELETE FROM "raw_{store}" WHERE day = ?', [DAY])
    with open(os.environ["FILE"], newline="") as file:
        rows = [(DAY, *row) for row in csv.reader(file)]
    DB.executemany(f'INSERT INTO "raw_{store}" VALUES (?, ?, ?, ?)', rows)
    print(f"loaded {len(rows)} rows")


def clean(store: str) -> None:
    DB.execute("CREATE TABLE IF NOT EXISTS orders (store, day, number, cents)")
    DB.execute("DELETE FROM orders WHERE store = ? AND day = ?", [store, DAY])
    kept = DB.execute(
        f'INSERT INTO orders SELECT DISTINCT ?, day, number, cents FROM "raw_{store}" '
        "WHERE day = ? AND (status = 'paid' OR ?)",
        [store, DAY, os.environ["COUNT_CANCELLED"] == "true"],
    )
    print(f"kept {kept.rowcount} orders")


def publish(title: str, dates_begin: str) -> None:
    query = "SELECT count(DISTINCT store), count(*), sum(cents) FROM orders WHERE day LIKE ? || '%'"
    stores, orders, cents = DB.execute(query, [dates_begin]).fetchone()
    text = f"{dates_begin}: {stores} stores, {orders} orders, {cents // 100}.{cents % 100:02} EUR\n"
    (FOLDER / f"{title}-{dates_begin}.txt").write_text(text)
    print(text, end="")


STEPS: dict[str, Callable[..., None]] = {
    "load": load,
    "clean": clean,
    "dashboard": lambda: publish("dashboard", DAY),
    "statement": lambda: publish("statement", DAY[:7]),
}
with DB:
    STEPS[sys.argv[1]](*sys.argv[2:])
