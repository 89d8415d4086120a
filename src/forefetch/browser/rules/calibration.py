"""Replacing what is assumed about pointers and phones by what a site's own prefetches show.

The log does not say which rules were deployed, but each used prefetch says which link a tier covered. Its
link's share of the clicks then tells how many passing hovers, or how many views, that one use stands for.
Dividing a tier's waste by that sum gives a rate which holds for other rules too.
"""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Self

import numpy as np
import polars as pl

from forefetch.browser.rules.hovering import POINTER, TOUCH, Device, Trigger, skim_share
from forefetch.http.browsers import TIERS
from forefetch.mining.address_sketch import FEWEST_GROUPS, at_least, usual_most
from forefetch.mining.clicks import ClickCounts
from forefetch.mining.page_views import Timing, shown_pages
from forefetch.mining.prefetch_rows import with_common_period
from forefetch.traffic.clock import DAY
from forefetch.traffic.prefetches.tagged import whole_wait

Source = Literal["measured", "assumed"]

_PRIOR_CLICKS = 5  # what an assumption weighs beside the counts
_REPORTED = 0.8  # the share of uses that beacons must report; with fewer, many uses leave no trace
_HOVERS = np.geomspace(0.1, 5, 60)
_SETTLING_CLICKS = 25  # so many leave a median hover as open as the published range does
_WEIGHT, _USED = pl.col("weight"), pl.col("used")
_IS_REPORTED = pl.col("ttfb").is_not_null()


@dataclass(frozen=True)
class Basis:
    """What the estimate of one tier on one kind of device rests on, and the latest prefetches behind it."""

    device: str
    tier: str
    cost: Source = "assumed"
    saving: Source = "assumed"
    fetched: int = 0
    used: int = 0


@dataclass(frozen=True)
class Calibration:
    devices: tuple[Device, Device] = (POINTER, TOUCH)
    basis: tuple[Basis, ...] = tuple(Basis(each.name, tier) for each in (POINTER, TOUCH) for tier in TIERS)
    signed_out: float | None = None  # the share of clicks by visitors who fetch before the press
    lacks_script: bool = False  # prefetches are logged, but too few of their uses are reported
    yields: pl.DataFrame = field(default_factory=lambda: ClickCounts().yields)

    @classmethod
    def of(cls, clicks: ClickCounts, rules: pl.DataFrame, views: pl.DataFrame) -> Self:
        """From a site's counts, its `rules` for next pages, and latest `views` that say which are `early`."""
        rows = _since_the_script(_evened(with_common_period(clicks.prefetches)))
        if rows["group"].n_unique() < FEWEST_GROUPS:
            return cls()
        used, reported = rows.select(_WEIGHT.dot(_USED), _WEIGHT.dot(_IS_REPORTED).alias("reported")).row(0)
        if reported < _REPORTED * used or not (reported or rows["source"].max()):
            return cls(lacks_script=True)
        rows = _with_exposure(rows, clicks, rules, views)
        pointer, touch = (_fitted(each, rows.filter(phone=each is TOUCH)) for each in (POINTER, TOUCH))
        yields = clicks.yields.filter(at_least(pl.col("crowd")) >= FEWEST_GROUPS)
        devices, basis = (pointer.device, touch.device), pointer.basis + touch.basis
        return cls(devices, basis, _signed_out(rows, views), yields=yields)

    def capped(self, rules: pl.DataFrame) -> pl.DataFrame:
        """The rules, none likelier than the use of its own prefetches allows.

        A link may be clicked often and still not pay, as when a script handles the click.
        """
        most = (_USED + 3 * _USED.sqrt() + 4) / pl.col("fetched")
        kept = (pl.col("most") / pl.col("probability")).clip(upper_bound=1).fill_null(1)
        yields = self.yields.select("source", "key", most=most)
        rules = rules.join(yields, on=["source", "key"], how="left", maintain_order="left")
        return rules.with_columns(pl.col("probability", "share") * kept).drop("most")


