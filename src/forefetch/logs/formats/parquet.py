"""Parquet, the one format that is not lines."""

from collections.abc import Iterator, Mapping

import polars as pl

from forefetch.errors import DamagedLogError
from forefetch.logs.parsing.field_names import EXAMPLE_ROWS, FieldMap, missing_fields, role_columns

NAME = "parquet"
MAGIC = b"PAR1"

_BATCH_ROWS = 100_000


def parquet_fields(source: str | bytes, file: str, chosen: Mapping[str, str]) -> Iterator[pl.DataFrame]:
    """Batches of `number` and a column for each role."""
    try:
        table = pl.scan_parquet(source, glob=False, hive_partitioning=False)
        for start in range(0, table.select(pl.len()).collect().item(), _BATCH_ROWS):
            yield table_fields(table.slice(start, _BATCH_ROWS), file, chosen, first=start + 1)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise DamagedLogError(f"{file} is a damaged Parquet file: {str(error).splitlines()[0]}.") from error


def table_fields(table: pl.LazyFrame, file: str, chosen: Mapping[str, str], first: int = 1) -> pl.DataFrame:
    """The fields of any table, found by its column names."""
    schema = table.collect_schema()
    columns = dict(leaf for name, kind in schema.items() for leaf in _leaves(name, pl.col(name), kind))
    texts = {name: column.cast(pl.String) for name, column in columns.items()}
    head = table.head(EXAMPLE_ROWS).select(one.alias(str(at)) for at, one in enumerate(columns.values()))
    examples = [
        values.drop_nulls().to_list() if values.dtype == pl.String else [] for values in head.collect()
    ]
    found = FieldMap(dict(zip(texts, examples, strict=True)), chosen)
    if not found.usable:
        raise missing_fields(file, list(columns), chosen)
    if isinstance(schema.get(time := found.roles.get("time", [""])[0]), pl.Datetime):
        found.roles["time"], texts[time] = [time], columns[time]
    fields = table.select(role_columns(found.roles, texts)).collect()
    return found.refined(
        fields.with_columns(number=pl.int_range(first, first + fields.height, dtype=pl.Int64))
    )


def _leaves(name: str, column: pl.Expr, kind: object) -> Iterator[tuple[str, pl.Expr]]:
    if isinstance(kind, pl.Struct):
        for field in kind.fields:
            yield from _leaves(f"{name}.{field.name}", column.struct.field(field.name), field.dtype)
    elif kind == pl.List(pl.String):
        yield name, column.list.join(", ")
    elif isinstance(kind, pl.Duration):
        yield name, column.dt.total_microseconds() / 1e6
    elif isinstance(kind, pl.Float32 | pl.Float64):  # pandas' missing value
        yield name, column.fill_nan(None)
    elif not isinstance(kind, pl.List | pl.Array | pl.Object):
        yield name, column
