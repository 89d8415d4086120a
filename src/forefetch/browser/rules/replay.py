"""Replaying page views against the rules that name next pages, for every threshold at once."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forefetch.browser.rules.candidates import LOWEST_PROBABILITY
from forefetch.browser.rules.hovering import Device, Floats, Spread
from forefetch.mining.address_sketch import GROUPS
from forefetch.mining.page_views import Timing, shown_pages

THRESHOLDS = np.geomspace(0.95, LOWEST_PROBABILITY, 380).round(4)
NO_LEVEL = -1
EVERY_LINK = len(THRESHOLDS)  # the eager level of the plain rule, which takes all safe links
_RESAMPLES = 1000
_NEAR_THE_BEST = 0.95  # of what the best selection saves beyond the moderate rule
_WORST_RULE = 3  # no rule by itself may waste more than this many budgets, however good the others are


@dataclass(frozen=True)
class RuleReplay:
    """Of immediate rules. Each table has a row for each group of addresses and a column for each level."""

    clicks: Floats  # one column
    fetches: Floats
    wasted_bytes: Floats
    instant: Floats
    surely: Floats  # instant even if the clicks of unclear timing came too early
    possibly: Floats  # instant if none of those did

    def at(self, level: int) -> "RuleReplay":
        """The one column of this level."""
        clicks, *tables = (getattr(self, name) for name in self.__dataclass_fields__)
        return RuleReplay(clicks, *(table[:, [level]] * (level != NO_LEVEL) for table in tables))

    def wasting(self, factor: float) -> "RuleReplay":
        """With so many times the waste."""
        fetches = self.instant + factor * (self.fetches - self.instant)
        return replace(self, fetches=fetches, wasted_bytes=factor * self.wasted_bytes)

    def __add__(self, other: "RuleReplay") -> "RuleReplay":
        return RuleReplay(*(getattr(self, name) + getattr(other, name) for name in self.__dataclass_fields__))

    @cached_property
    def instant_intervals(self) -> Floats:
        """The 95% interval of the share of clicks made instant, as a low row and a high row."""
        return ratio_interval(self.instant, self.clicks, otherwise=0)

    @cached_property
    def waste_intervals(self) -> Floats:
        """The 95% interval of wasted fetches per instant click; infinite where there may be no such click."""
        return ratio_interval(self.fetches - self.instant, self.instant, np.inf).clip(0)


def replay(rules: pl.DataFrame, views: pl.DataFrame) -> RuleReplay:
    """Each page shown fetches all of its rules, whether or not a click follows. It counts by its `weight`.

    Rules that are `withdrawn` cost their fetches and earn nothing.
    """
    rules, weight = rules.with_columns(level=levels_of(rules["probability"])), pl.col("weight")
    shown = shown_pages(views).group_by("group", source="key").agg(weight.sum())
    fetched = shown.join(rules, on="source")
    clicks = views.filter(pl.col("timing") != Timing.NO_CLICK)
    served = clicks.join(rules.filter(~pl.col("withdrawn")), on=["source", "key"])
    instant = weight * (pl.col("timing") >= Timing.LIKELY)
    return RuleReplay(
        clicks=np.bincount(clicks["group"], clicks["weight"], GROUPS).astype(np.float64)[:, None],
        fetches=_totals(fetched, weight),
        wasted_bytes=_totals(fetched, weight * pl.col("size")) - _totals(served, instant * pl.col("size")),
        instant=_totals(served, instant),
        surely=_totals(served, weight * (pl.col("timing") >= Timing.SURE)),
        possibly=_totals(served, weight * (pl.col("timing") >= Timing.POSSIBLE)),
    )


def levels_of(shares: pl.Series) -> NDArray[np.intp]:
    """The index of the first of `THRESHOLDS` that admits each share; beyond them all if none does."""
    return np.searchsorted(-THRESHOLDS, -shares.fill_null(0).to_numpy())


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
    """The rules that one kind of device gets besides the moderate one, as indexes into `THRESHOLDS`."""

    immediate: int = NO_LEVEL  # the least `probability` of a rule that is immediate
    eager: int = NO_LEVEL  # the least `share` of one that is eager; or `EVERY_LINK`


def with_skims(views: pl.DataFrame) -> pl.DataFrame:
    """Add the share of each click's passing hovers that are `skimmed` over links of the `early` rule.

    As in `Spread`, half of them fall evenly over the page's links.
    """
    link = pl.when(pl.col("timing") != Timing.NO_CLICK).then("key")
    evenly = pl.col("early").filter(link.is_first_distinct() & link.is_not_null()).mean().over("source")
    return views.with_columns(skimmed=((pl.col("early") + evenly) / 2 * link.is_not_null()).fill_null(0))


class TierReplay:
    """Page views against all tiers of rules.

    `views` also have the `wait` of each click, and say whether a route's rule `covers` it and fetches it
    `early`, before the press. They are `with_skims`.
    """

    def __init__(self, rules: pl.DataFrame, views: pl.DataFrame) -> None:
        self.immediate = replay(rules, views)
        self.shown = float(shown_pages(views)["weight"].sum())
        self._rules = rules.filter(~pl.col("withdrawn"))
        self._clicks = clicks = views.filter(pl.col("timing") != Timing.NO_CLICK).join(
            self._rules.select("source", "key", "probability", "share"), on=["source", "key"], how="left"
        )
        self.group = clicks["group"].to_numpy()
        self.wait, self._weight, self._covers, self._early = (
            clicks[name].cast(pl.Float64).to_numpy() for name in ("wait", "weight", "covers", "early")
        )
        self._skimmed = float(self._weight @ clicks["skimmed"].to_numpy())
        timely = clicks["probability"] * (clicks["timing"] >= Timing.LIKELY)
        self._levels = levels_of(timely), levels_of(clicks["share"])
        self._gains, self._skims = cache(self._gains_on), cache(self._skims_by)

    def saved(self, device: Device, chosen: Selection, signed_out: float, pace: float) -> Floats:
        """The seconds that each click saves, if that share of the visitors fetch before the press."""
        pressed, moderate, eager, at_once = self._by_trigger(device, pace)
        immediate, level = self._levels
        early = np.where(
            immediate <= chosen.immediate, at_once, np.where(level <= chosen.eager, eager, moderate)
        )
        return np.asarray(self._weight * (signed_out * early + (1 - signed_out) * pressed))

    def wasted(self, device: Device, chosen: Selection) -> float:
        """All fetches that no click uses, if everyone is signed out."""
        # A link that has been fetched at once is not fetched again when it is hovered.
        hovered = device.moderate.waste * max(
            self._skimmed - self._skims(device.spread)[0][chosen.immediate + 1], 0
        )
        return float(hovered + self.added(device)[chosen.immediate + 1, chosen.eager + 1])

    def added(self, device: Device) -> Floats:
        """The most that each selection wastes beyond the moderate rule, in a table as of `_by_selection`."""
        at_once = device.immediate.waste * (self.immediate.fetches - self.immediate.instant).sum(axis=0).clip(
            0
        )
        skimmed = (device.eager.waste - device.moderate.waste) * self._skims(device.spread)[1]
        return np.asarray(np.append(0, at_once)[:, None] + skimmed)

    def select(self, device: Device, budget: float, allowed: NDArray[np.bool_], latest: Self) -> Selection:
        """Of the `allowed` selections, the one that saves most waiting within the budget.

        Immediate rules must keep within it at the high end of their interval. Eager ones count a click as
        instant by the share of its wait that they save.

        Once rules are deployed, as many immediate ones may stay as are measured to keep within the budget.
        And since many mixes save about the same, the one most like them on the `latest` views is taken if
        it comes near the best.
        """
        (seconds, clicks, left), wasted = self._gains(device), self.added(device)
        allowance, deployed = budget / device.immediate.waste, device.deployed
        rows = self.immediate.waste_intervals[1] <= allowance
        if deployed and deployed.waste <= budget:
            rows |= latest.shares[0][1:, 0] <= deployed.immediate
        rows &= _WORST_RULE * allowance * left >= 1 / THRESHOLDS - 1
        fits = allowed & (wasted - wasted[:, :1] <= budget * (clicks - clicks[:, :1]) + 1e-9)
        fits[1:] &= rows[:, None]
        merit = saved = np.where(fits, seconds.round(6), -1)
        if deployed:
            change = abs(latest.shares[0] - deployed.immediate) + abs(latest.shares[1] - deployed.eager)
            merit = np.where(saved >= _NEAR_THE_BEST * saved.max(), -change.round(6), -np.inf)
        # Of equal merit, the one with most immediate rules and fewest eager ones.
        row, column = map(int, np.unravel_index(np.argmax(merit[::-1]), merit.shape))
        row = len(THRESHOLDS) - row
        # Whatever its price, the plain eager rule is better if it saves more for no more requests.
        if allowed[0, -1] and seconds[0, -1] > saved.max() + 1e-6 and wasted[0, -1] <= wasted[row, column]:
            return Selection(eager=EVERY_LINK)
        return Selection(row - 1, column - 1)

    @cached_property
    def shares(self) -> tuple[Floats, Floats]:
        """For each selection, the shares of `early` clicks that its immediate and its eager rules serve."""
        clicks = self._weight * self._early / max(self._weight @ self._early, 1e-9)
        return _by_selection(*self._levels, clicks, 0 * clicks), _by_selection(
            *self._levels, 0 * clicks, clicks
        )

    def _by_trigger(self, device: Device, pace: float = 1.0) -> tuple[Floats, Floats, Floats, Floats]:
        """What each click saves on the press, under the moderate rule, an eager one and an immediate one."""
        pressed = device.press.saved(self.wait) * self._covers
        moderate, eager = (
            np.where(self._early, trigger.saved(self.wait, pace), pressed)
            for trigger in (device.moderate, device.eager)
        )
        return pressed, moderate, eager, device.immediate.saved(self.wait)

    def _gains_on(self, device: Device) -> tuple[Floats, Floats, float]:
        """The seconds, and the shares of clicks' waits, that each selection saves beyond the moderate rule.

        With them comes the share of a wait that the moderate rule leaves.
        """
        _, moderate, eager, at_once = self._by_trigger(device)
        seconds, clicks = (
            _by_selection(*self._levels, (at_once - moderate) * weight, (eager - moderate) * weight)
            for weight in (self._weight, self._weight / self.wait)
        )
        return seconds, clicks, 1 - (moderate @ self._early) / max(self.wait @ self._early, 1e-9)

    def _skims_by(self, spread: Spread) -> tuple[Floats, Floats]:
        """The clicks' worth of passing hovers on immediate links by level, and on eager ones by selection."""
        weight = pl.col("weight").sum()
        rules = (
            self._rules.join(self._clicks.group_by("source").agg(clicks=weight), on="source")
            .join(self._clicks.group_by("source", "key").agg(own=weight), on=["source", "key"], how="left")
            .with_columns(others=pl.col("clicks") - pl.col("own").fill_null(0))
        )
        skims = (
            rules.select(pl.col("others") * (spread.popular * pl.col("share") + spread.even))
            .to_series()
            .to_numpy()
        )
        levels = levels_of(rules["probability"]), levels_of(rules["share"])
        at_once, eager = (
            _by_selection(*levels, skims, 0 * skims)[:, 0],
            _by_selection(*levels, 0 * skims, skims),
        )
        eager[:, -1] = (self._skimmed - at_once).clip(0)
        return at_once, eager


def _by_selection(
    immediate: NDArray[np.intp], eager: NDArray[np.intp], at_once: Floats, early: Floats
) -> Floats:
    """Totals with a row for each immediate level and a column for each eager one, both from `NO_LEVEL` on.

    An item adds `at_once` from its `immediate` level on, and otherwise `early` from its `eager` level on.
    """
    steps = np.zeros((len(THRESHOLDS) + 2, len(THRESHOLDS) + 2))
    np.add.at(steps[:, 0], immediate + 1, at_once)
    np.add.at(steps[0], eager + 1, early)
    np.add.at(steps, (immediate + 1, eager + 1), -early)
    return steps.cumsum(axis=0).cumsum(axis=1)[:-1]
