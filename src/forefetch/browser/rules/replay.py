"""Page views replayed against immediate rules, for every probability threshold at once."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forefetch.browser.rules.candidates import LOWEST_PROBABILITY
from forefetch.mining.address_sketch import GROUPS
from forefetch.mining.page_views import Timing, shown_pages

Table = NDArray[np.float64]

THRESHOLDS = np.arange(380, round(LOWEST_PROBABILITY * 400) - 1, -1) / 400
_RESAMPLES = 1000


@dataclass(frozen=True)
class RuleReplay:
    """Each table has a row for each group of addresses and a column for each of `THRESHOLDS`."""

    clicks: Table  # one column
    rules: NDArray[np.int64]  # one row
    fetches: Table
    wasted_bytes: Table
    instant: Table
    surely_instant: Table
    possibly_instant: Table

    @cached_property
    def instant_intervals(self) -> Table:
        """The 95% interval of the share of clicks made instant, as a low row and a high row."""
        return ratio_interval(self.instant, self.clicks, otherwise=0)

    @cached_property
    def waste_intervals(self) -> Table:
        """The 95% interval of wasted fetches per instant click; infinite where there may be no such click."""
        return ratio_interval(self.fetches - self.instant, self.instant, np.inf).clip(0)


def replay(rules: pl.DataFrame, views: pl.DataFrame) -> RuleReplay:
    """Each page shown fetches all of its rules, whether or not a click follows.

    Rules that are `withdrawn` cost their fetches and earn nothing.
    """
    rules = rules.with_columns(level=levels_of(rules))
    shown = shown_pages(views).group_by("group", source="key").len("fetches")
    fetched = shown.join(rules, on="source")
    clicks = views.filter(pl.col("timing") != Timing.NO_CLICK)
    published = rules.filter(~pl.col("withdrawn"))
    served = clicks.join(published, on=["source", "key"])
    instant = pl.col("timing") >= Timing.LIKELY
    fetched_bytes = _totals(fetched, pl.col("fetches").cast(pl.Float64) * pl.col("size"))
    return RuleReplay(
        clicks=np.bincount(clicks["group"].to_numpy(), minlength=GROUPS).astype(np.float64)[:, None],
        rules=np.bincount(published["level"].to_numpy(), minlength=len(THRESHOLDS)).cumsum(),
        fetches=_totals(fetched, pl.col("fetches")),
        wasted_bytes=fetched_bytes - _totals(served, instant * pl.col("size")),
        instant=_totals(served, instant),
        surely_instant=_totals(served, pl.col("timing") >= Timing.SURE),
        possibly_instant=_totals(served, pl.col("timing") >= Timing.POSSIBLE),
    )


def levels_of(rules: pl.DataFrame) -> NDArray[np.intp]:
    """The first of `THRESHOLDS` that admits each rule."""
    return np.searchsorted(-THRESHOLDS, -rules["probability"].to_numpy())


def _totals(rows: pl.DataFrame, amount: pl.Expr) -> Table:
    table = np.zeros((GROUPS, len(THRESHOLDS)))
    amounts = rows.select(amount.cast(pl.Float64)).to_series().to_numpy()
    np.add.at(table, (rows["group"].to_numpy(), rows["level"].to_numpy()), amounts)
    return table.cumsum(axis=1)


def ratio_interval(parts: Table, wholes: Table, otherwise: float) -> Table:
    """A 95% interval by a bootstrap over groups of addresses, as one person's clicks are alike."""
    # Neighbouring thresholds mostly admit the same rules, and so have equal columns.
    both = np.vstack(np.broadcast_arrays(parts, wholes))
    differs = np.append(True, (both[:, 1:] != both[:, :-1]).any(axis=0))
    part, whole = (_resamples() @ half for half in np.split(both[:, differs], 2))
    ratios = np.divide(part, whole, out=np.full_like(part, otherwise), where=whole > 0)
    return np.quantile(ratios, [0.025, 0.975], axis=0, method="nearest")[:, differs.cumsum() - 1]


@cache
def _resamples() -> Table:
    draws = np.random.default_rng(0).multinomial(GROUPS, np.full(GROUPS, 1 / GROUPS), _RESAMPLES)
    return draws.astype(np.float64)
