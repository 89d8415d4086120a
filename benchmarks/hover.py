"""Scripted visitors on real WordPress in Chromium: no rules, the plain hover rule, and the export.

The visitors follow the site's real links by a fixed recipe. Other such visitors write the log that the model
is trained on. Each visit is then replayed under each choice, with the same hover times, through real nginx.
"""

import asyncio
import json
import random
import re
import statistics
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from playwright.async_api import Browser, Page, async_playwright

import forefetch
from benchmarks.apps.wordpress import WordPress, wordpress
from benchmarks.timing import argument_parser, print_table
from forefetch.browser.rules import hovering
from forefetch.options import RuleOptions
from tests import servers
from tests.sites import BROWSER, START
from tests.support import program

PAGE_SECONDS, READING_SECONDS = 0.5, 1.0
LOGGED_VISITS, AT_ONCE = 5000, 4
NEWEST = 50  # older posts are the archive
NEW_TITLES = ["Fresh from the press", "A second thought", "Late news"]
PLAIN = {
    "prefetch": [
        {
            "where": {
                "and": [
                    {"href_matches": "/*"},
                    {"not": {"href_matches": ["/wp-login.php", "/wp-admin/*"]}},
                    {"not": {"selector_matches": "[rel~=nofollow]"}},
                ]
            },
            "eagerness": "moderate",
        }
    ]
}
CHOICES = ("nothing", "hover", "forefetch")


class Click(NamedTuple):
    url: str
    hover: float
    skimmed: list[tuple[str, float]]  # the links that the pointer rests on first, and for how long


class Visit(NamedTuple):
    landing: str
    clicks: list[Click]


class Script:
    """Visitors land on the home page or on a post, newer ones more often, and click on with a chance of 65%.

    The nth link of a page's main part is clicked in proportion to 1/n; a fifth of clicks go to other links.
    """

    def __init__(self, site: WordPress, hover: float | None) -> None:
        self._site, self._hover = site, hover
        self.read = cache(self._read)

    def visit(self, draw: random.Random) -> Visit:
        landing = page = "/" if draw.random() < 0.4 else _by_rank(draw, self._site.posts[::-1])
        clicks = []
        while draw.random() < 0.65:
            _, main, others = self.read(page)
            url = _by_rank(draw, main if main and draw.random() < 0.8 else others)
            clicks.append(self.click(draw, page, url))
            page = url
        return Visit(landing, clicks)

    def click(self, draw: random.Random, page: str, url: str) -> Click:
        _, main, others = self.read(page)
        skimmed = [
            (link, hovering.SKIM_SECONDS * draw.lognormvariate(0, hovering.SKIM_SPREAD))
            for link in draw.sample(sorted({*main, *others} - {url}), hovering.SKIMS)
        ]
        hover = hovering.HOVER_SECONDS * draw.lognormvariate(0, hovering.HOVER_SPREAD)
        return Click(url, self._hover or hover, skimmed)

    def _read(self, page: str) -> tuple[int, list[str], list[str]]:
        """A page's size, the pages that its main part links to, and those that the rest does."""
        html = servers.fetch(self._site.url + page).body.decode()
        before, main, after = re.split("</?main", html)

        def links(part: str) -> list[str]:
            found = re.findall(rf"<a [^>]*href=[\"'](?:{self._site.url})?(/[^\"'#?]*)[\"']", part)
            return [url for url in dict.fromkeys(found) if url != page and not re.search("feed|wp-", url)]

        return len(html), links(main), links(before + after)


def _by_rank(draw: random.Random, choices: list[str]) -> str:
    return draw.choices(choices, [1 / rank for rank in range(1, len(choices) + 1)])[0]


def log_lines(script: Script) -> Iterator[str]:
    for number in range(LOGGED_VISITS):
        draw = random.Random(f"logged {number}")
        visit, second, referrer = script.visit(draw), START + 60 * number, "-"
        for url in (visit.landing, *(click.url for click in visit.clicks)):
            time = datetime.fromtimestamp(second, UTC)
            yield (
                f"198.18.{number // 250}.{number % 250 + 1} - - [{time:%d/%b/%Y:%H:%M:%S} +0000] "
                f'"GET {url} HTTP/1.1" 200 {script.read(url)[0]} "{referrer}" "{BROWSER}" rt={PAGE_SECONDS}\n'
            )
            second, referrer = second + draw.randint(5, 60), f"https://blog.example{url}"


def front(site: WordPress, out: Path, choice: str):
    proxy = f"proxy_pass {site.url}; proxy_set_header Host $http_host;"
    http, server = f'include "{out}/forefetch-log.conf";', ""
    if choice == "forefetch":
        http += f'include "{out}/forefetch-http.conf";'
        server = f'include "{out}/forefetch-server.conf";'
    elif choice == "hover":
        server = (
            "add_header Speculation-Rules '\"/plain.json\"'; location = /plain.json { types { } "
            f"default_type application/speculationrules+json; return 200 '{json.dumps(PLAIN)}'; }}"
        )
    # With a lifetime on assets, as any tuned site has, the browser's time goes to the pages.
    assets = f"location /wp- {{ {proxy} expires 1d; }}"
    return servers.nginx(f"{server} {assets} location / {{ {proxy} }}", http=http, log_format="forefetch")


async def point_at(page: Page, url: str) -> None:
    """Put the pointer on a link to `url`, and on no other link along the way."""
    await page.mouse.move(0, 0)
    place = await page.evaluate(
        """async (url) => {
            const shown = [...document.links].filter((a) => a.offsetWidth > 2);
            const link = shown.find((a) => a.href === location.origin + url);
            link.scrollIntoView({block: "center", behavior: "instant"});
            await new Promise(requestAnimationFrame);
            const box = link.getClientRects()[0];
            return [box.x + box.width / 2, box.y + box.height / 2];
        }""",
        url,
    )
    await page.mouse.move(*place)


