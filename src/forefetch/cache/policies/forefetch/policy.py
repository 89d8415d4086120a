"""Keep, prefetch and refresh by the saving that each entry is expected to bring.

It fetches ahead the guesses that are not in the cache, and the copies that are about to expire. The
constants of this package were set together, on the training parts of eight logs.
"""

import math

from forefetch.cache.core.engine import (
    HIT,
    MISS,
    Requests,
    account,
    evict_excess,
    lifetime_of,
    prefetch_bytes,
    saving,
    set_size,
    start_prefetch,
    start_refresh,
)
from forefetch.cache.core.ordering import is_due, pop_timer, set_timer, watch_expiry
from forefetch.cache.core.predictions import (
    Batch,
    GuessWeighting,
    Predictions,
    Trigger,
    follow_forecast,
    withdraw_silent,
)
from forefetch.cache.core.state import NONE, Cache
from forefetch.cache.policies.forefetch.budget import PLAIN_HIT, margin, review, settle_request, spend, worth
from forefetch.cache.policies.forefetch.estimates import (
    close_trial,
    corrected,
    count_in_time,
    count_request,
    first_estimate,
    open_trial,
)
from forefetch.cache.policies.forefetch.eviction import (
    admit,
    admit_guess,
    evict,
    rekey_all,
    rekey_next,
    revalue,
    touch,
)
from forefetch.cache.policies.forefetch.plain_cache import serve_in_plain_cache, update_fallback
from forefetch.compiled import Record, as_int, inner, tight, tight_kernel
from forefetch.mining.events import SAME_VISIT

WEIGHTING = GuessWeighting(timeout=120.0, next_share=0.8)
CAN_WAIT = 0.8  # a guess for later than the next request is usually made again, and better, in time
STORED_CAN_WAIT = 0.5  # a new copy of what is stored takes no more room
STILL_TO_COME = 30.0  # seconds for which a guess that found a fresh copy counts towards its refresh
QUIET_RATE = 4.0  # requests a lifetime, below which hardly any would wait for a refresh that starts late
STALE_OTHERS = 0.5  # of the requests that a stale copy's rate promises, since a guess is often one of them
CLEAR_MARGIN = 0.15  # with this much to spare, a prefetch can be relied on to be made
ENTRY_LEARNING_RATE = 0.18  # how fast the shares kept per entry follow its requests
MEAN_LEARNING_RATE = 0.01  # ... and the site's usual amounts follow all requests


@tight
def _serve(cache: Cache, requests: Requests, row: int) -> None:
    entry, now = as_int(requests.entry[row]), requests.time[row]
    held = cache.entries[entry]
    if not held.tick and cache.expiry[entry].withheld_size:
        _replace_estimates(cache, entry, requests.seconds[row])
    thought_fresh = now < held.expires and (held.stored or cache.rules.external) and held.issued < math.inf
    wanted_before = cache.stats.fetched_bytes + cache.stats.used_bytes
    stored, outcome = account(cache, requests, row), requests.outcome[row]
    if not lifetime_of(cache, entry):  # it earns no budget, and is no part of any entry's popularity
        return
    plain = serve_in_plain_cache(cache, entry, now, thought_fresh and outcome == MISS)
    wanted_bytes = cache.stats.fetched_bytes + cache.stats.used_bytes - wanted_before
    settle_request(cache.budget, outcome == MISS, wanted_bytes, plain)
    _learn(cache, entry, now)
    if update_fallback(cache, outcome == HIT, plain == PLAIN_HIT):
        rekey_all(cache)
    rekey_next(cache)
    if stored:
        touch(cache, entry)
    else:
        admit(cache, entry)
    if outcome == MISS:
        watch_expiry(cache, entry, now)


@tight
def _learn(cache: Cache, entry: int, now: float) -> None:
    totals, held = cache.totals, cache.entries[entry]
    count_request(cache, cache.entry_stats[entry])
    learning_rate = max(MEAN_LEARNING_RATE / 10, 1 / totals.tick)
    totals.mean_saving += learning_rate * (saving(cache, held) - totals.mean_saving)
    totals.mean_seconds += learning_rate * (held.seconds - totals.mean_seconds)
    if cache.rules.expiring:
        count_in_time(cache, entry, now)
        close_trial(cache, entry, now, True)


@tight_kernel
def run(cache: Cache, batch: Batch) -> None:
    requests = batch.requests
    for row in range(len(requests.entry)):
        now = requests.time[row]
        while batch.run_timers and is_due(cache, now):
            due = pop_timer(cache)
            # A replay acts at the timer's own time, since it must not know when the next request comes.
            then = now if cache.rules.live else cache.expiry[due].key
            withdraw_silent(cache, batch.active, then - WEIGHTING.timeout, revalue)
            _on_timer(cache, due, then)
        if requests.entry[row] != NONE:
            _serve(cache, requests, row)
        if row < len(batch.predictions.slot):
            _prefetch(cache, batch.predictions, follow_forecast(cache, batch, row, WEIGHTING, revalue))
    totals = cache.totals
    while totals.bytes > totals.capacity or totals.heap_length > cache.rules.most_entries:
        evict(cache)


