"""GDSF with the forecasts of the active visits added to the frequency: K = L + (F + W) * C / S.

Q. Yang, I. T. Li and H. H. Zhang, "Mining High-Quality Cases for Hypertext Prediction and Prefetching",
section 6. With prefetching, the best guesses go into a first-in-first-out buffer that is paid for out of
the cache, and move into the cache when they are requested. Without it the buffer has no room.
"""

from forefetch.cache.core.engine import discard, remove_entry, start_prefetch, store
from forefetch.cache.core.ordering import dequeue, enqueue, rekey
from forefetch.cache.core.predictions import (
    Batch,
    GuessWeighting,
    Predictions,
    Trigger,
    can_prefetch,
    serve_with_predictions,
)
from forefetch.cache.core.state import HEAP, SIDE, Cache
from forefetch.cache.policies.greedy_dual import compete, priority
from forefetch.cache.policies.greedy_dual import evict as evict_lowest
from forefetch.compiled import as_int, inner, tight, tight_kernel
from forefetch.traffic.visits import IDLE_SECONDS

WHOLE_VISIT = GuessWeighting(timeout=IDLE_SECONDS, next_share=0.0)


@tight
def key_of(cache: Cache, entry: int) -> float:
    held, expected = cache.entries[entry], cache.entry_stats[entry].expected
    return float(cache.totals.floor) + priority(cache, held, held.count + expected)


@tight
def revalue(cache: Cache, entry: int) -> None:
    rekey(cache, entry, key_of(cache, entry))


@inner()
def enter(cache: Cache, entry: int, requests: float) -> None:
    held = cache.entries[entry]
    held.count = requests
    held.key = key_of(cache, entry)
    compete(cache, entry, cache.totals.capacity - cache.rules.buffer_bytes)


@tight
def admit(cache: Cache, entry: int) -> None:
    enter(cache, entry, 1.0)


@tight
def touch(cache: Cache, entry: int) -> None:
    held = cache.entries[entry]
    if held.place == SIDE:
        _leave_buffer(cache, entry)
    else:
        held.count += 1
        revalue(cache, entry)


@tight
def _leave_buffer(cache: Cache, entry: int) -> None:
    """Compete for the cache as any newcomer does, with its bytes not counted twice meanwhile."""
    held = cache.entries[entry]
    dequeue(cache, entry)
    cache.totals.bytes -= held.size
    admit(cache, entry)
    if held.place != HEAP:
        cache.totals.bytes += held.size
        discard(cache, entry)


@tight
def evict(cache: Cache) -> None:
    if cache.queues[SIDE].bytes > cache.rules.buffer_bytes:
        remove_entry(cache, as_int(cache.queues[SIDE].oldest))
    else:
        evict_lowest(cache)


@tight
def prefetch(cache: Cache, predictions: Predictions, trigger: Trigger) -> None:
    row, now = trigger.row, trigger.now
    for rank in range(min(cache.rules.top, predictions.guesses.shape[1])):
        guess = predictions.guesses[row, rank]
        entry = as_int(guess.entry)
        if not can_prefetch(cache, guess, now):
            continue
        held = cache.entries[entry]
        if not held.stored:
            if held.size > cache.rules.buffer_bytes:
                continue
            while cache.queues[SIDE].bytes + held.size > cache.rules.buffer_bytes:
                remove_entry(cache, as_int(cache.queues[SIDE].oldest))
            store(cache, held)
            enqueue(cache, entry, SIDE)
        start_prefetch(cache, entry, now)


@tight_kernel
def run(cache: Cache, batch: Batch) -> None:
    serve_with_predictions(cache, batch, WHOLE_VISIT, touch, admit, evict, revalue, prefetch)
