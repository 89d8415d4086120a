"""A depth-first search for each visitor's frequent sets of URLs, or for the maximal ones.

It gives the result of the paper's weighted Apriori. A visitor's windows become a prefix tree, commonest items
nearest the root, as in FP-growth. A set is then held by a list of weighted prefixes, its holders. One pass
over the list weighs all the set's extensions, and a second hands each frequent extension its own list, as in
LCM's occurrence deliver.

A maximal set is one that no larger set of the same kind contains. It holds every item that its windows have
in common, so only such closed sets are visited, each once, by LCM's prefix-preserving extension. A window of
5,000 URLs is then one step, not 2^5000.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from forefetch.compiled import Record, as_int, tight, tight_kernel
from forefetch.habit_rules.windows import Windows

HABIT, INTEREST, ONCE, FADED, INFREQUENT = range(5)
_DONE, _TOO_MANY, _NO_ROOM = range(3)
_ROOT = 0
# Larger sizes are tried one by one: a search that plunges deep takes far longer to meet the limit.
_FIRST_SIZE = 4
# A closed set with many holders counts for several against the limit, which thus bounds time as well.
_HOLDERS_PER_TRY = 256

# Indices are unsigned, which spares Numba's test for negative ones.
GROUP = np.dtype([("total", "f8"), ("min_weight", "f8"), ("min_count", "i8"), ("max_size", "i8")])
SET = np.dtype([("support", "f8"), ("group", "u4"), ("windows", "u4"), ("size", "u4"), ("kind", "u4")])
PREFIX = np.dtype([("item", "u4"), ("parent", "u4"), ("place", "u4")])
HOLDER = np.dtype([("weight", "f8"), ("count", "u4"), ("prefix", "u4")])
TALLY = np.dtype([("weight", "f8"), ("count", "u4"), ("begin", "u4"), ("end", "u4")], align=True)
PENDING = np.dtype([(name, "u4") for name in ("item", "size", "count", "begin", "end")])
CURSOR = np.dtype([(name, "i8") for name in ("group", "sets", "members", "pending", "holders", "largest")])


class Search(NamedTuple):
    """A search's input, result and scratch space."""

    windows: Windows  # with items numbered from the commonest
    weight: NDArray[np.float64]  # by window
    groups: NDArray[Any]  # `max_size` is lowered where the limit requires; to 0, for maximal sets
    maximal: bool
    limit: int  # of sets per group
    min_seen: int  # sets in fewer windows are left out
    sets: NDArray[Any]
    members: NDArray[np.int32]  # each set's items, end to end
    pending: NDArray[Any]  # a stack of sets to extend, each held by holders[begin:end]
    holders: NDArray[Any]
    tree: NDArray[Any]  # of prefixes; `place` is where one was last put among the holders
    shortcuts: NDArray[np.uint32]  # finds a prefix by a 16-bit hash of its parent and item
    tallies: NDArray[Any]  # by item, over the current set's holders, and a spare; zero between uses
    touched: NDArray[np.uint32]  # the items whose tallies are in use
    path: NDArray[np.int32]  # the current set
    cursor: NDArray[Any]  # one record: the current group, how much of each array is in use, the largest set


@tight_kernel
def search_groups(search: Search) -> bool:
    """Search each group to the largest size that keeps it within the limit. False if out of room."""
    at = search.cursor[0]
    for number in range(len(search.groups)):
        at.group, group, sets, members = number, search.groups[number], at.sets, at.members
        max_size = min(group.max_size, _FIRST_SIZE)
        while max_size:
            outcome = _search_group(search, group, max_size)
            if outcome == _NO_ROOM:
                return False
            if outcome == _DONE and (search.maximal or at.largest < max_size or max_size == group.max_size):
                break
            at.sets, at.members, max_size = sets, members, max_size + 1
            if outcome == _TOO_MANY:
                group.max_size = max_size = 0 if search.maximal else at.largest - 1
    return True