def _evened(rows: pl.DataFrame) -> pl.DataFrame:
    """No group of addresses weighs more in a tier, or has longer times, than several others do."""
    tier = ("phone", "tier")
    times = ("seconds", "round_trip")
    groups = rows.group_by(*tier, "group").agg(_WEIGHT.sum(), pl.col(times).max())
    limits = groups.select(
        *tier,
        "group",
        *(usual_most(pl.col(name), 0.02).over(tier).alias(f"most_{name}") for name in times),
        kept=(usual_most(_WEIGHT, 0.1).over(tier) / _WEIGHT).clip(upper_bound=1).fill_nan(0),
    )
    return rows.join(limits, on=[*tier, "group"], maintain_order="left").with_columns(
        *(pl.col(name).clip(upper_bound=f"most_{name}") for name in times),
        weight=_WEIGHT * pl.col("kept"),
        saved=(1 - pl.col("ttfb") / whole_wait(POINTER.round_trip)).clip(-1, 1).fill_nan(0),
    )


def _since_the_script(rows: pl.DataFrame) -> pl.DataFrame:
    """The rows from when a third group reported a use, since the script may have been added late."""
    reports = rows.filter(_IS_REPORTED).unique("group", keep="first", maintain_order=True)["time"]
    return rows.filter(pl.col("time") >= reports[2]) if len(reports) > 2 else rows


def _with_exposure(
    rows: pl.DataFrame, clicks: ClickCounts, rules: pl.DataFrame, views: pl.DataFrame
) -> pl.DataFrame:
    """Add what each use stands for: the `skims` that fall on its link, and the views `in_vain` of its page.

    `all_skims` are those on all links, for each click. Skims are in clicks' worth, as in a replay.
    """
    link, share = ["source", "key"], pl.col("clicked")
    counts = clicks.until(np.inf).links.with_columns(
        clicked=pl.col("clicks") / pl.col("clicks").sum().over("source")
    )
    ruled = rules.filter(~pl.col("withdrawn")).join(counts, on=link)
    ruled = ruled.select(*link, skims=(1 - share) * skim_share(pl.col("share")) / share)
    early = views.filter("early", pl.col("timing") != Timing.NO_CLICK).join(ruled, on=link, how="left")
    skims = pl.col("skims")
    everywhere, elsewhere = (
        early.select(
            (views["skimmed"].sum() / pl.len()).alias("all"),
            ((views["skimmed"].sum() - skims.sum()) / skims.null_count().clip(1)).clip(0),
        )
        .fill_nan(1)
        .row(0)
    )
    rows = rows.join(ruled, on=link, how="left", maintain_order="left")
    rows = rows.join(
        _views_in_vain(clicks.recent, rows), on=["phone", *link], how="left", maintain_order="left"
    )
    return rows.with_columns(skims.fill_null(elsewhere), all_skims=pl.lit(everywhere))


