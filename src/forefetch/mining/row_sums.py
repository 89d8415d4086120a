"""A hash table that adds up counts for storing, and lists them in the order of their keys.

It keeps no followers ranked, as a `CountTable` must for predicting, and so counts in half the time.
"""

import numpy as np
from numpy.typing import NDArray

from forefetch.compiled import as_int, read_ahead, tight, tight_kernel
from forefetch.mining.count_table import TOTAL

Keys = NDArray[np.uint64]

_PLACE = np.dtype([("key", "u8"), ("count", "f8")])
_AHEAD = 16  # additions between asking for a piece of memory and using it


class RowSums:
    """Sums counts by context and URL.

    A row's key is its context's key xor its URL's, and 0 marks a free place. `url_keys` are by item id, with
    0 at index TOTAL.
    """

    def __init__(self, url_keys: Keys, expected_rows: int) -> None:
        self._url_keys = url_keys
        self._allocate(2 * expected_rows)

    def __len__(self) -> int:
        return self._rows

    def add_all(self, additions: NDArray[np.void]) -> None:
        """Make these additions; each is an `ADDITION`."""
        self._make_room(2 * len(additions))
        self._rows += _add_all(self._places, self._items, self._url_keys, additions)

    def columns(self) -> tuple[Keys, Keys, NDArray[np.float64]]:
        """The context, URL key and count of each row whose count is above 0."""
        size = self._rows + 1
        contexts, followers, counts = np.empty(size, np.uint64), np.empty(size, np.uint64), np.empty(size)
        rows = _list_rows(self._places, self._items, self._url_keys, contexts, followers, counts)
        return contexts[:rows], followers[:rows], counts[:rows]

    def _allocate(self, size: int) -> None:
        self._places, self._items, self._rows = np.zeros(size + 1, _PLACE), np.empty(size + 1, np.int32), 0

    def _make_room(self, rows: int) -> None:
        if (self._rows + rows) * 10 > len(self._places) * 7:
            places, items = self._places, self._items
            self._allocate((self._rows + rows) * 3)
            self._rows = _rehash(places, items, self._places, self._items)


@tight
def _home(places: NDArray[np.void], key: np.uint64) -> np.uint64:
    """Where the search for a key begins. It goes by the top bits, so the table is nearly sorted."""
    return (key >> np.uint64(32)) * np.uint64(len(places)) >> np.uint64(32)


@tight
def _add(places: NDArray[np.void], items: NDArray[np.int32], key: np.uint64, item: int, count: float) -> int:
    """Add `count` to a key's row. Return 1 if the row is new, else 0."""
    at = _home(places, key)
    while places[at].key != key:
        if places[at].key == 0:
            places[at].key, places[at].count, items[at] = key, count, item
            return 1
        at = at + np.uint64(1) if as_int(at) + 1 < len(places) else np.uint64(0)
    places[at].count += count
    return 0


@tight_kernel
def _add_all(
    places: NDArray[np.void], items: NDArray[np.int32], url_keys: Keys, additions: NDArray[np.void]
) -> int:
    new = 0
    for row in range(len(additions)):
        later = additions[np.uint64(min(row + _AHEAD, len(additions) - 1))]
        read_ahead(places, as_int(_home(places, later.key)))
        read_ahead(places, as_int(_home(places, later.key ^ url_keys[later.id])))
        addition = additions[np.uint64(row)]
        if addition.to_total:
            new += _add(places, items, addition.key, TOTAL, addition.weight)
        if addition.id != TOTAL:
            key = addition.key ^ url_keys[addition.id]
            new += _add(places, items, key, as_int(addition.id), addition.weight)
    return new


@tight_kernel
def _rehash(
    old: NDArray[np.void], old_items: NDArray[np.int32], places: NDArray[np.void], items: NDArray[np.int32]
) -> int:
    rows = 0
    for at in range(len(old)):
        if old[at].key != 0:
            rows += _add(places, items, old[at].key, as_int(old_items[at]), old[at].count)
    return rows


@tight_kernel
def _list_rows(
    places: NDArray[np.void],
    items: NDArray[np.int32],
    url_keys: Keys,
    contexts: Keys,
    followers: Keys,
    counts: NDArray[np.float64],
) -> int:
    rows = 0
    for place in range(len(places)):  # without a branch, as half of the places are free
        contexts[rows], followers[rows], counts[rows] = places[place].key, place, places[place].count
        rows += places[place].count > 0
    for row in range(rows):  # an insertion sort, since few rows are far from their places
        key, place, count, at = contexts[row], followers[row], counts[row], row
        while at and contexts[at - 1] > key:
            contexts[at], followers[at], counts[at] = contexts[at - 1], followers[at - 1], counts[at - 1]
            at -= 1
        contexts[at], followers[at], counts[at] = key, place, count
    for row in range(rows):
        followers[row] = url_keys[items[followers[row]]]
        contexts[row] ^= followers[row]
    return rows
