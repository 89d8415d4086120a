"""The stages of training as plain functions, which threads here or workers elsewhere call alike.

Blocks of requests are split into partitions that hold whole visitors. Each partition is counted. Its
sequence counts, by far the largest, are split into shards by key, and each shard is added up alone.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np
import polars as pl

from forefetch.habit_rules.counts import HabitCounts
from forefetch.mining.clicks import ClickCounts
from forefetch.mining.sequences import SequenceCounts
from forefetch.mining.trends import TrendCounts
from forefetch.mining.variable_cases.counts import VariableCounts
from forefetch.predict.history import OPEN_VISITS
from forefetch.traffic.clock import Clock
from forefetch.traffic.dataset import Traffic
from forefetch.traffic.encoding.keys import row_keys
from forefetch.traffic.facts import UrlFacts
from forefetch.traffic.funnel import Funnel, add_funnels
from forefetch.traffic.prefetches.views import PrefetchUse
from forefetch.traffic.prepare import prepare
from forefetch.traffic.profile import SiteProfile
from forefetch.traffic.profiling import partition_key
from forefetch.training import shards
from forefetch.training.open_visits import open_visits, with_context
from forefetch.training.settings import TrainSettings
from forefetch.training.spill_buffer import detached
from forefetch.training.tables import whole

T = TypeVar("T")
HandOn = Callable[[int, SequenceCounts], None]

# A case with variables holds for a whole route, so the visitors of so many requests show all that matter.
VARIABLE_SAMPLE = 500_000
_MOST_SHARDS = 2048
_COUNTING_BYTES = 500  # a thread's memory for each row of one stream's table
_ADDING_COPIES = 10  # of a shard, at the height of adding it up


@dataclass(frozen=True)
class Totals:
    """All that counting yields besides the sequence counts."""

    facts: UrlFacts = field(default_factory=lambda: UrlFacts.merge([]))
    clicks: ClickCounts = field(default_factory=ClickCounts)
    habits: tuple[HabitCounts, ...] = ()  # no two share a visitor, so merging them early would save nothing
    open_visits: pl.DataFrame = field(default_factory=OPEN_VISITS.to_frame)
    funnel: Funnel = field(default_factory=dict)
    prefetch_use: PrefetchUse = field(default_factory=PrefetchUse)
    requests: int = 0  # those that count
    first: float = math.inf
    last: float = -math.inf
    sample: Traffic | None = None  # the partition with most requests, to fit on
    variables: VariableCounts = field(default_factory=VariableCounts)
    clock: Clock = field(default_factory=Clock)
    strays: int = 0
    trends: TrendCounts = field(default_factory=TrendCounts)

    @classmethod
    def of(cls, traffic: Traffic, **counts: Any) -> Self:
        """The totals of one partition, given its `counts` by field."""
        times = traffic.requests["time"].to_numpy()
        return cls(
            **counts,
            funnel=traffic.funnel,
            prefetch_use=traffic.prefetch_use,
            requests=traffic.requests.height,
            first=float(times.min(initial=math.inf)),
            last=float(times.max(initial=-math.inf)),
            sample=traffic,
            clock=traffic.clock,
            strays=traffic.strays,
        )

    def aged(self, factor: float) -> Self:
        if factor == 1:
            return self
        facts, clicks = self.facts.aged(factor), self.clicks.aged(factor)
        return replace(self, facts=facts, clicks=clicks, variables=self.variables.aged(factor))

    def size(self) -> int:
        """The bytes of the frames that shrink by merging."""
        holders = filter(None, (self.facts, self.clicks, self.variables, self.trends, self.sample))
        values = (value for holder in holders for value in vars(holder).values())
        return sum(int(value.estimated_size()) for value in values if isinstance(value, pl.DataFrame))

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        if len(parts) < 2:
            return parts[0] if parts else cls()
        samples = [part.sample for part in parts if part.sample]
        return cls(
            UrlFacts.merge(part.facts for part in parts),
            ClickCounts.merge([part.clicks for part in parts]),
            tuple(habits for part in parts for habits in part.habits),
            pl.concat(part.open_visits for part in parts),
            add_funnels(part.funnel for part in parts),
            PrefetchUse.merge(part.prefetch_use for part in parts),
            sum(part.requests for part in parts),
            min(part.first for part in parts),
            max(part.last for part in parts),
            max(samples, key=lambda traffic: traffic.requests.height, default=None),
            VariableCounts.merge(part.variables for part in parts),
            max((part.clock for part in parts), key=lambda clock: clock.end),
            sum(part.strays for part in parts),
            TrendCounts.merge(part.trends for part in parts),
        )


@dataclass(frozen=True)
class TrainingPlan:
    settings: TrainSettings
    profile: SiteProfile
    requests: int
    partition_size: int
    clock: Clock  # of the earlier model
    earlier_requests: float
    visits: pl.DataFrame  # left open by the last update
    visitor_key: bytes | None

    @property
    def partitions(self) -> int:
        if self.requests <= self.settings.requests_at_once:
            return 1
        threads = self.settings.threads  # none of them should idle through the last round
        return -(-self.requests // (self.partition_size * threads)) * threads

    @property
    def shards(self) -> int:
        return min(self.partitions, _MOST_SHARDS)

    def split(self, block: pl.DataFrame) -> dict[int, pl.DataFrame]:
        """Slim tables by partition, which keep the block's order."""
        if self.partitions == 1:
            return {0: block}
        part = row_keys(partition_key(whole([block]), self.profile)) % np.uint64(self.partitions)
        pieces = block.with_columns(part=part.astype(np.uint32)).partition_by(
            "part", as_dict=True, include_key=False
        )
        return {int(number): piece for (number,), piece in pieces.items()}

    def count(self, partition: int, pieces: Iterable[pl.DataFrame], hand_on: HandOn) -> Totals:
        """Count a partition, given in the log's order, and hand on each shard of its sequence counts."""
        with_variables = (
            not self.settings.prune or partition * self.requests < VARIABLE_SAMPLE * self.partitions
        )
        tables = self._tables(pieces)
        return fold(self.add_totals, (self._count_table(table, hand_on, with_variables) for table in tables))

    def add_shard(self, pieces: Callable[[], Iterable[SequenceCounts]], size: int) -> SequenceCounts:
        """Add up one shard of `size` bytes; if that is too large, going over its pieces several times."""
        passes = size * _ADDING_COPIES // self.settings.thread_bytes + 1
        sums = (
            SequenceCounts.merge(shards.portion(piece, turn, passes) for piece in pieces())
            for turn in range(passes)
        )
        return fold(self.join_shards, (self.join_shards([added]) for added in sums))

    def join_shards(self, parts: Sequence[SequenceCounts]) -> SequenceCounts:
        return shards.joined(parts, self.settings.count_limit)

    def add_totals(self, parts: Sequence[Totals]) -> Totals:
        """With room to spare, as a URL that is rare so far may not stay so."""
        totals = Totals.merge(parts)
        return replace(
            totals,
            facts=totals.facts.pruned(self.settings.url_limit * 3 // 2),
            clicks=totals.clicks.pruned(self.settings.count_limit),
            trends=totals.trends.pruned(self.settings.url_limit * 3 // 2),
            variables=totals.variables.largest(self.settings.variable_limit),
        )

    def _count_table(self, table: pl.DataFrame, hand_on: HandOn, with_variables: bool) -> Totals:
        settings, key = self.settings, self.visitor_key
        traffic = self._prepared(table)
        continued = with_context(traffic, self.visits, key)
        # Visitors are spread evenly, so each partition needs only about its share of what is kept of them.
        share = settings.count_limit * 2 // self.partitions + 1
        with ThreadPoolExecutor(1) as beside:
            count_sequences = partial(self._count_sequences, continued, hand_on)
            # A lone partition leaves a core free. Among many, one more thread would only hold more memory.
            finish = beside.submit(count_sequences).result if self.partitions == 1 else count_sequences
            totals = Totals.of(
                traffic,
                facts=detached(UrlFacts.count(traffic)),
                clicks=ClickCounts.count(continued),
                variables=VariableCounts.count(continued) if with_variables else VariableCounts(),
                trends=TrendCounts.count(continued),
                habits=(HabitCounts.count(traffic, key).pruned(share),),
                open_visits=open_visits(continued, self.clock.end, key).tail(share),
            )
        finish()
        return totals

    def _count_sequences(self, traffic: Traffic, hand_on: HandOn) -> None:
        for counts in SequenceCounts.count_in_parts(traffic, self.settings.thread_bytes // _COUNTING_BYTES):
            for number, shard in shards.split(counts, self.shards).items():
                hand_on(number, shard)

    def _prepared(self, table: pl.DataFrame) -> Traffic:
        return prepare(
            table,
            keep_bots=self.settings.keep_bots,
            by_behaviour=self.settings.by_behaviour,
            profile=self.profile,
            after=(self.clock, self.earlier_requests / self.partitions),
        )

    def _tables(self, pieces: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """A partition as one table. Clients that make it far too large are counted apart, in turns."""
        waiting: list[pl.DataFrame] = []
        for piece in (rows for table in pieces for rows in table.iter_slices(self.partition_size)):
            waiting.append(piece)
            while sum(map(len, waiting)) > 3 * self.settings.requests_at_once // 2:
                table = whole(waiting)
                busy = _among_the_busiest(partition_key(table, self.profile))
                waiting = [table.filter(~busy)]
                yield table.filter(busy)
        if sum(map(len, waiting)):
            yield whole(waiting)


def fold(
    merge: Callable[[Sequence[T]], T],
    items: Iterable[T],
    size: Callable[[T], int] = lambda _: 1,
    room: int = 0,
) -> T:
    """Merge items into their total whenever those that wait outgrow `room`; by default, one by one."""
    waiting: list[T] = []
    for item in items:
        waiting.append(item)
        if sum(map(size, waiting[1:])) > room:
            waiting = [merge(waiting)]
    return merge(waiting)


def _among_the_busiest(keys: pl.Series) -> pl.Series:
    """The rows of the fewest keys that make up a quarter of all."""
    keys = keys.cast(pl.String)
    counts = keys.alias("key").value_counts(sort=True)
    busiest = counts.filter(pl.col("count").cum_sum() - pl.col("count") < len(keys) / 4)
    return keys.is_in(busiest["key"].implode())
