"""Which page views take part in the comparison, and how much each weighs."""

from typing import NamedTuple

import numpy as np
import polars as pl

from forefetch.experiment.comparison import METRICS

_FEWEST_ADDRESSES = 10  # with fewer, they are a load balancer's
_FLOOD_VIEWS, _FLOOD_FACTOR = 100, 10
_VOTERS = 21  # the control group's views around a moment, which say what experiment was running
_OWNERS_ADDRESSES, _OWNERS_VIEWS = 3, 20  # up to which a site's owner may just be trying both groups
_MOST_MIXING = 0.4  # of that which addresses drawn by lot would show
_CONTROL, _PLAIN = pl.col("control"), pl.col("plain")


class Participants(NamedTuple):
    views: pl.DataFrame
    """The views of one experiment, each with a `weight` and with capped timings."""
    flooded: int
    left_out: dict[str, int]
    """The number of beacons for each other reason."""
    shared_addresses: bool


def participants(views: pl.DataFrame) -> Participants:
    """Choose the views of the log's commonest experiment, and limit each client's influence."""
    # Version 0.2 named no tier, and its experiments took in every browser that reported.
    others = views.filter("other_browser", _PLAIN | pl.col("tier").is_not_null())["visitor"]
    able = views.filter(~pl.col("visitor").is_in(others.implode()))
    weighed, flooded = _limited(able)
    dated = _with_kind(weighed)
    kinds = dated.group_by("share", "plain").agg(pl.sum("weight")).drop_nulls("plain")
    share, plain, _ = next(kinds.sort("weight", "share", "plain", descending=True).iter_rows(), (None,) * 3)
    same_share = dated.filter(pl.col("share").eq_missing(pl.lit(share, pl.Float32)))
    same_kind = same_share.filter(plain=bool(plain))
    # A beacon of the group with rules may name no tier, and both groups must lose the same browsers.
    kept = same_kind.filter(~(pl.col("other_browser") & _PLAIN))
    unable = views.height - able.height + same_kind.height - kept.height
    left_out = {
        "were sent under another control share": dated.height - same_share.height,
        "were sent under another --against": same_share.height - same_kind.height,
        "came from browsers that cannot follow the rules": unable,
    }
    limited, more = _limited(kept) if kept.height < weighed.height else (kept, 0)
    return Participants(limited, flooded + more, left_out, _addresses_are_shared(able))


def _limited(views: pl.DataFrame) -> tuple[pl.DataFrame, int]:
    """The views with a `weight` and with capped timings, and the number left out as floods.

    No address weighs more, or reports longer times, than several others do. Both groups get the same limits.
    """
    client = "address" if views["address"].n_unique() >= _FEWEST_ADDRESSES else "visitor"
    clients = views.group_by(client).agg(pl.len(), pl.col(METRICS).max())
    most_views = _reached_by_several(clients["len"])
    views = views.join(clients.select(client, "len"), on=client, maintain_order="left")
    kept = views.filter(pl.col("len") <= max(_FLOOD_VIEWS, _FLOOD_FACTOR * most_views))
    capped = (pl.col(name).clip(upper_bound=_reached_by_several(clients[name])) for name in METRICS)
    weight = (most_views / pl.col("len")).clip(upper_bound=1)
    return kept.with_columns(*capped, weight=weight).drop("len"), views.height - kept.height


def _reached_by_several(values: pl.Series) -> float:
    """The highest value that three clients reach, or one in a hundred if that is more."""
    values = values.drop_nulls()
    highest = (
        values.top_k(max(3, len(values) // 100)) if len(values) >= _FEWEST_ADDRESSES else values.top_k(1)
    )
    return float(highest.to_numpy().min(initial=2**31))


def _with_kind(views: pl.DataFrame) -> pl.DataFrame:
    """The views, with `plain` saying whether the experiment of their time was against the plain rule.

    Only the control group's beacons say so. It is null for one that differs from those around it.
    """
    if not views["plain"].any():
        return views
    vote = (pl.col("weight") * (2 * _PLAIN - 1)).rolling_sum(_VOTERS, min_samples=1, center=True)
    votes = views.filter(_CONTROL).sort("time").select("time", then=vote > 0)
    dated = views.sort("time").join_asof(votes, on="time", strategy="nearest")
    then = pl.col("then")
    return dated.with_columns(plain=pl.when(~_CONTROL | (then == _PLAIN)).then(then)).drop("then")


def _addresses_are_shared(views: pl.DataFrame) -> bool:
    """Whether the addresses are a CDN's or a load balancer's, and the agents do not make up for that.

    A browser stays in its group. So two views from a visitor's own address are in the same group, while two
    from a proxy's are in different groups as often as any two views are. An office is one address of many.
    """
    addresses = views.group_by("address").agg(pl.len(), _CONTROL.sum())
    size, control = (addresses[name].cast(pl.Float64).to_numpy() for name in ("len", "control"))
    in_both = size[(control > 0) & (control < size)]
    if len(in_both) <= _OWNERS_ADDRESSES and in_both.sum() <= _OWNERS_VIEWS:
        return False
    # An address with one view holds no pair, and so says little.
    weight = np.where(size == 1, 0.1, np.minimum(size, _reached_by_several(addresses["len"])))
    mixed = np.average(control * (size - control) / np.maximum(size * (size - 1), 1), weights=weight)
    share = np.average(control / size, weights=weight)
    if mixed <= _MOST_MIXING * share * (1 - share):
        return False
    is_ambiguous = (_CONTROL.n_unique() > 1) | (pl.col("address").n_unique() > 1)
    agents = views.group_by("agent").agg(pl.len(), ambiguous=is_ambiguous)
    return agents.filter("ambiguous")["len"].sum() > 0.05 * views.height
