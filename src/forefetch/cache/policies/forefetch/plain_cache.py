"""A plain `gdsf` cache, kept as numbers only, that serves the same requests as the real one.

Its misses are what the budget is measured against. They also show whether the policy is paying: when the
real cache has missed more often, it falls back to keeping what the plain one keeps.
"""

from forefetch.cache.core.engine import lifetime_of, remove_entry
from forefetch.cache.core.state import Cache
from forefetch.cache.policies.forefetch.budget import NO_ROOM, PLAIN_HIT, PLAIN_MISS
from forefetch.cache.policies.gdsf import admit, touch
from forefetch.cache.policies.greedy_dual import evict
from forefetch.compiled import inner, tight

# In hits: the lead that can be saved up, the debt allowed, and the lead at which the policy resumes.
MOST_LEAD, MOST_DEBT, RESUMING_LEAD = 15.0, 0.5, 1.0
LEAST_STAY = 20  # requests between two changes
LEAD_MEMORY = 1000.0  # requests
ALLOWANCE = 0.0003  # hits a request


@inner(inline="always")  # compiled code cannot return a tuple of records
def plain_view(cache: Cache) -> Cache:
    """The plain cache, in the form that the steps of any policy take."""
    return Cache(*(cache[3:6] + cache[3:]))


@tight
def serve_in_plain_cache(cache: Cache, entry: int, now: float, lost: bool) -> int:
    """Serve the real cache's latest request in the plain one; return PLAIN_HIT, PLAIN_MISS or NO_ROOM.

    `lost` says that the real cache lost a fresh copy through no choice of the policy's, as by a purge.
    """
    plain, real = plain_view(cache), cache.entries[entry]
    held = plain.entries[entry]
    fresh = now < held.expires and not lost
    outcome = PLAIN_MISS if not fresh else PLAIN_HIT if held.stored else NO_ROOM
    held.tick = real.tick
    if outcome != PLAIN_HIT:
        held.seconds, held.expires = real.seconds, now + lifetime_of(cache, entry)
    plain.totals.bytes += held.stored * (real.size - held.size)
    held.size = real.size
    if held.stored:
        touch(plain, entry)
    elif held.expires > now:
        admit(plain, entry)
    while plain.totals.bytes > plain.totals.capacity:
        evict(plain)
    return outcome


@tight
def drop_from_plain_cache(cache: Cache, entry: int) -> None:
    plain = plain_view(cache)
    remove_entry(plain, entry)
    plain.entries[entry].expires = plain.entries[entry].key = 0.0


@tight
def update_fallback(cache: Cache, hit: bool, plain_hit: bool) -> bool:
    """Decide whether to keep what the plain cache keeps, and return whether that decision has changed.

    The policy falls back when it has had fewer hits than the plain cache. Old wins fade, so they cannot hide
    new losses. A small allowance per request lets it try again; that is the most that it can lose in the long
    run.
    """
    totals = cache.totals
    if not cache.plain_totals.floor:  # there has always been room, so the order of eviction is of no account
        return False
    totals.lead = min(totals.lead + hit - plain_hit + ALLOWANCE, MOST_LEAD)
    if totals.falling_back:
        losing = totals.lead < RESUMING_LEAD
    else:
        totals.lead -= max(0.0, totals.lead) / LEAD_MEMORY
        losing = totals.lead < -MOST_DEBT
    # A change renews every key, so it must be rare in a large cache.
    if losing == totals.falling_back or totals.tick - totals.switched < LEAST_STAY + totals.heap_length // 8:
        return False
    totals.falling_back, totals.switched = losing, totals.tick
    return True
