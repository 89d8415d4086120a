"""GreedyDual-Size with Frequency: K = L + F * C / S.

M. Arlitt, L. Cherkasova, J. Dilley, R. Friedrich and T. Jin, "Evaluating Content Management Techniques
for Web Proxy Caches", 1999.
"""

from forefetch.cache.core.engine import Requests, serve_all
from forefetch.cache.core.ordering import rekey
from forefetch.cache.core.state import Cache
from forefetch.cache.policies.greedy_dual import compete, evict, priority
from forefetch.compiled import tight, tight_kernel


@tight
def touch(cache: Cache, entry: int) -> None:
    held = cache.entries[entry]
    held.count += 1
    rekey(cache, entry, cache.totals.floor + priority(cache, held, float(held.count)))


@tight
def admit(cache: Cache, entry: int) -> None:
    held = cache.entries[entry]
    held.key = cache.totals.floor + priority(cache, held, 1.0)
    if compete(cache, entry, cache.totals.capacity):
        held.count = 1


@tight_kernel
def run(cache: Cache, requests: Requests) -> None:
    serve_all(cache, requests, touch, admit, evict)
