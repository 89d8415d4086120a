"""Each active visitor's latest requests."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from forefetch.compiled import Record, as_int, tight, tight_kernel
from forefetch.mining.count_table import combine
from forefetch.mining.events import NEW_VISITOR, SAME_VISIT, Events
from forefetch.mining.stream import Traits

DEPTH = 64
PAGES = 8

_HEAD = np.dtype(
    [
        ("requests", "i8"),  # by this visitor
        ("in_visit", "i8"),
        ("since_page", "u8"),  # a key for the set of assets requested since the last page
        ("page", "i4", (PAGES,)),  # this visit's distinct pages, latest first, padded with -1
        ("pages", "i4"),  # in this visit, as are the next three
        ("assets_since_page", "i4"),
        ("repeats", "i4"),
        ("unchanged", "i4"),  # answers with status 304
        ("status", "i2"),
        ("repeated", "?"),  # whether this visit had made its last request before
    ],
    align=True,
)


class RecentRequests(NamedTuple):
    """One row per slot; `item` and `time` are rings whose width is a power of two."""

    head: NDArray[np.void]
    item: NDArray[np.int32]
    time: NDArray[np.float64]

    @staticmethod
    def empty(slots: int = 1, depth: int = DEPTH) -> "RecentRequests":
        shape = (slots, 1 << (max(depth, DEPTH) - 1).bit_length())
        return RecentRequests(np.zeros(slots, _HEAD), np.zeros(shape, np.int32), np.zeros(shape))

    def with_slots(self, events: Events) -> "RecentRequests":
        """These arrays, or a larger copy if the events use further slots."""
        slots = int(events.slot.max(initial=0)) + 1
        if slots <= len(self.head):
            return self
        larger = RecentRequests.empty(slots + slots // 4, self.item.shape[1])
        old = slice(len(self.head))
        larger.head[old], larger.item[old], larger.time[old] = self
        return larger


@tight
def item_at(recent: RecentRequests, slot: int, back: int) -> int:
    """The item `back` requests before the last one."""
    return as_int(recent.item[slot, (recent.head[slot].requests - 1 - back) & (recent.item.shape[1] - 1)])


@tight
def time_at(recent: RecentRequests, slot: int, back: int) -> float:
    return float(recent.time[slot, (recent.head[slot].requests - 1 - back) & (recent.time.shape[1] - 1)])


@tight
def _turn_to(head: Record, page: np.int32) -> None:
    """Move a page to the front of the visit's pages."""
    carried = page
    for place in range(PAGES):
        carried, head.page[place] = head.page[place], carried
        if carried == page or carried < 0:
            break


@tight
def advance(recent: RecentRequests, traits: Traits, events: Events, row: int) -> None:
    """Append one event to its visitor's recent requests."""
    slot, item, source = as_int(events.slot[row]), events.item[row], events.source[row]
    head = recent.head[slot]
    if events.start[row] == NEW_VISITOR:
        head.requests = 0
    if events.start[row] != SAME_VISIT or head.requests == 0:
        head.in_visit = head.pages = head.assets_since_page = head.repeats = head.unchanged = 0
        for place in range(PAGES):
            head.page[place] = -1
        head.since_page = 0
    repeated = False
    for back in range(min(head.in_visit, DEPTH)):
        repeated |= item_at(recent, slot, back) == item
    at = head.requests & (recent.item.shape[1] - 1)
    recent.item[slot, at], recent.time[slot, at] = item, events.time[row]
    head.requests += 1
    head.in_visit += 1
    head.repeated, head.status = repeated, events.status[row]
    head.repeats += repeated
    head.unchanged += events.status[row] == 304
    is_page = traits[item].is_page
    # An asset's referrer shows its page also when that came from the browser's cache or is in another tab.
    page = item if is_page else source
    if is_page or (page >= 0 and page != head.page[0]):
        if is_page and source >= 0:
            _turn_to(head, source)
        _turn_to(head, page)
        head.pages += 1
        head.assets_since_page = head.since_page = 0
    if not is_page:
        head.assets_since_page += 1
        head.since_page += combine(np.uint64(0), traits[item].key)


@tight_kernel
def follow(recent: RecentRequests, traits: Traits, events: Events) -> None:
    for row in range(len(events.item)):
        advance(recent, traits, events, row)
