"""One pass over logs of any size: read, plan, count, add up."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from forefetch.errors import EmptyLogError, ForefetchError
from forefetch.habit_rules.counts import HabitCounts
from forefetch.habit_rules.visitor_key import visitor_key
from forefetch.logs.options import read_options as checked_options
from forefetch.logs.reading import LogInput
from forefetch.logs.table import ParsedLog
from forefetch.mining.trends import TrendCounts
from forefetch.mining.variable_cases.counts import VariableCounts
from forefetch.options import Progress
from forefetch.predict.blend.fitting import SAMPLE_REQUESTS
from forefetch.predict.history import UPDATED
from forefetch.predict.model import Model
from forefetch.traffic.dataset import Traffic
from forefetch.traffic.funnel import LINES, REQUESTS, Funnel, why_empty
from forefetch.traffic.prefetches.views import PrefetchUse
from forefetch.traffic.prepare import prepare
from forefetch.traffic.profile import SiteProfile
from forefetch.traffic.safety.url_rules import holds_secret
from forefetch.training import ageing, shards
from forefetch.training.engine import Engine, LocalEngine, Watcher, no_progress
from forefetch.training.intake import Reading
from forefetch.training.open_visits import still_open
from forefetch.training.plan import VARIABLE_SAMPLE, Totals, TrainingPlan
from forefetch.training.renaming import with_former_crawls, with_site_chosen
from forefetch.training.reprofiling import profiled
from forefetch.training.settings import TrainSettings
from forefetch.training.spill_buffer import detached

_READ_AHEAD = 100_000  # URLs
_PREPARED_AT_ONCE = 3  # preparing requests takes a third of the memory that counting them does


@dataclass(frozen=True, repr=False)
class TrainingRun:
    """A model that is still to be judged and fitted, and what was seen of the logs on the way."""

    model: Model
    parsed: ParsedLog | None
    """None for a table in memory."""
    funnel: Funnel
    prefetch_use: PrefetchUse
    profile: SiteProfile
    requests: int
    """Those that count, as in `Traffic`."""
    period: tuple[float, float]
    """The times of the first and the last of them."""
    partitions: int
    sample: Traffic | None
    """Whole visitors to fit on; None if there is nothing new to fit to."""
    strays: int = 0
    """As in `Traffic`."""
    bounded: bool = True
    """Whether the limits on the model's size held."""

    def raise_for_damage(self) -> None:
        """Report the files that an update could not read to their end. Call it once the model is saved."""
        if self.parsed and self.parsed.damaged:
            first, *others = self.parsed.damaged.values()
            more = f" {len(others):,} more files are damaged." if others else ""
            raise ForefetchError(f"{first}{more} The rest of the logs went into the model.")

    def shortcuts(self) -> list[str]:
        """Sentences on where the run sampled, pruned or moved dates."""
        sentences = []
        if self.sample and (self.partitions > 1 or self.requests > SAMPLE_REQUESTS):
            sentences.append(f"The network was fitted on a sample of up to {SAMPLE_REQUESTS:,} requests.")
        if self.partitions > 1 and self.funnel[REQUESTS] > VARIABLE_SAMPLE and self.bounded:
            sentences.append(f"Cases with variables were counted on about {VARIABLE_SAMPLE:,} requests.")
        if floor := max(self.model.sequences.objects_floor, self.model.sequences.pages_floor):
            sentences.append(f"To bound the model, sequence counts of up to {floor:.3g} were dropped.")
        if self.strays:
            sentences.append(
                f"Requests dated far from all others ({self.strays:,}) were counted as if there were no gap."
            )
        return sentences


def learn(
    log: LogInput,
    settings: TrainSettings,
    *,
    replay: int | None,
    progress: Progress | None = None,
    watch: Watcher | None = None,
    **read_options: Any,
) -> tuple[TrainingRun, Traffic]:
    """Count logs on this machine, and keep their latest `replay` requests, or all for None, to replay."""
    latest: list[Traffic] = []

    def set_aside(plan: TrainingPlan) -> None:
        if plan.partitions > 1:  # a lone partition is the whole log
            latest.append(detached(_prepare_latest(engine, plan, replay)))

    with closing(LocalEngine(settings, progress or no_progress, watch)) as engine:
        run = count_logs(engine, log, settings, None, read_options, set_aside)
    traffic, run = latest[0] if latest else run.sample, replace(run, sample=None)
    assert traffic is not None
    total = traffic.requests.height
    return run, traffic.rows(max(total - (replay or total), 0), total)


