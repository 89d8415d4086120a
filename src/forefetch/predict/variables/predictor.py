"""`blend` with cases with variables: it also guesses URLs that nobody has requested yet.

A guess stays open over its visit's next few forecasts. Guesses that lead to fetches are limited by an
allowance for each visit, and by a record of each case's results.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from forefetch.arrays import grown
from forefetch.compiled import Record, as_int, inner, tight, tight_kernel
from forefetch.mining.events import MADE_UP, SAME_VISIT, Events, Forecast
from forefetch.mining.variable_cases.counter import WINDOW
from forefetch.mining.variable_cases.counts import VariableCounts
from forefetch.predict.blend.predictor import Blend
from forefetch.predict.variables.catalog import UrlCatalog
from forefetch.predict.variables.proposer import Proposer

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

MOST_FAILURES = 5
MOST_UNUSED = 32  # guesses in a visit that have not come true; one that does makes up for two
MOST_GUESSES, MOST_STEPS = 1000, 50  # in a visit, however many come true

_PROBES = 8
_FADE = 0.99  # with each guess of the case
_BENEFIT_OF_DOUBT = 10.0  # imagined guesses that came true
_DISCREDITED = 0.1  # of its promises kept

LEAST_CHANCE = 0.03
NOT_GUESSED, FETCH_FAILED = -1, -2

OPEN, RECENT = 16, 16  # per visit: its guesses, and the requests that are not guessed again
VISIT = np.dtype([(count, "i4") for count in ("requests", "open", "unused", "guesses", "steps")])
GUESS = np.dtype(
    [
        ("case", "u8"),
        ("item", "i4"),
        ("soon", "f4"),
        ("next_share", "f4"),
        ("later_share", "f4"),
        ("timely_share", "f4"),
        ("results", "i2"),  # the place of its case's record
        ("pages", "i1"),  # requested since it was made
        ("admitted", "?"),
    ],
    align=True,
)

_LEAST_NEXT_SHARE = 0.03  # keeps a guess that is sure to come, but never next, in a forecast's first columns
_LEAST_SHARE_PER_PAGE = 0.25

# After a URL with this many requests, its own counts and the general cases are trusted alike.
_EVEN_REQUESTS = 4.0
_LEAST_TO_FETCH = 0.1  # a fainter guess would use up the visit's allowance, and hardly ever be fetched


@tight
def _results_of(results: NDArray[np.void], case: np.uint64) -> int:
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
def _trust_in(record: Record) -> float:
    """The share of a case's chance that its results bear out; 0 while it is switched off."""
    kept: float = min(1.0, (record.came + _BENEFIT_OF_DOUBT) / (record.promised + _BENEFIT_OF_DOUBT))
    discredited = record.promised > 2 * _BENEFIT_OF_DOUBT and record.came < _DISCREDITED * record.promised
    return 0.0 if record.off or discredited else kept


@tight
def _admit(visit: Record, record: Record, chance: float, is_step: bool) -> bool:
    """Charge a guess to its visit and its case, if the visit may have another.

    A case that is off goes on guessing in silence, so that it can earn its way back.
    """
    too_many_steps = is_step and visit.steps >= MOST_STEPS
    if visit.unused >= MOST_UNUSED or visit.guesses >= MOST_GUESSES or too_many_steps:
        return False
    visit.unused += 1
    visit.guesses += 1
    visit.steps += is_step
    record.promised, record.came = record.promised * _FADE + chance, record.came * _FADE
    return True


@tight
def _note_requested(visit: Record, record: Record, admitted: bool) -> None:
    """Credit a guess that came true to its visit and its case."""
    visit.unused = max(0, visit.unused - 2)
    if admitted:
        record.came += 1
        record.failures = max(0, record.failures - 1)
        record.off &= record.failures > 0


class OpenGuesses(NamedTuple):
    visits: NDArray[np.void]
    guesses: NDArray[np.void]
    recent: NDArray[np.int32]
    results: NDArray[np.void]  # empty where nothing is fetched, and then no limit applies
    guessed_by: NDArray[np.int16]  # by item: a place in `results`, NOT_GUESSED or FETCH_FAILED


@tight
def _pass_request(state: OpenGuesses, slot: int, item: int, is_page: bool) -> None:
    """Close the guess that has come true and those that are too old; the others grow less likely."""
    visit, guesses, kept = state.visits[slot], state.guesses[slot], 0
    for place in range(visit.open):
        guess = guesses[place]
        guess.pages += is_page
        if guess.item == item and len(state.results):
            _note_requested(visit, state.results[guess.results], guess.admitted)
        if guess.item != item and guess.pages < WINDOW:
            share = min(0.99, max(guess.next_share, _LEAST_SHARE_PER_PAGE * is_page))
            guess.soon *= (1 - share) / (1 - guess.soon * share)
            guess.next_share = guess.later_share
            guesses[kept] = guess
            kept += 1
    visit.open = kept
    state.recent[slot, visit.requests & (RECENT - 1)] = item
    visit.requests += 1


