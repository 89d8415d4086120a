"""Many files into one stream of batches, oldest file first."""

import logging
from collections.abc import Callable, Generator, Iterator
from itertools import groupby
from pathlib import PurePath

import polars as pl

from forefetch.errors import ForefetchError, UsageError
from forefetch.logs.accounting import UNREADABLE, ParsedLog
from forefetch.logs.file_reader import FileReader
from forefetch.logs.io import chunks
from forefetch.logs.io.overlaps import Overlaps
from forefetch.logs.io.sources import LogFile
from forefetch.logs.options import ReadOptions
from forefetch.logs.ordering import Glance, in_time_order
from forefetch.logs.parsing.detection import Layout
from forefetch.logs.parsing.parser import NO_ROWS
from forefetch.logs.parsing.refusals import DamagedLogError, EmptyLogError, NotALogError
from forefetch.logs.small_files import parse_together

Progress = Callable[[int, int | None], None]  # bytes read, and of how many if that is known
ReaderFactory = Callable[[LogFile, ReadOptions], FileReader]

_Group = list[tuple[LogFile, FileReader]]

_MOST_FILES_TOGETHER = 2000
_WARN_ABOVE = 0.01

logger = logging.getLogger("forefetch")


def stream(
    files: list[LogFile],
    options: ReadOptions,
    account: ParsedLog,
    progress: Progress | None = None,
    reader_for: ReaderFactory = FileReader,
) -> Generator[pl.DataFrame, None, None]:
    refusals: list[NotALogError] = []
    yield from read_files(in_time_order(files, options), options, account, refusals, progress, reader_for)
    conclude(account, refusals, options)


def read_files(
    glances: list[Glance],
    options: ReadOptions,
    account: ParsedLog,
    refusals: list[NotALogError],
    progress: Progress | None = None,
    reader_for: ReaderFactory = FileReader,
) -> Generator[pl.DataFrame, None, None]:
    """Some of a log's files. Those that are passed over go in `refusals`, for `conclude` to judge."""
    files = [glance.file for glance in glances]
    overlaps = Overlaps({one.file.name: one.first for one in glances if one.first is not None})
    total = None if any(file.size is None for file in files) else sum(file.size or 0 for file in files)
    done = 0
    for group in _groups(glances, options, reader_for):
        waiting: list[pl.DataFrame] = []
        for file, reader in group:
            reader.overlaps = overlaps
            try:
                for batch in reader:
                    if reader.parsed is not None:
                        waiting.append(batch)
                        continue
                    yield _own_visits(batch, account.lines)
                    if progress:
                        progress(done + reader.position, total)
            except NotALogError as refusal:
                if _can_pass_over(file, refusal):
                    refusals.append(refusal)
                    reader.account.ignored[str(file)] = str(refusal).splitlines()[0]
                elif account.damaged is None:
                    raise
                else:  # an archive whose first bytes are damaged is not known for one
                    account.damaged[str(file)] = str(refusal)
            except DamagedLogError as damage:
                if account.damaged is None:
                    raise
                account.damaged[str(file)] = str(damage)
            account.add(reader.account)
            done += file.size or 0
        if waiting:
            yield pl.concat(waiting, rechunk=True)
            if progress:
                progress(done, total)


def _groups(glances: list[Glance], options: ReadOptions, reader_for: ReaderFactory) -> Iterator[_Group]:
    """Readers in order: small files of one kind in groups, already parsed, and any other file alone."""
    for (layout, header), alike in groupby(glances, lambda glance: (glance.layout, glance.header)):
        texts: dict[LogFile, tuple[FileReader, bytes]] = {}
        size = 0
        for file, *_ in alike:
            reader = reader_for(file, options)
            reader.layout = layout
            text = None if header is None else reader.whole_text()
            if text is not None:
                texts[file], size = (reader, text), size + len(text)
            if text is None or size >= chunks.BLOCK_SIZE or len(texts) == _MOST_FILES_TOGETHER:
                yield from _parsed_together(texts, layout, options)
                texts, size = {}, 0
            if text is None:
                yield [(file, reader)]
        yield from _parsed_together(texts, layout, options)


def _parsed_together(
    texts: dict[LogFile, tuple[FileReader, bytes]], layout: Layout | None, options: ReadOptions
) -> Iterator[_Group]:
    group = [(file, reader) for file, (reader, _) in texts.items()]
    unread = {str(file): text for file, (_, text) in texts.items() if text}
    try:
        rows, account = parse_together(unread, layout, options) if layout and unread else ([], ParsedLog())
    except ForefetchError:  # one by one, the error names its own file and line
        yield from ([member] for member in group)
        return
    rows_of = dict(zip(unread, rows, strict=True))
    for file, reader in group:
        reader.parsed = rows_of.get(str(file), NO_ROWS)
        if str(file) in unread:
            reader.account.files[str(file)] = account.files.pop(str(file))
    if group:
        group[0][1].account.add(account)
        yield group


def _own_visits(batch: pl.DataFrame, lines_before: int) -> pl.DataFrame:
    """Each clickstream numbers its visits from 1, and they are different people."""
    if not lines_before or batch["time"].count():
        return batch
    number = pl.col("client").cast(pl.Int64, strict=False) + lines_before
    return batch.with_columns(client=pl.coalesce(number.cast(pl.String), "client"))


def _can_pass_over(file: LogFile, refusal: NotALogError) -> bool:
    """A shell expands logs/* before we see it, so an error log may seem to have been named."""
    return not file.named or isinstance(refusal, EmptyLogError) or "error" in PurePath(file.name).name


def conclude(account: ParsedLog, refusals: list[NotALogError], options: ReadOptions) -> None:
    puzzles = [refusal for refusal in refusals if not isinstance(refusal, EmptyLogError)]
    if not account.files and not account.damaged:
        raise (puzzles or refusals)[0]
    if (options.since or options.until) and "clickstream" in account.files.values():
        raise UsageError("A clickstream has no times for --since and --until to choose by.")
    for refusal in puzzles:
        logger.warning("Passed over: %s", " ".join(str(refusal).split()))
    for doubt, file in account.doubts.items():
        logger.warning("%s: %s", file, doubt)
    if (unreadable := account.count(*UNREADABLE)) > _WARN_ABOVE * account.lines:
        reason = max(UNREADABLE, key=account.count)
        example = account.examples[reason]
        logger.warning(
            f"{unreadable:,} of {account.lines:,} lines could not be read as requests, "
            f"such as line {example.line} of {example.file} ({reason})."
        )
