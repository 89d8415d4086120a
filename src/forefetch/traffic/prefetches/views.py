"""Finding the page views in a log that also holds browsers' prefetches.

A prefetch is no click, but a prefetched page that is then shown makes no second request. So each prefetch is
taken out, and put back at the moment when a beacon or a referrer shows that it was used.
"""

from collections.abc import Iterable
from dataclasses import astuple, dataclass
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forefetch.compiled import tight, tight_kernel
from forefetch.traffic.encoding.dictionary import VALUE, Ids, Mask, pair, pick
from forefetch.traffic.encoding.requests import EncodedRequests
from forefetch.traffic.encoding.url_index import UrlIndex
from forefetch.traffic.prefetches.markers import is_prerender
from forefetch.traffic.prefetches.tagged import tagged_prefetches
from forefetch.traffic.prefetches.unmarked import SHOWING_SECONDS, suspect_seconds
from forefetch.traffic.visits import number_visits

_DEMAND, _MARKED, _UNMARKED = 0, 1, 2
_UNUSED, _BY_REFERRER, _BY_BEACON = 0, 1, 2


@dataclass(frozen=True)
class PrefetchUse:
    """What became of the pages that browsers prefetched. Without a beacon, `used` is a lower bound."""

    marked: int = 0
    unmarked: int = 0
    used_by_beacon: int = 0
    used_by_referrer: int = 0
    wasted_bytes: int = 0
    own_requests: int = 0
    """Requests by forefetch's warmer or proxy, whose use a log does not show."""

    @property
    def fetched(self) -> int:
        return self.marked + self.unmarked

    @property
    def used(self) -> int:
        return self.used_by_beacon + self.used_by_referrer

    @property
    def wasted(self) -> int:
        return self.fetched - self.used

    @classmethod
    def merge(cls, parts: Iterable[Self]) -> Self:
        return cls(*map(sum, zip(*map(astuple, parts), strict=True)))


class Views(NamedTuple):
    """The rows that visitors really asked for or saw, in the order in which they did."""

    rows: NDArray[np.int64]
    time: NDArray[np.float64]
    use: PrefetchUse
    tagged: pl.DataFrame


class _Trail(NamedTuple):
    """Requests, with pages numbered per visit; -1 where a request has none of the kind."""

    time: NDArray[np.float64]
    fetches: Ids
    cites: Ids
    reports: Ids
    suspect_for: NDArray[np.float32]  # it is a prefetch if this soon after the cited page was shown
    kind: NDArray[np.int8]  # marked on the way in; unmarked ones are added
    use: NDArray[np.int8]
    used_at: Ids
    beacon: Ids  # the first that reports this fetch


class _Pages(NamedTuple):
    fetched: Ids  # the latest request for the page
    waiting: Mask  # that request was a prefetch, and nothing has cited the page since
    shown_at: NDArray[np.float64]


def real_views(
    log: EncodedRequests, index: UrlIndex, visitor: Ids, people: Mask, signs: tuple[str, ...]
) -> Views:
    """The successful GETs of `people`, without unused prefetches. `signs` say how to find unmarked ones."""
    suspect_for = suspect_seconds(log, index, signs)
    leads = people & (log.marked | (index.reported >= 0) | (suspect_for >= 0))
    may_prefetch = np.bincount(visitor[leads], minlength=visitor.max(initial=0) + 1) > 0
    rows = np.flatnonzero(may_prefetch[visitor] & people)
    trail = _trail(log, index, visitor, rows, suspect_for[rows])
    demanded = people & log.succeeded & ~log.marked & ~index.own
    demanded[rows[trail.kind == _UNMARKED]] = False
    kept = np.flatnonzero(demanded)
    used = _used(trail)
    evidence = rows[trail.used_at[used]]
    before = np.searchsorted(kept, evidence)
    times = np.insert(log.time[kept], before, log.time[evidence])
    marked = np.flatnonzero(trail.kind == _MARKED)
    beacons = pick(rows, trail.beacon[marked], -1)
    tagged = tagged_prefetches(log, index, rows[marked], trail.use[marked] != _UNUSED, beacons)
    return Views(np.insert(kept, before, rows[used]), times, _tally(log, rows, trail), tagged)


def _trail(
    log: EncodedRequests,
    index: UrlIndex,
    visitor: Ids,
    rows: NDArray[np.int64],
    suspect_for: NDArray[np.float32],
) -> _Trail:
    is_page, marked = index.page[rows], log.marked[rows]
    pages = named_pages(
        np.where(is_page & log.succeeded[rows], index.item.ids[rows], -1),
        index.cited[rows],
        index.reported[rows],
        marked,
        log.purpose.rows(rows).where(is_prerender(VALUE)) & ~is_page,
    )
    return _followed(log.time[rows], visitor[rows], pages, marked, suspect_for)


