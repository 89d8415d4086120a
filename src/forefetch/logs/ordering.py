"""Sorting a log's files by their first requests, and parsing small files of one kind as one text.

A CDN delivers thousands of small files, and each parse has a fixed cost.
"""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from datetime import UTC, datetime
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

import polars as pl

from forefetch.errors import ForefetchError
from forefetch.logs.file_reader import FileReader
from forefetch.logs.io import chunks
from forefetch.logs.io.bookmarks import Bookmarks
from forefetch.logs.io.overlaps import FirstRequest, first_requests
from forefetch.logs.io.sources import LogFile, open_log
from forefetch.logs.options import ReadOptions
from forefetch.logs.parsing.detection import Layout
from forefetch.logs.parsing.parser import LayoutReader, LogParser
from forefetch.logs.table import Example

_GLANCE_BYTES = 2**16
_HEAD_BYTES, _HEAD_LINES = 2**13, 6
_GLANCED_AT_ONCE, _PARSED_AT_ONCE = 5000, 2000  # files
_LAST = datetime.max.replace(tzinfo=UTC)
_SMALL_BYTES = 2**19  # as stored
_ADDRESS = re.compile(rb"[0-9.]+|[0-9a-f]*:[0-9a-f:.]*")
_JSON_KEY = re.compile(rb'"[^"]*" ?:')
_ALL_BUT_SEPARATORS = re.compile(rb'(?<=")[^" ][^"]*(?=")|[^ \t|;"\[{]+')


class Glance(NamedTuple):
    """What the first lines of a file show."""

    file: LogFile
    first: FirstRequest | None = None  # if it has a time
    layout: Layout | None = None
    header: bytes | None = None
    """For a small file, what others in its layout must share to be parsed together with it."""


def in_time_order(files: list[LogFile], options: ReadOptions) -> list[Glance]:
    """The files by their first requests, whatever their names; pipes and clickstreams come last."""
    if len(files) == 1:
        return [Glance(files[0])]
    parts = (files[start : start + _GLANCED_AT_ONCE] for start in range(0, len(files), _GLANCED_AT_ONCE))
    return sorted((glance for part in parts for glance in glance_at_each(part, options)), key=start_of)


def start_of(glance: Glance) -> datetime:
    return _LAST if glance.first is None else glance.first.time


def glance_at_each(files: Iterable[LogFile], options: ReadOptions) -> list[Glance]:
    """Read the first lines of each file. The format is detected once for small files that look alike."""
    files = list(files)
    alike: dict[bytes, dict[LogFile, bytes]] = defaultdict(dict)
    for file in files:
        if head := _head(file):
            alike[_shape_of(head)][file] = head
    found = {one.file: one for heads in alike.values() for one in _glance_together(heads, options)}
    return [found.get(file) or _glance_at(file, options) for file in files]


def _head(file: LogFile) -> bytes | None:
    """The first few lines of a small file."""
    if not file.size or file.size > _SMALL_BYTES:
        return None
    with suppress(ForefetchError), open_log(file) as log:  # the full reading will report it
        start = log.content.read(_HEAD_BYTES)
        text = chunks.as_lines(start + b"\n") or b""
        lines = text.split(b"\n", _HEAD_LINES)[: -1 - (len(start) == _HEAD_BYTES)]
        return b"".join(line + b"\n" for line in lines)
    return None


def _glance_together(heads: dict[LogFile, bytes], options: ReadOptions) -> Iterator[Glance]:
    yield (leader := _glance_at(next(iter(heads)), options))
    if leader.layout is None or leader.first is None:
        return
    headers = {file: leader.layout.format.header(head[: head.index(b"\n")]) for file, head in heads.items()}
    header = headers[leader.file]
    files = [file for file in heads if headers[file] == header]
    texts, rows = [heads[file] for file in files], pl.DataFrame()
    with suppress(ForefetchError):
        rows = LayoutReader(leader.layout, "", options)(chunks.numbered_lines([*texts], 1))
    if "skip" in rows:
        rows = _by_text(rows.filter(pl.col("skip").is_null()), _starts(texts))
        rows = rows.unique("text", keep="first", maintain_order=True)
        for position, first in zip(rows["text"], first_requests(rows), strict=True):
            yield Glance(files[position], first, leader.layout, header)


