"""Forecasts as policies take them, and their sum for each entry over the active visits.

A visit's guesses count until its next request replaces them, or until it has been silent for too long.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from forefetch.arrays import grown
from forefetch.cache.core.engine import Evict, Requests, Step, evict_excess, lifetime_of, serve
from forefetch.cache.core.state import HEAP, NONE, Cache, Records, struct
from forefetch.compiled import Record, as_int, tight
from forefetch.mining.events import FALLBACK, Events, Forecast

# Fainter guesses decide nothing, and without them sums of weights are exact in double precision.
LEAST_CHANCE = 2.0**-8

GUESS = struct(
    entry=np.int32,
    next=np.float32,
    soon=np.float32,
    ahead=np.float32,
    size=np.int32,  # an estimate, if the object has never been fetched; else 0
    safe=np.bool_,
)

# Visits with guesses form a ring in the order of their last request. Row 0 anchors it; slot s has row s + 1.
VISIT = struct(time=np.float64, older=np.int32, newer=np.int32, guesses=np.int32)
ACTIVE_GUESS = struct(entry=np.int32, weight=np.float32)


class Predictions(NamedTuple):
    """Row i follows request i of a batch. A batch may come with no rows at all."""

    slot: NDArray[np.int32]
    start: NDArray[np.int8]
    requested: NDArray[np.int32]  # the entry, or NONE
    refreshable: NDArray[np.bool_]  # whether that entry may be fetched ahead from now on
    guesses: Records  # a row of GUESS per request; a guess that does not count has entry NONE

    @staticmethod
    def none() -> "Predictions":
        ids = np.zeros(0, np.int32)
        return Predictions(ids, np.zeros(0, np.int8), ids, np.zeros(0, np.bool_), np.zeros((0, 0), GUESS))

    @staticmethod
    def of(
        events: Events,
        forecast: Forecast,
        targets: NDArray[np.int32],
        safe: NDArray[np.bool_],
        sizes: NDArray[Any] | None = None,
        refreshable: NDArray[np.bool_] | None = None,
    ) -> "Predictions":
        """`targets` gives each item's entry; its last row must be NONE, and stands for any higher item.

        `safe` says of each guess whether it may be prefetched, and `refreshable` says so of each request.
        For a guess whose object has never been fetched, `sizes` has an estimate; for any other, 0.
        """
        counts = (forecast.item >= 0) & (forecast.basis != FALLBACK)
        counts &= (forecast.soon >= LEAST_CHANCE) & np.isfinite(forecast.soon + forecast.next)
        entry = np.where(counts, targets.take(forecast.item, mode="clip"), NONE)
        guesses = np.empty(entry.shape, GUESS)
        guesses["entry"], guesses["safe"] = entry, safe & (entry != NONE)
        guesses["next"], guesses["soon"], guesses["ahead"] = forecast.next, forecast.soon, forecast.ahead
        guesses["size"] = 0 if sizes is None else np.clip(sizes, 0, np.iinfo(np.int32).max)
        refreshable = np.zeros(len(entry), np.bool_) if refreshable is None else np.array(refreshable)
        requested = np.where(events.item >= 0, targets.take(events.item, mode="clip"), np.int32(NONE))
        return Predictions(
            np.array(events.slot, np.int32), np.array(events.start, np.int8), requested, refreshable, guesses
        )


class GuessWeighting(NamedTuple):
    """How much a guess counts towards its entry, and for how long."""

    timeout: float  # seconds of silence after which a visit's guesses are withdrawn
    next_share: float  # 0 weighs a guess by its chance of coming soon, 1 by its chance of coming next


class ActivePredictions(NamedTuple):
    visits: Records
    guesses: Records  # per visit, the guesses that count now

    @staticmethod
    def empty(width: int) -> "ActivePredictions":
        return ActivePredictions(np.zeros(1, VISIT), np.zeros((1, width), ACTIVE_GUESS))

    def with_room(self, predictions: Predictions) -> "ActivePredictions":
        rows = int(predictions.slot.max(initial=0)) + 2
        guesses = grown(self.guesses, rows)
        if (missing := predictions.guesses.shape[1] - guesses.shape[1]) > 0:
            guesses = np.hstack([guesses, np.zeros((len(guesses), missing), ACTIVE_GUESS)])
        return ActivePredictions(grown(self.visits, rows), guesses)


class Batch(NamedTuple):
    """The input of a predictive policy. A request with entry NONE was served in an earlier batch."""

    requests: Requests
    predictions: Predictions
    active: ActivePredictions
    run_timers: bool


class Trigger(NamedTuple):
    """The request that a policy may prefetch after."""

    row: int
    now: float
    pause: float  # seconds since the last request in its slot


Prefetch: TypeAlias = Callable[[Cache, Predictions, Trigger], None]


@tight
def serve_with_predictions(
    cache: Cache,
    batch: Batch,
    weighting: GuessWeighting,
    touch: Step,
    admit: Step,
    evict: Evict,
    revalue: Step,
    prefetch: Prefetch,
) -> None:
    """Serve a batch, and after each request follow its forecast."""
    for row in range(len(batch.requests.entry)):
        if batch.requests.entry[row] != NONE:
            serve(cache, batch.requests, row, touch, admit)
        if row < len(batch.predictions.slot):
            prefetch(cache, batch.predictions, follow_forecast(cache, batch, row, weighting, revalue))
    evict_excess(cache, evict)


@tight
def follow_forecast(
    cache: Cache, batch: Batch, row: int, weighting: GuessWeighting, revalue: Step
) -> Trigger:
    """Replace a visit's earlier guesses, in the sums per entry, with those made after this request."""
    active, now, visit = batch.active, batch.requests.time[row], batch.predictions.slot[row] + 1
    _withdraw(cache, active, visit, revalue)
    withdraw_silent(cache, active, now - weighting.timeout, revalue)
    pause, active.visits[visit].time = now - active.visits[visit].time, now
    _activate(cache, active, visit, batch.predictions.guesses[row], weighting, revalue)
    return Trigger(row, now, pause)


