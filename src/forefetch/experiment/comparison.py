"""Comparing two groups' timings, with intervals that hold for few visitors and skewed times."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

METRICS = ("ttfb", "lcp")
STATISTICS = ("mean", "median", "p75")

Floats = NDArray[np.float64]

_QUANTILES = np.array([0.5, 0.75])
_FEWEST = 5  # visitors in a group; fewer can be dealt in too few ways to show 2.5%
_DEALS = 2000
_BUNDLES = 120  # a group of many visitors is dealt in this many random bundles, which gives the same spread


class Comparison(NamedTuple):
    """In milliseconds. `difference` is `rules` less `control`, and lies from `low` to `high` with 95%."""

    statistic: str
    control: float
    rules: float
    difference: float
    low: float
    high: float


class _Sample(NamedTuple):
    """One group's views, in order of their values. Its visitors are numbered from 0."""

    value: Floats
    weight: Floats
    visitor: NDArray[np.int64]

    @property
    def visitors(self) -> int:
        return int(self.visitor.max(initial=-1)) + 1


def compare(views: pl.DataFrame, metric: str) -> list[Comparison]:
    """Each statistic of a metric, over whole groups; nothing if a group has too few visitors."""
    value, weight = (views[name].cast(pl.Float64).to_numpy() for name in (metric, "weight"))
    visitor, is_control = views["visitor"].to_numpy(), views["control"].to_numpy()
    samples = []
    for in_group in (is_control, ~is_control):
        rows = np.flatnonzero(in_group & ~np.isnan(value))
        rows = rows[np.argsort(value[rows])]
        samples.append(_Sample(value[rows], weight[rows], np.unique(visitor[rows], return_inverse=True)[1]))
    if min(sample.visitors for sample in samples) < _FEWEST:
        return []
    control, rules, low, high = np.column_stack([_means(*samples), _quantiles(*samples)])
    # Whole milliseconds, rounded outwards, so that an interval leaves out zero exactly when it is printed so.
    interval = np.floor(low.round(3)), np.ceil(high.round(3))
    figures = np.column_stack([control, rules, rules - control, *interval]).round(1) + 0.0  # never -0
    return [Comparison(name, *row) for name, row in zip(STATISTICS, figures.tolist(), strict=True)]


def _means(control: _Sample, rules: _Sample) -> Floats:
    """Both means, and the interval of their difference, by a studentized permutation test of visitors.

    The visitors are dealt into two groups again and again, as the lot might have dealt them. The deals show
    how many standard errors a difference reaches by chance, on each side. If the rules have no effect, that
    is exact for any distribution. A bootstrap is not, since a small group often lacks the slow visitors.
    """
    size = max(1, min(control.visitors, rules.visitors) // _BUNDLES)
    groups = [_moments(sample, sample.visitors // size) for sample in (control, rules)]
    counts = [group.shape[1] for group in groups]
    control_mean, rules_mean, error = _welch(groups[0].sum(axis=1), groups[1].sum(axis=1), counts)
    pooled, deals = np.hstack(groups), _subsets(sum(counts), min(counts))
    smaller = np.array([moment[deals].sum(axis=1) for moment in pooled])
    larger = pooled.sum(axis=1, keepdims=True) - smaller
    one, other = (smaller, larger) if counts[0] <= counts[1] else (larger, smaller)
    first, second, errors = _welch(one, other, counts)
    low, high = rules_mean - control_mean - error * np.quantile((second - first) / errors, (0.975, 0.025))
    return np.array([control_mean, rules_mean, low, high])


def _moments(sample: _Sample, bundles: int) -> Floats:
    """A column for each bundle of visitors: its total time, its weight, and the products of those."""
    bundle = sample.visitor % bundles
    total, weight = np.bincount(bundle, sample.weight * sample.value), np.bincount(bundle, sample.weight)
    return np.array([total, weight, total * total, total * weight, weight * weight])


def _welch(first: Floats, second: Floats, counts: list[int]) -> tuple[Floats, Floats, Floats]:
    """Two groups' means and the standard error of their difference, from the sums of their `_moments`."""
    means, variance = [], np.full_like(first[0], 1e-12)
    for (total, weight, squares, products, weight_squares), count in zip(
        (first, second), counts, strict=True
    ):
        means.append(mean := total / weight)
        residuals = np.maximum(squares - 2 * mean * products + mean**2 * weight_squares, 0)
        variance += residuals / weight**2 * count / (count - 1)
    return means[0], means[1], np.sqrt(variance)


def _subsets(count: int, size: int) -> NDArray[np.int64]:
    """Rows of `size` different numbers below `count`. Each shuffle is cut into as many rows as it holds."""
    each = count // size
    shuffles = np.random.default_rng(0).permuted(np.tile(np.arange(count), (-(-_DEALS // each), 1)), axis=1)
    return shuffles[:, : each * size].reshape(-1, size)[:_DEALS]


def _quantiles(control: _Sample, rules: _Sample) -> Floats:
    """Both groups' quantiles, and the intervals of their differences, which keep each group's asymmetry."""
    (before, before_low, before_high), (after, after_low, after_high) = map(_woodruff, (control, rules))
    low = after - before - np.hypot(after - after_low, before_high - before)
    high = after - before + np.hypot(after_high - after, before - before_low)
    return np.array([before, after, low, high])


def _woodruff(sample: _Sample) -> Floats:
    """A group's quantiles and their intervals: the values at the ends of the interval of the share below."""
    weight = sample.weight / sample.weight.sum()
    ranks, shares = weight.cumsum() - weight / 2, np.bincount(sample.visitor, weight)
    quantiles = np.interp(_QUANTILES, ranks, sample.value)
    residuals = np.array(
        [
            np.bincount(sample.visitor, weight * ((sample.value <= quantile) - share))
            for quantile, share in zip(quantiles, _QUANTILES, strict=True)
        ]
    )
    # A visitor with many views pulls the quantile towards them, and leaves fewer degrees of freedom.
    error = np.sqrt((residuals**2 / (1 - shares)).sum(axis=1))
    margin = _student(max(1 / (shares**2).sum() - 1, 1)) * error
    ends = np.interp([_QUANTILES - margin, _QUANTILES + margin], ranks, sample.value)
    return np.vstack([quantiles, ends])


def _student(freedom: float) -> float:
    """The 97.5th percentile of Student's distribution, by the first terms of its series."""
    return 1.96 + 2.372 / freedom + 2.823 / freedom**2
