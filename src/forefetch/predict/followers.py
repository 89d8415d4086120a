"""Guessing the calls that follow a program's call, as the files of an install follow its first package.

They come in varying order, and mixed with those of other clients at the same address. So the counts say only
which URLs follow a call, and in which band of distances. A band is guessed when the window reaches it.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from forefetch.arrays import grown
from forefetch.compiled import as_int, tight, tight_kernel
from forefetch.mining.contexts import BAND_ENDS, FOLLOWERS, PAUSE_SECONDS, followers_key
from forefetch.mining.count_table import Counts, find
from forefetch.mining.counter import NgramCounts
from forefetch.mining.events import SAME_VISIT, Events, Forecast, put_guess
from forefetch.mining.stream import Traits
from forefetch.predict.moving_window import LONGEST_WINDOW, MovingWindows
from forefetch.traffic.access import CALL

_LEAST_CHANCE = 0.4
# Once a run of calls has had so many sure guesses, it is a known install. Its fainter guesses are dropped,
# since they come from packages that it shares with other installs.
_SURE_CHANCE, _KNOWN_RUN = 0.75, 8
_DOUBT = 0.5  # imagined calls after which nothing came
_CALLS = 64
_VISIT = np.dtype(
    [
        ("time", "f8"),
        ("calls", "i8"),  # since its last pause
        ("sure", "i8"),  # guesses since then
        ("items", "i4", _CALLS),  # a ring of the latest
        ("bands", "i1", _CALLS),  # how many bands of each one's followers have been guessed
    ]
)


class _Followed(NamedTuple):
    counts: Counts
    traits: Traits
    sums: NDArray[np.float32]  # scratch space by item, all 0


class Followers:
    def __init__(self, ngrams: NgramCounts, windows: MovingWindows) -> None:
        self._ngrams, self._windows = ngrams, windows
        self._visits, self._sums = np.zeros(1, _VISIT), np.zeros(0, np.float32)

    def add_guesses(self, events: Events, forecast: Forecast) -> None:
        """Follow the events, and add to the rows of programs' calls what their windows have reached."""
        rows = np.flatnonzero(events.access & CALL)
        calls, zeros, traits = events.rows(rows), np.zeros(len(rows), np.int64), self._ngrams.traits
        lengths, _ = self._windows.advance(calls, zeros.view("u8"), zeros, LONGEST_WINDOW, LONGEST_WINDOW)
        self._visits = grown(self._visits, int(calls.slot.max(initial=0)) + 1)
        self._sums = grown(self._sums, len(traits))
        followed = _Followed(self._ngrams.table.counts, traits, self._sums)
        _follow(followed, self._visits, calls, lengths, forecast, rows)


@tight_kernel
def _follow(
    followed: _Followed,
    visits: NDArray[np.void],
    calls: Events,
    windows: NDArray[np.int64],
    forecast: Forecast,
    rows: NDArray[np.int64],
) -> None:
    for call in range(len(rows)):
        visit = visits[calls.slot[call]]
        if calls.start[call] != SAME_VISIT or calls.time[call] - visit.time > PAUSE_SECONDS:
            visit.calls = visit.sure = 0
        visit.items[visit.calls % _CALLS], visit.bands[visit.calls % _CALLS] = calls.item[call], 0
        visit.calls, visit.time = visit.calls + 1, calls.time[call]
        recent = visit.items[: min(visit.calls, _CALLS)]
        for back in range(len(recent)):
            place = (visit.calls - 1 - back) % _CALLS
            first = last = as_int(visit.bands[place])
            while last < len(BAND_ENDS) and (not last or BAND_ENDS[last - 1] < back + windows[call]):
                last += 1
            if last > first:
                visit.bands[place] = last
                _guess(followed, recent, place, first, last, forecast, rows[call])
        items, chances = forecast.item[rows[call]], forecast.soon[rows[call]]
        for place in range(len(items)):
            visit.sure += chances[place] >= _SURE_CHANCE and forecast.basis[rows[call], place] == FOLLOWERS
        if visit.sure >= _KNOWN_RUN:
            _keep_sure(forecast, rows[call])


@tight
def _keep_sure(forecast: Forecast, row: int) -> None:
    """Drop a row's fainter guesses, and close the gaps."""
    for place in range(forecast.item.shape[1]):
        at = row, place
        item, soon, chance, ahead = (
            forecast.item[at],
            forecast.soon[at],
            forecast.next[at],
            forecast.ahead[at],
        )
        forecast.item[at], forecast.soon[at], forecast.next[at], forecast.ahead[at] = -1, 0, 0, 0
        if soon >= _SURE_CHANCE:
            put_guess(forecast, row, as_int(item), chance, soon, ahead, as_int(forecast.basis[at]))


@tight
def _guess(
    followed: _Followed,
    recent: NDArray[np.int32],
    place: int,
    first: int,
    last: int,
    forecast: Forecast,
    row: int,
) -> None:
    """Guess a recent call's followers in some of its bands, each with its chance over all bands."""
    counts, traits, sums = followed
    call = as_int(recent[place])
    total = counts.contexts[find(counts, followers_key(traits, call, 0))].total + _DOUBT
    for item in recent:  # they have come already
        sums[item] = -np.inf
    for band in range(len(BAND_ENDS)):
        for follower in counts.top[_band_of(followed, call, band)]:
            sums[follower.id] += follower.count
    for band in range(first, last):
        for follower in counts.top[_band_of(followed, call, band)]:
            chance = min(sums[follower.id] / total, 1.0)
            if chance >= _LEAST_CHANCE:
                put_guess(forecast, row, as_int(follower.id), chance, chance, chance, FOLLOWERS)
    for band in range(len(BAND_ENDS)):
        for follower in counts.top[_band_of(followed, call, band)]:
            sums[follower.id] = 0
    for item in recent:
        sums[item] = 0


@tight
def _band_of(followed: _Followed, call: int, band: int) -> slice:
    """Where `Counts.top` has a call's commonest followers in one band."""
    counts = followed.counts
    context = counts.contexts[find(counts, followers_key(followed.traits, call, band))]
    return slice(context.first, context.first + context.length)