@tight
def _search_group(search: Search, group: Record, max_size: int) -> int:
    at = search.cursor[0]
    _build_tree(search, group)
    most_sets, tries = at.sets + search.limit, search.limit + search.pending[0].count
    while at.pending:
        at.pending -= 1
        top, queued_from, touched = search.pending[at.pending], at.pending, 0
        item, size, count = as_int(top.item), as_int(top.size), top.count
        holders, at.holders = search.holders[top.begin : top.end], top.end
        for holder in holders:
            prefix = holder.prefix
            while prefix != _ROOT:
                touched = _tally(search, search.tree[prefix].item, holder.weight, holder.count, touched)
                prefix = search.tree[prefix].parent
        if at.sets + touched > len(search.sets) or at.pending + touched > len(search.pending):
            return _NO_ROOM
        if at.members + touched * (1 if search.maximal else size + 1) > len(search.members):
            return _NO_ROOM
        if search.maximal:
            tries -= 1 + len(holders) // _HOLDERS_PER_TRY
            _extend_closed(search, group, touched, item, size, count)
        else:
            _extend(search, group, touched, item, size, size + 1 < max_size)
        # Single URLs are always listed: there are no more of them than requests.
        too_many = tries < 0 if search.maximal else at.sets > most_sets and at.largest > 1
        if at.pending > queued_from and not too_many:
            if at.holders > len(search.holders):
                return _NO_ROOM
            _deliver(search, holders, queued_from)
        _clear(search, touched)
        if too_many:
            return _TOO_MANY
    return _DONE


@tight
def _extend(search: Search, group: Record, touched: int, last: int, size: int, may_grow: bool) -> None:
    """Emit the frequent extensions of the set that ends in `last`, and queue them if they may grow."""
    if size:
        search.path[size - 1] = last
    for item in search.touched[:touched]:
        if _kind_of(search, group, search.tallies[item]) != INFREQUENT:
            search.path[np.uint64(size)] = item
            _emit(search, group, size + 1, search.tallies[item])
            if may_grow:
                _queue(search, item, size + 1)


@tight
def _extend_closed(search: Search, group: Record, touched: int, last: int, above: int, count: int) -> None:
    """Close the current set: add every item that all of its `count` windows hold.

    Emit the result if it is maximal, and queue its extensions. `last` is the item just added, and `above`
    is how many greater items the set had then; they tell whether another branch reaches the same set.
    """
    size = 0
    for item in search.touched[:touched]:  # those kept descend, as they were met in the first window
        search.path[size] = item
        size += search.tallies[item].count == count
    if _count_above(search, size, last) != above:  # it gained a greater item, and is reached through that
        return
    closed, is_maximal = search.tallies[search.path[0] if size else 0], size > 0
    own_kind = _kind_of(search, group, closed)
    for item in search.touched[:touched]:
        kind = _kind_of(search, group, search.tallies[item])
        if search.tallies[item].count < count and kind != INFREQUENT:
            is_maximal &= kind != own_kind
            if item < last:
                _queue(search, item, _count_above(search, size, item))
    if is_maximal:
        _emit(search, group, size, closed)


@tight
def _count_above(search: Search, size: int, item: int) -> int:
    """How many items of the descending path[:size] are greater than this one."""
    low, high = 0, size
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if search.path[middle] > item else (low, middle)
    return low


@tight
def _kind_of(search: Search, group: Record, tally: Record) -> int:
    if tally.count < search.min_seen:
        return INFREQUENT
    if tally.weight < group.min_weight:
        return FADED if tally.count >= group.min_count else INFREQUENT
    if tally.count == 1:
        return ONCE
    return HABIT if tally.count >= group.min_count else INTEREST


