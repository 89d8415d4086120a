"""Adding up the rows of counts that a model stores: a context's key, a URL's key and a count.

Both keys are hashes, so one xor the other is a key for the row. Stored rows are in the order of that key.
"""

import threading
from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forefetch.compiled import as_int, read_ahead, tight, tight_kernel
from forefetch.mining.count_table import TOTAL

Keys = NDArray[np.uint64]
Columns = tuple[Keys, Keys, NDArray[np.float64]]

# Where `next` is 0, the row counts the context itself, which keeps shares right after pruning.
SCHEMA = pl.Schema({"context": pl.UInt64, "next": pl.UInt64, "count": pl.Float64})

_PLACE = np.dtype([("key", "u8"), ("count", "f8"), ("item", "i4")])  # key 0 marks a free place
_AHEAD = 24  # additions between asking for a piece of memory and using it
# A thread's next table takes the memory of its last. Fresh pages cost as much time as all the additions.
_SPARE, _MOST_SPARE_BYTES = threading.local(), 1 << 26


class RowSums:
    """A hash table that sums counts. Unlike a `CountTable` it ranks nothing, and so takes half the time.

    `url_keys` are by item id, with 0 at index TOTAL.
    """

    def __init__(self, url_keys: Keys, expected_rows: int) -> None:
        self._url_keys, self._rows, size = url_keys, 0, 2 * expected_rows + 1
        self._memory = vars(_SPARE).pop("memory", np.zeros(0, _PLACE))
        if len(self._memory) < size * 0.8:
            self._memory = np.empty(size, _PLACE)
        self._places = self._memory[:size]
        self._places.view(np.uint8).fill(0)

    def __len__(self) -> int:
        return self._rows

    def add_all(self, additions: NDArray[np.void]) -> None:
        """Make these additions; each is an `ADDITION`."""
        if (most := self._rows + 2 * len(additions)) * 10 > len(self._places) * 7:
            old = self._places
            self._places = self._memory = np.zeros(3 * most, _PLACE)
            _rehash(old, self._places)
        self._rows += _add_all(self._places, self._url_keys, additions)

    def finish(self) -> pl.DataFrame:
        """The rows whose count is above 0, in order. The table must not be used after this."""
        columns = _empty_columns(self._rows + 1)
        rows = _list_rows(self._places, self._url_keys, *columns)
        if self._memory.nbytes <= _MOST_SPARE_BYTES:
            _SPARE.memory = self._memory
        return pl.DataFrame([column[:rows] for column in columns], SCHEMA, orient="col")


def pair_keys(frame: pl.DataFrame) -> Keys:
    """The key of each row."""
    keys: Keys = frame["context"].to_numpy() ^ frame["next"].to_numpy()
    return keys


def in_key_order(frame: pl.DataFrame) -> pl.DataFrame:
    """The rows in the order of their keys, which they often have already."""
    for start in range(0, frame.height, 1 << 15):  # in pieces that fit the processor's cache
        keys = pair_keys(frame.slice(start, (1 << 15) + 1))
        if (keys[1:] < keys[:-1]).any():
            return frame[np.argsort(pair_keys(frame))]
    return frame


