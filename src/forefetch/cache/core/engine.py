"""What every policy does alike: serve a request, start a prefetch, count both, and remove or resize an entry.

A policy hands in its own steps as arguments and wraps the call in a kernel of its own, so that each
policy is one piece of machine code with no indirect calls.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from forefetch.cache.core.ordering import dequeue, pull
from forefetch.cache.core.state import BYTES, EVICTED, HEAP, HITS, NOWHERE, PREFETCHED, REFRESHED, Cache
from forefetch.compiled import Record, as_int, read_ahead, tight

# A request that is LATE waited for a prefetch on its way: a miss, but no second fetch.
# A caller who knows the outcome of a request sets it in place of UNKNOWN.
UNKNOWN, MISS, LATE, HIT = range(4)
LOOK_AHEAD = 12

Step: TypeAlias = Callable[[Cache, int], None]
Evict: TypeAlias = Callable[[Cache], None]


class Requests(NamedTuple):
    """A batch in time order. The last two columns are filled in as it is served."""

    entry: NDArray[np.int32]
    time: NDArray[np.float64]
    seconds: NDArray[np.float32]  # how long the origin takes, should it be asked
    outcome: NDArray[np.int8]
    wait: NDArray[np.float32]

    @staticmethod
    def of(entry: ArrayLike, time: ArrayLike, seconds: ArrayLike) -> "Requests":
        # Kernels are compiled for writable, contiguous arrays of exactly these types.
        entry = np.require(entry, np.int32, ["C", "W"])
        time, seconds = np.require(time, np.float64, ["C", "W"]), np.require(seconds, np.float32, ["C", "W"])
        return Requests(entry, time, seconds, np.zeros(len(entry), np.int8), np.zeros(len(entry), np.float32))

    @staticmethod
    def none() -> "Requests":
        return Requests.of([], [], [])


@tight
def serve_all(cache: Cache, requests: Requests, touch: Step, admit: Step, evict: Evict) -> None:
    """Serve a batch with a policy that uses no forecasts."""
    for row in range(len(requests.entry)):
        serve(cache, requests, row, touch, admit)
    evict_excess(cache, evict)


@tight
def serve(cache: Cache, requests: Requests, row: int, touch: Step, admit: Step) -> None:
    entry = as_int(requests.entry[row])
    if account(cache, requests, row):
        touch(cache, entry)
    elif lifetime_of(cache, entry):
        admit(cache, entry)


@tight
def evict_excess(cache: Cache, evict: Evict) -> None:
    """Evict until the cache is within its size again, after an entry has grown."""
    while cache.totals.bytes > cache.totals.capacity:
        evict(cache)


@tight
def make_room(cache: Cache, size: int, evict: Evict) -> bool:
    """Evict until `size` more bytes fit; false, with nothing evicted, if they never would."""
    if size > cache.totals.capacity:
        return False
    while cache.totals.bytes + size > cache.totals.capacity:
        evict(cache)
    return True


@tight
def account(cache: Cache, requests: Requests, row: int) -> bool:
    """Score one request, and say whether its entry is stored. A stale entry is fetched again in place."""
    if row + LOOK_AHEAD < len(requests.entry):  # on a large site, waiting for memory takes most of the time
        read_ahead(cache.entries, requests.entry[row + LOOK_AHEAD])
    entry, now, known = as_int(requests.entry[row]), requests.time[row], requests.outcome[row]
    held = cache.entries[entry]
    held.tick = cache.totals.tick = cache.totals.tick + 1
    cache.stats.requests += 1
    if not (held.stored and now < held.expires if known == UNKNOWN else known == HIT):
        count_if_wasted(cache, entry)
        held.seconds = requests.wait[row] = requests.seconds[row]
        held.expires = now + lifetime_of(cache, entry)
        cache.stats.fetches += 1
        cache.stats.fetched_bytes += held.size
        requests.outcome[row] = MISS
    elif held.prefetched and now >= cache.expiry[entry].old_expires and _use_prefetch(cache, entry, now):
        requests.wait[row] = held.seconds - max(0.0, now - held.issued)
        requests.outcome[row] = LATE
    else:
        requests.outcome[row] = HIT
    return bool(held.stored)


@tight
def _use_prefetch(cache: Cache, entry: int, now: float) -> bool:
    """Credit a prefetch with its first request, and say whether it is still on its way."""
    held = cache.entries[entry]
    late: bool = not cache.rules.optimistic if now == held.issued else now - held.issued < held.seconds
    if held.unused:
        cache.stats.late += late
        cache.stats.used += not late
        cache.stats.used_refreshes += cache.expiry[entry].old_expires > 0
        cache.stats.used_bytes += charged_bytes(cache, entry)
    held.unused, held.prefetched = False, late
    return late


@tight
def start_prefetch(cache: Cache, entry: int, now: float) -> None:
    """Fetch an entry that the policy has just stored, or that has gone stale."""
    cache.expiry[entry].old_expires = 0.0
    _fetch_ahead(cache, entry, now, PREFETCHED)


@tight
def start_refresh(cache: Cache, entry: int, now: float) -> None:
    """Renew a copy as it expires. The old one answers requests for as long as it is fresh."""
    cache.expiry[entry].old_expires = cache.entries[entry].expires
    cache.stats.refreshes += 1
    _fetch_ahead(cache, entry, now, REFRESHED)


@tight
def _fetch_ahead(cache: Cache, entry: int, now: float, kind: int) -> None:
    held, start = cache.entries[entry], now + cache.rules.delay
    count_if_wasted(cache, entry)
    held.prefetched = held.unused = True
    held.issued, held.expires = np.inf if cache.rules.live else start, start + lifetime_of(cache, entry)
    cache.stats.prefetches += 1
    cache.expiry[entry].bodiless = cache.expiry[entry].conditional
    cache.stats.prefetched_bytes += charged_bytes(cache, entry)
    _record_decision(cache, entry, kind)


@tight
def remove_entry(cache: Cache, entry: int) -> None:
    """Remove an entry from the heap or its queue, and from the cache."""
    held = cache.entries[entry]
    if held.place == HEAP:
        pull(cache, entry)
    elif held.place != NOWHERE:
        dequeue(cache, entry)
    if held.stored:
        discard(cache, entry)


@tight
def set_size(cache: Cache, entry: int, size: int) -> None:
    """Change an entry's size but not its rank. The policy evicts any excess when it next runs."""
    held = cache.entries[entry]
    growth, held.size = size - held.size, size
    if held.stored:
        cache.totals.bytes += growth
    if held.place > HEAP:
        cache.queues[held.place].bytes += growth
    if held.unused and not cache.expiry[entry].bodiless:
        cache.stats.prefetched_bytes += growth
        cache.budget.byte_credit -= growth
    if size > cache.totals.capacity:
        remove_entry(cache, entry)


