"""Finding the requests that two files of one reading share, as after a copy or a rotation that overlaps."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import NamedTuple, cast

import polars as pl

from forefetch.logs.table import SCHEMA


class FirstRequest(NamedTuple):
    time: datetime
    digest: int


def first_requests(rows: pl.DataFrame) -> list[FirstRequest]:
    """What `Overlaps` needs to know of these rows, each the first of a file."""
    return list(map(FirstRequest, rows["time"].to_list(), _digests(rows).to_list()))


class Overlaps:
    """Searches each file, oldest first, for the `firsts` of the files that are still to come.

    From such a request on it keeps a trail of four bytes a request, which the later file must repeat in
    order. Requests that are merely equal, within a file or across servers, all count.
    """

    def __init__(self, firsts: list[FirstRequest]) -> None:
        self._firsts, self._times = firsts, [first.time for first in firsts]
        self._trails: dict[int, list[list[pl.Series]]] = defaultdict(list)  # by later file, from each earlier

    def repeats(self, file: int, batches: Iterable[pl.DataFrame]) -> Iterator[tuple[pl.DataFrame, int]]:
        """Each batch of the file at this position, and how many of its leading rows were read before."""
        trails, expected = self._trails.pop(file, []), pl.Series(dtype=pl.UInt32)
        growing: dict[int, list[pl.Series]] = {}
        for rows in batches:
            later = [other for other in self._starting_during(rows, file + 1) if other not in growing]
            if not (later or trails or growing or len(expected)):
                yield rows, 0
                continue
            digests = _digests(rows)
            for trail in growing.values():
                trail.append(digests)
            present = set(digests.to_list()) if len(later) > 2 else None  # a CDN's edges cover the same times
            for other in later:
                first = self._firsts[other].digest
                if (present is None or first in present) and (start := digests.index_of(first)) is not None:
                    growing[other] = [digests.slice(start)]
                    self._trails[other].append(growing[other])
            if trails:
                expected, trails = (
                    max((_continuation(pl.concat(one), digests) for one in trails), key=len),
                    [],
                )
                if self._could_be_chance(file, rows.head(len(expected))):
                    expected = expected.clear()
            agreed = _agreement(expected, digests)
            expected = expected.slice(agreed, None if agreed == rows.height else 0)
            yield rows, agreed

    def _starting_during(self, rows: pl.DataFrame, start: int) -> range:
        """The positions, from `start` on, of the files that begin in the time of these rows."""
        if start >= len(self._times) or not (times := rows["time"]).count():
            return range(0)
        low, high = cast("tuple[datetime, datetime]", (times.min(), times.max()))
        return range(bisect_left(self._times, low, start), bisect_right(self._times, high))

    def _could_be_chance(self, file: int, shared: pl.DataFrame) -> bool:
        """Whether the shared lines may be no overlap, but a client repeating itself across a rotation."""
        is_copy = self._firsts[file] in self._firsts[bisect_left(self._times, self._times[file]) : file]
        return not is_copy and shared["time"].n_unique() == 1 and shared.n_unique(["client", "url"]) < 3


def _digests(rows: pl.DataFrame) -> pl.Series:
    return rows[SCHEMA.names()].hash_rows().cast(pl.UInt32, wrap_numerical=True)


def _continuation(trail: pl.Series, start: pl.Series) -> pl.Series:
    """The trail from the first place where `start` follows it until either ends."""
    runs = map(trail.slice, (trail == start[0]).arg_true().head(100))
    return next((run for run in runs if _agreement(run, start) == min(len(run), len(start))), trail.clear())


def _agreement(one: pl.Series, other: pl.Series) -> int:
    """The length of their common beginning."""
    length = min(len(one), len(other))
    differences = (one.head(length) != other.head(length)).arg_true()
    return differences[0] if len(differences) else length