@inner()
def _open(state: OpenGuesses, slot: int, proposal: Record) -> None:
    visit, guesses = state.visits[slot], state.guesses[slot]
    for place in range(min(visit.requests, RECENT)):
        if state.recent[slot, place] == proposal.item:
            return
    at, weakest = 0, 0
    while at < visit.open and guesses[at].item != proposal.item:
        weakest = at if guesses[at].soon < guesses[weakest].soon else weakest
        at += 1
    is_new = at == visit.open
    at = weakest if at == OPEN else at
    guess = guesses[at]
    if at < visit.open and guess.soon >= proposal.soon:
        return
    visit.open = max(visit.open, at + 1)
    guess.item, guess.soon, guess.pages = proposal.item, proposal.soon, 0
    guess.next_share, guess.later_share = proposal.next_share, proposal.later_share
    guess.timely_share = proposal.timely_share
    if is_new or not len(state.results):
        guess.case, guess.admitted = proposal.case, True
    if is_new and len(state.results):
        guess.results = _results_of(state.results, proposal.case)
        guess.admitted = _admit(visit, state.results[guess.results], proposal.soon, proposal.is_step)
        if guess.admitted and state.guessed_by[guess.item] != FETCH_FAILED:
            state.guessed_by[guess.item] = guess.results


@tight
def _put(forecast: Forecast, row: int, guess: Record, soon: float) -> None:
    """Add a guess to a row, which stays in order. Where the row has it, each chance is the higher one."""
    chance, ahead, basis = soon * max(guess.next_share, _LEAST_NEXT_SHARE), soon * guess.timely_share, MADE_UP
    at, last = 0, forecast.item.shape[1] - 1
    while at < last and forecast.item[row, at] != guess.item:
        at += 1
    if forecast.item[row, at] == guess.item:
        basis = MADE_UP if soon > forecast.soon[row, at] else as_int(forecast.basis[row, at])
        chance, soon = max(chance, forecast.next[row, at]), max(soon, forecast.soon[row, at])
        ahead = max(ahead, forecast.ahead[row, at])
    elif forecast.item[row, at] >= 0 and forecast.next[row, at] >= chance:
        return
    while at and (forecast.item[row, at - 1] < 0 or forecast.next[row, at - 1] < chance):
        here, before = (row, at), (row, at - 1)
        forecast.item[here], forecast.basis[here] = forecast.item[before], forecast.basis[before]
        forecast.next[here], forecast.soon[here] = forecast.next[before], forecast.soon[before]
        forecast.ahead[here] = forecast.ahead[before]
        at -= 1
    here = row, at
    forecast.item[here], forecast.basis[here] = guess.item, basis
    forecast.next[here], forecast.soon[here], forecast.ahead[here] = chance, soon, ahead


@tight_kernel
def _follow(
    state: OpenGuesses,
    events: Events,
    is_page: NDArray[np.bool_],
    proposals: NDArray[np.void],
    forecast: Forecast,
) -> None:
    """Take each event and the proposals that follow it, and add the visit's open guesses to its row."""
    taken, guarded = 0, len(state.results) > 0
    for row in range(len(events.item)):
        slot, item = as_int(events.slot[row]), as_int(events.item[row])
        visit = state.visits[slot]
        if events.start[row] != SAME_VISIT:
            visit.requests = visit.open = visit.unused = visit.guesses = visit.steps = 0
        state.guessed_by[item] = NOT_GUESSED
        _pass_request(state, slot, item, is_page[row])
        while taken < len(proposals) and proposals[taken].row == row:
            _open(state, slot, proposals[taken])
            taken += 1
        for place in range(visit.open if forecast.item.shape[1] else 0):
            guess = state.guesses[slot, place]
            soon = guess.soon * (_trust_in(state.results[guess.results]) if guarded else 1.0)
            if guess.admitted and soon >= LEAST_CHANCE and state.guessed_by[guess.item] != FETCH_FAILED:
                _put(forecast, row, guess, soon)


class WithVariables:
    """Adds made-up URLs to the guesses of `blend`. The rarer a URL, the more they count after it.

    With `fetched`, guesses are held to the limits above. Without, they are only to be shown or scored,
    and nothing is learned from their results. The `results` of an earlier predictor may be carried on.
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
        self._exact, self._catalog, self._proposer = exact, catalog, Proposer(counts, catalog)
        self._least = _LEAST_TO_FETCH if fetched else LEAST_CHANCE
        self._state = OpenGuesses(
            np.zeros(1, VISIT),
            np.zeros((1, OPEN), GUESS),
            np.zeros((1, RECENT), np.int32),
            np.zeros(RESULTS * fetched, CASE_RESULTS) if results is None else results,
            np.zeros(0, np.int16),
        )

    def observe(self, events: Events, width: int) -> Forecast:
        forecast = self._exact.observe(events, width)
        if self.has_cases() and len(events.item):
            ngrams, state = self._exact.ngrams, self._state
            is_page, requests = ngrams.traits["is_page"][events.item], ngrams.tallies["requests"][events.item]
            rarity = _EVEN_REQUESTS / (_EVEN_REQUESTS + requests) * (width > 0)
            proposals = self._proposer.propose(events.item, is_page, rarity, self._least)
            slots = int(events.slot.max()) + 1
            self._state = state._replace(
                visits=grown(state.visits, slots),
                guesses=grown(state.guesses, slots),
                recent=grown(state.recent, slots),
                guessed_by=grown(state.guessed_by, len(self._catalog), NOT_GUESSED),
            )
            _follow(self._state, events, is_page, proposals, forecast)
        return forecast

    def learn(self, events: Events, visitors: NDArray[np.uint64], weights: NDArray[np.float64]) -> None:
        """Count cases in events that have been observed, given a hash of each one's visitor."""
        self._proposer.learn(events, visitors, weights, self._exact.ngrams.traits["is_page"])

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
            guessed_by[items] = FETCH_FAILED

    def case_behind(self, item: int) -> int:
        """The key of the case that made an open guess, where there is one visitor."""
        guesses = self._state.guesses[0, : self._state.visits["open"][0]]
        return int(guesses["case"][guesses["item"] == item][0])
