"""What became of each tagged prefetch that was collected."""

from typing import NamedTuple

import polars as pl

from forefetch.browser.rules.hovering import ROUND_TRIP_SECONDS
from forefetch.experiment.clients import VISITOR
from forefetch.experiment.limits import ceiling, is_flood, with_sender
from forefetch.experiment.prefetches import IS_TAGGED, PrefetchCollector
from forefetch.experiment.requests import PERIOD
from forefetch.http.browsers import REFUSED
from forefetch.logs.table import SCHEMA
from forefetch.traffic.prefetches.markers import is_speculative, tier_of
from forefetch.traffic.prefetches.tagged import whole_wait
from forefetch.traffic.prefetches.views import PrefetchUse
from forefetch.traffic.prepare import prepare
from forefetch.traffic.profile import SiteProfile
from forefetch.traffic.profiling import profile_site
from forefetch.traffic.urls import path_of

_NTH = pl.int_range(pl.len()).over("visitor").alias("nth")


class PrefetchOutcomes(NamedTuple):
    rows: pl.DataFrame
    """A row for each prefetch: who made it and when, its tier and path, and what its use saved."""
    use: PrefetchUse
    flooded: int
    """The number of prefetches that were left out as floods."""
    shared_addresses: bool


def outcomes(collector: PrefetchCollector) -> PrefetchOutcomes | None:
    """Match the prefetches with their uses, as training does; None if no person's prefetch names a tier."""
    if (table := collector.table()) is None:
        return None
    senders = with_sender(table.filter(IS_TAGGED)).group_by("sender").len()
    floods = senders.filter(is_flood(pl.col("len"), ceiling(senders["len"])))
    table = table.filter(~pl.any_horizontal(pl.col("address", "visitor").is_in(floods["sender"].implode())))
    profile = _profile(table)
    traffic = prepare(
        table.select(*SCHEMA), keep_bots=collector.keep_bots, by_behaviour=False, profile=profile
    )
    if traffic.prefetches.is_empty():
        return None
    wait = pl.when(pl.col("ttfb").is_not_null()).then(whole_wait(ROUND_TRIP_SECONDS))
    rows = traffic.prefetches.with_columns(VISITOR).select(
        "visitor",
        _NTH,
        "tier",
        "phone",
        "used",
        counts_unused=True,
        path=path_of(pl.col("url")),
        wait_ms=1000 * wait,
        saved_ms=1000 * (wait - pl.col("ttfb")),
    )
    rows = rows.join(_as_logged(table), on=["visitor", "nth"], how="left")
    return PrefetchOutcomes(rows, traffic.prefetch_use, int(floods["len"].sum()), profile.shared_addresses)


def _profile(table: pl.DataFrame) -> SiteProfile:
    """The log's profile without the addresses with the most agents, so that none passes for a CDN."""
    agents = table.group_by("address").agg(pl.col("agent").n_unique())
    usual = agents.filter(pl.col("agent") <= ceiling(agents["agent"]))["address"]
    return profile_site(table.filter(pl.col("address").is_in(usual.implode())).select(*SCHEMA))


def _as_logged(table: pl.DataFrame) -> pl.DataFrame:
    """The address and period of each visitor's `nth` prefetch. `prepare` may have moved its time."""
    rows = table.filter(is_speculative(pl.col("purpose")), tier_of(pl.col("tags")).is_not_null())
    rows = rows.filter(pl.col("status").ne_missing(REFUSED)).sort("time")
    return rows.with_columns(pl.col("time").dt.epoch("s")).select("visitor", _NTH, "address", PERIOD)
