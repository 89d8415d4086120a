"""`blend` with cases with variables: it also guesses URLs that nobody has requested yet.

A guess stays open over its visit's next few forecasts. Guesses that lead to fetches are limited by an
allowance for each visit, and by a record of each case's results. For programs and players, they run a moving
window ahead.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from forefetch.arrays import grown
from forefetch.compiled import Record, as_int, inner, tight, tight_kernel
from forefetch.mining.events import MADE_UP, SAME_VISIT, Events, Forecast, put_guess
from forefetch.mining.variable_cases.counter import WINDOW
from forefetch.mining.variable_cases.counts import VariableCounts
from forefetch.predict.blend.predictor import Blend
from forefetch.predict.followers import Followers
from forefetch.predict.moving_window import LONGEST_WINDOW, MovingWindows
from forefetch.predict.variables.catalog import UrlCatalog
from forefetch.predict.variables.learner import CaseLearner
from forefetch.predict.variables.proposer import GUESS, Proposer
from forefetch.traffic.access import HURRIED

CASE_RESULTS = np.dtype(
    [
        ("case", "u8"),
        ("promised", "f4"),  # the summed chances of its recent guesses
        ("came", "f4"),  # how many of them were requested
        ("failures", "i4"),  # failed fetches, less one for each guess that was requested
        ("off", "?"),  # it then goes on guessing in silence, so that it can earn its way back
    ],
    align=True,
)
RESULTS, _PROBES = 1 << 13, 8

MOST_FAILURES = 5
MOST_UNUSED = 32  # guesses in a visit that have not come true; one that does makes up for two

_FADE = 0.99  # of a case's results, with each of its guesses
_BENEFIT_OF_DOUBT = 10.0  # imagined guesses that came true
_DISCREDITED = 0.1  # a case is switched off while it keeps less than this share of what it promised
_NOT_GUESSED, _FETCH_FAILED = -1, -2
_OPEN, _RECENT = 16, 16  # per visit: its guesses, and the requests that are not guessed again
_VISIT = np.dtype(
    [
        *((count, "i4") for count in ("requests", "open", "unused")),
        ("recent", "i4", _RECENT),
    ]
)
_LEAST_CHANCE = 0.03
_LEAST_TO_FETCH = 0.1  # a fainter guess would use up the visit's allowance, and hardly ever be fetched
_LEAST_NEXT_SHARE = 0.03  # keeps a guess that is sure to come, but never next, in a forecast's first columns
_LEAST_SHARE_PER_PAGE = 0.25
_EVEN_REQUESTS = 4.0  # after a URL with this many, its own counts and the general cases are trusted alike


class _OpenGuesses(NamedTuple):
    visits: NDArray[np.void]  # by slot
    guesses: NDArray[np.void]  # by slot: the first `open` of each row
    results: NDArray[np.void]  # empty where nothing is fetched, and then no limit applies
    guessed_by: NDArray[np.int16]  # by item: a place in `results`, _NOT_GUESSED or _FETCH_FAILED


class WithVariables:
    """Adds made-up URLs to the guesses of `blend`. The rarer a URL, the more they count after it.

    With `fetched`, guesses are for a cache: they are held to the limits above, may copy random ids, and fill
    the `windows` of programs, whose rows are wider. Without, they are only to be shown or scored, and nothing
    is learned from their results. The `results` of an earlier predictor may be carried on.
    """

    def __init__(
        self,
        exact: Blend,
        counts: VariableCounts,
        catalog: UrlCatalog,
        *,
        fetched: bool,
        results: NDArray[np.void] | None = None,
    ) -> None:
        self._exact, self._catalog, self._fetched, self.windows = exact, catalog, fetched, MovingWindows()
        self._proposer = Proposer(counts, catalog, self.windows if fetched else None)
        self._learner = CaseLearner(counts, catalog)
        self._followers = Followers(exact.ngrams, self.windows)
        self._least = _LEAST_TO_FETCH if fetched else _LEAST_CHANCE
        self._state = _OpenGuesses(
            np.zeros(1, _VISIT),
            np.zeros((1, _OPEN), GUESS),
            np.zeros(RESULTS * fetched, CASE_RESULTS) if results is None else results,
            np.zeros(0, np.int16),
        )

    def observe(self, events: Events, width: int) -> Forecast:
        forecast = self._exact.observe(events, width)
        hurried = (events.access & HURRIED != 0) & self._fetched
        is_priming = self._fetched and not len(hurried)  # no events: a live cache loads its kernels
        if width and (hurried.any() or is_priming):
            forecast = forecast.widened(LONGEST_WINDOW)
            self._followers.add_guesses(events, forecast)
        if (self.has_cases() and len(events.item)) or is_priming:
            ngrams, state = self._exact.ngrams, self._state
            is_page, requests = ngrams.traits["is_page"][events.item], ngrams.tallies["requests"][events.item]
            rarity = _EVEN_REQUESTS / (_EVEN_REQUESTS + requests * ~hurried) * (width > 0)
            proposals = self._proposer.propose(events, is_page, rarity, self._least)
            slots = int(events.slot.max(initial=0)) + 1
            if hurried.any() and state.guesses.shape[1] == _OPEN:  # only sites with programs pay for the room
                wider = np.zeros((len(state.guesses), LONGEST_WINDOW), GUESS)
                wider[:, :_OPEN] = state.guesses
                state = state._replace(guesses=wider)
            self._state = state._replace(
                visits=grown(state.visits, slots),
                guesses=grown(state.guesses, slots),
                guessed_by=grown(state.guessed_by, len(self._catalog), _NOT_GUESSED),
            )
            _follow(self._state, events, is_page, proposals, forecast)
        return forecast

    def learn(self, events: Events, visitors: NDArray[np.uint64], weights: NDArray[np.float64]) -> None:
        """Count cases in events that have been observed, given a hash of each one's visitor."""
        if counts := self._learner.learn(events, visitors, weights, self._exact.ngrams.traits["is_page"]):
            self._proposer.use(counts)

    def has_cases(self) -> bool:
        return self._proposer.has_had_cases

    def note_failed_fetches(self, items: NDArray[np.int32]) -> None:
        """The origin did not serve these. None is guessed again, and several switch their case off."""
        guessed_by, results = self._state.guessed_by, self._state.results
        items = np.unique(items[(items >= 0) & (items < len(guessed_by))])
        if len(items := items[guessed_by[items] >= 0]):
            places, failures = np.unique(guessed_by[items], return_counts=True)
            results["failures"][places] = np.minimum(results["failures"][places] + failures, MOST_FAILURES)
            results["off"][places] |= results["failures"][places] == MOST_FAILURES
            guessed_by[items] = _FETCH_FAILED

    def case_behind(self, item: int) -> int:
        """The key of the case that made an open guess, where there is one visitor."""
        guesses = self._state.guesses[0, : self._state.visits["open"][0]]
        return int(guesses["case"][guesses["item"] == item][0])


