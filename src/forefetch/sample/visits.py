"""The imaginary shop's traffic: people, bots, and an experiment in which half of the people have rules."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from urllib.parse import urlencode

from forefetch.browser.published import TIMING_PATH, USED_PATH
from forefetch.browser.rules.hovering import HOVER_SECONDS, HOVER_SPREAD, POINTER, PRESS_SECONDS, TOUCH
from forefetch.browser.rules.plan import RulePlan
from forefetch.sample.responses import DAY, ORIGIN_SECONDS, ShopRequest, line_of, respond, write_lines
from forefetch.sample.shop import FEED, HOST, LOGIN, LOGOUT, pages

_CHROME = "AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0"
_SAFARI = "AppleWebKit/605.1.15 (KHTML, like Gecko) Version/18.3"
BROWSERS = (
    f"Mozilla/5.0 (Windows NT 10.0; Win64; x64) {_CHROME} Safari/537.36",
    f"Mozilla/5.0 (Linux; Android 10; K) {_CHROME} Mobile Safari/537.36",
    f"Mozilla/5.0 (iPhone; CPU iPhone OS 18_3 like Mac OS X) {_SAFARI} Mobile/15E148 Safari/604.1",
    f"Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_7) {_SAFARI} Safari/605.1.15",
    "Mozilla/5.0 (X11; Linux x86_64; rv:135.0) Gecko/20100101 Firefox/135.0",
)
_CRAWLER = "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"
_SEARCH = "https://www.google.com/"
EXPERIMENT_NAME = "generated-experiment.log"
CONTROL = 0.5
FIRST_DAY, DAYS = 14, 7

_EXPERIMENT_PEOPLE = 600


@dataclass
class Person:
    client: str
    agent: str
    random: Random
    cached: set[str] = field(default_factory=set)
    signed_in: bool = False

    def view(self, time: float, target: str, referrer: str, method: str = "GET") -> Iterator[ShopRequest]:
        """Ask for a page, follow its redirect, and load the assets that are not in the browser's cache."""
        yield ShopRequest(time, self.client, self.agent, target, referrer, self.signed_in, method)
        location = respond(target, self.signed_in, method).location
        self.signed_in = (self.signed_in or method == "POST") and target != LOGOUT
        if location:
            yield from self.view(time + 0.2, location, referrer)
            return
        for asset in pages()[target.partition("?")[0]].assets:
            if asset not in self.cached:
                self.cached.add(asset)
                time += self.random.uniform(0.02, 0.2)
                yield ShopRequest(time, self.client, self.agent, asset, _absolute(target))

    def entrance(self, time: float) -> tuple[str, str]:
        """Where a visit begins, and its referrer."""
        found = self.random.choice(_public_pages(time, "/teas/", "/product/", "/guides/", "/news/"))
        ways = [("/", "-"), ("/", _SEARCH), (found, _SEARCH), ("/?utm_source=newsletter", "-")]
        return self.random.choices(ways, (3, 2, 4, 1))[0]

    def pause(self) -> float:
        return 3 + self.random.lognormvariate(2.8, 0.8)

    def browse(self, time: float, target: str, referrer: str) -> Iterator[ShopRequest]:
        """Follow links by their chances, until the reader leaves."""
        method = "GET"
        while target:
            shown = respond(target, self.signed_in, method).location or target
            yield from self.view(time, target, referrer, method)
            if shown == LOGIN:
                target, method = LOGIN if self.random.random() < 0.7 else "", "POST"
            else:
                target, method = self.next_link(shown.partition("?")[0], time), "GET"
            time, referrer = time + self.pause(), _absolute(shown)

    def next_link(self, path: str, time: float) -> str:
        """The link that is followed from this page, or nothing."""
        links = pages()[path].links
        on_offer = {link: chance for link, chance in links.items() if _is_published(link, time)}
        link = self.random.choices([*on_offer, ""], [*on_offer.values(), 1 - sum(links.values())])[0]
        return "" if link == LOGIN and self.signed_in else link


def _new_person(number: int, random: Random, browsers: Sequence[str] = BROWSERS) -> Person:
    # The range set aside for benchmarks: these are nobody's addresses.
    return Person(f"198.18.{number // 250 % 256}.{number % 250 + 1}", random.choice(browsers), random)


def write_log(path: str | Path, *, seed: int = 0, people: int = 2000, days: int = 14) -> int:
    """Write the log in combined format, and return its number of lines."""
    lines = log_lines(seed=seed, people=people, days=days)
    write_lines(path, lines)
    return len(lines)


def log_lines(*, seed: int = 0, people: int = 2000, days: int = 14) -> list[str]:
    """The same lines for the same arguments, in time order."""
    random = Random(seed)
    requests = list(_bots(random, days))
    for number in range(people):
        requests += (_regular if number % 20 == 0 else _occasional)(_new_person(number, random), days)
    return [line_of(request) for request in sorted(requests)]


def _is_published(link: str, time: float) -> bool:
    return link not in pages() or pages()[link].first_day * DAY <= time


