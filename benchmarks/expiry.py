"""Caches with room whose copies expire, beside two baselines; and `forefetch` beside `gdsf` at every size."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.timing import argument_parser, print_table
from forefetch.cache.settings import Origin, PolicySettings, capacity_of
from forefetch.cache.simulator.replay import Score
from forefetch.cache.simulator.sweep import Run, Sweep, specs_of
from forefetch.predict.training_data import TrainingPart
from forefetch.traffic.prepare import prepare
from forefetch.traffic.split import Split, split

LOGS = (
    *("nasa-1995-08.log.gz", "blog-2016.log.gz", "facades-2009.log.gz", "semicomplete-2015.log.gz"),
    *("journals-2013.log.gz", "news-2017.csv.gz", "campus-2014.csv.gz", "shop-2019.log.gz"),
    "merch-2021.csv.gz",
)
LATENCIES = {"merch-2021.csv.gz": "500ms"}
ROOM = 10**12
LIFETIMES = {"10m": 600, "1m": 60}
BUDGETS = ("5%", "10%", "20%", "30%", "50%", "100%")
BUDGETED = ("refresh-ahead", "warmer", "forefetch")
STALE_WINDOWS = (1, 10, None)  # in lifetimes; None is tuned
SIZES = ("0.01%", "0.1%", "0.3%", "1%", "3%", "10%", "30%", "100%")


def runs_to_score(experiment: Sweep) -> dict[tuple[object, ...], Run]:
    specs = {spec.name: spec for spec in specs_of(None, None, expiring=True)}
    runs: dict[tuple[object, ...], Run] = {}
    for name, seconds in LIFETIMES.items():
        origin = Origin(lifetime=seconds)
        runs[name, "gdsf"] = Run(specs["gdsf"], ROOM, None, origin)
        for policy in BUDGETED:
            for budget in BUDGETS:
                runs[name, policy, budget] = Run(
                    specs[policy], ROOM, PolicySettings(max_extra=budget), origin
                )
        for window in STALE_WINDOWS:
            stale = Origin(lifetime=seconds, stale_window=window and window * seconds)
            runs[name, "stale", window] = Run(specs["stale-while-revalidate"], ROOM, None, stale)
    for size in SIZES:
        for policy in ("gdsf", "forefetch"):
            runs[size, policy] = Run(specs[policy], capacity_of(size, experiment.trace.distinct_bytes))
    return runs


def sweep_of(name: str, parts: Split) -> Sweep:
    return Sweep(parts, TrainingPart(parts.train), PolicySettings(), Origin(LATENCIES.get(name)), None)


def runs_at_equal_cost(scores: dict[tuple[object, ...], Score]) -> dict[tuple[object, ...], Run]:
    """`forefetch` with the budget that `refresh-ahead` really spent, which can be more than it was given."""
    (spec,), runs = specs_of("forefetch", None), dict[tuple[object, ...], Run]()
    for name, seconds in LIFETIMES.items():
        spent = scores[name, "refresh-ahead", "30%"].origin_requests / scores[name, "gdsf"].origin_requests
        settings = PolicySettings(max_extra=max(0.0, spent - 1))
        runs[name, "equal cost"] = Run(spec, ROOM, settings, Origin(lifetime=seconds))
    return runs


def scored(path: Path) -> dict[tuple[object, ...], Score]:
    experiment = sweep_of(path.name, split(prepare(path)))

    def score(runs: dict[tuple[object, ...], Run]) -> dict[tuple[object, ...], Score]:
        return dict(zip(runs, experiment.score(list(runs.values())), strict=True))

    scores = score(runs_to_score(experiment))
    return scores | score(runs_at_equal_cost(scores))


def against(plain: Score, score: Score) -> str:
    return f"{score.misses / plain.misses:.3f} at {score.origin_requests / plain.origin_requests:.2f}"


def curves(log: str, scores: dict[tuple[object, ...], Score], lifetime: str) -> Iterator[tuple[str, ...]]:
    plain = scores[lifetime, "gdsf"]
    for policy in BUDGETED:
        yield log, policy, *(against(plain, scores[lifetime, policy, budget]) for budget in BUDGETS)


def rival_row(log: str, scores: dict[tuple[object, ...], Score]) -> tuple[str, ...]:
    cells = (
        against(scores[lifetime, "refresh-ahead", "30%"], scores[lifetime, *ours])
        for lifetime in LIFETIMES
        for ours in (("forefetch", "30%"), ("equal cost",))
    )
    return log, *cells


def stale_row(log: str, scores: dict[tuple[object, ...], Score], lifetime: str) -> tuple[str, ...]:
    plain, windows = scores[lifetime, "gdsf"], [scores[lifetime, "stale", window] for window in STALE_WINDOWS]
    cells = (
        f"{against(plain, score)}, {score.stale_answers / score.requests:.0%} stale" for score in windows
    )
    return log, lifetime, f"{plain.hit_rate:.3f}", *cells, windows[-1].tuning.split("to ")[-1]


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--log", action="append", help="by default, all that have times")
    options = parser.parse_args()
    logs = {name.split("-")[0]: scored(options.data / "logs" / name) for name in options.log or LOGS}
    for lifetime in LIFETIMES:
        title = f"Lifetime {lifetime}: misses at origin requests, as ratios to a plain cache, by --max-extra"
        rows = [row for log, scores in logs.items() for row in curves(log, scores, lifetime)]
        print_table(title, ["log", "policy", *BUDGETS], rows)
    title = "Misses at origin requests of forefetch, as ratios to refresh-ahead with a budget of 30%"
    headings = [f"{name}, {budget}" for name in LIFETIMES for budget in ("30%", "what the rival spent")]
    print_table(title, ["log", *headings], [rival_row(log, scores) for log, scores in logs.items()])
    headings = ["log", "lifetime", "plain hit rate", "window of 1 lifetime", "of 10", "tuned", "tuned window"]
    rows = [stale_row(log, scores, lifetime) for log, scores in logs.items() for lifetime in LIFETIMES]
    print_table("stale-while-revalidate, with the share of all answers that were stale", headings, rows)
    leads = [
        (
            log,
            *(f"{scores[size, 'forefetch'].hit_rate - scores[size, 'gdsf'].hit_rate:+.4f}" for size in SIZES),
        )
        for log, scores in logs.items()
    ]
    print_table("Hit rate of forefetch less that of gdsf, with no expiry", ["log", *SIZES], leads)


if __name__ == "__main__":
    main()
