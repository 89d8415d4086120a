"""Kernels by which a live cache tells its policy that an entry has changed, arrived or gone."""

import math

from forefetch.cache.core.engine import charged_bytes, count_if_wasted, remove_entry, set_size
from forefetch.cache.core.ordering import watch_expiry
from forefetch.cache.core.state import SPANS, Cache
from forefetch.cache.policies.forefetch.budget import refund
from forefetch.cache.policies.forefetch.plain_cache import drop_from_plain_cache
from forefetch.compiled import tight, tight_kernel


@tight_kernel
def describe(cache: Cache, entry: int, new: bool, size: int, lifetime: float, whole: bool) -> None:
    """Set an entry's size and lifetime. `whole` says that its body has been sent again."""
    if new:
        _forget(cache, entry)
    held, expiry = cache.entries[entry], cache.expiry[entry]
    if whole and held.unused and expiry.bodiless:
        cache.stats.prefetched_bytes += held.size
        cache.budget.byte_credit -= held.size
        expiry.bodiless = False
    expiry.lifetime = lifetime
    set_size(cache, entry, size)


@tight
def _forget(cache: Cache, entry: int) -> None:
    """Clear an id for another key. Forecasts that count for it stay, as they are yet to be withdrawn."""
    remove_entry(cache, entry)
    drop_from_plain_cache(cache, entry)
    cache.entries[entry].expires, cache.entries[entry].tick, cache.expiry[entry].safe = 0.0, 0, False
    stats = cache.entry_stats[entry]
    stats.covered_since = stats.coverage = stats.late_rate = 0.0
    stats.requested_at = stats.recent_rate = stats.trial_estimate = 0.0
    cache.expiry[entry].quiet = False
    for span in range(SPANS):
        stats.requests[span] = 0


@tight_kernel
def mark_arrived(
    cache: Cache, entry: int, seconds: float, expires: float, now: float, validator: bool
) -> bool:
    """Record that an entry's contents have arrived from a real origin, and say whether it is stored."""
    held = cache.entries[entry]
    held.seconds, held.expires, held.prefetched, held.issued = seconds, expires, held.unused, -math.inf
    cache.expiry[entry].conditional = validator and held.stored
    watch_expiry(cache, entry, now)
    return bool(held.stored)


@tight_kernel
def abandon_fetch(cache: Cache, entry: int, sent: bool) -> None:
    """End a planned fetch that brought nothing. It is refunded unless it was `sent` to the origin."""
    held, expiry = cache.entries[entry], cache.expiry[entry]
    if not sent:
        size = charged_bytes(cache, entry) if held.unused else 0
        refund(cache.budget, expiry.chance, size)
        if held.unused:
            cache.stats.prefetches -= 1
            cache.stats.refreshes -= expiry.old_expires > 0
            cache.stats.prefetched_bytes -= size
            held.unused = False
    count_if_wasted(cache, entry)
    if held.issued == math.inf:  # else a fetch on demand has brought a copy meanwhile
        held.issued, held.expires, expiry.for_refresh = -math.inf, expiry.old_expires, False


@tight_kernel
def remove(cache: Cache, entry: int, purged: bool) -> None:
    """Remove an entry. If it was `purged`, it also expires in the plain cache of the `forefetch` policy."""
    remove_entry(cache, entry)
    cache.entries[entry].expires = 0.0
    if purged:
        cache.plain_entries[entry].expires = 0.0
