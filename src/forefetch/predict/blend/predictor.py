"""`blend`: calibrated chances for the next request and for the near future."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from forefetch.compiled import tight_kernel
from forefetch.mining.counter import NgramCounts
from forefetch.mining.events import Events, Forecast
from forefetch.mining.trends import Trends
from forefetch.predict.blend.candidates import strongest_context
from forefetch.predict.blend.features import SHORTLIST
from forefetch.predict.blend.reader import CHUNK, FeatureReader
from forefetch.predict.blend.reranker import Chances, Reranker, one_thread

_BLENDED = 1  # the basis of every guess; `explain` tells more
_WORTH_A_THREAD = 8192  # events


class Blend:
    """The predictor: a `FeatureReader` finds the candidates, and a `Reranker` gives their chances."""

    def __init__(self, ngrams: NgramCounts, trends: Trends, reranker: Reranker) -> None:
        self.ngrams = ngrams
        self._reader, self._reranker = FeatureReader(ngrams, trends), reranker

    def observe(self, events: Events, width: int) -> Forecast:
        forecast = Forecast.empty(len(events.item), width)
        if width == 0:
            self._reader.follow(events)
            return forecast
        with one_thread():
            if len(events.item) < _WORTH_A_THREAD:
                self._forecast(self._reader, events, np.arange(len(events.item)), forecast)
                return forecast
            # Visitors do not affect each other, so a second core takes half of them.
            odd, second = events.slot % 2 == 1, self._reader.twin(events)
            with ThreadPoolExecutor(1) as beside:
                job = beside.submit(self._forecast, second, events.rows(odd), np.flatnonzero(odd), forecast)
                self._forecast(self._reader, events.rows(~odd), np.flatnonzero(~odd), forecast)
                job.result()
        return forecast

    def _forecast(
        self, reader: FeatureReader, events: Events, rows: NDArray[np.int64], forecast: Forecast
    ) -> None:
        reranker, wide = self._reranker, forecast.item.shape[1] > SHORTLIST
        for first in range(0, len(rows), CHUNK):
            chunk = slice(first, first + CHUNK)
            short, long = reader.read(events.rows(chunk), wide)
            guesses = reranker.widened(short, long) if wide else (short.item, reranker.short.chances(short))
            _write_in_order(*guesses, forecast, rows[chunk])

    def explain(self, item: int) -> tuple[int, float, float]:
        """For a guess made after the latest event: its kind of context, its count there, and the total."""
        return strongest_context(self._reader.pool, item)


@tight_kernel
def _write_in_order(
    items: NDArray[np.int32], chances: Chances, forecast: Forecast, rows: NDArray[np.int64]
) -> None:
    for row in range(len(items)):
        for place in range(items.shape[1]):
            chance, column = chances.next[row, place], 0
            for rival in range(items.shape[1]):
                other = chances.next[row, rival]
                column += (other > chance) | ((other == chance) & (rival < place))
            if column < forecast.item.shape[1] and items[row, place] >= 0:
                at, soon = (rows[row], column), chances.soon[row, place]
                forecast.item[at], forecast.basis[at] = items[row, place], _BLENDED
                forecast.next[at], forecast.soon[at] = chance, soon
                forecast.ahead[at] = soon * chances.timely[row, place]
