"""Fading counts as a model stores them: under URL keys and as of one time, so that they add up."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import polars as pl

from forefetch.mining.count_table import floor_for
from forefetch.mining.row_sums import SCHEMA, summed
from forefetch.mining.sequences import frame_of, rows_of, to_urls
from forefetch.mining.stream import events_of, mined_requests, weights_of
from forefetch.mining.trends import FADED, HALF_LIVES, Trends, fading, level_of
from forefetch.mining.url_traits import Traits, traits_of
from forefetch.traffic.dataset import Objects, Traffic

_COUNTS = [f"count_{seconds:.0f}s" for seconds in HALF_LIVES]
_URLS = pl.Schema({"key": pl.UInt64, "first_seen": pl.Float64, **dict.fromkeys(_COUNTS, pl.Float32)})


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
        factors = fading(time - self.time)
        faded = (pl.col(name) * float(factor) for name, factor in zip(_COUNTS, factors, strict=True))
        urls = self.urls.with_columns(count * (count > FADED**2) for count in faded).cast(_URLS)
        links = self.links.with_columns(pl.col("count") * factors[level_of(self.links["context"].to_numpy())])
        return type(self)(urls, links.filter(pl.col("count") > FADED), time)
