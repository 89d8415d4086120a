"""A plan as browsers receive it: Speculation Rules files, and the headers that point to them.

Every rule is a document rule, the exact next pages too. A list of URLs would be fetched even where the page
marks its link as nofollow, and could not be switched off for a control group. No rule has
`expects_no_vary_search`, which costs Chromium a tenth of a millisecond or more for each link.
"""

import json
import logging
import re
from collections.abc import Sequence
from importlib.resources import files
from itertools import groupby
from typing import Any
from urllib.parse import quote

from forefetch.browser import published
from forefetch.browser.published import (
    EMPTY_PATH,
    HOVER_PATH,
    PERSONAL_PATH,
    RULES_FOLDER,
    PublishedRules,
    for_touch,
)
from forefetch.browser.rules.conditions import Condition, Links
from forefetch.browser.rules.plan import RulePlan, plan_rules
from forefetch.http.browsers import TAG
from forefetch.options import RuleOptions, SafetyRules
from forefetch.predict.site import Site
from forefetch.traffic.encoding.keys import stable_key
from forefetch.traffic.urls import TRACKING_NAMES

Rule = dict[str, Any]

# The class is WordPress's. With :is() for the ancestors, `check`'s parser would look only at the parent.
_OPTED_OUT = "[rel~=nofollow],[download],[data-no-prefetch],.no-prefetch,[data-no-prefetch] *,.no-prefetch *"
_NOT_RENDERED = ".no-prerender,.no-prerender *"
_IN_RULES_GROUP = "[data-forefetch=rules] *"  # the beacon's script sets that on <html>
IN_PLAIN_GROUP = "[data-forefetch=plain] *"
_UNTRACKED = rf"^(.*?)[?&](?:{TRACKING_NAMES})(?:[=&]|$)"
_LINK_HEADER_BYTES = 1500
MOST_BYTES = 6000  # of rules on one page


def publish(plan: RulePlan) -> PublishedRules:
    """Each page names its own file if it has likely next pages, and then the site's common one."""
    moderate, default = plain(plan, "moderate"), f'"{HOVER_PATH}"' if plan.routes else ""
    common = plain(plan, "eager") if plan.tiers.all_eager else moderate
    room = MOST_BYTES - max(len(common), len(moderate))
    if plan.tiers.all_eager and plan.options.against == "plain":
        # No server knows a visitor's group, and rules cannot share patterns. So this may pass the limit.
        for_control = _route_rules(plan, plan.early, "moderate", IN_PLAIN_GROUP)
        common = _document(json.loads(common)["prefetch"] + for_control)
    texts = {
        PERSONAL_PATH: plain(plan, "conservative"),
        HOVER_PATH: common,
        for_touch(HOVER_PATH): moderate,
        EMPTY_PATH: _document([]),
    }
    pointer, touch, eager = plan.next_pages("pointer"), plan.next_pages("touch"), plan.eager
    pages = {}
    for page in plan.tiers.next_pages["page"].unique(maintain_order=True):
        texts[rule_path(page)] = _page_document(plan, pointer.get(page, []), eager.get(page, []), room)
        if plan.options.sees_devices:
            texts[for_touch(rule_path(page))] = _page_document(plan, touch.get(page, []), [], room)
        pages[page] = ", ".join(filter(None, [f'"{rule_path(page)}"', default]))
    texts[published.BEACON_SCRIPT] = _beacon_script(plan)
    return PublishedRules(texts, pages, default, _UNTRACKED, plan.members)


def plain(plan: RulePlan, eagerness: str) -> str:
    """A rule file that fetches safe links at this eagerness, except those that must wait for the press."""
    if eagerness == "conservative" or not plan.fetches_early:
        return _document(_route_rules(plan, Links(plan.routes), "conservative"))
    return _document(
        _route_rules(plan, plan.early, eagerness) + _route_rules(plan, plan.pressed, "conservative")
    )


def tag_of(eagerness: str) -> str:
    return TAG + eagerness.replace("conservative", "press")


def rule_path(page: str) -> str:
    return f"{RULES_FOLDER}{stable_key(page):016x}.json"


