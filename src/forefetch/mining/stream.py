"""Turning tables into the arrays that counters and predictors take: `Events`, and the traits of URLs."""

import weakref
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forefetch.compiled import tight_kernel
from forefetch.mining.events import NEW_VISIT, NEW_VISITOR, SAME_VISIT, Events
from forefetch.traffic.access import PROGRAM
from forefetch.traffic.dataset import Traffic
from forefetch.traffic.encoding.dictionary import for_kernel
from forefetch.traffic.encoding.keys import stable_keys

CRAWLER_PAGES = 250  # a visit with more pages than this is not mined

# What predictors know of a URL: its key, hashes of its template and its folder, and whether it is a page.
TRAITS = np.dtype([("key", "u8"), ("template", "u4"), ("directory", "u2"), ("is_page", "?")], align=True)
Traits = NDArray[np.void]

_KNOWN: dict[int, Traits] = {}  # by the id of a frame, for as long as it lives


def events_of(requests: pl.DataFrame) -> Events:
    """Events in the table's order. A visitor's slot is reused after their last request.

    A `person` column, if there is one, lets predictors find stored habits. A clickstream has no times,
    so its visits are taken to come one a second, which lets later ones count as more recent.
    """
    visitor = _column(requests, "visitor", np.int32)
    visitors = int(visitor.max(initial=-1)) + 1
    time, visit = _column(requests, "time", np.float64), _column(requests, "visit", np.int32)
    events = Events(
        time=time if time.any() else visit.astype(np.float64),
        slot=np.empty(len(requests), np.int32),
        start=np.empty(len(requests), np.int8),
        item=_column(requests, "item", np.int32),
        status=_column(requests, "status", np.int16),
        source=_column(requests, "source", np.int32),
        person=_column(requests, "person", np.uint64) if "person" in requests else np.zeros(len(time), "u8"),
        access=_column(requests, "access", np.uint8),
    )
    state = np.zeros(visitors, [("remaining", "i8"), ("slot", "i4"), ("visit", "i4")])
    state["remaining"], state["slot"] = np.bincount(visitor), -1
    _assign_slots(visitor, visit, state, np.empty(visitors, np.int32), events)
    return events


def by_visitor(requests: pl.DataFrame) -> pl.DataFrame:
    """One visitor after another, each in time order; their events need a single slot."""
    order = requests["visitor"].to_numpy().astype(np.int64) << 32 | np.arange(requests.height)
    return requests[np.sort(order).astype(np.uint32)]  # plain numbers sort several times as fast as rows


def weights_of(requests: pl.DataFrame) -> NDArray[np.float64]:
    """The `weight` column, where 0 marks a request that only gives context; all ones if there is none."""
    return _column(requests, "weight", np.float64) if "weight" in requests else np.ones(len(requests))


def _column(requests: pl.DataFrame, name: str, kind: type) -> NDArray[Any]:
    return for_kernel(requests[name].to_numpy(), kind)


@tight_kernel
def _assign_slots(
    visitor: NDArray[np.int32],
    visit: NDArray[np.int32],
    states: NDArray[np.void],
    free: NDArray[np.int32],
    events: Events,
) -> None:
    slots = spare = 0
    for row in range(len(visitor)):
        state = states[visitor[row]]
        events.start[row] = SAME_VISIT if state.visit == visit[row] else NEW_VISIT
        if state.slot < 0:
            events.start[row] = NEW_VISITOR
            if spare:
                spare -= 1
                state.slot = free[spare]
            else:
                state.slot = slots
                slots += 1
        events.slot[row], state.visit = state.slot, visit[row]
        state.remaining -= 1
        if state.remaining == 0:
            free[spare] = state.slot
            spare += 1


def without_crawlers(requests: pl.DataFrame, keep_bots: bool) -> pl.DataFrame:
    """Drop the visits that have too many pages to be a person's."""
    if keep_bots or requests.is_empty():
        return requests
    visit, of_browsers = requests["visit"].to_numpy(), requests["access"].to_numpy() & PROGRAM == 0
    plausible = np.bincount(visit, requests["is_page"].to_numpy() & of_browsers) <= CRAWLER_PAGES
    return requests if plausible.all() else requests.filter(plausible.take(visit))


def mined_requests(traffic: Traffic) -> pl.DataFrame:
    """The requests that are counted, with only the columns that `events_of` and `weights_of` read."""
    requests = traffic.requests.drop("object", "bytes", "duration", "view", "click")
    return without_crawlers(requests, traffic.keep_bots).drop("is_page")


def traits_of(items: pl.DataFrame) -> Traits:
    """Traits for a frame of `url`, `key` and `is_page`. Several counters ask, so they are found once."""
    if id(items) not in _KNOWN:
        _KNOWN[id(items)] = _find_traits(items)
        weakref.finalize(items, _KNOWN.pop, id(items), None)
    return _KNOWN[id(items)].copy()


def _find_traits(items: pl.DataFrame) -> Traits:
    paths = items.select(path=pl.col("url").str.splitn("?", 2).struct[0])
    name = pl.col("path").str.split("/").list.last()
    shapes = paths.select(
        directory=pl.col("path").str.strip_suffix(name), ending=name.str.extract(r"\.\w+$", 0).fill_null("")
    )
    # A page never seen before borrows the counts of those that share its folder, numbers aside, and ending.
    template = shapes["directory"].str.replace_all(r"[0-9]+", "0") + shapes["ending"]
    traits = np.zeros(len(items), TRAITS)
    traits["key"], traits["is_page"] = items["key"].to_numpy(), items["is_page"].to_numpy()
    traits["template"], traits["directory"] = stable_keys(template), stable_keys(shapes["directory"])
    return traits


def named(urls: pl.Series, items: NDArray[np.int32]) -> pl.Series:
    """Each row of item ids as a list of URLs, leaving out -1."""
    flat = urls.gather(pl.Series(items.ravel()).replace(-1, None))
    return flat.reshape((-1, items.shape[1])).arr.to_list().list.drop_nulls()
