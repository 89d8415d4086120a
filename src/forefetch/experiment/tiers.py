"""What each tier of the rules fetched, how much of it was used, and what that saved."""

from dataclasses import replace

import polars as pl

from forefetch.experiment.limits import FEWEST_ADDRESSES, with_sender
from forefetch.experiment.outcomes import outcomes
from forefetch.experiment.prefetches import PrefetchCollector
from forefetch.experiment.requests import PERIOD, near_own_views
from forefetch.experiment.result import TIER_COLUMNS, Measurement, flood_notes
from forefetch.experiment.routes import busiest_routes
from forefetch.traffic.prefetches.markers import TIER
from forefetch.traffic.prefetches.views import PrefetchUse
from forefetch.units import counted

_LOG_THE_TAGS = (
    "The log names no prefetch's tier, so what each tier fetched is not known. Log the Sec-Speculation-Tags "
    "header, as the log format of a new export does."
)
_LOG_THE_PURPOSE = (
    "The log marks no request as a prefetch, so what each tier fetched is not known. Log the Sec-Purpose "
    "header, as the log format of a new export does."
)
_FEWEST_TIMED = 3  # addresses behind a median, so that it is no single one's


def with_tiers(
    result: Measurement, collector: PrefetchCollector, views: pl.DataFrame, views_step: int, by_route: bool
) -> Measurement:
    """Add the figures by tier. `views` are the experiment's, from one address in `views_step`.

    The log's tags come first, since a page cache can make the tier in a timing beacon stale.
    """
    if found := outcomes(collector):
        rows, step, use = found.rows, collector.step, found.use
        has_script = use.used_by_beacon > 0 if use.used else "beacons" in collector.seen
        notes = _notes(use, has_script, collector) + flood_notes(
            found.flooded * step, rows.height * step, "prefetch"
        )
        uses_from = "beacons" if has_script else "referrers"
        is_shared = result.shared_addresses if result.ran else found.shared_addresses
        result = replace(result, shared_addresses=is_shared)
    elif (rows := _reported(views)).height:
        step, notes, uses_from = views_step, _headers_to_log(collector), "timing"
        if unnamed := int(views["prefetched"].sum()) - rows.height:
            notes.append(
                f"The figures by tier leave out {counted(unnamed * step, 'prefetched view')} with no tier."
            )
    elif "tags" in collector.seen or ("prefetches" in collector.seen and not result.ran):
        return replace(result, notes=result.notes + _headers_to_log(collector))
    else:
        return result
    has_many = pl.col("address").n_unique() >= FEWEST_ADDRESSES
    rows = with_sender(rows).with_columns(fewest_timed=pl.when(has_many).then(_FEWEST_TIMED).otherwise(1))
    has_groups = result.against == "plain" and not result.shared_addresses
    groups = [
        (name, near_own_views(rows, views, name == "plain")) for name in ("rules", "plain") if has_groups
    ]
    return replace(
        result,
        tiers=_counted(rows, step),
        tiers_by_route=_stacked(result.tiers_by_route, busiest_routes(rows) if by_route else [], step),
        tiers_by_group=_stacked(result.tiers_by_group, groups, step),
        uses_from=uses_from,
        press_only=None if result.shared_addresses else _press_only(rows),
        notes=result.notes + notes,
    )


def _counted(rows: pl.DataFrame, step: int) -> pl.DataFrame:
    """A row of `TIER_COLUMNS` for each tier and device. A time is the median of the senders' medians."""
    device = pl.when("phone").then(pl.lit("touch")).otherwise(pl.lit("pointer"))
    times = pl.col("wait_ms", "saved_ms")
    senders = rows.group_by("tier", "sender", device=device).agg(
        pl.len(), pl.sum("used"), pl.first("counts_unused", "fewest_timed"), times.cast(pl.Float64).median()
    )
    tiers = senders.group_by("tier", "device").agg(
        pl.when(pl.first("counts_unused")).then(pl.sum("len") * step).alias("fetched"),
        pl.sum("used") * step,
        pl.when(times.count() >= pl.first("fewest_timed")).then(times.median().round(1)),
    )
    return tiers.sort("tier", "device").cast(TIER_COLUMNS)


def _press_only(rows: pl.DataFrame) -> float:
    """The share of visitors who got only the press. The visitors of one sender together count as one."""
    visitors = rows.group_by("sender", "visitor").agg(only=(pl.col("tier") == "press").all())
    return float(visitors.group_by("sender").agg(pl.mean("only")).select(pl.mean("only")).item())


def _stacked(empty: pl.DataFrame, parts: list[tuple[str, pl.DataFrame]], step: int) -> pl.DataFrame:
    """The counts of each named part, in the columns of `empty`, whose first takes the name."""
    tables = (
        _counted(rows, step).select(pl.lit(name).alias(empty.columns[0]), pl.all()) for name, rows in parts
    )
    return pl.concat([empty, *tables])


def _reported(views: pl.DataFrame) -> pl.DataFrame:
    """The prefetches that timing beacons report, in the form of `outcomes`. They are only those used."""
    if views.is_empty():
        return views
    unknown = pl.lit(None, pl.Float32)
    tier = pl.col("tier").cast(pl.String).cast(TIER, strict=False)
    rows = (
        views.filter("prefetched")
        .select("address", "visitor", PERIOD, tier, "phone", "path")
        .drop_nulls("tier")
    )
    return rows.with_columns(counts_unused=False, used=True, wait_ms=unknown, saved_ms=unknown)


def _headers_to_log(collector: PrefetchCollector) -> list[str]:
    """A note on the header whose lack keeps the log from showing prefetches by tier, if one is lacking."""
    if "tags" not in collector.seen:
        return [_LOG_THE_TAGS]
    return [] if "tags with a purpose" in collector.seen else [_LOG_THE_PURPOSE]


def _notes(use: PrefetchUse, has_script: bool, collector: PrefetchCollector) -> list[str]:
    notes = []
    if not has_script or use.used_by_referrer > use.used / 10:
        share = f"{use.used_by_referrer / use.used:.0%} of the uses" if use.used_by_beacon else "Uses"
        notes.append(
            f"{share} of prefetches are known by referrers alone, so the number used is a lower bound. "
            "Add the export's script to each page to count them all."
        )
    if collector.step > 1:
        notes.append(f"The figures by tier are scaled up from a sample of one address in {collector.step}.")
    if collector.is_cut:
        notes.append("The figures by tier cover only the end of the log.")
    return notes