def _views_in_vain(views: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    """For each device and link, what a replay of the time of the `rows` would waste for each click on it."""
    views = views.filter(pl.col("time") >= rows.filter(tier="immediate")["time"].min(), "follows")
    shown = shown_pages(views).group_by("phone", source="key").len("shown")
    timely = (pl.col("timing") >= Timing.LIKELY).sum()
    links = (
        views.filter(pl.col("source") != 0).group_by("phone", "source", "key").agg(pl.len(), timely=timely)
    )
    in_vain = (pl.col("shown") - pl.col("timely").cast(pl.Float64)).clip(0) / pl.col("len")
    return links.join(shown, on=["phone", "source"]).select("phone", "source", "key", in_vain=in_vain)


class _Fit(NamedTuple):
    device: Device
    basis: tuple[Basis, ...]


def _fitted(device: Device, rows: pl.DataFrame) -> _Fit:
    """The device as its prefetches show it. A tier that too few addresses have fetched stays as assumed."""
    every = {tier: rows.filter(tier=tier) for tier in TIERS}
    seen = {tier: part for tier, part in every.items() if part["group"].n_unique() >= FEWEST_GROUPS}
    reports = {tier: part.drop_nulls("saved") for tier, part in seen.items()}
    timed = {tier: part for tier, part in reports.items() if part["group"].n_unique() >= FEWEST_GROUPS}
    trips = pl.concat([rows.clear(), *seen.values()]).drop_nulls("round_trip")
    round_trip = _rate(trips, pl.col("round_trip"), pl.lit(1), device.round_trip)
    wastes = _wastes(device, seen, rows)
    triggers: dict[str, Trigger] = {tier: getattr(device, tier) for tier in TIERS}
    hovered = [tier for tier in ("eager", "moderate") if tier in timed and device is POINTER]
    for tier, trigger in triggers.items():
        # One tier's hovers tell of the other's, until that is measured too.
        like = tier if tier in timed else next(iter(hovered), None) if np.isfinite(trigger.delay) else None
        if like:
            fit = _timed(getattr(device, like), timed[like], round_trip)
            trigger = fit._replace(delay=trigger.delay)
        triggers[tier] = trigger._replace(waste=wastes.get(tier, 0))
    basis = tuple(
        Basis(
            device.name,
            tier,
            _source(tier in seen),
            _source(tier in timed),
            part.height,
            int(part["used"].sum()),
        )
        for tier, part in every.items()
    )
    return _Fit(Device(device.name, **triggers, round_trip=round_trip), basis)


def _wastes(device: Device, seen: dict[str, pl.DataFrame], rows: pl.DataFrame) -> dict[str, float]:
    """The `waste` of each tier's trigger."""
    none, skims = rows.clear(), pl.col("skims")
    # The moderate rule has the hovers that fall on no link of an earlier tier.
    early = rows.filter("common", pl.col("tier") != "press") if "moderate" in seen else none
    is_moderate = pl.col("tier") == "moderate"
    left = _USED * (pl.col("all_skims") - skims * ~is_moderate)
    moderate = _rate(early, ~_USED & is_moderate, left, device.moderate.waste)
    prior = device.eager.waste * max(moderate / device.moderate.waste if device is POINTER else 1, 1)
    eager = _rate(seen.get("eager", none), ~_USED, _USED * skims, prior)
    at_once = seen.get("immediate", none).drop_nulls("in_vain")
    return {
        "moderate": moderate,
        "eager": max(eager, moderate),
        "immediate": _rate(at_once, ~_USED, _USED * pl.col("in_vain"), device.immediate.waste),
    }


def _timed(trigger: Trigger, reports: pl.DataFrame, round_trip: float) -> Trigger:
    """The trigger with the hover, and then the lead, at which it saves what was reported."""
    wait, weight, share = reports.select(whole_wait(round_trip), _WEIGHT, "saved").to_numpy().astype(float).T
    weight, trust = weight / (weight.sum() or 1), len(wait) / (len(wait) + _PRIOR_CLICKS)
    saved = weight @ (trust * share * wait + (1 - trust) * trigger.saved(wait))
    trigger = trigger._replace(lead=0.0, doubt=min((_SETTLING_CLICKS / len(wait)) ** 0.5, 1))
    if np.isfinite(trigger.delay):
        curve = [weight @ trigger._replace(hover=hover).saved(wait) for hover in _HOVERS]
        trigger = trigger._replace(hover=float(np.interp(saved, curve, _HOVERS)))
    pointed = weight @ trigger.saved(wait)
    room = weight @ wait - pointed if saved > pointed else pointed
    return trigger._replace(lead=float(np.clip((saved - pointed) / max(room, 1e-9), -1, 1)))


def _signed_out(rows: pl.DataFrame, views: pl.DataFrame) -> float | None:
    """Of the last day's used prefetches of `early` links, the share that were not of the press tier."""
    covered = pl.col("key").is_in(views.filter("early")["key"].implode())
    uses = rows.filter("common", _USED, covered, pl.col("time") >= pl.col("time").max() - DAY)
    if uses["group"].n_unique() < FEWEST_GROUPS:
        return None
    return float(uses.select(_WEIGHT.dot(pl.col("tier") != "press") / _WEIGHT.sum()).item())


def _rate(rows: pl.DataFrame, part: pl.Expr, whole: pl.Expr, assumed: float) -> float:
    """The ratio of two weighted sums, which moves from the `assumed` one as they grow."""
    # Age sets which rows count most, but not how sure they are, or a withdrawn tier would drift back.
    weight = _WEIGHT * pl.col("kept").sum() / _WEIGHT.sum()
    parts, wholes = (
        rows.select((weight * part).sum().alias("part"), (weight * whole).sum()).fill_nan(0).row(0)
    )
    return float((parts + _PRIOR_CLICKS * assumed) / (max(wholes, 0) + _PRIOR_CLICKS))


def _source(is_measured: bool) -> Source:
    return "measured" if is_measured else "assumed"
