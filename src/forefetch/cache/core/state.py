"""The state of one cache, as flat arrays that every policy shares."""

from typing import NamedTuple

import numpy as np

from forefetch import units
from forefetch.cache.core.records import NONE, Records, aligned_zeros, record, struct
from forefetch.cache.policies.forefetch.budget import new_budget
from forefetch.cache.settings import GOALS, MAX_CAPACITY, PolicySettings
from forefetch.compiled import Record, tight

# Where an entry is filed. A ghost is remembered, but not stored.
NOWHERE, HEAP, MAIN, SIDE, GHOSTS = range(5)
HITS, BYTES, LATENCY = range(len(GOALS))
EVICTED, PREFETCHED, REFRESHED = range(3)
SPANS = 4
RATE_CLASSES, IDLE_CLASSES = 8, 6

ENTRY = struct(
    size=np.int64,
    expires=np.float64,
    older=np.int32,  # neighbours in a queue
    newer=np.int32,
    position=np.int32,  # in the heap
    stored=np.bool_,
    place=np.int8,
    prefetched=np.bool_,  # the stored copy came by prefetch, and may still be on its way
    unused=np.bool_,  # ... and nobody has requested it yet
    count=np.float32,  # requests since it was stored; a float, so that it stops instead of overflowing
    seconds=np.float32,  # how long its last fetch took
    key=np.float64,  # the lowest is evicted first
    tick=np.int64,  # when it was last requested; breaks ties
    issued=np.float64,  # when its prefetch started
)
# What only predictive policies keep per entry. It is apart so that ENTRY fits one line of a CPU's cache.
ENTRY_STATS = struct(
    expected=np.float64,  # summed forecasts of the active visits
    base=np.float64,  # the chance of being requested next that its past alone gives it
    requests=(np.float64, SPANS),  # fading over each span of time
    faded=np.float64,  # when those were last brought up to date, in turns
    covered_since=np.float64,  # since when a prefetch would have been made, were it not stored
    requested_at=np.float64,
    trial_start=np.float64,  # see `forefetch.reuse`
    trial_estimate=np.float32,
    trial_class=np.int16,
    repeated=np.bool_,  # it has been requested more than once
    coverage=np.float32,  # the share of its requests that came while it was covered
    late_rate=np.float32,  # ... and that came too soon after their visit's last request for a fetch
)
# What is kept per entry about the life of its copy. The first four fields are its timer.
EXPIRY = struct(
    key=np.float64,  # when the timer runs out
    tick=np.int64,
    position=np.int32,
    running=np.bool_,
    for_refresh=np.bool_,  # the timer marks the moment to refresh the copy
    safe=np.bool_,  # the judge's latest verdict on fetching it ahead
    conditional=np.bool_,  # the stored copy can be renewed without its body
    bodiless=np.bool_,  # ... and its last prefetch was
    chance=np.float32,  # that was forecast for that prefetch
    lifetime=np.float64,  # 0 if it is not cacheable
    withheld_size=np.int64,  # in a replay: its real size, while an estimate stands in until its first request
    old_expires=np.float64,  # if it was last fetched by a refresh: when the copy before it expires; else 0
)
REUSE = struct(requests=np.float64, expected=np.float64)
NODE = struct(key=np.float64, tick=np.int64, entry=np.int32)
QUEUE = struct(oldest=np.int32, newest=np.int32, hand=np.int32, bytes=np.int64)
DECISION = struct(entry=np.int32, kind=np.int8)
TOTALS = struct(
    capacity=np.int64,
    bytes=np.int64,
    tick=np.int64,
    floor=np.float64,  # L of the GreedyDual family
    heap_length=np.int64,
    evictions=np.int64,
    decisions=np.int64,
    expected=np.float64,  # over all entries
    mean_expected=np.float64,
    mean_saving=np.float64,
    turns=np.float64,  # a clock that advances by 1 with as many requests as there are entries
    requests=(np.float64, SPANS),  # of all entries, fading as theirs do
    mixture_weights=(np.float64, SPANS),  # how many recent requests each span accounts for
    scales=(np.float64, SPANS),  # what turns an entry's requests into its chance
    rekeyed=np.int64,  # the position in the heap whose key was last renewed
    switched=np.int64,  # the tick at which it last fell back or resumed
    timers=np.int64,  # how many are running
    mean_seconds=np.float64,  # of recent fetches on demand
    site_rate=np.float64,  # requests a second
    site_start=np.float64,  # of the first request
    site_time=np.float64,  # when that was last brought up to date
    lead=np.float64,  # hits, less those of the plain cache
    falling_back=np.bool_,
)
# Running totals of the requests, the fetches ahead, and what became of those.
STATS = struct(
    requests=np.int64,
    fetches=np.int64,  # made on demand
    fetched_bytes=np.int64,
    prefetches=np.int64,
    prefetched_bytes=np.int64,
    refreshes=np.int64,  # the prefetches that renewed a copy as it expired
    used_refreshes=np.int64,
    stale_answers=np.int64,
    used=np.int64,  # prefetches that arrived before their first request
    late=np.int64,  # prefetches still on their way at their first request
    used_bytes=np.int64,  # of the used and the late
    wasted=np.int64,  # prefetches that left the cache, or went stale, without a request
    wasted_bytes=np.int64,
)
RULES = struct(
    goal=np.int64,
    prefetch=np.bool_,
    optimistic=np.bool_,
    expiring=np.bool_,  # without it, every lifetime is endless
    live=np.bool_,  # the caller reports when a fetch arrives
    external=np.bool_,  # the cache is another program's, which evicts by recency and keeps what is fresh
    delay=np.float64,  # from a decision to its fetch
    most_entries=np.int64,  # that are followed in an external cache
    tuned=(np.float64, 2),  # a baseline's own parameters
    top=np.int64,
    buffer_bytes=np.int64,
)


