"""What each tier of the rules fetched, how much of it was used, and what that saved."""

from dataclasses import replace

import polars as pl

from forefetch.experiment.prefetches import PrefetchCollector, outcomes
from forefetch.experiment.result import FEWEST_VISITORS, TIER_COLUMNS, Measurement
from forefetch.experiment.routes import busiest_routes
from forefetch.traffic.prefetches.markers import TIER
from forefetch.traffic.prefetches.views import PrefetchUse

_LOG_THE_TAGS = (
    "The log names no prefetch's tier, so what each tier fetched is not known. Log the Sec-Speculation-Tags "
    "header, as the log format of a new export does."
)


def with_tiers(
    result: Measurement, collector: PrefetchCollector, views: pl.DataFrame, views_step: int, by_route: bool
) -> Measurement:
    """Add the figures by tier. `views` are the experiment's, from one address in `views_step`.

    The log's tags come first, since a page cache can make the tier in a timing beacon stale.
    """
    traffic = collector.traffic()
    if traffic and traffic.prefetches.height:
        rows, step, notes = outcomes(traffic), collector.step, _notes(traffic.prefetch_use, collector)
        uses_from = "beacons" if traffic.prefetch_use.used_by_beacon else "referrers"
        is_shared = result.shared_addresses if result.ran else traffic.profile.shared_addresses
        result = replace(result, shared_addresses=is_shared)
    elif (rows := _reported(views)).height:
        step, notes, uses_from = views_step, [_LOG_THE_TAGS], "timing"
        if unnamed := views["prefetched"].sum() - rows.height:
            notes.append(
                f"The figures by tier leave out {unnamed * step:,} prefetched views that name no tier."
            )
    elif collector.saw_prefetches and not result.ran:
        return replace(result, notes=[_LOG_THE_TAGS])
    else:
        return result
    routes = busiest_routes(rows, pl.col("visitor").n_unique() >= FEWEST_VISITORS) if by_route else []
    has_groups = result.against == "plain" and not result.shared_addresses
    groups = [(name, _of_group(rows, views, name)) for name in ("rules", "plain") if has_groups]
    visitors = rows.group_by("visitor").agg(press_only=(pl.col("tier") == "press").all())
    return replace(
        result,
        tiers=_counted(rows, step),
        tiers_by_route=_stacked(result.tiers_by_route, routes, step),
        tiers_by_group=_stacked(result.tiers_by_group, groups, step),
        uses_from=uses_from,
        press_only=None if result.shared_addresses else visitors.select(pl.mean("press_only")).item(),
        notes=result.notes + notes,
    )


def _counted(rows: pl.DataFrame, step: int) -> pl.DataFrame:
    """A row of `TIER_COLUMNS` for each tier and device."""
    device = pl.when("phone").then(pl.lit("touch")).otherwise(pl.lit("pointer"))
    tiers = rows.group_by("tier", device=device).agg(
        fetched=pl.when(pl.col("is_logged").all()).then(pl.len() * step),
        used=pl.sum("used") * step,
        # Medians, since anyone can send a beacon with any time.
        **{name: pl.col(name).cast(pl.Float64).median().round(1) for name in ("wait_ms", "saved_ms")},
    )
    return tiers.sort("tier", "device").cast(TIER_COLUMNS)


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
    rows = views.filter("prefetched").select("visitor", tier, "phone", "path").drop_nulls("tier")
    return rows.with_columns(is_logged=False, used=True, wait_ms=unknown, saved_ms=unknown)


def _of_group(rows: pl.DataFrame, views: pl.DataFrame, name: str) -> pl.DataFrame:
    """The rows of the visitors whose timing beacons name this group, and no other."""
    visitors = views.group_by("visitor").agg(own=(pl.col("control") == (name == "plain")).all())
    return rows.join(visitors.filter("own"), on="visitor", how="semi")


def _notes(use: PrefetchUse, collector: PrefetchCollector) -> list[str]:
    notes = []
    if use.used_by_beacon <= 9 * use.used_by_referrer:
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