def count_logs(
    engine: Engine,
    log: LogInput,
    settings: TrainSettings,
    base: Model | None,
    read_options: dict[str, Any],
    once_read: Callable[[TrainingPlan], None] = lambda plan: None,
) -> TrainingRun:
    """Count the logs; or, into a `base` model, those of their lines that it has not counted.

    `once_read` is called while the engine still holds the requests, which counting uses up.
    """
    earlier = base or Model()
    try:
        reading = engine.read(log, earlier.history, read_options)
    except EmptyLogError:  # just after a rotation, that is no reason for an update to fail
        if base is None:
            raise
        return _run(base, ParsedLog(), Totals(), 0)
    history, host = reading.added_to(earlier.history), checked_options(**read_options).host
    parsed = None if isinstance(log, pl.DataFrame) else reading.parsed
    if not reading.sample.requests:
        if base is None:
            raise ForefetchError(_why_no_requests(parsed))
        model = replace(base, history=history)
        return _run(with_site_chosen(model, host) if host else model, parsed, Totals(), 0)
    history = replace(history, made_by=UPDATED) if base else history
    earlier = profiled(replace(earlier, history=history), reading.sample, bool(host))
    plan = _plan(engine, reading, settings, earlier)
    del reading  # its sample would keep the dictionaries of all texts alive
    once_read(plan)
    totals = engine.count(plan)
    if base is None and not totals.requests:
        raise ForefetchError(why_empty(totals.funnel))
    earlier = ageing.advanced(with_former_crawls(earlier, totals.facts.frame["url"]), totals, settings)
    # Logs that end before the model does count for less.
    weight = settings.ageing(earlier.history.end - totals.clock.end) if totals.clock.end else 1.0
    with ThreadPoolExecutor(1) as beside:
        # Adding up leaves a core idle, and the judge remembers what it has read.
        beside.submit(holds_secret, totals.facts.frame["url"].head(_READ_AHEAD))
        model = _added(engine, plan, earlier, totals.aged(weight), weight)
    if base and settings.prune and plan.profile.timed:
        model = ageing.without_stale(model, settings.max_age)
    # Fitting takes each request out of the counts again, whole.
    totals = totals if totals.requests and weight == 1 else replace(totals, sample=None)
    return replace(
        _run(ageing.pruned(model, settings), parsed, totals, plan.partitions), bounded=settings.prune
    )


def _plan(engine: Engine, reading: Reading, settings: TrainSettings, earlier: Model) -> TrainingPlan:
    urls, profile = earlier.facts.frame.select("key", "url"), earlier.history.profile
    visits = earlier.history.open_visits.join(urls, on="key", how="left", maintain_order="left")
    return TrainingPlan(
        settings=settings,
        profile=profile,
        requests=reading.sample.requests,
        partition_size=engine.partition_size,
        clock=earlier.clock(),
        earlier_requests=float(earlier.facts.frame["successes"].sum()),
        visits=visits.with_columns(pl.col("url").fill_null("")),
        visitor_key=visitor_key() if profile.timed else None,
    )


def _added(engine: Engine, plan: TrainingPlan, earlier: Model, totals: Totals, weight: float) -> Model:
    old = earlier.sequences
    # What was pruned in earlier runs must not bar new counts from coming in.
    added = engine.add(plan, replace(old, objects_floor=0.0, pages_floor=0.0), weight)
    sequences = replace(
        shards.in_order(added),
        objects_floor=max(old.objects_floor, added.objects_floor),
        pages_floor=max(old.pages_floor, added.pages_floor),
    )
    rest = Totals(earlier.facts, earlier.clicks)
    rest = Totals.merge([rest, totals]) if earlier.facts.frame.height else totals
    facts = replace(rest.facts, frame=rest.facts.frame.sort("key"))
    visits = still_open(earlier.history.open_visits, totals.open_visits, earlier.history.end)
    return replace(
        earlier,
        facts=facts,
        sequences=sequences,
        clicks=rest.clicks,
        habits=HabitCounts.merge([earlier.habits, *totals.habits]),
        trends=TrendCounts.merge([earlier.trends, totals.trends]),
        variables=VariableCounts.merge([earlier.variables, totals.variables]),
        history=replace(earlier.history, open_visits=visits),
    )


def _run(model: Model, parsed: ParsedLog | None, totals: Totals, partitions: int) -> TrainingRun:
    return TrainingRun(
        model=model,
        parsed=parsed,
        funnel=({LINES: parsed.lines} if parsed else {}) | totals.funnel,
        prefetch_use=totals.prefetch_use,
        profile=model.history.profile,
        requests=totals.requests,
        period=(totals.first, totals.last),
        partitions=partitions,
        sample=totals.sample,
        strays=totals.strays,
    )


def _prepare_latest(engine: LocalEngine, plan: TrainingPlan, replay: int | None) -> Traffic:
    """Enough of the log's end to hold `replay` requests that count, if the memory allows."""
    settings, wanted = plan.settings, replay or plan.requests
    most = min(plan.requests, max(_PREPARED_AT_ONCE * settings.requests_at_once, wanted))
    rows = float(wanted)
    while True:
        table = engine.latest(min(int(1.2 * rows), most))
        traffic = prepare(
            table, keep_bots=settings.keep_bots, by_behaviour=settings.by_behaviour, profile=plan.profile
        )
        if table.height >= most or traffic.requests.height >= wanted:
            return traffic
        rows = table.height * wanted / max(traffic.requests.height, 1)
        del table, traffic


def _why_no_requests(parsed: ParsedLog | None) -> str:
    if parsed is None:
        return why_empty({})
    if parsed.damaged:
        return next(iter(parsed.damaged.values()))
    return f"The filters leave no requests (skipped: {parsed.skips_in_words})."
