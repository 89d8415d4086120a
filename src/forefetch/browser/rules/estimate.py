"""What rules gain and waste on held-out page views: the wait that they save, and a curve over the budget."""

import math
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import polars as pl

from forefetch.browser.rules import hovering
from forefetch.browser.rules.calibration import Basis, Calibration
from forefetch.browser.rules.hovering import Device
from forefetch.browser.rules.replay import (
    EVERY_LINK,
    NO_LEVEL,
    THRESHOLDS,
    Selection,
    TierReplay,
    ratio_interval,
)
from forefetch.mining.address_sketch import GROUPS, linear_count
from forefetch.mining.page_views import Timing, shown_pages

Selections = dict[Device, Selection]
ChoiceName = Literal["nothing", "hover", "forefetch", "eager"]

_PACES = (
    hovering.QUICK_HOVER_SECONDS / hovering.HOVER_SECONDS,
    1.0,
    hovering.SLOW_HOVER_SECONDS / hovering.HOVER_SECONDS,
)


@dataclass(frozen=True)
class Point:
    """The immediate rules of one budget, and how they did in the browsers that get them. Shares run to 1."""

    budget: float
    threshold: float  # the least probability of a rule
    rules: int
    instant: float  # the share of clicks that were prefetched in time
    instant_interval: tuple[float, float]  # 95%, over visitors
    instant_bounds: tuple[float, float]  # if all, or none, of the clicks of unclear timing came too early
    waste: float | None  # wasted fetches per instant click; None when no click was instant
    waste_interval: tuple[float | None, float | None]  # 95%, over visitors; None where unbounded
    extra_requests: int
    extra_bytes: int


@dataclass(frozen=True)
class Choice:
    """What visitors would feel with no rules, with these, or with a plain one that has the same exclusions.

    The plain rule is `hover` at the eagerness moderate, or `eager`.
    """

    name: ChoiceName
    wait_ms: float  # for the first byte, per click
    saved_ms: float
    saved_interval: tuple[float, float]  # 95% over visitors, and from quick hovers to slow ones
    extra_requests: float  # per page view
    covered: float  # the share of clicks that a rule applies to


@dataclass(frozen=True)
class Estimate:
    views: int  # held-out page views
    clicks: int
    people: int  # addresses behind those clicks: close below a few hundred, and a lower bound above 1,500
    chosen: Point | None = (
        None  # the point of the budget asked for; None if no immediate rules keep within it
    )
    curve: tuple[Point, ...] = ()  # by rising budget
    choices: tuple[Choice, ...] = ()  # nothing, hover, forefetch and eager; none without a held-out click
    by_device: dict[str, tuple[Choice, ...]] = field(default_factory=dict)  # for pointer and touch alone
    if_told: Choice | None = None  # these rules if the host could tell who is signed in, where it cannot
    if_allowed: Choice | None = None  # and if the routes that remember a view were allowed, where any do
    followers: float = 1.0  # the share of clicks in browsers that follow rules; the others gain nothing
    unguarded: int = 0  # the actions, private pages and downloads that a rule without exclusions would fetch
    assumptions: tuple[str, ...] = ()  # behind the choices, as sentences
    measured: tuple[str, ...] = ()  # what the log's own prefetches have shown in their place, as sentences
    basis: tuple[Basis, ...] = Calibration.basis  # for each device and tier, which figures are measured

    def choice(self, name: ChoiceName) -> Choice:
        return next(choice for choice in self.choices if choice.name == name)


def extent_of(views: pl.DataFrame) -> Estimate:
    """An estimate that only says how much evidence these views are."""
    clicks = views.filter(pl.col("timing") != Timing.NO_CLICK)
    addresses = clicks.select(linear_count(pl.col("group").n_unique(), GROUPS)).item()
    return Estimate(shown_pages(views).height, clicks.height, min(clicks.height, round(addresses)))


