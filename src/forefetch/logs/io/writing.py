"""Writing the request table to a file, a batch at a time."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import polars as pl
from polars.io.plugins import register_io_source

from forefetch.errors import ForefetchError, UsageError
from forefetch.files import begins_with, check_output, replacing
from forefetch.logs.formats.delimited import FORMULA_START
from forefetch.logs.table import SCHEMA

_TIME_AS_TEXT = pl.col("time").dt.strftime("%Y-%m-%dT%H:%M:%S%.fZ")


def _csv(table: pl.LazyFrame, path: Path) -> None:
    # A spreadsheet runs a cell that starts like a formula, and may split an unquoted one at a semicolon.
    text = pl.col(pl.String)
    guarded = pl.when(text.str.contains(f"^'*{FORMULA_START}")).then("'" + text).otherwise(text).name.keep()
    table.with_columns(guarded).with_columns(_TIME_AS_TEXT).sink_csv(path, quote_style="non_numeric")


_WRITERS: dict[str, Callable[[pl.LazyFrame, Path], None]] = {
    ".parquet": lambda table, path: table.sink_parquet(path, compression="zstd", compression_level=1),
    ".csv": _csv,
    ".jsonl": lambda table, path: table.with_columns(_TIME_AS_TEXT).sink_ndjson(path),
}


def _is_table(path: Path) -> bool:
    """Whether `parse` wrote the file. It goes by the first columns, which no later version changes."""
    columns = list(SCHEMA.items())[:10]
    header = ",".join(f'"{name}"' for name, _ in columns)
    record = ",".join(f'"{name}":[^\n]*?' for name, _ in columns)
    if begins_with(b"PAR1")(path):
        with suppress(pl.exceptions.PolarsError):
            return list(pl.read_parquet_schema(path).items())[: len(columns)] == columns
    return begins_with(rf"{header}|\{{{record}".encode())(path)


def write_batches(
    batches: Iterator[pl.DataFrame], out: str | os.PathLike[str], inputs: Iterable[str] = ()
) -> None:
    """Write in the format that the name's ending asks for; on any failure an older file stays as it was."""
    if (write := _WRITERS.get(Path(out).suffix.lower())) is None:
        raise UsageError(f"Cannot tell how to write {out}: its name must end in {' or '.join(_WRITERS)}.")
    check_output(out, "a table from `parse`", _is_table, inputs=inputs)
    failures: list[BaseException] = []

    def source(*_: object) -> Iterator[pl.DataFrame]:
        try:
            yield from batches
        except BaseException as failure:  # Polars would turn it into an error of its own
            failures.append(failure)

    with replacing(out) as scratch:
        try:
            write(register_io_source(source, schema=SCHEMA), scratch)
        except pl.exceptions.PolarsError as error:
            raise ForefetchError(f"Cannot write {out}: {str(error).splitlines()[0]}.") from error
        if failures:
            raise failures[0]
