"""The request table of a simulated day. As in nginx's log, a request's time is the second of its end."""

from datetime import UTC, datetime
from ipaddress import IPv4Address
from urllib.parse import quote

import numpy as np
import polars as pl

from benchmarks.simulated.chromium import Rules, browse
from benchmarks.simulated.people import PAGE_SPREAD, Traffic
from benchmarks.simulated.site import Site
from benchmarks.visitors.devices import POINTER, TOUCH
from forefetch.browser.published import USED_PATH
from forefetch.checking.matching import TIERS
from forefetch.http import browsers
from forefetch.logs.table import SCHEMA

_FIRST_DAY, _DAY = datetime(2026, 9, 1, tzinfo=UTC).timestamp(), 86_400
_PUBLIC = "https://site.example"
_ASSETS = ("/static/site.css", "/static/site.js")
_SAFARI = "AppleWebKit/605.1.15 (KHTML, like Gecko) Version/26.0"
_AGENTS = {  # by whether it follows the rules, and is a phone
    (True, False): POINTER.agent,
    (True, True): TOUCH.agent,
    (False, False): "Mozilla/5.0 (Windows NT 10.0; Win64; x64; rv:150.0) Gecko/20100101 Firefox/150.0",
    (
        False,
        True,
    ): f"Mozilla/5.0 (iPhone; CPU iPhone OS 18_6 like Mac OS X) {_SAFARI} Mobile/15E148 Safari/604.1",
}
_FORGED_VISITS = 2000

Client = tuple[float, str, str]  # the start of its visit, its address and its agent


class Log:
    def __init__(self, site: Site, day: int, draw: np.random.Generator) -> None:
        self._site, self._day, self._draw = site, day, draw
        self._rows: list[tuple] = []

    def add_visits(self, traffic: Traffic, rules: Rules) -> None:
        """Every visit has an address of its own."""
        views, outcome = traffic.views, browse(traffic, rules)
        clients = [
            self._client(str(IPv4Address(int(self._draw.integers(11 << 24, 100 << 24)))), _AGENTS[kind])
            for kind in zip(traffic.follows, traffic.phone, strict=True)
        ]
        clicked = {}  # the server's time for each prefetch that is used
        for (visit, page, source, link, _, seconds, shown), used, wait in zip(
            zip(*views, strict=True), outcome.used, outcome.wait, strict=True
        ):
            client, round_trip = clients[visit], traffic.round_trip[visit]
            if source < 0:
                self._land(client, shown, page, seconds)
            elif used:
                clicked[source, link] = seconds
                self._beacon(client, shown + 0.05, page, wait, round_trip)
            else:
                self._add(client, shown, self._site.urls[page], views.page[source], seconds)
        for view, link in np.argwhere(np.isfinite(outcome.fetched)):
            at, tags = (
                views.shown[view] + outcome.fetched[view, link],
                rules.tags[TIERS[outcome.tier[view, link]]],
            )
            self._prefetch(
                clients[views.visit[view]], at, views.page[view], link, tags, clicked.get((view, link))
            )

    def add_forgeries(self, gain: bool) -> None:
        """One IPv4 address and one IPv6 /64 land as visitors do, and then claim a prefetch by each tier.

        The links are the page's least likely. For a `gain`, beacons say that each saved a long wait.
        Otherwise one says that its prefetch saved nothing, and the others seem wasted.
        """
        site, draw = self._site, self._draw
        for number, page in enumerate(draw.choice(len(site.urls), _FORGED_VISITS, p=site.landings)):
            address = f"2001:db8:1:2::{self._day:x}:{number:x}" if number % 2 else "203.0.113.7"
            client = self._client(address, _AGENTS[True, draw.random() < 0.5])
            self._land(client, 0, page, site.seconds[page])
            unlikely = np.argsort(np.where(site.links[page] < 0, 1, site.chances[page]))
            for step, (tier, link) in enumerate(zip(browsers.TIERS, unlikely, strict=False)):
                self._prefetch(client, 1 + 10 * step, page, link, f'"{browsers.TAG}{tier}"')
                if gain or step == number // 2 % len(browsers.TIERS):
                    self._beacon(client, 8 + 10 * step, site.links[page, link], *((0, 2) if gain else (5, 0)))

    def table(self) -> pl.DataFrame:
        names = (
            "time",
            "client",
            "agent",
            "url",
            "referrer",
            "duration",
            "status",
            "bytes",
            "purpose",
            "tags",
        )
        schema = {name: SCHEMA[name] for name in names} | {"time": pl.Float64}
        rows = pl.DataFrame(self._rows, schema, orient="row").sort("time")
        rows = rows.with_columns(time=pl.col("time").cast(pl.Int64) * 1_000_000, method=pl.lit("GET"))
        return rows.select(
            pl.col(name) if name in rows else pl.lit(None).alias(name) for name in SCHEMA
        ).cast(SCHEMA)

    def _client(self, address: str, agent: str) -> Client:
        return _FIRST_DAY + _DAY * (self._day + 0.95 * self._draw.random()), address, agent

    def _land(self, client: Client, at: float, page: int, seconds: float) -> None:
        self._add(client, at, self._site.urls[page], None, seconds)
        for asset in _ASSETS:
            self._add(client, at + 0.02, asset, page, 0.001)

    def _prefetch(
        self, client: Client, at: float, page: int, link: int, tags: str, seconds: float | None = None
    ) -> None:
        target = self._site.links[page, link]
        seconds = seconds or self._site.seconds[target] * self._draw.lognormal(0, PAGE_SPREAD)
        self._add(client, at + seconds, self._site.urls[target], page, seconds, tags=tags)

    def _beacon(self, client: Client, at: float, page: int, wait: float, round_trip: float) -> None:
        query = (
            f"url={quote(self._site.urls[page], safe='')}&ttfb={1000 * wait:.0f}&rtt={1000 * round_trip:.0f}"
        )
        self._add(client, at, f"{USED_PATH}?{query}", page, 0, status=204)

    def _add(
        self,
        client: Client,
        at: float,
        url: str,
        source: int | None,
        seconds: float,
        *,
        status: int = 200,
        tags: str | None = None,
    ) -> None:
        (start, *who), referrer = client, None if source is None else _PUBLIC + self._site.urls[source]
        answer = round(seconds, 3), status, 30_000 * (status == 200)
        self._rows.append((start + at, *who, url, referrer, *answer, tags and "prefetch", tags))
