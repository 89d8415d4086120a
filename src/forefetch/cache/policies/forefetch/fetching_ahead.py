"""What `forefetch` fetches ahead: guesses that are not in the cache, and copies that are about to expire."""

import math

from forefetch.cache.core.active_predictions import GuessWeighting, Trigger
from forefetch.cache.core.engine import evict_excess, set_size, start_prefetch, start_refresh
from forefetch.cache.core.predictions import Predictions
from forefetch.cache.core.records import NONE
from forefetch.cache.core.state import Cache, lifetime_of, prefetch_bytes, saving
from forefetch.cache.core.timers import set_timer, watch_expiry
from forefetch.cache.policies.forefetch.budget import Demand, margin, review, spend
from forefetch.cache.policies.forefetch.eviction import OTHER_REQUESTS, admit_guess, evict
from forefetch.cache.policies.forefetch.popularity import (
    mark_covered,
    share_of,
    track_forecasts,
    update_base_chance,
    update_coverage,
    update_late_rate,
)
from forefetch.cache.policies.forefetch.reuse import close_trial, corrected, first_estimate, open_trial
from forefetch.compiled import Record, as_int, inner, tight
from forefetch.mining.events import SAME_VISIT

WEIGHTING = GuessWeighting(timeout=120.0, next_share=0.8)
CAN_WAIT = 0.8  # a guess for later than the next request is usually made again, and better, in time
STORED_CAN_WAIT = 0.4
STILL_TO_COME = 0.4  # of what the active visits were forecast to request
STALE_OTHERS = 0.5  # of the requests that a stale copy's rate promises, since a guess is often one of them
CLEAR_MARGIN = 0.15  # with this much to spare, a prefetch can be relied on to be made


@tight
def prefetch(cache: Cache, predictions: Predictions, trigger: Trigger) -> None:
    """After a request, note whether a prefetch could have met it, and fetch the guesses that are worth it."""
    row, now, pause = trigger
    track_forecasts(cache)
    if not cache.rules.prefetch:
        return
    entry = as_int(predictions.requested[row])
    if entry != NONE:
        cache.expiry[entry].safe = predictions.refreshable[row]
        update_coverage(cache.entry_stats[entry], now - cache.rules.delay, WEIGHTING.timeout)
        if predictions.start[row] == SAME_VISIT:
            too_soon = pause <= cache.entries[entry].seconds + cache.rules.delay
            update_late_rate(cache.entry_stats[entry], too_soon)
    review(cache.budget, cache.stats)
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
    demand = _demand_of(cache, guess)
    gain = margin(cache.budget, demand, held.size)
    if gain > CLEAR_MARGIN * demand.worth:
        mark_covered(stats, now, WEIGHTING.timeout)
    # Nobody tells the warmer of an eviction.
    fresh = now < held.expires and (held.stored or cache.rules.external)
    if not fresh and (gain > 0 or held.stored) and lifetime_of(cache, entry) > held.seconds:
        _prefetch_if_worth_it(cache, entry, demand, now)


@tight
def _demand_of(cache: Cache, guess: Record) -> Demand:
    """The chances that a guess is requested, discounted if a later forecast could still be in time."""
    entry = as_int(guess.entry)
    stats, can_wait = cache.entry_stats[entry], CAN_WAIT
    by_others = OTHER_REQUESTS * stats.base
    if cache.entries[entry].stored:  # a new copy takes no more room, and stays for the other visits
        can_wait = STORED_CAN_WAIT
        own = guess.soon + WEIGHTING.next_share * (guess.next - guess.soon)
        by_others = STILL_TO_COME * max(0.0, stats.expected - own) * (1 - guess.soon)
    for_later = min(1.0, max(0.0, 1 - guess.next / guess.soon))
    urgency = 1 - (0.0 if guess.size else can_wait) * (1 - stats.late_rate) * for_later
    in_time = min(1.0, (guess.soon if cache.rules.optimistic else guess.ahead) * urgency + by_others)
    wanted = min(1.0, max(in_time, guess.soon * urgency + by_others))
    return Demand(in_time, wanted, 0.0, 0.0, _worth(cache, entry))


@tight
def _worth(cache: Cache, entry: int) -> float:
    """What a hit on this entry saves, where the average hit saves 1."""
    worth: float = saving(cache, cache.entries[entry]) / max(cache.totals.mean_saving, 1e-6)
    return worth


@tight
def _with_others(cache: Cache, entry: int, demand: Demand, others: float) -> Demand:
    unannounced = 1 - cache.entry_stats[entry].coverage
    return Demand(demand.in_time, demand.wanted, others, unannounced, demand.worth)


@inner()
def _prefetch_if_worth_it(cache: Cache, entry: int, demand: Demand, now: float) -> None:
    held, stats = cache.entries[entry], cache.entry_stats[entry]
    update_base_chance(cache, stats)
    if held.stored:  # its place is assured, so the new copy will serve for its whole lifetime
        others = corrected(cache, entry, first_estimate(cache, entry, share_of(cache, stats), now), now)
        demand = _with_others(cache, entry, demand, others * STALE_OTHERS)
    gain = margin(cache.budget, demand, prefetch_bytes(cache, entry))
    net_share, saved = gain / (demand.in_time * demand.worth), gain * cache.totals.mean_saving
    if gain > 0 and (held.stored or admit_guess(cache, entry, demand.in_time, net_share, saved)):
        _spend(cache, entry, demand.in_time)
        start_prefetch(cache, entry, now)
        watch_expiry(cache, entry, now)


@tight
def _spend(cache: Cache, entry: int, chance: float) -> None:
    """Pay for a fetch ahead. `chance` is the use that the forecasts promise for it."""
    cache.expiry[entry].chance = chance
    spend(cache.budget, chance, prefetch_bytes(cache, entry))


@inner()
def replace_estimates(cache: Cache, entry: int, seconds: float) -> None:
    """Replace the estimates of a size and a fetch time, as the log shows the entry for the first time."""
    set_size(cache, entry, cache.expiry[entry].withheld_size)
    cache.entries[entry].seconds, cache.expiry[entry].withheld_size = seconds, 0
    evict_excess(cache, evict)


@inner()
def on_timer(cache: Cache, entry: int, now: float) -> None:
    """Refresh a copy that is about to expire, if the active visits and its own rate make that pay."""
    held, stats, expiry = cache.entries[entry], cache.entry_stats[entry], cache.expiry[entry]
    close_trial(cache, entry, now, False)
    if not (expiry.for_refresh and held.stored and expiry.lifetime > held.seconds):
        return
    estimate = first_estimate(cache, entry, share_of(cache, stats), now)
    open_trial(cache, entry, estimate, now)
    if expiry.safe and cache.rules.prefetch:
        review(cache.budget, cache.stats)
        announced = 1 - math.exp(-STILL_TO_COME * stats.expected)
        demand = Demand(announced, announced, 0.0, 0.0, _worth(cache, entry))
        demand = _with_others(cache, entry, demand, corrected(cache, entry, estimate, now))
        if margin(cache.budget, demand, prefetch_bytes(cache, entry)) > 0:
            _spend(cache, entry, 0.0)
            start_refresh(cache, entry, now)
            watch_expiry(cache, entry, now)
            return
    expiry.for_refresh = False
    set_timer(cache, entry, now + expiry.lifetime)  # to end the trial
