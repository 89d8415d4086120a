"""Reading only the lines that a model has not counted."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

import polars as pl
from xxhash import xxh3_64_intdigest

from forefetch.logs.file_reader import FileReader
from forefetch.logs.io.sources import LogFile
from forefetch.logs.options import ReadOptions
from forefetch.logs.parsing.refusals import DamagedLogError
from forefetch.predict.history import BOOKMARKS

_FRAME_BEGINNING = 500  # rows


class Bookmark(NamedTuple):
    """A row of `BOOKMARKS`."""

    length: int = 0
    digest: int = 0
    index: int = 0  # type: ignore[assignment]
    offset: int = 0
    until: datetime | None = None
    size: int | None = None
    format: str = ""


class Bookmarks:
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
        return max(matches, key=lambda mark: mark.length, default=Bookmark())

    def move(self, beginning: bytes, mark: Bookmark) -> None:
        index = xxh3_64_intdigest(beginning[: 2 ** (len(beginning).bit_length() - 1)])
        mark = mark._replace(length=len(beginning), digest=xxh3_64_intdigest(beginning), index=index)
        self._by_index[index].insert(0, mark)
        self._moved.append(mark)

    def moved(self) -> pl.DataFrame:
        """The bookmarks that were set since this was made, the latest last."""
        return pl.DataFrame(self._moved, BOOKMARKS, orient="row")

    def reader(self, file: LogFile, options: ReadOptions) -> FileReader:
        return _ResumingReader(file, options, self)

    def unread(self, table: pl.DataFrame) -> pl.DataFrame:
        """The same for a table in memory, which is then taken as read."""
        if table.is_empty():
            return table
        beginning = table.head(_FRAME_BEGINNING).write_csv(include_header=False).encode()
        offset = self.find(beginning).offset
        self.resumed = offset > 0
        self.move(beginning, Bookmark(offset=max(offset, table.height), format="table"))
        return table.slice(offset)


class _ResumingReader(FileReader):
    def __init__(self, file: LogFile, options: ReadOptions, bookmarks: Bookmarks) -> None:
        super().__init__(file, options)
        self._bookmarks, self._beginning, self._mark = bookmarks, b"", Bookmark()

    def resume(self, first_bytes: bytes) -> bool:
        self._beginning = first_bytes
        mark = self._mark = self._bookmarks.find(first_bytes)
        self._start = self.offset = mark.offset
        self._bookmarks.resumed = mark.offset > 0
        if mark.format:
            self.account.files[self._name] = mark.format
        if mark.until:
            self._options = replace(self._options, since=max(mark.until, self._options.since or mark.until))
        return not (mark.size and mark.size == self._file.size)

    def __iter__(self) -> Iterator[pl.DataFrame]:
        try:
            yield from super().__iter__()
        except DamagedLogError:
            if self.offset > self._mark.offset and not self._options.until:  # so far, it has been counted
                self._bookmarks.move(self._beginning, self._mark._replace(offset=self.offset, size=None))
            raise
        mark, until = self._mark._replace(format=self.account.files[self._name]), self._options.until
        if until:  # the lines that it left out are still to be read
            mark = mark._replace(until=max(until, mark.until or until), size=None)
        else:
            mark = mark._replace(offset=self.offset, until=None, size=self._file.size)
        self._bookmarks.move(self._beginning, mark)
