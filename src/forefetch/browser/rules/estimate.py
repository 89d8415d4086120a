"""What rules gain and waste on held-out page views: the wait that they save, and a curve over the budget."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from forefetch.browser.rules import hovering
from forefetch.browser.rules.hovering import MODERATE, Floats
from forefetch.browser.rules.replay import (
    NO_LEVEL,
    THRESHOLDS,
    RuleReplay,
    Selection,
    TierReplay,
    ratio_interval,
)
from forefetch.mining.address_sketch import GROUPS, linear_count
from forefetch.mining.page_views import Timing, shown_pages

_CURVE_BUDGETS = (0.25, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 5.0, 7.0, 10.0, 15.0)
_HOVERS = (hovering.QUICK_HOVER_SECONDS, hovering.HOVER_SECONDS, hovering.SLOW_HOVER_SECONDS)


@dataclass(frozen=True)
class Point:
    """The immediate rules of one budget, and how they did on the held-out views. Shares run from 0 to 1."""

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
    """What visitors would feel if the site did nothing, pasted the plain hover rule, or used these rules."""

    name: Literal["nothing", "hover", "forefetch"]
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
    chosen: Point | None  # the point of the budget asked for; None when no immediate rules keep within it
    curve: tuple[Point, ...]  # by rising budget
    choices: tuple[Choice, ...] = ()  # nothing, hover and forefetch; none without a held-out click
    assumptions: tuple[str, ...] = ()  # behind the choices, as sentences


def estimate(tuning: TierReplay, held_out: RuleReplay, views: pl.DataFrame, budget: float) -> Estimate:
    """For each budget, pick a threshold on `tuning` and score it on `held_out`, the replay of `views`."""
    levels = {each: tuning.select(each).level for each in sorted({*_CURVE_BUDGETS, float(budget)})}
    points = {
        each: _point(held_out, each, level)
        for each, level in levels.items()
        if level != NO_LEVEL and held_out.rules[level]
    }
    clicks = views.filter(pl.col("timing") != Timing.NO_CLICK)
    addresses = clicks.select(linear_count(pl.col("group").n_unique(), GROUPS)).item()
    return Estimate(
        views=shown_pages(views).height,
        clicks=clicks.height,
        people=min(clicks.height, round(addresses)),
        chosen=points.get(budget),
        curve=tuple(points.values()),
    )


def choices(held_out: TierReplay, selection: Selection, early: float, views: int) -> tuple[Choice, ...]:
    """Compare no rules, the plain hover rule (`moderate` for every link) and the selected rules.

    `early` is the share of visitors who are strangers; the others fetch a link only as they press it.
    """
    clicks = held_out.clicks
    if clicks.is_empty():
        return ()
    wait, phone = (clicks[name].cast(pl.Float64).to_numpy() for name in ("wait", "phone"))
    group = clicks["group"].to_numpy()

    def figures(saved: list[Floats], wasted: float) -> tuple[float, float, tuple[float, float], float]:
        sums = np.stack([np.bincount(group, each, GROUPS) for each in saved], axis=1, dtype=np.float64)
        ends = 1000 * ratio_interval(sums, held_out.immediate.clicks, otherwise=0)
        mean = 1000 * float(saved[1].mean())
        exact = 1000 * wait.mean() - mean, mean, ends[0, 0], ends[1, 2], wasted / views
        # The last digits depend on the order of the sums, which differs from run to run.
        left, mean, low, high, extra = (round(float(figure), 6) for figure in exact)
        return left, mean, (low, high), extra

    plain = [MODERATE.saved(wait, phone, hover) for hover in _HOVERS]
    ours = [held_out.saved(selection, early, hover) for hover in _HOVERS]
    return (
        Choice("nothing", *figures([0 * wait] * len(_HOVERS), 0), covered=0.0),
        Choice("hover", *figures(plain, float(MODERATE.waste(phone).sum())), covered=1.0),
        Choice("forefetch", *figures(ours, early * held_out.wasted(selection)), float((ours[1] > 0).mean())),
    )


def _point(replay: RuleReplay, budget: float, level: int) -> Point:
    clicks = max(float(replay.clicks.sum()), 1)
    tables = (replay.instant, replay.fetches, replay.wasted_bytes, replay.surely, replay.possibly)
    instant, fetches, wasted_bytes, surely, possibly = (float(table[:, level].sum()) for table in tables)
    wasted = max(fetches - instant, 0)
    low, high = replay.instant_intervals[:, level].tolist()
    least, most = (end if math.isfinite(end) else None for end in replay.waste_intervals[:, level].tolist())
    return Point(
        budget=budget,
        threshold=float(THRESHOLDS[level]),
        rules=int(replay.rules[level]),
        instant=instant / clicks,
        instant_interval=(low, high),
        instant_bounds=(surely / clicks, possibly / clicks),
        waste=wasted / instant if instant else None,
        waste_interval=(least, most),
        extra_requests=round(wasted),
        extra_bytes=max(round(wasted_bytes), 0),
    )
