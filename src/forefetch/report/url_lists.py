"""The report's lists of URLs: likely next pages, the main paths, and the URLs that no rule names."""

import math
from typing import NamedTuple

import polars as pl

from forefetch.browser.rules.candidates import verdicts
from forefetch.browser.rules.plan import RulePlan
from forefetch.mining.clicks import ClickCounts
from forefetch.traffic.dataset import Traffic
from forefetch.traffic.facts import UrlFacts
from forefetch.traffic.kinds import is_embedded
from forefetch.traffic.safety.judgement import JudgedSite
from forefetch.traffic.safety.settings import REASON_TEXTS, Reason

MOST_PAGES = 500
_NEXT_PAGES = 3
_LEAST_CLICKS = 2
_STEPS, _FLOWS_PER_STEP = 4, 8
_LEAST_VISITS = 3
_JUDGED_PER_REASON, _SHOWN_PER_REASON = 200, 15
_REQUESTS = pl.col("requests")


def next_pages(clicks: ClickCounts, facts: UrlFacts, plan: RulePlan) -> pl.DataFrame:
    """For the most viewed pages: `page`, `views`, and for each likely next page its `url`, the `share` of
    those views that went on to it, and whether it is `prefetched`. `url` is null where there is none."""
    counts, urls = clicks.until(math.inf), facts.frame.select("key", "url")
    pages = counts.pages.join(urls, on="key").select("views", source="key", page="url")
    pages = pages.top_k(MOST_PAGES, by=["views", "page"], reverse=[False, True])
    ruled = plan.rules.select("page", "url", prefetched=True)
    onward = (
        counts.links.filter(pl.col("clicks") >= _LEAST_CLICKS)
        .join(pages, on="source")
        .join(urls, on="key")
        .join(ruled, on=["page", "url"], how="left")
        .sort("clicks", "url", descending=[True, False])
        .filter((pl.int_range(pl.len()).over("page") < _NEXT_PAGES) | pl.col("prefetched"))
        .select("page", "url", "prefetched", share=(pl.col("clicks") / pl.col("views")).clip(upper_bound=1))
    )
    return (
        pages.join(onward, on="page", how="left")
        .sort("views", "page", "share", "url", descending=[True, False, True, False])
        .select("page", "views", "url", "share", pl.col("prefetched").fill_null(False))
    )


def main_paths(traffic: Traffic) -> pl.DataFrame:
    """The commonest first clicks of visits: `step` from 0, `page`, `url` and `visits`.

    A step counts only for visits that have kept to the listed ones so far, so flows never grow.
    """
    item = pl.col("item")
    views = traffic.requests.select("view", "visit", "item", "source", "click").filter("view")
    same_visit = pl.col("visit").eq_missing(pl.col("visit").shift())
    moves = (
        views.sort("visit", maintain_order=True)
        .filter(~same_visit | (item != item.shift()))  # a reload is no step
        .with_columns(step=pl.int_range(-1, pl.len() - 1).over("visit"))
        .filter("click", pl.col("source") == item.shift(), pl.col("step").is_between(0, _STEPS - 2))
    )
    flows, following = [], moves["visit"]
    for step in range(_STEPS - 1):
        taken = moves.filter(pl.col("visit").is_in(following.implode()), step=step)
        common = taken.group_by("step", "source", "item").len("visits")
        common = common.filter(pl.col("visits") >= _LEAST_VISITS)
        flows.append(common.sort(-pl.col("visits").cast(pl.Int64), "source", "item").head(_FLOWS_PER_STEP))
        following = taken.join(flows[-1], on=["source", "item"], how="semi")["visit"]
    url = pl.lit(traffic.items["url"])
    return pl.concat(flows).select("step", page=url.gather("source"), url=url.gather("item"), visits="visits")


class Exclusions(NamedTuple):
    reasons: pl.DataFrame
    """Each `reason`, with all its `urls` and their `requests`, and how many are fetched `by_route`."""
    examples: pl.DataFrame
    """The busiest for each `reason`: `url`, the number of `urls` that are shown so, and their `requests`."""
    asset_urls: int
    """The number of excluded assets. Nobody expects a rule for those, so they are not listed."""


def excluded_pages(site: JudgedSite) -> tuple[pl.DataFrame, int]:
    """The `verdicts` on the pages that no rule may name, busiest first; and the number of such assets."""
    judged = verdicts(site, "publish").rename({"linkable": "by_route"})
    judged = judged.drop_nulls("reason").sort(-_REQUESTS, "url")
    asset = is_embedded(pl.col("url")) | (pl.col("reason") == REASON_TEXTS[int(Reason.NOT_A_PAGE)])
    pages = judged.filter(~asset)
    return pages, judged.height - pages.height


def examples_among(excluded: pl.DataFrame) -> pl.DataFrame:
    return _first_of_each_reason(excluded, _JUDGED_PER_REASON)


def exclusions_of(excluded: pl.DataFrame, examples: pl.DataFrame, assets: int) -> Exclusions:
    """From `excluded_pages`, and the examples among them with their URLs as they are shown."""
    shown = _first_of_each_reason(_totals(examples, "reason", "url"), _SHOWN_PER_REASON)
    return Exclusions(_totals(excluded, "reason"), shown, assets)


def _first_of_each_reason(excluded: pl.DataFrame, rows: int) -> pl.DataFrame:
    return excluded.filter(pl.int_range(pl.len()).over("reason") < rows)


def _totals(excluded: pl.DataFrame, *by: str) -> pl.DataFrame:
    totals = excluded.group_by(by).agg(_REQUESTS.sum(), pl.col("by_route").sum(), urls=pl.len())
    return totals.sort(-_REQUESTS, *by)
