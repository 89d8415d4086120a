"""The limits on guesses that lead to fetches: a record of each case's results, and each visit's allowance."""

import numpy as np
from numpy.typing import NDArray

from forefetch.compiled import Record, as_int, tight

CASE_RESULTS = np.dtype(
    [
        ("case", "u8"),
        ("promised", "f4"),  # the summed chances of its recent guesses
        ("came", "f4"),  # how many of them were requested
        ("failures", "i4"),  # failed fetches, less one for each guess that was requested
        ("off", "?"),
    ],
    align=True,
)
RESULTS = 1 << 13
ALLOWANCE_FIELDS = [("unused", "i4"), ("guesses", "i4"), ("steps", "i4")]

MOST_FAILURES = 5
MOST_UNUSED = 32  # guesses in a visit that have not come true; one that does makes up for two
MOST_GUESSES, MOST_STEPS = 1000, 50  # in a visit, however many come true

_PROBES = 8
_FADE = 0.99  # with each guess of the case
_BENEFIT_OF_DOUBT = 10.0  # imagined guesses that came true
_DISCREDITED = 0.1  # of its promises kept


@tight
def results_of(results: NDArray[np.void], case: np.uint64) -> int:
    """The place of a case's record. In a full neighbourhood, the case with fewest guesses gives way."""
    weakest = home = as_int(case >> np.uint64(8)) & (RESULTS - 1)
    for probe in range(_PROBES):
        place = (home + probe) & (RESULTS - 1)
        if results[place].case == case:
            return place
        if results[place].promised < results[weakest].promised:
            weakest = place
    record = results[weakest]
    record.case, record.promised, record.came, record.failures, record.off = case, 0, 0, 0, False
    return weakest


@tight
def trust_in(record: Record) -> float:
    """The share of a case's chance that its results bear out; 0 while it is switched off."""
    kept: float = min(1.0, (record.came + _BENEFIT_OF_DOUBT) / (record.promised + _BENEFIT_OF_DOUBT))
    discredited = record.promised > 2 * _BENEFIT_OF_DOUBT and record.came < _DISCREDITED * record.promised
    return 0.0 if record.off or discredited else kept


@tight
def admit(visit: Record, record: Record, chance: float, is_step: bool) -> bool:
    """Charge a guess to its visit and its case, if the visit may have another.

    A case that is off goes on guessing in silence, so that it can earn its way back.
    """
    if (
        visit.unused >= MOST_UNUSED
        or visit.guesses >= MOST_GUESSES
        or (is_step and visit.steps >= MOST_STEPS)
    ):
        return False
    visit.unused += 1
    visit.guesses += 1
    visit.steps += is_step
    record.promised, record.came = record.promised * _FADE + chance, record.came * _FADE
    return True


@tight
def note_requested(visit: Record, record: Record, admitted: bool) -> None:
    """Credit a guess that came true to its visit and its case."""
    visit.unused = max(0, visit.unused - 2)
    if admitted:
        record.came += 1
        record.failures = max(0, record.failures - 1)
        record.off &= record.failures > 0


def note_failures(results: NDArray[np.void], places: NDArray[np.int16]) -> None:
    """Count a failed fetch against the case at each place, and switch off those that have too many."""
    places, failures = np.unique(places, return_counts=True)
    results["failures"][places] = np.minimum(results["failures"][places] + failures, MOST_FAILURES)
    results["off"][places] |= results["failures"][places] == MOST_FAILURES
