"""Limits on what one sender can do to a figure, since anyone can send beacons and prefetches."""

import polars as pl

from forefetch.mining.address_sketch import usual_most

FEWEST_ADDRESSES = 10

_FLOOD_ROWS, _FLOOD_FACTOR = 100, 10


def with_sender(rows: pl.DataFrame) -> pl.DataFrame:
    """The rows with a `sender`: the address, or the visitor where a tester or a balancer has all the rows."""
    has_many = rows["address"].n_unique() >= FEWEST_ADDRESSES
    return rows.with_columns(sender="address" if has_many else "visitor")


def ceiling(values: pl.Series) -> float:
    """The highest of the senders' values that several of them reach. Among few senders, it is the highest."""
    value = pl.lit(values)
    highest = usual_most(value, 0.01) if values.count() >= FEWEST_ADDRESSES else value.max()
    return float(pl.select(highest).item() or 0)


def is_flood(rows: pl.Expr, usual: float) -> pl.Expr:
    """Whether a sender's number of rows is far above the `ceiling` of such numbers."""
    return rows > max(_FLOOD_ROWS, _FLOOD_FACTOR * usual)
