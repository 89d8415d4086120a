"""Replacing what is assumed about pointers and phones by what a site's own prefetches show."""

from dataclasses import dataclass, field
from typing import Any, Literal, Self

import numpy as np
import polars as pl

from forefetch.browser.rules.candidates import LOWEST_PROBABILITY
from forefetch.browser.rules.hovering import POINTER, TOUCH, Deployed, Device, Eagerness
from forefetch.browser.rules.waste import by_chance, toward, with_exposure, with_waste
from forefetch.http.browsers import TIERS
from forefetch.mining.address_sketch import FEWEST_GROUPS, about, at_least, usual_most, without_floods
from forefetch.mining.clicks import ClickCounts
from forefetch.mining.prefetch_rows import YIELDS, with_common_period
from forefetch.traffic.clock import DAY
from forefetch.traffic.prefetches.tagged import whole_wait

Source = Literal["measured", "assumed"]

_REPORTED = 0.8  # the share of uses that beacons must report; with fewer, many uses leave no trace
_WORST_SAVING = -0.5  # as a share of the wait; a prefetch can be held up by others
_SLOWEST_NETWORK = 4  # times the usual round trip
_LAST_USES = 200
_HOVERS = np.geomspace(0.1, 5, 60)
_SETTLING_CLICKS = 25  # so many leave a median hover as open as the published range does
_WEIGHT, _USED, _TIER = pl.col("weight"), pl.col("used"), pl.col("tier")
_VOTE = pl.col("vote")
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
    seen_early: float | None = None  # the share of clicks by visitors who fetch before the press
    lacks_script: bool = False  # prefetches are logged, but too few of their uses are reported
    yields: pl.DataFrame = field(default_factory=YIELDS.to_frame)

    @classmethod
    def of(cls, clicks: ClickCounts, rules: pl.DataFrame, views: pl.DataFrame) -> Self:
        """From a site's counts, its `rules` for next pages, and its latest `views` `with_skims`."""
        if not _has_crowd(clicks.prefetches):
            return cls()
        rows = _since_the_script(_evened(with_common_period(clicks.prefetches)))
        used, reported = rows.select(_WEIGHT.dot(_USED), _WEIGHT.dot(_IS_REPORTED).alias("reported")).row(0)
        if (lacks_script := reported <= _REPORTED * used) or not _has_crowd(rows.filter(_IS_REPORTED)):
            return cls(lacks_script=lacks_script)
        rows = with_exposure(rows, clicks, rules, views)
        parts = {device: rows.filter(phone=device is TOUCH) for device in (POINTER, TOUCH)}
        basis = {device: [_basis(device, tier, part) for tier in TIERS] for device, part in parts.items()}
        pointer, touch = (_fitted(device, part, basis[device]) for device, part in parts.items())
        uses = _last_uses(rows.filter(pl.col("key").is_in(views.filter("early")["key"].implode())))
        return cls(
            (pointer, touch),
            (*basis[POINTER], *basis[TOUCH]),
            _share(uses, _TIER != "press") if _has_crowd(uses) else None,
            yields=clicks.yields.filter(at_least(pl.col("crowd")) >= FEWEST_GROUPS),
        )

    def capped(self, rules: pl.DataFrame) -> pl.DataFrame:
        """The rules, none likelier than the share of addresses that have used its prefetches allows.

        A link may be clicked often and still not pay, as when the browser cannot use what it fetched.
        """
        users = about(pl.col("users"))
        most = (users + 3 * users.sqrt() + 3) / about(pl.col("crowd"))
        kept = (pl.col("most") / pl.col("probability")).clip(upper_bound=1).fill_null(1)
        yields = self.yields.select("source", "key", most=most)
        rules = rules.join(yields, on=["source", "key"], how="left", maintain_order="left")
        rules = rules.with_columns(pl.col("probability", "share") * kept).drop("most")
        return rules.filter(pl.col("probability") >= LOWEST_PROBABILITY)


def _evened(rows: pl.DataFrame) -> pl.DataFrame:
    """The rows, weighed so that no group of addresses has more uses or waste in a tier than several others.

    Anyone can report any times, so those are capped, and no group's `vote` on them is more than usual.
    """
    kind = ("phone", "tier", "used")
    times = pl.col("seconds", "round_trip").max().name.prefix("most_")
    groups = rows.group_by(*kind, "group").agg(_WEIGHT.sum(), times, one=_WEIGHT.max())
    # Where fewer than three groups have any, each counts for one row.
    most = pl.when(pl.len() < 3).then(pl.col("one").min()).otherwise(usual_most(_WEIGHT, 0.04)).over(kind)
    trips = pl.col("most_round_trip")
    has_trips = pl.col("group").filter(trips.is_not_null()).n_unique() >= FEWEST_GROUPS
    limits = groups.select(
        *kind,
        "group",
        usual_most(pl.col("most_seconds"), 0.04).over(kind),
        most_round_trip=pl.when(has_trips).then(_SLOWEST_NETWORK * trips.median()).over("phone"),
        kept=(most / _WEIGHT).clip(upper_bound=1),
        vote=(_WEIGHT.median().over(kind) / _WEIGHT).clip(upper_bound=1),
    )
    rows = rows.join(limits, on=[*kind, "group"], maintain_order="left").with_columns(
        pl.col("seconds").clip(upper_bound="most_seconds"),
        round_trip=pl.when(trips.is_not_null()).then(pl.col("round_trip").clip(upper_bound=trips)),
        weight=(_WEIGHT * pl.col("kept") / _WEIGHT.mean()).fill_nan(0),
        vote=(_WEIGHT * _VOTE / _WEIGHT.mean()).fill_nan(0),
    )
    saved = 1 - pl.col("ttfb") / whole_wait(POINTER.round_trip)
    return rows.with_columns(saved=saved.clip(_WORST_SAVING, 1).fill_nan(0))