@tight
def withdraw_silent(cache: Cache, active: ActivePredictions, since: float, revalue: Step) -> None:
    """Withdraw the guesses of the visits whose last request came before `since`."""
    while active.visits[0].newer and active.visits[active.visits[0].newer].time < since:
        _withdraw(cache, active, as_int(active.visits[0].newer), revalue)


@tight
def can_prefetch(cache: Cache, guess: Record, now: float) -> bool:
    """Whether a guess is safe, cacheable, of known size and not in the cache."""
    if not (guess.safe and cache.rules.prefetch) or guess.size or not lifetime_of(cache, as_int(guess.entry)):
        return False
    held = cache.entries[guess.entry]
    return not (held.stored and now < held.expires)


@tight
def _add_expected(cache: Cache, entry: int, weight: float, revalue: Step) -> None:
    cache.entry_stats[entry].expected += weight
    cache.totals.expected += weight
    if cache.entries[entry].place == HEAP:
        revalue(cache, entry)


@tight
def _withdraw(cache: Cache, active: ActivePredictions, visit: int, revalue: Step) -> None:
    state = active.visits[visit]
    if not state.guesses:
        return
    for rank in range(state.guesses):
        counted = active.guesses[visit, rank]
        _add_expected(cache, as_int(counted.entry), -counted.weight, revalue)
    state.guesses = 0
    active.visits[state.older].newer = state.newer
    active.visits[state.newer].older = state.older


@tight
def _activate(
    cache: Cache,
    active: ActivePredictions,
    visit: int,
    guesses: Records,
    weighting: GuessWeighting,
    revalue: Step,
) -> None:
    state, anchor = active.visits[visit], active.visits[0]
    for rank in range(len(guesses)):
        guess = guesses[rank]
        if guess.entry != NONE:
            counted = active.guesses[visit, state.guesses]
            counted.entry = guess.entry
            counted.weight = guess.soon + weighting.next_share * (guess.next - guess.soon)
            state.guesses += 1
            _add_expected(cache, as_int(guess.entry), counted.weight, revalue)
    if state.guesses:
        state.older, state.newer = anchor.older, 0
        active.visits[anchor.older].newer = visit
        anchor.older = visit
