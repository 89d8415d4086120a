"""Many policies at many sizes over one trace, sharing each pass of forecasts and using every core."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import NamedTuple

import numpy as np

from forefetch.cache.core.runner import Runner, guesses_wanted
from forefetch.cache.policies.custom import CustomRunner, PlainPolicy, check_plain
from forefetch.cache.policies.registry import POLICIES, SIMULATED, policy_named
from forefetch.cache.settings import Origin, PolicySettings, capacity_of
from forefetch.cache.simulator.prediction_feed import PredictionFeed
from forefetch.cache.simulator.replay import Replay, Score, chunks
from forefetch.cache.simulator.trace import Trace
from forefetch.cache.simulator.tuning import tune
from forefetch.compiled import compiling_in_background
from forefetch.errors import UsageError
from forefetch.mining.counter import NgramCounts
from forefetch.mining.events import Events, Forecast
from forefetch.mining.stream import TRAITS
from forefetch.mining.trends import Trends
from forefetch.predict.blend.predictor import Blend
from forefetch.predict.blend.reader import FeatureReader, fill_features
from forefetch.predict.custom import PlainPredictor
from forefetch.predict.predictors import make_predictor, name_of
from forefetch.predict.training_data import TrainingPart
from forefetch.predict.variables.catalog import LogCatalog
from forefetch.predict.variables.predictor import WithVariables
from forefetch.traffic.safety.settings import Purpose, SafetyRules
from forefetch.traffic.split import Split

DEFAULT_SIZES = ("0.1%", "1%", "10%")

Policies = str | PlainPolicy | Iterable[str | PlainPolicy] | None
Sizes = str | float | Iterable[str | float] | None

MAX_THREADS = 8
_COMPILED_AHEAD = ("gdsf", "forefetch")  # `warmer` runs the kernel of `forefetch`


class PolicySpec(NamedTuple):
    """A policy as the user named or gave it, with what it needs from a sweep."""

    name: str
    policy: str | PlainPolicy
    predictor: str | PlainPredictor | None
    purpose: Purpose = "cache"
    bounded: bool = True


def specs_of(
    policies: Policies, predictor: str | PlainPredictor | None, expiring: bool = False
) -> list[PolicySpec]:
    """By default the proxy's policies; where copies are `expiring`, also the warmer and two baselines."""
    given = (SIMULATED if expiring else POLICIES) if policies is None else policies
    chosen = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    specs: dict[str, PolicySpec] = {}
    for policy in chosen:
        spec = _spec(policy)
        if predictor is not None and spec.predictor is not None:
            spec = spec._replace(predictor=predictor)
        if specs.setdefault(spec.name, spec).policy != policy:
            raise UsageError(f"Two policies are called {spec.name!r}; give each a `name` of its own.")
    for wanted in (predictor, *(spec.predictor for spec in specs.values())):
        if wanted is not None:
            name_of(wanted)
    if not specs:
        raise UsageError("Name at least one policy.")
    return list(specs.values())


def _spec(policy: str | PlainPolicy) -> PolicySpec:
    if isinstance(policy, str):
        known = policy_named(policy, SIMULATED)
        return PolicySpec(policy, policy, known.predictor, known.purpose, known.bounded)
    check_plain(policy)
    predictor = getattr(policy, "predictor", "blend") if hasattr(policy, "prefetch") else None
    return PolicySpec(str(getattr(policy, "name", type(policy).__name__)), policy, predictor)


def sizes_of(cache_sizes: Sizes) -> list[str]:
    given = DEFAULT_SIZES if cache_sizes is None else cache_sizes
    sizes = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    if not sizes:
        raise UsageError("Give at least one cache size.")
    for size in sizes:
        capacity_of(size, 1)
    return list(dict.fromkeys(map(str, sizes)))


class Run(NamedTuple):
    """A policy at one capacity. It may have its own settings and lifetime; fetch times are the sweep's."""

    spec: PolicySpec
    capacity: int
    settings: PolicySettings | None = None
    origin: Origin | None = None


