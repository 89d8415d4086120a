"""Replaying the requests after training through cache policies."""

import logging
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Literal, Unpack

import polars as pl

from forefetch.cache.settings import Origin, PolicySettings, capacity_of
from forefetch.cache.simulator.policy_specs import Policies, PolicySpec, Sizes, sizes_of, specs_of
from forefetch.cache.simulator.replay import Score
from forefetch.cache.simulator.sweep import Run, Sweep
from forefetch.cache.simulator.trace import check_trace_output
from forefetch.calls import checked
from forefetch.errors import ForefetchError
from forefetch.logs.options import ReadKeywords
from forefetch.logs.reading import LogInput, as_table
from forefetch.predict.custom import PlainPredictor
from forefetch.predict.training_data import TrainingPart
from forefetch.traffic.prepare import prepare
from forefetch.traffic.safety.settings import SafetyRules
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
    - `tuning`: what a baseline for expiry chose on the training part, in words.
    """

    runs: pl.DataFrame
    warm_up_requests: int
    distinct_bytes: int
    """The summed size of the distinct objects in the test part: a cache of 100%."""
    logged_lifetimes: dict[float, float] | None = None
    """If learned from the log, the share of the test requests that has each; 0 s means not cacheable."""


@checked
def simulate(
    log: LogInput,
    policies: Policies = None,
    cache_sizes: Sizes = None,
    *,
    objects: Literal["pages", "all"] = "all",
    keep_bots: bool = False,
    train: str | float = 0.8,
    test: str | float | None = None,
    predictor: str | PlainPredictor | None = None,
    settings: PolicySettings | None = None,
    origin: Origin | None = None,
    safety: SafetyRules | None = None,
    export_trace: str | os.PathLike[str] | None = None,
    **reading: Unpack[ReadKeywords],
) -> Simulation:
    """Warm each cache on the start of a log, and score it on what follows.

    `policies` holds names, or objects with `hit`, `insert` and `evict`; by default, every built-in one.
    `cache_sizes` are in bytes, as "64MB", or as "1%" of the distinct bytes of the test part.
    `predictor` replaces the predictors that the policies would use by themselves.
    `export_trace` names a file for the training and test requests, in libcachesim's oracleGeneral format.
    The reading options are those of `read`.
    """
    specs, sizes = specs_of(policies, predictor), sizes_of(cache_sizes)
    if export_trace is not None:
        check_trace_output(export_trace, log)
    parts = split(prepare(as_table(log, **reading), keep_bots=keep_bots).only(objects), train, test)
    experiment = Sweep(
        parts, TrainingPart(parts.train), settings or PolicySettings(), origin or Origin(), safety
    )
    if export_trace is not None:
        experiment.trace.write_oracle_general(export_trace)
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
