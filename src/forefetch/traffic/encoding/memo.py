"""Remembering what a costly function of texts has said about each of them."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

Readings = np.recarray[Any, Any]

_CAPACITY = 300_000
_AT_ONCE = 25_000  # reading makes a dozen copies of each text


class TextMemo:
    """Wraps `read`, which gives a row of numbers for each text, so that it sees each text only once.

    Past its capacity, it starts afresh. Threads may share it.
    """

    def __init__(self, read: Callable[[pl.Series], pl.DataFrame]) -> None:
        self._read, self._lock = read, threading.Lock()
        self._hashes = np.zeros(0, np.uint64)  # sorted
        self._results: Any = None
        self._seed = int(np.random.default_rng().integers(2**63))  # so that nobody can aim for a collision

    def __call__(self, texts: pl.Series) -> Readings:
        """A record for each text, with the columns of `read` as its attributes."""
        texts = texts.cast(pl.String).fill_null("")
        hashes, first, inverse = np.unique(texts.hash(self._seed).to_numpy(), True, True)
        with self._lock:
            if len(self._hashes) > _CAPACITY:
                self._hashes, self._results = self._hashes[:0], None
            places = self._hashes.searchsorted(hashes)
            new = places == self._hashes.searchsorted(hashes, "right")
            if new.any() or self._results is None:
                self._add(texts.gather(first[new]), hashes[new], places[new])
            found: Readings = self._results.take(self._hashes.searchsorted(hashes)[inverse])
        return found

    def _add(self, texts: pl.Series, hashes: Any, places: Any) -> None:
        slices = (texts[start : start + _AT_ONCE] for start in range(0, max(len(texts), 1), _AT_ONCE))
        results = pl.concat(map(self._read, slices)).to_numpy(structured=True).view(np.recarray)
        self._results = results if self._results is None else np.insert(self._results, places, results)
        self._hashes = np.insert(self._hashes, places, hashes)
