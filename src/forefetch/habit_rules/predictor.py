"""The `habits` predictor: when a visitor returns, the URLs of their own frequent sets.

Each visitor has a list of URLs. Each URL has a word with one bit for each of the visitor's windows, the
newest lowest, so the windows that hold a set are the AND of its URLs' words.
"""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from forefetch.arrays import grown
from forefetch.compiled import Record, as_int, tight, tight_kernel
from forefetch.habit_rules.counts import FORGET_SECONDS, HORIZON, MAX_URLS, HabitCounts
from forefetch.habit_rules.settings import DEFAULTS, ROUNDING, HabitSettings
from forefetch.mining.events import NEW_VISITOR, Events, Forecast

OWN_HABIT = 1  # the basis of every guess
_ONE = np.uint64(1)
# A visitor's list is entries[first : first + length]. When it outgrows its `room`, it moves to twice as much.
_VISITOR = np.dtype([(name, "i8") for name in ("clock", "windows", "first", "length", "room")])
_ENTRY = np.dtype([("bits", "u8"), ("item", "i4")])


class _Memory(NamedTuple):
    visitors: NDArray[Any]  # by slot
    entries: NDArray[Any]
    used: NDArray[np.int64]  # one number: the entries that are set aside for lists
    byte_weights: NDArray[np.float64]  # what each value of each byte of a word weighs


class _Stored(NamedTuple):
    """A model's windows, sorted by person and time."""

    person: NDArray[np.uint64]
    clock: NDArray[np.int64]
    item: NDArray[np.int32]


class HabitsPredictor:
    """Learns each visitor's habits online, and guesses those they have yet to request in this window.

    A guess is a URL that is frequent in the visitor's earlier windows, and in more than one of them. Its
    chance is the confidence of the rule from the URL just requested where that pair is frequent too, and
    otherwise its support. `counts` are recalled by `Events.person` when a visitor is new; `item_keys`
    then gives the URL key of each item id. Idle windows never age a habit.
    """

    def __init__(
        self, counts: HabitCounts | None = None, item_keys: ArrayLike = (), settings: HabitSettings = DEFAULTS
    ) -> None:
        self._limits = float(settings.window), settings.min_support * ROUNDING, settings.min_windows
        keys = np.asarray(item_keys, np.uint64)
        ids = pl.DataFrame({"key": keys, "item": np.arange(len(keys), dtype=np.int32)}).unique("key")
        rows = (counts or HabitCounts()).frame.join(ids, on="key", maintain_order="left")
        self._stored = _Stored(*(rows[name].to_numpy(writable=True) for name in ("person", "window", "item")))
        bits = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
        weights = (settings.decay ** np.arange(HORIZON, dtype=np.float64)).reshape(-1, 8) @ bits.T
        self._memory = _Memory(np.zeros(0, _VISITOR), np.zeros(0, _ENTRY), np.zeros(1, np.int64), weights)

    def observe(self, events: Events, width: int) -> Forecast:
        forecast, done = Forecast.empty(len(events.item), width), 0
        first_stored = np.searchsorted(self._stored.person, events.person)
        while done < len(events.item):
            self._memory = memory = self._memory._replace(
                visitors=grown(self._memory.visitors, int(events.slot.max()) + 1),
                entries=grown(self._memory.entries, self._memory.used[0] + 2 * MAX_URLS),
            )
            done = _observe(memory, self._stored, first_stored, *self._limits, events, forecast, done)
        return forecast


@tight_kernel
def _observe(
    memory: _Memory,
    stored: _Stored,
    first_stored: NDArray[np.int64],
    window: float,
    min_support: float,
    min_windows: int,
    events: Events,
    forecast: Forecast,
    first: int,
) -> int:
    """Take the events from `first` on, while a list could grow to its limit. Returns where it ended."""
    remembered = FORGET_SECONDS / window
    for row in range(first, len(events.item)):
        if memory.used[0] + 2 * MAX_URLS > len(memory.entries):
            return row
        visitor, clock = memory.visitors[events.slot[row]], int(np.floor(events.time[row] / window))
        if events.start[row] == NEW_VISITOR or clock - visitor.clock >= remembered:
            visitor.windows = visitor.length = 0
            for at in range(first_stored[row], len(stored.person)):
                if stored.person[at] != events.person[row]:
                    break
                if clock - remembered < stored.clock[at] <= clock:
                    _note(memory, visitor, stored.clock[at], stored.item[at])
        if events.item[row] >= 0:
            requested = _note(memory, visitor, clock, events.item[row])
            if forecast.item.shape[1] and visitor.windows > min_windows:
                _guess(memory, visitor, requested >> _ONE, min_support, forecast, row)
    return len(events.item)