@tight
def _build_tree(search: Search, group: Record) -> None:
    """Build the tree of the group's frequent items, and queue the empty set, which every window holds."""
    windows, at, tree, touched = search.windows, search.cursor[0], search.tree, 0
    first, last = windows.first[at.group], windows.first[at.group + 1]
    for window in range(first, last):
        for item in windows.item[windows.start[window] : windows.start[window + 1]]:
            touched = _tally(search, np.uint32(item), search.weight[window], np.uint32(1), touched)
    for item in search.touched[:touched]:
        search.tallies[item].count *= _kind_of(search, group, search.tallies[item]) != INFREQUENT
    whole, prefixes = search.tallies[-1], 1
    whole.end = 0
    for window in range(first, last):
        prefix = np.uint32(_ROOT)
        for item in windows.item[windows.start[window] : windows.start[window + 1]]:
            if search.tallies[np.uint32(item)].count:
                # A lost shortcut only makes a twin prefix, so shortcuts need no probing and no clearing.
                shortcut = np.uint16(as_int(prefix) * 40503 + item)
                known = search.shortcuts[shortcut]
                if not (0 < known < prefixes and tree[known].parent == prefix and tree[known].item == item):
                    known = search.shortcuts[shortcut] = np.uint32(prefixes)
                    tree[known].parent, tree[known].item, prefixes = prefix, item, prefixes + 1
                prefix = known
        _hold(search, whole, tree[prefix], prefix, search.weight[window], np.uint32(1))
    _clear(search, touched)
    root, at.pending, at.largest = search.pending[0], 1, 0
    root.item, root.size, root.count = len(search.tallies), 0, last - first
    root.begin, root.end = 0, whole.end


@tight
def _tally(search: Search, item: Any, weight: float, count: Any, touched: int) -> int:
    """Add windows to an item's tally, and return the number of items whose tallies are in use."""
    tally = search.tallies[item]
    search.touched[np.uint64(touched)] = item  # kept only if new: a branch here would be mispredicted
    touched += int(tally.count == 0)
    tally.count += count
    tally.weight += weight
    return touched


@tight
def _queue(search: Search, item: int, size: int) -> None:
    """Queue the extension by this item, and set room aside for its holders."""
    at, tally = search.cursor[0], search.tallies[item]
    queued = search.pending[at.pending]
    queued.item, queued.size, queued.count = item, size, tally.count
    queued.begin = tally.begin = tally.end = at.holders
    at.pending, at.holders = at.pending + 1, at.holders + tally.count


@tight
def _deliver(search: Search, holders: NDArray[Any], queued_from: int) -> None:
    """Give each extension just queued its holders: the prefixes above it; for closed sets, whole windows."""
    for holder in holders:
        prefix, weight, count = holder.prefix, holder.weight, holder.count
        while prefix != _ROOT:
            through = search.tree[prefix]
            tally, prefix = search.tallies[through.item], through.parent
            if tally.end:
                _hold(search, tally, through, holder.prefix if search.maximal else prefix, weight, count)
    for queued in search.pending[queued_from : search.cursor[0].pending]:
        queued.end = search.tallies[queued.item].end


@tight
def _hold(search: Search, tally: Record, through: Record, prefix: Any, weight: float, count: Any) -> None:
    """Note that some windows hold an item. Windows that share a prefix share one record, a holder."""
    if tally.begin <= through.place < tally.end and search.holders[through.place].prefix == prefix:
        search.holders[through.place].weight += weight
        search.holders[through.place].count += count
    else:
        holder, through.place = search.holders[tally.end], tally.end
        holder.prefix, holder.weight, holder.count = prefix, weight, count
        tally.end += 1


@tight
def _emit(search: Search, group: Record, size: int, tally: Record) -> None:
    """Add the set path[:size] to the result."""
    at = search.cursor[0]
    found, first = search.sets[np.uint64(at.sets)], np.uint64(at.members)
    found.group, found.size, found.kind = at.group, size, _kind_of(search, group, tally)
    found.support, found.windows = min(tally.weight / group.total, 1.0), tally.count
    for position in range(np.uint64(size)):
        search.members[first + position] = search.path[position]
    at.sets, at.members, at.largest = at.sets + 1, at.members + size, max(at.largest, size)


@tight
def _clear(search: Search, touched: int) -> None:
    for item in search.touched[:touched]:
        tally = search.tallies[item]
        tally.weight, tally.count, tally.end = 0.0, 0, 0
