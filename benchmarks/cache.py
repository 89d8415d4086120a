"""Cache policies: hit rates beside libcachesim's online policies, and the speed of the replay."""

import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import cycle
from pathlib import Path

import libcachesim
import numpy as np
import polars as pl

from benchmarks.big_log import copies
from benchmarks.timing import FOREFETCH, argument_parser, measure, print_table, print_timings
from forefetch.cache.live import LiveCache
from forefetch.cache.settings import Origin, PolicySettings, capacity_of
from forefetch.cache.simulator.simulation import Grid
from forefetch.cache.simulator.sweep import Run, Sweep, specs_of
from forefetch.cache.simulator.trace import Trace
from forefetch.predict.training_data import TrainingPart
from forefetch.traffic.prepare import prepare
from forefetch.traffic.split import Split, split

NASA = "logs/nasa-1995-08.log.gz"
OTHER_LOGS = ("blog-2016", "facades-2009", "semicomplete-2015")
SIZES = ("0.1%", "0.5%", "1%", "2%", "5%", "10%", "20%")
SAME_POLICY = {"lru": "LRU", "gdsf": "GDSF", "sieve": "Sieve", "s3-fifo": "S3FIFO"}
PEERS = (
    *("ARC", "Cacheus", "Clock", "Clock2QPlus", "ClockPro", "FIFO", "FlashProb", "GDSF", "GLCache"),
    *("Hyperbolic", "LFU", "LFUDA", "LHD", "LIRS", "LRB", "LRU", "LRUK", "LRUProb", "LeCaR", "MQ", "Random"),
    *("S3FIFO", "SLRU", "Sieve", "Size", "ThreeLCache", "TwoQ", "WTinyLFU"),
)

# Some peers crash or never finish on some sizes, so each runs in a process of its own.
_PEER = """
import sys, libcachesim
name, path, warm_up, *capacities = sys.argv[1:]
for capacity in capacities:
    cache = getattr(libcachesim, name)(int(capacity), hashpower=16)
    def replay(**rows):
        reader = libcachesim.TraceReader(path, libcachesim.TraceType.ORACLE_GENERAL_TRACE)
        return cache.process_trace(reader, **rows)
    replay(max_req=int(warm_up))
    print("hit rate", capacity, 1 - replay(start_req=int(warm_up))[0], flush=True)
"""


def peer_hit_rates(
    name: str, path: Path, warm_up: int, capacities: list[int], limit: float
) -> dict[int, float]:
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        command = [sys.executable, "-c", _PEER, name, path, str(warm_up), *map(str, capacities[::-1])]
        with suppress(subprocess.TimeoutExpired):
            subprocess.run(command, stdout=output, stderr=subprocess.DEVNULL, timeout=limit, check=False)
        output.seek(0)
        rows = [line.split()[2:] for line in output if line.startswith("hit rate")]
    return {int(capacity): float(rate) for capacity, rate in rows}


def our_runs(parts: Split, training: TrainingPart, sizes: tuple[str, ...]) -> pl.DataFrame:
    def runs(policy: str | None, settings: PolicySettings) -> pl.DataFrame:
        sweep = Sweep(parts, training, settings, Origin(), None)
        return Grid(sweep, specs_of(policy, None, sweep.expiring), sizes).run().runs

    on_demand = runs("forefetch", PolicySettings(prefetch=False))
    named = on_demand.with_columns(policy=pl.lit("forefetch, prefetch off"))
    return pl.concat([runs(None, PolicySettings()), named])


def print_by_size(title: str, runs: pl.DataFrame, figure: str, form: str) -> None:
    table = runs.pivot("cache_size", index="policy", values=figure)
    print_table(
        title, table.columns, [(name, *(format(x, form) for x in row)) for name, *row in table.rows()]
    )


def print_details(title: str, runs: pl.DataFrame) -> None:
    gdsf = runs.filter(policy="gdsf").row(0, named=True)
    headings = [
        "policy",
        "hit rate",
        "misses / gdsf",
        "byte hit rate",
        "origin requests",
        "origin bytes / gdsf",
    ]
    rows = [
        (
            run["policy"],
            f"{run['hit_rate']:.4f}",
            f"{run['misses'] / gdsf['misses']:.3f}",
            f"{run['byte_hit_rate']:.4f}",
            f"{run['origin_requests']:,}",
            f"{run['origin_bytes'] / gdsf['origin_bytes']:.3f}",
            " / ".join(f"{run[f'prefetches_{fate}']:,}" for fate in ("used", "late", "wasted")),
            f"{run['mean_wait'] * 1000:.1f}",
        )
        for run in runs.to_dicts()
    ]
    print_table(title, [*headings, "used / late / wasted", "mean wait, ms"], rows)


def print_peers(parts: Split, scratch: Path, limit: float) -> None:
    trace = Trace.of(parts, Origin())
    trace.write_oracle_general(path := scratch / "nasa.oracleGeneral")
    capacities = [capacity_of(size, trace.distinct_bytes) for size in SIZES]
    rates = {name: peer_hit_rates(name, path, trace.warm_up, capacities, limit) for name in PEERS}
    rows = [
        (name, *(f"{found[capacity]:.4f}" if capacity in found else "" for capacity in capacities))
        for name, found in rates.items()
    ]
    title = f"Hit rates of libcachesim's online policies (empty: it crashed, or took over {limit:g} s in all)"
    print_table(title, ["policy", *SIZES], rows)


