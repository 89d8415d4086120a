"""A hash table that counts how often each item followed each context.

The counts are exact. The top k followers of a context are kept in order beside it.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from forefetch.compiled import as_int, read_ahead, tight, tight_kernel

TOP_K = 64  # followers kept in order beside their context; the rest are in `Counts.others`
TOTAL = -1  # stands for an item in rows that give a context's own count

_CONTEXT = np.dtype([("key", "u8"), ("total", "f8"), ("first", "i4"), ("length", "i4")])
_FOLLOWER = np.dtype([("id", "i4"), ("count", "f4")])
_OTHER = np.dtype([("key", "u8"), ("id", "i4"), ("count", "f4")])
_USED = np.dtype([("contexts", "i8"), ("top", "i8"), ("others", "i8")])
ADDITION = np.dtype([("key", "u8"), ("weight", "f8"), ("id", "i4"), ("to_total", "?")], align=True)
BATCH = 1 << 15  # additions that fit the processor's cache
_AHEAD = 12  # additions between asking for a piece of memory and using it
_SPREAD = np.uint64(0x9E3779B97F4A7C15)


class Counts(NamedTuple):
    """The arrays of a `CountTable`. Both hash tables probe linearly, and key 0 marks a free place."""

    contexts: NDArray[np.void]
    top: NDArray[np.void]
    others: NDArray[np.void]
    used: NDArray[np.void]


@tight
def combine(key: np.uint64, part: np.uint64 | int) -> np.uint64:
    """Extend a context's key by one part. Stored models hold these keys, so this must never change."""
    mixed = (key ^ np.uint64(part)) * _SPREAD
    mixed = (mixed ^ (mixed >> np.uint64(29))) * _SPREAD
    return (mixed ^ (mixed >> np.uint64(32))) | np.uint64(1)


@tight
def home_of(counts: Counts, key: np.uint64) -> int:
    """Where the search for a context begins."""
    return as_int(key >> np.uint64(8)) & (len(counts.contexts) - 1)


@tight
def find(counts: Counts, key: np.uint64) -> int:
    """The place of a context, or the free place where it would go, whose total and length are 0."""
    mask = len(counts.contexts) - 1
    place = home_of(counts, key)
    while counts.contexts[place].key != key and counts.contexts[place].key != 0:
        place = (place + 1) & mask
    return place


@tight
def has_room(counts: Counts, additions: int) -> bool:
    used = counts.used[0]
    return bool(
        (used.contexts + additions) * 5 <= len(counts.contexts) * 3
        and (used.others + 2 * additions) * 5 <= len(counts.others) * 3
        and used.top + additions * TOP_K <= len(counts.top)
    )


@tight
def _settle(top: NDArray[np.void], first: int, end: int, at: int, item: int, count: float) -> None:
    """Put an item in the free place `at` among a context's top k, and move it to keep them in order."""
    while at > first and top[at - 1].count < count:
        top[at] = top[at - 1]
        at -= 1
    while at + 1 < end and top[at + 1].count > count:
        top[at] = top[at + 1]
        at += 1
    top[at].id = item
    top[at].count = count


@tight
def _claim_other(counts: Counts, key: np.uint64, item: int) -> int:
    """The place of an item that is not among its context's top k. It is added if need be."""
    others, mask = counts.others, len(counts.others) - 1
    place = as_int(combine(key, item) >> np.uint64(8)) & mask
    while others[place].key != 0 and (others[place].key != key or others[place].id != item):
        place = (place + 1) & mask
    counts.used[0].others += others[place].key == 0
    others[place].key, others[place].id = key, item
    return place


@tight
def add(counts: Counts, key: np.uint64, item: int, weight: float, to_total: float) -> None:
    """Add `weight` to an item after a context, and `to_total` to the context. See `has_room` first."""
    context = counts.contexts[find(counts, key)]
    if context.key == 0:
        context.key = key
        counts.used[0].contexts += 1
    context.total += to_total
    if item == TOTAL:
        return
    top, first, length = counts.top, as_int(context.first), as_int(context.length)
    at = first
    while at < first + length and top[at].id != item:
        at += 1
    if at < first + length:
        weight += top[at].count
    elif length < TOP_K:
        if length & (length - 1) == 0:  # a block holds a power of two, and this one is full
            moved = counts.used[0].top
            counts.used[0].top += max(1, 2 * length)
            for offset in range(length):
                top[moved + offset] = top[first + offset]
            context.first = first = moved
        at = first + length
        context.length = length = length + 1
    else:
        other = counts.others[_claim_other(counts, key, item)]
        other.count += weight
        at -= 1
        if other.count <= top[at].count:
            return
        weight, other.count = other.count, 0
        counts.others[_claim_other(counts, key, as_int(top[at].id))].count = top[at].count
    _settle(top, first, first + length, at, item, weight)


@tight
def queue(
    additions: NDArray[np.void], size: int, key: np.uint64, item: int, weight: float, to_total: bool
) -> int:
    """Note an addition for `CountTable.add_all` after the first `size`, and return their new number."""
    addition = additions[np.uint64(size)]
    addition.key, addition.id, addition.weight, addition.to_total = key, item, weight, to_total
    return size + 1


