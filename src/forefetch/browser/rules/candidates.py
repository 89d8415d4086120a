"""From counts to the rules that could be published: next pages and preloads."""

import polars as pl

from forefetch.browser.rules.options import RuleOptions
from forefetch.mining import address_sketch
from forefetch.mining.clicks import ClickCounts
from forefetch.mining.page_views import ANY_ASSET

LOWEST_PROBABILITY = 0.02
_RULES_PER_PAGE = 10  # Chromium keeps 50 immediate prefetches, and 10 prerenders
_PRELOADS_PER_PAGE = 6
_DOUBTING_VIEWS = 3  # imagined views with no click, so that three clicks in three views is no certainty
_ALWAYS, _LEAST_LOADS = 0.9, 10

# Most urgent first. A preload helps only when it names the way the page will use the file.
_DESTINATIONS = {
    "style": "css",
    "font": "woff2|woff",
    "script": "js",
    "image": "avif|webp|png|jpe?g|gif|svg",
}


def next_pages(
    counts: ClickCounts, approved: pl.DataFrame, options: RuleOptions, min_addresses: int, since: float
) -> pl.DataFrame:
    """Links between `approved` pages, each with its chance of serving a click per view of its source.

    Only the counts are read, never `counts.recent`.
    """
    sources = approved.filter(pl.col("url").str.contains(options.page_pattern)).select(
        source="key", page="url"
    )
    viewed = counts.pages.select("views", source="key", viewers="crowd")
    by_views = pl.col("timely") / (pl.col("views") + _DOUBTING_VIEWS)
    # A few addresses cannot make a link likely, however often they follow it.
    by_people = 2 * address_sketch.about(pl.col("crowd")) / address_sketch.about(pl.col("viewers"))
    rules = (
        counts.links.filter(
            address_sketch.at_least(pl.col("crowd")) >= min_addresses, pl.col("last_seen") >= since
        )
        .join(sources, on="source")
        .join(approved, on="key")
        .join(viewed, on="source")
        .with_columns(probability=pl.min_horizontal(by_views, by_people, 1.0))
        .filter(pl.col("probability") >= LOWEST_PROBABILITY)
        .sort("probability", "url", descending=[True, False])
        .filter(pl.int_range(pl.len()).over("source") < _RULES_PER_PAGE)
    )
    worth = rules.group_by("page").agg(worth=(pl.col("timely") * pl.col("probability")).sum())
    best = worth.sort("worth", "page", descending=[True, False]).head(options.max_pages).select("page")
    return best.join(rules, on="page", maintain_order="left_right").select(
        "page", "url", "probability", "source", "key", "size"
    )


def preloads(
    counts: ClickCounts, pages: pl.DataFrame, assets: pl.DataFrame, options: RuleOptions, min_addresses: int
) -> pl.DataFrame:
    """`page`, `url` and `destination` of the approved assets that come with nine in ten loads of a page."""
    totals = counts.assets.filter(key=ANY_ASSET).select(
        "source", of_loads="loads", of_landing_loads="landing_loads"
    )
    sources = pages.filter(pl.col("url").str.contains(options.page_pattern)).select(source="key", page="url")
    always = [
        pl.col(loads) >= pl.max_horizontal(_ALWAYS * pl.col(f"of_{loads}"), _LEAST_LOADS)
        for loads in ("loads", "landing_loads")
    ]
    destination = pl.coalesce(
        pl.when(pl.col("url").str.contains(rf"(?i)^[^?]*\.(?:{endings})(?:\?|$)")).then(pl.lit(name))
        for name, endings in _DESTINATIONS.items()
    )
    return (
        counts.assets.filter(address_sketch.at_least(pl.col("crowd")) >= min_addresses)
        .join(totals, on="source")
        .filter(pl.any_horizontal(always))
        .join(sources, on="source")
        .join(assets, on="key")
        .with_columns(destination=destination.cast(pl.Enum(list(_DESTINATIONS))))
        .drop_nulls("destination")
        .filter(~pl.col("url").str.contains(r"(?i)favicon|apple-touch-icon"))
        .sort(-pl.col("of_loads"), "page", "destination", -pl.col("loads"), "url")
        .filter(pl.int_range(pl.len()).over("page") < _PRELOADS_PER_PAGE)
        .select("page", "url", pl.col("destination").cast(pl.String))
    )
