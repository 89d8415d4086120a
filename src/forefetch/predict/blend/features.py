"""The numbers that describe a visit and each of its candidates to the reranker.

Stored weights depend on their order. Both lists start with one column per kind of context.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from forefetch.compiled import Record, as_int, tight
from forefetch.mining.contexts import ANY, ANY_KEY, KINDS, LINK, LINK_BEFORE, NEARBY, NEIGHBOUR, PAGE
from forefetch.mining.count_table import Counts, find
from forefetch.mining.recent_requests import RecentRequests, item_at, time_at
from forefetch.mining.stream import Traits
from forefetch.mining.trends import LEVELS, TRENDING_PAGES, TrendArrays, growth, trend_key
from forefetch.predict.blend.candidates import (
    AGREEMENT,
    FAST_LINK,
    FOLLOWERS,
    SLOW_LINK,
    SLOW_LINK_BEFORE,
    TRENDING,
    CandidatePool,
)

SHORTLIST = 16
LONGLIST = 64  # described only for rankings wider than the shortlist
_RENORMALISED = (1, PAGE, NEARBY)
_BACKED_BY = ((FAST_LINK, LINK), (SLOW_LINK, LINK), (SLOW_LINK_BEFORE, LINK_BEFORE))
_SOURCES = KINDS + 20 - NEIGHBOUR  # plus a further source, the column of a guess's share there
_SHARES, _LEVELS_READ = _SOURCES + TRENDING, 4  # shares at the shortest half-lives, trends at the longest
_TRENDS = _SHARES + 2 * _LEVELS_READ - LEVELS  # plus a level
GUESS_FEATURES = _SHARES + 2 * _LEVELS_READ + 1
VISIT_FEATURES = KINDS + 26
# The columns of neighbours and trends come after these.
BASIC_GUESS_FEATURES, BASIC_VISIT_FEATURES = KINDS + 20, KINDS + 18
_ZERO, _ONE, _MOST = np.float32(0), np.float32(1), np.float32(4)

_DOUBT = np.float32(0.3)  # added to both counts of a trend
_PSEUDOCOUNT = 10.0  # requests at the long-term shares, added to every recent count
_YOUNG = np.float32(7200)  # seconds after its first request at which a URL is half as new

SCALE = np.dtype([(name, "f4") for name in ("left", "per_request", "to_share", "lasting")])


class Features(NamedTuple):
    item: NDArray[np.int32]  # request by place, padded with -1
    prior: NDArray[np.float32]  # the rough vote's odds
    guess: NDArray[Any]  # request by place by feature: float32, or bytes while kept for fitting
    visit: NDArray[np.float32]  # request by feature

    @staticmethod
    def empty(rows: int, places: int = SHORTLIST, guess_type: type = np.float32) -> "Features":
        shape = (rows, places)
        return Features(
            np.empty(shape, np.int32),
            np.empty(shape, np.float32),
            np.empty((*shape, GUESS_FEATURES), guess_type),
            np.empty((rows, VISIT_FEATURES), np.float32),
        )

    def rows(self, which: slice | NDArray[np.int64]) -> "Features":
        return Features(*(column[which] for column in self))  # type: ignore[arg-type]


class SiteCounts(NamedTuple):
    """All the site-wide counts that features are read from."""

    counts: Counts
    tallies: NDArray[np.void]
    traits: Traits
    floor: float
    trends: TrendArrays
    scales: NDArray[np.void]  # see `scale_trends`


@tight
def repeat_rate(tally: Record) -> np.float32:
    """The share of a URL's requests that its visit had made before."""
    return (max(tally.repeats, _ZERO) + np.float32(0.2)) / (max(tally.requests, _ZERO) + _ONE)


@tight
def _scaled_log(value: float) -> np.float32:
    return np.float32(0.25) * np.float32(math.log(np.float32(1 + value))) if value > 0 else _ZERO


