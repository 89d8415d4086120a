"""SIEVE: a hand sweeps from old to new, sparing once whatever was requested since it last passed.

Y. Zhang, J. Yang, Y. Yue, Y. Vigfusson and K. V. Rashmi, "SIEVE is Simpler than LRU", NSDI 2024.
"""

from forefetch.cache.core.engine import Requests, discard, make_room, serve_all, store
from forefetch.cache.core.ordering import dequeue, enqueue
from forefetch.cache.core.state import MAIN, NONE, Cache
from forefetch.compiled import as_int, tight, tight_kernel


@tight
def touch(cache: Cache, entry: int) -> None:
    cache.entries[entry].count = 1


@tight
def evict(cache: Cache) -> None:
    queue = cache.queues[MAIN]
    while True:
        victim = as_int(queue.oldest if queue.hand == NONE else queue.hand)
        held = cache.entries[victim]
        queue.hand = held.newer
        if not held.count:
            break
        held.count = 0
    dequeue(cache, victim)
    discard(cache, victim)


@tight
def admit(cache: Cache, entry: int) -> None:
    held = cache.entries[entry]
    if not make_room(cache, held.size, evict):
        return
    store(cache, held)
    enqueue(cache, entry, MAIN)


@tight_kernel
def run(cache: Cache, requests: Requests) -> None:
    serve_all(cache, requests, touch, admit, evict)
