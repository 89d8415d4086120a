"""Links by route: which may be fetched on hover, and which deserve the earlier start of an eager rule."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from forefetch.browser.rules import hovering
from forefetch.browser.rules.hovering import EAGER, MODERATE
from forefetch.mining import address_sketch
from forefetch.mining.clicks import ClickCounts
from forefetch.options import RuleOptions
from forefetch.traffic.facts import UrlFacts
from forefetch.traffic.routes.patterns import Route, example_of

NO_ROUTE = -1
_SAMPLES = 3  # URLs of a route that the site is asked for before the route is given up
_LEAST_CLICKS = 5
_MOST_PAIRS = 500
_EVERYONE = 0.99


@dataclass(frozen=True)
class SafeLinks:
    routes: dict[int, Route]
    """The routes that browsers may fetch, by id, most requested first."""
    pages: pl.DataFrame
    """`key`, `route`, and whether it is `linkable`, for each known page of those routes."""
    samples: list[str]
    """A URL of each of those routes, by which the site can be asked whether strangers see it."""

    @classmethod
    def of(cls, routes: list[Route], pages: pl.DataFrame, hidden: frozenset[str]) -> Self:
        """From all of a site's routes, and the `verdicts` on publishing its pages, most requested first.

        A route is left out if the site refused a stranger all of its samples, as `hidden` lists.
        """
        safe = [number for number, route in enumerate(routes) if route.reason is None]
        pages = pages.filter(pl.col("route").is_in(safe))
        tried = pages.filter("linkable").sort(pl.col("reason").is_not_null(), maintain_order=True)
        tried = tried.group_by("route", maintain_order=True).head(_SAMPLES).select("route", "url")
        # A route without a slot names its URL, also where only crawlers asked for that.
        fixed = [(n, example_of(routes[n].parts)) for n in safe if not any(p.slot for p in routes[n].parts)]
        tried = pl.concat([tried, pl.DataFrame(fixed, tried.schema, orient="row")])
        samples = tried.filter(~pl.col("url").is_in(hidden)).unique(
            "route", keep="first", maintain_order=True
        )
        shown = set(safe) - (set(tried["route"]) - set(samples["route"]))
        ranked = sorted(shown, key=lambda number: (-routes[number].requests, routes[number].pattern))
        return cls(
            {number: routes[number] for number in ranked},
            pages.filter(pl.col("route").is_in(shown)).select("key", "route", "linkable"),
            samples["url"].to_list(),
        )

    def signed_in_share(self, facts: UrlFacts) -> float | None:
        """The share of these pages' views by people who are signed in; None if the log says so of all."""
        pages = facts.frame.join(self.pages, on="key", how="semi")
        share = float(pages["signed_in"].sum()) / max(float(pages["successes"].sum()), 1e-9)
        return share if share < _EVERYONE else None

    def with_routes(self, steps: pl.DataFrame, known: pl.Series) -> pl.DataFrame:
        """Add the `source_route` and `route` of steps from `source` to `key`.

        Only routes with one of the `known` pages count: rules made then could not have named another.
        """
        routes = self.pages.filter(pl.col("key").is_in(known.implode()))["route"]
        pages = self.pages.filter(pl.col("route").is_in(routes.implode()))
        return (
            steps.join(pages.select(source="key", source_route="route"), on="source", how="left")
            .join(pages.filter("linkable").select("key", "route"), on="key", how="left")
            .with_columns(pl.col("source_route", "route").fill_null(NO_ROUTE))
        )


def eager_pairs(
    counts: ClickCounts,
    links: SafeLinks,
    options: RuleOptions,
    min_addresses: int,
    page_seconds: float,
    phones: float,
) -> pl.DataFrame:
    """Pairs of a page's `source_route` and a link's `route`, by rising `price`.

    `hover_share` is the pair's share of the links that are hovered but not clicked on such pages. The `price`
    is what an eager rule wastes beyond a moderate one, for each click's wait that it saves. A fetch counts
    for more than one where the route is larger or slower than the usual page.
    """
    clicks, route, source = pl.col("clicks"), pl.col("route"), pl.col("source_route")
    pairs = (
        links.with_routes(counts.links, counts.pages["key"])
        .group_by(source, route)
        .agg(clicks.sum(), pl.col("crowd").bitwise_or())
        .with_columns(share=clicks / clicks.sum().over(source))
        # Pointers cross unpopular links too, so half of the hovers are spread evenly over the routes.
        .with_columns(hover_share=(pl.col("share") + 1 / pl.len().over(source)) / 2)
        .filter(
            source.is_in([n for n, r in links.routes.items() if re.search(options.route_pattern, r.pattern)]),
            route != NO_ROUTE,
            clicks >= _LEAST_CLICKS,
            address_sketch.at_least(pl.col("crowd")) >= min_addresses,
        )
        .sort(source, route)
    )
    targets = [links.routes[number] for number in pairs["route"]]
    wait = np.array([r.seconds or page_seconds for r in targets]) + hovering.ROUND_TRIP_SECONDS
    size, weights = np.array([max(r.size, 1.0) for r in targets]), pairs["clicks"].to_numpy()
    cost = np.maximum((_relative(wait, weights) + _relative(size, weights)) / 2, 1)
    phone = np.full_like(wait, phones)
    gain = pairs["share"].to_numpy() * (EAGER.saved(wait, phone) - MODERATE.saved(wait, phone)) / wait
    waste = pairs["hover_share"].to_numpy() * (EAGER.waste(phone) - MODERATE.waste(phone)) * cost
    priced = pairs.with_columns(price=waste / np.maximum(gain, 1e-9))
    busiest = priced.group_by(source).agg(clicks.sum()).sort(-clicks, source).head(options.max_routes)
    return (
        priced.join(busiest, on=source, how="semi")
        .sort(-clicks, source, route)
        .head(_MOST_PAIRS)
        .sort("price", maintain_order=True)
        .select(source, route, "hover_share", "price")
    )


def _relative(values: hovering.Floats, weights: hovering.Floats) -> hovering.Floats:
    return values / np.average(values, weights=weights) if len(values) else values
