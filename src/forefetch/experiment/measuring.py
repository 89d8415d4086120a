"""`measure`: how much faster pages are with the rules, from the timing beacons in a log."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import polars as pl

from forefetch.calls import taking
from forefetch.experiment.beacons import BeaconCollector, period_of
from forefetch.experiment.comparison import METRICS, Comparison, compare, limited
from forefetch.experiment.result import (
    FEWEST_VISITORS,
    METRIC_COLUMNS,
    NO_EXPERIMENT,
    ROUTE_COLUMNS,
    Group,
    Measurement,
    concluded,
)
from forefetch.logs.io.background import ahead
from forefetch.logs.reading import LogInput, as_table, batches
from forefetch.options import MeasureOptions
from forefetch.traffic.routes.tree import RouteTree
from forefetch.traffic.safety.url_rules import holds_secret
from forefetch.units import share

_MOST_ROUTES = 20
_MISMATCH_SIGMAS = 3.29  # by chance, one experiment in a thousand


@taking(MeasureOptions)
def measure(log: LogInput, options: MeasureOptions) -> Measurement:
    """Compare the visitors who had browser rules with the control group of `export(control=...)`.

    Logs of any size are read in bounded memory.
    """
    expected = None if options.control is None else share(options.control)
    collector = BeaconCollector(options.keep_bots)
    if isinstance(log, pl.DataFrame):
        collector.add(as_table(log, **options.reading()))
    else:
        for batch in ahead(batches(log, progress=options.progress, **options.reading())):
            collector.add(batch)
    return measurement_of(collector, expected)


def measurement_of(
    collector: BeaconCollector, expected: float | None = None, by_route: bool = True
) -> Measurement:
    """The result of the beacons collected. `expected` is the control share, if it is not the beacons' own."""
    if (views := collector.views()).is_empty():
        return NO_EXPERIMENT
    views, flooded = limited(views)
    views, logged_share, other_shares = _of_one_share(views)
    expected = logged_share if expected is None else expected
    control, rules = (_group(views, collector, is_control) for is_control in (True, False))
    result = Measurement(
        "too-early",
        "",
        pl.DataFrame(list(_metric_rows(views)), METRIC_COLUMNS, orient="row"),
        pl.DataFrame(list(_route_rows(views)) if by_route else [], ROUTE_COLUMNS, orient="row"),
        control,
        rules,
        control_share=expected,
        groups_fit=None if expected is None else _groups_fit(views, expected),
    )
    if control.pages_per_view and rules.pages_per_view:
        result = replace(result, extra_requests=rules.pages_per_view / control.pages_per_view - 1)
    metric = "lcp" if 2 * views["lcp"].count() > views.height else "ttfb"
    mean = next(map(Comparison._make, result.metrics.filter(name=metric).drop("name").rows()), None)
    days = views.select(pl.col("time").quantile(0.99) - pl.col("time").quantile(0.01)).item() / 86400
    result = concluded(result, metric, mean, days)
    return replace(result, notes=result.notes + _notes(result, collector, flooded, other_shares))


def _of_one_share(views: pl.DataFrame) -> tuple[pl.DataFrame, float | None, int]:
    """The views under the commonest control share, that share, and how many views were under another."""
    shares = views.group_by("share").agg(pl.sum("weight")).sort("weight", "share", descending=True)
    usual = shares["share"][0]
    kept = views.filter(pl.col("share").eq_missing(pl.lit(usual, pl.Float32)))
    return kept, None if usual is None else round(usual, 6), views.height - kept.height


def _metric_rows(views: pl.DataFrame) -> Iterator[tuple[Any, ...]]:
    return ((metric, *comparison) for metric in METRICS for comparison in compare(views, metric))


def _route_rows(views: pl.DataFrame) -> Iterator[tuple[Any, ...]]:
    paths = views.select(pl.col("path").drop_nulls().unique().sort())
    paths = paths.filter(~holds_secret(paths["path"]))
    if paths.is_empty():
        return
    tree = RouteTree.learn(paths["path"])
    parts = tree.parts()
    views = views.join(paths.with_columns(route=tree.match(paths["path"])), on="path")
    visitors = (pl.col("visitor").filter(pl.col("control") == side).n_unique() for side in (True, False))
    sizes = views.group_by("route").agg(pl.len(), fewest=pl.min_horizontal(visitors))
    busiest = sizes.filter(pl.col("fewest") >= FEWEST_VISITORS, pl.col("route") >= 0)
    for route, size, _ in busiest.sort("len", "route", descending=[True, False]).head(_MOST_ROUTES).rows():
        yield from (
            ("".join(map(str, parts[route])), size, *row) for row in _metric_rows(views.filter(route=route))
        )


def _group(views: pl.DataFrame, collector: BeaconCollector, control: bool) -> Group:
    own = views.filter(control=control)
    if own.is_empty():
        return Group()
    group = Group(
        own["visitor"].n_unique() * collector.step,
        own.height * collector.step,
        own.select((pl.col("prefetched") * pl.col("weight")).sum() / pl.sum("weight")).item(),
    )
    # Two browsers at one address can be in both groups, and their requests cannot be told apart.
    own = own.join(views.filter(control=not control), on="visitor", how="anti")
    around = pl.concat_list(period_of(pl.col("time")) + offset for offset in (-1, 0, 1))
    periods = own.select("visitor", period=around).explode("period").unique()
    made = collector.requests().join(periods, on=["visitor", "period"]).group_by("visitor").sum()
    seen = own.group_by("visitor").agg(pl.col("weight").first(), views=pl.len())
    each = seen.join(made.select("visitor", "pages", "requests"), on="visitor", how="left").fill_null(0)
    if each.is_empty():
        return group
    # A client that requests far more than it reports is a crawler as well.
    counts = pl.col("pages").clip(upper_bound=20 * pl.col("views")), pl.col("requests")
    weighted = each.select(
        (count * pl.col("weight")).sum() / pl.col("views").dot("weight") for count in counts
    )
    return replace(group, pages_per_view=weighted.item(0, 0), requests_per_view=weighted.item(0, 1))


def _groups_fit(views: pl.DataFrame, expected: float) -> bool:
    visitors = views.unique(["visitor", "control"])
    total, in_control = visitors.select(pl.sum("weight"), pl.col("control").dot("weight").alias("x")).row(0)
    return bool(
        abs(in_control - expected * total)
        <= _MISMATCH_SIGMAS * (total * expected * (1 - expected)) ** 0.5 + 1
    )


def _notes(result: Measurement, collector: BeaconCollector, flooded: int, other_shares: int) -> list[str]:
    notes = []
    if result.groups_fit is False:
        actual = result.control.visitors / (result.control.visitors + result.rules.visitors)
        notes.append(
            f"The groups' sizes do not fit: {actual:.1%} of visitors are in the control group, and "
            f"{result.control_share:.1%} should be. One group's beacons are being lost."
        )
    if result.control.prefetched > max(0.02, result.rules.prefetched / 10):
        notes.append(
            f"{result.control.prefetched:.0%} of the control group's views were prefetched, so something "
            "else prefetches too; the result is what forefetch adds to it."
        )
    left_out = {
        "had impossible values": collector.invalid,
        "came from clients that sent far too many": flooded,
        "were sent under another control share": other_shares,
    }
    notes += [f"{count:,} beacons {why}, and were left out." for why, count in left_out.items() if count]
    if collector.step > 1:
        notes.append(f"The figures come from a sample of one address in {collector.step}.")
    return notes
