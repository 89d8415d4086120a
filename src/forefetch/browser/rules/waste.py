"""How much each tier wastes on a site, from the prefetches that were not used.

The log does not say which rules were deployed, but each used prefetch names a link that its tier covered.
That link's share of the clicks tells how many passing hovers one such use stands for.
A tier's waste divided by the sum of those is a rate, which holds for other rules too.
"""

import numpy as np
import polars as pl

from forefetch.browser.rules.hovering import Device, Floats, Spread
from forefetch.mining.address_sketch import usual_most
from forefetch.mining.clicks import ClickCounts
from forefetch.mining.page_views import Timing, shown_pages

PRIOR_CLICKS = 5  # what an assumption weighs beside the counts

_LINK = ["source", "key"]
_PARTS = ["rest", "popular", "even"]  # a use stands for the first, and for the others times those of `Spread`
_BANDS = [0.04, 0.08, 0.16]  # of a link's share of the clicks
_UNRULED = -1  # the band of the links that no rule for next pages could name
_LEAST_UNRULED = 0.2  # of the clicks, so that no single use stands for very many hovers
_SPREADS = np.array([(1, a, b) for a in np.linspace(0, 1, 21) for b in np.geomspace(1 / 500, 1 / 10, 25)])
_OVERDISPERSION = 3  # the uses vary too, and one visitor's hovers are alike
_CHANCE = 1.5  # standard errors
_BRIEF_SKIMS = 1.25  # at least a fifth of the passing hovers end within 200 ms
_WEIGHT, _USED, _TIER = pl.col("weight"), pl.col("used"), pl.col("tier")
_IS_RULED = pl.col("band") != _UNRULED


def with_exposure(
    rows: pl.DataFrame, clicks: ClickCounts, rules: pl.DataFrame, views: pl.DataFrame
) -> pl.DataFrame:
    """Add to prefetches what a use of each stands for, given the `rules` and the latest `views` `with_skims`.

    Those are the hovers on its link, by `_PARTS`, while `skimmed` are those on all links; both in clicks'
    worth, as in a replay. With them come the chances that a replay gives the link of being `clicked`, and
    of that being `timely`, if the replay has `viewed` its page.
    """
    own = pl.col("clicks")
    counts = clicks.until(np.inf).links.select(*_LINK, odds=own.sum().over("source") / own - 1)
    ruled = (rules.filter(~pl.col("withdrawn")).join(counts, on=_LINK)).select(
        *_LINK,
        band=pl.sum_horizontal(pl.col("share") > edge for edge in _BANDS).cast(pl.Int32),
        rest=0.0,
        popular=pl.col("odds") * pl.col("share"),
        even="odds",
    )
    early = views.filter("early", pl.col("timing") != Timing.NO_CLICK).join(ruled, on=_LINK, how="left")
    skimmed = float(views["skimmed"].sum())
    unruled = max(early["band"].null_count(), _LEAST_UNRULED * early.height, 1)
    # The clicks on all other links share the hovers that are left.
    left = {"rest": skimmed, **{part: -float(early[part].sum()) for part in _PARTS[1:]}}
    rows = rows.join(ruled, on=_LINK, how="left", maintain_order="left").with_columns(
        pl.col("band").fill_null(_UNRULED),
        *(pl.col(part).fill_null(hovers / unruled) for part, hovers in left.items()),
        skimmed=pl.lit(skimmed / early.height if early.height else 1.0),
    )
    return _with_chances(rows, clicks.recent)


def _with_chances(rows: pl.DataFrame, views: pl.DataFrame) -> pl.DataFrame:
    since = rows.filter(tier="immediate")["time"].to_numpy().min(initial=np.inf)
    views = views.filter(pl.col("time") >= since, "follows")
    shown = shown_pages(views).group_by("phone", source="key").len("shown")
    timely = (pl.col("timing") >= Timing.LIKELY).sum()
    links = views.group_by("phone", *_LINK).agg(clicked=pl.len(), timely=timely)
    for counts, keys in ((shown, ["phone", "source"]), (links, ["phone", *_LINK])):
        rows = rows.join(counts, on=keys, how="left", maintain_order="left")
    chances = (pl.col("clicked", "timely") / pl.col("shown")).clip(upper_bound=1).fill_null(0)
    return rows.with_columns(chances, viewed=pl.col("shown").is_not_null() & (pl.col("source") != 0))


