"""What each part of the `forefetch` policy is worth: the policy with that part switched off, over all logs.

Each variant is a copy of the source with a line replaced, run in a process of its own. The forecasts are
made once, and only the policy is replayed.
"""

import json
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import fmean, geometric_mean
from typing import NamedTuple

import forefetch
from benchmarks.expiry import LIFETIMES, LOGS, ROOM, sweep_of
from benchmarks.timing import argument_parser, print_table
from forefetch.cache.core.runner import Runner
from forefetch.cache.policies.registry import SIMULATED
from forefetch.cache.settings import Origin, PolicySettings, capacity_of
from forefetch.cache.simulator.replay import Replay, chunks
from forefetch.cache.simulator.sweep import DEFAULT_SIZES, specs_of
from forefetch.traffic.prepare import prepare
from forefetch.traffic.split import split

PACKAGE = Path(forefetch.__file__).parent
POLICY = "cache/policies/forefetch"

# For each part: a file of the policy, a piece of its text, and what stands there with the part off.
PARTS = {
    "prefetches": ("policy", "if not fresh and (", "if False and ("),
    "refreshes": ("policy", "if expiry.safe and", "if False and"),
    "price of extra requests": ("budget", "budget.extra_price + size", "size"),
    "price of bytes": ("budget", " + size * budget.byte_price", ""),
    "sure guesses": ("budget", "sure = is_sure(budget, in_time)", "sure = False"),
    "least gain where guesses are sure": ("budget", ", least_gain)", ", 0.0)"),
    "back-off": ("budget", "budget.throttle = accuracy *", "budget.throttle = 1.0 + 0 *"),
    "waiting for a better guess": ("policy", "urgency = 1 - can_wait", "urgency = 1 - 0"),
    "not waiting for what comes too soon": ("policy", "cache.entry_stats[guess.entry].late_rate", "0"),
    "a stale guess's own rate": ("policy", "* STALE_OTHERS", "* 0"),
    "fewer refreshes of what guesses cover": ("budget", "cache.entry_stats[entry].coverage", "0"),
    "guesses count towards a refresh": ("policy", "announced = min(1.0,", "announced = min(0.0,"),
    "no margin for quiet copies": ("policy", "others < QUIET_RATE", "False"),
    "rate by share of the site": ("estimates", "(by_share +", "(_recent_rate(cache, entry, now) +"),
    "rate over the last lifetimes": ("estimates", "+ _recent_rate(cache, entry, now))", "+ by_share)"),
    "correction by trials": ("estimates", "PRIOR_REQUESTS = 2.0", "PRIOR_REQUESTS = 1e12"),
    "classes by idle time": ("estimates", "if stats.repeated else", "if False else"),
    "learned mixture of spans": ("estimates", "+= MIXTURE_LEARNING_RATE", "+= 0"),
    "forecasts in eviction": ("estimates", "+ FORECAST_SHARE", "+ 0"),
    "less room for what guesses cover": ("estimates", "- COVERAGE_DISCOUNT", "- 0"),
    "clear margin for coverage": ("policy", "CLEAR_MARGIN = 0.15", "CLEAR_MARGIN = 0.0"),
    "cost of what a prefetch evicts": ("eviction", "min(1.0, OTHER_REQUESTS", "min(1.0, 0"),
    "ageing of keys": ("policy", "    rekey_next(cache)\n", ""),
    "fallback to `gdsf`": ("plain_cache", "if not cache.plain_totals.floor:", "if True:"),
}


class Outcome(NamedTuple):
    """One replay beside the same cache under `gdsf`."""

    log: str
    expiring: bool
    misses: float  # as a ratio
    origin_requests: float  # as a ratio
    lead: float  # in hit rate


def record(log: Path, folder: Path, inside_training: bool) -> None:
    traffic = prepare(log)
    experiment = sweep_of(log.name, split(traffic, 0.56, 0.24) if inside_training else split(traffic))
    trace, feed = experiment.trace, experiment.feed(*specs_of("forefetch", None))
    batches = [
        (rows, feed.predictions(rows, *feed.forecast(rows)))
        for rows in chunks(trace.warm_up, len(trace.entry))
    ]
    (folder / f"{log.name.split('-')[0]}.pickle").write_bytes(pickle.dumps((trace, batches)))


