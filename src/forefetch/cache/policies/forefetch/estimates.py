"""How soon and how often each entry will be requested.

An entry's chance of being the next request comes from its share of the requests over several spans of time.
The spans are mixed by online expectation-maximization, so a reference site ends up with a long memory and a
news site with a short one. Time is counted in turns: as many requests as the cache has entries. So a large
cache takes a long view, and nothing depends on how busy the site is.

The requests that a copy can expect in one lifetime are the mean of two estimates: that share times the site's
present rate, and its own rate over the last few lifetimes. At each expiry a trial begins, which measures the
time until the next request. The results correct later estimates of the same class, so that URLs which come
once, or in one burst, are not refreshed for long.
"""

import math

from forefetch.cache.core.state import IDLE_CLASSES, RATE_CLASSES, SPANS, Cache
from forefetch.compiled import Record, tight

SHORTEST_SPAN, SPAN_RATIO = 1.5, 8.0  # in turns
MIXTURE_LEARNING_RATE = 0.002
LEAST_WEIGHT = 0.003  # so that a span can come back into favour
LEAST_TURN = 300  # added to the number of entries, so that a tiny cache still has a memory
FORECAST_SHARE = 0.45
# A request that a prefetch would have met needs no standing place in the cache, only that prefetch.
COVERAGE_DISCOUNT = 0.88

MOST_REQUESTS = 16.0  # a copy that expects this many is refreshed at any price
LONGEST_LIFETIME = 1e9  # stands in for an endless one
SITE_MEMORY = 3600.0  # seconds over which the site's rate is taken
SHORTEST_WATCH = 10.0  # ... and at least, just after a start
RATE_MEMORY = 12.0  # lifetimes over which an entry's own rate is taken
PRIOR_REQUESTS = 2.0  # imagined, in trials that bore the estimates out
TRIALS_REMEMBERED = 500


@tight
def count_request(cache: Cache, stats: Record) -> None:
    """Count a request for an entry, and shift weight to the spans of time that predicted it best."""
    totals = cache.totals
    step = 1 / (totals.heap_length + LEAST_TURN)
    totals.turns += step
    chance, turns = share_of(cache, stats), SHORTEST_SPAN
    mixture_weights = SPANS * LEAST_WEIGHT
    for span in range(SPANS):
        if chance > 0:
            explained = totals.scales[span] * stats.requests[span] / chance
            totals.mixture_weights[span] += MIXTURE_LEARNING_RATE * (explained - totals.mixture_weights[span])
        mixture_weights += totals.mixture_weights[span]
    for span in range(SPANS):
        stats.requests[span] += 1
        totals.requests[span] = totals.requests[span] * (1 - step / turns) + 1
        weight = (totals.mixture_weights[span] + LEAST_WEIGHT) / mixture_weights
        totals.scales[span] = weight / totals.requests[span]
        turns *= SPAN_RATIO
    update_base_chance(cache, stats)


@tight
def update_base_chance(cache: Cache, stats: Record) -> None:
    """Set the chance that an entry's past gives it, less the share that prefetches would cover."""
    stats.base = share_of(cache, stats) * (1 - COVERAGE_DISCOUNT * stats.coverage)


@tight
def share_of(cache: Cache, stats: Record) -> float:
    """Age an entry's counts to the present, and return the chance that they give it."""
    elapsed, stats.faded = (cache.totals.turns - stats.faded) / SHORTEST_SPAN, cache.totals.turns
    chance = 0.0
    for span in range(SPANS):
        if elapsed:
            stats.requests[span] *= math.exp(-elapsed)
        chance += cache.totals.scales[span] * stats.requests[span]
        elapsed /= SPAN_RATIO
    return chance


@tight
def chance_of(cache: Cache, stats: Record) -> float:
    """An entry's chance of being requested next: its base chance, and its share of the active forecasts."""
    return float(stats.base + FORECAST_SHARE * stats.expected / (cache.totals.mean_expected + 0.1))


@tight
def count_in_time(cache: Cache, entry: int, now: float) -> None:
    """Count a request in the rates of its entry and of the site."""
    totals, stats = cache.totals, cache.entry_stats[entry]
    stats.recent_rate = _recent_rate(cache, entry, now) + 1 / RATE_MEMORY
    stats.repeated, stats.requested_at = stats.requested_at > 0, now
    if not totals.site_rate:
        totals.site_start = now
    totals.site_rate = _faded_rate(cache, now) + 1 / SITE_MEMORY
    totals.site_time = max(totals.site_time, now)


@tight
def _recent_rate(cache: Cache, entry: int, now: float) -> float:
    stats, memory = cache.entry_stats[entry], RATE_MEMORY * cache.expiry[entry].lifetime
    return float(stats.recent_rate) * math.exp(min(0.0, stats.requested_at - now) / max(memory, 1e-3))


@tight
def _faded_rate(cache: Cache, now: float) -> float:
    return float(cache.totals.site_rate) * math.exp(min(0.0, cache.totals.site_time - now) / SITE_MEMORY)


@tight
def first_estimate(cache: Cache, entry: int, now: float) -> float:
    """An entry's requests in one lifetime, before any correction."""
    watched = max(SHORTEST_WATCH, now - cache.totals.site_start)
    site_rate = _faded_rate(cache, now) / -math.expm1(-watched / SITE_MEMORY)
    lifetime: float = min(cache.expiry[entry].lifetime, LONGEST_LIFETIME)
    by_share = share_of(cache, cache.entry_stats[entry]) * site_rate * lifetime
    return min(MOST_REQUESTS, (by_share + _recent_rate(cache, entry, now)) / 2)


@tight
def _class_of(cache: Cache, entry: int, estimate: float, now: float) -> int:
    """The class of an estimate, by its size and by how long its entry has gone without a request."""
    stats = cache.entry_stats[entry]
    size = math.log(MOST_REQUESTS / max(estimate, 1e-6))
    idle = 1 + math.log2(1 + 2 * max(0.0, now - stats.requested_at) / cache.expiry[entry].lifetime)
    idle_class = int(min(idle, IDLE_CLASSES - 1)) if stats.repeated else 0
    return int(min(size, RATE_CLASSES - 1)) * IDLE_CLASSES + idle_class


@tight
def corrected(cache: Cache, entry: int, estimate: float, now: float) -> float:
    """An estimate, scaled by how the earlier ones of its class turned out."""
    results = cache.reuse[_class_of(cache, entry, estimate, now)]
    return float(estimate * (results.requests + PRIOR_REQUESTS) / (results.expected + PRIOR_REQUESTS))


@tight
def open_trial(cache: Cache, entry: int, estimate: float, now: float) -> None:
    stats = cache.entry_stats[entry]
    stats.trial_start, stats.trial_estimate = now, estimate
    stats.trial_class = _class_of(cache, entry, estimate, now)


@tight
def close_trial(cache: Cache, entry: int, now: float, requested: bool) -> None:
    """End the entry's trial, if it has one, at its next request or once a lifetime has passed."""
    stats = cache.entry_stats[entry]
    if stats.trial_estimate:
        waited = max(0.0, now - stats.trial_start) / max(cache.expiry[entry].lifetime, 1e-3)
        results, fade = cache.reuse[stats.trial_class], 1 - 1 / TRIALS_REMEMBERED
        results.requests = results.requests * fade + (requested and waited <= 1)
        results.expected = results.expected * fade + stats.trial_estimate * min(1.0, waited)
        stats.trial_estimate = 0
