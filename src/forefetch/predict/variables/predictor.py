"""`blend` with cases with variables: it also guesses URLs that nobody has requested yet."""

import numpy as np
from numpy.typing import NDArray

from forefetch.arrays import grown
from forefetch.mining.events import Events
from forefetch.mining.forecast import Forecast
from forefetch.mining.variable_cases.counter import VariableCounter
from forefetch.mining.variable_cases.proposals import PROPOSAL, propose
from forefetch.predict.blend.predictor import Blend
from forefetch.predict.variables.catalog import UrlCatalog
from forefetch.predict.variables.guard import CASE_RESULTS, RESULTS, note_failures
from forefetch.predict.variables.open_guesses import (
    FETCH_FAILED,
    GUESS,
    LEAST_CHANCE,
    NOT_GUESSED,
    OPEN,
    RECENT,
    VISIT,
    OpenGuesses,
    follow,
)

# After a URL with this many requests, its own counts and the general cases are trusted alike.
_EVEN_REQUESTS = 4.0
_LEAST_TO_FETCH = 0.1  # a fainter guess would use up the visit's allowance, and hardly ever be fetched


class WithVariables:
    """Adds made-up URLs to the guesses of `blend`. The rarer a URL, the more they count after it.

    With `fetched`, guesses are held to the limits in `guard`. Without, they are only to be shown or scored,
    and nothing is learned from their results.
    """

    def __init__(self, exact: Blend, counter: VariableCounter, catalog: UrlCatalog, *, fetched: bool) -> None:
        self._exact, self._counter, self._catalog = exact, counter, catalog
        self._least, self._following = _LEAST_TO_FETCH if fetched else LEAST_CHANCE, False
        self._state = OpenGuesses(
            np.zeros(1, VISIT),
            np.zeros((1, OPEN), GUESS),
            np.zeros((1, RECENT), np.int32),
            np.zeros(RESULTS * fetched, CASE_RESULTS),
            np.zeros(0, np.int16),
        )

    def observe(self, events: Events, width: int) -> Forecast:
        forecast = self._exact.observe(events, width)
        self._following |= self.has_cases()
        if self._following and len(events.item):
            proposals = self._proposals(events.item) if width else np.zeros(0, PROPOSAL)
            self._make_room(events, proposals)
            is_page = self._counter.urls.records["is_page"][events.item]
            follow(self._state, events, is_page, proposals, forecast)
        return forecast

    def has_cases(self) -> bool:
        return bool(self._counter.table.general)

    def note_failed_fetches(self, items: NDArray[np.int32]) -> None:
        """The origin did not serve these. None is guessed again, and several switch their case off."""
        guessed_by = self._state.guessed_by
        items = np.unique(items[(items >= 0) & (items < len(guessed_by))])
        if len(items := items[guessed_by[items] >= 0]):
            note_failures(self._state.results, guessed_by[items])
            guessed_by[items] = FETCH_FAILED

    def forget(self, items: NDArray[np.int32]) -> None:
        """These ids have stopped meaning their URLs."""
        state = self._state
        state.guessed_by[items[items < len(state.guessed_by)]] = NOT_GUESSED
        state.visits["open"][np.isin(state.guesses["item"], items).any(axis=1)] = 0
        state.recent[np.isin(state.recent, items)] = -1

    def case_behind(self, item: int) -> int:
        """The key of the case that made an open guess, where there is one visitor."""
        guesses = self._state.guesses[0, : self._state.visits["open"][0]]
        return int(guesses["case"][guesses["item"] == item][0])

    def _proposals(self, items: NDArray[np.int32]) -> NDArray[np.void]:
        """The made-up URLs that may follow each of these requests, in the order of the requests."""
        rarity = _EVEN_REQUESTS / (_EVEN_REQUESTS + self._exact.ngrams.tallies["requests"][items])
        proposals, urls = propose(self._counter, items, rarity, self._least)
        if len(urls):
            proposals["item"] = self._catalog.intern_made_up(urls)
        return proposals

    def _make_room(self, events: Events, proposals: NDArray[np.void]) -> None:
        state, slots = self._state, int(events.slot.max()) + 1
        items = int(max(events.item.max(), proposals["item"].max(initial=0))) + 1
        self._state = state._replace(
            visits=grown(state.visits, slots),
            guesses=grown(state.guesses, slots),
            recent=grown(state.recent, slots),
            guessed_by=grown(state.guessed_by, items, NOT_GUESSED),
        )