@tight
def saving(cache: Cache, held: Record) -> float:
    """What one hit on this entry saves, in the unit that the cache optimizes."""
    if cache.rules.goal == HITS:
        return 1.0
    return float(held.size) if cache.rules.goal == BYTES else np.float64(held.seconds)


@tight
def lifetime_of(cache: Cache, entry: int) -> float:
    return float(cache.expiry[entry].lifetime) if cache.rules.expiring else np.inf


@tight
def prefetch_bytes(cache: Cache, entry: int) -> int:
    """The bytes that the origin sends for a prefetch: none if a conditional request will do."""
    return 0 if cache.expiry[entry].conditional else as_int(cache.entries[entry].size)


@tight
def charged_bytes(cache: Cache, entry: int) -> int:
    """The bytes that the entry's last prefetch took."""
    return 0 if cache.expiry[entry].bodiless else as_int(cache.entries[entry].size)


@tight
def _record_decision(cache: Cache, entry: int, kind: int) -> None:
    if cache.totals.decisions < len(cache.journal):
        decision = cache.journal[cache.totals.decisions]
        decision.entry, decision.kind = entry, kind
        cache.totals.decisions += 1


@tight
def store(cache: Cache, held: Record) -> None:
    held.stored = True
    cache.totals.bytes += held.size


@tight
def count_if_wasted(cache: Cache, entry: int) -> None:
    """Count a copy that is being dropped or replaced as wasted, if it was prefetched and never requested."""
    held = cache.entries[entry]
    if held.unused:
        cache.stats.wasted += 1
        cache.stats.wasted_bytes += charged_bytes(cache, entry)
    held.prefetched = held.unused = False


@tight
def discard(cache: Cache, entry: int) -> None:
    """Give up a stored entry, which the caller has taken off its queue or the heap."""
    held = cache.entries[entry]
    count_if_wasted(cache, entry)
    if cache.rules.live:
        cache.expiry[entry].conditional = False
    held.stored = False
    held.count = 0
    cache.totals.bytes -= held.size
    cache.totals.evictions += 1
    _record_decision(cache, entry, EVICTED)