class HeldOut:
    """Scores selections of `rules` on `views`, whose `weight` is the chance that a browser follows rules."""

    def __init__(self, rules: pl.DataFrame, views: pl.DataFrame) -> None:
        self._probabilities = rules.filter(~pl.col("withdrawn"))["probability"]
        parts = {"pointer": views.filter(~pl.col("phone")), "touch": views.filter("phone")}
        self.replays = {device: TierReplay(rules, part) for device, part in parts.items()}
        self._views = {device: shown_pages(part).height for device, part in parts.items()}

    def point(self, budget: float, chosen: Selections) -> Point | None:
        """None if there are no immediate rules."""
        level = max(selection.immediate for selection in chosen.values())
        rules = 0 if level == NO_LEVEL else int((self._probabilities >= THRESHOLDS[level]).sum())
        if not rules:
            return None
        pointer, touch = (
            self.replays[device.name].immediate.at(selection.immediate).wasting(device.immediate.waste)
            for device, selection in chosen.items()
        )
        both = pointer + touch
        clicks = float(both.clicks.sum()) or 1
        tables = (both.instant, both.fetches, both.wasted_bytes, both.surely, both.possibly)
        instant, fetches, wasted_bytes, surely, possibly = (float(table.sum()) for table in tables)
        wasted = max(fetches - instant, 0)
        low, high = both.instant_intervals[:, 0].tolist()
        least, most = (end if math.isfinite(end) else None for end in both.waste_intervals[:, 0].tolist())
        return Point(
            budget=budget,
            threshold=float(THRESHOLDS[level]),
            rules=rules,
            instant=instant / clicks,
            instant_interval=(low, high),
            instant_bounds=(surely / clicks, possibly / clicks),
            waste=wasted / instant if instant else None,
            waste_interval=(least, most),
            extra_requests=round(wasted),
            extra_bytes=max(round(wasted_bytes), 0),
        )

    def choices(self, chosen: Selections, signed_out: float) -> tuple[Choice, ...]:
        """Compare the `chosen` rules with none and with the plain ones, on the devices that they are for.

        That share of the visitors fetch early, and the others only as they press a link.
        """
        if not any(len(self.replays[device.name].wait) for device in chosen):
            return ()
        ours = self._choice("forefetch", chosen, signed_out)
        hover = self._choice("hover", dict.fromkeys(chosen, Selection()), signed_out)
        eager = self._choice("eager", dict.fromkeys(chosen, Selection(eager=EVERY_LINK)), signed_out)
        nothing = Choice("nothing", round(ours.wait_ms + ours.saved_ms, 6), 0.0, (0.0, 0.0), 0.0, 0.0)
        return nothing, hover, ours, eager

    def _choice(self, name: ChoiceName, chosen: Selections, signed_out: float) -> Choice:
        replays = [(self.replays[device.name], device, selection) for device, selection in chosen.items()]
        wait = np.concatenate([replay.wait for replay, _, _ in replays])
        group = np.concatenate([replay.group for replay, _, _ in replays])
        saved = [
            np.concatenate([replay.saved(device, one, signed_out, pace) for replay, device, one in replays])
            for pace in _PACES
        ]
        wasted = signed_out * sum(replay.wasted(device, selection) for replay, device, selection in replays)
        sums = np.stack([np.bincount(group, each, GROUPS) for each in saved], axis=1, dtype=np.float64)
        clicks = np.bincount(group, minlength=GROUPS).astype(np.float64)[:, None]
        ends = 1000 * ratio_interval(sums, clicks, otherwise=0)
        mean, views = 1000 * saved[1].mean(), sum(self._views[device.name] for device in chosen)
        exact = 1000 * wait.mean() - mean, mean, ends[0, 0], ends[1, 2], wasted / views
        # The last digits depend on the order of the sums, which differs from run to run.
        left, mean, low, high, extra = (round(float(figure), 6) for figure in exact)
        return Choice(name, left, mean, (low, high), extra, float((saved[1] > 0).mean()))
