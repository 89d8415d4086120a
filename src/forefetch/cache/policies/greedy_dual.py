"""What the GreedyDual policies share: a key of L + F * C / S, where L is the key last evicted."""

from forefetch.cache.core.engine import discard, saving, store
from forefetch.cache.core.ordering import lowest, pull, push
from forefetch.cache.core.state import SIDE, Cache
from forefetch.compiled import Record, as_int, tight

# It changes no order, but with it keys round, and so tie, exactly as libcachesim's do.
SCALE = 1e6


@tight
def priority(cache: Cache, held: Record, frequency: float) -> float:
    return frequency * SCALE * saving(cache, held) / as_int(held.size)


@tight
def evict(cache: Cache) -> None:
    victim = lowest(cache)
    cache.totals.floor = max(cache.totals.floor, cache.entries[victim].key)
    pull(cache, victim)
    discard(cache, victim)


@tight
def compete(cache: Cache, entry: int, room: int) -> bool:
    """Store a keyed newcomer in a heap of `room` bytes, unless it becomes its own victim on the way."""
    held = cache.entries[entry]
    if held.size > room:
        return False
    while cache.totals.bytes - cache.queues[SIDE].bytes + held.size > room:
        if held.key < cache.entries[lowest(cache)].key:
            cache.totals.floor = held.key
            return False
        evict(cache)
    store(cache, held)
    push(cache, entry)
    return True
