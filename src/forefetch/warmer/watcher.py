"""Reading the lines of the cache's live log: what was asked for, and what will be next."""

import logging
from typing import NamedTuple

import numpy as np
import polars as pl

from forefetch.errors import ForefetchError
from forefetch.http.playlists import PLAYLIST_TARGET
from forefetch.live.batch import RequestBatch
from forefetch.live.learner import LiveLearner
from forefetch.live.memo import RuleMemo
from forefetch.live.results import JudgedForecast
from forefetch.logs.parsing.line_parser import LineParser
from forefetch.traffic.cache_statuses import were_passed
from forefetch.traffic.encoding.url_index import url_prefix
from forefetch.traffic.urls import host_of, identities
from forefetch.warmer.destination import Destination
from forefetch.warmer.findings import WarmUrl

_ROUTE = np.dtype([("key", "u8"), ("playlist", "?")], align=True)
_MOST_ROUTED = 100_000
_LONGEST_AGENT = 200
_ROUTE_SECONDS = 600  # for which a URL's route is remembered, as more routes are learned
_ENOUGH_TO_TELL = 20  # lines with no request among them, or requests with none for the site

_log = logging.getLogger("forefetch")


class LogNews(NamedTuple):
    judged: JudgedForecast
    linked: list[WarmUrl]  # for each of `judged.links`
    requested: list[WarmUrl]  # by the visitors' GETs that were served
    answers: list[tuple[int, str | None, float | None]]  # to those: the size or 0, cache status and seconds
    playlists: list[WarmUrl]  # those of `requested` that strangers got, and that the warmer may read


class Watcher:
    """Feeds log lines to a learner. It runs off the event loop."""

    def __init__(self, learner: LiveLearner, parser: LineParser, destination: Destination) -> None:
        self._learner, self._parser, self._destination = learner, parser, destination
        learner.begin()
        self._routes, self._routes_since = RuleMemo(_ROUTE, self._read_routes, _MOST_ROUTED), 0.0
        self._unread, self._foreign = 0, 0.0
        self._secure_lead = 0  # the site's own referrers with https, less those without

    @property
    def secure(self) -> bool | None:
        """Whether visitors come over HTTPS, if their referrers have shown it."""
        return self._secure_lead > 0 if self._secure_lead else None

    def read(self, lines: list[str], now: float, failed: list[int], origin_seconds: float = 0) -> LogNews:
        """Learn from lines. Our own clock stands in for the log's, which may be coarse, or lack a zone."""
        table = self.parse(lines)
        batch = RequestBatch.of_table(table)._replace(time=[now] * table.height)
        judged = self._learner.observe(batch, failed, origin_seconds)
        if judged.renumbered or now - self._routes_since > _ROUTE_SECONDS:
            self._routes_since = now
            self._routes.clear()
        requests = table[np.unique(judged.rows)].filter(
            pl.col("status") // 100 != 4, pl.col("method") == "GET"
        )
        requests = requests.with_columns(
            url=url_prefix(pl.col("host").fill_null(""), self._learner.pipeline.profile) + pl.col("url"),
            bytes=pl.when(pl.col("status").is_in((200, 206))).then("bytes").fill_null(0),
        )
        self._note_scheme(requests)
        urls = [*requests["url"], *(link.url for link in judged.links)]
        self._explain_if_foreign(urls[: requests.height])
        agents = [*requests["agent"], *(table["agent"][link.row] for link in judged.links)]
        routes = self._routes(url=urls)
        targets = [
            WarmUrl(url, route, (agent or "")[:_LONGEST_AGENT])
            for url, route, agent in zip(urls, routes["key"].tolist(), agents, strict=True)
        ]
        answers = requests.select("bytes", "cache_status", "duration").rows()
        shared = (requests["user"].fill_null("") == "").to_numpy() & ~were_passed(requests["cache_status"])
        playlists = [targets[row] for row in np.flatnonzero(routes["playlist"][: requests.height] & shared)]
        return LogNews(judged, targets[requests.height :], targets[: requests.height], answers, playlists)

    def parse(self, lines: list[str]) -> pl.DataFrame:
        table = self._parser.parse(lines)
        unread = 0 if table.height else self._unread + len(lines)
        if self._unread < _ENOUGH_TO_TELL <= unread:
            _log.warning("No request found in %d lines such as %.200r; check --format.", unread, lines[-1])
        self._unread = unread
        return table

    def renew(self) -> bool:
        """As `LiveLearner.renew`, with a warning in the place of an error."""
        try:
            return self._learner.renew()
        except ForefetchError as error:
            _log.warning("%s", error)
            return False

    def _read_routes(self, new: pl.DataFrame) -> pl.DataFrame:
        judge, urls = self._learner.pipeline.urls.judge, identities(new["url"])
        playlist = np.array([bool(PLAYLIST_TARGET.match(url.encode())) for url in new["url"]])
        if playlist.any():
            playlist[playlist] = judge.pass_by_text(new["url"].filter(playlist))
        return pl.DataFrame({"key": judge.route_keys(urls), "playlist": playlist})

    def _note_scheme(self, requests: pl.DataFrame) -> None:
        if self._destination.hides_scheme:
            referrer = pl.col("referrer")
            own = requests.filter(host_of(referrer) == self._destination.host)["referrer"]
            self._secure_lead += 2 * int(own.str.starts_with("https:").sum()) - len(own)

    def _explain_if_foreign(self, urls: list[str]) -> None:
        if not urls or self._foreign >= _ENOUGH_TO_TELL or self._destination.via:
            return
        reachable = any(map(self._destination.locate, urls))
        self._foreign = np.inf if reachable else self._foreign + len(urls)
        if not reachable and self._foreign >= _ENOUGH_TO_TELL:
            host = urls[0].removeprefix("http://").partition("/")[0]
            advice = "Passing over the requests for %.100r; if that is the site, add --header 'Host: NAME'."
            _log.warning(advice, host)
