"""Reading one log file as batches of the request table."""

import itertools
from collections.abc import Generator, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl

from forefetch.errors import DamagedLogError
from forefetch.logs.filters import SiteChooser, drop, filtered
from forefetch.logs.formats import parquet
from forefetch.logs.formats.w3c import DIRECTIVE
from forefetch.logs.io import chunks
from forefetch.logs.io.background import ahead
from forefetch.logs.io.bookmarks import Bookmark, Bookmarks
from forefetch.logs.io.chunks import is_json_document, one_record_a_line
from forefetch.logs.io.overlaps import Overlaps
from forefetch.logs.io.sources import LogFile, OpenLog, check_container, is_remote, open_log
from forefetch.logs.options import ReadOptions
from forefetch.logs.parsing.detection import Layout
from forefetch.logs.parsing.diagnosis import diagnose
from forefetch.logs.parsing.field_typer import FieldTyper
from forefetch.logs.parsing.frames import LINE, NUMBER
from forefetch.logs.parsing.parser import NO_ROWS, LogParser, usable_rows
from forefetch.logs.table import SCHEMA, ParsedLog, Skip

_START_BYTES, _MOST_WHOLE_BYTES = 2**16, 2**22
_GIVE_UP_AFTER = 64 * 2**20  # bytes without one request


