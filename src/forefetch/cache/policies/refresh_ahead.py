"""`gdsf`, and a copy that is requested often enough is fetched again just before it expires.

An entry's requests are counted with a fading memory of some lifetimes. Both that memory and the least rate
for a refresh, in requests per lifetime, are tuned on the training part of a replay.
"""

import math

from forefetch.cache.core.engine import MISS, Requests, lifetime_of, serve, start_refresh
from forefetch.cache.core.ordering import is_due, pop_timer, watch_expiry
from forefetch.cache.core.state import Cache
from forefetch.cache.policies.gdsf import admit, touch
from forefetch.compiled import as_int, tight, tight_kernel

MEMORY, LEAST_RATE = range(2)  # places in `rules.tuned`


@tight
def _rate(cache: Cache, entry: int, now: float) -> float:
    """The entry's requests per lifetime."""
    stats, memory = cache.entry_stats[entry], cache.rules.tuned[MEMORY] * lifetime_of(cache, entry)
    return float(stats.base) * math.exp((stats.requested_at - now) / memory)


@tight_kernel
def run(cache: Cache, requests: Requests) -> None:
    for row in range(len(requests.entry)):
        entry, now = as_int(requests.entry[row]), requests.time[row]
        while is_due(cache, now):
            due = pop_timer(cache)
            then = cache.expiry[due].key
            wanted = cache.entries[due].stored and _rate(cache, due, then) >= cache.rules.tuned[LEAST_RATE]
            if wanted and cache.rules.prefetch:
                start_refresh(cache, due, then)
                watch_expiry(cache, due, then)
        serve(cache, requests, row, touch, admit)
        if lifetime_of(cache, entry):
            stats = cache.entry_stats[entry]
            stats.base, stats.requested_at = _rate(cache, entry, now) + 1 / cache.rules.tuned[MEMORY], now
        if requests.outcome[row] == MISS:
            watch_expiry(cache, entry, now)
