"""Reading logs into the request table: `read`, `parse`, and the batches that training takes."""

import itertools
import logging
from collections.abc import Callable, Generator, Iterable, Iterator
from pathlib import PurePath
from typing import Any

import polars as pl

from forefetch.calls import taking
from forefetch.errors import DamagedLogError, EmptyLogError, ForefetchError, NotALogError, UsageError
from forefetch.logs.file_reader import FileReader
from forefetch.logs.filters import filtered_table
from forefetch.logs.formats.parquet import table_fields
from forefetch.logs.formats.registry import candidates
from forefetch.logs.io.background import ahead
from forefetch.logs.io.bookmarks import Bookmarks
from forefetch.logs.io.overlaps import Overlaps
from forefetch.logs.io.sources import STANDARD_INPUT, LogFile, Source, find_files, is_remote
from forefetch.logs.options import ReadOptions, read_options
from forefetch.logs.ordering import Glance, in_time_order, reader_groups
from forefetch.logs.parsing.field_names import TIME_ROLES, role_of
from forefetch.logs.parsing.field_typer import FieldTyper
from forefetch.logs.table import SCHEMA, UNREADABLE, ParsedLog
from forefetch.options import ParseOptions, ReadingWithProgress

LogInput = pl.DataFrame | Source
ByteProgress = Callable[[int, int | None], None]  # bytes read, and of how many if that is known

_WARN_ABOVE = 0.01
_log = logging.getLogger("forefetch")


@taking(ReadingWithProgress)
def read(source: Source, options: ReadingWithProgress) -> pl.DataFrame:
    """Read logs into one table with a row for each request: the oldest file first, each in its own order.

    `source` is a file, folder, glob, fsspec URL or "-", or a list of them. `field` may be a dict, as in
    `{"url": "request.path"}`, and `since` and `until` may be datetimes.
    """
    return read_counted(source, **vars(options))[0]


def read_counted(source: Source, **options: Any) -> tuple[pl.DataFrame, ParsedLog]:
    """The request table, and the account of the lines that it came from."""
    account = ParsedLog()
    return pl.concat([SCHEMA.to_frame(), *batches(source, account, **options)], rechunk=True), account


def batches(
    source: Source,
    account: ParsedLog | None = None,
    *,
    progress: ByteProgress | None = None,
    bookmarks: Bookmarks | None = None,
    **options: Any,
) -> Generator[pl.DataFrame, None, None]:
    """The request table in pieces of bounded size; `account` takes in each file as it is finished."""
    checked = read_options(**options)
    for format in candidates(checked.format) if checked.format else ():
        format.reader(checked)  # a wrong format is a wrong call, whatever the files hold
    files, account = find_files(source), account or ParsedLog()

    def stream() -> Generator[pl.DataFrame, None, None]:
        yield from read_files(in_time_order(files, checked), checked, account, bookmarks, progress)
        conclude(account, checked)

    return stream()


def read_files(
    glances: list[Glance],
    options: ReadOptions,
    account: ParsedLog,
    bookmarks: Bookmarks | None = None,
    progress: ByteProgress | None = None,
) -> Generator[pl.DataFrame, None, None]:
    """The batches of some of a log's files, which are in time order. Call `conclude` once all are read."""
    overlaps = Overlaps([glance.first for glance in glances if glance.first])
    sizes = [glance.file.size for glance in glances]
    total, done, positions = None if None in sizes else sum(filter(None, sizes)), 0, itertools.count()

    def batches_of(reader: FileReader) -> Iterator[pl.DataFrame]:
        nonlocal done
        try:
            yield from (_own_visits(batch, account) for batch in reader.batches(overlaps, next(positions)))
        except (NotALogError, DamagedLogError) as error:
            if _can_pass_over(reader.file, error):
                account.refusals.append(error)
                account.ignored[reader.name] = str(error).splitlines()[0]
            elif account.damaged is None:
                raise
            else:
                account.damaged[reader.name] = str(error)
        account.add(reader.account)
        done += reader.file.size or 0

    for group in reader_groups(glances, options, bookmarks):
        tables: Iterable[pl.DataFrame] = itertools.chain.from_iterable(map(batches_of, group))
        if group[0].parsed is not None and (tables := list(tables)):
            tables = [pl.concat(tables, rechunk=True)]
        for table in tables:
            yield table
            if progress:
                progress(done + group[0].position, total)


