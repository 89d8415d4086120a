"""Which page views take part in the comparison, and how much each weighs."""

from typing import NamedTuple

import numpy as np
import polars as pl

from forefetch.experiment.comparison import METRICS
from forefetch.experiment.limits import FEWEST_ADDRESSES, ceiling, is_flood, with_sender

_NEIGHBOURS = 21  # so many of the control group's views around a moment say which experiment was running
# A site's owner who tries both groups sends no more than this, and is not taken for a proxy.
_OWNERS_ADDRESSES, _OWNERS_VIEWS = 3, 20
# Mixing is 0 if each address stays in one group, and 1 if its views fall into the groups as if by lot.
_MOST_MIXING = 0.5
_CONTROL, _IN_PLAIN_GROUP = pl.col("control"), pl.col("in_plain_group")
_IN_BOTH_GROUPS = _CONTROL.any() & ~_CONTROL.all()
_COUNTS = pl.col("weight") > 0


class Participants(NamedTuple):
    views: pl.DataFrame
    """The views of one experiment, each with a `weight`, with capped timings, and with `against_plain`."""
    flooded: int
    """The number of that experiment's beacons that were left out as floods."""
    left_out: dict[str, int]
    """The number of beacons that were left out for each reason other than a flood."""
    shared_addresses: bool
    floods_are_proxies: bool
    """Most beacons were left out as floods, and those came from both groups."""


def participants(views: pl.DataFrame) -> Participants:
    """Choose the views of the log's commonest experiment, and limit each sender's influence."""
    # Version 0.2 named no tier, and its experiments took in every browser that reported.
    others = views.filter("other_browser", _IN_PLAIN_GROUP | pl.col("tier").is_not_null())["visitor"]
    candidates = _with_against_plain(_weighed(views.filter(~pl.col("visitor").is_in(others.implode()))))
    experiments = candidates.group_by("share", "against_plain").agg(pl.sum("weight"))
    largest = experiments.drop_nulls("against_plain").sort(
        "weight", "share", "against_plain", descending=True
    )
    share, against_plain, _ = next(largest.iter_rows(), (None,) * 3)
    same_share = candidates.filter(pl.col("share").eq_missing(pl.lit(share, pl.Float32)))
    same_experiment = same_share.filter(against_plain=bool(against_plain))
    # A beacon of the group with rules may name no tier, and both groups must lose the same browsers.
    chosen = same_experiment.filter(~(pl.col("other_browser") & pl.col("against_plain")))
    of_other_browsers = views.height - candidates.height + same_experiment.height - chosen.height
    left_out = {
        "came from an export with another control share": candidates.height - same_share.height,
        "came from an export with another --against": same_share.height - same_experiment.height,
        "came from browsers that cannot follow the rules": of_other_browsers,
    }
    kept = (_weighed(chosen) if chosen.height < candidates.height else chosen).filter(_COUNTS)
    is_shared = 2 * kept["from_cloudflare"].sum() > kept.height or _addresses_are_shared(chosen)
    floods = chosen.join(kept, on="visitor", how="anti")
    are_proxies = floods.height > kept.height and floods.select(_IN_BOTH_GROUPS).item()
    return Participants(kept, chosen.height - kept.height, left_out, is_shared, are_proxies)


def _weighed(views: pl.DataFrame) -> pl.DataFrame:
    """The views with capped timings and with a `weight`, which is 0 in a flood.

    No sender weighs more, or reports longer times, than several others do. Both groups get the same limits.
    A sender in both groups is many people, or a forger, and so does not set the limits. It still takes part:
    to drop it would take more of a carrier's visitors from the smaller group than from the larger one.
    """
    views = with_sender(views)
    senders = views.group_by("sender").agg(pl.len(), pl.col(METRICS).max(), mixed=_IN_BOTH_GROUPS)
    unmixed = senders.filter(~pl.col("mixed"))
    usual = unmixed if unmixed.height >= FEWEST_ADDRESSES else senders
    most_views, sent = ceiling(usual["len"]), pl.len().over("sender")
    return views.with_columns(
        *(pl.col(name).clip(upper_bound=ceiling(usual[name])) for name in METRICS if usual[name].count()),
        weight=pl.when(is_flood(sent, most_views)).then(0).otherwise((most_views / sent).clip(upper_bound=1)),
    )


def _with_against_plain(views: pl.DataFrame) -> pl.DataFrame:
    """The views, with `against_plain`: whether the experiment of their time was against the plain rule.

    Only the control group's beacons say so. It is null for one that differs from those around it.
    """
    witnesses = views.filter(_CONTROL, _COUNTS)
    if not witnesses["in_plain_group"].any():
        return views.with_columns(against_plain=False)
    vote = (pl.col("weight") * (2 * _IN_PLAIN_GROUP - 1)).rolling_sum(_NEIGHBOURS, min_samples=1, center=True)
    votes = witnesses.sort("time").select("time", against_plain=vote > 0)
    views, against_plain = views.sort("time"), pl.col("against_plain")
    agreed = pl.when(~_CONTROL | (against_plain == _IN_PLAIN_GROUP)).then(against_plain)
    return views.join_asof(votes, on="time", strategy="nearest").with_columns(agreed)


def _addresses_are_shared(views: pl.DataFrame) -> bool:
    """Whether the addresses are a CDN's or a load balancer's, and the agents do not make up for that.

    A browser stays in its group. So two views from a visitor's own address are in the same group, while two
    from a proxy's are in different groups as often as any two views are. No address weighs more than
    a busy visitor's, so that offices, carriers and private windows are a few among many.
    """
    addresses = views.group_by("address").agg(pl.len(), _CONTROL.sum())
    size, control = (addresses[name].cast(pl.Float64).to_numpy() for name in ("len", "control"))
    in_both = (control > 0) & (control < size)
    if in_both.sum() <= _OWNERS_ADDRESSES and size[in_both].sum() <= _OWNERS_VIEWS:
        return False
    if len(unmixed := size[~in_both]) >= FEWEST_ADDRESSES:
        # An address with one view holds no pair, and so says little.
        weight = np.where(size == 1, 0.03, np.minimum(size, max(ceiling(pl.Series(unmixed)), 2)))
        mixed = np.average(control * (size - control) / np.maximum(size * (size - 1), 1), weights=weight)
        share = np.average(control / size, weights=weight)
        if mixed <= _MOST_MIXING * share * (1 - share):
            return False
    is_ambiguous = _IN_BOTH_GROUPS | (pl.col("address").n_unique() > 1)
    agents = views.group_by("agent").agg(pl.len(), ambiguous=is_ambiguous)
    return agents.filter("ambiguous")["len"].sum() > 0.05 * views.height
