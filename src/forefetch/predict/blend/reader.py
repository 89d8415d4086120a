"""For each request, pick the likeliest next URLs by a rough vote, and compute their features."""

import numpy as np
from numpy.typing import NDArray

from forefetch.compiled import as_int, read_ahead, tight, tight_kernel
from forefetch.mining.contexts import ANY_KEY, NEARBY, PAGE, REPEAT_KEY
from forefetch.mining.count_table import find
from forefetch.mining.counter import NgramCounts
from forefetch.mining.events import Events
from forefetch.mining.recent_requests import RecentRequests, advance, follow
from forefetch.mining.trends import LEVELS, Trends
from forefetch.predict.blend.candidates import (
    NEIGHBOURS,
    CandidatePool,
    add_followers,
    add_later_followers,
    add_own_requests,
    choose,
    clear,
    find_contexts,
    rank_of,
)
from forefetch.predict.blend.features import (
    GUESS_FEATURES,
    LONGLIST,
    SCALE,
    Features,
    SiteCounts,
    describe_guess,
    describe_visit,
    drift_of,
    repeat_rate,
    scale_trends,
)
from forefetch.predict.blend.page_candidates import (
    add_neighbours,
    add_recent_links,
    add_two_steps,
    page_share,
)

CHUNK = 192  # requests whose features stay in the processor's cache
_FEW_PAGES = 0.25  # where a smaller share of the followers are pages, the sources of pages are not read
_NO_RETURNS, _SOME_RETURNS = 0.001, 0.01  # shares of the requests that their visit had made before


class FeatureReader:
    """Follows visitors, and describes the candidates after each request from the counts as they stand."""

    def __init__(self, ngrams: NgramCounts, trends: Trends) -> None:
        self._ngrams, self._trends = ngrams, trends
        self._recent, self.pool = RecentRequests.empty(), CandidatePool.empty(0)
        self._shortlist, self._longlist = Features.empty(CHUNK), Features.empty(CHUNK, LONGLIST)
        self._scales = np.zeros(LEVELS, SCALE)

    def follow(self, events: Events) -> None:
        """Record events without describing anything."""
        self._recent = self._recent.with_slots(events)
        follow(self._recent, self._ngrams.traits, events)

    def twin(self, events: Events) -> "FeatureReader":
        """A second reader that shares the visitors' state, so that another thread can read other visitors."""
        other = FeatureReader(self._ngrams, self._trends)
        other._recent = self._recent = self._recent.with_slots(events)
        self._trends.arrays(len(self._ngrams.traits))  # grows them now, and not in two threads
        return other

    def read(self, events: Events, wide: bool = False, delay: float = 0.0) -> tuple[Features, Features]:
        """Record up to `CHUNK` events; give the shortlist after each, and if `wide` the longlist.

        The next call overwrites both. With a `delay`, the trends are read as if so many seconds old.
        """
        ngrams, rows = self._ngrams, len(events.item)
        self._recent = self._recent.with_slots(events)
        if len(self.pool.places) < len(ngrams.traits):
            self.pool = CandidatePool.empty(len(ngrams.traits))
        trends, floor = self._trends.arrays(len(ngrams.traits)), max(ngrams.floor, 1e-3)
        site = SiteCounts(ngrams.table.counts, ngrams.tallies, ngrams.traits, floor, trends, self._scales)
        short, long = self._shortlist.rows(slice(rows)), self._longlist.rows(slice(rows * wide))
        fill_features(site, self._recent, self.pool, events, float(delay), short, long)
        for features in (short, long):
            _take_roots(features.guess.ravel())
        return short, long._replace(visit=short.visit[: rows * wide])


