"""Sorting a log's files by the time of their first requests."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from datetime import UTC, datetime
from typing import NamedTuple

from forefetch.errors import ForefetchError
from forefetch.logs import small_files
from forefetch.logs.file_reader import FileReader
from forefetch.logs.io.opening import open_log
from forefetch.logs.io.overlaps import FirstRequest, first_requests
from forefetch.logs.io.sources import LogFile
from forefetch.logs.options import ReadOptions
from forefetch.logs.parsing.detection import Layout

_GLANCE_BYTES = 2**16
_HEAD_BYTES, _HEAD_LINES = 2**13, 6
_FILES_AT_ONCE = 5000
_LAST = datetime.max.replace(tzinfo=UTC)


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
    parts = (files[start : start + _FILES_AT_ONCE] for start in range(0, len(files), _FILES_AT_ONCE))
    return sorted((glance for part in parts for glance in glance_at_each(part, options)), key=start_of)


def start_of(glance: Glance) -> datetime:
    return _LAST if glance.first is None else glance.first.time


def glance_at_each(files: Iterable[LogFile], options: ReadOptions) -> list[Glance]:
    """Read the first lines of each file. The format is detected once for small files that look alike."""
    files = list(files)
    alike: dict[bytes, dict[LogFile, bytes]] = defaultdict(dict)
    for file in files:
        if head := _head(file):
            alike[small_files.shape_of(head)][file] = head
    found = {one.file: one for heads in alike.values() for one in _glance_together(heads, options)}
    return [found.get(file) or _glance_at(file, options) for file in files]


def _head(file: LogFile) -> bytes | None:
    """The first few lines of a small file."""
    if not file.size or file.size > small_files.MOST_STORED_BYTES:
        return None
    with suppress(ForefetchError), open_log(file) as log:  # the full reading will report it
        start = log.content.read(_HEAD_BYTES)
        text = small_files.as_lines(start + b"\n") or b""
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
    with suppress(ForefetchError):
        rows = small_files.first_requests([heads[file] for file in files], leader.layout, options)
        for position, first in zip(rows["file"], first_requests(rows), strict=True) if rows.height else ():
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