class FileReader:
    """Reads one file's requests in batches of bounded size; with `bookmarks`, only those not read before.

    Offsets count decompressed bytes after any leading hole, or the rows of a Parquet file. A last line with
    no line end is behind the offset only if it gave a request.
    """

    def __init__(
        self,
        file: LogFile,
        options: ReadOptions,
        layout: Layout | None = None,
        bookmarks: Bookmarks | None = None,
    ) -> None:
        self.file, self.name, self.account = file, str(file), ParsedLog()
        self.position = 0  # in the file as stored, for showing progress
        self.layout = layout  # once known; giving it saves detecting it
        self.parsed: pl.DataFrame | None = None  # its rows, if it was parsed with other files
        self._options, self._bookmarks, self._mark = options, bookmarks, Bookmark()
        self._beginning = b""  # as the file has it
        self._first_lines = b""  # as they are parsed
        self._offset = 0  # just after the last line read
        self._lines_end = 0  # of the last whole line gone by

    def whole_text(self) -> bytes | None:
        """The lines of a small file that is to be read from its start, or no lines if it is to be skipped.

        The caller then parses them, and sets `parsed`. With None, the file reads itself as usual.
        """
        try:
            with open_log(self.file) as log:
                content = log.content.read(_MOST_WHOLE_BYTES)
        except DamagedLogError:  # reading it by itself will say so
            return None
        text = chunks.as_lines(content) if len(content) < _MOST_WHOLE_BYTES else None
        if text is not None and not self._resume(content[:_START_BYTES]):
            return b""
        if text is None or self._mark.offset:
            return None
        self._offset = len(text if is_json_document(content) else content)
        return text

    def batches(self, overlaps: Overlaps, position: int) -> Iterator[pl.DataFrame]:
        """The requests that the options keep, and that no file before this `position` had."""
        host, until = self._options.host, self._options.until
        chooser = SiteChooser(host, self.account, self.name) if host else None
        parsed = self.rows(chunks.BLOCK_SIZE) if self.parsed is None else filter(len, [self.parsed])
        try:
            for rows, repeated in overlaps.repeats(position, parsed):
                if repeated:
                    rows = drop(
                        rows, pl.int_range(pl.len()) < repeated, Skip.DUPLICATE, self.account, self.name
                    )
                yield from self._kept(chooser.choose(rows, last=False) if chooser else rows)
        except DamagedLogError:
            if self._offset > self._mark.offset and not until:  # so far, it has been counted
                self._move_bookmark(offset=self._offset, size=None)
            raise
        if chooser:
            yield from self._kept(chooser.choose(NO_ROWS, last=True))
        if until:  # the lines that it left out are still to be read
            self._move_bookmark(until=max(until, self._mark.until or until), size=None)
        else:
            self._move_bookmark(offset=self._offset, until=None, size=self.file.size)

    def rows(self, block_size: int) -> Generator[pl.DataFrame, None, None]:
        """Every request with its line number, before any filter."""
        parser = LogParser(self.name, self._options, self.layout)
        type_table = FieldTyper(self.name, self._options)
        found = False
        for piece in ahead(self._pieces(block_size)):
            if isinstance(piece, chunks.Chunk):
                rows, format = self._parse(parser, piece), parser.format
            else:
                line = pl.concat_str(pl.exclude("number"), separator=" ", ignore_nulls=True)
                rows = usable_rows(
                    type_table(piece), piece.select(NUMBER, line=line), self.account, self.name
                )
                format, self._offset = parquet.NAME, self._offset + piece.height
                self.account.doubt(type_table.doubts, self.name)
            if rows.height:
                found, self.account.files[self.name] = True, format
                yield rows
            elif not (found or self._mark.offset) and self._offset > _GIVE_UP_AFTER:
                break
        if not (found or self._mark.offset):
            raise diagnose(self.name, self.account, self._first_lines, self._options)

    def _kept(self, rows: pl.DataFrame) -> list[pl.DataFrame]:
        rows = filtered(rows, self._options, self.account, self.name)
        self.account.requests += rows.height
        return [rows[SCHEMA.names()]] if rows.height else []

    def _resume(self, beginning: bytes) -> bool:
        """Go to the bookmark of the file that begins so, and say whether there may be more to read."""
        mark = self._mark = self._bookmarks.find(beginning) if self._bookmarks else Bookmark()
        self._beginning, self._offset = beginning, mark.offset
        if mark.format:
            self.account.files[self.name] = mark.format
        if mark.until:
            self._options = replace(self._options, since=max(mark.until, self._options.since or mark.until))
        return not (mark.size and mark.size == self.file.size)

    def _move_bookmark(self, **to: Any) -> None:
        if self._bookmarks:
            format = self.account.files.get(self.name, "")
            self._bookmarks.move(self._beginning, self._mark._replace(format=format, **to))

    def _parse(self, parser: LogParser, chunk: chunks.Chunk) -> pl.DataFrame:
        begin, self._lines_end = self._lines_end, chunk.end
        if chunk.end <= self._mark.offset:
            # Read before; but it tells the format, and what the columns are.
            parser.account = ParsedLog()
            if not parser.layouts or chunk.lines.select(LINE.str.starts_with(DIRECTIVE).any()).item():
                parser.parse(chunk.lines)
            return NO_ROWS
        half_read = begin < self._mark.offset  # its first line gave a request before it was finished
        parser.account = self.account
        rows = parser.parse(chunk.lines.slice(int(half_read)), chunk.terminated)
        if chunk.terminated or rows.height:
            self._offset = chunk.end
        self.layout = next(iter(parser.layouts), None)
        return rows

    def _pieces(self, block_size: int) -> Generator[chunks.Chunk | pl.DataFrame, None, None]:
        """Chunks of lines, or the fields of a Parquet file."""
        with open_log(self.file) as log:
            check_container(self.name, start := _beginning(log))
            if not self._resume(start):
                return
            pieces = self._parquet(log) if start.startswith(parquet.MAGIC) else self._chunks(log, block_size)
            for piece in pieces:
                self.position = log.position()
                yield piece

    def _chunks(self, log: OpenLog, block_size: int) -> Iterator[chunks.Chunk]:
        self._first_lines = self._beginning
        first = self._beginning + log.content.read(max(block_size - _START_BYTES, 0))
        blocks: Iterator[bytes] = itertools.chain([first], iter(partial(log.content.read, block_size), b""))
        if is_json_document(first):
            blocks = one_record_a_line(blocks)
            self._first_lines = next(one_record_a_line([self._beginning + b" " * chunks.LINE_LIMIT]))
        return chunks.chunks(blocks, self._mark.offset)

    def _parquet(self, log: OpenLog) -> Iterator[pl.DataFrame]:
        is_local = self.file.size and self.file.name == self.name and not is_remote(self.name)
        # Parquet is read from its end, so any other file is taken in whole.
        source = self.name if is_local and log.content is log.stored else self._beginning + log.content.read()
        fields = parquet.parquet_fields(source, self.name, self._options.fields)
        return filter(len, (part.filter(self._mark.offset < NUMBER) for part in fields))


def _beginning(log: OpenLog) -> bytes:
    """The first bytes, after the NULs that a log truncated under its writer starts with."""
    start = log.content.read(_START_BYTES)
    if start.startswith(bytes(4)):  # fewer may be a sign of UTF-32
        while not (start := start.lstrip(b"\0")) and (more := log.content.read(_START_BYTES)):
            start = more
        start += log.content.read(_START_BYTES - len(start))
    return start
