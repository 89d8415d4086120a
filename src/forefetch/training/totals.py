"""All that counting yields besides the sequence counts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import polars as pl

from forefetch.habit_rules.counts import HabitCounts
from forefetch.mining.clicks import ClickCounts
from forefetch.mining.trends import TrendCounts
from forefetch.mining.variable_cases.counts import VariableCounts
from forefetch.predict.history import OPEN_VISITS
from forefetch.traffic.clock import Clock
from forefetch.traffic.dataset import Traffic
from forefetch.traffic.facts import UrlFacts
from forefetch.traffic.funnel import Funnel, add_funnels
from forefetch.traffic.prefetches.views import PrefetchUse


@dataclass(frozen=True)
class Totals:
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
