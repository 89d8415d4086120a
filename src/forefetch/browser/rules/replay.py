"""Replaying page views against all three tiers of rules, for every probability threshold at once."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forefetch.browser.rules import hovering
from forefetch.browser.rules.candidates import LOWEST_PROBABILITY
from forefetch.browser.rules.hovering import CONSERVATIVE, EAGER, MODERATE, Floats
from forefetch.browser.rules.links import NO_ROUTE, SafeLinks
from forefetch.mining.address_sketch import GROUPS
from forefetch.mining.page_views import Timing, shown_pages

THRESHOLDS = np.arange(380, round(LOWEST_PROBABILITY * 400) - 1, -1) / 400
_RESAMPLES = 1000
NO_LEVEL = -1
_WORST_RULE = 3  # no rule by itself may waste more than this many budgets, however good the others are
# The same limit on an eager rule's price, which counts only what the rule adds to a moderate one.
_WORST_PRICE = 5


@dataclass(frozen=True)
class RuleReplay:
    """Each table has a row for each group of addresses and a column for each of `THRESHOLDS`."""

    clicks: Floats  # one column
    rules: NDArray[np.int64]  # one row
    fetches: Floats
    wasted_bytes: Floats
    instant: Floats
    surely: Floats  # instant even if the clicks of unclear timing came too early
    possibly: Floats  # instant if none of those did

    @cached_property
    def instant_intervals(self) -> Floats:
        """The 95% interval of the share of clicks made instant, as a low row and a high row."""
        return ratio_interval(self.instant, self.clicks, otherwise=0)

    @cached_property
    def waste_intervals(self) -> Floats:
        """The 95% interval of wasted fetches per instant click; infinite where there may be no such click."""
        return ratio_interval(self.fetches - self.instant, self.instant, np.inf).clip(0)


def replay(rules: pl.DataFrame, views: pl.DataFrame) -> RuleReplay:
    """Each page shown fetches all of its rules, whether or not a click follows.

    Rules that are `withdrawn` cost their fetches and earn nothing.
    """
    rules = rules.with_columns(level=_levels_of(rules))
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
        surely=_totals(served, pl.col("timing") >= Timing.SURE),
        possibly=_totals(served, pl.col("timing") >= Timing.POSSIBLE),
    )


def _levels_of(rules: pl.DataFrame) -> NDArray[np.intp]:
    """The first of `THRESHOLDS` that admits each rule."""
    return np.searchsorted(-THRESHOLDS, -rules["probability"].to_numpy())


def _totals(rows: pl.DataFrame, amount: pl.Expr) -> Floats:
    table = np.zeros((GROUPS, len(THRESHOLDS)))
    amounts = rows.select(amount.cast(pl.Float64)).to_series().to_numpy()
    np.add.at(table, (rows["group"].to_numpy(), rows["level"].to_numpy()), amounts)
    return table.cumsum(axis=1)


def ratio_interval(parts: Floats, wholes: Floats, otherwise: float) -> Floats:
    """A 95% interval by a bootstrap over groups of addresses, as one person's clicks are alike."""
    # Neighbouring thresholds mostly admit the same rules, and so have equal columns.
    both = np.vstack(np.broadcast_arrays(parts, wholes))
    differs = np.append(True, (both[:, 1:] != both[:, :-1]).any(axis=0))
    part, whole = (_resamples() @ half for half in np.split(both[:, differs], 2))
    ratios = np.divide(part, whole, out=np.full_like(part, otherwise), where=whole > 0)
    return np.quantile(ratios, [0.025, 0.975], axis=0, method="nearest")[:, differs.cumsum() - 1]


@cache
def _resamples() -> Floats:
    draws = np.random.default_rng(0).multinomial(GROUPS, np.full(GROUPS, 1 / GROUPS), _RESAMPLES)
    return draws.astype(np.float64)


class Selection(NamedTuple):
    """Which of the ranked immediate and eager rules are used."""

    level: int = NO_LEVEL  # the index in THRESHOLDS of the least probability of an immediate rule
    pairs: int = 0  # how many of the cheapest pairs of routes are eager


