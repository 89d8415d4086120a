"""Running the `forefetch` policy over a picture of the cache, and sending the fetches that it plans."""

import math
import time
from functools import partial

import numpy as np

from forefetch.cache.external import ExternalCache
from forefetch.cache.live import USUAL_SECONDS
from forefetch.cache.live_plans import PrefetchPlan
from forefetch.cache.settings import PolicySettings
from forefetch.live.results import Link
from forefetch.traffic.cache_statuses import Served, served_by_word
from forefetch.warmer.fetcher import WarmQueue
from forefetch.warmer.filling import Fill, age_of
from forefetch.warmer.findings import WarmUrl
from forefetch.warmer.watcher import LogNews

_HIT = {Served.HIT: True, Served.STALE: False, Served.MISS: False}


class Planner:
    """Tells the policy of `simulate --policy warmer` what the log and the warmer's own fetches show."""

    def __init__(self, queue: WarmQueue, settings: PolicySettings | None, min_probability: float) -> None:
        self.policy = ExternalCache[str](settings)
        self._queue, self._findings, self._min_probability = queue, queue.findings, min_probability
        self._urls: dict[int, str] = {}  # by item
        self._linked: dict[str, tuple[WarmUrl, Link]] = {}  # by URL: all that may be planned
        self._failed: list[int] = []
        self._looking: set[int] = set()  # the routes of which a URL is being asked for its lifetime
        self._trying: set[int] = set()  # those of which a new URL is being fetched, to see if it is kept

    def follow(self, news: LogNews, now: float) -> None:
        judged, forecast = news.judged, news.judged.forecast
        if judged.renumbered:
            self.forget_items()
        for link, target in zip(judged.links, news.linked, strict=True):
            safe = link.safe and self._queue.can_fetch(target)
            self.policy.link(link.item, link.url, link.size, safe, self._findings.lifetime(target))
            self._urls[link.item], self._linked[link.url] = link.url, (target, link)
        for target, (size, status, seconds) in zip(news.requested, news.answers, strict=True):
            self._observe(target, size, served_by_word(status), seconds, now)
        for playlist in news.playlists:
            self._queue.want_read(playlist)
        likely = np.where(forecast.soon >= self._min_probability, forecast.item, np.int32(-1))
        self._send(self.policy.advise(judged.events, forecast._replace(item=likely)))

    def tick(self, now: float) -> None:
        self._send(self.policy.tick(now))
        stats = self.policy.stats()
        self._queue.totals.used = int(stats.used + stats.late)

    def take_failed(self) -> list[int]:
        """The items whose fetches have brought nothing since the last call."""
        failed, self._failed = self._failed, []
        return failed

    def forget_items(self) -> None:
        """Another model numbers its items anew."""
        self.policy.unlink_all()
        self._urls, self._linked, self._failed = {}, {}, []

    def _observe(self, target: WarmUrl, size: int, served: Served, seconds: float | None, now: float) -> None:
        if served is Served.PASSED:  # as for a signed-in visitor, which says nothing of the stored copy
            return
        lifetime = _expiry(now, self._findings.lifetime(target)) - now
        lifetime *= not self._findings.rests(target, now)
        origin_seconds = seconds if seconds and served is Served.MISS else self._findings.usual_seconds
        self.policy.observe(
            target.url, size, lifetime, now, _HIT.get(served), origin_seconds or USUAL_SECONDS
        )
        safe = target.url in self._linked and self._linked[target.url][1].safe and not self._queue.dry_run
        if not safe or not lifetime or target.route in self._looking:
            return
        if self._findings.is_worth_a_look(target, served is Served.MISS):
            self._looking.add(target.route)
            self._queue.want_now(target, partial(self._looked, self._findings.lifetime(target)))

    def _looked(self, assumed: float, target: WarmUrl, fill: Fill | None) -> None:
        self._looking.remove(target.route)
        if fill and fill.lifetime < assumed:  # the policy would wait for too late an expiry
            self.policy.remove(target.url)

    def _send(self, plan: PrefetchPlan[str]) -> None:
        for urls, is_refresh in ((plan.prefetch, False), (plan.refresh, True)):
            for url in urls:
                if url in self._linked and (is_refresh or self._admit(*self._linked[url])):
                    target, link = self._linked[url]
                    self._queue.want_now(target, partial(self._ended, link, is_refresh))
                else:
                    self.policy.cancel(url)

    def _admit(self, target: WarmUrl, link: Link) -> bool:
        """New URLs go one at a time, until the cache has kept an answer of their route."""
        if not self._queue.is_complete(target.url, link.served):
            return False
        if link.served or self._queue.dry_run or self._findings.of_route(target).kept:
            return True
        is_first = target.route not in self._trying
        self._trying.add(target.route)
        return is_first

    def _ended(self, link: Link, is_refresh: bool, target: WarmUrl, fill: Fill | None) -> None:
        url, now, known = target.url, time.time(), self._findings.of_url(target)
        self._trying.discard(target.route)
        if fill is None and self._queue.dry_run:
            self.policy.insert(
                url, link.size, expires=now + self._findings.lifetime(target), now=now, ahead=True
            )
        elif fill is None:
            self.policy.cancel(url)
        elif fill.reason or fill.answer.is_trouble or fill.answer.response is None:
            self.policy.fail(url)
            self._failed += [link.item] * (self._urls.get(link.item) == url)
        elif not fill.found:
            known.hits, answer = 0, fill.answer
            expires = _expiry(answer.received, fill.lifetime)
            self.policy.insert(url, answer.size, answer.seconds, expires, now=now, ahead=True)
        elif (age := age_of(fill.answer.response)) is not None:
            self.policy.found(url, expires=_expiry(fill.answer.received - age, fill.lifetime))
        else:
            # nginx hides how old a hit is. Asking again early costs the origin nothing.
            wait = 2.0 ** min(known.hits, 20) if is_refresh else math.inf
            known.hits += 1
            self.policy.found(url, expires=now + max(min(wait, fill.lifetime / 3), 1))


def _expiry(filled: float, lifetime: float) -> float:
    """Caches count in whole seconds, so a copy lives until the end of its last one."""
    return math.floor(filled) + lifetime + 1
