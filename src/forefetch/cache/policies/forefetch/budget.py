"""How much may be fetched ahead: three limits, two prices that ration them, and a back-off.

Demand earns credit, and prefetches and refreshes spend it. As credit runs low its price rises, which keeps
what is left for the best guesses instead of the first ones.

A fetch that is used is repaid, and earns as a miss would have. A guess is *sure* if it is so likely that it
can expect to earn more than it wastes. It pays no price, and may overdraw each credit by one window.
"""

import math

from forefetch.cache.core.engine import prefetch_bytes, saving
from forefetch.cache.core.state import Cache
from forefetch.compiled import Record, tight

# How the plain cache fared with a request: a hit, a miss with any amount of room, or a miss for lack of it.
PLAIN_HIT, PLAIN_MISS, NO_ROOM = range(3)

WINDOW = 64  # fetches, and so many times the largest of them in bytes
MEMORY = 2000.0  # requests after which unspent credit and old evidence have mostly faded
SAVINGS = 0.25  # credit is capped at this share of what recent requests earned, which bounds a burst
EXTRA_MEMORY, EXTRA_SAVINGS = 1000.0, 0.7  # the same for extra requests, counted in misses of the plain cache
# Prices with full credit, and the powers of e by which they have risen when none is left.
LEAST_EXTRA_PRICE, EXTRA_PRICE_RISE = 0.04, 4.5  # hits per origin request beyond the plain cache's
LEAST_BYTE_PRICE, BYTE_PRICE_RISE = 0.001, 5.0  # hits per the waste that one request earns
FORETOLD_RATE = 0.01  # how fast `foretold` follows the traffic
POOR_ACCURACY = 0.4  # below this share of predicted uses, the throttle falls with its square
PRIOR_USES = 2.0  # imagined prefetches that came true, so that the throttle recovers after a pause


def give_opening_credit(budget: Record, prefetches: int, size: int) -> None:
    """Allow this many prefetches and bytes from the start, unless a limit forbids all prefetching."""
    if budget["sure_chance"] < math.inf:
        budget["credit"] = budget["extra_credit"] = budget["reserve"] = prefetches
        budget["byte_credit"] = budget["byte_reserve"] = size


@tight
def settle_request(budget: Record, missed: bool, wanted_bytes: int, plain_outcome: int) -> None:
    """Update the credit after a request: a miss of the plain cache adds some, and a real fetch takes one.

    So a prefetch is repaid when it turns a miss of the plain cache into a hit. `wanted_bytes` were fetched
    for this request, on demand or ahead of it.
    """
    with_room = plain_outcome == PLAIN_MISS
    if plain_outcome != PLAIN_HIT:
        earned = budget.max_extra if with_room else budget.max_extra_without_room
        budget.recent_extra += earned - budget.recent_extra / EXTRA_MEMORY
        budget.extra_credit += 1 + earned
    budget.extra_credit -= missed
    budget.foretold *= 1 - FORETOLD_RATE * missed
    if with_room:
        budget.new_bytes += wanted_bytes * budget.max_waste
    elif missed:
        budget.new_bytes += wanted_bytes * budget.max_waste_without_room


@tight
def review(cache: Cache) -> None:
    """Take in what has happened since the last review, and set the prices and the throttle."""
    budget, stats = cache.budget, cache.stats
    requests = stats.requests - budget.requests
    used = stats.used + stats.late - stats.used_refreshes - budget.used
    earned, repaid = budget.new_bytes, stats.used_bytes - budget.used_bytes
    budget.requests, budget.used = stats.requests, budget.used + used
    budget.new_bytes, budget.used_bytes = 0.0, stats.used_bytes
    fade = math.exp(-requests / MEMORY)
    budget.recent_requests = budget.recent_requests * fade + requests
    budget.recent_bytes = budget.recent_bytes * fade + earned
    budget.predicted_uses *= fade
    budget.largest_sure *= fade
    budget.actual_uses = budget.actual_uses * fade + used
    awaited = min(WINDOW, cache.totals.expected)  # a window that has just been fetched has not failed
    accuracy = min(1.0, (budget.actual_uses + awaited + PRIOR_USES) / (budget.predicted_uses + PRIOR_USES))
    budget.throttle = accuracy * min(1.0, accuracy / POOR_ACCURACY)
    _add_credit(budget, requests * budget.max_prefetches, earned + repaid)


