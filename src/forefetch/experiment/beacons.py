"""Collecting the timing beacons of a log, and the requests made around them, in bounded memory."""

import polars as pl

from forefetch.browser.published import TIMING_PATH
from forefetch.experiment.clients import Clients
from forefetch.experiment.prefetches import FEWEST_SAMPLED, IS_TAGGED, PrefetchCollector
from forefetch.experiment.requests import PERIOD, with_page
from forefetch.http.browsers import TIERS, TOUCH_AGENT
from forefetch.traffic.bots.agents import is_bot, is_own
from forefetch.traffic.clients.shared_addresses import is_cloudflare
from forefetch.traffic.prefetches.markers import LONGEST_MS, number, parameter
from forefetch.traffic.urls import OWN_FOLDER

MOST_ROWS = 2_000_000

_LONGEST_PATH = 300
_GROUP, _TIER = pl.Enum(["rules", "control", "plain"]), pl.Enum([*TIERS, "none"])
_URL = pl.col("url")
_IS_BEACON = _URL.str.starts_with(TIMING_PATH + "?")
_IN_PATH = {f"%{byte:02{case}}": chr(byte) for byte in range(33, 127) for case in "xX"}


class BeaconCollector:
    """Takes the request table batch by batch. Past `MOST_ROWS`, it keeps a sample of whole addresses."""

    def __init__(self, keep_bots: bool = False) -> None:
        self.step = 1
        """One address in so many is kept."""
        self.invalid = 0
        self._clients = Clients()
        self.prefetches = PrefetchCollector(keep_bots, self._clients)
        self._keep_bots = keep_bots
        self._views: list[pl.DataFrame] = []
        self._requests: list[pl.DataFrame] = []
        self._before = pl.DataFrame()  # a batch without beacons, whose visits may go on in the next

    def add(self, batch: pl.DataFrame) -> None:
        self._clients.learn(ours := batch.filter(_IS_BEACON | IS_TAGGED))
        self.prefetches.add(batch)
        if not ours.select(_IS_BEACON.any()).item():
            self._before = batch
            return
        rows = pl.concat([self._by_visitor(part) for part in (self._before, batch) if part.height])
        self._before = pl.DataFrame()
        beacons = rows.filter(_IS_BEACON)
        self._views.append(views := _parsed(beacons))
        self.invalid += beacons.height - views.height
        self._requests.append(_counted(rows.filter(~_URL.str.starts_with(OWN_FOLDER))))
        if max(sum(map(len, parts)) for parts in (self._views, self._requests)) > MOST_ROWS:
            self._thin_out()

    def views(self) -> pl.DataFrame:
        """A row per page view: `address`, `visitor`, `time`, its browser, and what its beacon says."""
        return pl.concat(self._views) if self._views else pl.DataFrame()

    def requests(self) -> pl.DataFrame:
        """The `pages` and `requests` of each `visitor` in each `period` of half an hour."""
        return pl.concat(self._requests)

    def _by_visitor(self, batch: pl.DataFrame) -> pl.DataFrame:
        agent = pl.col("agent")
        agents = batch.select(agent.unique())
        unwanted = agents.filter(is_own(agent) if self._keep_bots else is_bot(agent) | is_own(agent))["agent"]
        rows = self._clients.named(batch).select(
            "url",
            "content_type",
            "agent",
            "client",
            "forwarded",
            "address",
            "visitor",
            time=pl.col("time").dt.epoch("s").fill_null(0),
            wanted=~agent.is_in(unwanted.implode()).fill_null(False),
        )
        return rows.filter("wanted", pl.col("address") % self.step == 0)

    def _thin_out(self) -> None:
        """Halve the addresses. Where a few addresses are nearly all of it, keep the latest rows instead."""
        views, requests = self.views(), self.requests()
        if views["address"].n_unique() > FEWEST_SAMPLED:
            self.step *= 2
        kept = pl.col("address") % self.step == 0
        latest = pl.int_range(pl.len(), 0, -1).over("address") <= MOST_ROWS // 2000
        for parts, frame in ((self._views, views), (self._requests, requests)):
            frame = frame.filter(kept)
            parts[:] = [frame.filter(latest) if frame.height > 0.75 * MOST_ROWS else frame]


def _parsed(beacons: pl.DataFrame) -> pl.DataFrame:
    """A row for each valid beacon. Anyone can send one, so those with impossible values are left out."""
    agent, group = pl.col("agent").fill_null(""), pl.col("group")
    path = parameter("url").str.replace_many(_IN_PATH).str.replace(r"[?#].*", "").str.head(_LONGEST_PATH)
    views = beacons.with_columns(group=parameter("group").cast(_GROUP, strict=False)).select(
        "address",
        "visitor",
        "time",
        "forwarded",
        from_cloudflare=is_cloudflare(beacons["client"]),
        agent=agent.hash(),
        phone=agent.str.contains(TOUCH_AGENT),
        other_browser=(agent != "") & ~agent.str.contains("Chrome/", literal=True),
        control=group != "rules",
        in_plain_group=group == "plain",
        tier=parameter("tier").cast(_TIER, strict=False),
        share=number("share", 1),
        ttfb=number("ttfb", LONGEST_MS),
        lcp=number("lcp", LONGEST_MS),
        prefetched=(parameter("prefetched") == "1").fill_null(False),
        path=pl.when(path.str.starts_with("/")).then(path),
    )
    return views.drop_nulls(["control", "ttfb"])


def _counted(rows: pl.DataFrame) -> pl.DataFrame:
    periods = with_page(rows).group_by("address", "visitor", PERIOD)
    return periods.agg(pages=pl.col("page").sum(), requests=pl.len())