@tight_kernel
def _follow(
    state: _OpenGuesses, events: Events, is_page: NDArray[np.bool_], new: NDArray[np.void], forecast: Forecast
) -> None:
    """Take each event and the new guesses that follow it, and add the visit's open guesses to its row."""
    taken = 0
    for row in range(len(events.item)):
        visit, guesses = state.visits[events.slot[row]], state.guesses[events.slot[row]]
        if events.start[row] != SAME_VISIT:
            visit.requests = visit.open = visit.unused = 0
        _pass_request(state, visit, guesses, as_int(events.item[row]), is_page[row])
        while taken < len(new) and new[taken].row == row:
            _open(state, visit, guesses, new[taken])
            taken += 1
        for guess in guesses[: visit.open if forecast.item.shape[1] else 0]:
            soon = guess.soon * (_trust_in(state.results[guess.results]) if len(state.results) else 1.0)
            if not guess.refused and soon >= _LEAST_CHANCE and state.guessed_by[guess.item] != _FETCH_FAILED:
                chance = soon * (1.0 if guess.in_window else max(guess.next_share, _LEAST_NEXT_SHARE))
                ahead = soon * (1.0 if guess.in_window else guess.timely_share)
                put_guess(forecast, row, as_int(guess.item), chance, soon, ahead, MADE_UP)


