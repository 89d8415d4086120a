"""Everything in the report that names a URL, gathered in one place so that none escapes redaction."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from forefetch.browser.rules.plan import RulePlan
from forefetch.habit_rules.trends import site_trends, support_curves
from forefetch.mining.clicks import ClickCounts
from forefetch.predict.route_listing import listing_of
from forefetch.report.lookup import lookup_of, urls_to_look_up
from forefetch.report.redaction import RouteNames, legible
from forefetch.report.url_lists import (
    Exclusions,
    examples_among,
    excluded_pages,
    exclusions_of,
    main_paths,
    next_pages,
)
from forefetch.traffic.dataset import Traffic
from forefetch.traffic.safety.judgement import JudgedSite
from forefetch.traffic.safety.redaction import redacted
from forefetch.traffic.safety.settings import REASON_TEXTS, Reason

_MOST_ROUTES = 500


@dataclass(frozen=True)
class Listings:
    """Frames whose `page`, `url` and `pattern` columns are fit to be shown to anyone."""

    routes: pl.DataFrame
    """The busiest rows of `forefetch.routes`, with the `earlier` tier that some pages give it, if any."""
    route_count: int
    lacks_visitors: bool
    """Whether some route has nothing against it but too few visitors."""
    pages: pl.DataFrame
    """See `next_pages`; `number` tells apart pages that are shown alike."""
    paths: pl.DataFrame
    habits: pl.DataFrame
    trends: pl.DataFrame
    excluded: Exclusions
    lookup: dict[str, Any]


def listings_of(clicks: ClickCounts, site: JudgedSite, plan: RulePlan, traffic: Traffic) -> Listings:
    excluded, assets = excluded_pages(site)
    frames = [
        examples_among(excluded),
        next_pages(clicks, site.facts, plan).with_columns(number=pl.col("page").rle_id()),
        main_paths(traffic),
        support_curves(traffic).with_columns(line=pl.struct("visitor", "url").rle_id()),
        site_trends(traffic),
    ]
    named = pl.col("^(page|url)$")
    urls = {url for frame in frames for column in frame.select(named) for url in column.drop_nulls().unique()}
    looked_up = urls_to_look_up(site, plan)
    redactions = redacted(pl.Series(list(urls | looked_up), dtype=pl.String), site.facts.frame, site.hidden)
    whole = pl.Series(sorted(url for url in looked_up if redactions[url] == url), dtype=pl.String)
    shown = {url: legible(redactions[url]) for url in urls}
    examples, pages, paths, habits, trends = (
        frame.with_columns(named.replace_strict(shown, default=None, return_dtype=pl.String))
        for frame in frames
    )
    routes, names = listing_of(site), RouteNames(site)
    busiest = routes.head(_MOST_ROUTES).with_columns(earlier=_earlier_tier(plan, site))
    return Listings(
        routes=busiest.with_columns(pattern=pl.Series(map(names.shown, busiest["pattern"]), dtype=pl.String)),
        route_count=routes.height,
        lacks_visitors=REASON_TEXTS[int(Reason.FEW_ADDRESSES)] in routes["reason"],
        pages=pages,
        paths=paths.group_by("step", "page", "url", maintain_order=True).sum(),
        habits=habits,
        trends=trends,
        excluded=exclusions_of(excluded, examples, assets),
        lookup=lookup_of(site, plan, names, whole),
    )


def _earlier_tier(plan: RulePlan, site: JudgedSite) -> pl.Expr:
    tiers = {route.pattern: "on approach" for links in plan.eager.values() for route in links}
    tiers |= {
        site.routes[route].pattern: "at once" for route in site.route_of(plan.rules["url"]) if route >= 0
    }
    return pl.col("pattern").replace_strict(tiers, default=None, return_dtype=pl.String)