@tight
def _score(site: SiteCounts, pool: CandidatePool, size: int, returning: float) -> float:
    """Discount what the visit already has, reward the visitor's own patterns, and return the scores' sum.

    `returning` is 1 where visits come back to URLs, and falls to 0 on a site where they never do.
    """
    scores = 0.0
    for kind in (1, PAGE, NEARBY):
        pool.fetched[kind] = 0
    for index in range(size):
        candidate = pool.candidates[index]
        score = candidate.vote
        if candidate.age:
            own = 0.04 * min(candidate.followed, 4) + 0.01 * min(candidate.preceded, 1)
            is_page, rate = site.traits[candidate.id].is_page, repeat_rate(site.tallies[candidate.id])
            own += is_page * (0.02 * candidate.habit + 0.03 / (2 + candidate.age))
            if candidate.times:
                for kind in (1, PAGE, NEARBY):
                    pool.fetched[kind] += pool.shares[index, kind]
                own += is_page * pool.votes[NEIGHBOURS] * min(rate, 0.3) / (1 + candidate.age)
                score = np.float32((score * min(1.0, 0.1 + 2 * rate) + own) * returning)
            else:
                score = np.float32(score + own)
        pool.scores[index] = score
        scores += score
    for index in range(size):
        pool.order[index] = rank_of(pool.scores[index], index)
    return scores


@tight
def _describe_best(
    site: SiteCounts,
    recent: RecentRequests,
    slot: int,
    pool: CandidatePool,
    scores: float,
    now: float,
    out: Features,
    row: int,
) -> None:
    taken, scale = choose(pool, pool.size[0], out.item.shape[1]), np.float32(1 / (0.1 * scores + 0.03))
    for place in range(taken):
        item = out.item[row, place] = pool.candidates[pool.chosen[place]].id
        read_ahead(site.traits, item)
        read_ahead(site.tallies, item)
        read_ahead(site.trends.urls, item)
    for place in range(taken):
        index = pool.chosen[place]
        prior = out.prior[row, place] = (pool.scores[index] + np.float32(1e-4)) * scale
        describe_guess(site, recent, slot, pool, index, place, prior, now, out.guess[row, place])
    for place in range(taken, out.item.shape[1]):
        out.item[row, place], out.prior[row, place] = -1, 0
        for feature in range(GUESS_FEATURES):
            out.guess[row, place, feature] = 0


@tight_kernel
def fill_features(
    site: SiteCounts,
    recent: RecentRequests,
    pool: CandidatePool,
    events: Events,
    delay: float,
    short: Features,
    long: Features,
) -> None:
    """For each event, gather and score the candidates, and write the features of the best."""
    counts, traits, floor = site.counts, site.traits, site.floor
    requests = max(counts.contexts[find(counts, ANY_KEY)].total, 0)
    repeats = (max(counts.contexts[find(counts, REPEAT_KEY)].total, 0) + 3) / (requests + 1)
    returning = min(max((repeats - _NO_RETURNS) / _SOME_RETURNS, 0.0), 1.0)
    drift = drift_of(site.trends, site.tallies, requests)
    for row in range(len(events.item)):
        slot, now = as_int(events.slot[row]), max(events.time[row], site.trends.latest) + delay
        advance(recent, traits, events, row)
        find_contexts(counts, recent, traits, slot, pool)
        clear(pool)
        scale_trends(site.trends, now, requests, site.scales)
        size, noted = add_followers(counts, floor, pool), 0
        head, pages = recent.head[slot], page_share(counts, traits, pool)
        pages *= pages >= _FEW_PAGES and head.page[0] >= 0
        if pages:
            size = add_recent_links(site.trends.links, site.scales, traits, head, pages, drift, pool, size)
        for stage in range(2 if len(long.item) else 1):
            if stage:
                size = add_later_followers(counts, floor, pool, size)
            if pages:
                size = add_neighbours(counts, floor, traits, head, pages, stage > 0, pool, size)
                if stage:
                    size = add_two_steps(counts, floor, traits, pool, size)
            noted = size = pool.size[0] = add_own_requests(recent, traits, slot, pool, noted, size)
            scores = _score(site, pool, size, returning)
            if not stage:
                describe_visit(site, recent, slot, pool, pages, drift, short.visit[row])
            _describe_best(site, recent, slot, pool, scores, now, long if stage else short, row)


@tight_kernel
def _take_roots(values: NDArray[np.float32]) -> None:
    """Take square roots in place, which spreads out small shares. It is quicker than NumPy's `sqrt`."""
    for index in range(len(values)):
        values[index] = np.sqrt(values[index])
