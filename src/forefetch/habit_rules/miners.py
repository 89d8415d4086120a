"""The two searches for a visitor's sets of URLs: for all frequent sets, and for the maximal ones.

The first gives the result of the paper's weighted Apriori. A maximal set is one that no larger set with the
same label contains. It holds every item that its windows have in common, so only such closed sets are
visited, each once, by LCM's prefix-preserving extension. A window of 5,000 URLs is then one step, not 2^5000.
"""

from typing import Any

import numpy as np

from forefetch.compiled import tight, tight_kernel
from forefetch.habit_rules.search import (
    DONE,
    INFREQUENT,
    NO_ROOM_FOR_SETS,
    NO_ROOM_TO_SEARCH,
    TOO_MANY,
    Search,
    abandon,
    build_tree,
    clear,
    deliver,
    emit,
    has_room_for_sets,
    kind_of,
    pop,
    push,
    tally,
)

# Larger sizes are tried one by one: a search that plunges deep takes far longer to meet the limit.
FIRST_SIZE = 4
# A set with many holders counts for several against the limit, which thus bounds time as well.
HOLDERS_PER_TRY = 256


@tight_kernel
def find_frequent(search: Search) -> int:
    """Find every set that is frequent with or without weights, from the cursor's group on."""
    at = search.cursor[0]
    while at["group"] < len(search.groups):
        outcome = _search_sizes(search, search.groups[at["group"]])
        if outcome != DONE:
            return outcome
        at["group"] += np.uint64(1)
    return DONE


@tight
def _search_sizes(search: Search, group: Any) -> int:
    """Search to the group's maximum size, or to the largest that keeps it within the limit."""
    at = search.cursor[0]
    sets, members, largest = at["sets"], at["members"], min(group["max_size"], FIRST_SIZE)
    while True:
        outcome, reached = _search_frequent(search, group, largest), np.int64(at["reached"])
        if outcome == DONE and (reached < largest or largest == group["max_size"]):
            group["sets"] = at["sets"] - sets
            return DONE
        at["sets"], at["members"] = sets, members
        if outcome == DONE:
            largest += 1
        elif outcome == TOO_MANY:
            group["max_size"] = largest = reached - 1
        else:
            return outcome


@tight
def _search_frequent(search: Search, group: Any, largest: int) -> int:
    at = search.cursor[0]
    most, at["reached"] = at["sets"] + np.uint64(search.limit), 0
    build_tree(search, group)
    while at["pending"]:
        item, size, _, begin, end = pop(search)
        if size:
            search.path[size - 1] = item
        touched, queued_from = tally(search, begin, end), at["pending"]
        if not has_room_for_sets(search, touched, touched * (size + 1)):
            return abandon(search, touched, NO_ROOM_FOR_SETS)
        free = _extend(search, group, touched, size + 1, size + 1 < largest, end)
        # Single URLs are always listed: there are no more of them than requests.
        if at["sets"] > most and at["reached"] > 1:
            return abandon(search, touched, TOO_MANY)
        if free > len(search.holders):
            return abandon(search, touched, NO_ROOM_TO_SEARCH)
        if free > end:
            deliver(search, begin, end, queued_from, False)
        clear(search, touched)
    return DONE


@tight
def _extend(search: Search, group: Any, touched: int, size: int, may_grow: bool, free: int) -> int:
    """Emit the frequent extensions, which have `size` items, and queue them if they may grow further."""
    at = search.cursor[0]
    before = at["sets"]
    for item in search.touched[:touched]:
        counted = search.tallies[item]
        kind = kind_of(search, group, counted)
        if kind != INFREQUENT:
            search.path[np.uint64(size - 1)] = item
            emit(search, group, size, counted, kind)
            if may_grow:
                free = push(search, item, size, free)
    if at["sets"] > before:
        at["reached"] = max(at["reached"], np.uint64(size))
    return free


@tight_kernel
def find_maximal(search: Search) -> int:
    """Find the maximal sets from the cursor's group on. A group past the limit gets none, and size 0."""
    at = search.cursor[0]
    while at["group"] < len(search.groups):
        group, sets, members = search.groups[at["group"]], at["sets"], at["members"]
        outcome = _search_maximal(search, group)
        if outcome != DONE:
            at["sets"], at["members"] = sets, members
            if outcome != TOO_MANY:
                return outcome
            group["max_size"] = 0
        group["sets"] = at["sets"] - sets
        at["group"] += np.uint64(1)
    return DONE


@tight
def _search_maximal(search: Search, group: Any) -> int:
    """A pending set's `size` is how many of its parent's items come after its own."""
    at = search.cursor[0]
    build_tree(search, group)
    tries = search.limit + search.pending[0]["count"]  # a long history may take longer
    while at["pending"]:
        item, inherited, count, begin, end = pop(search)
        touched, queued_from = tally(search, begin, end), at["pending"]
        size = _close(search, touched, count)
        tries -= 1 + (end - begin) // HOLDERS_PER_TRY
        if tries < 0:
            return abandon(search, touched, TOO_MANY)
        if not has_room_for_sets(search, 1, size):
            return abandon(search, touched, NO_ROOM_FOR_SETS)
        # A set that gained a later item is reached through that item.
        if _count_after(search, size, item) == inherited:
            if size:
                _emit_if_maximal(search, group, touched, size)
            if _push_extensions(search, group, touched, size, item, count, end) > len(search.holders):
                return abandon(search, touched, NO_ROOM_TO_SEARCH)
            deliver(search, begin, end, queued_from, True)
        clear(search, touched)
    return DONE


@tight
def _close(search: Search, touched: int, count: int) -> int:
    """Put on the path the items that all `count` windows hold. They descend, as met in the first one."""
    size = 0
    for item in search.touched[:touched]:
        if search.tallies[item]["count"] == count:
            search.path[size] = item
            size += 1
    return size


@tight
def _count_after(search: Search, size: int, item: int) -> int:
    low, high = 0, size
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if search.path[middle] > item else (low, middle)
    return low


@tight
def _emit_if_maximal(search: Search, group: Any, touched: int, size: int) -> None:
    closed = search.tallies[search.path[0]]
    kind = kind_of(search, group, closed)
    for item in search.touched[:touched]:
        counted = search.tallies[item]
        if counted["count"] < closed["count"] and kind_of(search, group, counted) == kind:
            return
    emit(search, group, size, closed, kind)


@tight
def _push_extensions(
    search: Search, group: Any, touched: int, size: int, below: int, count: int, free: int
) -> int:
    for item in search.touched[:touched]:
        counted = search.tallies[item]
        if item < below and counted["count"] < count and kind_of(search, group, counted) != INFREQUENT:
            free = push(search, item, _count_after(search, size, item), free)
    return free
