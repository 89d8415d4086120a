"""Carrying visits from the end of one update into the next, without keeping any address."""

from dataclasses import replace

import numpy as np
import polars as pl

from forefetch.habit_rules.visitor_key import persons
from forefetch.predict.history import OPEN_VISITS
from forefetch.traffic.access import HURRIED, PROGRAM
from forefetch.traffic.assembly import sources
from forefetch.traffic.dataset import Traffic
from forefetch.traffic.encoding.dictionary import pick
from forefetch.traffic.visits import IDLE_SECONDS, number_visits

LONGEST_VISIT = 1000  # requests carried; far more than any context looks back


def with_context(traffic: Traffic, visits: pl.DataFrame, key: bytes | None) -> Traffic:
    """The traffic led by what its visitors had just done, as requests whose `weight` is 0.

    `visits` has the columns of `OPEN_VISITS`, and `url`.
    """
    if visits.is_empty():
        return traffic
    arrivals = traffic.requests.group_by("visitor").agg(
        pl.col("access").first() & (PROGRAM | HURRIED), arrived=pl.col("time").first()
    )
    arrivals = arrivals.with_columns(person=_persons(traffic, arrivals, key))
    earlier = visits.join(arrivals, on="person", maintain_order="left").filter(
        pl.col("time") <= pl.col("arrived")
    )
    if earlier.is_empty():
        return traffic
    items = _extended(traffic.items, earlier)
    ids = items["key"], pl.int_range(items.height, dtype=pl.Int32, eager=True)
    context = earlier.select(
        "time",
        "visitor",
        "status",
        "is_page",
        "access",
        item=pl.col("key").replace_strict(*ids),
        source=pl.col("source").replace_strict(*ids, default=-1),
        object=pl.lit(0, pl.Int32),  # only counted requests are asked for theirs
        view=pl.col("is_page") & (pl.col("access") & PROGRAM == 0),
        weight=0.0,
    )
    requests = pl.concat([context, traffic.requests.with_columns(weight=1.0)], how="diagonal")
    requests = _linked(requests.sort("time", maintain_order=True), traffic.profile.has_referrers)
    return replace(traffic, requests=requests, items=items)


def open_visits(traffic: Traffic, end: float, key: bytes | None) -> pl.DataFrame:
    """The rows of `OPEN_VISITS` for the traffic, which follows some that ended at `end`."""
    if not traffic.timed or traffic.profile.follows_referrers:  # its visitors are not known again
        return OPEN_VISITS.to_frame()
    requests, visit = traffic.requests, pl.col("visit")
    end = max(end, traffic.clock.end)
    late = requests.filter(pl.col("time") >= end - IDLE_SECONDS)["visit"].unique()
    rows = requests.filter(visit.is_in(late.implode()))
    rows = rows.filter(pl.int_range(pl.len(), 0, -1).over(visit) <= LONGEST_VISIT)
    keys = traffic.items["key"].to_numpy()
    return rows.with_columns(
        person=_persons(traffic, rows, key),
        key=keys[rows["item"].to_numpy()],
        source=pick(keys, rows["source"].to_numpy(), 0),
    ).select(OPEN_VISITS.names())


def still_open(old: pl.DataFrame, new: pl.DataFrame, end: float) -> pl.DataFrame:
    """The visits whose visitors have not had time to leave; of one who came back, only the new."""
    waiting = old.join(new, on="person", how="anti", maintain_order="left")
    return pl.concat([waiting, new]).filter(pl.col("time").max().over("person") >= end - IDLE_SECONDS)


def _persons(traffic: Traffic, rows: pl.DataFrame, key: bytes | None) -> pl.Series:
    return pl.Series(persons(traffic.visitors["key"].to_numpy()[rows["visitor"].to_numpy()], key))


def _extended(items: pl.DataFrame, earlier: pl.DataFrame) -> pl.DataFrame:
    cited = earlier.filter(pl.col("source") != 0).select(url=pl.lit(""), key="source", is_page=True)
    named = pl.concat([items, earlier.select(items.columns), cited])
    return named.unique("key", keep="first", maintain_order=True)


def _linked(requests: pl.DataFrame, has_referrers: bool) -> pl.DataFrame:
    """With the visits, sources and clicks that the requests have together."""
    time, visitor, item, is_page, cited = (
        requests[name].to_numpy() for name in ("time", "visitor", "item", "is_page", "source")
    )
    visit = number_visits(time, visitor)
    source, click = sources(visit, item, is_page, cited, has_referrers)
    return requests.with_columns(
        visit=visit, source=source.astype(np.int32), click=click & requests["view"].to_numpy()
    )