def _glance_at(file: LogFile, options: ReadOptions) -> Glance:
    if not file.size:
        return Glance(file)
    reader = FileReader(file, options)
    try:
        with closing(reader.rows(_GLANCE_BYTES)) as batches:
            first = next(batches).head(1)
    except ForefetchError:  # the full reading will report it
        return Glance(file)
    return Glance(file, first_requests(first)[0] if first["time"][0] else None, reader.layout)


def _shape_of(text: bytes) -> bytes:
    """The first line without its values. Files that differ in it may differ in format."""
    line = text[: text.index(b"\n")]
    if line.startswith(b"{"):
        return b"".join(_JSON_KEY.findall(line))
    # The common format's variants differ in which of the first fields are names, addresses or dashes.
    words = line.split(b" ", 4)[:4]
    kinds = (word if word == b"-" else b"0" if _ADDRESS.fullmatch(word) else b"a" for word in words)
    return b"".join(kinds) + _ALL_BUT_SEPARATORS.sub(b"", line)


def reader_groups(
    glances: list[Glance], options: ReadOptions, bookmarks: Bookmarks | None
) -> Iterator[list[FileReader]]:
    """Readers in order: small files of one kind in groups, already parsed, and any other file alone."""
    for (layout, header), alike in groupby(glances, lambda glance: (glance.layout, glance.header)):
        texts: dict[FileReader, bytes] = {}
        size = 0
        for reader in (FileReader(glance.file, options, layout, bookmarks) for glance in alike):
            text = None if header is None else reader.whole_text()
            if text is not None:
                texts[reader], size = text, size + len(text)
            if text is None or size >= chunks.BLOCK_SIZE or len(texts) == _PARSED_AT_ONCE:
                yield from _parsed_together(texts, options)
                texts, size = {}, 0
            if text is None:
                yield [reader]
        yield from _parsed_together(texts, options)


def _parsed_together(texts: dict[FileReader, bytes], options: ReadOptions) -> list[list[FileReader]]:
    """The readers as one group, each with its rows; the first has the account of all the lines skipped."""
    if not (readers := list(texts)):
        return []
    first = next(filter(texts.get, readers), readers[0])  # a file that was read before has no text
    parser, starts = LogParser(first.name, options, first.layout), _starts(texts.values())
    try:
        rows = _by_text(parser.parse(chunks.numbered_lines([*texts.values()], 1)).rechunk(), starts)
    except ForefetchError:  # one by one, the error names its own file and line
        return [[reader] for reader in readers]
    for reason, example in parser.account.examples.items():
        at = bisect_right(starts, example.line) - 1
        parser.account.examples[reason] = Example(
            readers[at].name, example.line - starts[at] + 1, example.text
        )
    readers[0].account.add(parser.account)
    cuts, rows = rows["text"].search_sorted(pl.Series(range(len(starts)))), rows.drop("text")
    for reader, (start, end) in zip(readers, pairwise(cuts), strict=True):
        reader.parsed = rows.slice(start, end - start)
        if texts[reader]:
            reader.account.files[reader.name] = parser.format
    return [readers]


def _by_text(rows: pl.DataFrame, starts: list[int]) -> pl.DataFrame:
    """Rows of joined texts, with the position of their `text`, and numbered by its own lines."""
    text = pl.Series(starts).search_sorted(rows["number"], "right").cast(pl.Int64) - 1
    return rows.with_columns(text=text, number=rows["number"] - pl.Series(starts).gather(text) + 1)


def _starts(texts: Iterable[bytes]) -> list[int]:
    """The number of each text's first line in the joined text, and of the line after the last."""
    return list(accumulate((text.count(b"\n") for text in texts), initial=1))
