"""The `habits` predictor: when a visitor returns, the URLs of their own frequent sets."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from forefetch.compiled import tight, tight_kernel
from forefetch.errors import UsageError
from forefetch.habit_rules.counts import FORGET_SECONDS, HORIZON, HabitCounts
from forefetch.habit_rules.online import (
    END,
    Memory,
    bits_of,
    empty_memory,
    forget,
    has_room,
    note,
    weight_of,
    with_room,
)
from forefetch.habit_rules.settings import DEFAULTS, ROUNDING, HabitSettings
from forefetch.mining.events import NEW_VISITOR, Events, Forecast

OWN_HABIT = 1  # the basis of every guess
_ONE = np.uint64(1)


class _Stored(NamedTuple):
    """A model's windows, sorted by person and time."""

    person: NDArray[np.uint64]
    clock: NDArray[np.int64]
    item: NDArray[np.int32]


class _Thresholds(NamedTuple):
    window: float
    min_support: float
    min_windows: int
    remembered: float  # in windows


class HabitsPredictor:
    """Learns each visitor's habits online, and guesses those they have yet to request in this window.

    A guess is a URL that is frequent in the visitor's earlier windows, and in more than one of them. Its
    chance is the confidence of the rule from the URL just requested where that pair is frequent too, and
    otherwise its support. `counts` are recalled by `Events.person` when a visitor is new; `item_keys`
    then gives the URL key of each item id.
    """

    def __init__(
        self,
        counts: HabitCounts | None = None,
        item_keys: ArrayLike | None = None,
        settings: HabitSettings = DEFAULTS,
    ) -> None:
        if settings.age_idle:
            raise UsageError("The habits predictor cannot age idle windows.")
        if counts is not None and (item_keys is None or settings.window != DEFAULTS.window):
            raise UsageError("Stored habits need item_keys, and the default window.")
        self._thresholds = _Thresholds(
            float(settings.window),
            settings.min_support * ROUNDING,
            settings.min_windows,
            FORGET_SECONDS / settings.window,
        )
        keys = np.asarray([] if item_keys is None else item_keys, np.uint64)
        self._stored = _stored(counts or HabitCounts(), keys)
        self._memory = with_room(empty_memory(settings.decay), items=len(keys))

    def observe(self, events: Events, width: int) -> Forecast:
        """Take the next events, and give up to `width` guesses after each, using nothing that follows it."""
        forecast = Forecast.empty(len(events.item), width)
        slots, items = (int(ids.max(initial=-1)) + 1 for ids in (events.slot, events.item))
        done = 0
        while done < len(events.item):
            self._memory = with_room(self._memory, slots, items)
            done = _observe(self._memory, self._stored, self._thresholds, events, forecast, done)
        return forecast

    def release(self, items: ArrayLike) -> None:
        """Forget these item ids, which will stand for other URLs."""
        ids = np.asarray(items, np.int64)
        self._memory.generation[ids[ids < len(self._memory.generation)]] += 1


def _stored(counts: HabitCounts, item_keys: NDArray[np.uint64]) -> _Stored:
    ids = pl.DataFrame({"key": item_keys, "item": np.arange(len(item_keys), dtype=np.int32)}).unique("key")
    rows = counts.frame.join(ids, on="key", maintain_order="left")
    return _Stored(*(rows[name].to_numpy(writable=True) for name in ("person", "window", "item")))


@tight_kernel
def _observe(
    memory: Memory, stored: _Stored, limits: _Thresholds, events: Events, forecast: Forecast, done: int
) -> int:
    """Go on from event `done` for as long as there is room; give how far that was."""
    while done < len(events.item) and has_room(memory):
        visitor = memory.visitors[events.slot[done]]
        clock = int(np.floor(events.time[done] / limits.window))
        if events.start[done] == NEW_VISITOR or clock - visitor["clock"] >= limits.remembered:
            forget(memory, visitor)
            _recall(memory, visitor, stored, events.person[done], clock - limits.remembered, clock)
        if events.item[done] >= 0:
            requested = note(memory, visitor, clock, events.item[done])
            if forecast.item.shape[1] and visitor["windows"] > limits.min_windows:
                _guess(memory, visitor, requested >> _ONE, limits.min_support, forecast, done)
        done += 1
    return done


@tight
def _recall(memory: Memory, visitor: Any, stored: _Stored, person: np.uint64, after: float, now: int) -> None:
    row, end = 0, len(stored.person)
    while row < end:
        middle = (row + end) // 2
        row, end = (middle + 1, end) if stored.person[middle] < person else (row, middle)
    while row < len(stored.person) and stored.person[row] == person:
        if after < stored.clock[row] <= now and memory.generation[stored.item[row]] == 0:
            note(memory, visitor, stored.clock[row], stored.item[row])
        row += 1


@tight
def _guess(
    memory: Memory, visitor: Any, requested: np.uint64, min_support: float, forecast: Forecast, row: int
) -> None:
    """Bit 0 is the open window, which is not a transaction yet; `requested` is already without it."""
    closed = np.uint64(min(visitor["windows"], HORIZON) - 1)
    total = weight_of(memory, (_ONE << closed) - _ONE)
    least, requested_weight = total * min_support, weight_of(memory, requested)
    summed, index = 0.0, visitor["head"]
    while index != END:
        entry = memory.entries[index]
        index, bits = entry["next"], bits_of(memory, visitor, entry)
        weight = 0.0 if bits & _ONE else _repeated_weight(memory, bits >> _ONE)
        if weight >= least:
            joint = _repeated_weight(memory, (bits >> _ONE) & requested)
            chance = joint / requested_weight if joint >= least else weight / total
            _insert(forecast, row, entry["item"], np.float32(chance))
            summed += chance
    for place in range(forecast.item.shape[1]):
        if forecast.item[row, place] >= 0:
            forecast.ahead[row, place] = forecast.soon[row, place]
            forecast.next[row, place] = forecast.soon[row, place] / max(summed, 1.0)
            forecast.basis[row, place] = OWN_HABIT


@tight
def _repeated_weight(memory: Memory, bits: np.uint64) -> float:
    """What a single window holds is never fetched ahead, so it weighs nothing here."""
    return weight_of(memory, bits) if bits & (bits - _ONE) else 0.0


@tight
def _insert(forecast: Forecast, row: int, item: int, chance: np.float32) -> None:
    """Keep the row sorted. Lists start with the newest URL, so ties end in the order first requested."""
    items, chances = forecast.item[row], forecast.soon[row]
    place = len(items)
    while place > 0 and chances[place - 1] <= chance:
        if place < len(items):
            items[place], chances[place] = items[place - 1], chances[place - 1]
        place -= 1
    if place < len(items):
        items[place], chances[place] = item, chance