async def replay(browser: Browser, site: str, visit: Visit) -> list[float]:
    """The milliseconds from each click to its first byte."""
    waits = []
    async with await browser.new_context(user_agent=BROWSER) as context:
        page = await context.new_page()
        await page.goto(site + visit.landing)
        for click in visit.clicks:
            await asyncio.sleep(READING_SECONDS)
            for url, seconds in click.skimmed:
                await point_at(page, url)
                await asyncio.sleep(seconds)
            await point_at(page, click.url)
            await asyncio.sleep(max(click.hover - hovering.PRESS_SECONDS, 0))
            async with page.expect_navigation():
                await page.mouse.down()
                await asyncio.sleep(hovering.PRESS_SECONDS)
                await page.mouse.up()
            waits.append(await page.evaluate("performance.getEntriesByType('navigation')[0].responseStart"))
        await asyncio.sleep(0.2)  # the last page's immediate rules are wasted, and must be counted
    return waits


async def replay_all(sites: dict[str, str], visits: list[Visit]) -> dict[str, list[list[float]]]:
    """The choices take turns, so that a slow moment of the machine hits all alike."""
    turns = asyncio.Semaphore(AT_ONCE)
    async with async_playwright() as playwright:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = await playwright.chromium.launch(executable_path=program("chromium"), args=[only_loopback])

        async def one(site: str, visit: Visit) -> list[float]:
            async with turns:
                return await replay(browser, site, visit)

        waits = await asyncio.gather(*(one(site, visit) for visit in visits for site in sites.values()))
    return {choice: waits[turn :: len(sites)] for turn, choice in enumerate(sites)}


def page_requests(server: servers.Server) -> int:
    return sum(
        'type="text/html' in line or " 499 " in line for line in server.logged() if "/favicon" not in line
    )


def with_interval(by_visit: list[list[float]]) -> str:
    """The mean, and its 95% interval by a bootstrap over visits."""
    if not any(by_visit):
        return ""
    sums, counts = np.array([(sum(waits), len(waits)) for waits in by_visit if waits]).T
    picks = np.random.default_rng(0).integers(len(sums), size=(2000, len(sums)))
    low, high = np.quantile(sums[picks].sum(axis=1) / counts[picks].sum(axis=1), [0.025, 0.975])
    return f"{sums.sum() / counts.sum():.0f} ({low:.0f} to {high:.0f})"


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--visits", type=int, default=60)
    parser.add_argument("--budget", type=float, default=RuleOptions.budget)
    parser.add_argument(
        "--hover", type=float, help="seconds of every hover before a click; by default they vary"
    )
    options = parser.parse_args()
    with wordpress() as site, servers.open_folder() as out, ExitStack() as stack:
        script = Script(site, options.hover)
        (out / "access.log").write_text("".join(log_lines(script)))
        plan = forefetch.export(forefetch.train(out / "access.log"), "nginx", out, budget=options.budget).plan
        visits = [script.visit(random.Random(f"replayed {n}")) for n in range(options.visits)]
        fronts = {choice: stack.enter_context(front(site, out, choice)) for choice in CHOICES}
        ruled = {choice: fronts[choice].url for choice in CHOICES[1:]}
        site.configure(PAGE_SECONDS)
        waits = asyncio.run(replay_all(ruled, visits))
        views = sum(1 + len(visit.clicks) for visit in visits)
        extra = {choice: page_requests(fronts[choice]) / views - 1 for choice in ruled} | {"nothing": 0}
        # Without rules every click waits alike, so a few are enough.
        few = [visit for visit in visits if visit.clicks][: max(options.visits // 10, 1)]
        waits |= asyncio.run(replay_all({"nothing": fronts["nothing"].url}, few))

        archive, new = set(site.posts[:-NEWEST]), site.publish(*NEW_TITLES)
        script.read.cache_clear()
        draw = random.Random("new posts")
        to_new = [
            Visit("/", [script.click(draw, "/", new[n % len(new)])]) for n in range(options.visits // 4)
        ]
        new_waits = asyncio.run(replay_all(ruled, to_new))

    unaided = statistics.mean(wait for visit in waits["nothing"] for wait in visit)
    rows = []
    for estimated in plan.estimate.choices[1:]:
        mine = waits[estimated.name]
        in_archive = [
            [wait for wait, click in zip(own, visit.clicks, strict=True) if click.url in archive]
            for own, visit in zip(mine, visits, strict=True)
        ]
        rows.append(
            (
                estimated.name,
                *map(with_interval, (mine, in_archive, new_waits[estimated.name])),
                with_interval([[unaided - wait for wait in own] for own in mine]),
                "{:.0f} ({:.0f} to {:.0f})".format(estimated.saved_ms, *estimated.saved_interval),
                f"{extra[estimated.name]:.0%}",
                f"{estimated.extra_requests:.0%}",
            )
        )
    clicks = [click.url for visit in visits for click in visit.clicks]
    print_table(
        f"WordPress: {len(clicks)} clicks, {sum(url in archive for url in clicks)} of them to the archive, "
        f"and {len(to_new)} to new posts; {unaided:.0f} ms without rules",
        ["rules", "wait, ms", "archive", "new posts", "saved", "estimated", "more requests", "estimated"],
        rows,
    )


if __name__ == "__main__":
    main()
