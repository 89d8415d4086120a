"""Recognising prefetches in a log that has no Sec-Purpose header.

A request that follows its referring page too quickly is taken for one, unless its own assets follow it.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from forefetch.traffic.encoding.dictionary import VALUE, Ids, Mask, latest_before, pick, share
from forefetch.traffic.encoding.requests import EncodedRequests
from forefetch.traffic.encoding.url_index import UrlIndex

INSTANT = "instant steps"
AFTER_LOADING = "Firefox, as a page finishes loading"
NEXT_LINKS = "Firefox, between like pages"

# A page that is really shown asks for its assets this soon.
SHOWING_SECONDS = 5.0
_INSTANT_SECONDS = 2.0
# Firefox fetches rel=next when the page has loaded, which other hosts' scripts can delay by minutes.
_SUSPECT_SECONDS = {INSTANT: _INSTANT_SECONDS, AFTER_LOADING: 30.0, NEXT_LINKS: 600.0}


class _Steps(NamedTuple):
    rows: NDArray[np.int64]
    firefox: Mask
    fits: dict[str, Mask]


def suspect_seconds(log: EncodedRequests, index: UrlIndex, signs: tuple[str, ...]) -> NDArray[np.float32]:
    """For each row, how soon after its source page was shown it must come to be suspect; -1 for never."""
    seconds = np.full(len(log.time), -1, np.float32)
    if signs:
        steps = _steps(log, index)
        for sign in sorted(signs, key=_SUSPECT_SECONDS.__getitem__):
            seconds[steps.rows[steps.fits[sign]]] = _SUSPECT_SECONDS[sign]
    return seconds


def telling_prefetch_signs(log: EncodedRequests, index: UrlIndex) -> tuple[str, ...]:
    """The signs of prefetches to use on this log: those that occur too often to be people's quick clicks."""
    steps = _steps(log, index)
    pages = np.where(index.page, log.visitor, -1)
    pause = (log.time - pick(log.time, latest_before(pages, pages), np.nan))[steps.rows]
    # Nothing stands out in a load test, or where times are rounded to the minute. But rules that fetch every
    # link look like a load test, and give themselves away by their files.
    if (share(pause > 5, pause >= 0) < 0.05 and not index.own.any()) or not (log.time % 60).any():
        return ()
    shown = np.zeros(len(log.time) + 1, np.bool_)
    before = latest_before(log.visitor, log.visitor)
    # Someone who clicks quickly through a gallery goes on at once from each page.
    goes_on = (index.cited == index.item.ids[before]) & (log.time - log.time[before] <= SHOWING_SECONDS)
    shown[before[index.asset | (goes_on & (index.cited != index.item.ids))]] = True
    unshown = ~shown[steps.rows]
    loaders = np.bincount(log.visitor[index.asset], minlength=len(log.first_row)) > 0
    browser = loaders[log.visitor[steps.rows]] | (not loaders.any())
    prefetching = index.own.any() or share((pause <= _INSTANT_SECONDS) & unshown, browser) >= 0.3
    holds = {
        INSTANT: prefetching and not log.marked.any(),
        AFTER_LOADING: True,
        NEXT_LINKS: share(steps.fits[AFTER_LOADING] & unshown, steps.firefox & browser) >= 0.3,
    }
    return tuple(sign for sign in holds if holds[sign])


def _steps(log: EncodedRequests, index: UrlIndex) -> _Steps:
    item, cited = index.item.ids, index.cited
    rows = np.flatnonzero(index.page & log.succeeded & log.maybe_person & (cited >= 0) & (cited != item))
    firefox = log.agent.rows(rows).where(VALUE.str.contains("Firefox/", literal=True))
    before: Ids = latest_before(log.visitor, log.visitor)[rows]
    loading = (before >= 0) & ~index.page[before] & (log.time[rows] - log.time[before] <= _INSTANT_SECONDS)
    depth = index.item.each(VALUE.str.count_matches("/", literal=True)).to_numpy()
    like_pages = depth[item[rows]] == depth[cited[rows]]
    fits = {
        INSTANT: np.ones_like(firefox),
        AFTER_LOADING: firefox & loading,
        NEXT_LINKS: firefox & like_pages,
    }
    return _Steps(rows, firefox, fits)
