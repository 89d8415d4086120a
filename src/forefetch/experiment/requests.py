"""Sorting the requests around the beacons: which are for pages, and which were made near a page view."""

import polars as pl

from forefetch.traffic.kinds import is_page
from forefetch.traffic.urls import is_own_url
from forefetch.traffic.visits import IDLE_SECONDS

PERIOD = (pl.col("time") // int(IDLE_SECONDS)).cast(pl.Int64).alias("period")
"""The number of the half hour that a `time` in seconds falls in."""


def with_page(rows: pl.DataFrame) -> pl.DataFrame:
    """The requests, with `page` saying whether each is for one of the site's pages."""
    url, kinds = pl.col("url"), rows.select("url", "content_type").unique()
    kinds = kinds.with_columns(page=is_page(url, pl.col("content_type")) & ~is_own_url(url))
    return rows.join(kinds, on=["url", "content_type"], nulls_equal=True, maintain_order="left")


def near_own_views(rows: pl.DataFrame, views: pl.DataFrame, control: bool) -> pl.DataFrame:
    """The rows whose `visitor` had a view in this group in their `period`, or in one next to it."""
    around = pl.concat_list(PERIOD + offset for offset in (-1, 0, 1))
    periods = only_in_group(views, control).select("visitor", period=around).explode("period")
    return rows.join(periods, on=["visitor", "period"], how="semi")


def only_in_group(views: pl.DataFrame, control: bool) -> pl.DataFrame:
    """A group's views, without the visitors in both groups, whose requests may belong to either."""
    return views.filter(control=control).join(views.filter(control=not control), on="visitor", how="anti")