@tight_kernel
def _add_all(counts: Counts, additions: NDArray[np.void]) -> int:
    """Make the additions in order. Rows are loaded ahead, as waiting for memory takes most of the time."""
    last = len(additions) - 1
    for row in range(len(additions)):
        if not has_room(counts, 1):
            return row
        read_ahead(counts.contexts, home_of(counts, additions[min(row + 2 * _AHEAD, last)].key))
        read_ahead(counts.top, counts.contexts[home_of(counts, additions[min(row + _AHEAD, last)].key)].first)
        addition = additions[row]
        add(counts, addition.key, as_int(addition.id), addition.weight, addition.weight * addition.to_total)
    return len(additions)


@tight_kernel
def _rehash(old: Counts, new: Counts) -> None:
    if len(new.contexts) != len(old.contexts):
        for place in range(len(old.contexts)):
            if old.contexts[place].key != 0:
                new.contexts[find(new, old.contexts[place].key)] = old.contexts[place]
    if len(new.others) != len(old.others):
        new.used[0].others = 0
        for place in range(len(old.others)):
            other = old.others[place]
            if other.key != 0:
                new.others[_claim_other(new, other.key, as_int(other.id))] = other


@tight_kernel
def _list_rows(
    counts: Counts, keys: NDArray[np.uint64], items: NDArray[np.int32], weights: NDArray[np.float64]
) -> int:
    rows = 0
    for place in range(len(counts.contexts)):
        context = counts.contexts[place]
        if context.key != 0:  # one carried over from an earlier update has followers and no total
            keys[rows], items[rows], weights[rows] = context.key, TOTAL, context.total
            rows += context.total > 0
            for at in range(context.first, context.first + context.length):
                follower = counts.top[at]
                keys[rows], items[rows], weights[rows] = context.key, follower.id, follower.count
                rows += follower.count > 0
    for place in range(len(counts.others)):
        other = counts.others[place]
        keys[rows], items[rows], weights[rows] = other.key, other.id, other.count
        rows += other.count > 0
    return rows


class Rows(NamedTuple):
    context: NDArray[np.uint64]
    item: NDArray[np.int32]  # or TOTAL
    weight: NDArray[np.float64]


class CountTable:
    """Owns the arrays and grows them. Compiled code stops when `has_room` fails, and resumes after `grow`."""

    def __init__(self) -> None:
        self.counts = Counts(
            np.zeros(1024, _CONTEXT), np.zeros(4096, _FOLLOWER), np.zeros(1024, _OTHER), np.zeros(1, _USED)
        )

    def __len__(self) -> int:
        """An upper bound on the number of rows."""
        return sum(self.counts.used[0].item())

    def grow(self, additions: int) -> None:
        old = self.counts
        contexts, top, others = old.used[0].item()
        if top + additions * TOP_K > len(old.top):
            wider = np.zeros(4 * (top + additions * TOP_K), "u8")  # untouched pages cost nothing
            wider[:top] = old.top[:top].view("u8")
            old = old._replace(top=wider.view(_FOLLOWER))
        self.counts = old._replace(
            contexts=_roomy(old.contexts, contexts + additions),
            others=_roomy(old.others, others + 2 * additions),
        )
        _rehash(old, self.counts)

    def add_all(self, additions: NDArray[np.void]) -> None:
        """Make these additions in order; each is an `ADDITION`."""
        while len(additions := additions[_add_all(self.counts, additions) :]):
            self.grow(1)

    def add_rows(self, rows: Rows) -> None:
        if not len(self):
            totals = int(np.count_nonzero(rows.item == TOTAL))
            self.counts = self.counts._replace(contexts=_roomy(self.counts.contexts, totals))
        for first in range(0, len(rows.item), BATCH):
            context, item, weight = (column[first : first + BATCH] for column in rows)
            additions = np.empty(len(item), ADDITION)
            additions["key"], additions["id"], additions["weight"] = context, item, weight
            additions["to_total"] = item == TOTAL
            self.add_all(additions)

    def rows(self) -> Rows:
        """Every count above 0, in no order."""
        size = len(self) + 1
        rows = Rows(np.empty(size, np.uint64), np.empty(size, np.int32), np.empty(size, np.float64))
        found = _list_rows(self.counts, *rows)
        return Rows(rows.context[:found], rows.item[:found], rows.weight[:found])


def floor_for(counts: NDArray[np.float64], most: int) -> float:
    """The least value that no more than `most` of the counts exceed."""
    # `np.partition` takes twenty times as long when most counts are equal.
    return float(np.sort(counts)[-most - 1]) if len(counts) > most else 0.0


def _roomy(table: NDArray[np.void], needed: int) -> NDArray[np.void]:
    size = len(table)
    while needed * 5 > size * 3:
        size *= 4 if size < 1 << 20 else 2
    return table if size == len(table) else np.zeros(size, table.dtype)
