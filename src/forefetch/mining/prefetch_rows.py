"""Tables of the prefetches that deployed browser rules caused, which show what those rules gain and cost."""

import polars as pl

from forefetch.mining.address_sketch import group_of, sketch_of_one
from forefetch.traffic.clients.forwarded import address_keys
from forefetch.traffic.encoding.keys import row_keys
from forefetch.traffic.prefetches.tagged import TAGGED

_LATEST_PER_GROUP = 100

PREFETCHES = pl.Schema(
    {
        "time": pl.Float64(),
        "group": pl.UInt8(),
        "source": pl.UInt64(),  # the page that was on show; 0 if it is not known
        "key": pl.UInt64(),
        **{name: TAGGED[name] for name in ("phone", "tier", "used", "seconds", "ttfb", "round_trip")},
        "weight": pl.Float64(),
    }
)
# For each immediate rule, sketches of the addresses that have fetched its link, and of those that used it.
YIELDS = pl.Schema(
    dict.fromkeys(("source", "key", "crowd", "users"), pl.UInt64()) | {"last_seen": pl.Float64()}
)


def prefetch_rows(tagged: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """From a table of `TAGGED`, rows of `PREFETCHES`, and rows of `YIELDS` that are still to be added up."""
    if tagged.is_empty():
        return PREFETCHES.to_frame(), YIELDS.to_frame()
    group = group_of(address_keys(tagged["client"]))
    rows = tagged.with_columns(
        group=group,
        crowd=sketch_of_one(group),
        source=row_keys(tagged["source"]) * tagged["source"].is_not_null().to_numpy(),
        key=row_keys(tagged["url"]),
        weight=1.0,
    )
    yields = rows.filter(pl.col("source") != 0, tier="immediate").select(
        "source", "key", "crowd", users=pl.col("crowd") * pl.col("used"), last_seen="time"
    )
    return rows.select(PREFETCHES.names()), yields


def latest(prefetches: pl.DataFrame) -> pl.DataFrame:
    """The latest rows of each device, tier and group of addresses, in time order.

    So a flood from one address displaces only its own group, and a tier that was withdrawn keeps its record.
    """
    return prefetches.sort(PREFETCHES.names()).filter(_age() <= _LATEST_PER_GROUP)


def with_common_period(prefetches: pl.DataFrame) -> pl.DataFrame:
    """Add whether each row is of the `common` period, for which `latest` has kept its group's every tier."""
    cuts = prefetches.with_columns(common=pl.when(_age() == _LATEST_PER_GROUP).then("time"))
    since = pl.col("common").max().over("phone", "group")
    return cuts.with_columns(common=(pl.col("time") >= since).fill_null(True))


def _age() -> pl.Expr:
    return pl.int_range(pl.len(), 0, -1).over("phone", "tier", "group")