def with_waste(device: Device, rows: pl.DataFrame, tiers: set[str]) -> Device:
    """The device with the waste that its prefetches, `with_exposure`, show for these `tiers`."""
    measured = rows.filter(_TIER.is_in(list(tiers)))
    moderate = _cells(measured.filter("common", tier="moderate"))
    if "moderate" in tiers:  # it has all the hovers that no other link has, even if its own had no click
        early = rows.filter("common", _TIER != "press")
        others = _cells(early.filter((_TIER != "moderate") | _IS_RULED)).sum(axis=0)
        moderate[_UNRULED, 1:] = [early.select((_WEIGHT * _USED).dot("skimmed")).item(), 0, 0] - others[1:]
    eager = _cells(_as_new(_without_leverage(measured.filter(tier="eager"))))
    spread = _spread([moderate, eager]) if tiers & {"moderate", "eager"} else device.spread

    def waste(cells: Floats, assumed: float) -> float:
        return toward(assumed, cells[:, 0].sum(), (cells[:, 1:] @ (1, *spread)).clip(0).sum())

    held = waste(moderate, device.moderate.waste)
    more = max(held / device.moderate.waste, 1) if np.isfinite(device.eager.delay) else 1
    passed = max(waste(eager, more * device.eager.waste), _BRIEF_SKIMS * held)
    return device._replace(
        moderate=device.moderate._replace(waste=held),
        eager=device.eager._replace(waste=passed),
        immediate=device.immediate._replace(waste=_against_the_replay(rows) if "immediate" in tiers else 1),
        spread=spread,
    )


def _against_the_replay(rows: pl.DataFrame) -> float:
    """How many times as much the immediate tier wasted, for each use, as a replay says.

    What chance would explain is left out, or an unlucky day would withdraw rules for a month.
    """
    amounts = (_USED, ~_USED, pl.col("clicked"), 1 - pl.col("timely"))
    sums = (_WEIGHT.dot(amount).alias(str(place)) for place, amount in enumerate(amounts))
    used, unused, clicked, in_vain = (
        _as_new(rows.filter("viewed", _IS_RULED, tier="immediate")).select(sums).row(0)
    )
    excess = np.log(toward(1, unused, in_vain) * toward(1, clicked, used))
    chance = by_chance(max(used, clicked))
    return float(np.exp(excess - np.clip(excess, -chance, chance)))


def _without_leverage(rows: pl.DataFrame) -> pl.DataFrame:
    """A use of a rare link stands for many hovers, so no group's uses stand for more than several others'."""
    usual = Spread()
    hovers = pl.col("rest") + usual.popular * pl.col("popular") + usual.even * pl.col("even")
    groups = rows.filter(_USED).group_by("group").agg(own=_WEIGHT.dot(hovers))
    kept = groups.select(
        "group", kept=(usual_most(pl.col("own"), 0.1) / pl.col("own")).clip(0, 1).fill_nan(1)
    )
    rows = rows.drop("kept").join(kept, on="group", how="left", maintain_order="left")
    return rows.with_columns(_WEIGHT * pl.col("kept").fill_null(1))


def _as_new(rows: pl.DataFrame) -> pl.DataFrame:
    """Age sets which rows count most, but not how sure they are, or a withdrawn tier would drift back."""
    return rows.with_columns((_WEIGHT / _WEIGHT.mean()).fill_nan(0))


def by_chance(count: float) -> float:
    """The share by which such a count may well be off."""
    return float(_CHANCE / np.sqrt(1 + count))


def toward(assumed: float, part: float, whole: float) -> float:
    """A ratio of counts, which moves from the `assumed` one to their own as they grow."""
    return float((part + PRIOR_CLICKS * assumed) / (whole + PRIOR_CLICKS))


def _cells(rows: pl.DataFrame) -> Floats:
    """For each band, the unruled one last: the unused prefetches, and the `_PARTS` of the used ones."""
    amounts = rows.select(_WEIGHT * ~_USED, pl.col(_PARTS) * _WEIGHT * _USED).to_numpy()
    cells = np.zeros((len(_BANDS) + 2, 1 + len(_PARTS)))
    np.add.at(cells, rows["band"].to_numpy(), amounts)
    return cells


def _spread(tiers: list[Floats]) -> Spread:
    """The mean of all spreads, each weighed by how well it explains each tier's waste by band."""
    _, popular, even = _SPREADS.T
    usual = Spread()
    fit = -(((popular - usual.popular) / 0.35) ** 2 + np.log(even / usual.even) ** 2) / 2
    for cells in tiers:
        hovers = (_SPREADS @ cells[:, 1:].T).clip(0) + 0.1
        fit += np.log(hovers / hovers.sum(axis=1, keepdims=True)) @ cells[:, 0] / _OVERDISPERSION
    return Spread(*np.average(_SPREADS[:, 1:], axis=0, weights=np.exp(fit - fit.max())).tolist())
