"""Collecting the prefetches that name a tier, and the requests that show their use, in bounded memory."""

import polars as pl

from forefetch.browser.rules.hovering import ROUND_TRIP_SECONDS
from forefetch.http.browsers import TAG
from forefetch.traffic.clients.forwarded import forwarded_hops, network_of, real_client
from forefetch.traffic.prefetches.markers import BEACON_PATH, is_speculative
from forefetch.traffic.prefetches.tagged import whole_wait
from forefetch.traffic.prepare import Traffic, prepare
from forefetch.traffic.profiling import profile_site
from forefetch.traffic.urls import path_of
from forefetch.training.spill_buffer import detached

MOST_REQUESTS = 300_000
FEWEST_SAMPLED = 1000  # addresses
VISITOR = pl.struct(pl.col("client", "agent").fill_null("")).hash().alias("visitor")
ADDRESS = network_of(pl.col("client").fill_null("")).hash().alias("address")


class PrefetchCollector:
    """Takes the request table batch by batch. Past `MOST_REQUESTS`, it keeps a sample of whole addresses."""

    def __init__(self, keep_bots: bool) -> None:
        self.step = 1
        """One address in so many is kept."""
        self.is_cut = False
        """There were too few addresses to sample, so the earlier requests were dropped."""
        self.saw_prefetches = False
        """With or without a tier."""
        self._keep_bots = keep_bots
        self._hops: int | None = None
        self._agents = pl.Series(dtype=pl.String)  # that prefetched in the batch before
        self._parts: list[pl.DataFrame] = []

    def add(self, batch: pl.DataFrame) -> None:
        if not self.saw_prefetches:
            is_sign = is_speculative(pl.col("purpose")) | pl.col("url").str.starts_with(BEACON_PATH)
            self.saw_prefetches = batch.select(is_sign.any()).item()
        agent = pl.col("agent").fill_null("")
        agents = batch.select(agent.filter(pl.col("tags").str.contains(TAG, literal=True)).unique())["agent"]
        wanted, self._agents = pl.concat([self._agents, agents]), agents
        if wanted.is_empty():
            return
        self._hops = forwarded_hops(batch.head(20_000)) if self._hops is None else self._hops
        rows = batch.filter(agent.is_in(wanted.implode()))
        rows = rows.with_columns(real_client(rows, self._hops), forwarded_for=pl.lit(None, pl.String))
        self._parts.append(detached(rows.with_columns(ADDRESS).filter(pl.col("address") % self.step == 0)))
        while sum(map(len, self._parts)) > MOST_REQUESTS:
            self._thin_out()

    def traffic(self) -> Traffic | None:
        """What was collected, prepared as for training; None if no request named a tier."""
        if not any(map(len, self._parts)):
            return None
        table = pl.concat(self._parts).drop("address")
        return prepare(table, keep_bots=self._keep_bots, by_behaviour=False, profile=profile_site(table))

    def _thin_out(self) -> None:
        if pl.concat(part["address"] for part in self._parts).n_unique() > FEWEST_SAMPLED:
            self.step *= 2
            for at, part in enumerate(self._parts):
                self._parts[at] = detached(part.filter(pl.col("address") % self.step == 0))
        else:
            self.is_cut = True
            self._parts = [detached(pl.concat(self._parts).tail(MOST_REQUESTS * 3 // 4))]


def outcomes(traffic: Traffic) -> pl.DataFrame:
    """For each tagged prefetch: `visitor`, `tier`, `phone`, `path`, `used`, and `wait_ms` and `saved_ms`."""
    wait = pl.when(pl.col("ttfb").is_not_null()).then(whole_wait(ROUND_TRIP_SECONDS))
    return traffic.prefetches.select(
        VISITOR,
        "tier",
        "phone",
        "used",
        is_logged=True,
        path=path_of(pl.col("url")),
        wait_ms=1000 * wait,
        saved_ms=1000 * (wait - pl.col("ttfb")),
    )
