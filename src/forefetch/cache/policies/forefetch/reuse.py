"""How many requests a copy can expect within one lifetime, apart from those that forecasts announce.

The first estimate is the entry's share of the requests times the site's present rate. At each expiry a trial
begins, which measures the time until the next request, whether or not the copy is refreshed. The results
correct later estimates of the same class, so that URLs which come once, or in one burst, are not refreshed
for long.
"""

import math

from forefetch.cache.core.state import IDLE_CLASSES, RATE_CLASSES, Cache
from forefetch.compiled import Record, tight

MOST_REQUESTS = 16.0  # a copy that expects this many is refreshed at any price
LONGEST_LIFETIME = 1e9  # stands in for an endless one
SITE_MEMORY = 3600.0  # seconds over which the site's rate is taken
SHORTEST_WATCH = 10.0  # ... and at least, just after a start
PRIOR_REQUESTS = 2.0  # imagined, in trials that bore the estimates out
TRIALS_REMEMBERED = 500


@tight
def count_site_request(cache: Cache, now: float) -> None:
    totals = cache.totals
    if not totals.site_rate:
        totals.site_start = now
    totals.site_rate = _faded_rate(cache, now) + 1 / SITE_MEMORY
    totals.site_time = max(totals.site_time, now)


@tight
def _site_rate(cache: Cache, now: float) -> float:
    """The site's recent requests a second, measured only over the time since its first request."""
    watched = max(SHORTEST_WATCH, now - cache.totals.site_start)
    rate: float = _faded_rate(cache, now) / -math.expm1(-watched / SITE_MEMORY)
    return rate


@tight
def _faded_rate(cache: Cache, now: float) -> float:
    rate: float = cache.totals.site_rate * math.exp(min(0.0, cache.totals.site_time - now) / SITE_MEMORY)
    return rate


@tight
def first_estimate(cache: Cache, entry: int, share: float, now: float) -> float:
    """The requests in one lifetime, for an entry that gets this `share` of the site's."""
    return min(
        MOST_REQUESTS, share * _site_rate(cache, now) * min(cache.expiry[entry].lifetime, LONGEST_LIFETIME)
    )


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
    requests: float = estimate * (results.requests + PRIOR_REQUESTS) / (results.expected + PRIOR_REQUESTS)
    return requests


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
        _add_result(
            cache.reuse[stats.trial_class], requested and waited <= 1, stats.trial_estimate * min(1.0, waited)
        )
        stats.trial_estimate = 0


@tight
def _add_result(results: Record, requested: bool, expected: float) -> None:
    fade = 1 - 1 / TRIALS_REMEMBERED
    results.requests = results.requests * fade + requested
    results.expected = results.expected * fade + expected