def replay(recording: Path) -> list[Outcome]:
    trace, batches = pickle.loads(recording.read_bytes())
    caches = [(ROOM, Origin(lifetime=seconds)) for seconds in LIFETIMES.values()]
    caches += [(capacity_of(size, trace.distinct_bytes), Origin()) for size in DEFAULT_SIZES]
    outcomes = []
    for capacity, origin in caches:
        replays = [
            Replay(Runner(SIMULATED[name], capacity, PolicySettings(), len(trace.sizes)), trace, origin)
            for name in ("forefetch", "gdsf")
        ]
        for one in replays:
            one.warm()
        for rows, predictions in batches:
            replays[0].test(rows, predictions)
        ours, plain = replays[0].score(), replays[1].finish()
        ratios = ours.misses / plain.misses, ours.origin_requests / plain.origin_requests
        outcomes.append(Outcome(recording.stem, capacity == ROOM, *ratios, ours.hit_rate - plain.hit_rate))
    return outcomes


def without(part: str, package: Path) -> tuple[Path, str]:
    """The file of the package that holds the part, and its text with the part switched off."""
    name, on, off = PARTS[part]
    path = package / POLICY / f"{name}.py"
    if (text := path.read_text()).count(on) != 1:
        raise ValueError(f"{path} no longer has {on!r} exactly once, so {part!r} cannot be switched off.")
    return path, text.replace(on, off)


def outcomes_without(part: str | None, folder: Path) -> list[Outcome]:
    package = shutil.copytree(PACKAGE, folder / "source" / "forefetch", dirs_exist_ok=True)
    if part:
        path, text = without(part, package)
        path.write_text(text)
    paths = os.pathsep.join([str(package.parent), str(Path(__file__).parents[1])])
    settings = {"PYTHONPATH": paths, "NUMBA_CACHE_DIR": str(folder), "PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, "-m", "benchmarks.ablation", "--data", str(folder), "--replay"]
    output = subprocess.run(command, env=os.environ | settings, stdout=subprocess.PIPE, check=True).stdout
    return [Outcome(*row) for row in json.loads(output)]


def summary(outcomes: list[Outcome], whole: list[Outcome]) -> list[str]:
    cells = []
    for expiring in (True, False):
        pairs = [pair for pair in zip(outcomes, whole, strict=True) if pair[0].expiring == expiring]
        misses = geometric_mean(one.misses for one, _ in pairs)
        rise, log = max((one.misses / other.misses - 1, one.log) for one, other in pairs)
        cells.append(f"{misses:.3f} at {fmean(one.origin_requests for one, _ in pairs):.2f}")
        cells.append(f"{rise:+.1%} {log}" if rise >= 0.0005 else "")
    return [*cells, f"{min(one.lead for one in outcomes if not one.expiring):+.4f}"]


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--part", action="append", choices=PARTS, help="by default, all")
    parser.add_argument("--inside-training", action="store_true", help="score the end of each training part")
    parser.add_argument("--replay", action="store_true", help="only replay the recordings in --data")
    options = parser.parse_args()
    if options.replay:
        print(json.dumps([one for path in sorted(options.data.glob("*.pickle")) for one in replay(path)]))
        return
    with tempfile.TemporaryDirectory() as scratch:
        for name in LOGS:
            record(options.data / "logs" / name, Path(scratch), options.inside_training)
        whole = outcomes_without(None, Path(scratch))
        rows = [["nothing", *summary(whole, whole)]]
        for part in options.part or PARTS:
            rows.append([part, *summary(outcomes_without(part, Path(scratch)), whole)])
    headings = ["without", "copies that expire", "worst rise", "small caches", "worst rise", "least lead"]
    print_table("Misses at origin requests, as ratios to gdsf, with each part switched off", headings, rows)


if __name__ == "__main__":
    main()
