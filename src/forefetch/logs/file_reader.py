"""Reading one log file as batches of the request table."""

import itertools
from collections.abc import Generator, Iterator
from functools import partial

import polars as pl

from forefetch.logs import small_files
from forefetch.logs.accounting import ParsedLog, Skip
from forefetch.logs.filters import SiteChooser, drop, filtered
from forefetch.logs.formats import parquet
from forefetch.logs.formats.w3c import DIRECTIVE
from forefetch.logs.io import chunks
from forefetch.logs.io.background import ahead
from forefetch.logs.io.chunks import is_json_document, one_record_a_line
from forefetch.logs.io.opening import OpenLog, open_log
from forefetch.logs.io.overlaps import Overlaps
from forefetch.logs.io.sources import LogFile, is_remote
from forefetch.logs.options import ReadOptions
from forefetch.logs.parsing.detection import Layout
from forefetch.logs.parsing.diagnosis import diagnose
from forefetch.logs.parsing.field_typer import FieldTyper
from forefetch.logs.parsing.frames import LINE, NUMBER
from forefetch.logs.parsing.parser import NO_ROWS, LogParser, usable_rows
from forefetch.logs.parsing.refusals import DamagedLogError, check_container
from forefetch.logs.table import SCHEMA

_START_BYTES = 2**16
_GIVE_UP_AFTER = 64 * 2**20  # bytes without one request


