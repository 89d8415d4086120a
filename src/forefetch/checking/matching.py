"""Which of a page's links a rule fetches, worked out without a browser for the rules that `export` writes."""

import re
from typing import Any

from selectolax.lexbor import SelectolaxError

from forefetch.checking.views import PageView
from forefetch.errors import ForefetchError
from forefetch.traffic.safety.exclusions import UrlRegex

TIERS = ("immediate", "eager", "moderate", "conservative")  # the earliest first

_PATTERN = re.compile(r"(?:/\*|\{/\}\?\(\^(.*?)\))(?:\\\?\((.*)\))?")  # as `url_pattern` writes it
_ASKS_THE_PAGE = ":root:has("  # how the selectors for a sign-in link and a sign-out link begin


class ForeignRule(ForefetchError):
    """A rule is not of the form that `export` writes."""


class DocumentRule:
    """A rule whose conditions must all hold, each for or against some URL patterns or a selector."""

    def __init__(self, rule: Any) -> None:
        self._patterns: list[tuple[bool, list[UrlRegex]]] = []
        self._fits: dict[str, bool] = {}
        self.selectors: list[tuple[bool, str]] = []
        self.required: list[str] = []  # selectors for what the page must have: its sign-in link
        self._forbidden: list[str] = []
        try:
            self.tier = TIERS[TIERS.index(rule["eagerness"])]
            self.tag = str(rule.get("tag", ""))
            for condition in rule["where"]["and"]:
                ((kind, value),) = condition.get("not", condition).items()
                if kind == "href_matches":
                    self._patterns.append(("not" not in condition, list(map(_regex, value))))
                elif kind == "selector_matches":
                    self._add_selector("not" not in condition, value)
                else:
                    raise KeyError(kind)
        except (AttributeError, LookupError, TypeError, ValueError, re.error, RecursionError, OverflowError):
            raise ForeignRule("a rule is not one that forefetch writes") from None

    @property
    def is_early(self) -> bool:
        return self.tier != "conservative"

    def fits(self, url: str) -> bool:
        """Whether the URL patterns take this URL, whatever page links to it."""
        if url not in self._fits:
            self._fits[url] = all(
                wanted == any(one.matches(url) for one in some) for wanted, some in self._patterns
            )
        return self._fits[url]

    def applies_on(self, view: PageView) -> bool:
        """Whether the page offers to sign in and not to sign out, if the rule asks for that."""
        try:
            return all(map(view.has, self.required)) and not any(map(view.has, self._forbidden))
        except SelectolaxError:
            raise ForeignRule("a selector cannot be read") from None

    def links_of(self, view: PageView) -> set[str]:
        """The URLs that it fetches from this page, if it applies there."""
        nodes = set(view.links)
        try:
            for wanted, selector in self.selectors:
                nodes = nodes & view.selected(selector) if wanted else nodes - view.selected(selector)
        except SelectolaxError:
            raise ForeignRule("a selector cannot be read") from None
        return set(filter(self.fits, {view.links[node] for node in nodes}))

    def _add_selector(self, wanted: bool, selector: str) -> None:
        """What it asks of the whole page is kept apart, since the parser would search anew for each link."""
        of_links, *of_page = selector.split(_ASKS_THE_PAGE)
        self.selectors += [(wanted, of_links.rstrip(","))] * bool(of_links)
        (self.required if wanted else self._forbidden).extend(
            one.rstrip(",").removesuffix(") a") for one in of_page
        )


def _regex(pattern: str) -> UrlRegex:
    if not (found := _PATTERN.fullmatch(pattern)):
        raise ValueError(pattern)
    for half in found.groups():
        re.compile(half or "")
    return UrlRegex(*found.groups())
