"""Rules for a site, from its clicks and verdicts: one for every safe route, and earlier ones that pay."""

from dataclasses import dataclass

import polars as pl

from forefetch.browser.rules import candidates
from forefetch.browser.rules.candidates import approved, may_sign_in, verdicts
from forefetch.browser.rules.choosing import earlier_tiers, enough_evidence
from forefetch.browser.rules.estimate import Estimate
from forefetch.browser.rules.links import SafeLinks
from forefetch.browser.rules.options import RuleOptions
from forefetch.mining.clicks import ClickCounts
from forefetch.traffic.routes.patterns import Route
from forefetch.traffic.safety.exclusions import Exclusion
from forefetch.traffic.safety.judgement import JudgedSite
from forefetch.traffic.safety.redaction import without_private_names

_NO_PRELOADS = pl.Schema(dict.fromkeys(("page", "url", "destination"), pl.String))
_LEAST_ROUTED = 20
_NOT_FOR_STRANGERS = "is not shown to a stranger by the site"
_CANNOT_TELL = (
    "People may sign in to this site, and this host cannot tell them from strangers, so links are fetched "
    "only as they are pressed; nginx, Caddy and Apache can tell."
)


@dataclass(frozen=True)
class RulePlan:
    """What browsers are told to fetch, and the evidence for it."""

    rules: pl.DataFrame  # `page`, `url`, `probability`: fetched at once; best page first, likeliest URL first
    eager: dict[Route, list[Route]]  # on pages of a route, the routes fetched as the pointer reaches a link
    routes: list[Route]  # fetched when a link to them is hovered; most requested first
    exclusions: list[Exclusion]  # links that are not fetched although they fit a route
    fetches_early: bool  # if not, links are fetched only as they are pressed
    preloads: pl.DataFrame  # `page`, `url`, `destination`
    options: RuleOptions
    estimate: Estimate
    refusal: str | None  # why there are no immediate rules, as a sentence
    pages: list[str]  # every page that may be published, most requested first
    samples: list[str]  # a page of each route
    refused: pl.DataFrame  # `excluded` with its private names, which are marked as `hidden`
    mixed_sites: tuple[str, ...]  # with several sites in the log, nothing is published
    client_routed: bool  # most clicks fetch data and not pages, so rules do not apply to them

    @property
    def excluded(self) -> pl.DataFrame:
        """The `url`, `is_page`, `requests` and `reason` of what is not in `pages`, most requested first."""
        names = without_private_names(self.refused["url"], self.refused["hidden"])
        return self.refused.with_columns(url=names).drop("hidden")

    def next_pages(self) -> dict[str, list[str]]:
        return dict(self.rules.group_by("page", maintain_order=True).agg("url").iter_rows())

    @property
    def hover(self) -> list[str]:
        """The patterns of `routes`."""
        return [route.pattern for route in self.routes]

    @property
    def enough_evidence(self) -> bool:
        return enough_evidence(self.estimate)


def plan_rules(
    clicks: ClickCounts,
    site: JudgedSite,
    options: RuleOptions | None = None,
    hidden: frozenset[str] = frozenset(),
) -> RulePlan:
    """Choose the rules for a budget, and estimate them on the page views that choosing never saw.

    `hidden` are URLs that the site did not show to a stranger.
    """
    options, sites = options or RuleOptions(), tuple(clicks.mixed_sites.split())
    judged = verdicts(site, "publish").sort("requests", "url", descending=[True, False])
    judged = judged.with_columns(
        pl.col("reason").fill_null(pl.when(pl.col("url").is_in(hidden)).then(pl.lit(_NOT_FOR_STRANGERS)))
    )
    links = SafeLinks.of(site.routes, judged.filter("is_page"), hidden)
    early = options.sees_cookies or not may_sign_in(site)
    objection = _mixed(sites) if sites else None if early else _CANNOT_TELL
    tiers = earlier_tiers(clicks, site, approved(judged), links, options, objection, early)
    pages = approved(judged).clear() if sites else approved(judged)
    preloads = _NO_PRELOADS.to_frame()
    if options.preload:
        assets = approved(verdicts(site, "preload")).filter(~pl.col("url").is_in(hidden))
        preloads = candidates.preloads(clicks, pages, assets, options, site.rules.min_addresses)
    return RulePlan(
        *tiers[:2],
        routes=[] if sites else list(links.routes.values()),
        exclusions=[] if sites else site.exclusions,
        fetches_early=early,
        preloads=preloads,
        options=options,
        estimate=tiers.estimate,
        refusal=tiers.refusal,
        pages=pages["url"].to_list(),
        samples=[] if sites else links.samples,
        refused=judged.drop_nulls("reason").select("url", "is_page", "requests", "reason", "hidden"),
        mixed_sites=sites,
        client_routed=clicks.routed > max(clicks.total(), _LEAST_ROUTED),
    )


def _mixed(sites: tuple[str, ...]) -> str:
    return f"The log mixes several sites ({', '.join(sites[:5])}); train on one, chosen with --host."
