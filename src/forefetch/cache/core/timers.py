"""A timer per entry, by which a policy learns that a copy is about to expire."""

import math

from forefetch.cache.core.heap import settle
from forefetch.cache.core.state import Cache
from forefetch.compiled import as_int, tight

REFRESH_MARGIN = 1.0  # seconds by which a refresh should arrive before the old copy expires
SHORTEST_TIMER = 0.5  # so that no answer from an origin can set off a stream of refreshes


@tight
def set_timer(cache: Cache, entry: int, due: float) -> None:
    """Set the entry's timer, in place of any that it had."""
    timer = cache.expiry[entry]
    timer.key, timer.tick = due, cache.totals.tick
    if not timer.running:
        timer.running, timer.position = True, cache.totals.timers
        cache.totals.timers += 1
    settle(cache.timers, cache.expiry, cache.totals.timers, as_int(timer.position), entry)


@tight
def watch_expiry(cache: Cache, entry: int, now: float) -> None:
    """Set a stored entry's timer to the moment at which a refresh would have to start.

    An external cache answers from its copy for as long as that is fresh, so there it is the expiry itself.
    """
    held = cache.entries[entry]
    if cache.rules.expiring and held.stored and held.expires < math.inf:
        timer = cache.expiry[entry]
        lead = 0.0 if cache.rules.external else min(held.seconds + REFRESH_MARGIN, timer.lifetime / 4)
        timer.for_refresh = True
        set_timer(cache, entry, max(held.expires - lead, now + SHORTEST_TIMER))


@tight
def is_due(cache: Cache, now: float) -> bool:
    """Whether any timer has run out."""
    due: bool = cache.totals.timers > 0 and cache.timers[0].key <= now
    return due


@tight
def pop_timer(cache: Cache) -> int:
    """Stop the earliest timer, and return its entry."""
    entry = as_int(cache.timers[0].entry)
    cache.expiry[entry].running = False
    length = cache.totals.timers = cache.totals.timers - 1
    if length:
        settle(cache.timers, cache.expiry, length, 0, as_int(cache.timers[length].entry))
    return entry
