"""Predictors and cache policies, trained on the start of the replayed requests and tried on the rest."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from forefetch.cache.core.runner import Runner
from forefetch.cache.policies.registry import SIMULATED
from forefetch.cache.settings import MAX_CAPACITY, Origin, PolicySettings, capacity_of
from forefetch.cache.simulator.replay import Replay, Score
from forefetch.cache.simulator.simulation import Grid, Simulation
from forefetch.cache.simulator.sweep import Run, Sweep, specs_of
from forefetch.cache.simulator.trace import Trace
from forefetch.errors import ForefetchError
from forefetch.predict.evaluation import Evaluation, score
from forefetch.predict.training_data import TrainingPart
from forefetch.report.programs import AWAITED
from forefetch.traffic.cache_statuses import Served
from forefetch.traffic.dataset import Traffic
from forefetch.traffic.safety.settings import SafetyRules
from forefetch.traffic.split import split

LEAST_REQUESTS = 1000
_MOST_SCORED = 5000  # requests, unless all predictors are compared
CASE_LENGTHS = tuple(f"cb{length}" for length in range(1, 6))
STRATEGIES = ("popular", "markov", "longest-match", "most-confident", "blend")
PLAIN_POLICIES = ("lru", "gd-size", "gdsf")
POLICIES = (*PLAIN_POLICIES, "predictive-gdsf", "predictive-gdsf-prefetch", "forefetch", "unlimited")
HEADLINE_SIZE = "1%"
_FEW_POLICIES = ("gdsf", "forefetch")
EXPIRY_POLICIES = ("gdsf", "warmer", "forefetch")
_EXPIRY_RIVALS: tuple[str, ...] = (
    "refresh-ahead",
    "stale-while-revalidate",
)  # slow to tune, so tried at one lifetime
HEADLINE_LIFETIME = 600.0
_USUAL_LIFETIMES: tuple[float, ...] = (60.0, HEADLINE_LIFETIME, 3600.0)
_LONGER_LIFETIMES = (*_USUAL_LIFETIMES[1:], 86400.0)
_STALE_WINDOWS = (HEADLINE_LIFETIME, 3600.0, 86400.0)
NOTABLE_GAIN = 0.01  # of requests
_FEW_SIZES, _ALL_SIZES = ("0.1%", HEADLINE_SIZE, "10%"), ("0.1%", "0.3%", HEADLINE_SIZE, "3%", "10%")


@dataclass(frozen=True)
class Trials:
    requests: int
    """How many were replayed, with the training part."""
    full: bool = False
    """Whether all predictors and policies were tried, and not only those that the advice rests on."""
    evaluation: Evaluation | None = None
    simulation: Simulation | None = None
    optimistic_hit_rate: float | None = None
    """Of `forefetch` at the headline size, if prefetches did arrive within the second of their trigger."""
    expiry: pl.DataFrame | None = None
    """Runs of a cache with room for everything, by `lifetime` in seconds; null for those of the log."""
    longer: dict[str, Any] | None = None
    """Where the log shows lifetimes: the plain cache if pages had a longer `lifetime` than `before`."""
    stale: dict[str, Any] | None = None
    """Stale-while-revalidate at the shortest `window` at which it beats prefetching, if there is one."""
    optimistic_page_hit_rate: float | None = None
    """For programs: of `forefetch` in `expiry`, if prefetches did arrive within their trigger's second."""
    no_evaluation: str | None = None
    """Why `evaluation` is missing, as a sentence."""
    no_simulation: str | None = None
    weights: tuple[float, ...] = field(default=(), repr=False)
    """Those of `blend`, as fitted on the training part."""

    def run(self, policy: str, cache_size: str = HEADLINE_SIZE) -> dict[str, Any]:
        """One row of the simulation."""
        assert self.simulation is not None
        chosen = (pl.col("policy") == policy) & (pl.col("cache_size") == cache_size)
        return self.simulation.runs.row(by_predicate=chosen, named=True)

    def expiry_run(self, policy: str) -> dict[str, Any]:
        """One row of `expiry`: at the logged lifetimes, or else at the headline one."""
        assert self.expiry is not None
        headline = pl.col("lifetime").fill_null(HEADLINE_LIFETIME) == HEADLINE_LIFETIME
        return self.expiry.row(by_predicate=headline & (pl.col("policy") == policy), named=True)

    def best_plain_run(self, cache_size: str = HEADLINE_SIZE) -> dict[str, Any]:
        tried = PLAIN_POLICIES if self.full else ("gdsf",)
        return max((self.run(name, cache_size) for name in tried), key=lambda run: run["hit_rate"])