def _since_the_script(rows: pl.DataFrame) -> pl.DataFrame:
    """The rows from when a third group reported a use, since the script may have been added late."""
    reports = rows.filter(_IS_REPORTED).unique("group", keep="first", maintain_order=True)["time"]
    return rows.filter(pl.col("time") >= reports[2]) if len(reports) > 2 else rows


def _basis(device: Device, tier: str, rows: pl.DataFrame) -> Basis:
    rows = rows.filter(tier=tier)
    sources: tuple[Source, Source] = ("assumed", "measured")
    cost, saving = (sources[_has_crowd(part)] for part in (rows, rows.drop_nulls("saved")))
    return Basis(device.name, tier, cost, saving, rows.height, int(rows["used"].sum()))


def _fitted(device: Device, rows: pl.DataFrame, basis: list[Basis]) -> Device:
    """The device as its prefetches show it, in the tiers that enough addresses have fetched."""
    seen = {one.tier for one in basis if one.cost == "measured"}
    timed = [one.tier for one in basis if one.saving == "measured"]
    trips = rows.filter(_TIER.is_in(timed)).drop_nulls("round_trip")
    round_trip = toward(device.round_trip, *trips.select(pl.col("round_trip").dot(_VOTE), _VOTE.sum()).row(0))
    triggers: dict[str, Any] = {
        tier: _timed(getattr(device, tier), rows.filter(tier=tier), round_trip) for tier in timed
    }
    for tier, other in (("moderate", "eager"), ("eager", "moderate")):
        if other in timed and tier not in timed and device is POINTER:  # both wait on the same hovers
            own = getattr(device, tier)
            triggers[tier] = triggers[other]._replace(delay=own.delay, waste=own.waste)
    uses = _last_uses(rows.filter(_TIER != "press"))
    at_once = rows.filter(tier="immediate") if "immediate" in seen else rows.clear()
    used = _share(at_once, _USED) * (1 + by_chance(at_once.filter(_USED).height))
    immediate, eager = _share(uses, _TIER == "immediate"), _share(uses, _TIER == "eager")
    deployed = Deployed(immediate, eager, 1 / used - 1 if used else np.inf) if _has_crowd(uses) else None
    return with_waste(device._replace(**triggers, round_trip=round_trip, deployed=deployed), rows, seen)


def _timed(trigger: Eagerness, rows: pl.DataFrame, round_trip: float) -> Eagerness:
    """The trigger with the hover, and then the lead, at which it saves what was reported."""
    reports = rows.drop_nulls("saved").select(whole_wait(round_trip), _VOTE, "saved").cast(pl.Float64)
    wait, weight, share = reports.to_numpy().T
    weight = weight / (weight.sum() or 1)
    saved = toward(weight @ trigger.saved(wait), len(wait) * (weight @ (share * wait)), len(wait))
    trigger = trigger._replace(lead=0.0, doubt=min((_SETTLING_CLICKS / len(wait)) ** 0.5, 1))
    if np.isfinite(trigger.delay):
        curve = [weight @ trigger._replace(hover=hover).saved(wait) for hover in _HOVERS]
        trigger = trigger._replace(hover=float(np.interp(saved, curve, _HOVERS)))
    pointed = weight @ trigger.saved(wait)
    room = weight @ wait - pointed if saved > pointed else pointed
    return trigger._replace(lead=float(np.clip((saved - pointed) / max(room, 1e-9), -1, 1)))


def _last_uses(rows: pl.DataFrame) -> pl.DataFrame:
    """The used prefetches of the last day, or enough of the latest, which show what is deployed now."""
    is_late = pl.col("time") >= pl.col("time").max() - DAY
    uses = rows.filter("common", _USED).filter(is_late | (pl.int_range(pl.len(), 0, -1) <= _LAST_USES))
    return without_floods(uses, 1)


def _share(rows: pl.DataFrame, condition: pl.Expr) -> float:
    return float(rows.select((_WEIGHT.dot(condition) / _WEIGHT.sum()).fill_nan(0)).item())


def _has_crowd(rows: pl.DataFrame) -> bool:
    return rows["group"].n_unique() >= FEWEST_GROUPS
