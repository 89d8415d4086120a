"""Keep, prefetch and refresh by the saving that each entry is expected to bring.

The constants of this package were set together, on the training parts of seven logs.
"""

import math

from forefetch.cache.core.active_predictions import Batch, follow_forecast, withdraw_silent
from forefetch.cache.core.engine import HIT, MISS, Requests, account
from forefetch.cache.core.records import NONE
from forefetch.cache.core.state import Cache, lifetime_of, saving
from forefetch.cache.core.timers import is_due, pop_timer, watch_expiry
from forefetch.cache.policies.forefetch.budget import PLAIN_HIT, settle_request
from forefetch.cache.policies.forefetch.eviction import admit, evict, rekey_all, rekey_next, revalue, touch
from forefetch.cache.policies.forefetch.fetching_ahead import WEIGHTING, on_timer, prefetch, replace_estimates
from forefetch.cache.policies.forefetch.plain_cache import serve_in_plain_cache, update_fallback
from forefetch.cache.policies.forefetch.popularity import MEAN_LEARNING_RATE, count_request
from forefetch.cache.policies.forefetch.reuse import close_trial, count_site_request
from forefetch.compiled import as_int, tight, tight_kernel


@tight
def _serve(cache: Cache, requests: Requests, row: int) -> None:
    entry, now = as_int(requests.entry[row]), requests.time[row]
    held = cache.entries[entry]
    if not held.tick and cache.expiry[entry].withheld_size:
        replace_estimates(cache, entry, requests.seconds[row])
    thought_fresh = now < held.expires and (held.stored or cache.rules.external) and held.issued < math.inf
    stored, outcome = account(cache, requests, row), requests.outcome[row]
    if not lifetime_of(cache, entry):  # it earns no budget, and is no part of any entry's popularity
        return
    plain = serve_in_plain_cache(cache, entry, now, thought_fresh and outcome == MISS)
    settle_request(cache.budget, held.size * (outcome == MISS), plain)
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
    totals, held, stats = cache.totals, cache.entries[entry], cache.entry_stats[entry]
    count_request(cache, stats)
    learning_rate = max(MEAN_LEARNING_RATE / 10, 1 / totals.tick)
    totals.mean_saving += learning_rate * (saving(cache, held) - totals.mean_saving)
    totals.mean_seconds += learning_rate * (held.seconds - totals.mean_seconds)
    if cache.rules.expiring:
        count_site_request(cache, now)
        close_trial(cache, entry, now, True)
        stats.repeated, stats.requested_at = stats.requested_at > 0, now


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
            on_timer(cache, due, then)
        if requests.entry[row] != NONE:
            _serve(cache, requests, row)
        if row < len(batch.predictions.slot):
            prefetch(cache, batch.predictions, follow_forecast(cache, batch, row, WEIGHTING, revalue))
    totals = cache.totals
    while totals.bytes > totals.capacity or totals.heap_length > cache.rules.most_entries:
        evict(cache)
