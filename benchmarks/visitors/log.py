"""The access log that scripted visits leave, with the application's real statuses and sizes."""

import html
import random
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from typing import NamedTuple

from playwright.sync_api import Browser

from benchmarks.apps.sites import Site
from benchmarks.visitors.devices import DEVICES, Device
from benchmarks.visitors.origin import PAGE_SECONDS
from benchmarks.visitors.recipe import Recipe, Visit
from tests.servers import Answer, fetch

LOGGED_VISITS, MEMBERS = 2500, 0.01  # for each device
PUBLIC = "https://site.example"

_ASSET = re.compile(r"""<(?:script [^>]*src|link rel=.stylesheet[^>]*href)=["'](?:http://[^/]+)?(/[^"']+)""")


class Logged(NamedTuple):
    agent: str
    signs_in: bool
    pages: list[tuple[str, Answer]]


def log_and_visits(
    path: Path, site: Site, url: str, browser: Browser, count: int, seed: int
) -> dict[Device, list[Visit]]:
    """Write the log of visitors who follow the recipe at `url`, and give `count` other visits per device."""
    logged, others, draw = [], {}, random.Random(f"logged {seed}")
    answer = cache(lambda page: fetch(url + page))
    for device in DEVICES:
        with browser.new_context(**device.context_options()) as context:
            recipe = Recipe(site, url, answer, context.new_page())
            for visit in recipe.visits(LOGGED_VISITS, draw):
                pages = [(page, answer(page)) for page in visit.urls]
                logged.append(Logged(device.agent, draw.random() < MEMBERS, pages))
            others[device] = recipe.visits(count, random.Random(f"replayed {seed}"))
    draw.shuffle(logged)
    write_log(path, site, logged)
    return others


def write_log(path: Path, site: Site, visits: Sequence[Logged]) -> Path:
    """The visits come evenly over the last day. Each loads the scripts and styles of its first page.

    A third of the members sign out at the end.
    """
    draw, lines, now = random.Random(1), [], datetime.now(UTC)
    form = fetch(site.url + site.sign_in.page)
    for number, visit in enumerate(visits):
        when = now - timedelta(minutes=30) - timedelta(days=1) * (1 - number / len(visits))
        for pause, request, status, size, referrer, seconds in _requests(site, visit, form, draw):
            when += timedelta(seconds=pause)
            head = f"198.18.{number // 250}.{number % 250 + 1} - - [{when:%d/%b/%Y:%H:%M:%S %z}]"
            tail = f'"{referrer}" "{visit.agent}" rt={seconds:.3f}'
            lines.append((when, f'{head} "{request} HTTP/1.1" {status} {size} {tail}\n'))
    path.write_text("".join(line for _, line in sorted(lines, key=lambda timed: timed[0])))
    return path


def _requests(
    site: Site, visit: Logged, form: Answer, draw: random.Random
) -> Iterator[tuple[int, str, int, int, str, float]]:
    referrer = "-"
    if visit.signs_in:
        yield 0, f"GET {site.sign_in.page}", form.status, len(form.body), referrer, PAGE_SECONDS
        referrer = PUBLIC + site.sign_in.page
        yield 10, f"POST {site.sign_in.posted_to}", site.sign_in.status, 0, referrer, PAGE_SECONDS
    for step, (url, answer) in enumerate(visit.pages):
        pause = draw.randint(5, 60) if step else 0
        yield pause, f"GET {url}", answer.status, len(answer.body), referrer, PAGE_SECONDS
        referrer = PUBLIC + url
        for asset in [] if step else _ASSET.findall(answer.body.decode())[:3]:
            yield 0, f"GET {html.unescape(asset)}", 200, 30_000, referrer, 0.001
    if visit.signs_in and draw.random() < 1 / 3:
        yield 20, site.sign_out.request, site.sign_out.status, 0, referrer, PAGE_SECONDS
