"""Choosing the pages to check, and viewing them as one guest."""

import re
import time
from collections import Counter
from functools import cached_property

import polars as pl

from forefetch.browser.published import REFUSED
from forefetch.browser.rules.documents import tag_of
from forefetch.checking.answers import field, media_type, status_of
from forefetch.checking.findings import CheckFinding, clipped
from forefetch.checking.views import PageView
from forefetch.errors import ForefetchError
from forefetch.options import Progress
from forefetch.traffic.kinds import is_page
from forefetch.traffic.safety.judgement import JudgedSite
from forefetch.visitor.asker import Asker, NoAnswer, SiteAnswer
from forefetch.visitor.cookies import Guest
from forefetch.visitor.frontier import safe_pages
from forefetch.visitor.limits import VisitLimits
from forefetch.visitor.pages import read_page
from forefetch.visitor.robots import Robots
from forefetch.visitor.vouching import vouched_for

_MOST_REDIRECTS, _MOST_ROUTES = 5, 12


class NoPage(ForefetchError):
    """The given address leads to no page that can be checked."""

    def __init__(self, detail: str, fix: str) -> None:
        super().__init__(detail)
        self.finding = CheckFinding("site", "fault", detail, fix)


def busiest_pages(site: JudgedSite) -> dict[str, str]:
    """The most requested page of each of the busiest safe routes, with the route's pattern."""
    if site.facts.frame.is_empty():
        return {}
    safe = safe_pages(site).filter(pl.col("route") >= 0)
    ranked = safe.sort(-pl.col("successes").sum().over("route"), -pl.col("successes"), "url")
    pages = ranked.unique("route", keep="first", maintain_order=True).head(_MOST_ROUTES)
    return {url: site.routes[route].pattern for url, route in pages.select("url", "route").iter_rows()}


def prefetch(asker: Asker, url: str, cookies: str = "", tag: str = "") -> SiteAnswer:
    """Ask for a page as a browser does by the rule with this tag; by default, on hover."""
    headers = {"sec-purpose": "prefetch", "sec-speculation-tags": f'"{tag or tag_of("moderate")}"'}
    return asker.get(url, cookies, headers=headers, any_status=True)


