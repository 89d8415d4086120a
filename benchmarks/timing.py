"""Timing rivals in interleaved rounds, and printing the medians as Markdown."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

FOREFETCH = [sys.executable, "-m", "forefetch"]

Job = Sequence[object] | Callable[[], object]

# A child inherits its parent's peak memory, so a small process stands between us and the command.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
child = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, 2, 1)])
_, status, usage = os.wait4(child, 0)
print(time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
sys.exit(status != 0)
"""


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_bytes: int | None  # None for a call, which shares this process's memory

    @property
    def peak(self) -> str:
        return "" if self.peak_bytes is None else f"{self.peak_bytes / 1e6:,.0f} MB"


def time_once(job: Job) -> Timing:
    """Time a Python call, or a command as a whole process."""
    if callable(job):
        start = time.perf_counter()
        job()
        return Timing(time.perf_counter() - start, None)
    with tempfile.TemporaryFile("w+", errors="replace") as messages:
        launch = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, job)]
        done = subprocess.run(launch, stdout=subprocess.PIPE, stderr=messages, check=False)
        if done.returncode:
            messages.seek(0)
            raise RuntimeError(f"{job} failed:\n{messages.read()[-2000:]}")
    seconds, peak = done.stdout.split()
    return Timing(float(seconds), int(peak))


def measure(jobs: Mapping[str, Job], rounds: int = 3, warm_up: bool = False) -> dict[str, Timing]:
    """Each job's median time and largest peak memory; the jobs take turns, so that drift hits all alike."""
    runs = [{name: time_once(job) for name, job in jobs.items()} for _ in range(rounds + warm_up)][warm_up:]
    return {
        name: Timing(
            statistics.median(run[name].seconds for run in runs),
            max(run[name].peak_bytes or 0 for run in runs) or None,
        )
        for name in jobs
    }


def print_table(title: str, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n### {title}\n")
    for row in (headings, ["---"] * len(headings), *rows):
        print("|", " | ".join(map(str, row)), "|", flush=True)


def print_timings(title: str, timings: Mapping[str, Timing]) -> None:
    """A row for each job, with its time as a multiple of the first job's."""
    first, ours = next(iter(timings.items()))
    rows = [
        (name, f"{timing.seconds:.3f}", f"{timing.seconds / ours.seconds:.2f}x", timing.peak)
        for name, timing in timings.items()
    ]
    print_table(title, ["job", "seconds", f"time against {first}", "peak memory"], rows)


def argument_parser(description: str | None, needs_data: bool = True) -> argparse.ArgumentParser:
    """The options that every benchmark takes: --data and --rounds."""
    parser = argparse.ArgumentParser(description=description)
    data = os.environ.get("FOREFETCH_DATA")
    required = needs_data and not data
    parser.add_argument("--data", type=Path, default=data, required=required, help="folder that holds logs/")
    parser.add_argument("--rounds", type=int, default=3)
    return parser
