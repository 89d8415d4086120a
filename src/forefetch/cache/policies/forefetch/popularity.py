"""An entry's chance of being the site's next request, from its past and from the active visits.

Its past is its share of the requests over each of several spans of time. The spans are mixed by online
expectation-maximization: each gains weight as it explains the requests that come. So a reference site
ends up with a long memory, and a news site with a short one.

Time is counted in turns: as many requests as the cache has entries. So a large cache takes a long view,
and nothing depends on how busy the site is.
"""

import math

from forefetch.cache.core.state import SPANS, Cache
from forefetch.compiled import Record, tight

SHORTEST_SPAN, SPAN_RATIO = 1.5, 8.0  # in turns
MIXTURE_LEARNING_RATE = 0.002
LEAST_WEIGHT = 0.003  # so that a span can come back into favour
LEAST_TURN = 300  # added to the number of entries, so that a tiny cache still has a memory
FORECAST_SHARE = 0.55
# A request that a prefetch would have met needs no standing place in the cache, only that prefetch.
COVERAGE_DISCOUNT = 0.92
ENTRY_LEARNING_RATE = 0.25  # how fast the shares kept per entry follow its requests
MEAN_LEARNING_RATE = 0.01  # ... and the site's usual amounts follow all requests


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
        totals.scales[span] = (
            (totals.mixture_weights[span] + LEAST_WEIGHT) / mixture_weights / totals.requests[span]
        )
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
    chance: float = stats.base + FORECAST_SHARE * stats.expected / (cache.totals.mean_expected + 0.1)
    return chance


@tight
def track_forecasts(cache: Cache) -> None:
    """Update the moving average of the summed forecasts, by which `chance_of` divides."""
    totals = cache.totals
    totals.mean_expected += MEAN_LEARNING_RATE * (totals.expected - totals.mean_expected)


@tight
def mark_covered(stats: Record, now: float, timeout: float) -> None:
    """Record that a forecast would justify prefetching this entry now."""
    if now - stats.covered_since > timeout:
        stats.covered_since = now


@tight
def update_coverage(stats: Record, now: float, timeout: float) -> None:
    """Update the share of this entry's requests that a prefetch would have met, had it not been stored."""
    in_time = 0 < now - stats.covered_since <= timeout
    stats.coverage += ENTRY_LEARNING_RATE * (in_time - stats.coverage)
    stats.covered_since = -math.inf


@tight
def update_late_rate(stats: Record, too_soon: bool) -> None:
    """Update the share of this entry's requests that follow the previous request too soon for a prefetch."""
    stats.late_rate += ENTRY_LEARNING_RATE * (too_soon - stats.late_rate)