@tight
def _pass_request(state: _OpenGuesses, visit: Record, guesses: Record, item: int, is_page: bool) -> None:
    """Close and credit the guess that has come true, and close old ones. The others grow less likely."""
    earlier, visit.open = guesses[: visit.open], 0
    for guess in earlier:
        guess.pages += is_page
        # A guess whose fetch failed came too early, as at the edge of a live stream.
        if guess.item == item and len(state.results) and state.guessed_by[item] != _FETCH_FAILED:
            visit.unused, record = max(0, visit.unused - 2), state.results[guess.results]
            if not guess.refused:
                least = -LONGEST_WINDOW * (guess.in_window and guess.is_step)  # every series has an end
                record.came, record.failures = record.came + 1, max(least, record.failures - 1)
                record.off &= record.failures > 0
        if guess.item != item and guess.pages < WINDOW:
            share = min(0.99, max(guess.next_share, _LEAST_SHARE_PER_PAGE * is_page))
            guess.soon *= (1 - share) / (1 - guess.soon * share)
            guess.next_share = guess.later_share
            guesses[visit.open] = guess
            visit.open += 1
    visit.recent[visit.requests & (_RECENT - 1)], state.guessed_by[item] = item, _NOT_GUESSED
    visit.requests += 1


@inner()
def _open(state: _OpenGuesses, visit: Record, guesses: Record, new: Record) -> None:
    """Add a guess to the visit's open ones, unless its URL was just requested.

    It replaces a less likely guess at the same URL, or else the least likely guess if the list is full.
    """
    for place in range(min(visit.requests, _RECENT)):
        if visit.recent[place] == new.item:
            return
    at, weakest = 0, 0
    while at < visit.open and guesses[at].item != new.item:
        weakest = at if guesses[at].soon < guesses[weakest].soon else weakest
        at += 1
    is_first, at = at == visit.open, weakest if at == len(guesses) else at
    is_first = is_first or (new.in_window and guesses[at].refused)  # the allowance may have recovered
    if at < visit.open and guesses[at].soon >= new.soon and not guesses[at].refused:
        return
    if not is_first:
        new.results, new.refused = guesses[at].results, guesses[at].refused
    elif len(state.results):
        _charge(state, visit, new)
    guesses[at], visit.open = new, max(visit.open, at + 1)


@tight
def _charge(state: _OpenGuesses, visit: Record, guess: Record) -> None:
    """Charge a guess to its visit and its case, or refuse it if the visit may have no more."""
    guess.results = _results_of(state.results, guess.case)
    guess.refused = visit.unused >= (LONGEST_WINDOW if guess.in_window else MOST_UNUSED)
    if guess.refused:
        return
    visit.unused += 1
    record = state.results[guess.results]
    if guess.in_window and not record.promised:  # its first guesses are still awaited, and have not failed
        record.came = LONGEST_WINDOW
    record.promised, record.came = record.promised * _FADE + guess.soon, record.came * _FADE
    if state.guessed_by[guess.item] != _FETCH_FAILED:
        state.guessed_by[guess.item] = guess.results


@tight
def _results_of(results: NDArray[np.void], case: np.uint64) -> int:
    """The place of a case's record in a hash table. Without room, the case with fewest guesses gives way."""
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
def _trust_in(record: Record) -> float:
    """The share of a case's chance that its results bear out; 0 while it is switched off."""
    kept: float = min(1.0, (record.came + _BENEFIT_OF_DOUBT) / (record.promised + _BENEFIT_OF_DOUBT))
    discredited = record.promised > 2 * _BENEFIT_OF_DOUBT and record.came < _DISCREDITED * record.promised
    return 0.0 if record.off or discredited else kept