def _own_visits(batch: pl.DataFrame, account: ParsedLog) -> pl.DataFrame:
    """Each clickstream numbers its visits from 1, and they are different people."""
    if batch["time"].count() or not account.lines:
        return batch
    number = pl.col("client").cast(pl.Int64, strict=False) + account.lines
    return batch.with_columns(client=pl.coalesce(number.cast(pl.String), "client"))


def _can_pass_over(file: LogFile, error: ForefetchError) -> bool:
    """Whether a file that gave this error is no access log, and so can be left out."""
    name = PurePath(file.name).name
    if isinstance(error, DamagedLogError):
        return "error.log" in name or "error_log" in name
    # A shell expands logs/* before we see it, so an error log may seem to have been named.
    return isinstance(error, EmptyLogError if file.named and "error" not in name else NotALogError)


def conclude(account: ParsedLog, options: ReadOptions) -> None:
    """Fail if no file was a log, and warn of the files and lines that could not be read."""
    puzzles = [refusal for refusal in account.refusals if not isinstance(refusal, EmptyLogError)]
    if not account.files and not account.damaged:
        raise (puzzles or account.refusals)[0]
    if (options.since or options.until) and "clickstream" in account.files.values():
        raise UsageError("A clickstream has no times for --since and --until to choose by.")
    for refusal in puzzles:
        _log.warning("Passed over: %s", " ".join(str(refusal).split()))
    for doubt, file in account.doubts.items():
        _log.warning("%s: %s", file, doubt)
    if (unreadable := account.count(*UNREADABLE)) > _WARN_ABOVE * account.lines:
        reason = max(UNREADABLE, key=account.count)
        example = account.examples[reason]
        _log.warning(
            f"{unreadable:,} of {account.lines:,} lines could not be read as requests, "
            f"such as line {example.line} of {example.file} ({reason})."
        )


@taking(ParseOptions)
def parse(source: Source, options: ParseOptions) -> ParsedLog:
    """Account for every line of the logs and, in bounded memory, write their table to `out`."""
    from forefetch.logs.io.writing import write_batches

    account = ParsedLog()
    table = batches(source, account, progress=options.progress, **options.reading())
    if options.out is None:
        for _ in table:
            pass
    else:
        write_batches(ahead(table), options.out, local_inputs(source))
    return account


def as_table(log: LogInput, progress: ByteProgress | None = None, **reading: Any) -> pl.DataFrame:
    """The requests that the reading options keep, from logs or from a frame with the usual column names."""
    if isinstance(log, pl.DataFrame):
        options, account = read_options(**reading), ParsedLog()
        if options.format:
            raise UsageError("'format' applies to log files, and not to a frame.")
        table = filtered_table(_typed(log, options), options, account)
    else:
        table, account = read_counted(log, progress=progress, **reading)
    if table.is_empty() and account.skipped:
        raise ForefetchError(f"The filters leave no requests (skipped: {account.skips_in_words}).")
    return table


def _typed(frame: pl.DataFrame, options: ReadOptions) -> pl.DataFrame:
    if frame.schema == SCHEMA and not options.fields:
        return frame
    frame = frame.drop(
        name for name in frame.columns if role_of(name) == "status" and not frame[name].count()
    )
    if not TIME_ROLES & {*map(role_of, frame.columns), *options.fields}:
        frame = frame.with_columns(time=None)
    try:
        rows = FieldTyper("the frame", options)(table_fields(frame.lazy(), "The frame", options.fields))
    except pl.exceptions.PolarsError as error:
        raise UsageError(f"The frame cannot be used: {str(error).splitlines()[0]}.") from error
    if (unusable := rows.drop_nulls("skip")).height:
        raise UsageError(f"Row {unusable['number'][0]} of the frame cannot be used: {unusable['skip'][0]}.")
    return rows.select(SCHEMA.names())


def local_inputs(log: LogInput) -> Iterator[str]:
    """The paths of the logs, which no output may replace. They are looked for only when needed."""
    for file in () if isinstance(log, pl.DataFrame) else find_files(log):
        if not is_remote(file.name):
            yield "/dev/stdin" if file.name == STANDARD_INPUT else file.name
