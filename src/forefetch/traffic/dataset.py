"""A log after preparation: what every miner, predictor and replay takes."""

import math
from dataclasses import dataclass, field, replace
from typing import Self

import polars as pl

from forefetch.errors import ForefetchError, UsageError
from forefetch.options import Objects as Objects
from forefetch.traffic.clock import Clock
from forefetch.traffic.funnel import Funnel, why_empty
from forefetch.traffic.prefetches.tagged import TAGGED
from forefetch.traffic.prefetches.views import PrefetchUse
from forefetch.traffic.profile import SiteProfile
from forefetch.traffic.visits import number_visits


@dataclass(frozen=True)
class Traffic:
    """The requests that count, with URLs and visitors as integers.

    A part made by `only` or `rows` keeps the ids, the lookup tables and the totals of the whole log.
    """

    requests: pl.DataFrame
    """GETs answered 200 or 304, or 206 to a player, in time order: `time` (seconds), `visitor`, `visit`,
    `item`, `object`, `status`, `bytes`, `duration`, `is_page`, `view` (a page view in a browser), `source`
    (the page that a click came from or that owns an asset, or -1), `click` (a step from `source` to another
    page), and `access`: bits that say who sent it, and who may see the URL."""
    items: pl.DataFrame
    """URL identities, by id: `url`, `key`, `is_page`. Pages known only as referrers come last."""
    objects: pl.DataFrame
    """Exact URLs, by id: `url`, `item`, `size` (the largest logged, at least 1)."""
    visitors: pl.DataFrame
    """By id: `client`, `agent`, `key`, and the `address_key` and `sender_key` that the judge counts."""
    others: pl.DataFrame
    """Other outcomes, also of bots: `time`, `item` (or -1), `key`, `url`, `is_page`, `outcome`, `bytes`."""
    cache_statuses: pl.DataFrame
    """What a cache logged for these objects, to anyone: `time`, `object`, and how it was `served`."""
    profile: SiteProfile
    keep_bots: bool
    funnel: Funnel = field(default_factory=dict)
    prefetch_use: PrefetchUse = field(default_factory=PrefetchUse)
    prefetches: pl.DataFrame = field(default_factory=TAGGED.to_frame)
    """Those that our browser rules caused, used or not."""
    clock: Clock = field(default_factory=Clock)
    """The time of its latest request, wrong dates aside."""
    strays: int = 0
    """How many requests had dates so far from the others' that their times were corrected."""

    @property
    def timed(self) -> bool:
        return self.profile.timed

    def only(self, objects: Objects) -> Self:
        """The same traffic with pages alone, or with all objects."""
        if objects not in ("pages", "all"):
            raise UsageError(f"objects must be 'pages' or 'all', not {objects!r}.")
        if objects == "all" or self.requests["is_page"].all():
            return self
        pages = self.requests.filter("is_page")
        visit = number_visits(pages["time"].to_numpy(), pages["visitor"].to_numpy())
        return replace(self, requests=pages.with_columns(visit=visit), others=self.others.filter("is_page"))

    def rows(self, start: int, end: int) -> Self:
        """The period from one request up to another."""
        # Redirects and errors go by time; at the very moment of a cut, they belong to the later part.
        period = (-math.inf if start == 0 else self._time_of(start), self._time_of(end))
        within = pl.col("time").is_between(*period, closed="left")
        timed = {
            name: getattr(self, name).filter(within) for name in ("others", "cache_statuses", "prefetches")
        }
        return replace(self, requests=self.requests[start:end], **timed)

    def not_empty(self) -> Self:
        """This traffic, or an error that says why it has no requests."""
        if self.requests.is_empty():
            raise ForefetchError(why_empty(self.funnel))
        return self

    def _time_of(self, row: int) -> float:
        return float(self.requests["time"][row]) if row < self.requests.height else math.inf