@tight
def _add_credit(budget: Record, credit: float, byte_credit: float) -> None:
    most = max(2.0, budget.reserve, SAVINGS * budget.recent_requests * budget.max_prefetches)
    budget.credit = min(most, budget.credit + credit)
    most_extra = max(2.0, budget.reserve, EXTRA_SAVINGS * budget.recent_extra)
    budget.extra_credit = min(most_extra, budget.extra_credit)
    # The last fetch that the credit allows has the highest price.
    spent = 1 - max(0.0, min((budget.credit - 1) / (most - 1), (budget.extra_credit - 1) / (most_extra - 1)))
    # Where sure guesses spare most misses, as with video, the credit that they earn would buy very little.
    least_gain = budget.foretold * math.sqrt(budget.foretold)
    budget.extra_price = max(LEAST_EXTRA_PRICE * math.exp(EXTRA_PRICE_RISE * spent), least_gain)

    most_bytes = max(1.0, budget.byte_reserve, budget.recent_bytes)
    budget.byte_credit = min(most_bytes, budget.byte_credit + byte_credit)
    rise = math.exp(BYTE_PRICE_RISE * (1 - max(0.0, budget.byte_credit) / most_bytes))
    budget.byte_price = LEAST_BYTE_PRICE * rise * max(1.0, budget.recent_requests) / most_bytes


@tight
def worth(cache: Cache, entry: int) -> float:
    """What a hit on this entry saves, where the average hit saves 1."""
    return saving(cache, cache.entries[entry]) / max(float(cache.totals.mean_saving), 1e-6)


@tight
def margin(cache: Cache, entry: int, size: int, in_time: float, wanted: float, others: float) -> float:
    """Expected gain of a fetch ahead less its price, in hits; not above 0 if it must not be made.

    `wanted` is the chance that an active visit requests the copy, and `in_time` that it does so after the
    copy has arrived. `others` is how many requests other visits make for it in a lifetime. If no active
    visit wants it, the fetch still spares a miss when one of the others comes, and is wasted when none does.
    """
    budget, hit = cache.budget, worth(cache, entry)
    sure = is_sure(budget, in_time)
    overdraft = WINDOW * sure
    if min(budget.credit, budget.extra_credit) + overdraft < 1:
        return 0.0
    if budget.byte_credit + overdraft * max(size, budget.largest_sure) < size:
        return 0.0
    price = 0.0 if sure else budget.extra_price + size * budget.byte_price
    otherwise = ((1 - cache.entry_stats[entry].coverage) * others * hit - price) / (1 + others)
    return float(budget.throttle * in_time * hit + (1 - budget.throttle * wanted) * otherwise)


@tight
def is_sure(budget: Record, chance: float) -> bool:
    return bool(budget.throttle * chance >= budget.sure_chance)


@tight
def spend(cache: Cache, entry: int, chance: float) -> None:
    """Pay for a fetch ahead. `chance` is the use that the forecasts promise for it."""
    budget, size = cache.budget, prefetch_bytes(cache, entry)
    cache.expiry[entry].chance = chance
    budget.credit -= 1
    budget.extra_credit -= 1
    budget.byte_credit -= size
    budget.predicted_uses += chance
    if is_sure(budget, chance):
        budget.largest_sure = max(budget.largest_sure, size)
        budget.foretold += FORETOLD_RATE * (1 - budget.foretold) * (cache.entries[entry].tick == 0)


@tight
def refund(budget: Record, chance: float, size: int) -> None:
    budget.credit += 1
    budget.extra_credit += 1
    budget.byte_credit += size
    budget.predicted_uses = max(0.0, budget.predicted_uses - chance)
