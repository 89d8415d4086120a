"""What Chromium fetches under some rule files, and how long each click then waits.

A link is fetched once in a page view, by the first rule that is triggered. The immediate ones go three at a
time. A click waits for what is left of its prefetch, unless that is five minutes old. Going back fetches
nothing, and the page keeps its prefetches.
"""

import json
import re
from functools import cache
from typing import NamedTuple

import numpy as np

from benchmarks.simulated.people import Traffic
from benchmarks.simulated.site import Site
from forefetch.browser.published import PublishedRules
from forefetch.checking.matching import TIERS, DocumentRule

DEVICES = ("pointer", "touch")

_AT_ONCE, _LIFETIME, _LEAST_WAIT = 3, 300, 0.005


class Rules(NamedTuple):
    takes: np.ndarray  # by eagerness (as in `TIERS`), device, page and link: whether a rule takes it
    tags: dict[str, str]  # Sec-Speculation-Tags, by eagerness

    def named(self, eagerness: str) -> np.ndarray:
        """By device, page and link: whether this is the earliest rule that takes it."""
        tier = TIERS.index(eagerness)
        return self.takes[tier] & ~self.takes[:tier].any(axis=0)


class Outcome(NamedTuple):
    fetched: np.ndarray  # by view and link: seconds from its showing to the prefetch; infinite without one
    tier: np.ndarray  # likewise, an index into `TIERS`
    used: np.ndarray  # by view: whether it came from a prefetch
    wait: np.ndarray  # by view: seconds to its first byte


def read_rules(site: Site, published: PublishedRules) -> Rules:
    """Ask for the files that each page's header names, as each device. No link is opted out by a selector."""
    rules = Rules(np.zeros((len(TIERS), len(DEVICES), *site.links.shape), bool), {})

    @cache
    def parsed(path: str) -> list[DocumentRule]:
        written = json.loads(published.files[path])["prefetch"]
        rules.tags.update({rule["eagerness"]: json.dumps(rule.get("tag")) for rule in written})
        return list(map(DocumentRule, written))

    for page, url in enumerate(site.urls):
        links = [site.urls[other] for other in site.links[page] if other >= 0]
        for path in re.findall('"(.*?)"', published.header(url)):
            for number, device in enumerate(DEVICES):
                for rule in parsed(published.file_for(path, device)):
                    rules.takes[TIERS.index(rule.tier), number, page, : len(links)] |= [
                        *map(rule.fits, links)
                    ]
    return rules


def browse(traffic: Traffic, rules: Rules) -> Outcome:
    site, views = traffic.site, traffic.views
    rows, follows = (traffic.phone[views.visit].astype(int), views.page), traffic.follows[views.visit, None]
    turns = (rules.takes[0].cumsum(axis=-1) - 1) // _AT_ONCE * np.median(site.seconds)
    triggers = {"immediate": turns.astype(np.float32)[rows]} | traffic.triggers
    fetched = np.full_like(triggers["immediate"], np.inf)
    tier = np.zeros(fetched.shape, np.int8)
    for number, eagerness in enumerate(TIERS):
        first = rules.takes[number][rows] & follows & (triggers[eagerness] < fetched)
        fetched[first], tier[first] = triggers[eagerness][first], number
    lead = views.asked - views.shown[views.source] - fetched[views.source, views.link]
    used, whole = (views.source >= 0) & (lead > -np.inf) & (lead < _LIFETIME), views.shown - views.asked
    return Outcome(fetched, tier, used, np.where(used, np.clip(whole - lead, _LEAST_WAIT, whole), whole))
