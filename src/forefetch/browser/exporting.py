"""`export`: choose browser rules, and write them for one kind of server or host."""

from dataclasses import dataclass, replace
from pathlib import Path, PurePath

import polars as pl

from forefetch import __version__
from forefetch.browser.rules.plan import RulePlan, plan_rules
from forefetch.browser.targets import TARGETS
from forefetch.browser.targets.target import Place, Target
from forefetch.browser.writing import LONGEST_OUTAGE, Changes, Contents, Withdrawal, write_export
from forefetch.calls import taking
from forefetch.errors import ForefetchError, UsageError
from forefetch.files import PathLike
from forefetch.options import ExportOptions, RuleOptions, control_share
from forefetch.predict.model import Model
from forefetch.predict.model_file import site_of
from forefetch.predict.site import Site
from forefetch.traffic.encoding.keys import stable_key
from forefetch.traffic.observations import IS_WITHHELD, Observations
from forefetch.traffic.safety.judgement import judge_version
from forefetch.traffic.safety.settings import Reason
from forefetch.units import share
from forefetch.visitor.visit import SiteVisitor

_SPEED_BRAIN = (
    "The log shows Cloudflare, whose Speed Brain refuses to prefetch a page that Cloudflare has not cached. "
    "Turn Speed Brain off for this site, or cache its pages there."
)


@dataclass(frozen=True)
class Export:
    plan: RulePlan
    files: list[Path]
    steps: list[str]  # how to install the files
    changes: Changes


@taking(ExportOptions)
def export(model: Model | PathLike, given: ExportOptions) -> Export:
    """Write a model's browser rules into the folder `out`, replacing an earlier export there.

    Where there are no immediate rules, `plan.refusal` says why. An export that has lost most of what the last
    one had, for no reason that it knows, is refused unless `force` is set.
    """
    to, out, control = given.to, Path(given.out), control_share(given.control)
    if to not in TARGETS:
        raise UsageError(f"There is no export target {to!r}; choose from {', '.join(TARGETS)}.")
    target = TARGETS[to]
    options = RuleOptions(
        budget=given.budget,
        max_extra=share(given.max_extra),
        signed_in_cookies=given.signed_in_cookies,
        anonymous_cookies=given.anonymous_cookies,
        public=given.public,
        prerender=given.prerender,
        preload=given.preload,
        control=control,
        against=given.against,
    )
    if options.preload and not target.sends_headers:
        raise UsageError(f"--preload adds response headers, which --to {to} cannot set.")
    if options.control and not target.has_rules:
        raise UsageError(f"--control keeps some visitors without rules, and --to {to} writes no rules.")
    place = Place(out, PurePath(given.install_path or out.resolve()))
    options = target.limit(options, place)
    known = site_of(model)
    if given.site is None:
        plan = plan_rules(known.clicks, known.judged(given.safety), options)
    else:
        plan = _checked_plan(known, given.site, given, options, target)
    if plan.mixed_sites and plan.enough_evidence:
        raise ForefetchError(plan.refusal)
    bundle = target.bundle(plan, place)
    steps = bundle.steps + [_SPEED_BRAIN] * (target.has_rules and _shows_cloudflare(known))
    settings = stable_key(repr((to, options, plan.site.rules, __version__, judge_version())))
    contents = _contents(plan, target, Contents(f"{settings:016x}", end=known.clock().end))
    withdrawal = _reasons_to_withdraw(plan)
    changes = write_export(bundle.files, contents, place.out, None if given.force else withdrawal)
    return Export(plan, [place.out / name for name in bundle.files], steps, changes)


def _contents(plan: RulePlan, target: Target, empty: Contents) -> Contents:
    if not target.has_rules:
        return replace(empty, pages=len(plan.pages), keys=list(map(stable_key, plan.pages)))
    rules = [f"{page} {url}" for page, url in plan.rules.select("page", "url").iter_rows()]
    return replace(empty, rules=rules, routes=plan.hover, keys=sorted(map(stable_key, {*_in_rules(plan)})))


def _in_rules(plan: RulePlan) -> list[str]:
    """The URLs that the rules name, and a page of each route. A basket is never asked for."""
    rules = plan.tiers.next_pages
    pages = rules["page"].filter(~rules["page"].is_in(plan.refused["url"].implode()))
    return [*plan.samples, *pages, *rules["url"], *plan.early.urls, *plan.pressed.urls]


def _reasons_to_withdraw(plan: RulePlan) -> Withdrawal:
    site, hidden = plan.site, plan.site.observed.urls.filter(IS_WITHHELD)["url"]
    facts = site.facts.frame.hstack(site.judgement.urls)
    verdict, since = pl.col("publish"), site.facts.end - LONGEST_OUTAGE
    # A page that has gone may only be down.
    unsafe = (pl.col("hidden") & (verdict != int(Reason.GONE))) | (verdict == int(Reason.WRITES))
    is_older = facts["first_seen"].is_between(0, since, closed="none").any()
    return Withdrawal(
        private={*facts.filter(unsafe)["key"], *map(stable_key, hidden)},
        measured=set(facts.filter(verdict == 0)["key"]) if plan.enough_evidence else set(),
        served=set(facts.filter(pl.col("last_seen") >= since)["key"]) if is_older else None,
    )


def _checked_plan(
    known: Site, address: str, given: ExportOptions, options: RuleOptions, target: Target
) -> RulePlan:
    """Visit the site, and plan again without what it hides, until it has shown every URL that is named."""
    logged = replace(known, observed=Observations()).judged(given.safety)
    visitor = SiteVisitor(address, logged, given.progress)
    visitor.observe()
    while True:
        judged = replace(known, observed=visitor.observed, judgement=logged.judgement).judged(given.safety)
        plan = plan_rules(known.clicks, judged, options)
        plan = replace(plan, pages=plan.pages[: options.max_pages])
        named = [*_in_rules(plan), *plan.preloads["page"], *plan.preloads["url"]]
        if visitor.shows_all(named if target.has_rules else plan.pages):
            return plan


def _shows_cloudflare(site: Site) -> bool:
    return site.history.profile.behind_cloudflare or "cloudflare" in site.history.bookmarks["format"]
