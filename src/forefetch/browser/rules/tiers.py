"""Clicks replayed against all three tiers: immediate, eager and moderate."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from forefetch.browser.rules import hovering
from forefetch.browser.rules.hovering import CONSERVATIVE, EAGER, MODERATE, Floats
from forefetch.browser.rules.links import NO_ROUTE, SafeLinks
from forefetch.browser.rules.replay import THRESHOLDS, RuleReplay, levels_of, replay
from forefetch.mining.page_views import Timing

NO_LEVEL = -1
_WORST_RULE = 3  # no rule by itself may waste more than this many budgets, however good the others are
# The same limit on an eager rule's price, which counts only what the rule adds to a moderate one.
_WORST_PRICE = 5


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
    served = rules.with_columns(level=levels_of(rules)).filter(~pl.col("withdrawn"))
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
