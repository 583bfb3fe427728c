#!/usr/bin/env python3
"""Times `tidegate analyze` on large generated graphs, beside eigenlag's solver.

Usage: tests/bench/drift.py target/release/tidegate

Run it with Python 3.12 and `pip install eigenlag==0.1.0` for the comparison; without
eigenlag it times Tidegate alone. Times are medians, in CPU and wall-clock seconds.
"""

import argparse
import importlib
import importlib.util
import json
import math
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Graph:
    costs: list[int]
    needs: list[tuple[int, int]]
    look_backs: list[tuple[int, int, int]]


def generate(jobs: int, edges: int, look_backs: int, reach: int, seed: int) -> Graph:
    """A job needs jobs up to `reach` before it: a short reach makes long cycles."""
    rng = random.Random(seed)
    needs: set[tuple[int, int]] = set()
    while len(needs) < edges:
        job = rng.randrange(1, jobs)
        needs.add((rng.randrange(max(0, job - reach), job), job))
    backs: dict[tuple[int, int], int] = {}
    while len(backs) < look_backs:
        backs[rng.randrange(jobs), rng.randrange(jobs)] = rng.choice([1, 1, 1, 2, 3])
    return Graph(
        [rng.randint(1, 600) for _ in range(jobs)],
        sorted(needs),
        [(upstream, job, back) for (upstream, job), back in backs.items()],
    )


def pipeline_file(graph: Graph) -> str:
    needs: list[list[str]] = [[] for _ in graph.costs]
    for upstream, job in graph.needs:
        needs[job].append(f"j{upstream}")
    for upstream, job, back in graph.look_backs:
        needs[job].append(f"j{upstream}@-{back}")
    jobs = (
        f"  j{job}:\n    run: 'true'\n    estimate: {cost}s\n"
        f"    needs: [{', '.join(needs[job])}]\n"
        for job, cost in enumerate(graph.costs)
    )
    return "pipeline: bench\nschedule: hourly\njobs:\n" + "".join(jobs)


def cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def timed(work: Callable[[], Any], repeats: int) -> tuple[Any, float, float]:
    result, cpu, wall = None, [], []
    for _ in range(repeats):
        cpu_before, wall_before = cpu_seconds(), time.perf_counter()
        result = work()
        cpu.append(cpu_seconds() - cpu_before)
        wall.append(time.perf_counter() - wall_before)
    return result, statistics.median(cpu), statistics.median(wall)


def time_tidegate(binary: Path, graph: Graph) -> tuple[float, float]:
    """The whole command: start, parse, solve, plan and print. Gives λ and CPU seconds."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "bench.yaml").write_text(pipeline_file(graph), encoding="utf-8")
        command = [str(binary), "analyze", ".", "--json"]
        output, cpu, wall = timed(
            partial(subprocess.check_output, command, cwd=folder), 7
        )
    report = json.loads(output)["pipelines"][0]
    print(
        f"  tidegate analyze  {cpu:7.3f} s CPU {wall:7.3f} s wall  λ = {report['lambda_s']:.3f} s,"
        f" {len(report['critical_cycle'])} jobs on the cycle, {len(report['plan'])} changes tried"
    )
    return report["lambda_s"], cpu


def time_eigenlag(graph: Graph) -> tuple[float, float]:
    """The solver alone, on a graph that is already in memory."""
    model = importlib.import_module("eigenlag.model")
    maxplus = importlib.import_module("eigenlag.maxplus")
    sys.setrecursionlimit(10 * len(graph.costs))
    pipeline = model.Pipeline(
        {f"j{job}": float(cost) for job, cost in enumerate(graph.costs)},
        [(f"j{upstream}", f"j{job}") for upstream, job in graph.needs],
        [
            model.CrossEdge(f"j{up}", f"j{job}", back)
            for up, job, back in graph.look_backs
        ],
    )
    result, cpu, wall = timed(lambda: maxplus.howard(maxplus.condense(pipeline)[0]), 3)
    print(
        f"  eigenlag's solver {cpu:7.3f} s CPU {wall:7.3f} s wall  λ = {result[0]:.3f} s"
    )
    return result[0], cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    has_eigenlag = importlib.util.find_spec("eigenlag") is not None
    for jobs, edges, look_backs, compare in [
        (2000, 4000, 400, True),
        (10000, 20000, 6000, False),
    ]:
        for shape, reach in [("wide", jobs), ("deep", 50)]:
            print(f"{jobs} jobs, {edges} edges, {look_backs} look-backs, {shape}")
            graph = generate(jobs, edges, look_backs, reach, args.seed)
            ours, our_cpu = time_tidegate(args.binary.resolve(), graph)
            if compare and has_eigenlag:
                theirs, their_cpu = time_eigenlag(graph)
                if not math.isclose(ours, theirs, rel_tol=1e-9):
                    sys.exit("the two disagree on λ")
                print(f"  Tidegate takes 1/{their_cpu / our_cpu:.0f} of the CPU time")


if __name__ == "__main__":
    main()
