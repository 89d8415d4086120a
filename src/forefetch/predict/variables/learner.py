"""Counting cases with variables in the events that a running predictor sees."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forefetch.mining.events import SAME_VISIT, Events
from forefetch.mining.variable_cases.counter import REMEMBERED, count_cases
from forefetch.mining.variable_cases.counts import VariableCounts
from forefetch.mining.variable_cases.cutting import cut_urls
from forefetch.predict.variables.catalog import UrlCatalog
from forefetch.traffic.visits import IDLE_SECONDS

_GROWTH = 1.125  # the cases in use are renewed whenever the events seen have grown by this factor
_MOST_EVENTS = 20_000  # that wait to be added to the counts for good
_MOST_CONTEXT = 200_000  # events that are counted, and kept for what may still follow them
_MOST_ROWS = 50_000  # of what is learned, unless the first counts have more


class CaseLearner:
    def __init__(self, counts: VariableCounts, catalog: UrlCatalog) -> None:
        self._counts, self._catalog, self._most_rows = counts, catalog, max(counts.frame.height, _MOST_ROWS)
        self._new: list[NDArray[Any]] = []  # the columns of the events that `_counts` lacks
        self._context = pl.DataFrame()  # the latest counted events of each open visit
        self._seen, self._counted = 0, -1  # so the first call counts, and compiles, even with no events

    def learn(
        self,
        events: Events,
        visitors: NDArray[np.uint64],
        weights: NDArray[np.float64],
        is_page: NDArray[np.bool_],
    ) -> VariableCounts | None:
        """Take further events, as `count_cases` does; `is_page` is by item.

        Counting is done in rounds. If these events end one, this gives all the counts.
        """
        columns: list[Any] = [*events, visitors, weights]
        if not self._new:
            self._new = [column[:0] for column in columns]
            self._context = self._uncounted()
        self._new = [np.concatenate(parts) for parts in zip(self._new, columns, strict=True)]
        self._seen, is_full = self._seen + len(weights), len(self._new[0]) >= _MOST_EVENTS
        if self._seen <= self._counted * _GROWTH and not is_full:
            return None
        counts, self._counted = self.counts(is_page), self._seen
        if is_full:
            self._context = _context_of(pl.concat([self._context, self._uncounted()]), is_page)
            self._counts, self._new = counts.pruned(self._most_rows), [column[:0] for column in self._new]
        return counts

    def counts(self, is_page: NDArray[np.bool_]) -> VariableCounts:
        """The first counts, with those of all the events that `learn` has taken."""
        new = self._uncounted()
        rows = pl.concat([self._context.join(new, on="slot", how="semi", maintain_order="left"), new])
        *columns, visitors, weights = (column.to_numpy(writable=True) for column in rows)
        events = Events._make(columns)
        items, numbers = np.unique(events.item, return_inverse=True)
        cut = cut_urls(self._catalog.urls_of(items), is_page[items])
        learned = count_cases(cut, events._replace(item=numbers.astype(np.int32)), visitors, weights)
        return VariableCounts.merge([self._counts, VariableCounts(learned)])

    def _uncounted(self) -> pl.DataFrame:
        return pl.DataFrame(self._new, [*Events._fields, "visitor", "weight"], orient="col")


def _context_of(events: pl.DataFrame, is_page: NDArray[np.bool_]) -> pl.DataFrame:
    """The events that a later one may still be compared with, at weight 0: each open visit's latest."""
    starts, time = (pl.col("start") != SAME_VISIT).cum_sum(), pl.col("time")
    is_open = ((starts == starts.max()).over("slot")) & (time.max().over("slot") >= time.max() - IDLE_SECONDS)
    pages = is_page[events["item"].to_numpy()]
    later = pl.int_range(pl.len()).reverse().over("slot", pl.Series("page", pages))
    return events.filter(is_open, later < REMEMBERED).tail(_MOST_CONTEXT).with_columns(weight=0.0)
