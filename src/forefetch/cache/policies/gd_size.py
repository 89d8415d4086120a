"""GreedyDual-Size: K = L + C / S.

P. Cao and S. Irani, "Cost-Aware WWW Proxy Caching Algorithms", 1997. As in `gdsf`, the newcomer can be
its own victim, so the two differ by frequency alone.
"""

from forefetch.cache.core.engine import Requests, serve_all
from forefetch.cache.core.ordering import rekey
from forefetch.cache.core.state import Cache
from forefetch.cache.policies.gdsf import admit
from forefetch.cache.policies.greedy_dual import evict, priority
from forefetch.compiled import tight, tight_kernel


@tight
def touch(cache: Cache, entry: int) -> None:
    rekey(cache, entry, cache.totals.floor + priority(cache, cache.entries[entry], 1.0))


@tight_kernel
def run(cache: Cache, requests: Requests) -> None:
    serve_all(cache, requests, touch, admit, evict)
