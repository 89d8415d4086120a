"""Comparing two groups' timings: each client's influence is limited, and intervals come from a bootstrap."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forefetch.predict.blend.reranker import one_thread

METRICS = ("ttfb", "lcp")

_FEWEST_ADDRESSES = 10  # with fewer, they are a load balancer's
_FLOOD_VIEWS, _FLOOD_FACTOR = 100, 10
STATISTICS = ("mean", "median", "p75")

Floats = NDArray[np.float64]

_QUANTILES = (0.5, 0.75)
_RESAMPLES = 2000
_MOST_UNITS = 400  # more visitors than this are resampled in random bundles, which gives the same spread
_MOST_BINS = 300


def limited(views: pl.DataFrame) -> tuple[pl.DataFrame, int]:
    """The views with a `weight` and with capped timings, and the number left out as floods.

    No address weighs more, or reports longer times, than several others do. Both groups get the same limits.
    """
    client = "address" if views["address"].n_unique() >= _FEWEST_ADDRESSES else "visitor"
    clients = views.group_by(client).agg(pl.len(), pl.col(METRICS).max())
    most_views = _reached_by_several(clients["len"])
    views = views.join(clients.select(client, "len"), on=client, maintain_order="left")
    kept = views.filter(pl.col("len") <= max(_FLOOD_VIEWS, _FLOOD_FACTOR * most_views))
    capped = (pl.col(name).clip(upper_bound=_reached_by_several(clients[name])) for name in METRICS)
    weight = (most_views / pl.col("len")).clip(upper_bound=1)
    return kept.with_columns(*capped, weight=weight).drop("len"), views.height - kept.height


def _reached_by_several(values: pl.Series) -> float:
    """The highest value that three clients reach, or one in a hundred if that is more."""
    values = values.drop_nulls()
    highest = (
        values.top_k(max(3, len(values) // 100)) if len(values) >= _FEWEST_ADDRESSES else values.top_k(1)
    )
    return float(highest.to_numpy().min(initial=2**31))


class Comparison(NamedTuple):
    """In milliseconds. `difference` is `rules` less `control`, and lies from `low` to `high` with 95%."""

    statistic: str
    control: float
    rules: float
    difference: float
    low: float
    high: float


def compare(views: pl.DataFrame, metric: str) -> list[Comparison]:
    """Each statistic of a metric, over whole groups. It takes two visitors in each group."""
    views = views.select("visitor", "control", "weight", value=pl.col(metric).cast(pl.Float64)).drop_nulls()
    groups = [views.filter(control=control).sort("value", "visitor") for control in (True, False)]
    if (fewest := min(group["visitor"].n_unique() for group in groups)) < 2:
        return []
    random = np.random.default_rng(0)
    with one_thread():
        (control, control_errors), (rules, rules_errors) = (_estimate(group, random) for group in groups)
    # Resampling few visitors understates the spread, as the normal distribution does beside Student's.
    widening = 1 + 2.5 / (fewest - 1)
    low, high = (
        rules - control + widening * np.quantile(rules_errors - control_errors, (0.025, 0.975), axis=0)
    )
    figures = np.column_stack([control, rules, rules - control, low, high]).round(1).tolist()
    return [Comparison(name, *row) for name, row in zip(STATISTICS, figures, strict=True)]


def _estimate(group: pl.DataFrame, random: np.random.Generator) -> tuple[Floats, Floats]:
    """The statistics of views in order of their values, and by how much each resample differs from them."""
    value, weight = group["value"].to_numpy(), group["weight"].to_numpy()
    quantiles = np.quantile(value, _QUANTILES, weights=weight, method="inverted_cdf")
    unit = (group["visitor"].rank("dense").to_numpy().astype(np.int64) - 1) % _MOST_UNITS
    units = int(unit.max()) + 1
    edges = value[np.linspace(0, len(value) - 1, min(len(value), _MOST_BINS)).astype(np.int64)]
    edges = np.unique(edges)
    cells = unit * len(edges) + np.searchsorted(edges, value)
    below = np.bincount(cells, weight, units * len(edges)).reshape(units, -1).cumsum(axis=1)
    # The first row takes each unit once, and is what the resamples are measured from.
    draws = np.vstack([np.ones(units), random.multinomial(units, np.full(units, 1 / units), _RESAMPLES)])
    cumulative = draws @ below
    means = draws @ np.bincount(unit, weight * value) / cumulative[:, -1]
    resampled = np.column_stack([means, *(_quantile(cumulative, edges, share) for share in _QUANTILES)])
    return np.array([means[0], *quantiles]), resampled[1:] - resampled[0]


def _quantile(cumulative: Floats, edges: Floats, share: float) -> Floats:
    """For each row of weights at or below the edges, the value at which it reaches a share of its total."""
    wanted, rows = share * cumulative[:, -1], np.arange(len(cumulative))
    upper = (cumulative < wanted[:, None]).sum(axis=1)
    lower = np.maximum(upper - 1, 0)
    rise = np.maximum(cumulative[rows, upper] - cumulative[rows, lower], 1e-12)
    between: Floats = edges[upper] - (edges[upper] - edges[lower]) * (cumulative[rows, upper] - wanted) / rise
    return between
