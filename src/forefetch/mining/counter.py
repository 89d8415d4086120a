"""Counting a stream of requests: the one learner behind training, evaluation and live traffic."""

from collections.abc import Callable
from copy import deepcopy
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from forefetch.compiled import Record, as_int, tight, tight_kernel
from forefetch.errors import ForefetchError
from forefetch.mining.cases import NEARBY_CASES, SOON, STRINGS, CaseShape, inside, problem_buffer, queue_cases
from forefetch.mining.contexts import (
    ANY_KEY,
    BAND_ENDS,
    KINDS,
    LINK,
    PAUSE_SECONDS,
    REPEAT_KEY,
    SKIP,
    followers_key,
    neighbour_key,
    side_contexts,
)
from forefetch.mining.count_table import ADDITION, BATCH, TOTAL, CountTable, Rows, combine, queue
from forefetch.mining.events import SAME_VISIT, Events
from forefetch.mining.recent_requests import RecentRequests, advance, item_at, time_at
from forefetch.mining.stream import Traits
from forefetch.traffic.access import CALL

MAX_CASES = 50_000_000  # before thresholds; sets and long windows multiply them
# By how many other pages lie between two. They are binary fractions, so that sums are exact in any order.
_CLOSENESS = np.array([1, 0.75, 0.5, 0.375, 0.25])

TALLY = np.dtype([("requests", "f4"), ("repeats", "f4")])
_OPENING, _OPENINGS = np.dtype([("key", "u8"), ("row", "i8")]), 1 << 15


class _Plan(NamedTuple):
    shape: CaseShape
    for_blend: bool
    additions: int  # the most that one request can cause
    problems: NDArray[np.void]
    keys: NDArray[np.uint64]


class NgramCounts:
    """The counts of one stream of requests, and the traits of its URLs."""

    def __init__(self, traits: Traits, shape: CaseShape = STRINGS, for_blend: bool = True) -> None:
        self.table = CountTable()
        self.traits = traits
        self.tallies = np.zeros(len(traits), TALLY)  # the counts under ANY_KEY and REPEAT_KEY, by item
        self.floor = 0.0  # counts up to this were pruned
        self.shape = shape
        additions = shape.problems_per_request() * shape.window.requests + KINDS + SOON.requests
        additions += 2 * len(_CLOSENESS) + int(BAND_ENDS[-1]) + 1
        self._plan = _Plan(shape, for_blend, additions, problem_buffer(), np.zeros(KINDS, np.uint64))

    def copy(self) -> "NgramCounts":
        return deepcopy(self)

    def requests(self) -> float:
        return float(self.tallies["requests"].sum(dtype=np.float64))

    def new_recent(self) -> RecentRequests:
        return RecentRequests.empty(depth=self.shape.length + self.shape.window.requests + 1)

    def learn(
        self,
        events: Events,
        weight: float | NDArray[np.float64] = 1.0,
        recent: RecentRequests | None = None,
        add_all: Callable[[NDArray[np.void]], None] | None = None,
    ) -> RecentRequests:
        """Count events; a negative weight takes them out again. Pass the result as `recent` to continue.

        `add_all` takes the additions in the place of the table.
        """
        recent = (recent or self.new_recent()).with_slots(events)
        weights = np.full(len(events.item), weight, np.float64)
        plan, done = self._plan, 0
        additions = np.empty(min(len(weights) * plan.additions, BATCH + plan.additions), ADDITION)
        while done < len(weights):
            done, size = _learn(additions, self.tallies, recent, self.traits, plan, events, weights, done)
            (add_all or self.table.add_all)(additions[:size])
            if not self._plan.for_blend and len(self.table) > MAX_CASES:
                raise ForefetchError(
                    f"These settings give over {MAX_CASES:,} possible cases; "
                    "choose a shorter --length or --window, or less of the log."
                )
        return recent

    def restore(self, rows: Rows, floor: float) -> None:
        """Replace the counts with these."""
        self.table, self.floor = CountTable(), floor
        self.table.add_rows(rows)
        for name, key in (("requests", ANY_KEY), ("repeats", REPEAT_KEY)):
            own = (rows.context == key) & (rows.item != TOTAL)
            self.tallies[name] = np.bincount(rows.item[own], rows.weight[own], len(self.tallies))

    def set_traits(self, traits: Traits) -> None:
        """Replace the URLs' traits, after URLs have been added."""
        self.traits = traits
        self.tallies = np.concatenate([self.tallies, np.zeros(len(traits) - len(self.tallies), TALLY)])