def summed(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """Several tables as one, with the counts of equal rows added. No table may hold a row twice."""
    filled = [frame for frame in frames if frame.height] or frames[:1]
    if len(filled) == 1:
        return filled[0]
    runs = [_read_only(column.to_numpy() for column in in_key_order(frame)) for frame in filled]
    while len(runs) > 1:  # a merge sort
        first, second, *runs = runs
        out = _empty_columns(len(first[0]) + len(second[0]))
        one, other, row = _merge(first, second, out)
        rows = row + len(first[0]) - one + len(second[0]) - other
        for column, left, right in zip(out, first, second, strict=True):
            column[row:rows] = np.append(left[one:], right[other:])
        runs.append(_read_only(column[:rows] for column in out))
    return pl.DataFrame(runs[0], SCHEMA, orient="col")


def _empty_columns(rows: int) -> Columns:
    return np.empty(rows, np.uint64), np.empty(rows, np.uint64), np.empty(rows)


def _read_only(columns: Iterable[NDArray[Any]]) -> Columns:
    """Polars gives arrays that may or may not be writable, and Numba would compile for each mix."""
    context, follower, count = columns
    context.flags.writeable = follower.flags.writeable = count.flags.writeable = False
    return context, follower, count


@tight
def _home(places: NDArray[np.void], key: np.uint64) -> np.uint64:
    """Where the search for a key begins. It goes by the top bits, so the table is nearly sorted."""
    return (key >> np.uint64(32)) * np.uint64(len(places)) >> np.uint64(32)


@tight
def _add(places: NDArray[np.void], key: np.uint64, item: int, count: float) -> int:
    """Add `count` to a key's row. Return 1 if the row is new, else 0."""
    at = _home(places, key)
    while places[at].key != key:
        if places[at].key == 0:
            places[at].key, places[at].count, places[at].item = key, count, item
            return 1
        at = at + np.uint64(1) if as_int(at) + 1 < len(places) else np.uint64(0)
    places[at].count += count
    return 0


@tight_kernel
def _add_all(places: NDArray[np.void], url_keys: Keys, additions: NDArray[np.void]) -> int:
    new = 0
    for row in range(len(additions)):
        later = additions[np.uint64(min(row + _AHEAD, len(additions) - 1))]
        read_ahead(places, as_int(_home(places, later.key)))
        read_ahead(places, as_int(_home(places, later.key ^ url_keys[later.id])))
        addition = additions[np.uint64(row)]
        if addition.to_total:
            new += _add(places, addition.key, TOTAL, addition.weight)
        if addition.id != TOTAL:
            new += _add(places, addition.key ^ url_keys[addition.id], as_int(addition.id), addition.weight)
    return new


@tight_kernel
def _rehash(old: NDArray[np.void], places: NDArray[np.void]) -> None:
    for at in range(len(old)):
        if old[at].key != 0:
            _add(places, old[at].key, as_int(old[at].item), old[at].count)


@tight_kernel
def _list_rows(
    places: NDArray[np.void], url_keys: Keys, contexts: Keys, followers: Keys, counts: NDArray[np.float64]
) -> int:
    rows = 0
    for at in range(len(places)):  # without a branch, as half of the places are free
        place = places[at]
        contexts[rows], followers[rows], counts[rows] = place.key, url_keys[place.item], place.count
        rows += place.count > 0
    for row in range(rows):  # an insertion sort, since few rows are far from their places
        key, follower, count, at = contexts[row], followers[row], counts[row], row
        while at and contexts[at - 1] > key:
            contexts[at], followers[at], counts[at] = contexts[at - 1], followers[at - 1], counts[at - 1]
            at -= 1
        contexts[at], followers[at], counts[at] = key, follower, count
    for row in range(rows):
        contexts[row] ^= followers[row]
    return rows


@tight_kernel
def _merge(first: Columns, second: Columns, out: Columns) -> tuple[int, int, int]:
    """Merge two tables that are in order, until one ends. Returns how far it came in them and in `out`."""
    (context, follower, count), (other_context, other_follower, other_count) = first, second
    one = other = row = np.uint64(0)
    while as_int(one) < len(count) and as_int(other) < len(other_count):
        key, other_key = context[one] ^ follower[one], other_context[other] ^ other_follower[other]
        # Arithmetic in the place of branches, which the processor would guess wrong half of the time.
        takes, takes_other = np.uint64(key <= other_key), np.uint64(other_key <= key)
        out[0][row] = merged = context[one] * takes | other_context[other] * takes_other
        out[1][row] = merged ^ min(key, other_key)
        out[2][row] = count[one] * takes + other_count[other] * takes_other
        one, other, row = one + takes, other + takes_other, row + np.uint64(1)
    return as_int(one), as_int(other), as_int(row)
