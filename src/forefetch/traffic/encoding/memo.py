"""Remembering what a costly function of texts has said about each of them."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

Readings = np.recarray[Any, Any]

_CAPACITY = 300_000
_AT_ONCE = 25_000  # reading makes a dozen copies of each text


class Memo:
    """A record for each of many hashes. Past its capacity, it starts afresh. Threads may share it."""

    def __init__(self, capacity: int) -> None:
        self._capacity, self._lock = capacity, threading.Lock()
        self.clear()

    def clear(self) -> None:
        # Sorted hashes take a fifteenth of a dict's room. The one that they start with bounds each search.
        self._hashes = np.array([np.iinfo(np.int64).max])
        self._records: Any = None

    def get(self, hashes: NDArray[np.int64], read: Callable[[NDArray[np.int64]], Any]) -> Any:
        """The record of each hash. `read` makes the new ones, given the first row of each, in order."""
        distinct, first, inverse = np.unique(hashes, return_index=True, return_inverse=True)
        with self._lock:
            if len(self._hashes) > self._capacity:
                self.clear()
            places = self._hashes.searchsorted(distinct)
            if (new := self._hashes[places] != distinct).any() or self._records is None:
                rows = np.sort(first[new])
                self._add(places[new], distinct[new], read(rows).take(rows.searchsorted(first[new])))
                places = self._hashes.searchsorted(distinct)
            return self._records.take(places[inverse])

    def _add(self, places: NDArray[np.int64], hashes: NDArray[np.int64], records: Any) -> None:
        whole = f"V{records.itemsize}"  # NumPy would copy records field by field
        old = np.zeros(1, whole) if self._records is None else self._records.view(whole)
        self._records = np.insert(old, places, records.view(whole)).view(records.dtype)
        self._hashes = np.insert(self._hashes, places, hashes)


class TextMemo(Memo):
    """Wraps `read`, which gives a row of numbers for each text, so that it sees each text only once."""

    def __init__(self, read: Callable[[pl.Series], pl.DataFrame]) -> None:
        super().__init__(_CAPACITY)
        self._read = read
        self._seed = int(np.random.default_rng().integers(2**63))  # so that nobody can aim for a collision

    def __call__(self, texts: pl.Series) -> Readings:
        """A record for each text, with the columns of `read` as its attributes."""
        texts = texts.cast(pl.String).fill_null("")

        def read(rows: NDArray[np.int64]) -> Any:
            parts = np.array_split(rows, len(rows) // _AT_ONCE + 1)
            return pl.concat(self._read(texts.gather(part)) for part in parts).to_numpy(structured=True)

        found: Readings = self.get(texts.hash(self._seed).to_numpy().view(np.int64), read).view(np.recarray)
        return found