class Tour:
    """Views the given page twice, then the model's pages, and then linked pages of as many kinds as it can.

    The given page and the model's are ones that people open; robots.txt rules over all others.
    """

    def __init__(self, asker: Asker, site: JudgedSite, limits: VisitLimits) -> None:
        self.guest = Guest()
        self.views: list[PageView] = []
        """The first is the only one that was asked for without the site's cookies."""
        self.routes = busiest_pages(site)
        self.passed_over: dict[str, str] = {}
        """Why each other URL was not viewed."""
        self._asker, self._site, self._limits = asker, site, limits
        self._asked: set[str] = set()
        self._judged: set[str] = set()
        self._links: list[str] = []  # that may be followed

    def walk(self, start: str, progress: Progress) -> None:
        planned = len({start, *self.routes})
        total = max(planned, self._limits.sample_pages)
        progress("Visiting pages", 0, total)
        self._open(self._open(start), is_prefetched=True)
        deadline, done = time.monotonic() + self._limits.sample_seconds, 1
        while done < total and (url := self._next(deadline)):
            progress("Visiting pages", done, total)
            self._view_other(url)
            done += 1

    def _open(self, url: str, is_prefetched: bool = False) -> str:
        """View the page that the given address leads to, and return its URL."""
        for _ in range(_MOST_REDIRECTS + 1):
            answer, is_shown = self._view(url, is_prefetched)
            if is_shown:
                return url
            said, moved = (
                f"{self._asker.origin}{clipped(url)} answers with {status_of(answer)}",
                answer.moved_to,
            )
            if not moved:
                raise self._no_page(said, answer)
            if not moved.startswith("/"):
                raise NoPage(f"{said}, which is another origin.", "If that is your site, check that address.")
            if not (self._approved([moved]) and self._robots.allows(moved)):
                raise NoPage(
                    f"{said}, which the safety judge or robots.txt does not allow.",
                    "Give the address of a page that anyone may see.",
                )
            url = moved
        raise NoPage(f"{self._asker.origin} redirects without end.", "Mend the redirects of that address.")

    def _no_page(self, said: str, answer: SiteAnswer) -> NoPage:
        if answer.response.status == 200:
            kind = media_type(answer.response)
            what = "too large to read, or in a coding other than gzip" if "html" in kind else clipped(kind)
            return NoPage(f"{said}, but that is {what}.", "Give the address of an ordinary HTML page.")
        if answer.response.status in (401, 403) or field(answer.response, "cf-mitigated"):
            return NoPage(
                f"{said}: a sign-in or a filter for bots turns the check away.",
                "Let the user agent forefetch through, or give the address of a page that anyone may see.",
            )
        return NoPage(f"{said}.", "Give the address of a page that opens.")

    def _view_other(self, url: str) -> None:
        try:
            answer, is_shown = self._view(url, is_prefetched=url in self.routes or not self._robots.delay)
        except NoAnswer:
            self.passed_over[url] = "no answer"
            return
        if answer.moved_to:
            self._note_links([answer.moved_to])
        elif not is_shown:
            status = answer.response.status
            self.passed_over[url] = "not a page that can be read" if status == 200 else f"status {status}"

    def _view(self, url: str, is_prefetched: bool) -> tuple[SiteAnswer, bool]:
        self._asked.add(url)
        # The prefetch goes first, since a CDN may refuse it only for a page that it does not hold yet.
        early = prefetch(self._asker, url, self.guest.cookies) if is_prefetched else None
        if early and early.response.status == REFUSED and self.guest.cookies:
            early = prefetch(
                self._asker, url
            )  # the guest may count as a member, which is a finding of its own
        answer = self._asker.get(url, self.guest.cookies)
        self.guest.got(url, answer.response)
        if page := read_page(self._asker.origin, url, answer):
            self.views.append(view := PageView(url, page, answer.body or b"", early))
            followable = {link.url for link in page.links if link.is_followable and not link.is_hidden}
            self._note_links([link for link in view.links.values() if link in followable])
        return answer, page is not None

    def _next(self, deadline: float) -> str | None:
        if time.monotonic() > deadline:
            return None
        if logged := next((url for url in self.routes if url not in self._asked), None):
            return logged
        seen = Counter(map(_kind, self._asked))
        for url in sorted(
            (url for url in self._links if url not in self._asked), key=lambda u: seen[_kind(u)]
        ):
            if self._robots.allows(url) and time.monotonic() + self._robots.delay < deadline:
                time.sleep(self._robots.delay)
                return url
        return None

    def _note_links(self, urls: list[str]) -> None:
        self._links += self._approved([url for url in urls if url not in self._judged])
        self._judged.update(urls)

    def _approved(self, urls: list[str]) -> list[str]:
        """Those that are pages of this origin, and that the judge allows."""
        own = pl.DataFrame({"url": list(dict.fromkeys(urls))}, {"url": pl.String})
        pages = own.filter(pl.col("url").str.starts_with("/"), is_page(pl.col("url")))["url"]
        return vouched_for(self._site, pages) if len(pages) else []

    @cached_property
    def _robots(self) -> Robots:
        return Robots(lambda target: self._asker.get(target, accept="text/plain,*/*;q=0.8"))


def _kind(url: str) -> tuple[object, ...]:
    """What the pages of one route are likely to share: their first folder, depth and parameters."""
    path, _, query = url.partition("?")
    folders = path.strip("/").split("/")[:-1]
    return re.sub("[0-9]+", "0", "".join(folders[:1])), len(folders), re.sub("=[^&]*", "", query)
