"""Replaying the requests after training through cache policies."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass

import polars as pl

from forefetch.cache.settings import Origin, PolicySettings, SimulateOptions, capacity_of
from forefetch.cache.simulator.replay import Score
from forefetch.cache.simulator.sweep import Policies, PolicySpec, Run, Sizes, Sweep, sizes_of, specs_of
from forefetch.cache.simulator.trace import check_trace_output
from forefetch.calls import taking
from forefetch.errors import ForefetchError
from forefetch.logs.reading import LogInput
from forefetch.predict.custom import PlainPredictor
from forefetch.predict.training_data import TrainingPart
from forefetch.traffic.prepare import traffic_of
from forefetch.traffic.split import split


@dataclass(frozen=True)
class Simulation:
    """`runs` has a row for each cache size and policy, in the order given, counted over the test part:

    - `policy`, `cache_size` as it was given, `cache_bytes`; `unlimited` has the same score at every size;
    - `requests`, `misses`, `hit_rate`, `byte_hit_rate`, `page_hit_rate`; a late prefetch is a miss;
    - `origin_requests`, `origin_bytes`, with every prefetch;
    - `prefetches_used`, `prefetches_late`, `prefetches_wasted`, `wasted_bytes`;
    - `mean_wait`, `p95_wait`, in seconds;
    - `refreshes`, which are among the prefetches; `stale_answers`, which are among the hits;
    - `mean_stale_age`: the seconds since the copy expired, over the stale answers;
    - `tuning`: what a baseline for expiry chose on the training part, in words.
    """

    runs: pl.DataFrame
    warm_up_requests: int
    distinct_bytes: int
    """The summed size of the distinct objects in the test part: a cache of 100%."""
    logged_lifetimes: dict[float, float] | None = None
    """If learned from the log, the share of the test requests that has each; 0 s means not cacheable."""


@taking(SimulateOptions)
def simulate(log: LogInput, options: SimulateOptions) -> Simulation:
    """Warm each cache on the start of a log, and score it on what follows.

    `policies` may also hold objects with `hit`, `insert` and `evict`, and `predictor` may be an object with
    `fit` and `predict`.
    """
    # `SimulateOptions` names these three types in quotes, and `taking` finds them in this module.
    policies: Policies = options.policies
    cache_sizes: Sizes = options.cache_sizes
    predictor: str | PlainPredictor | None = options.predictor
    settings, origin = options.settings or PolicySettings(), options.origin or Origin()
    specs, sizes = specs_of(policies, predictor), sizes_of(cache_sizes)
    if options.export_trace is not None:
        check_trace_output(options.export_trace, log)
    parts = split(traffic_of(log, options), options.train, options.test)
    experiment = Sweep(parts, TrainingPart(parts.train), settings, origin, options.safety)
    if options.export_trace is not None:
        experiment.trace.write_oracle_general(options.export_trace)
    if policies is None:
        specs = specs_of(None, predictor, experiment.expiring)
    return Grid(experiment, specs, sizes).run()


class Grid:
    """The runs of each policy at each cache size, and their scores as a `Simulation`."""

    def __init__(self, experiment: Sweep, specs: Sequence[PolicySpec], sizes: Sequence[str]) -> None:
        if experiment.trace.sizes.max() == 1:
            _count_objects(sizes)
        self._experiment, self._specs = experiment, specs
        self._capacities = {size: capacity_of(size, experiment.trace.distinct_bytes) for size in sizes}
        runs = (self._run_of(spec, capacity) for capacity in self._capacities.values() for spec in specs)
        self.runs = list({_key(run): run for run in runs}.values())

    def run(self) -> Simulation:
        return self.simulation(self._experiment.score(self.runs))

    def simulation(self, scores: Sequence[Score]) -> Simulation:
        """From a score for each of `runs`."""
        trace, by_key = self._experiment.trace, dict(zip(map(_key, self.runs), scores, strict=True))
        rows = [
            {"policy": spec.name, "cache_size": size, "cache_bytes": capacity}
            | asdict(by_key[_key(self._run_of(spec, capacity))])
            for size, capacity in self._capacities.items()
            for spec in self._specs
        ]
        logged = trace.lifetime_shares() if self._experiment.origin.lifetime is None else None
        return Simulation(pl.DataFrame(rows), trace.warm_up, trace.distinct_bytes, logged)

    def _run_of(self, spec: PolicySpec, capacity: int) -> Run:
        return Run(spec, capacity if spec.bounded else max(self._capacities.values()))


def _key(run: Run) -> tuple[str, int]:
    return run.spec.name, run.capacity


def _count_objects(cache_sizes: Sequence[str]) -> None:
    """Without sizes each object takes one byte, and a cache of 64MB would hold any site."""
    if any(size.strip()[-1].isalpha() for size in cache_sizes):
        raise ForefetchError(
            "The log has no response sizes; give the cache size as a percentage or a number of objects."
        )
    logging.getLogger("forefetch").warning("The log has no response sizes, so each byte here is one object.")