class _SweepWithPrograms(Sweep):
    """In its scores, all that a player, an app or a package manager asks for counts as a page."""

    @cached_property
    def trace(self) -> Trace:
        trace = Trace.of(self.parts, self.origin)
        awaited = np.zeros(len(trace.sizes), np.bool_)
        for part in (self.parts.train, self.parts.test):
            awaited[part.requests.filter(AWAITED)["object"].to_numpy()] = True
        return replace(trace, is_page=awaited)


def run_trials(traffic: Traffic, sampled: bool, safety: SafetyRules, full: bool, programs: bool) -> Trials:
    """Fit `blend` once, and try it and the caches that use it; with `full`, beside all their rivals."""
    trials = Trials(traffic.requests.height, full)
    if trials.requests < LEAST_REQUESTS:
        too_few = (
            f"A fair trial takes {LEAST_REQUESTS:,} requests, and this log has {trials.requests:,} to use."
        )
        return replace(trials, no_evaluation=too_few, no_simulation=too_few)
    try:
        parts = split(traffic)
    except ForefetchError as error:  # a clickstream whose last visit is most of it
        return replace(trials, no_evaluation=str(error), no_simulation=str(error))
    training = TrainingPart(parts.train)
    # Fitting alters the counts for a while, so it ends before threads share them.
    trials = replace(trials, weights=training.reranker.stored())
    with ThreadPoolExecutor(1) as beside:
        if full:
            scoring = beside.submit(score, parts, training, CASE_LENGTHS + STRATEGIES)
        else:
            scoring = beside.submit(
                score, replace(parts, test=parts.test.rows(0, _MOST_SCORED)), training, ["blend"]
            )
        if (traffic.requests["bytes"] > 0).any():
            sweep = _SweepWithPrograms if programs else Sweep
            trials = _with_caches(trials, sweep(parts, training, PolicySettings(), Origin(), safety), sampled)
        else:
            missing = "response sizes" if traffic.timed else "times or sizes"
            trials = replace(trials, no_simulation=f"The log has no {missing}, so no cache can be replayed.")
    try:
        return replace(trials, evaluation=scoring.result())
    except ForefetchError as error:
        return replace(trials, no_evaluation=str(error))


