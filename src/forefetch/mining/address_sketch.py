"""A sketch that counts distinct addresses without keeping any of them.

Each address falls into one of 256 groups, and a sketch is 64 bits with one set for each group present.
Sketches merge by bitwise or, and a group is shared by far too many addresses to name one.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forefetch.traffic.dataset import Traffic

GROUPS = 256
FEWEST_GROUPS = 20  # with fewer, one address could sway a figure
_BITS = 64


def visitor_groups(traffic: Traffic) -> NDArray[np.uint8]:
    """The group of each visitor, by address alone: changing the user agent makes no new person."""
    return group_of(traffic.visitors["address_key"].to_numpy())


def group_of(address_keys: NDArray[np.uint64]) -> NDArray[np.uint8]:
    return np.asarray(address_keys >> np.uint64(56), np.uint8)


def sketch_of_one(group: NDArray[np.uint8]) -> NDArray[np.uint64]:
    return np.uint64(1) << (group % _BITS).astype(np.uint64)


def at_least(sketch: pl.Expr) -> pl.Expr:
    """A number of addresses that the sketch certainly holds."""
    return sketch.bitwise_count_ones()


def about(sketch: pl.Expr) -> pl.Expr:
    """The likeliest number of addresses in the sketch; it stops growing at about 300."""
    return linear_count(at_least(sketch), _BITS)


def usual_most(values: pl.Expr, share: float) -> pl.Expr:
    """The highest value that three senders reach, or this share of them if that is more."""
    place = (values.count() * share).cast(pl.Int64).clip(3)
    return values.filter(values.rank("ordinal", descending=True) <= place).min()


def without_floods(rows: pl.DataFrame, factor: int = 2) -> pl.DataFrame:
    """The rows, thinned out where a `group` has `factor` times as many on one device as several others do."""
    sizes = rows.group_by("phone", "group").len()
    # A device with few visitors takes the limit of all.
    limit = pl.when(pl.col("group").n_unique() >= FEWEST_GROUPS).then(usual_most(pl.col("len"), 0.02))
    most = factor * limit.over("phone").fill_null(limit)
    floods = sizes.select("phone", "group", step=(pl.col("len") / most).ceil()).filter(pl.col("step") > 1)
    if floods.is_empty():
        return rows
    rows = rows.join(floods, on=["phone", "group"], how="left", maintain_order="left")
    nth = pl.int_range(pl.len()).over("phone", "group")
    return rows.filter(nth % pl.col("step").fill_null(1) == 0).drop("step")


def linear_count(occupied: pl.Expr, places: int) -> pl.Expr:
    """How many random draws it takes to occupy so many places."""
    free = (places - occupied.cast(pl.Float64)).clip(lower_bound=0.5)
    return (free / places).log() / float(np.log1p(-1 / places))
