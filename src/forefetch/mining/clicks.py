"""What browser rules are made of: page views, clicks, each page's assets, and what earlier rules fetched."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import polars as pl

from forefetch.mining.address_sketch import sketch_of_one, visitor_groups, without_floods
from forefetch.mining.page_views import (
    ANY_ASSET,
    ASSETS,
    VIEWS,
    Timing,
    page_assets,
    page_views,
    pages_before,
    routed_clicks,
    shown_pages,
)
from forefetch.mining.prefetch_rows import PREFETCHES, YIELDS, latest, prefetch_rows
from forefetch.traffic.dataset import Traffic

RECENT_VIEWS = 200_000
_FLOOD = 10  # times the views of other busy addresses
_TABLES = ("pages", "links", "assets", "recent", "prefetches", "yields")

PAGES = pl.Schema({"key": pl.UInt64, "views": pl.Float64, "crowd": pl.UInt64})
LINKS = pl.Schema(
    {
        "source": pl.UInt64,
        "key": pl.UInt64,
        "clicks": pl.Float64,
        "timely": pl.Float64,  # the clicks that a prefetch would have been in time for
        "crowd": pl.UInt64,
        "last_seen": pl.Float64,
    }
)


@dataclass(frozen=True)
class ClickCounts:
    """The latest page views one by one, and all views before them as counts.

    An estimate holds out the end of `recent` and learns from everything earlier. Since the cut is made
    only then, partitions and days merge to the same result without agreeing on one. The exception is an
    address with very many views, of which only a sample is kept once `recent` is full.
    """

    pages: pl.DataFrame = field(default_factory=PAGES.to_frame)
    links: pl.DataFrame = field(default_factory=LINKS.to_frame)
    assets: pl.DataFrame = field(default_factory=ASSETS.to_frame)  # of recent views too
    recent: pl.DataFrame = field(default_factory=VIEWS.to_frame)  # in time order
    counted_until: float = 0.0  # views up to this time are in the counts, as is all of a clickstream
    mixed_sites: str = ""  # their names, separated by spaces, if the log held more than one
    routed: float = 0.0  # clicks that fetched data and no page; they are in none of the tables
    prefetches: pl.DataFrame = field(default_factory=PREFETCHES.to_frame)  # the latest, in time order
    yields: pl.DataFrame = field(default_factory=YIELDS.to_frame)

    @classmethod
    def count(cls, traffic: Traffic) -> Self:
        if traffic.requests.is_empty():
            return cls()
        before, groups = pages_before(traffic.requests), visitor_groups(traffic)
        assets = page_assets(traffic, before, groups).sort("source", "key")
        views, routed = page_views(traffic, before, groups), float(routed_clicks(traffic, before))
        counts = cls(assets=assets, recent=views, mixed_sites=traffic.profile.mixed_names, routed=routed)
        prefetches, yields = prefetch_rows(traffic.prefetches)
        return replace(counts, prefetches=latest(prefetches), yields=_added([yields]))._bounded(RECENT_VIEWS)

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        parts = [cls(), *parts]
        merged = cls(
            pages=_added([part.pages for part in parts]),
            links=_added([part.links for part in parts]),
            assets=_added([part.assets for part in parts]),
            recent=pl.concat([part.recent for part in parts]),
            counted_until=max(part.counted_until for part in parts),
            mixed_sites=max(part.mixed_sites for part in parts),
            routed=sum(part.routed for part in parts),
            prefetches=latest(pl.concat([part.prefetches for part in parts])),
            yields=_added([part.yields for part in parts]),
        )
        return merged._bounded(RECENT_VIEWS)

    def aged(self, factor: float) -> Self:
        return replace(
            self,
            pages=self.pages.with_columns(pl.col("views") * factor),
            links=self.links.with_columns(pl.col("clicks", "timely") * factor),
            assets=self.assets.with_columns(pl.col("loads", "landing_loads") * factor),
            recent=self.recent.with_columns(pl.col("weight") * factor),
            routed=self.routed * factor,
            prefetches=self.prefetches.with_columns(pl.col("weight") * factor),
        )

    def keeping(self, url_keys: pl.Series) -> Self:
        """Drop all other URLs. Their recent views stay under key 0, as clicks that no rule can serve."""
        kept = url_keys.cast(pl.UInt64).implode()
        key, source = pl.col("key").is_in(kept), pl.col("source").is_in(kept)
        return replace(
            self,
            pages=self.pages.filter(key),
            links=self.links.filter(key, source),
            assets=self.assets.filter(key | (pl.col("key") == ANY_ASSET), source),
            recent=self.recent.with_columns(pl.col("key") * key, pl.col("source") * source),
            prefetches=self.prefetches.with_columns(pl.col("key") * key, pl.col("source") * source),
            yields=self.yields.filter(key, source),
        )

    def since(self, time: float) -> Self:
        """Without the prefetches before `time`, so that what was withdrawn is tried again."""
        prefetches = self.prefetches.filter(pl.col("time") >= time)
        return replace(self, prefetches=prefetches, yields=self.yields.filter(pl.col("last_seen") >= time))

    def without(self, url_keys: pl.Series) -> Self:
        """As if these URLs had never been viewed. A click that came from one has no known source."""
        gone = url_keys.cast(pl.UInt64).implode()
        key, source = ~pl.col("key").is_in(gone), ~pl.col("source").is_in(gone)
        return replace(
            self,
            pages=self.pages.filter(key),
            links=self.links.filter(key, source),
            assets=self.assets.filter(source),
            recent=self.recent.filter(key).with_columns(pl.col("source") * source),
        )

    def with_keys(self, old: pl.Series, new: pl.Series) -> Self:
        """The same counts after URLs were renamed, from the `old` keys to the `new` ones."""
        keys = pl.col("^(source|key)$").replace(old, new)
        tables = {name: getattr(self, name).with_columns(keys) for name in _TABLES}
        return self.merge([replace(self, **tables)])

    def pruned(self, max_rows: int) -> Self:
        bounded = self._bounded(max_rows) if self.recent.height > max_rows else self
        return replace(
            bounded,
            pages=_largest(bounded.pages, "views", max_rows),
            links=_largest(bounded.links, "clicks", max_rows),
            assets=_largest(bounded.assets, "loads", max_rows),
            yields=_largest(bounded.yields, "last_seen", max_rows),
        )

    def until(self, time: float) -> Self:
        """The same evidence with the views up to `time` in the counts, and only later ones in `recent`."""
        earlier = self.recent.filter(pl.col("time") <= time)
        if earlier.is_empty():
            return self
        return replace(
            self,
            pages=_added([self.pages, _page_rows(earlier)]),
            links=_added([self.links, _link_rows(earlier)]),
            recent=self.recent.filter(pl.col("time") > time),
            counted_until=max(self.counted_until, time),
        )

    def total(self) -> float:
        """How many clicks fetched a page."""
        clicks = self.recent.filter(pl.col("timing") != Timing.NO_CLICK)
        return float(self.links["clicks"].sum()) + float(clicks["weight"].sum())

    def _bounded(self, views: int) -> Self:
        """With at most this many views in `recent`, and the earlier ones in the counts."""
        if self.recent.height > views:  # or a flood would push out everyone else's views
            self = replace(self, recent=without_floods(self.recent, _FLOOD))
        times = self.recent["time"].to_numpy()
        surplus = len(times) - views
        until = float(np.partition(times, surplus - 1)[surplus - 1]) if surplus > 0 else 0.0
        bounded = self.until(max(until, self.counted_until))
        return replace(bounded, recent=bounded.recent.sort(VIEWS.names()))


def _page_rows(views: pl.DataFrame) -> pl.DataFrame:
    shown = shown_pages(views).filter(pl.col("key") != 0)
    return shown.select("key", views="weight").with_columns(crowd=sketch_of_one(shown["group"].to_numpy()))


def _link_rows(views: pl.DataFrame) -> pl.DataFrame:
    clicks = views.filter(pl.col("source") != 0, pl.col("key") != 0)
    return clicks.select(
        "source",
        "key",
        clicks="weight",
        timely=pl.col("weight") * (pl.col("timing") >= Timing.LIKELY),
        crowd=sketch_of_one(clicks["group"].to_numpy()),
        last_seen="time",
    )


def _added(frames: list[pl.DataFrame]) -> pl.DataFrame:
    names = frames[0].columns
    keys = [name for name in names if name in ("source", "key")]
    special = {name: pl.col(name).bitwise_or() for name in ("crowd", "users")}
    special["last_seen"] = pl.col("last_seen").max()
    totals = [special.get(name, pl.col(name).sum()) for name in names if name not in keys]
    return pl.concat(frames).group_by(keys).agg(totals).sort(keys)


def _largest(frame: pl.DataFrame, count: str, rows: int) -> pl.DataFrame:
    if frame.height <= rows:
        return frame
    return frame.filter(pl.col(count).rank("ordinal", descending=True) <= rows)