@dataclass(frozen=True)
class TierReplay:
    immediate: RuleReplay
    clicks: pl.DataFrame
    """`group`, `wait`, `phone`, whether a route rule `covers` it, and the `level` and the `pair` from which
    on an immediate or an eager rule serves it."""
    prices: Floats
    eager_waste: Floats
    """For each number of eager pairs, the fetches that they waste beyond moderate rules."""

    def select(self, budget: float, with_immediate: bool = True) -> Selection:
        """The rules that save most waiting while all tiers together keep within the budget.

        A click counts as instant by the share of its wait that is saved. The immediate rules must also keep
        within the budget by themselves, at the high end of their interval.
        """
        within = self.immediate.waste_intervals[1] <= budget
        within &= with_immediate & (_WORST_RULE * budget >= 1 / THRESHOLDS - 1)
        levels = np.flatnonzero(within)
        rows = np.concatenate([[0], levels + 1])
        columns = int(np.searchsorted(self.prices, _WORST_PRICE * budget, side="right")) + 1
        seconds, instant, wasted = (table[rows, :columns] for table in self._tables)
        fits = wasted <= budget * instant
        if not fits.any():  # the moderate rules, which every site gets, are over it by themselves
            return Selection(int(levels.max(initial=NO_LEVEL)))
        saved = np.where(fits, seconds.round(6), -1)
        row, pairs = np.unravel_index(np.argmax(saved[::-1]), saved.shape)
        return Selection(int(rows[::-1][row]) - 1, int(pairs))

    def saved(self, selection: Selection, early: float, hover: float) -> Floats:
        """The seconds that each click saves, if the share `early` get the rules of a stranger."""
        wait, phone, covers, level, pair = self._columns
        eager, moderate, pressed = (
            each.saved(wait, phone, hover) * covers for each in (EAGER, MODERATE, CONSERVATIVE)
        )
        saved = np.where(level <= selection.level, wait, np.where(pair < selection.pairs, eager, moderate))
        return early * saved + (1 - early) * pressed

    def wasted(self, selection: Selection) -> float:
        """All fetches that no click uses, if everyone is a stranger."""
        hovered = MODERATE.waste(self._columns[1]).sum() + self.eager_waste[selection.pairs]
        return float(hovered + self._wasted_at_once[selection.level + 1])

    @cached_property
    def _columns(self) -> tuple[Floats, ...]:
        names = ("wait", "phone", "covers", "level", "pair")
        return tuple(self.clicks[name].cast(pl.Float64).to_numpy() for name in names)

    @cached_property
    def _wasted_at_once(self) -> Floats:
        return np.concatenate([[0], (self.immediate.fetches - self.immediate.instant).sum(axis=0).clip(0)])

    @cached_property
    def _tables(self) -> tuple[Floats, Floats, Floats]:
        """Seconds saved, instant clicks and wasted fetches, by `level` + 1 and by `pairs`."""
        wait, phone, covers, level, pair = self._columns
        moderate, eager = (each.saved(wait, phone) * covers for each in (MODERATE, EAGER))
        row, column = level.astype(np.intp) + 1, pair.astype(np.intp) + 1

        def total(weight: Floats) -> Floats:
            steps = np.zeros((len(THRESHOLDS) + 2, len(self.prices) + 2))
            steps[0, 0] = moderate @ weight
            np.add.at(steps[0], column, (eager - moderate) * weight)
            np.add.at(steps[:, 0], row, (wait - moderate) * weight)
            np.add.at(steps, (row, column), (moderate - eager) * weight)  # served by both, and counted twice
            return steps.cumsum(axis=0).cumsum(axis=1)[:-1, :-1]

        wasted = self._wasted_at_once[:, None] + self.eager_waste + MODERATE.waste(phone).sum()
        return total(np.ones_like(wait)), total(1 / wait), wasted


def replay_tiers(
    rules: pl.DataFrame,
    pairs: pl.DataFrame,
    links: SafeLinks,
    known: pl.Series,
    views: pl.DataFrame,
    page_seconds: float,
) -> TierReplay:
    """Replay `views` against immediate `rules`, eager `pairs`, and the routes of the `known` pages."""
    served = rules.with_columns(level=_levels_of(rules)).filter(~pl.col("withdrawn"))
    numbered = pairs.with_row_index("pair")
    clicks = (
        links.with_routes(views.filter(pl.col("timing") != Timing.NO_CLICK), known)
        .join(served.select("source", "key", "level"), on=["source", "key"], how="left")
        .join(numbered, on=["source_route", "route"], how="left")
        .select(
            "group",
            "phone",
            "source_route",
            wait=pl.col("seconds").fill_null(page_seconds) + hovering.ROUND_TRIP_SECONDS,
            covers=pl.col("route") != NO_ROUTE,
            level=pl.when(pl.col("timing") >= Timing.LIKELY).then("level").fill_null(len(THRESHOLDS)),
            pair=pl.col("pair").fill_null(pairs.height),
        )
    )
    phone = clicks["phone"].cast(pl.Float64).to_numpy()
    more = clicks.select("source_route", more=EAGER.waste(phone) - MODERATE.waste(phone))
    by_pair = pairs.join(
        more.group_by("source_route").sum(), on="source_route", how="left", maintain_order="left"
    )
    eager_waste = (by_pair["hover_share"] * by_pair["more"].fill_null(0)).to_numpy()
    return TierReplay(
        replay(rules, views), clicks, pairs["price"].to_numpy(), np.concatenate([[0], eager_waste.cumsum()])
    )
