"""Naming the routes of the pages that were measured."""

import polars as pl

from forefetch.experiment.limits import FEWEST_ADDRESSES
from forefetch.traffic.routes.tree import RouteTree
from forefetch.traffic.safety.url_rules import holds_secret

_MOST_ROUTES = 20


def busiest_routes(rows: pl.DataFrame, *conditions: pl.Expr) -> list[tuple[str, pl.DataFrame]]:
    """The pattern and the rows of each of the busiest routes that meet the conditions, by `path`.

    A path that holds a secret has no route, so that no pattern shows one. A route needs several
    addresses, so that none names one person's page.
    """
    paths = rows.select(pl.col("path").drop_nulls().unique().sort())
    paths = paths.filter(~holds_secret(paths["path"]))
    if paths.is_empty():
        return []
    tree = RouteTree.learn(paths["path"])
    parts = tree.parts()
    rows = rows.join(paths.with_columns(route=tree.match(paths["path"])), on="path")
    is_shown = pl.all_horizontal(pl.col("address").n_unique() >= FEWEST_ADDRESSES, *conditions)
    sizes = rows.group_by("route").agg(pl.len(), shown=is_shown).filter("shown", pl.col("route") >= 0)
    busiest = sizes.sort("len", "route", descending=[True, False])["route"].head(_MOST_ROUTES)
    return [("".join(map(str, parts[route])), rows.filter(route=route)) for route in busiest]
