"""What `forefetch` keeps: the entries with the greatest expected saving per byte.

While it falls back (see `plain_cache`), it ranks entries as the plain cache does, and so comes to hold the
same. It cannot steer an external cache, and assumes that one evicts the least recently used.
"""

import math

from forefetch.cache.core.engine import discard, remove_entry, saving, store
from forefetch.cache.core.ordering import lowest, pull, push, rekey, reorder
from forefetch.cache.core.state import NONE, Cache
from forefetch.cache.policies.forefetch.budget import is_sure
from forefetch.cache.policies.forefetch.estimates import chance_of, update_base_chance
from forefetch.cache.policies.greedy_dual import priority
from forefetch.compiled import as_int, inner, tight

OTHER_REQUESTS = 20  # that come while a prefetch waits, and may miss what it displaced
REQUESTS_PER_REKEY = 2


@tight
def _per_byte(cache: Cache, entry: int, chance: float) -> float:
    held = cache.entries[entry]
    return chance * saving(cache, held) / as_int(held.size)


@tight
def _key(cache: Cache, entry: int) -> float:
    if cache.rules.external:
        return float(cache.totals.tick)
    if not cache.totals.falling_back:
        return _per_byte(cache, entry, chance_of(cache, cache.entry_stats[entry]))
    plain = cache.plain_entries[entry]
    return float(plain.key) if plain.stored else 0.0


@tight
def revalue(cache: Cache, entry: int) -> None:
    """Rank a stored entry anew, as the forecasts for it have changed."""
    if not (cache.rules.external or cache.totals.falling_back):
        touch(cache, entry)


@tight
def touch(cache: Cache, entry: int) -> None:
    rekey(cache, entry, _key(cache, entry))


@tight
def rekey_next(cache: Cache) -> None:
    """Update the key of the next entry in turn, since popularity fades between requests too."""
    totals = cache.totals
    if totals.heap_length and totals.tick % REQUESTS_PER_REKEY == 0:
        totals.rekeyed = totals.rekeyed + 1 if totals.rekeyed + 1 < totals.heap_length else 0
        stored = as_int(cache.heap[totals.rekeyed].entry)
        update_base_chance(cache, cache.entry_stats[stored])
        revalue(cache, stored)


@inner()
def rekey_all(cache: Cache) -> None:
    for position in range(cache.totals.heap_length):
        stored = as_int(cache.heap[position].entry)
        update_base_chance(cache, cache.entry_stats[stored])
        cache.entries[stored].key = _key(cache, stored)
    reorder(cache)


@tight
def admit(cache: Cache, entry: int) -> None:
    if cache.rules.external or (cache.totals.falling_back and cache.plain_entries[entry].stored):
        _displace(cache, entry, _key(cache, entry), math.inf, math.inf)
    elif not cache.totals.falling_back:
        # Forecasts are left out: most are the one that this very request has just fulfilled.
        value = _per_byte(cache, entry, cache.entry_stats[entry].base)
        _displace(cache, entry, _key(cache, entry), value, math.inf)


@tight
def admit_guess(cache: Cache, entry: int, chance: float, gain: float) -> bool:
    """Store a guess if it is worth more than what it would evict, and return whether it was stored."""
    key = _key(cache, entry)
    if cache.rules.external:
        return _displace(cache, entry, key, math.inf, math.inf)
    if cache.totals.falling_back:
        # A sure guess takes the place that its request would be given; any other, only spare room.
        key = cache.plain_totals.floor + priority(cache, cache.entries[entry], 1.0)
        return _displace(cache, entry, key, key if is_sure(cache.budget, chance) else 1e-300, gain)
    return _displace(cache, entry, key, key, gain)


@tight
def evict(cache: Cache) -> None:
    remove_entry(cache, lowest(cache))


@inner()
def _displace(cache: Cache, entry: int, key: float, value: float, gain: float) -> bool:
    """Store an entry if all that it displaces is worth less, and evict nothing if not.

    `value` is its expected saving per byte and request. `gain` is a prefetch's whole expected saving, which
    the misses that it causes must not outweigh.
    """
    held = cache.entries[entry]
    if held.size > cache.totals.capacity:
        return False
    needed = cache.totals.bytes + held.size - cache.totals.capacity
    victims = NONE
    while needed > 0:
        victim = lowest(cache)
        other = cache.entries[victim]
        gain -= min(1.0, OTHER_REQUESTS * cache.entry_stats[victim].base) * saving(cache, other)
        if other.key >= value or gain <= 0:
            break
        pull(cache, victim)
        other.older, victims = victims, victim
        needed -= other.size
    while victims != NONE:  # evict those that were taken off the heap, or put them back
        if needed > 0:
            push(cache, victims)
        else:
            discard(cache, victims)
        victims = as_int(cache.entries[victims].older)
    if needed > 0:
        return False
    held.key = key
    store(cache, held)
    push(cache, entry)
    return True
