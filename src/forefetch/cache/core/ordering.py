"""The orders that policies keep entries in: linked queues, a heap by key, and a heap of expiry timers.

A heap has the lowest key first and, among equal keys, the least recently requested. Most keys that change go
up, and most of those entries never come near eviction. So a node keeps its old key as a lower bound, and
catches up only when it reaches the top.
"""

import math

import numpy as np

from forefetch.cache.core.state import HEAP, NONE, NOWHERE, Cache, Records
from forefetch.compiled import Record, as_int, inner, tight

ARITY = 4

REFRESH_MARGIN = 1.0  # seconds by which a refresh should arrive before the old copy expires
SHORTEST_TIMER = 0.5  # so that no answer from an origin can set off a stream of refreshes


@tight
def enqueue(cache: Cache, entry: int, place: int) -> None:
    """Add an entry to the new end of the queue at `place`."""
    held, queue = cache.entries[entry], cache.queues[place]
    held.place, held.older, held.newer = place, queue.newest, NONE
    if queue.newest == NONE:
        queue.oldest = entry
    else:
        cache.entries[queue.newest].newer = entry
    queue.newest = entry
    queue.bytes += held.size


@tight
def dequeue(cache: Cache, entry: int) -> None:
    held = cache.entries[entry]
    queue, older, newer = cache.queues[held.place], held.older, held.newer
    if older == NONE:
        queue.oldest = newer
    else:
        cache.entries[older].newer = newer
    if newer == NONE:
        queue.newest = older
    else:
        cache.entries[newer].older = older
    if queue.hand == entry:
        queue.hand = newer
    queue.bytes -= held.size
    held.place = NOWHERE


@tight
def _put(heap: Records, entries: Records, position: int, key: float, tick: int, entry: int) -> None:
    node = heap[position]
    node.key, node.tick, node.entry = key, tick, entry
    entries[entry].position = position


@tight
def _precedes(node: Record, key: float, tick: int) -> bool:
    return bool((node.key < key) | ((node.key == key) & (node.tick < tick)))


@tight
def _least_child(heap: Records, length: int, position: int) -> int:
    """Find the least of the four children, with no branch, since the CPU could not predict it."""
    first, last = ARITY * position + 1, length - 1
    left = _lesser(heap, first, min(first + 1, last))
    return _lesser(heap, left, _lesser(heap, min(first + 2, last), min(first + 3, last)))


@tight
def _lesser(heap: Records, one: int, other: int) -> int:
    node = heap[np.uint64(one)]
    return one + (other - one) * _precedes(heap[np.uint64(other)], node.key, node.tick)


@inner()
def _settle(heap: Records, entries: Records, length: int, position: int, entry: int) -> None:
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
    _settle(cache.heap, cache.entries, length, length - 1, entry)


@tight
def pull(cache: Cache, entry: int) -> None:
    held = cache.entries[entry]
    held.place = NOWHERE
    length = cache.totals.heap_length = cache.totals.heap_length - 1
    if held.position < length:
        _settle(cache.heap, cache.entries, length, as_int(held.position), as_int(cache.heap[length].entry))


@tight
def rekey(cache: Cache, entry: int, key: float) -> None:
    held = cache.entries[entry]
    fell = key < held.key
    held.key = key
    if fell and key < cache.heap[held.position].key:
        _settle(cache.heap, cache.entries, cache.totals.heap_length, as_int(held.position), entry)


@tight
def reorder(cache: Cache) -> None:
    """Restore the order after the keys of any number of entries have been set directly."""
    for position in range(cache.totals.heap_length):
        _settle(cache.heap, cache.entries, position + 1, position, as_int(cache.heap[position].entry))


@tight
def lowest(cache: Cache) -> int:
    """The entry to evict next. The heap must not be empty."""
    while True:
        node = cache.heap[0]
        entry = as_int(node.entry)
        if not _precedes(node, cache.entries[entry].key, cache.entries[entry].tick):
            return entry
        _settle(cache.heap, cache.entries, cache.totals.heap_length, 0, entry)


@tight
def set_timer(cache: Cache, entry: int, due: float) -> None:
    """Set the entry's timer, in place of any that it had."""
    timer = cache.expiry[entry]
    timer.key, timer.tick = due, cache.totals.tick
    if not timer.running:
        timer.running, timer.position = True, cache.totals.timers
        cache.totals.timers += 1
    _settle(cache.timers, cache.expiry, cache.totals.timers, as_int(timer.position), entry)


@tight
def watch_expiry(cache: Cache, entry: int, now: float) -> None:
    """Set a stored entry's timer to the moment at which a refresh would have to start.

    An external cache answers from its copy for as long as that is fresh, so there it is the expiry itself.
    """
    held = cache.entries[entry]
    if cache.rules.expiring and held.stored and held.expires < math.inf:
        timer = cache.expiry[entry]
        margin = 0.0 if timer.quiet else REFRESH_MARGIN  # which shortens every copy's life
        lead = 0.0 if cache.rules.external else min(held.seconds + margin, timer.lifetime / 4)
        timer.for_refresh = True
        set_timer(cache, entry, max(held.expires - lead, now + SHORTEST_TIMER))


@tight
def is_due(cache: Cache, now: float) -> bool:
    """Whether any timer has run out."""
    return bool(cache.totals.timers > 0 and cache.timers[0].key <= now)


@tight
def pop_timer(cache: Cache) -> int:
    """Stop the earliest timer, and return its entry."""
    entry = as_int(cache.timers[0].entry)
    cache.expiry[entry].running = False
    length = cache.totals.timers = cache.totals.timers - 1
    if length:
        _settle(cache.timers, cache.expiry, length, 0, as_int(cache.timers[length].entry))
    return entry
