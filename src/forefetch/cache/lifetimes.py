"""Learns from logged cache statuses what is cacheable, and for how long, by route.

A hit shows that a copy of its age was fresh, and a miss after an earlier one that a copy of its age was not.
Evictions and unlogged fetches contradict that now and then, so a route gets the lifetime that agrees with
the most requests.
"""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forefetch.traffic.cache_statuses import Served
from forefetch.traffic.dataset import Traffic
from forefetch.traffic.routes.tree import RouteTree

# Seconds, the most often configured first.
USUAL_LIFETIMES = (600, 60, 3600, 300, 120, 86400, 1800, 900, 30, 10, 7200, 14400, 43200, 604800, 15, 5, 1)
ROUNDING = 1.0  # logs and caches both count in whole seconds
LEAST_MISSES = 5  # with no hit among them, before a route counts as never kept


@dataclass(frozen=True)
class RouteLifetimes:
    """How long the cache keeps each of a site's routes, in seconds; 0 if it keeps nothing of it."""

    routes: RouteTree
    by_route: NDArray[np.float64]  # the last is for URLs that fit no route
    passed: pl.Series  # URLs that are not kept, whatever their route

    def of(self, urls: pl.Series) -> NDArray[np.float64]:
        """The lifetime of each URL. It depends on the URL alone, so it reveals nothing of the future."""
        passed = urls.is_in(self.passed.implode()).to_numpy()
        return np.where(passed, 0.0, self.by_route[self.routes.match(urls)])


def learn_lifetimes(traffic: Traffic) -> RouteLifetimes | None:
    """None if the log shows no hit: no cache was at work then, and what one would do is unknown."""
    statuses = traffic.cache_statuses
    if not (statuses["served"] == Served.HIT).any():
        return None
    statuses = statuses.with_columns(item=pl.lit(traffic.objects["item"]).gather("object"))
    items = statuses["item"].unique().sort()
    urls = traffic.items["url"].gather(items)
    routes = RouteTree.learn(urls)
    route = pl.col("item").replace_strict(items, pl.Series(routes.match(urls)))
    by_route = np.full(len(routes) + 1, np.nan)
    known: dict[float, None] = {}  # a site has few lifetimes, so a route with little evidence borrows one
    for row in _evidence_by_route(_with_ages(statuses).with_columns(route=route)).iter_rows(named=True):
        number = row.pop("route")
        by_route[number] = lifetime = _choose(**row, known=list(known))
        if lifetime:
            known[lifetime] = None
    by_route[np.isnan(by_route)] = next(iter(known), math.inf)
    return RouteLifetimes(routes, by_route, traffic.items["url"].gather(_always_passed(statuses)))


def _with_ages(statuses: pl.DataFrame) -> pl.DataFrame:
    """Add `age`: the time since the cache last fetched the object, where the log shows that."""
    fetched = pl.when(pl.col("served").is_in([Served.MISS.value, Served.STALE.value])).then("time")
    return statuses.with_columns(age=pl.col("time") - fetched.shift().forward_fill().over("object"))


def _evidence_by_route(requests: pl.DataFrame) -> pl.DataFrame:
    """By route, most requested first: the ages between which its lifetime lies, and counts of outcomes."""
    hit, passed, age = (
        pl.col("served") == Served.HIT.value,
        pl.col("served") == Served.PASSED.value,
        pl.col("age"),
    )
    # Misses just after a fetch waited for that same fetch.
    telling = age.is_not_null() & ~passed & (hit | (age > ROUNDING))
    agreement = pl.when(telling).then(2 * hit.cast(pl.Int64) - 1).otherwise(0).cum_sum()
    oldest_fresh = age.filter(telling & hit & (agreement == agreement.max()) & (agreement > 0)).max()
    youngest_stale = age.filter(telling & ~hit & (age >= oldest_fresh.fill_null(0))).min()
    return (
        requests.sort(age, ~hit, nulls_last=True)
        .group_by("route")
        .agg(
            low=oldest_fresh.fill_null(0),
            high=youngest_stale.fill_null(math.inf),
            hits=hit.sum(),
            misses=(telling & ~hit).sum(),
            passes=passed.sum(),
            requests=pl.len(),
        )
        .filter(pl.col("hits") + pl.col("misses") + pl.col("passes") > 0)
        .sort("requests", "route", descending=True)
        .drop("requests")
    )


def _choose(low: float, high: float, hits: int, misses: int, passes: int, known: list[float]) -> float:
    """A lifetime from `low` to `high`: one that the site is known to use, a usual one, or the middle."""
    fitting = [lifetime for lifetime in known if low - ROUNDING <= lifetime <= high + ROUNDING]
    if not hits and (passes > misses or (misses >= LEAST_MISSES and not fitting)):
        return 0.0
    if fitting or high == math.inf:
        return fitting[0] if fitting else math.inf
    usual = (lifetime for lifetime in USUAL_LIFETIMES if low - ROUNDING <= lifetime <= high + ROUNDING)
    return float(next(usual, (low + high) / 2))


def _always_passed(statuses: pl.DataFrame) -> pl.Series:
    """The items that the cache never looked up, such as a cart among a site's pages."""
    passed = (pl.col("served") == Served.PASSED.value).all() & (pl.len() >= LEAST_MISSES)
    return statuses.group_by("item").agg(passed=passed).filter("passed")["item"]
