"""Writes one store's orders of one day to a CSV file. They are made up, and the same each time."""

import csv
import json
import os
import sys
from pathlib import Path


def orders(store: str, day: str) -> list[tuple[int, int, str]]:
    """Every seventh is cancelled, and every fifth is sent twice, as tills do after a timeout."""
    seed = sum(store.encode()) + int(day[-2:])
    rows = [
        (number, 500 + (seed * 37 + number * 101) % 4500, "paid" if number % 7 else "cancelled")
        for number in range(1, 21 + seed % 10)
    ]
    return rows + rows[4::5]


def main(store: str) -> None:
    day = os.environ["TIDEGATE_DATE"]
    # A name of its own, so that a second attempt cannot change a file that is being loaded.
    file = Path(os.environ["WAREHOUSE"], "files", f"{store}-{os.environ['TIDEGATE_OUTPUT_ID']}.csv")
    file.parent.mkdir(parents=True, exist_ok=True)
    rows = orders(store, day)
    with file.open("w", newline="") as out:
        csv.writer(out).writerows(rows)
    Path(os.environ["TIDEGATE_OUTPUT"]).write_text(json.dumps({"file": str(file), "rows": len(rows)}))
    print(f"{len(rows)} rows for {day}")


main(sys.argv[1])
