"""The state of one cache, as flat arrays that every policy shares."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from forefetch import units
from forefetch.cache.settings import GOALS, MAX_CAPACITY, PolicySettings
from forefetch.compiled import Record

# Where an entry is filed. A ghost is remembered, but not stored.
NOWHERE, HEAP, MAIN, SIDE, GHOSTS = range(5)
HITS, BYTES, LATENCY = range(len(GOALS))
EVICTED, PREFETCHED, REFRESHED = range(3)
SPANS = 4
RATE_CLASSES, IDLE_CLASSES = 8, 6
NONE = -1  # in the place of an entry
_LINE = 64  # bytes in a line of a CPU's cache
_HEADROOM = 0.9  # of the limit on waste where room is short, as what a prefetch evicts is fetched again too

Records: TypeAlias = NDArray[Any]


def struct(**fields: type | tuple[type, int]) -> np.dtype[Any]:
    """The layout of a record that compiled code changes in place."""
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)))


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
    trial_start=np.float64,  # see `open_trial`
    trial_estimate=np.float32,
    recent_rate=np.float32,  # requests a lifetime, as of its last request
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
    quiet=np.bool_,  # few requests were expected at its last expiry, so a refresh need not start early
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
    used_refreshes=np.int64,  # in time or late
    stale_answers=np.int64,
    stale_seconds=np.float64,  # since their copies expired, summed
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
# What the `forefetch` policy may spend on fetching ahead.
BUDGET = struct(
    max_prefetches=np.float64,
    max_waste=np.float64,  # per byte that was fetched and requested
    max_waste_without_room=np.float64,
    max_extra=np.float64,  # per miss of the plain cache
    max_extra_without_room=np.float64,
    sure_chance=np.float64,  # from which a guess may overdraw the credit; infinite if a limit is 0
    largest_sure=np.float64,  # the size of the largest such guess that was fetched lately
    extra_credit=np.float64,  # origin requests that may be made beyond the plain cache's
    extra_price=np.float64,  # of one of those, in hits
    foretold=np.float64,  # sure fetches of new objects, as a share of those and the misses
    recent_extra=np.float64,  # what the plain cache's recent misses have earned
    reserve=np.float64,  # credit given at the start; its cap never falls below this
    byte_reserve=np.float64,
    credit=np.float64,  # prefetches that may be made now
    byte_credit=np.float64,  # spent when a prefetch starts, and repaid when it is used
    byte_price=np.float64,  # of one wasted byte, in hits
    recent_requests=np.float64,
    recent_bytes=np.float64,  # that demand has earned
    new_bytes=np.float64,  # ... since the last review
    predicted_uses=np.float64,  # summed chances of recent prefetches
    actual_uses=np.float64,  # how many of them were used
    throttle=np.float64,
    # The stats as they stood at the last review.
    requests=np.int64,
    used_bytes=np.int64,
    used=np.int64,
)


class Cache(NamedTuple):
    """A cache as compiled code takes it. `plain_view` relies on the order of the fields."""

    entries: Records  # by entry id
    heap: Records
    totals: Record
    plain_entries: Records  # of the plain cache that `forefetch` compares itself with
    plain_heap: Records
    plain_totals: Record
    entry_stats: Records  # by entry id
    queues: Records  # by place
    journal: Records  # evictions and prefetches in order, for as many as it has room
    expiry: Records  # by entry id
    timers: Records  # a heap
    reuse: Records  # by class of estimate
    rules: Record
    stats: Record
    budget: Record


BY_ENTRY = ("entries", "entry_stats", "heap", "expiry", "timers", "plain_entries", "plain_heap")


def new_cache(capacity: int, settings: PolicySettings, entries: int, external: bool = False) -> Cache:
    queues = np.zeros(GHOSTS + 1, QUEUE)
    queues["oldest"] = queues["newest"] = queues["hand"] = NONE
    rules = _record(
        RULES,
        goal=GOALS.index(settings.optimize),
        prefetch=settings.prefetch,
        external=external,
        most_entries=MAX_CAPACITY,
        top=settings.top,
        buffer_bytes=int(capacity * units.share(settings.buffer)) if settings.prefetch else 0,
    )
    extra, waste = settings.extra_shares(), settings.waste_shares()
    budget = _record(BUDGET, max_prefetches=settings.max_prefetches, throttle=1)
    budget["max_extra"], budget["max_extra_without_room"] = extra
    budget["max_waste"], budget["max_waste_without_room"] = waste[0], _HEADROOM * waste[1]
    share = min(extra[0], waste[0])
    budget["sure_chance"] = 1 / (1 + share) if share and settings.max_prefetches else np.inf
    return Cache(
        entries=_aligned_zeros(entries, ENTRY),
        entry_stats=np.zeros(entries, ENTRY_STATS),
        heap=np.zeros(entries, NODE),
        queues=queues,
        journal=np.zeros(0, DECISION),
        expiry=np.zeros(entries, EXPIRY),
        timers=np.zeros(entries, NODE),
        plain_entries=_aligned_zeros(entries, ENTRY),
        plain_heap=np.zeros(entries, NODE),
        reuse=np.zeros(RATE_CLASSES * IDLE_CLASSES, REUSE),
        # With its journal seemingly full, the plain cache's evictions are not recorded.
        plain_totals=_record(TOTALS, capacity=MAX_CAPACITY if external else capacity, decisions=MAX_CAPACITY),
        totals=_record(TOTALS, capacity=capacity),
        rules=rules,
        stats=_record(STATS),
        budget=budget,
    )


def _record(layout: np.dtype[Any], **values: float) -> Record:
    made = np.zeros(1, layout)[0]
    for name, value in values.items():
        made[name] = value
    return made


def _aligned_zeros(length: int, layout: np.dtype[Any]) -> Records:
    """Records that start where lines of a CPU's cache do, so that one of 64 bytes takes a single read."""
    raw = np.zeros(length * layout.itemsize + _LINE, np.uint8)
    start = -raw.ctypes.data % _LINE
    return raw[start : start + length * layout.itemsize].view(layout)
