"""Least recently used."""

from forefetch.cache.core.engine import Requests, discard, make_room, serve_all, store
from forefetch.cache.core.ordering import dequeue, enqueue
from forefetch.cache.core.state import MAIN, Cache
from forefetch.compiled import as_int, tight, tight_kernel


@tight
def touch(cache: Cache, entry: int) -> None:
    dequeue(cache, entry)
    enqueue(cache, entry, MAIN)


@tight
def evict(cache: Cache) -> None:
    victim = as_int(cache.queues[MAIN].oldest)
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
