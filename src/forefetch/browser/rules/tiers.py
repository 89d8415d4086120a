"""Choosing, for pointers and for phones, the next pages that are fetched sooner than by the moderate rule.

Time is cut in three. Rules learned from the first part are replayed on the second, which sets how many keep
within the budget and the cap. Rules learned from both are the ones exported, and the third part, the latest
fifth of all page views, scores them. It can only take rules away, where they overrun a limit by far.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forefetch.browser.rules import assumptions, candidates, hovering
from forefetch.browser.rules.calibration import Calibration
from forefetch.browser.rules.estimate import Estimate, HeldOut, Selections, extent_of
from forefetch.browser.rules.hovering import Device
from forefetch.browser.rules.links import SafeLinks
from forefetch.browser.rules.replay import EVERY_LINK, Selection, TierReplay, levels_of, with_skims
from forefetch.http.browsers import FOLLOWED_SINCE
from forefetch.mining.address_sketch import without_floods
from forefetch.mining.clicks import ClickCounts
from forefetch.mining.page_views import Timing
from forefetch.options import RuleOptions
from forefetch.traffic.safety.judgement import JudgedSite
from forefetch.units import seconds

LEAST_CLICKS, LEAST_PEOPLE = 100, 20
_HELD_OUT = 0.2
_OVERRUN = 1.25  # held-out waste that is surely this many budgets shows that the site has changed
_OVER_THE_CAP = 1.1
_UNDER_THE_CAP = 0.93  # a measured cost is to stay within it tomorrow too
_NEARLY_ALL = 0.9
_CURVE_BUDGETS = (0.25, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 5.0, 7.0, 10.0, 15.0)
_IS_CLICK = pl.col("timing") != Timing.NO_CLICK


@dataclass(frozen=True)
class Tiers:
    next_pages: pl.DataFrame
    """`page`, `url` and `probability`, best page and likeliest URL first. A link is immediate for a `pointer`
    or for `touch`, or else `eager` for a pointer."""
    all_eager: bool = False
    """Pointers get the plain eager rule in place of the moderate one."""


def choose_tiers(
    clicks: ClickCounts,
    site: JudgedSite,
    pages: pl.DataFrame,
    links: SafeLinks,
    pressed: Collection[int],
    options: RuleOptions,
    told: bool,
) -> tuple[Tiers, Estimate, str | None]:
    """The tiers of the approved `pages`, their estimate, and why there are no immediate rules.

    The `pressed` routes are in none. Until it is measured, a host that is not `told` who is signed in is
    taken to save only the press.
    """
    clicks = replace(clicks, recent=without_floods(clicks.recent))
    cut = held_out_from(clicks)
    early = clicks.until(held_out_from(clicks, cut))
    training = early.until(cut)
    middle, latest = map(without_floods, (early.recent.filter(pl.col("time") <= cut), training.recent))
    logged = clicks.recent.filter(pl.col("time") <= cut)["seconds"].median()
    asked = site.observed.page_seconds
    wait = pl.col("seconds").fill_null(pl.lit(logged).fill_null(asked or hovering.UNLOGGED_PAGE_SECONDS))
    follows = _follows(clicks.recent)

    late = site.facts.frame["key"].filter(site.judgement.urls["route"].is_in(list(pressed)))
    rules = _learned(training, latest, site, pages, late, options)
    earlier_rules = _learned(early, middle, site, pages, late, options)
    middle, latest = (with_skims(links.covering(views, training.pages["key"])) for views in (middle, latest))
    calibration = Calibration.of(clicks, rules, latest)
    pointer, touch = calibration.devices
    wait = wait.cast(pl.Float64) + pl.when("phone").then(touch.round_trip).otherwise(pointer.round_trip)
    rules, middle = calibration.capped(rules), middle.with_columns(wait=wait, weight=1.0)
    held_out = HeldOut(
        rules, latest.with_columns(wait=wait, weight=follows.fill_null(hovering.UNLOGGED_FOLLOWERS))
    )
    tuning = TierReplay(calibration.capped(earlier_rules), middle)
    chooser = _Chooser(tuning, TierReplay(rules, middle), held_out, calibration.devices, options)

    budgets = sorted({*_CURVE_BUDGETS, float(options.budget)})
    points = {each: point for each in budgets if (point := held_out.point(each, chooser.select(each)))}
    figures = replace(extent_of(latest), chosen=points.get(options.budget), curve=tuple(points.values()))
    refusal = too_little(figures) or _no_gain(figures, options)
    chosen = chooser.select(options.budget, at_once=not refusal)
    chosen = dict.fromkeys(chosen, Selection()) if too_little(figures) else chosen

    signed_in = links.signed_in_share(site.facts)
    signed_out = 1 - (signed_in or 0)
    seen_early = calibration.seen_early if told or options.sees_requests else None
    fetch_early = signed_out * told if seen_early is None else seen_early
    is_held_back = not told and fetch_early < _NEARLY_ALL * signed_out
    if_told = next(iter(held_out.choices(chosen, signed_out)[2:]), None) if is_held_back else None
    followers = latest.select(follows.filter(_IS_CLICK).mean()).item()
    figures = replace(
        figures,
        choices=held_out.choices(chosen, fetch_early),
        by_device={each.name: held_out.choices({each: chosen[each]}, fetch_early) for each in chosen},
        if_told=if_told,
        followers=hovering.UNLOGGED_FOLLOWERS if followers is None else followers,
        assumptions=(
            *assumptions.assumed(calibration, latest, asked, followers),
            assumptions.who_fetches_early(signed_in, told, seen_early),
        ),
        measured=assumptions.measured(calibration),
        basis=calibration.basis,
    )
    return _tiers(rules.filter(~pl.col("withdrawn")), chosen), figures, refusal


@dataclass(frozen=True)
class _Chooser:
    tuning: TierReplay  # the rules of the first part, on the second
    final: TierReplay  # the exported rules on the same views, which shows their cost but not their gain
    held_out: HeldOut
    devices: tuple[Device, Device]
    options: RuleOptions

    def select(self, budget: float, at_once: bool = True) -> Selections:
        chosen = {}
        for device, (kind, within_cap) in self._within_cap.items():
            allowed = within_cap.copy()
            allowed[1:] &= at_once
            chosen[device] = self.tuning.select(kind, budget, allowed, self.held_out.replays[kind.name])
        return chosen

    @cached_property
    def _within_cap(self) -> dict[Device, tuple[Device, NDArray[np.bool_]]]:
        """For each device, the kind whose rules it gets, and the selections that it may have at any budget.

        A host that cannot tell devices apart gives phones the pointer's rules, so none is eager.
        """
        sees_devices, cap = self.options.sees_devices, self.options.max_extra
        limits, pointer = {}, self.devices[0]
        for device in self.devices:
            kind, latest = device if sees_devices else pointer, self.held_out.replays[device.name]
            allowed = self.final.added(kind) <= cap * self.final.shown + 1e-9
            if sees_devices and latest.shown >= LEAST_CLICKS:
                leeway = _OVER_THE_CAP if device.deployed is None else _UNDER_THE_CAP
                allowed &= latest.added(kind) <= leeway * cap * latest.shown + 1e-9
            if kind.deployed:
                bold = self.final.added(_at_its_worst(kind))[:, -1]
                allowed[:, -1] &= bold <= _UNDER_THE_CAP * cap * self.final.shown
            allowed[:, 1:] &= sees_devices and device is pointer  # a phone would fetch all that is in view
            limits[device] = kind, allowed
        return limits


def _at_its_worst(device: Device) -> Device:
    """The device for costing the plain eager rule, of which a few links' hovers say little.

    Under that rule the moderate one is not seen, so nothing is deducted for it.
    """
    is_seen = device.deployed and device.deployed.eager > 0.5
    waste = device.eager.waste if is_seen else max(device.eager.waste, hovering.POINTER.eager.waste)
    return device._replace(
        moderate=device.moderate._replace(waste=0), eager=device.eager._replace(waste=waste)
    )


def _learned(
    counts: ClickCounts,
    later: pl.DataFrame,
    site: JudgedSite,
    pages: pl.DataFrame,
    late: pl.Series,
    options: RuleOptions,
) -> pl.DataFrame:
    """The `next_pages` as of the end of `counts`, to none of the `late` keys.

    Those that are no longer among the approved `pages` are `withdrawn`.
    """
    then = candidates.approved_then(counts, later, site, options.public)
    # A server's configuration is not public, unlike the files of a static host.
    others = candidates.waypoints(site).filter(options.sees_requests)
    sources = pl.concat([then.select(others.columns), others])
    targets = then.filter(~pl.col("key").is_in(late.implode()))
    since = counts.counted_until - seconds(site.rules.max_age)
    rules = candidates.next_pages(counts, sources, targets, options, site.rules.min_addresses, since)
    still = pl.col("source").is_in(pl.concat([pages["key"], others["key"]]).implode())
    return rules.with_columns(withdrawn=~(still & pl.col("key").is_in(pages["key"].implode())))


def _tiers(rules: pl.DataFrame, chosen: Selections) -> Tiers:
    likely, (pointer, touch) = levels_of(rules["probability"]), chosen.values()
    eager = (levels_of(rules["share"]) <= pointer.eager) & (likely > pointer.immediate)
    rules = rules.select("page", "url", "probability").with_columns(
        pointer=likely <= pointer.immediate,
        touch=likely <= touch.immediate,
        eager=eager & (pointer.eager != EVERY_LINK),
    )
    return Tiers(rules.filter(pl.any_horizontal("pointer", "touch", "eager")), pointer.eager == EVERY_LINK)


def _follows(views: pl.DataFrame) -> pl.Expr:
    """1 for a view in a browser that follows the rules, and 0 in another; null where the log cannot say."""
    follows = pl.col("follows").cast(pl.Float64)
    is_older = (pl.col("time").max() < FOLLOWED_SINCE) & (follows.mean() < 0.05)
    return pl.when(~pl.lit(views.select(is_older).item(), pl.Boolean)).then(follows)


def held_out_from(clicks: ClickCounts, until: float = math.inf) -> float:
    """The time after which the latest fifth of the views up to `until` begins.

    On a small site that part grows until it has enough clicks and people, but never past half of the views.
    """
    views = clicks.recent.filter(pl.col("time") <= until)
    before = views["weight"].cum_sum().to_numpy() + clicks.pages["views"].sum()
    fifth = int(np.searchsorted(before, (1 - _HELD_OUT) * before.max(initial=0)))
    backwards = views.with_row_index("row").filter(_IS_CLICK).reverse()
    enough = backwards.filter(
        pl.int_range(pl.len()) >= LEAST_CLICKS - 1,
        pl.col("group").is_first_distinct().cum_sum() >= LEAST_PEOPLE,
    )
    first = max(min(fifth, enough["row"][0] if enough.height else 0), views.height // 2)
    earlier = views["time"].filter(views["time"] < views["time"][first]) if views.height else views["time"]
    return float(earlier[-1]) if len(earlier) else clicks.counted_until


def too_little(figures: Estimate) -> str | None:
    if figures.clicks >= LEAST_CLICKS and figures.people >= LEAST_PEOPLE:
        return None
    return (
        f"There is too little evidence for earlier fetches: {figures.clicks:,} held-out clicks from "
        f"{figures.people:,} people, where they need {LEAST_CLICKS} clicks from {LEAST_PEOPLE} people."
    )


def _no_gain(figures: Estimate, options: RuleOptions) -> str | None:
    chosen, budget = figures.chosen, options.budget
    within = (
        f"within the budget of {budget:g} wasted fetches per instant click and {options.max_extra:.0%} more "
        "page requests"
    )
    if chosen is None:
        larger = [point.budget for point in figures.curve if point.budget > budget and point.instant]
        return f"No immediate rule gains anything {within}" + (
            f"; some do at --budget {larger[0]:g}." if larger else "."
        )
    if chosen.waste is None:
        return f"The rules that had kept {within} made no held-out click instant."
    if (chosen.waste_interval[0] or 0) > _OVERRUN * budget:
        return (
            f"The rules that had kept {within} wasted {chosen.waste:.1f} on the latest visits; "
            "if the site has changed, train on the log since then with --since."
        )
    return None
