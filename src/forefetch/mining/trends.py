"""Counts of URLs and links that fade at several half-lives, from minutes to days.

This is forward decay: a request adds 2 ** ((its time - a landmark) / half-life), and readers scale the
sum down to their own time. So nothing is touched as time passes, followers stay in order, and requests
can be counted in any order. The landmark moves up before the weights overflow.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forefetch.arrays import grown
from forefetch.compiled import as_int, tight, tight_kernel
from forefetch.mining.contexts import ANY_KEY
from forefetch.mining.count_table import Counts, CountTable, Rows, add, combine, floor_for, has_room
from forefetch.mining.events import SAME_VISIT, Events
from forefetch.mining.row_sums import SCHEMA, summed
from forefetch.mining.sequences import frame_of, rows_of, to_urls
from forefetch.mining.stream import Traits, events_of, mined_requests, traits_of, weights_of
from forefetch.traffic.dataset import Objects, Traffic

# Each is four times the one before. Stored models depend on them.
HALF_LIVES = 150.0 * 4.0 ** np.arange(6)  # 2.5 minutes to 43 hours
LEVELS = len(HALF_LIVES)
FAST_LINKS, TRENDING_PAGES, SLOW_LINKS = 1, 2, 3  # the levels at which followers are counted
FADED = 1 / 256  # a link that weighs less is dropped

URL_TREND = np.dtype([("counts", "f4", (LEVELS,)), ("first_seen", "f8")])
_LEVEL_BITS = np.uint64(7)
_LONGEST_LEAD = 3 * 3600.0  # past the landmark: 72 of the shortest half-lives, which a float32 can hold
_MAX_LINKS = 500_000
_DAY = 86400.0
_CLOCK_SAMPLE = 31  # the median time of so many latest requests is taken as the present

_COUNTS = [f"count_{seconds:.0f}s" for seconds in HALF_LIVES]
_URLS = pl.Schema({"key": pl.UInt64, "first_seen": pl.Float64, **dict.fromkeys(_COUNTS, pl.Float32)})


class TrendArrays(NamedTuple):
    """The state of a `Trends`, as compiled code takes it."""

    urls: NDArray[np.void]  # by item
    totals: NDArray[np.float64]  # by level
    links: Counts  # under `trend_key`
    landmark: float
    latest: float


class Trends:
    """The fading counts of one stream of requests, as of `time` at first."""

    def __init__(self, items: int = 0, time: float = 0.0) -> None:
        self.urls, self.totals, self.links = _unseen(items), np.zeros(LEVELS), CountTable()
        self.landmark = self.latest = float(time)
        self._pages = np.zeros(0, np.int32)  # by slot: the visit's last page, or -1
        self._times = np.zeros(0)

    def arrays(self, items: int) -> TrendArrays:
        """The state for compiled code, grown to hold this many items."""
        if items > len(self.urls):
            self.urls = np.concatenate([self.urls, _unseen(items - len(self.urls))])
        return TrendArrays(self.urls, self.totals, self.links.counts, self.landmark, self.latest)

    def learn(self, events: Events, traits: Traits, weight: float | NDArray[np.float64] = 1.0) -> None:
        """Count the next events. One dated over a day ahead is left out, as it would make all others fade."""
        weights = np.full(len(events.item), weight, np.float64)
        times = events.time[weights > 0]
        if len(times):
            self._times = np.append(self._times, times[-_CLOCK_SAMPLE:])[-_CLOCK_SAMPLE:]
            present = np.sort(self._times)[len(self._times) // 2]
            weights[events.time > present + _DAY] = 0
            latest = float(times.max(initial=present, where=times <= present + _DAY))
            if present < self.latest - _DAY and len(self._times) == _CLOCK_SAMPLE:  # the clock was wrong
                self._rebuild(self.latest)
                self.landmark = self.latest = latest
            self.latest = max(self.latest, latest)
            if self.latest > self.landmark + _LONGEST_LEAD or len(self.links) > _MAX_LINKS:
                self._rebuild(self.latest)
        self.count(events, traits, weights)

    def count(self, events: Events, traits: Traits, weights: NDArray[np.float64]) -> None:
        """Count events that are no later than `latest`."""
        self._pages = grown(self._pages, int(events.slot.max(initial=0)) + 1, -1)
        done, rows = 0, len(weights)
        while (done := _count(self.arrays(len(traits)), traits, self._pages, events, weights, done)) < rows:
            self.links.grow(3)

    def _rebuild(self, landmark: float) -> None:
        """Move the landmark, and drop the links that have faded or are too many."""
        factors = _fading(landmark - self.landmark)
        recent = np.flatnonzero(self.urls["counts"][:, -1])  # the last count is the slowest to fade
        counts = self.urls["counts"][recent] * factors.astype(np.float32)
        self.urls["counts"][recent] = counts * (counts >= FADED**2)  # denormal numbers are slow
        self.totals *= factors
        rows = self.links.rows()
        weights = rows.weight * factors[level_of(rows.context)]
        kept = weights > max(FADED, floor_for(weights, _MAX_LINKS // 2))
        self.landmark, self.links = landmark, CountTable()
        self.links.add_rows(Rows(rows.context[kept], rows.item[kept], weights[kept]))


def _fading(seconds: float) -> NDArray[np.float64]:
    """By level, the share of a count that is left after this long."""
    return np.asarray(np.exp2(-np.minimum(seconds / HALF_LIVES, 100)), np.float64)


def level_of(contexts: NDArray[np.uint64]) -> NDArray[np.int64]:
    return (contexts & _LEVEL_BITS).astype(np.int64)


def _unseen(items: int) -> NDArray[np.void]:
    urls = np.zeros(items, URL_TREND)
    urls["first_seen"] = np.inf
    return urls


@tight
def trend_key(key: np.uint64, level: int) -> np.uint64:
    """The context of what followed a page at one level; with `ANY_KEY`, of all pages."""
    return (combine(key, np.uint64(0)) & ~_LEVEL_BITS) | np.uint64(level)


@tight
def growth(seconds: float) -> tuple[float, float, float, float, float, float]:
    """By level, 2 ** (seconds / half-life), from a single exponential."""
    fifth = np.exp2(seconds / HALF_LIVES[LEVELS - 1])
    fourth = _next_level(fifth)
    third = _next_level(fourth)
    second = _next_level(third)
    first = _next_level(second)
    return _next_level(first), first, second, third, fourth, fifth


@tight
def _next_level(weight: float) -> float:
    square = weight * weight
    return square * square if weight > 1e-7 else 0.0


@tight_kernel
def _count(
    trends: TrendArrays,
    traits: Traits,
    pages: NDArray[np.int32],
    events: Events,
    weights: NDArray[np.float64],
    first: int,
) -> int:
    for row in range(first, len(weights)):
        if not has_room(trends.links, 3):
            return row
        slot, item, source = events.slot[row], as_int(events.item[row]), events.source[row]
        if source >= 0 or events.start[row] != SAME_VISIT:
            pages[slot] = source
        page, is_page = pages[slot], traits[item].is_page
        if is_page:
            pages[slot] = item
        if weights[row] == 0:
            continue
        url, grown_by = trends.urls[item], growth(events.time[row] - trends.landmark)
        url.first_seen = min(url.first_seen, events.time[row])
        for level in range(LEVELS):
            url.counts[level] += weights[row] * grown_by[level]
            trends.totals[level] += weights[row] * grown_by[level]
        for level in range(FAST_LINKS, SLOW_LINKS + 1):
            weight = weights[row] * grown_by[level]
            if is_page and weight > FADED and (page >= 0 or level == TRENDING_PAGES):
                key = ANY_KEY if level == TRENDING_PAGES else traits[page].key
                add(trends.links, trend_key(key, level), item, weight, weight)
    return len(weights)


@dataclass(frozen=True)
class TrendCounts:
    """`Trends` as a model stores them: under URL keys and as of one time, so that they add up."""

    urls: pl.DataFrame = field(default_factory=_URLS.to_frame)
    links: pl.DataFrame = field(default_factory=SCHEMA.to_frame)
    time: float = 0.0

    @classmethod
    def count(cls, traffic: Traffic) -> Self:
        """Count the requests as of the last of them, each by its `weight` column if there is one."""
        requests = mined_requests(traffic)
        events, traits = events_of(requests), traits_of(traffic.items)
        last = float(events.time.max(initial=0))
        if not traffic.timed:  # the files and partitions of a clickstream all end together
            events, last = events._replace(time=events.time - last), 0.0
        trends = Trends(len(traits), last)
        trends.count(events, traits, weights_of(requests))
        return cls.of(trends, traits)

    @classmethod
    def of(cls, trends: Trends, traits: Traits) -> Self:
        urls = trends.arrays(len(traits)).urls[: len(traits)]
        seen = np.isfinite(urls["first_seen"])
        columns = [traits["key"][seen], urls["first_seen"][seen], *urls["counts"][seen].T]
        frames = pl.DataFrame(columns, _URLS, orient="col"), frame_of(trends.links, traits)
        return cls(*frames, trends.landmark)._as_of(trends.latest)

    @classmethod
    def merge(cls, parts: Iterable[Self]) -> Self:
        filled = [part for part in parts if part.urls.height]
        if len(filled) < 2:
            return filled[0] if filled else cls()
        time = max(part.time for part in filled)
        filled = [part._as_of(time) for part in filled]
        by_url = pl.concat(part.urls for part in filled).group_by("key", maintain_order=True)
        urls = by_url.agg(pl.col("first_seen").min(), pl.col(_COUNTS).sum())
        return cls(urls, summed([part.links for part in filled]), time)

    def keeping(self, url_keys: pl.Series) -> Self:
        urls = self.urls.filter(pl.col("key").is_in(url_keys.implode()))
        return replace(self, urls=urls, links=to_urls(self.links, url_keys))

    def pruned(self, max_rows: int) -> Self:
        """At most `max_rows` rows in each table; the smallest counts go."""
        urls = self.urls.top_k(max_rows, by=[_COUNTS[-1], "key"]) if len(self.urls) > max_rows else self.urls
        links = self.links.filter(pl.col("count") > floor_for(self.links["count"].to_numpy(), max_rows))
        return replace(self, urls=urls, links=links)

    def trends(self, objects: Objects, traits: Traits) -> Trends:
        """One stream's counts as compiled code takes them; item ids are rows of `traits`."""
        ids = pl.DataFrame({"key": traits["key"]}).with_row_index("item")
        urls = self.urls.join(ids.filter(traits["is_page"]) if objects == "pages" else ids, on="key")
        trends, items = Trends(len(traits), self.time), urls["item"].to_numpy()
        trends.urls["first_seen"][items] = urls["first_seen"].to_numpy()
        trends.urls["counts"][items] = urls.select(_COUNTS).to_numpy()
        trends.totals = trends.urls["counts"].sum(axis=0, dtype=np.float64)
        trends.links.add_rows(rows_of(self.links, traits))
        return trends

    def _as_of(self, time: float) -> Self:
        factors = _fading(time - self.time)
        faded = (pl.col(name) * float(factor) for name, factor in zip(_COUNTS, factors, strict=True))
        urls = self.urls.with_columns(count * (count > FADED**2) for count in faded).cast(_URLS)
        links = self.links.with_columns(pl.col("count") * factors[level_of(self.links["context"].to_numpy())])
        return type(self)(urls, links.filter(pl.col("count") > FADED), time)