class FileReader:
    """Iterate over it for the file's requests, in batches of bounded size.

    Offsets count decompressed bytes after any leading hole, or the rows of a Parquet file. `start` is where
    an earlier reading ended. A last line with no line end is behind the offset only if it gave a request.
    """

    def __init__(self, file: LogFile, options: ReadOptions, *, start: int = 0) -> None:
        self.account = ParsedLog()
        self.offset = start  # just after the last line read
        self.position = 0  # in the file as stored, for showing progress
        self.layout: Layout | None = None  # once known; set it beforehand to save detecting it
        self.overlaps = Overlaps({})
        self.parsed: pl.DataFrame | None = None  # its rows, if it was parsed with other files
        self._file, self._options, self._start = file, options, start
        self._name = str(file)
        self._first_bytes = b""
        self._text_end = 0
        self._lines_end = 0  # of the last whole line gone by

    def resume(self, first_bytes: bytes) -> bool:
        """Whether to read on. A subclass that knows the file by its first bytes sets the start here."""
        return True

    def whole_text(self) -> bytes | None:
        """The lines of a small file that is to be read from its start, or no lines if it is to be skipped.

        The caller then parses them, and sets `parsed`. With None, the file reads itself as usual.
        """
        try:
            with open_log(self._file) as log:
                content = log.content.read(small_files.MOST_BYTES)
        except DamagedLogError:  # reading it by itself will say so
            return None
        text = small_files.as_lines(content) if len(content) < small_files.MOST_BYTES else None
        if text is not None and not self.resume(content[:_START_BYTES]):
            return b""
        if text is None or self._start:
            return None
        self._text_end = len(text if is_json_document(content) else content)
        return text

    def __iter__(self) -> Iterator[pl.DataFrame]:
        host = self._options.host
        chooser = SiteChooser(host, self.account, self._name) if host else None
        self.overlaps.begin(self._file.name)
        for rows in itertools.chain(self.rows(chunks.BLOCK_SIZE), [None] if chooser else []):
            kept = NO_ROWS if rows is None else self._unseen(rows)
            kept = chooser.choose(kept, last=rows is None) if chooser else kept
            kept = filtered(kept, self._options, self.account, self._name)
            self.account.requests += kept.height
            if kept.height:
                yield kept[SCHEMA.names()]

    def rows(self, block_size: int) -> Generator[pl.DataFrame, None, None]:
        """Every request with its line number, before any filter."""
        if self.parsed is not None:
            self.offset, self.position = self.offset or self._text_end, self._file.size or 0
            yield self.parsed
            return
        parser = LogParser(self._name, self._options, self.layout)
        type_table = FieldTyper(self._name, self._options)
        found = False
        for piece in ahead(self._pieces(block_size)):
            if isinstance(piece, chunks.Chunk):
                rows, format = self._parse(parser, piece), parser.format
            else:
                lines = piece.select(
                    NUMBER, line=pl.concat_str(pl.exclude("number"), separator=" ", ignore_nulls=True)
                )
                rows, format = usable_rows(type_table(piece), lines, self.account, self._name), parquet.NAME
                self.account.doubt(type_table.doubts, self._name)
                self.offset += piece.height
            if rows.height:
                found, self.account.files[self._name] = True, format
                yield rows
            elif not (found or self._start) and self.offset > _GIVE_UP_AFTER:
                break
        if not (found or self._start):
            raise diagnose(self._name, self.account, self._first_bytes, self._options)

    def _parse(self, parser: LogParser, chunk: chunks.Chunk) -> pl.DataFrame:
        begin, self._lines_end = self._lines_end, chunk.end
        if chunk.end <= self._start:
            # Read before; but it tells the format, and what the columns are.
            parser.account = ParsedLog()
            if not parser.layouts or chunk.lines.select(LINE.str.starts_with(DIRECTIVE).any()).item():
                parser.parse(chunk.lines)
            return NO_ROWS
        half_read = begin < self._start  # its first line gave a request before it was finished
        parser.account = self.account
        rows = parser.parse(chunk.lines.slice(int(half_read)), chunk.terminated)
        if chunk.terminated or rows.height:
            self.offset = chunk.end
        self.layout = next(iter(parser.layouts), None)
        return rows

    def _unseen(self, rows: pl.DataFrame) -> pl.DataFrame:
        if repeated := self.overlaps.repeated(rows):
            return drop(rows, pl.int_range(pl.len()) < repeated, Skip.DUPLICATE, self.account, self._name)
        return rows

    def _pieces(self, block_size: int) -> Generator[chunks.Chunk | pl.DataFrame, None, None]:
        """Chunks of lines, or the fields of a Parquet file."""
        with open_log(self._file) as log:
            self._first_bytes = start = _beginning(log)
            check_container(self._name, start)
            if not self.resume(start):
                return
            pieces = self._parquet(log) if start.startswith(parquet.MAGIC) else self._chunks(log, block_size)
            for piece in pieces:
                self.position = log.position()
                yield piece

    def _chunks(self, log: OpenLog, block_size: int) -> Iterator[chunks.Chunk]:
        first = self._first_bytes + log.content.read(max(block_size - _START_BYTES, 0))
        blocks: Iterator[bytes] = itertools.chain([first], iter(partial(log.content.read, block_size), b""))
        if is_json_document(first):
            blocks = one_record_a_line(blocks)
            self._first_bytes = next(one_record_a_line([self._first_bytes + b" " * chunks.LINE_LIMIT]))
        return chunks.chunks(blocks, self._start)

    def _parquet(self, log: OpenLog) -> Iterator[pl.DataFrame]:
        in_place = log.content is log.stored and self._file.size and self._file.name == self._name
        whole = not in_place or is_remote(self._name)  # Parquet is read from its end
        source = self._first_bytes + log.content.read() if whole else self._name
        self._first_bytes = b""
        for fields in parquet.parquet_fields(source, self._name, self._options.fields):
            if (unread := fields.filter(self._start < NUMBER)).height:
                yield unread


def _beginning(log: OpenLog) -> bytes:
    """The first bytes, after the NULs that a log truncated under its writer starts with."""
    start = log.content.read(_START_BYTES)
    if start.startswith(bytes(4)):  # fewer may be a sign of UTF-32
        while not (start := start.lstrip(b"\0")) and (more := log.content.read(_START_BYTES)):
            start = more
        start += log.content.read(_START_BYTES - len(start))
    return start