def link_headers(plan: RulePlan) -> dict[str, str]:
    """The value of the Link header for each page with assets to preload."""
    headers = {}
    for page, assets in groupby(plan.preloads.iter_rows(), key=lambda row: row[0]):
        links: list[str] = []
        for _, url, destination in assets:
            link = f"<{url}>; rel=preload; as={destination}{'; crossorigin' * (destination == 'font')}"
            # Escaping would make it another URL to the browser, which would then fetch the asset twice.
            plain = quote(url, safe="/?=&%+@,;") == url
            if plain and len(", ".join([*links, link])) <= _LINK_HEADER_BYTES:
                links.append(link)
        if links:
            headers[page] = ", ".join(links)
    return headers


def script(name: str, **values: object) -> str:
    """One of the package's scripts, with each $NAME replaced by that value as JSON."""
    text = files("forefetch.browser").joinpath("scripts", name).read_text(encoding="utf-8")
    return re.sub(r"\$([A-Z_]+)", lambda found: _compact(values[found[1]]), text)


def _beacon_script(plan: RulePlan) -> str:
    control = plan.options.control
    used = script(
        "beacon.js", USED_PATH=published.USED_PATH, RULES_FOLDER=RULES_FOLDER, WITH_QUERY=not control
    )
    if not control:
        return used
    return used + script(
        "timing.js",
        TIMING_PATH=published.TIMING_PATH,
        SHARE=control,
        CONTROL_GROUP="plain" if plan.options.against == "plain" else "control",
        ONLY_TIER="" if plan.fetches_early else "press",  # for a host that does not say which it was
    )


def _page_document(plan: RulePlan, at_once: list[str], eager: list[str], room: int) -> str:
    """A page's own file, without its least likely links if they do not fit `room` bytes."""
    rendered = at_once[: plan.options.prerender]
    rules = _url_rules(plan, at_once[len(rendered) :], "immediate") + _url_rules(plan, eager, "eager")
    prerender = _url_rules(plan, rendered, "immediate", f"{_OPTED_OUT},{_NOT_RENDERED}")
    text = _document(rules, **({"prerender": prerender} if prerender else {}))
    if len(text) <= room or not (at_once or eager):
        return text
    return _page_document(plan, at_once if eager else at_once[:-1], eager[:-1], room)


def _url_rules(
    plan: RulePlan, urls: Sequence[str], eagerness: str, opted_out: str = _OPTED_OUT
) -> list[Rule]:
    return [_rule(plan, Links(urls=urls).conditions(plan.site), eagerness, opted_out)] if urls else []


def _route_rules(plan: RulePlan, links: Links, eagerness: str, groups: str = "") -> list[Rule]:
    conditions = links.conditions(plan.site)
    return [_rule(plan, conditions, eagerness, groups=groups)] if conditions else []


def _rule(
    plan: RulePlan, links: list[Condition], eagerness: str, opted_out: str = _OPTED_OUT, groups: str = ""
) -> Rule:
    """Any rule that fetches before the press is for signed-out visitors. Its tag says which it is."""
    is_early = eagerness != "conservative"
    selectors = filter(None, [plan.members.selector * is_early, groups or _groups(plan.options, eagerness)])
    conditions: list[Condition] = [{"selector_matches": selector} for selector in selectors]
    opted_out = ",".join(filter(None, [opted_out, plan.members.vetoing_selector * is_early]))
    conditions += [{"not": {"selector_matches": opted_out}}, *links]
    return {"where": {"and": conditions}, "eagerness": eagerness, "tag": tag_of(eagerness)}


def _groups(options: RuleOptions, eagerness: str) -> str:
    """A selector for those who get such a rule in an experiment. Both groups wait for the script alike."""
    if options.against == "plain" and eagerness in ("moderate", "conservative"):
        return f"{_IN_RULES_GROUP},{IN_PLAIN_GROUP}"
    return _IN_RULES_GROUP if options.control else ""


def _document(prefetch: list[Rule], **others: object) -> str:
    return _compact({"prefetch": prefetch} | others) + "\n"


def _compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def rules_to_serve(model: Site, options: RuleOptions, safety: SafetyRules) -> PublishedRules:
    """The rules for a proxy to serve: what `export` would write."""
    plan = plan_rules(model.clicks, model.judged(safety), options)
    if plan.refusal:
        logging.getLogger("forefetch").warning("No immediate browser rules. %s", plan.refusal)
    return publish(plan)