@tight
def describe_visit(
    site: SiteCounts,
    recent: RecentRequests,
    slot: int,
    pool: CandidatePool,
    pages: float,
    drift: float,
    out: NDArray[np.float32],
) -> None:
    head, last = recent.head[slot], item_at(recent, slot, 0)
    out[0] = 1  # the reranker's bias
    for kind in range(1, KINDS):
        out[kind] = _scaled_log(pool.totals[kind])
    # ANY's total is the same everywhere; its column holds the share of visits that go on from here.
    out[ANY] = pool.totals[1] / (max(site.tallies[last].requests, pool.totals[1]) + 1)
    for position in range(len(_RENORMALISED)):
        out[KINDS + position] = pool.fetched[_RENORMALISED[position]]
    gap = time_at(recent, slot, 0) - time_at(recent, slot, 1) if head.in_visit > 1 else 0.0
    gap_before = time_at(recent, slot, 1) - time_at(recent, slot, 2) if head.in_visit > 2 else 0.0
    url, requests = site.trends.urls[last], max(site.tallies[last].requests, _ZERO)
    values = (
        _scaled_log(gap),
        _scaled_log(gap_before),
        np.float32(gap == 0),
        np.float32(1 / head.in_visit),
        _scaled_log(head.in_visit),
        _scaled_log(min(head.requests - head.in_visit, 64)),
        np.float32(site.traits[last].is_page),
        _scaled_log(head.assets_since_page) * np.float32(2),
        np.float32((head.pages + 0.3) / (head.in_visit + 1)),
        np.float32(head.repeats / (head.in_visit + 1)),
        np.float32(head.repeated),
        np.float32(head.status == 304),
        np.float32(head.unchanged / head.in_visit),
        _scaled_log(head.pages),
        np.float32(head.in_visit > 1 and site.traits[item_at(recent, slot, 1)].is_page),
        np.float32(pages),
        np.float32(drift),
        _scaled_log(pool.totals[NEIGHBOUR]),
        _scaled_log(min(pool.totals[FAST_LINK], 50)),
        _scaled_log(min(pool.totals[SLOW_LINK], 50)),
        np.float32(_staleness(site.trends, site.scales) * drift),
        _trend(url, requests, site.scales, 2) * np.float32(0.5),
        _trend(url, requests, site.scales, 4) * np.float32(0.5),
    )
    for index in range(len(values)):
        out[KINDS + len(_RENORMALISED) + index] = values[index]


@tight
def describe_guess(
    site: SiteCounts,
    recent: RecentRequests,
    slot: int,
    pool: CandidatePool,
    index: np.uint32,
    place: int,
    prior: np.float32,
    now: float,
    out: NDArray[np.float32],
) -> None:
    """Write one candidate's features. Each is from 0 to 4, and the reranker sees its square root."""
    candidate, head, shares = pool.candidates[index], recent.head[slot], pool.shares[index]
    traits, tally = site.traits[np.uint32(candidate.id)], site.tallies[np.uint32(candidate.id)]
    last, requests, age = site.traits[item_at(recent, slot, 0)], max(tally.requests, _ZERO), candidate.age
    share = requests / (pool.totals[ANY] + _ONE)
    for kind in range(KINDS):
        out[kind] = shares[kind]
    out[0], out[ANY] = _ONE / np.float32((1 + place) ** 2), np.sqrt(share)
    for position, kind in enumerate(_RENORMALISED):
        rest = max(_ONE - pool.fetched[kind], _ZERO) + np.float32(0.05)
        rest += shares[kind] * np.float32(kind == NEARBY)
        out[KINDS + position] = np.float32(candidate.times == 0) * min(shares[kind] / rest, _ONE) ** 2
    elapsed = np.float32(max(time_at(recent, slot, 0) - time_at(recent, slot, as_int(max(age - 1, 0))), 0))
    values = (
        prior / (_ONE + prior),
        np.float32(candidate.times > 0),
        np.float32((age > 0) & (candidate.times == 0)),
        np.float32(min(candidate.times, 16)) * np.float32(0.25),
        np.float32(age == 1),
        np.float32(4 * (age > 0)) / np.float32((1 + age) ** 2),
        np.float32((age > 0) & (age <= head.assets_since_page)),
        _MOST * elapsed / (elapsed + np.float32(600)),
        min(candidate.followed, _MOST),
        (min(candidate.preceded, np.float32(2)) + np.float32(2 * (candidate.id == head.page[1]))) / _MOST,
        np.float32(2) * candidate.habit,
        np.float32(traits.is_page),
        np.float32(traits.template == last.template),
        requests / (requests + np.float32(100)),
        np.float32(traits.directory == last.directory),
        np.float32((head.page[0] >= 0) & (traits.directory == site.traits[head.page[0]].directory)),
        min(repeat_rate(tally), _ONE),
    )
    for position in range(len(values)):
        out[KINDS + len(_RENORMALISED) + position] = values[position]
    for kind in range(NEIGHBOUR, FAST_LINK):
        out[_SOURCES + kind] = _MOST * min(shares[kind] * (shares[kind] if kind == AGREEMENT else _ONE), _ONE)
    # Where little is recent, the long-term share stands in; so stale counts look like a steady site.
    for kind, lasting in _BACKED_BY:
        out[_SOURCES + kind] = _MOST * min(shares[kind] + shares[lasting] / (pool.totals[kind] + _ONE), _ONE)
    url = site.trends.urls[np.uint32(candidate.id)]
    for level in range(_LEVELS_READ):
        out[_SHARES + level] = _MOST * min(_recent_share(url, share, site.scales, level), _ONE)
    for level in range(LEVELS - _LEVELS_READ, LEVELS):
        out[_TRENDS + level] = _trend(url, requests, site.scales, level)
    out[GUESS_FEATURES - 1] = _novelty(url, now)


