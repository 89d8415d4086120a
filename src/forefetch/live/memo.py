"""Running a Polars rule once for each distinct value of live traffic."""

from collections.abc import Callable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forefetch.live.batch import Texts, text_frame


class RuleMemo:
    """Remembers the results of `rule`, which takes a frame of texts and gives a column for each field.

    A Polars call costs as much as a thousand look-ups, so most batches should need none. Past
    `capacity` values, it starts afresh.
    """

    def __init__(
        self, fields: np.dtype[np.void], rule: Callable[[pl.DataFrame], pl.DataFrame], capacity: int
    ) -> None:
        self._fields, self._rule, self._capacity = fields, rule, capacity
        self.clear()

    def clear(self) -> None:
        # Sorted hashes take a fifteenth of a dict's room. The one that they start with bounds each search.
        self._hashes, self._results = np.array([np.iinfo(np.int64).max]), np.zeros(1, self._fields)

    def __call__(self, **columns: Texts) -> NDArray[np.void]:
        """One record for each row of the columns."""
        if len(self._hashes) > self._capacity:
            self.clear()
        hashes = np.fromiter(map(hash, zip(*columns.values(), strict=True)), np.int64)
        places = self._hashes.searchsorted(hashes)
        if len(unknown := np.flatnonzero(self._hashes[places] != hashes)):
            firsts = unknown[np.unique(hashes[unknown], return_index=True)[1]]
            results = self._apply_rule(columns, firsts)
            self._hashes = np.insert(self._hashes, places[firsts], hashes[firsts])
            whole = f"V{self._fields.itemsize}"  # NumPy would copy records field by field
            merged = np.insert(self._results.view(whole), places[firsts], results.view(whole))
            self._results, places = merged.view(self._fields), self._hashes.searchsorted(hashes)
        return self._results.take(places)

    def _apply_rule(self, columns: dict[str, Texts], rows: NDArray[np.int64]) -> NDArray[np.void]:
        """The rule sees the rows in their order of arrival, so that any ids it hands out are repeatable."""
        order, results = np.argsort(rows), np.zeros(len(rows), self._fields)
        arrived = rows[order].tolist()
        texts = text_frame(**{name: [values[row] for row in arrived] for name, values in columns.items()})
        for field in self._rule(texts):
            results[field.name][order] = field.to_numpy()
        return results