@dataclass(frozen=True)
class Sweep:
    """Runs the replays of one simulation, which share a trace and the trained predictors."""

    parts: Split
    training: TrainingPart
    settings: PolicySettings
    origin: Origin
    safety: SafetyRules | None

    @cached_property
    def trace(self) -> Trace:
        return Trace.of(self.parts, self.origin)

    @property
    def expiring(self) -> bool:
        return self.trace.lifetimes_behind(self.origin) is not None

    def score(self, runs: Sequence[Run]) -> list[Score]:
        """The score of each run."""
        pool = ThreadPoolExecutor(min(MAX_THREADS, os.cpu_count() or 1))
        try:
            # These run in the background while this thread trains predictors and forecasts for the others.
            alone = {
                place: pool.submit(lambda run: self.warmed(run).finish(), run)
                for place, run in enumerate(runs)
                if run.spec.predictor is None
            }
            scores: dict[int, Score] = {}
            for group in _grouped_by_feed(runs):
                scores |= zip(group, self._run_together([runs[place] for place in group], pool), strict=True)
            scores |= {place: job.result() for place, job in alone.items()}
        finally:
            pool.shutdown(cancel_futures=True)
        return [scores[place] for place in range(len(runs))]

    def warmed(self, run: Run) -> Replay:
        policy, settings, origin = run.spec.policy, run.settings or self.settings, run.origin or self.origin
        if isinstance(policy, str):
            runner = Runner(SIMULATED[policy], run.capacity, settings, len(self.trace.sizes))
            runner.cache.rules["tuned"], tuning = tune(policy, run.capacity, settings, self.trace, origin)
            replay = Replay(runner, self.trace, origin, tuning)
        else:
            replay = Replay(CustomRunner(policy, run.capacity, settings, self._urls), self.trace, origin)
        replay.warm()
        return replay

    def feed(self, spec: PolicySpec) -> PredictionFeed:
        assert spec.predictor is not None
        predictor = make_predictor(spec.predictor, self.training)
        catalog, width = LogCatalog(self.parts.test.items), guesses_wanted(self.settings)
        if isinstance(predictor, Blend):
            predictor = WithVariables(predictor, self.training.variables, catalog, fetched=True)
            predictor.windows.origin_seconds = float(self.trace.seconds[: self.trace.warm_up].mean())
        return PredictionFeed(self.parts, predictor, catalog, width, self.safety, spec.purpose)

    def follow(self, feed: PredictionFeed, replays: Sequence[Replay], pool: Executor) -> None:
        """Take the replays through the test part, each chunk judged and served while the next is forecast."""
        entries, routes = len(self.trace.sizes), self.trace.route_lifetimes

        def serve(rows: slice, events: Events, forecast: Forecast) -> None:
            nonlocal entries
            predictions = feed.predictions(rows, events, forecast)
            if routes and len(urls := feed.urls_from(entries)):
                lifetimes = routes.of(urls)
                for replay in replays:
                    replay.add_entries(entries, lifetimes)
                entries += len(urls)
            list(pool.map(Replay.test, replays, repeat(rows), repeat(predictions)))

        with ThreadPoolExecutor(1) as behind:
            running = behind.submit(lambda: None)
            for rows in chunks(self.trace.warm_up, len(self.trace.entry)):
                events, forecast = feed.forecast(rows)
                running.result()
                running = behind.submit(serve, rows, events, forecast)
            running.result()

    @cached_property
    def _urls(self) -> list[str]:
        return self.parts.test.objects["url"].to_list()

    def _run_together(self, group: Sequence[Run], pool: Executor) -> list[Score]:
        warming = pool.map(self.warmed, group)
        feed, replays = self.feed(group[0].spec), list(warming)
        self.follow(feed, replays, pool)
        return [replay.score() for replay in replays]


def compiling_ahead() -> AbstractContextManager[None]:
    """On a first run, compile the largest kernels of a sweep in a second process while the block runs."""
    policies = (SIMULATED[name].run for name in _COMPILED_AHEAD)
    return compiling_in_background(run_on_nothing, fill_features, *policies)


def run_on_nothing() -> None:
    """Compile the kernels that `compiling_ahead` names, in the order in which a sweep needs them."""
    columns = (np.float64, np.int32, np.int8, np.int32, np.int16, np.int32, np.uint64, np.uint8)
    no_events = Events._make(np.zeros(0, column) for column in columns)
    FeatureReader(NgramCounts(np.zeros(1, TRAITS)), Trends()).read(no_events)
    for name in _COMPILED_AHEAD:
        Runner(SIMULATED[name], 1, PolicySettings(), 0)


def _grouped_by_feed(runs: Iterable[Run]) -> Iterable[list[int]]:
    """Group the places of the runs that take the same predictions, and so go through the trace together."""
    groups = defaultdict(list)
    for place, run in enumerate(runs):
        if (predictor := run.spec.predictor) is not None:
            source = predictor if isinstance(predictor, str) else id(predictor)
            groups[source, run.spec.purpose].append(place)
    return groups.values()
