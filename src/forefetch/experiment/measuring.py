"""`measure`: what the rules fetched, and how much faster pages are with them, from a log."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl

from forefetch.calls import taking
from forefetch.experiment.beacons import BeaconCollector
from forefetch.experiment.comparison import METRICS, Comparison, compare
from forefetch.experiment.limits import FEWEST_ADDRESSES
from forefetch.experiment.participants import Participants, participants
from forefetch.experiment.requests import near_own_views, only_in_group
from forefetch.experiment.result import (
    FEWEST_VISITORS,
    METRIC_COLUMNS,
    NO_EXPERIMENT,
    ROUTE_COLUMNS,
    Group,
    Measurement,
    cannot_tell,
    concluded,
    flood_notes,
    left_out_note,
    without_experiment,
)
from forefetch.experiment.routes import busiest_routes
from forefetch.experiment.tiers import with_tiers
from forefetch.logs.io.background import ahead
from forefetch.logs.reading import LogInput, as_table, batches
from forefetch.options import MeasureOptions
from forefetch.units import share

_MISMATCH_SIGMAS = 3.29  # by chance, one experiment in a thousand


@taking(MeasureOptions)
def measure(log: LogInput, options: MeasureOptions) -> Measurement:
    """Compare the visitors who had browser rules with the control group of `export(control=...)`.

    With or without such an experiment, it counts the prefetches by tier. Logs of any size are read in
    bounded memory.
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
    views = collector.views()
    chosen = participants(views) if views.height else None
    if not chosen or chosen.views.is_empty():
        return without_experiment(with_tiers(NO_EXPERIMENT, collector.prefetches, views.clear(), 1, by_route))
    judged = partial(
        compared, requests=collector.requests(), step=collector.step, expected=expected, by_route=by_route
    )
    result, forwarded = judged(chosen), views.filter("forwarded")
    # An owner who began to log the visitors' own addresses still has earlier beacons without them.
    if (
        result.shared_addresses
        and forwarded.height
        and (later := participants(forwarded)).views["address"].n_unique() >= FEWEST_ADDRESSES
    ):
        later.left_out["had only a proxy's address"] = views.height - forwarded.height
        chosen, result = later, judged(later)
    result = replace(result, notes=result.notes + _notes(result, collector, chosen))
    return with_tiers(result, collector.prefetches, chosen.views, collector.step, by_route)


def compared(
    chosen: Participants,
    requests: pl.DataFrame | None = None,
    step: int = 1,
    expected: float | None = None,
    by_route: bool = False,
) -> Measurement:
    """The groups' figures and the verdict, from one address in `step`. The cost needs the `requests`."""
    views = chosen.views
    if expected is None and (logged := views["share"][0]) is not None:
        expected = round(logged, 6)
    control, rules = (_group(views.filter(control=side), step) for side in (True, False))
    groups = Measurement(
        "too-early",
        "",
        control=control,
        rules=rules,
        control_share=expected,
        against="plain" if views["against_plain"][0] else "nothing",
    )
    if chosen.shared_addresses:
        return cannot_tell(groups)
    result = replace(
        groups if requests is None else _with_cost(groups, views, requests),
        metrics=pl.DataFrame(list(_metric_rows(views)), METRIC_COLUMNS, orient="row"),
        routes=pl.DataFrame(list(_route_rows(views)) if by_route else [], ROUTE_COLUMNS, orient="row"),
        groups_fit=None if expected is None else _groups_fit(views, expected),
    )
    metric = "lcp" if 2 * views["lcp"].count() > views.height else "ttfb"
    mean = next(map(Comparison._make, result.metrics.filter(name=metric).drop("name").rows()), None)
    days = views.select(pl.col("time").quantile(0.99) - pl.col("time").quantile(0.01)).item() / 86400
    result = concluded(result, metric, mean, days)
    # Proxies that carry most of the traffic look like floods, and the rest may never be enough.
    return cannot_tell(groups) if result.verdict == "too-early" and chosen.floods_are_proxies else result


def _metric_rows(views: pl.DataFrame) -> Iterator[tuple[Any, ...]]:
    return ((metric, *comparison) for metric in METRICS for comparison in compare(views, metric))


def _route_rows(views: pl.DataFrame) -> Iterator[tuple[Any, ...]]:
    visitors = (pl.col("visitor").filter(pl.col("control") == side).n_unique() for side in (True, False))
    for route, own in busiest_routes(views, pl.min_horizontal(visitors) >= FEWEST_VISITORS):
        yield from ((route, own.height, *row) for row in _metric_rows(own))


def _group(own: pl.DataFrame, step: int) -> Group:
    if own.is_empty():
        return Group()
    prefetched = own.select((pl.col("prefetched") * pl.col("weight")).sum() / pl.sum("weight")).item()
    return Group(own["visitor"].n_unique() * step, own.height * step, prefetched)


def _with_cost(result: Measurement, views: pl.DataFrame, requests: pl.DataFrame) -> Measurement:
    control = _with_requests(result.control, views, requests, control=True)
    rules = _with_requests(result.rules, views, requests, control=False)
    before, after = control.pages_per_view, rules.pages_per_view
    extra = after / before - 1 if before and after else None
    return replace(result, control=control, rules=rules, extra_requests=extra)


def _with_requests(group: Group, views: pl.DataFrame, requests: pl.DataFrame, control: bool) -> Group:
    own = only_in_group(views, control)
    made = near_own_views(requests, views, control).group_by("visitor").sum()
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
    # Browsers that look like one visitor would count once in each group, which swells the smaller one.
    first = pl.col("control", "weight").get(pl.col("time").arg_min())
    visitors = views.group_by("visitor").agg(first)
    total, in_control = visitors.select(pl.sum("weight"), pl.col("control").dot("weight").alias("x")).row(0)
    return bool(
        abs(in_control - expected * total)
        <= _MISMATCH_SIGMAS * (total * expected * (1 - expected)) ** 0.5 + 1
    )


def _notes(result: Measurement, collector: BeaconCollector, chosen: Participants) -> list[str]:
    notes = []
    if result.groups_fit is False:
        actual = result.control.visitors / (result.control.visitors + result.rules.visitors)
        notes.append(
            f"The groups' sizes do not fit: {actual:.1%} of visitors are in the control group, and "
            f"{result.control_share:.1%} should be. One group's beacons are being lost."
        )
    if result.against == "nothing" and result.control.prefetched > max(0.02, result.rules.prefetched / 10):
        notes.append(
            f"{result.control.prefetched:.0%} of the control group's views were prefetched, so something "
            "else prefetches too; the result is what forefetch adds to it."
        )
    left_out = {"had impossible values": collector.invalid, **chosen.left_out}
    notes += [left_out_note(count, "beacon", why) for why, count in left_out.items() if count]
    if not chosen.shared_addresses:
        floods = flood_notes(chosen.flooded, chosen.views.height, "beacon")
        notes += floods[:1] if result.shared_addresses else floods  # the sentence already says what to log
    if collector.step > 1:
        notes.append(f"The figures come from a sample of one address in {collector.step}.")
    return notes
