#!/usr/bin/env python3
"""Measures the embedded scheduler beside no scheduler at all, and how commands grow with input.

Usage: tests/bench/embedded.py target/release/tidegate [FOLDER OF PIPELINE FILES]

With a folder, it also compares the dispatcher's order with two others on those pipelines.
Needs Linux and GNU time. Figures are medians of alternating rounds.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

ROUNDS = 9
# Long enough to take in a tick.
REST_S = 65
SLOTS = 4
DAY = ["--period", "2026-06-01"]
JOB = 's=$(date +%s%N); echo "$s $(date +%s%N)" >> times'
# A workload is its layers: each job needs the whole layer before it.
CHAIN = [1] * 30
FAN_OUT = [1, 200, 1]

Spans = list[tuple[int, int]]


def pipeline(jobs: dict[str, list[str]], run: str = JOB) -> str:
    lines = [f"  {job}: {{run: '{run}', needs: [{', '.join(needs)}]}}" for job, needs in jobs.items()]
    return "pipeline: p\nschedule: daily\njobs:\n" + "\n".join(lines)


def with_tidegate(tidegate: Path, layers: list[int], folder: Path) -> None:
    names = [[f"j{layer}_{n}" for n in range(width)] for layer, width in enumerate(layers)]
    jobs = {job: above for above, layer in zip([[], *names], names, strict=False) for job in layer}
    (folder / "p.yaml").write_text(pipeline(jobs))
    subprocess.run([tidegate, "run", ".", *DAY], cwd=folder, check=True, stdout=subprocess.DEVNULL)


def with_nothing(layers: list[int], folder: Path) -> None:
    def job(_: int) -> None:
        subprocess.run(["bash", "-e", "-o", "pipefail", "-c", JOB], cwd=folder, check=True)

    with ThreadPoolExecutor(SLOTS) as pool:
        for width in layers:
            list(map(job, [0]) if width == 1 else pool.map(job, range(width)))


def spans(run: Callable[[Path], None]) -> Spans:
    with tempfile.TemporaryDirectory() as folder:
        run(Path(folder))
        rows = [line.split() for line in Path(folder, "times").read_text().splitlines()]
    return sorted((int(start), int(end)) for start, end in rows)


def hop_ms(times: Spans) -> float:
    return statistics.median(b[0] - a[1] for a, b in pairwise(times)) / 1e6


def jobs_per_s(times: Spans) -> float:
    return len(times) / (max(end for _, end in times) - times[0][0]) * 1e9


def against_the_floor(tidegate: Path, layers: list[int], figure: Callable[[Spans], float]) -> str:
    ours, floor = [], []
    for _ in range(ROUNDS):
        ours.append(figure(spans(lambda folder: with_tidegate(tidegate, layers, folder))))
        floor.append(figure(spans(lambda folder: with_nothing(layers, folder))))
    a, b = statistics.median(ours), statistics.median(floor)
    return f"{a:.2f} against {b:.2f} with no scheduler: {a / b:.2f} times"


def at_rest(tidegate: Path, folder: Path) -> str:
    (folder / "p.yaml").write_text(pipeline({"a": []}))
    with subprocess.Popen([tidegate, "serve", "."], cwd=folder, stdout=subprocess.DEVNULL) as serve:
        process = Path(f"/proc/{serve.pid}")
        time.sleep(2)
        before = int((process / "schedstat").read_text().split()[0])
        time.sleep(REST_S)
        used = int((process / "schedstat").read_text().split()[0]) - before
        status = (process / "status").read_text()
        resident, own = (int(status.split(key)[1].split()[0]) / 1024 for key in ["VmRSS:", "RssAnon:"])
        serve.terminate()
    return f"{resident:.1f} MiB resident, {own:.1f} of them data; {used / 1e6:.1f} ms of CPU in {REST_S} s"


def cost_of(command: list[str | Path], folder: Path) -> str:
    """GNU time tells the peak: a child of this process would inherit Python's."""
    seconds, peak = [], 0
    for _ in range(5):
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        timed = ["time", "--format=%M", "--output=peak", *command]
        subprocess.run(timed, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        seconds.append(after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)
        peak = int((folder / "peak").read_text())
    return f"{command[1]} {statistics.median(seconds) * 1000:.0f} ms, {peak / 1024:.0f} MiB"


def layered(count: int) -> dict[str, list[str]]:
    def needs(n: int) -> list[str]:
        above = [f"j{n - 10}", f"j{(n - 10) // 10 * 10 + (n + 3) % 10}"] if n >= 10 else []
        return above + [f"j{n}@-1"] * (n % 50 == 0)

    return {f"j{n}": needs(n) for n in range(count)}


def growth(tidegate: Path, folder: Path, jobs: int, last_day: str | None) -> str:
    (folder / "p.yaml").write_text(pipeline(layered(jobs), "true"))
    history = [["run", ".", "--from", "2025-06-01", "--to", last_day]] if last_day else []
    for setup in history or [["apply", "."], ["start", "p", *DAY]]:
        subprocess.run([tidegate, *setup], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    commands = [["validate", "."], ["simulate", "."], ["analyze", "."], ["status"]]
    return "; ".join(cost_of([tidegate, *command], folder) for command in commands)


def orders(tidegate: Path, files: Path, slots: int) -> str:
    ratios: dict[str, list[float]] = {}
    for file in sorted(files.glob("*.yaml")):
        command = [str(tidegate), "simulate", str(file), "--slots", str(slots), "--order", "--json"]
        report = json.loads(subprocess.check_output(command))
        for row in report["orders"]:
            ratios.setdefault(row["order"], []).append(row["makespan_s"] / report["makespan_s"] - 1)
    return "; ".join(
        f"{order} {statistics.mean(longer):+.1%} (from {min(longer):+.1%} to {max(longer):+.1%})"
        for order, longer in ratios.items()
        if order != "priority"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tidegate", type=lambda path: Path(path).resolve())
    parser.add_argument("pipelines", type=Path, nargs="?")
    args = parser.parse_args()
    os.environ.pop("TIDEGATE_STACK", None)
    print("hop, ms:", against_the_floor(args.tidegate, CHAIN, hop_ms))
    print("jobs a second:", against_the_floor(args.tidegate, FAN_OUT, jobs_per_s))
    with tempfile.TemporaryDirectory() as folder:
        print("serve at rest:", at_rest(args.tidegate, Path(folder)))
    for jobs, last_day in [(2_000, None), (20_000, None), (50, "2025-06-30"), (50, "2026-05-31")]:
        with tempfile.TemporaryDirectory() as folder:
            size = f"{jobs} jobs" + (f", run daily from 2025-06-01 to {last_day}" if last_day else "")
            print(f"{size}:", growth(args.tidegate, Path(folder), jobs, last_day))
    for slots in [2, 4, 8, 16] if args.pipelines else []:
        print(f"makespan on {slots} slots:", orders(args.tidegate, args.pipelines, slots))


if __name__ == "__main__":
    main()
