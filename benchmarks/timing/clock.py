"""Timers, and Markdown tables of what they measure."""

import os
import subprocess
import sys
import time


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def best_of(rounds, *works):
    """Each one's shortest time. They take turns, so that a slow spell hits them all."""
    return [
        min(x)
        for x in zip(*([seconds(work) for work in works] for _ in range(rounds)), strict=True)
    ]


# A child's peak memory starts at its parent's, so a small process stands between.
WATCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def command(*arguments):
    """The seconds and the peak resident gigabytes of a seqpress command."""
    line = [
        sys.executable,
        "-c",
        WATCH,
        sys.executable,
        "-m",
        "seqpress",
        *map(os.fspath, arguments),
        "--quiet",
    ]
    elapsed, kilobytes = map(
        float, subprocess.run(line, check=True, stdout=subprocess.PIPE).stdout.split()
    )
    return elapsed, kilobytes * 1024 / 1e9


def heading(*names):
    print("\n| " + " | ".join(names) + " |\n" + "|---" * len(names) + "|")


def row(*cells):
    print(
        "| " + " | ".join(f"{x:.3g}" if isinstance(x, float) else str(x) for x in cells) + " |",
        flush=True,
    )
