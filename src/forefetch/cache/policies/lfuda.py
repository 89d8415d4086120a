"""Least frequently used, with dynamic aging: K = L + F, where L is the key last evicted.

M. Arlitt, L. Cherkasova, J. Dilley, R. Friedrich and T. Jin, "Evaluating Content Management Techniques
for Web Proxy Caches", 1999.
"""

from forefetch.cache.core.engine import Requests, make_room, serve_all, store
from forefetch.cache.core.ordering import push, rekey
from forefetch.cache.core.state import Cache
from forefetch.cache.policies.greedy_dual import evict
from forefetch.compiled import tight, tight_kernel


@tight
def touch(cache: Cache, entry: int) -> None:
    held = cache.entries[entry]
    held.count += 1
    rekey(cache, entry, cache.totals.floor + held.count)


@tight
def admit(cache: Cache, entry: int) -> None:
    held = cache.entries[entry]
    if not make_room(cache, held.size, evict):
        return
    held.count, held.key = 1, cache.totals.floor + 1
    store(cache, held)
    push(cache, entry)


@tight_kernel
def run(cache: Cache, requests: Requests) -> None:
    serve_all(cache, requests, touch, admit, evict)
