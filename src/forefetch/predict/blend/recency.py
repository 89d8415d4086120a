"""Reading the fading counts: recent links and trending pages as candidates, and each URL's trend and age."""

import math

import numpy as np
from numpy.typing import NDArray

from forefetch.compiled import Record, tight
from forefetch.mining.contexts import ANY_KEY
from forefetch.mining.count_table import Counts, find
from forefetch.mining.trends import (
    FAST_LINKS,
    LEVELS,
    SLOW_LINKS,
    TRENDING_PAGES,
    TrendArrays,
    growth,
    trend_key,
)
from forefetch.mining.url_traits import Traits
from forefetch.predict.blend.candidates import (
    FAST_LINK,
    FOLLOWERS,
    SLOW_LINK,
    SLOW_LINK_BEFORE,
    TRENDING,
    CandidatePool,
    add_leaders,
)

_STEADY = 0.05  # a site with less drift is not asked for its fastest counts
_VOTES = np.array([3.0, 8.0, 1.0, 4.0])  # from FAST_LINK to TRENDING, at a drift of 1
_DOUBT = np.float32(0.3)  # added to both counts of a trend
_PSEUDOCOUNT = 10.0  # requests at the long-term shares, added to every recent count
_YOUNG = np.float32(7200)  # seconds after its first request at which a URL is half as new

SCALE = np.dtype([(name, "f4") for name in ("left", "per_request", "to_share", "lasting")])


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
def recent_share(url: Record, share: np.float32, scales: NDArray[np.void], level: int) -> np.float32:
    """A URL's share of the requests at this level, given its long-term share."""
    return url.counts[level] * scales[level].to_share + share * scales[level].lasting  # type: ignore[no-any-return]


@tight
def trend(url: Record, requests: np.float32, scales: NDArray[np.void], level: int) -> np.float32:
    """From 0 to 4: a URL's count at this level, against what its `requests` would give. Steady is 0.8."""
    count = url.counts[level] * scales[level].left + _DOUBT
    expected = requests * scales[level].per_request + _DOUBT
    return np.float32(4) * count / (count + np.float32(4) * expected)  # type: ignore[no-any-return]


@tight
def novelty(url: Record, now: float) -> np.float32:
    """From 2 for a URL that has just had its first request, to 0 after a day."""
    age = np.float32(now - url.first_seen)
    left = max(_YOUNG / (_YOUNG + abs(age)) - np.float32(1 / 13), np.float32(0))
    return np.float32(2 * (age >= 0)) * left


@tight
def staleness(trends: TrendArrays, scales: NDArray[np.void]) -> float:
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
        count, past = links.leaders[at].count * scale, max(tallies[links.leaders[at].id].requests, 0)
        expected = trends.totals[TRENDING_PAGES] * scale * past / (max(requests, 0) + 1)
        excess, total = excess + max(count - expected - 3 * math.sqrt(expected + 1), 0), total + count
    return excess / total


@tight
def add_recent_links(
    links: Counts,
    scales: NDArray[np.void],
    traits: Traits,
    head: Record,
    pages: float,
    drift: float,
    pool: CandidatePool,
    size: int,
) -> int:
    """Enter what has lately followed the visit's last pages, and the trending pages. Return the new size.

    Their votes grow with the site's drift, and on a steady site most are not even read.
    """
    for kind in range(FAST_LINK, TRENDING + 1):
        page = head.page[1] if kind == SLOW_LINK_BEFORE else head.page[0]
        if page < 0 or (drift < _STEADY and kind != SLOW_LINK):
            continue
        level = FAST_LINKS if kind == FAST_LINK else TRENDING_PAGES if kind == TRENDING else SLOW_LINKS
        context = links.contexts[
            find(links, trend_key(ANY_KEY if kind == TRENDING else traits[page].key, level))
        ]
        total = context.total * scales[level].left
        if total > 0.01:
            vote = drift * _VOTES[kind - FAST_LINK]
            pool.totals[kind], pool.votes[kind] = total, pages * vote * total / (total + 5)
            size = add_leaders(
                links, context, 0.0, np.float32(scales[level].left / (total + 1)), pool, kind, 0, size
            )
    return size
