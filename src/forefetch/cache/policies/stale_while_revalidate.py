"""`gdsf`, and for a while after a copy expires it answers at once and is fetched again behind the answer.

M. Nottingham, "HTTP Cache-Control Extensions for Stale Content", RFC 5861. A stale answer counts as a hit,
and is also counted apart. Unless the origin states it, the window is tuned on the training part of a replay.
"""

from forefetch.cache.core.engine import HIT, Requests, lifetime_of, serve
from forefetch.cache.core.state import Cache
from forefetch.cache.policies.gdsf import admit, touch
from forefetch.compiled import as_int, tight_kernel

LIFETIMES, SECONDS = range(2)  # the two ways to give the window in `rules.tuned`


@tight_kernel
def run(cache: Cache, requests: Requests) -> None:
    for row in range(len(requests.entry)):
        entry, now = as_int(requests.entry[row]), requests.time[row]
        held, lifetime = cache.entries[entry], lifetime_of(cache, entry)
        window = cache.rules.tuned[LIFETIMES] * lifetime + cache.rules.tuned[SECONDS]
        if held.stored and held.expires <= now < held.expires + window:
            cache.expiry[entry].old_expires = held.expires
            held.issued, held.seconds, held.expires = now, requests.seconds[row], now + lifetime
            cache.stats.fetches += 1
            cache.stats.fetched_bytes += held.size
        serve(cache, requests, row, touch, admit)
        revalidating = held.issued > 0 and (now == held.issued or now - held.issued < held.seconds)
        if requests.outcome[row] == HIT and revalidating:
            cache.stats.stale_answers += 1
            cache.stats.stale_seconds += now - cache.expiry[entry].old_expires