def _with_caches(trials: Trials, experiment: Sweep, sampled: bool) -> Trials:
    """The trials with their cache runs, which are scored together to share one pass of forecasts."""
    if trials.full:
        grid = Grid(experiment, specs_of(POLICIES, None), _FEW_SIZES if sampled else _ALL_SIZES)
        lifetimes, rivals = _USUAL_LIFETIMES, _EXPIRY_RIVALS
    else:
        grid = Grid(experiment, specs_of(_FEW_POLICIES, None), [HEADLINE_SIZE])
        lifetimes, rivals = (HEADLINE_LIFETIME,), ()
    expiring = [
        Run(spec, MAX_CAPACITY, origin=Origin(lifetime=lifetime))
        for lifetime in ([None] if experiment.expiring else lifetimes)
        for spec in specs_of(EXPIRY_POLICIES + rivals * (lifetime in (None, HEADLINE_LIFETIME)), None)
    ]
    usual = Origin(lifetime=None if experiment.expiring else HEADLINE_LIFETIME)
    optimistic, stale = _optimistic_runs(experiment, usual), _stale_runs(experiment, usual)
    scores = iter(experiment.score([*grid.runs, *expiring, *stale, *optimistic]))
    simulation = grid.simulation([next(scores) for _ in grid.runs])
    rows = [
        {"lifetime": run.origin and run.origin.lifetime, "policy": run.spec.name} | asdict(next(scores))
        for run in expiring
    ]
    by_window = {window: next(scores) for window, _ in zip(_STALE_WINDOWS, stale, strict=False)}
    small, roomy = next(scores, None), next(scores, None)
    trials = replace(
        trials,
        simulation=simulation,
        expiry=pl.DataFrame(rows, schema_overrides={"lifetime": pl.Float64}),
        longer=_with_longer_lifetime(experiment),
        optimistic_hit_rate=small.hit_rate if small else None,
        optimistic_page_hit_rate=roomy.page_hit_rate if roomy else None,
    )
    return replace(trials, stale=_better_stale(trials, by_window))


def _stale_runs(experiment: Sweep, origin: Origin) -> list[Run]:
    """A run for each window, unless the log shows that its cache gives stale answers already."""
    served = experiment.parts.test.cache_statuses["served"]
    if (served == Served.STALE.value).sum() > NOTABLE_GAIN * len(served):
        return []
    (spec,) = specs_of("stale-while-revalidate", None)
    return [Run(spec, MAX_CAPACITY, origin=replace(origin, stale_window=each)) for each in _STALE_WINDOWS]


def _better_stale(trials: Trials, by_window: dict[float, Score]) -> dict[str, Any] | None:
    enough = max(trials.expiry_run(policy)["page_hit_rate"] for policy in EXPIRY_POLICIES) + NOTABLE_GAIN
    better = (window for window, score in by_window.items() if score.page_hit_rate >= enough)
    return next(({"window": window} | asdict(by_window[window]) for window in better), None)


def _with_longer_lifetime(experiment: Sweep) -> dict[str, Any] | None:
    """How a plain cache would do if pages were kept at least twice as long as most of them are now.

    Pages that the cache never keeps are left so, unless that is the usual case. None if the log shows no
    lifetimes, or they are long already.
    """
    trace = experiment.trace
    logged, tested = trace.logged_lifetimes, trace.entry[trace.warm_up :]
    if logged is None or trace.is_page is None or not trace.pages_among(tested):
        return None
    lifetimes, views = np.unique(logged[tested[trace.is_page[tested]]], return_counts=True)
    before = float(lifetimes[views.argmax()])
    longer = next((lifetime for lifetime in _LONGER_LIFETIMES if lifetime >= 2 * before), None)
    if longer is None:
        return None
    raised = np.where(trace.is_page & ((logged > 0) | (not before)), np.maximum(logged, longer), logged)
    runner = Runner(SIMULATED["gdsf"], MAX_CAPACITY, experiment.settings, len(trace.sizes))
    replay = Replay(runner, replace(trace, logged_lifetimes=raised), experiment.origin)
    replay.warm()
    return {"lifetime": longer, "before": before} | asdict(replay.finish())


def _optimistic_runs(experiment: Sweep, usual: Origin) -> list[Run]:
    """Upper bounds, if the log has only whole seconds: a small cache, and with programs a roomy one."""
    trace = experiment.trace
    times = trace.time[trace.warm_up :]
    if (times != np.floor(times)).any():
        return []
    capacity = capacity_of(HEADLINE_SIZE, trace.distinct_bytes)
    (spec,) = specs_of("forefetch", None)
    roomy = Run(spec, MAX_CAPACITY, origin=replace(usual, optimistic=True))
    return [Run(spec, capacity, origin=Origin(optimistic=True))] + [roomy] * isinstance(
        experiment, _SweepWithPrograms
    )