def quality(data: Path, scratch: Path, peer_limit: float) -> None:
    parts = split(prepare(data / NASA, keep_bots=True), 100_000, 25_000)
    runs = our_runs(parts, TrainingPart(parts.train), SIZES)
    print_details("NASA reference split, cache of 1%", runs.filter(cache_size="1%"))
    print_by_size("NASA reference split, hit rates", runs, "hit_rate", ".4f")
    print_by_size("NASA reference split, origin requests", runs, "origin_requests", ",")
    print_by_size("NASA reference split, origin bytes", runs, "origin_bytes", ",")
    print_peers(parts, scratch, peer_limit)
    later = split(prepare(data / NASA, keep_bots=True), 125_000)
    runs = our_runs(later, TrainingPart(later.train), ("1%",))
    print_details("NASA after the reference split, cache of 1%", runs)
    for name in OTHER_LOGS:
        parts = split(prepare(data / "logs" / f"{name}.log.gz"))
        runs = our_runs(parts, TrainingPart(parts.train), ("0.1%", "1%", "5%", "20%"))
        print_by_size(f"{name}, split 80 to 20, hit rates", runs, "hit_rate", ".4f")


def replay_all(experiment: Sweep, policy: str, capacity: int) -> None:
    experiment.score([Run(spec, capacity) for spec in specs_of(policy, None)])


def peer_replay(name: str, path: Path, capacity: int, objects: int) -> None:
    reader = libcachesim.TraceReader(str(path), libcachesim.TraceType.ORACLE_GENERAL_TRACE)
    getattr(libcachesim, name)(capacity, hashpower=max(16, objects.bit_length())).process_trace(reader)


def replay_speeds(site: str, experiment: Sweep, scratch: Path, rounds: int) -> Iterator[tuple[str, ...]]:
    trace = experiment.trace
    trace.write_oracle_general(path := scratch / "large.oracleGeneral")
    capacity = capacity_of("1%", trace.distinct_bytes)
    for ours, theirs in SAME_POLICY.items():
        jobs = {
            "ours": partial(replay_all, experiment, ours, capacity),
            "theirs": partial(peer_replay, theirs, path, capacity, len(trace.sizes)),
        }
        mine, peer = (timing.seconds for timing in measure(jobs, rounds, warm_up=True).values())
        millions = len(trace.entry) / 1e6
        yield site, ours, f"{millions / mine:.1f}", f"{millions / peer:.1f}", f"{peer / mine:.2f}x"


def forefetch_speed(site: str, experiment: Sweep, rounds: int) -> tuple[str, ...]:
    """Forecasts, the safety judge and the policy over the test part, as `simulate` runs them."""
    (spec,) = specs_of("forefetch", None)
    trace, taken = experiment.trace, []
    for _ in range(rounds):
        feed = experiment.feed(spec)
        replay = experiment.warmed(Run(spec, capacity_of("1%", trace.distinct_bytes)))
        with ThreadPoolExecutor(1) as pool:
            start = np.array([time.perf_counter(), time.process_time()])
            experiment.follow(feed, [replay], pool)
            taken.append([time.perf_counter(), time.process_time()] - start)
    return site, *(f"{(len(trace.entry) - trace.warm_up) / seconds:,.0f}" for seconds in np.median(taken, 0))


def large_sites(data: Path, lines: int) -> Iterator[pl.DataFrame]:
    """Shifted copies of the NASA log: with its own URLs, with new sections, and spread over many sections."""
    table = pl.concat(copies(data / NASA, lines))
    bare = pl.col("url").str.replace(r"^/s\d+", "")
    yield table.with_columns(url=bare)
    yield table
    yield table.with_columns(url=pl.format("/s{}{}", pl.col("client").hash() % 12_000, bare))


def speed(data: Path, scratch: Path, lines: int, rounds: int) -> None:
    replays, together = [], []
    for table in large_sites(data, lines):
        parts = split(prepare(table, keep_bots=True), 0.9)
        experiment = Sweep(parts, TrainingPart(parts.train), PolicySettings(), Origin(), None)
        site = f"{len(experiment.trace.entry):,} requests, {len(experiment.trace.sizes):,} URLs"
        replays += replay_speeds(site, experiment, scratch, rounds)
        together.append(forefetch_speed(site, experiment, rounds))
    headings = ["trace", "policy", "forefetch, M requests/s", "libcachesim, M requests/s", "ratio"]
    print_table("Replay with scoring, cache of 1%, one thread", headings, replays)
    print_table("`blend` and `forefetch` together", ["trace", "requests/s", "per CPU second"], together)


def live_calls(policy: str) -> tuple[str, ...]:
    cache, keys = LiveCache[int](policy, 1_000_000), iter(range(10**9))
    insert = timeit.timeit(lambda: cache.insert(next(keys) % 20_000, 100), number=40_000) / 40_000
    stored = cycle([key for key in range(20_000) if key in cache])
    hit = timeit.timeit(lambda: cache.hit(next(stored)), number=200_000) / 200_000
    return policy, f"{hit * 1e6:.2f}", f"{insert * 1e6:.1f}"


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--only", choices=["quality", "speed"])
    parser.add_argument("--lines", type=int, default=1_000_000, help="of each large log")
    parser.add_argument(
        "--peer-limit", type=float, default=3, help="seconds for each of libcachesim's policies"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.only != "speed":
            quality(options.data, Path(scratch), options.peer_limit)
        if options.only != "quality":
            speed(options.data, Path(scratch), options.lines, options.rounds)
            calls = map(live_calls, ("lru", "gdsf", "forefetch"))
            print_table("Live calls", ["policy", "hit, µs", "insert, µs"], calls)
            command = [*FOREFETCH, "simulate", options.data / NASA]
            jobs = {
                "gdsf at 1%": [*command, "--policy", "gdsf", "--cache-size", "1%"],
                "the default": command,
            }
            print_timings("`simulate` on the NASA log", measure(jobs, options.rounds, warm_up=True))


if __name__ == "__main__":
    main()