class Cache(NamedTuple):
    entries: Records  # by entry id
    entry_stats: Records  # by entry id
    heap: Records
    queues: Records  # by place
    journal: Records  # evictions and prefetches in order, for as many as it has room
    expiry: Records  # by entry id
    timers: Records  # a heap
    plain_entries: Records  # of the plain cache that `forefetch` compares itself with
    plain_heap: Records
    reuse: Records  # by class of estimate
    plain_totals: Record
    totals: Record
    rules: Record
    stats: Record
    budget: Record


BY_ENTRY = ("entries", "entry_stats", "heap", "expiry", "timers", "plain_entries", "plain_heap")


def new_cache(capacity: int, settings: PolicySettings, entries: int, external: bool = False) -> Cache:
    queues = np.zeros(GHOSTS + 1, QUEUE)
    queues["oldest"] = queues["newest"] = queues["hand"] = NONE
    rules = record(
        RULES,
        goal=GOALS.index(settings.optimize),
        prefetch=settings.prefetch,
        external=external,
        most_entries=MAX_CAPACITY,
        top=settings.top,
        buffer_bytes=int(capacity * units.share(settings.buffer)) if settings.prefetch else 0,
    )
    return Cache(
        entries=aligned_zeros(entries, ENTRY),
        entry_stats=np.zeros(entries, ENTRY_STATS),
        heap=np.zeros(entries, NODE),
        queues=queues,
        journal=np.zeros(0, DECISION),
        expiry=np.zeros(entries, EXPIRY),
        timers=np.zeros(entries, NODE),
        plain_entries=aligned_zeros(entries, ENTRY),
        plain_heap=np.zeros(entries, NODE),
        reuse=np.zeros(RATE_CLASSES * IDLE_CLASSES, REUSE),
        # With its journal seemingly full, the plain cache's evictions are not recorded.
        plain_totals=record(TOTALS, capacity=MAX_CAPACITY if external else capacity, decisions=MAX_CAPACITY),
        totals=record(TOTALS, capacity=capacity),
        rules=rules,
        stats=record(STATS),
        budget=new_budget(settings),
    )


@tight
def saving(cache: Cache, held: Record) -> float:
    """What one hit on this entry saves, in the unit that the cache optimizes."""
    if cache.rules.goal == HITS:
        return 1.0
    return float(held.size) if cache.rules.goal == BYTES else np.float64(held.seconds)


@tight
def lifetime_of(cache: Cache, entry: int) -> float:
    lifetime: float = cache.expiry[entry].lifetime if cache.rules.expiring else np.inf
    return lifetime


@tight
def prefetch_bytes(cache: Cache, entry: int) -> int:
    """The bytes that the origin sends for a prefetch: none if a conditional request will do."""
    size: int = 0 if cache.expiry[entry].conditional else cache.entries[entry].size
    return size


@tight
def charged_bytes(cache: Cache, entry: int) -> int:
    """The bytes that the entry's last prefetch took."""
    size: int = 0 if cache.expiry[entry].bodiless else cache.entries[entry].size
    return size


@tight
def record_decision(cache: Cache, entry: int, kind: int) -> None:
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
    record_decision(cache, entry, EVICTED)
