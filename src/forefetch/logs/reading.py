"""Reading logs into the request table: `read`, `parse`, and the batches that training takes."""

from collections.abc import Generator, Iterator
from typing import Any

import polars as pl

from forefetch.calls import taking
from forefetch.errors import ForefetchError, UsageError
from forefetch.logs.accounting import ParsedLog
from forefetch.logs.file_reader import FileReader
from forefetch.logs.filters import filtered_table
from forefetch.logs.formats.parquet import table_fields
from forefetch.logs.formats.registry import candidates
from forefetch.logs.io.background import ahead
from forefetch.logs.io.sources import STANDARD_INPUT, Source, find_files, is_remote
from forefetch.logs.options import ReadOptions, read_options
from forefetch.logs.parsing.field_names import TIME_ROLES, role_of
from forefetch.logs.parsing.field_typer import FieldTyper
from forefetch.logs.stream import Progress, ReaderFactory, stream
from forefetch.logs.table import SCHEMA
from forefetch.options import ParseOptions, ReadingWithProgress

__all__ = [
    "LogInput",
    "ParsedLog",
    "Source",
    "as_table",
    "batches",
    "local_inputs",
    "parse",
    "read",
    "read_counted",
]

LogInput = pl.DataFrame | Source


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
    progress: Progress | None = None,
    reader_for: ReaderFactory = FileReader,
    **options: Any,
) -> Generator[pl.DataFrame, None, None]:
    """The request table in pieces of bounded size; `account` takes in each file as it is finished."""
    checked = read_options(**options)
    for format in candidates(checked.format) if checked.format else ():
        format.reader(checked)  # a wrong format is a wrong call, whatever the files hold
    return stream(find_files(source), checked, account or ParsedLog(), progress, reader_for)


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


def as_table(log: LogInput, progress: Progress | None = None, **reading: Any) -> pl.DataFrame:
    """The requests that the reading options keep, from logs or from a frame with the usual column names."""
    if isinstance(log, pl.DataFrame):
        options, account = read_options(**reading), ParsedLog()
        if options.format:
            raise UsageError("'format' applies to log files, and not to a frame.")
        table = filtered_table(_typed(log, options), options, account)
    else:
        table, account = read_counted(log, progress=progress, **reading)
    if table.is_empty() and account.skipped:
        counts = ", ".join(f"{count:,} {reason}" for reason, count in account.skipped.items())
        raise ForefetchError(f"The filters leave no requests (skipped: {counts}).")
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
