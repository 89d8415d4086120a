"""How far each log has been read, so that an update skips those bytes."""

from collections import defaultdict
from datetime import datetime
from typing import NamedTuple

import polars as pl
from xxhash import xxh3_64_intdigest

from forefetch.logs.table import SCHEMA

_INTEGERS = {"length": pl.Int64(), "digest": pl.UInt64(), "index": pl.UInt64(), "offset": pl.Int64()}
BOOKMARKS = pl.Schema({**_INTEGERS, "until": SCHEMA["time"], "size": pl.Int64(), "format": pl.String()})
_FRAME_BEGINNING = 500  # rows


class Bookmark(NamedTuple):
    """A log is known by how its content begins, since rotation changes its name and compression its bytes."""

    length: int = 0  # of the beginning
    digest: int = 0  # of the beginning
    index: int = 0  # type: ignore[assignment]  # the digest of its first 2**n bytes, to find it by
    offset: int = 0  # all lines before this have been read
    until: datetime | None = None  # and so have later ones that are older than this
    size: int | None = None  # as stored, if it was read to its end
    format: str = ""


class Bookmarks:
    """Finds and moves the bookmarks in a frame of `BOOKMARKS`."""

    def __init__(self, frame: pl.DataFrame) -> None:
        self._by_index: dict[int, list[Bookmark]] = defaultdict(list)
        for mark in map(Bookmark._make, frame.iter_rows()):
            self._by_index[mark.index].append(mark)
        self._moved: list[Bookmark] = []
        self.resumed = False  # the latest log is being read on from its bookmark

    def find(self, beginning: bytes) -> Bookmark:
        """The bookmark of the log that begins so, even if it was shorter then; else one at its start."""
        matches = (
            mark
            for power in range(len(beginning).bit_length())
            for mark in self._by_index.get(xxh3_64_intdigest(beginning[: 2**power]), ())
            if xxh3_64_intdigest(beginning[: mark.length]) == mark.digest
        )
        mark = max(matches, key=lambda mark: mark.length, default=Bookmark())
        self.resumed = mark.offset > 0
        return mark

    def move(self, beginning: bytes, mark: Bookmark) -> None:
        index = xxh3_64_intdigest(beginning[: 2 ** (len(beginning).bit_length() - 1)])
        mark = mark._replace(length=len(beginning), digest=xxh3_64_intdigest(beginning), index=index)
        self._by_index[index].insert(0, mark)
        self._moved.append(mark)

    def moved(self) -> pl.DataFrame:
        """The bookmarks that were set since this was made, the latest last."""
        return pl.DataFrame(self._moved, BOOKMARKS, orient="row")

    def unread(self, table: pl.DataFrame) -> pl.DataFrame:
        """The rows of a table in memory that come after its bookmark, which then moves to the end."""
        if table.is_empty():
            return table
        beginning = table.head(_FRAME_BEGINNING).write_csv(include_header=False).encode()
        offset = self.find(beginning).offset
        self.move(beginning, Bookmark(offset=max(offset, table.height), format="table"))
        return table.slice(offset)
