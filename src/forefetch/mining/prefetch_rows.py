"""Tables of the prefetches that deployed browser rules caused, which show what those rules gain and cost."""

import polars as pl

from forefetch.mining.address_sketch import group_of, sketch_of_one
from forefetch.traffic.clients.forwarded import address_keys
from forefetch.traffic.encoding.keys import row_keys
from forefetch.traffic.prefetches.tagged import TAGGED

_LATEST_PER_GROUP = 100
_FETCHES_PER_ADDRESS = 3  # of one link, in one update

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
# Of immediate rules alone, since only those are fetched on every view.
YIELDS = pl.Schema(
    {"source": pl.UInt64, "key": pl.UInt64, "fetched": pl.Float64, "used": pl.Float64, "crowd": pl.UInt64}
)


def prefetch_rows(tagged: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """From a table of `TAGGED`, rows of `PREFETCHES`, and rows of `YIELDS` that are still to be added up."""
    if tagged.is_empty():
        return PREFETCHES.to_frame(), YIELDS.to_frame()
    address = address_keys(tagged["client"])
    rows = tagged.with_columns(
        address=address,
        group=group_of(address),
        crowd=sketch_of_one(group_of(address)),
        source=row_keys(tagged["source"]) * tagged["source"].is_not_null().to_numpy(),
        key=row_keys(tagged["url"]),
        weight=1.0,
    )
    counted = (_FETCHES_PER_ADDRESS / pl.len().over("address", "source", "key")).clip(upper_bound=1)
    yields = rows.filter(pl.col("source") != 0, tier="immediate").select(
        "source", "key", fetched=counted, used=counted * pl.col("used"), crowd="crowd"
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
