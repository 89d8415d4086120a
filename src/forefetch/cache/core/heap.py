"""A heap of entries: lowest key first and, among equal keys, least recently requested.

Most keys that change go up, and most of those entries never come near eviction. So a node keeps its old
key as a lower bound, and catches up only when it reaches the top.
"""

import numpy as np

from forefetch.cache.core.records import Records
from forefetch.cache.core.state import HEAP, NOWHERE, Cache
from forefetch.compiled import Record, as_int, inner, tight

ARITY = 4


@tight
def _put(heap: Records, entries: Records, position: int, key: float, tick: int, entry: int) -> None:
    node = heap[position]
    node.key, node.tick, node.entry = key, tick, entry
    entries[entry].position = position


@tight
def _precedes(node: Record, key: float, tick: int) -> bool:
    precedes: bool = (node.key < key) | ((node.key == key) & (node.tick < tick))
    return precedes


@tight
def _least_child(heap: Records, length: int, position: int) -> int:
    """Find the least of the four children, with no branch, since the CPU could not predict it."""
    first, last = ARITY * position + 1, length - 1
    left, right = (
        _lesser(heap, first, min(first + 1, last)),
        _lesser(heap, min(first + 2, last), min(first + 3, last)),
    )
    return _lesser(heap, left, right)


@tight
def _lesser(heap: Records, one: int, other: int) -> int:
    node = heap[np.uint64(one)]
    return one + (other - one) * _precedes(heap[np.uint64(other)], node.key, node.tick)


@inner()
def settle(heap: Records, entries: Records, length: int, position: int, entry: int) -> None:
    """Put `entry` in the free node at `position`, and sift it down or up to where its key belongs."""
    key, tick = entries[entry].key, entries[entry].tick
    while ARITY * position + 1 < length:
        child = _least_child(heap, length, position)
        node = heap[child]
        if not _precedes(node, key, tick):
            break
        _put(heap, entries, position, node.key, node.tick, node.entry)
        position = child
    while position > 0:
        parent = (position - 1) // ARITY
        node = heap[parent]
        if _precedes(node, key, tick):
            break
        _put(heap, entries, position, node.key, node.tick, node.entry)
        position = parent
    _put(heap, entries, position, key, tick, entry)


@tight
def push(cache: Cache, entry: int) -> None:
    cache.entries[entry].place = HEAP
    length = cache.totals.heap_length = cache.totals.heap_length + 1
    settle(cache.heap, cache.entries, length, length - 1, entry)


@tight
def pull(cache: Cache, entry: int) -> None:
    held = cache.entries[entry]
    held.place = NOWHERE
    length = cache.totals.heap_length = cache.totals.heap_length - 1
    if held.position < length:
        settle(cache.heap, cache.entries, length, as_int(held.position), as_int(cache.heap[length].entry))


@tight
def rekey(cache: Cache, entry: int, key: float) -> None:
    held = cache.entries[entry]
    fell = key < held.key
    held.key = key
    if fell and key < cache.heap[held.position].key:
        settle(cache.heap, cache.entries, cache.totals.heap_length, as_int(held.position), entry)


@tight
def reorder(cache: Cache) -> None:
    """Restore the order after the keys of any number of entries have been set directly."""
    for position in range(cache.totals.heap_length):
        settle(cache.heap, cache.entries, position + 1, position, as_int(cache.heap[position].entry))


@tight
def lowest(cache: Cache) -> int:
    """The entry to evict next. The heap must not be empty."""
    while True:
        node = cache.heap[0]
        entry = as_int(node.entry)
        if not _precedes(node, cache.entries[entry].key, cache.entries[entry].tick):
            return entry
        settle(cache.heap, cache.entries, cache.totals.heap_length, 0, entry)