@tight
def scale_trends(trends: TrendArrays, now: float, requests: float, scales: NDArray[np.void]) -> None:
    """For each half-life, compute the factors that turn the stored counts into counts as of `now`."""
    left = growth(trends.landmark - now)
    for level in range(LEVELS):
        scale, kept = scales[level], left[level] * (trends.totals[level] * left[level] > 1e-3)
        total = trends.totals[level] * kept
        scale.left, scale.per_request = kept, total / (requests + 1)
        scale.to_share, scale.lasting = kept / (total + _PSEUDOCOUNT), _PSEUDOCOUNT / (total + _PSEUDOCOUNT)


@tight
def _recent_share(url: Record, share: np.float32, scales: NDArray[np.void], level: int) -> np.float32:
    """A URL's share of the requests at this level, given its long-term share."""
    return url.counts[level] * scales[level].to_share + share * scales[level].lasting  # type: ignore[no-any-return]


@tight
def _trend(url: Record, requests: np.float32, scales: NDArray[np.void], level: int) -> np.float32:
    """From 0 to 4: a URL's count at this level, against what its `requests` would give. Steady is 0.8."""
    count = url.counts[level] * scales[level].left + _DOUBT
    expected = requests * scales[level].per_request + _DOUBT
    return np.float32(4) * count / (count + np.float32(4) * expected)  # type: ignore[no-any-return]


@tight
def _novelty(url: Record, now: float) -> np.float32:
    """From 2 for a URL that has just had its first request, to 0 after a day."""
    age = np.float32(now - url.first_seen)
    left = max(_YOUNG / (_YOUNG + abs(age)) - np.float32(1 / 13), np.float32(0))
    return np.float32(2 * (age >= 0)) * left


@tight
def _staleness(trends: TrendArrays, scales: NDArray[np.void]) -> float:
    """About 0.5 while requests are counted as they come, and 1 soon after that has stopped."""
    fast, slow = trends.totals[0] * scales[0].left * 64 + 0.1, trends.totals[3] * scales[3].left + 1
    return float(slow / (fast + slow))


@tight
def drift_of(trends: TrendArrays, tallies: NDArray[np.void], requests: float) -> float:
    """How fast the site changes: the share of trending pages' requests that their past does not predict."""
    links, scale = trends.links, growth(trends.landmark - trends.latest)[TRENDING_PAGES]
    context = links.contexts[find(links, trend_key(ANY_KEY, TRENDING_PAGES))]
    excess, total = 0.0, 1.0
    for at in range(context.first, context.first + min(context.length, FOLLOWERS)):
        count, past = links.top[at].count * scale, max(tallies[links.top[at].id].requests, 0)
        expected = trends.totals[TRENDING_PAGES] * scale * past / (max(requests, 0) + 1)
        excess, total = excess + max(count - expected - 3 * math.sqrt(expected + 1), 0), total + count
    return excess / total
