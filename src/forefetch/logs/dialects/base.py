"""A vendor's use of named fields, and the steps that several vendors need."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import polars as pl

from forefetch.logs.parsing.frames import mend
from forefetch.logs.table import Skip

_PERCENT_ESCAPES = {f"%{byte:02{case}}": chr(byte) for byte in range(32, 127) for case in "xX"}


@dataclass(frozen=True)
class Dialect:
    """Field names are matched whatever their case and punctuation, and at any depth."""

    name: str
    marker: str
    """A key that each of the vendor's JSON records has, exactly as it is written."""
    signatures: tuple[str, ...] = ()
    """Sets of names, separated by spaces, of which one is in each of its logs. By default, the marker."""
    fields: Mapping[str, str] = field(default_factory=dict)
    """The names for a role, best first, where they do not say it. A made-up role is a column for `refine`.

    The rows that share a `request_id` are one request.
    """
    unused: tuple[str, ...] = ()
    """Names that mislead."""
    refine: Callable[[pl.DataFrame], pl.DataFrame] | None = None


def internal(fields: pl.DataFrame, column: str, where: pl.Expr) -> pl.DataFrame:
    """Skip the rows that are the vendor's own doing, if the log has the column that tells."""
    if column not in fields:
        return fields
    reason = pl.when(where).then(pl.lit(Skip.INTERNAL.value))
    return fields.with_columns(skip=pl.coalesce("skip", reason) if "skip" in fields else reason)


def percent_decoded(fields: pl.DataFrame, *names: str) -> pl.DataFrame:
    """Decode these columns once. Bytes outside ASCII stay encoded, as in a URL."""
    for name in set(names) & set(fields.columns):
        text = pl.col(name)
        fields = mend(fields, text.str.contains("%"), **{name: text.str.replace_many(_PERCENT_ESCAPES)})
    return fields


def plus_decoded(fields: pl.DataFrame, *names: str) -> pl.DataFrame:
    """Read + as a space in texts that have no space; the + before a crawler's address is its own."""
    for name in set(names) & set(fields.columns):
        text = pl.col(name)
        spaced = text.str.replace_many({"++": " +", "(+": "(+", "+": " "}, leftmost=True)
        fields = fields.with_columns(pl.when(text.str.contains(" ")).then(text).otherwise(spaced))
    return fields