def _public_pages(time: float, *folders: str) -> list[str]:
    public = (path for path, page in pages().items() if not page.needs_sign_in and path.startswith(folders))
    return [path for path in public if _is_published(path, time)]


def _occasional(person: Person, days: int) -> Iterator[ShopRequest]:
    random = person.random
    for day in random.sample(range(days), min(days, random.choice((1, 1, 1, 2, 3)))):
        target, referrer = person.entrance(day * DAY)
        yield from person.browse(day * DAY + random.triangular(6, 23, 19) * 3600, target, referrer)


def _regular(person: Person, days: int) -> Iterator[ShopRequest]:
    """On most days, at about the same hour: the news, and then a favourite tea from a bookmark."""
    random = person.random
    favourite = random.choice(_public_pages(0, "/product/"))
    hour = random.uniform(6, 21)
    for day in range(days):
        if random.random() < 0.7:
            time = day * DAY + (hour + random.random()) * 3600
            yield from person.view(time, "/", "-")
            time += person.pause()
            yield from person.view(time, "/news/", _absolute("/"))
            yield from person.browse(time + person.pause(), favourite, "-")


def _bots(random: Random, days: int) -> Iterator[ShopRequest]:
    for time in range(0, days * DAY, 3600):
        yield ShopRequest(time + 7, "198.19.0.1", "Feedly/1.0", FEED)
    for time in range(0, days * DAY, 1800):
        yield ShopRequest(time + 11, "198.19.0.2", BROWSERS[0], "/")  # an uptime check in disguise
    for day in range(days):
        crawl, scrape, probe = (day * DAY + random.uniform(0, 80000) for _ in range(3))
        for step, path in enumerate(["/robots.txt", *_public_pages(crawl, "/")]):
            yield ShopRequest(crawl + 20 * step, "198.19.0.3", _CRAWLER, path)
        for step, path in enumerate(_public_pages(scrape, "/")):
            yield ShopRequest(
                scrape + step * (1 if day % 2 else 9), f"198.19.1.{day % 250 + 1}", BROWSERS[0], path
            )
        for step, path in enumerate(("/", "/.env", "/wp-login.php", "/.git/config")):
            yield ShopRequest(probe + step, f"198.19.2.{day % 250 + 1}", BROWSERS[4], path)


def _absolute(target: str) -> str:
    return f"https://{HOST}{target}"


def experiment_lines(plan: RulePlan, on_hover: set[str]) -> list[str]:
    """The next week's log of the browsers that follow these rules, given the pages that are safe to fetch."""
    random, rules = (
        Random(1),
        {BROWSERS[0]: plan.next_pages("pointer"), BROWSERS[1]: plan.next_pages("touch")},
    )
    people = (_new_person(number, random, list(rules)) for number in range(_EXPERIMENT_PEOPLE))
    visits = (_experiment_visit(one, random.random() < CONTROL, rules[one.agent], on_hover) for one in people)
    return [line_of(request) for request in sorted(request for visit in visits for request in visit)]


def _experiment_visit(
    person: Person, in_control: bool, next_pages: dict[str, list[str]], on_hover: set[str]
) -> Iterator[ShopRequest]:
    random, moderate = person.random, (TOUCH if "Mobile" in person.agent else POINTER).moderate
    time, network = (FIRST_DAY + random.uniform(0, DAYS)) * DAY, random.lognormvariate(-2.8, 0.6)
    path, lead, fetched = person.entrance(time)[0].partition("?")[0], 0.0, False
    while path in pages() and not pages()[path].needs_sign_in:
        request = ShopRequest(time, person.client, person.agent, path)
        if not fetched:
            yield request._replace(is_prefetch=lead > 0, tier="moderate" * (lead > 0))
        first_byte = max(ORIGIN_SECONDS + network * random.lognormvariate(0, 0.3) - lead, 0.005)
        paint = first_byte + 0.1 + 2 * network * random.lognormvariate(0, 0.3)
        timings = {"ttfb": round(first_byte * 1000), "lcp": round(paint * 1000), "prefetched": int(lead > 0)}
        query = {"group": "control" if in_control else "rules", **timings, "share": CONTROL, "url": path}
        if lead > 0:
            used = {"url": path, "ttfb": timings["ttfb"], "rtt": round(network * 1000)}
            yield request._replace(time=time + 1, target=f"{USED_PATH}?{urlencode(used)}")
        yield request._replace(time=time + 2, target=f"{TIMING_PATH}?{urlencode(query)}")
        at_once = [] if in_control else next_pages.get(path, [])
        hoverable = [] if in_control else [link for link in pages()[path].links if link in on_hover]
        skimmed = random.sample(hoverable, int(bool(hoverable) and random.random() < moderate.waste))
        early = dict.fromkeys(skimmed, "moderate") | dict.fromkeys(at_once, "immediate")
        yield from (request._replace(target=link, is_prefetch=True, tier=early[link]) for link in early)
        path, pause = person.next_link(path, time), person.pause()
        time, fetched = time + pause, path in early
        hover = HOVER_SECONDS * random.lognormvariate(0, HOVER_SPREAD)
        lead = pause if fetched else max(hover - moderate.delay, PRESS_SECONDS) * (path in hoverable)
