"""S3-FIFO: a small queue tries newcomers, a main queue keeps the proven, and ghosts get a second chance.

J. Yang, Y. Zhang, Z. Qiu, Y. Yue and K. V. Rashmi, "FIFO Queues are All You Need for Cache Eviction",
SOSP 2023. The shares and thresholds are those of the authors' simulator, libcachesim.
"""

from forefetch.cache.core.engine import Requests, discard, serve_all, store
from forefetch.cache.core.ordering import dequeue, enqueue
from forefetch.cache.core.state import GHOSTS, MAIN, NONE, SIDE, Cache
from forefetch.compiled import as_int, tight, tight_kernel

SMALL_SHARE = 0.1
GHOST_SHARE = 0.9
HITS_TO_PROMOTE = 2
MOST_HITS = 3


@tight
def touch(cache: Cache, entry: int) -> None:
    held = cache.entries[entry]
    held.count = min(held.count + 1, MOST_HITS)


@tight
def _evict_small(cache: Cache) -> None:
    while cache.queues[SIDE].oldest != NONE:
        entry = as_int(cache.queues[SIDE].oldest)
        held = cache.entries[entry]
        dequeue(cache, entry)
        if held.count < HITS_TO_PROMOTE:
            discard(cache, entry)
            enqueue(cache, entry, GHOSTS)
            while cache.queues[GHOSTS].bytes > int(cache.totals.capacity * GHOST_SHARE):
                dequeue(cache, as_int(cache.queues[GHOSTS].oldest))
            return
        held.count = 0
        enqueue(cache, entry, MAIN)


@tight
def _evict_main(cache: Cache) -> None:
    while True:
        entry = as_int(cache.queues[MAIN].oldest)
        held = cache.entries[entry]
        dequeue(cache, entry)
        if not held.count:
            discard(cache, entry)
            return
        held.count -= 1
        enqueue(cache, entry, MAIN)


@tight
def evict(cache: Cache) -> None:
    main_room = cache.totals.capacity - int(cache.totals.capacity * SMALL_SHARE)
    if cache.queues[MAIN].bytes > main_room or cache.queues[SIDE].oldest == NONE:
        _evict_main(cache)
    else:
        _evict_small(cache)


@tight
def admit(cache: Cache, entry: int) -> None:
    held, small_room = cache.entries[entry], int(cache.totals.capacity * SMALL_SHARE)
    returning = held.place == GHOSTS
    if returning:
        dequeue(cache, entry)
    if held.size > small_room:
        return
    while cache.totals.bytes + held.size > cache.totals.capacity:
        evict(cache)
    if returning or held.size < small_room:
        still_filling = not cache.totals.evictions and cache.queues[SIDE].bytes >= small_room
        store(cache, held)
        enqueue(cache, entry, MAIN if returning or still_filling else SIDE)


@tight_kernel
def run(cache: Cache, requests: Requests) -> None:
    serve_all(cache, requests, touch, admit, evict)