def named_pages(fetched: Ids, cited: Ids, reported: Ids, marked: Mask, prerendered_asset: Mask) -> Ids:
    """Three arrays: the page that each request fetches, shows to be open, and reports as a beacon."""
    # A page that is only prerendered loads its assets too. Only a shown page starts prefetches of its own.
    return np.stack([fetched, np.where(prerendered_asset, -1, cited), np.where(marked, -1, reported)])


def used_prefetches(
    time: NDArray[np.float64], visitor: Ids, pages: Ids, marked: Mask
) -> tuple[NDArray[np.int64], Ids]:
    """The rows of the marked prefetches that were used, and the rows that show it, given `named_pages`."""
    trail = _followed(time, visitor, pages.copy(), marked, np.full(len(time), -1, np.float32))
    used = _used(trail)
    return used[marked[used]], trail.used_at[used[marked[used]]]


def _followed(
    time: NDArray[np.float64], visitor: Ids, pages: Ids, marked: Mask, suspect_for: NDArray[np.float32]
) -> _Trail:
    named = pages >= 0
    visits = np.broadcast_to(number_visits(time, visitor), pages.shape)
    pages[named] = pair(visits[named], pages[named])[0]
    kind = np.where(marked, _MARKED, _DEMAND).astype(np.int8)
    fetches, cites, reports = pages
    outcomes = np.zeros_like(kind), np.zeros_like(fetches), np.full_like(fetches, -1)
    trail = _Trail(time, fetches, cites, reports, suspect_for, kind, *outcomes)
    count = int(pages.max(initial=-1)) + 1
    _follow(trail, _Pages(np.full(count, -1, np.int32), np.zeros(count, np.bool_), np.full(count, -np.inf)))
    return trail


def _used(trail: _Trail) -> NDArray[np.int64]:
    used = np.flatnonzero(trail.use)
    return used[np.argsort(trail.used_at[used], kind="stable")]


def _tally(log: EncodedRequests, rows: NDArray[np.int64], trail: _Trail) -> PrefetchUse:
    kind = np.where(trail.fetches >= 0, trail.kind, _DEMAND)
    wasted = rows[(kind != _DEMAND) & (trail.use == _UNUSED)]
    return PrefetchUse(
        marked=int((kind == _MARKED).sum()),
        unmarked=int((kind == _UNMARKED).sum()),
        used_by_beacon=int((trail.use == _BY_BEACON).sum()),
        used_by_referrer=int((trail.use == _BY_REFERRER).sum()),
        wasted_bytes=int(log.measures["bytes"].gather(wasted).sum()),
        own_requests=int(log.ours.sum()),
    )


@tight_kernel
def _follow(trail: _Trail, pages: _Pages) -> None:
    for row in range(len(trail.time)):
        if trail.reports[row] >= 0:
            _on_beacon(trail, pages, row)
        elif trail.cites[row] >= 0 and trail.cites[row] != trail.fetches[row]:
            _on_citation(trail, pages, row)
        if trail.fetches[row] >= 0:
            _on_fetch(trail, pages, row)


@tight
def _on_fetch(trail: _Trail, pages: _Pages, row: int) -> None:
    page, source = trail.fetches[row], trail.cites[row]
    if trail.kind[row] == _DEMAND and source >= 0 and source != page:
        # The same page again is the real click on one whose prefetch could not be used.
        soon = trail.time[row] - pages.shown_at[source] <= trail.suspect_for[row]
        if soon and not (pages.waiting[page] and trail.cites[pages.fetched[page]] == source):
            trail.kind[row] = _UNMARKED
    pages.fetched[page] = row
    pages.waiting[page] = trail.kind[row] != _DEMAND
    if trail.kind[row] == _DEMAND:
        pages.shown_at[page] = trail.time[row]


@tight
def _on_citation(trail: _Trail, pages: _Pages, row: int) -> None:
    page = trail.cites[row]
    if not pages.waiting[page]:
        return
    fetch = pages.fetched[page]
    if trail.kind[fetch] == _UNMARKED and trail.time[row] - trail.time[fetch] <= SHOWING_SECONDS:
        trail.kind[fetch] = _DEMAND  # the page was shown at once, so this was a quick click
    elif pages.shown_at[page] == -np.inf:  # else the back button or an old tab explains the referrer
        trail.use[fetch], trail.used_at[fetch] = _BY_REFERRER, row
    pages.waiting[page] = False
    pages.shown_at[page] = trail.time[row]


@tight
def _on_beacon(trail: _Trail, pages: _Pages, row: int) -> None:
    page = trail.reports[row]
    fetch = pages.fetched[page]
    if fetch < 0:
        return
    if trail.kind[fetch] == _DEMAND:
        trail.kind[fetch] = _UNMARKED
    if trail.use[fetch] == _UNUSED:
        trail.used_at[fetch] = row
    if trail.use[fetch] != _BY_BEACON:
        trail.use[fetch], trail.beacon[fetch] = _BY_BEACON, row
    pages.waiting[page] = False
    pages.shown_at[page] = trail.time[row]
