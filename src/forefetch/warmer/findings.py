"""What the warmer has found out about the cache, by URL and by route."""

from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from forefetch.warmer.variants import Kind

UNSTATED_LIFETIME = 120.0  # Varnish's default, and shorter than most others
REST_SECONDS = 3600.0

_MOST_URLS, _MOST_ROUTES = 100_000, 10_000
_REFUSALS, _REFUSALS_AFTER_SUCCESS = 3, 10  # in a row, to stop fetching a route
_FIRST_CHECKS, _CHECK_EVERY = 2, 20
_REQUESTS_FOR_A_LOOK = 3
_SHORTEST_ASSUMED = 10.0


class WarmUrl(NamedTuple):
    url: str  # as the model names it
    route: int
    agent: str = ""  # of the client who is expected to ask for it


@dataclass(slots=True)
class UrlFindings:
    lifetime: float = 0.0  # 0 while unknown
    rests_until: float = 0.0
    read_at: float = 0.0  # when it was last asked for as a playlist
    misses: int = 0  # of visitors, while its lifetime is unknown
    hits: int = 0  # the warmer's requests in a row that found a copy of unknown age


@dataclass(slots=True)
class RouteFindings:
    lifetime: float = 0.0
    rests_until: float = 0.0
    requests: int = 0  # of visitors, while its lifetime is unknown
    kind: Kind | None = None
    varied: frozenset[str] = frozenset()
    says_hits: bool = False  # the cache has called an answer of this route a hit
    kept: int = 0
    refusals: int = 0  # in a row
    # Passed checks, by what the origin's headers had against keeping the answer. A failed one ends sampling.
    checked: Counter[str] = field(default_factory=Counter)
    failed_a_check: bool = False

    def is_check_due(self, objection: str) -> bool:
        return self.failed_a_check or self.checked[objection] < _FIRST_CHECKS or not self.kept % _CHECK_EVERY


class CacheFindings:
    """Lifetimes, and what not to fetch for a while, for the latest URLs and routes.

    Times are seconds since 1970. `ttl` is the lifetime in a cache that ignores what answers say.
    """

    def __init__(self, ttl: float | None) -> None:
        self.ttl = ttl
        self.usual_seconds = 0.0
        """How long the origin has lately taken to answer; 0 until it has."""
        self._urls = lru_cache(_MOST_URLS)(lambda _: UrlFindings())  # by hash, so that long URLs take no room
        self._routes = lru_cache(_MOST_ROUTES)(lambda _: RouteFindings())
        self._shortest = UNSTATED_LIFETIME

    def of_url(self, target: WarmUrl) -> UrlFindings:
        return self._urls(hash(target.url))

    def of_route(self, target: WarmUrl) -> RouteFindings:
        return self._routes(target.route)

    def rests(self, target: WarmUrl, now: float) -> bool:
        return now < max(self.of_url(target).rests_until, self.of_route(target).rests_until)

    def lifetime(self, target: WarmUrl) -> float:
        """The URL's own if that is known, or else its route's. Failing both, it errs on the short side."""
        known = self.ttl or self.of_url(target).lifetime or self.of_route(target).lifetime
        return known or self._shortest

    def is_worth_a_look(self, target: WarmUrl, missed: bool) -> bool:
        """Count a visitor's request, and say whether to ask for the URL now, to learn its lifetime.

        The visitor has just had it cached, so that costs the origin nothing unless it is uncacheable.
        """
        url, route = self.of_url(target), self.of_route(target)
        route.requests += not route.lifetime
        url.misses += missed and not url.lifetime
        due = not self.ttl and max(route.requests, url.misses) >= _REQUESTS_FOR_A_LOOK
        if due:
            route.requests = url.misses = 0
        return due

    def note_kept(self, target: WarmUrl, lifetime: float, origin_seconds: float | None) -> None:
        if origin_seconds is not None:
            self.usual_seconds += (origin_seconds - self.usual_seconds) * (0.1 if self.usual_seconds else 1)
        route = self.of_route(target)
        route.kept, route.refusals = route.kept + 1, 0
        self.of_url(target).lifetime = route.lifetime = lifetime
        self._shortest = min(self._shortest, max(lifetime, _SHORTEST_ASSUMED))

    def note_refused(self, target: WarmUrl, now: float, speaks_for_route: bool) -> None:
        self.of_url(target).rests_until = now + REST_SECONDS
        route = self.of_route(target)
        route.refusals += speaks_for_route
        if route.refusals >= (_REFUSALS_AFTER_SUCCESS if route.kept else _REFUSALS):
            route.rests_until = now + REST_SECONDS