def pooled_weights(events: Events, weights: NDArray[np.float64]) -> NDArray[np.float64]:
    """Weights that give the same counts with less work. The events must be one visitor after another.

    Many visits begin with the same requests. Such a beginning is counted once, with the weight of them all.
    """
    pooled = weights.copy()
    _pool(events, pooled, np.zeros(_OPENINGS, _OPENING))
    return pooled


@tight_kernel
def _pool(events: Events, weights: NDArray[np.float64], openings: NDArray[np.void]) -> None:
    """Move each event's weight to an earlier one whose visit so far had the same URLs, referrers and pace."""
    visit, first = np.uint64(0), 0
    for row in range(len(weights)):
        if events.start[row] != SAME_VISIT:
            visit, first = np.uint64(0), row
        visit = combine(combine(visit, as_int(events.item[row])), as_int(events.source[row]))
        if events.access[row] & CALL:
            visit = combine(visit, row > first and events.time[row] - events.time[row - 1] > PAUSE_SECONDS)
        near = 1
        while near <= row - first and inside(SOON, near, events.time[row] - events.time[row - near]):
            near += 1
        key = combine(visit, near)
        opening = openings[(key >> np.uint64(8)) % np.uint64(_OPENINGS)]
        if opening.key == key:
            weights[opening.row], weights[row] = weights[opening.row] + weights[row], 0
        else:
            opening.key, opening.row = key, row


@tight
def _queue_neighbours(
    additions: NDArray[np.void], size: int, head: Record, traits: Traits, page: int, weight: float
) -> int:
    """Queue counts, in both directions, between a page and those seen since the visit last saw it."""
    for back in range(len(_CLOSENESS)):
        other, close = as_int(head.page[back]), weight * _CLOSENESS[back]
        if other < 0 or other == page:
            break
        for context, follower in ((other, page), (page, other)):
            size = queue(additions, size, neighbour_key(traits, context), follower, close, True)
    return size


@tight
def _queue_follower(
    additions: NDArray[np.void], size: int, recent: RecentRequests, traits: Traits, slot: int, weight: float
) -> int:
    """Queue counts of the last request after each earlier one, back to a pause or to the same URL."""
    item, band = item_at(recent, slot, 0), 0
    size = queue(additions, size, followers_key(traits, item, 0), TOTAL, weight, True)
    for back in range(1, min(recent.head[slot].in_visit, BAND_ENDS[-1] + 1)):
        earlier = item_at(recent, slot, back)
        if earlier == item or time_at(recent, slot, back - 1) - time_at(recent, slot, back) > PAUSE_SECONDS:
            break
        band += back > BAND_ENDS[band]
        size = queue(additions, size, followers_key(traits, earlier, band), item, weight, False)
    return size


@tight_kernel
def _learn(
    additions: NDArray[np.void],
    tallies: NDArray[np.void],
    recent: RecentRequests,
    traits: Traits,
    plan: _Plan,
    events: Events,
    weights: NDArray[np.float64],
    first: int,
) -> tuple[int, int]:
    """Queue the counts of as many events as there is room for; give the next event, and the queue's size."""
    size = 0
    for row in range(first, len(weights)):
        if size + plan.additions > len(additions):
            return row, size
        slot, item, weight = as_int(events.slot[row]), as_int(events.item[row]), weights[row]
        head = recent.head[slot]
        if plan.for_blend and weight != 0 and events.start[row] == SAME_VISIT and head.requests:
            side_contexts(recent, traits, slot, plan.keys)
            for kind in range(SKIP, LINK + traits[item].is_page):
                if plan.keys[kind] != 0:
                    size = queue(additions, size, plan.keys[kind], item, weight, True)
            if traits[item].is_page:
                size = _queue_neighbours(additions, size, head, traits, item, weight)
        advance(recent, traits, events, row)
        if weight == 0:
            continue
        for turn in range(1 + plan.for_blend):
            shape = NEARBY_CASES if turn else plan.shape
            size = queue_cases(additions, size, recent, traits, slot, shape, plan.problems, weight)
        if plan.for_blend and events.access[row] & CALL:
            size = _queue_follower(additions, size, recent, traits, slot, weight)
        size = queue(additions, size, ANY_KEY, item, weight, True)
        tallies[item].requests += weight
        if plan.for_blend and head.repeated:
            size = queue(additions, size, REPEAT_KEY, item, weight, True)
            tallies[item].repeats += weight
    return len(weights), size