@tight
def _prefetch(cache: Cache, predictions: Predictions, trigger: Trigger) -> None:
    """After a request, note whether a prefetch could have met it, and fetch the guesses that are worth it."""
    row, now, pause = trigger
    cache.totals.mean_expected += MEAN_LEARNING_RATE * (cache.totals.expected - cache.totals.mean_expected)
    if not cache.rules.prefetch:
        return
    entry = as_int(predictions.requested[row])
    if entry != NONE:
        stats, cache.expiry[entry].safe = cache.entry_stats[entry], predictions.refreshable[row]
        in_time = 0 < now - cache.rules.delay - stats.covered_since <= WEIGHTING.timeout
        stats.coverage += ENTRY_LEARNING_RATE * (in_time - stats.coverage)
        stats.covered_since = -math.inf
        if predictions.start[row] == SAME_VISIT:
            too_soon = pause <= cache.entries[entry].seconds + cache.rules.delay
            stats.late_rate += ENTRY_LEARNING_RATE * (too_soon - stats.late_rate)
    review(cache)
    for rank in range(predictions.guesses.shape[1]):
        if predictions.guesses[row, rank].safe:
            _consider(cache, predictions.guesses[row, rank], now)


@tight
def _consider(cache: Cache, guess: Record, now: float) -> None:
    """Prefetch one guess if it has no fresh copy and its expected gain exceeds its price."""
    entry = as_int(guess.entry)
    held, stats = cache.entries[entry], cache.entry_stats[entry]
    if guess.size and not held.stored:
        # A replay has a size only for what is yet to be requested, which the policy must not learn.
        if not (cache.rules.live or cache.expiry[entry].withheld_size):
            cache.expiry[entry].withheld_size = held.size
        held.size, held.seconds = guess.size, cache.totals.mean_seconds
    # Nobody tells the warmer of an eviction.
    fresh = now < held.expires and (held.stored or cache.rules.external)
    if fresh and max(guess.soon, guess.ahead) <= CLEAR_MARGIN:  # as most are, and these can change nothing
        return
    in_time, wanted = _chances_of(cache, guess)
    gain = margin(cache, entry, held.size, in_time, wanted, 0.0)
    if gain > CLEAR_MARGIN * worth(cache, entry) and now - stats.covered_since > WEIGHTING.timeout:
        stats.covered_since = now
    if not fresh and (gain > 0 or held.stored) and lifetime_of(cache, entry) > held.seconds:
        _prefetch_if_worth_it(cache, entry, in_time, wanted, now)


@tight
def _chances_of(cache: Cache, guess: Record) -> tuple[float, float]:
    """The chances that a guess is requested in time, and at all; lower if a later forecast would do."""
    can_wait = STORED_CAN_WAIT if cache.entries[guess.entry].stored else CAN_WAIT
    for_later = min(1.0, max(0.0, 1 - guess.next / guess.soon))
    urgency = 1 - can_wait * (1 - cache.entry_stats[guess.entry].late_rate) * for_later
    in_time = min(1.0, (guess.soon if cache.rules.optimistic else guess.ahead) * urgency)
    return in_time, min(1.0, max(in_time, guess.soon * urgency))


@inner()
def _prefetch_if_worth_it(cache: Cache, entry: int, in_time: float, wanted: float, now: float) -> None:
    held, others = cache.entries[entry], 0.0
    if held.stored:  # its place is assured, so the new copy will serve for its whole lifetime
        others = corrected(cache, entry, first_estimate(cache, entry, now), now) * STALE_OTHERS
    gain = margin(cache, entry, prefetch_bytes(cache, entry), in_time, wanted, others)
    if gain > 0 and (held.stored or admit_guess(cache, entry, in_time, gain * cache.totals.mean_saving)):
        spend(cache, entry, wanted)
        start_prefetch(cache, entry, now)
        watch_expiry(cache, entry, now)


@inner()
def _replace_estimates(cache: Cache, entry: int, seconds: float) -> None:
    """Replace the estimates of a size and a fetch time, as the log shows the entry for the first time."""
    set_size(cache, entry, cache.expiry[entry].withheld_size)
    cache.entries[entry].seconds, cache.expiry[entry].withheld_size = seconds, 0
    evict_excess(cache, evict)


@inner()
def _on_timer(cache: Cache, entry: int, now: float) -> None:
    """Refresh a copy that is about to expire, if the active visits and its own rate make that pay."""
    held, stats, expiry = cache.entries[entry], cache.entry_stats[entry], cache.expiry[entry]
    close_trial(cache, entry, now, False)
    if not (expiry.for_refresh and held.stored and expiry.lifetime > held.seconds):
        return
    estimate = first_estimate(cache, entry, now)
    open_trial(cache, entry, estimate, now)
    if expiry.safe and cache.rules.prefetch:
        review(cache)
        # Faint or old guesses are left out, as the entry's own rate already counts their like.
        announced = min(1.0, stats.expected) if now - stats.covered_since < STILL_TO_COME else 0.0
        others = corrected(cache, entry, estimate, now)
        expiry.quiet = others < QUIET_RATE
        if margin(cache, entry, prefetch_bytes(cache, entry), announced, announced, others) > 0:
            spend(cache, entry, 0.0)
            start_refresh(cache, entry, now)
            watch_expiry(cache, entry, now)
            return
    expiry.for_refresh = False
    set_timer(cache, entry, now + expiry.lifetime)  # to end the trial
