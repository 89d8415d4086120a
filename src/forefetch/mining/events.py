"""What a predictor takes and gives: a batch of requests as compiled code takes them, and a forecast."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from forefetch.compiled import as_int, tight

SAME_VISIT, NEW_VISIT, NEW_VISITOR = 0, 1, 2
# Two bases of a guess: the paper's default case, and a case with variables, whose URL may be a new one.
FALLBACK, MADE_UP = 0, 127


class Events(NamedTuple):
    """A batch of requests in time order, as contiguous parallel arrays."""

    time: NDArray[np.float64]  # seconds since 1970; in a clickstream, the visit's number
    slot: NDArray[np.int32]  # where this visitor's state is kept; reused after they have gone
    start: NDArray[np.int8]  # SAME_VISIT, NEW_VISIT, or NEW_VISITOR, which clears the slot
    item: NDArray[np.int32]  # the URL's id in the catalog
    status: NDArray[np.int16]
    source: NDArray[np.int32]  # the referring page's id, or -1
    person: NDArray[np.uint64]  # the visitor's keyed hash, to find stored habits; 0 if unknown
    access: NDArray[np.uint8]  # the bits of `traffic.access`

    def rows(self, which: slice | NDArray[np.bool_] | NDArray[np.int64]) -> "Events":
        return Events(*(column[which] for column in self))  # type: ignore[arg-type]


class Forecast(NamedTuple):
    """Row i holds the guesses made after event i, best next request first, padded with item -1.

    A row replaces the earlier rows of the same slot.
    """

    item: NDArray[np.int32]
    next: NDArray[np.float32]  # chance of being the visit's next request
    soon: NDArray[np.float32]  # chance of being among its next few; for cases, the summed confidence W
    ahead: NDArray[np.float32]  # chance of coming soon, and late enough for a prefetch to arrive
    basis: NDArray[np.int8]  # the kind of context behind the guess, FALLBACK or MADE_UP

    @staticmethod
    def empty(rows: int, width: int) -> "Forecast":
        shape = (rows, width)
        chances = (np.zeros(shape, np.float32) for _ in range(3))
        return Forecast(np.full(shape, -1, np.int32), *chances, np.zeros(shape, np.int8))  # type: ignore[call-arg,arg-type]

    def widened(self, width: int) -> "Forecast":
        padding = Forecast.empty(len(self.item), max(width - self.item.shape[1], 0))
        return Forecast._make(map(np.hstack, zip(self, padding, strict=True)))  # type: ignore[arg-type]


@tight
def put_guess(
    forecast: Forecast, row: int, item: int, chance: float, soon: float, ahead: float, basis: int
) -> None:
    """Add a guess to a row, which stays in order. Where the row has it, each chance is the higher one.

    A guess in a moving window has all three chances alike. It keeps its basis, by which it is judged.
    """
    items, bases = forecast.item[row], forecast.basis[row]
    nexts, soons, aheads, at = forecast.next[row], forecast.soon[row], forecast.ahead[row], 0
    while at < len(items) - 1 and items[at] != item and items[at] >= 0:
        at += 1
    if items[at] == item:
        basis = basis if soon > soons[at] or chance == soon == ahead else as_int(bases[at])
        chance, soon, ahead = max(chance, nexts[at]), max(soon, soons[at]), max(ahead, aheads[at])
    elif items[at] >= 0 and nexts[at] >= chance:
        return
    while at and nexts[at - 1] < chance:
        items[at], bases[at] = items[at - 1], bases[at - 1]
        nexts[at], soons[at], aheads[at], at = nexts[at - 1], soons[at - 1], aheads[at - 1], at - 1
    items[at], bases[at], nexts[at], soons[at], aheads[at] = item, basis, chance, soon, ahead


class Predictor(Protocol):
    """Follows visitors through batches of events, and keeps their state between batches."""

    def observe(self, events: Events, width: int) -> Forecast:
        """Take the next events, and give up to `width` guesses after each, using nothing that follows it."""
        ...