@tight
def _note(memory: _Memory, visitor: Record, clock: int, item: int) -> np.uint64:
    """Record a request, and give the windows that hold its URL. A late one joins the newest window."""
    entries, length = memory.entries[visitor.first :], visitor.length
    if visitor.windows == 0 or clock > visitor.clock:
        visitor.windows, visitor.clock, visitor.length = visitor.windows + 1, clock, 0
        for entry in entries[:length]:  # those whose last window has left the horizon go
            entry.bits <<= _ONE
            entries[visitor.length] = entry
            visitor.length += entry.bits != 0
    for entry in entries[: visitor.length]:
        if entry.item == item:
            entry.bits |= _ONE
            return np.uint64(entry.bits)
    place = as_int(visitor.length)
    if place == MAX_URLS:  # the lightest gives way
        least = np.inf
        for other in range(MAX_URLS):
            weight = _weight_of(memory, entries[other].bits)
            if weight <= least:
                place, least = other, weight
    elif place == visitor.room:
        visitor.first, visitor.room = memory.used[0], max(4, 2 * visitor.room)
        memory.used[0] += visitor.room
        for other in range(place):
            memory.entries[visitor.first + other] = entries[other]
    entry, visitor.length = memory.entries[visitor.first + place], max(visitor.length, place + 1)
    entry.bits, entry.item = _ONE, item
    return _ONE


@tight
def _weight_of(memory: _Memory, bits: np.uint64) -> float:
    """The paper's equation 2: the summed weight of the marked windows."""
    weight, byte = 0.0, 0
    while bits:
        weight += memory.byte_weights[byte, bits & np.uint64(255)]
        bits >>= np.uint64(8)
        byte += 1
    return weight


@tight
def _repeated_weight(memory: _Memory, bits: np.uint64) -> float:
    """What a single window holds is never fetched ahead, so it weighs nothing here."""
    return _weight_of(memory, bits) if bits & (bits - _ONE) else 0.0


@tight
def _guess(
    memory: _Memory, visitor: Record, requested: np.uint64, min_support: float, forecast: Forecast, row: int
) -> None:
    """Fill a forecast's row with the visitor's habits that the open window lacks, the likeliest first.

    `requested` marks the finished windows that hold the URL just requested. An entry's bit 0 is the open one.
    """
    total = _weight_of(memory, (_ONE << np.uint64(min(visitor.windows, HORIZON) - 1)) - _ONE)
    least, requested_weight, summed = total * min_support, _weight_of(memory, requested), 0.0
    items, chances = forecast.item[row], forecast.soon[row]
    for entry in memory.entries[visitor.first : visitor.first + visitor.length]:
        weight = 0.0 if entry.bits & _ONE else _repeated_weight(memory, entry.bits >> _ONE)
        if weight < least:
            continue
        joint = _repeated_weight(memory, (entry.bits >> _ONE) & requested)
        chance = joint / requested_weight if joint >= least else weight / total
        place, summed = len(items), summed + chance
        while place > 0 and chances[place - 1] < np.float32(chance):  # ties stay in the order first requested
            place -= 1
        for later in range(len(items) - 1, place, -1):
            items[later], chances[later] = items[later - 1], chances[later - 1]
        if place < len(items):
            items[place], chances[place] = entry.item, chance
    for place in range(len(items)):
        if items[place] >= 0:
            forecast.ahead[row, place], forecast.basis[row, place] = chances[place], OWN_HABIT
            forecast.next[row, place] = chances[place] / max(summed, 1.0)
