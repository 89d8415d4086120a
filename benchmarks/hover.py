"""Scripted visitors on four real applications in Chromium: wait against extra requests, and the estimate.

Some visitors write a log, from which the rules are exported with --site and no other option. Others are then
replayed through real nginx, with a pointer and by touch, under each rule and with the same times. The plain
rules have the export's exclusions. One logged visit in a hundred is a member's; the replay has none.
"""

import asyncio
import random
import statistics
import sys
from argparse import Namespace
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from uuid import uuid4

import numpy as np
from playwright.async_api import Error, async_playwright

import forefetch
from benchmarks.apps import oscar
from benchmarks.apps.sites import SITES, TITLES, Site, site_parser
from benchmarks.timing import print_table
from benchmarks.visitors.browsing import chromium
from benchmarks.visitors.devices import DEVICES, THIRD_PARTIES, Device
from benchmarks.visitors.log import log_and_visits
from benchmarks.visitors.origin import VISITOR_COOKIE, SlowOrigin, cookies_set, plain_front
from benchmarks.visitors.recipe import Visit
from benchmarks.visitors.replay import Replayed, replay
from forefetch.browser.rules import documents
from forefetch.browser.rules.conditions import Links
from forefetch.browser.rules.estimate import Choice
from forefetch.options import SafetyRules
from tests import servers
from tests.browser.hosting import behind_nginx

SOME = 0.5  # the share of the visits for the rules that ours are not paired with
WITH_PRODUCTS = SafetyRules(allow=[oscar.PRODUCT])
PRODUCTS_ALLOWED = {", products allowed": {"safety": WITH_PRODUCTS}}


@dataclass
class Row:
    """One rule on one device, and what the replay of its visits gave."""

    device: Device
    rule: str
    url: str  # any {} in it stands for the visit's number
    visits: list[Visit]
    estimate: Choice | None
    replayed: dict[int, Replayed] = field(default_factory=dict)
    requests: dict[int, int] = field(default_factory=dict)

    def waits(self) -> np.ndarray:
        """For each visit, its whole wait and its clicks."""
        return np.array([(sum(done.waits), len(done.waits)) for _, done in sorted(self.replayed.items())])

    def extra(self) -> np.ndarray:
        """For each visit, a hundred times its extra page requests, and its page views."""
        views = [len(visit.urls) for visit in self.visits]
        return np.array([(100 * (self.requests[n] - count), count) for n, count in enumerate(views)])


def rows_of(name: str, site: Site, origin: SlowOrigin, stack: ExitStack, options: Namespace) -> list[Row]:
    folder = stack.enter_context(servers.open_folder())
    with chromium() as browser:
        visits = log_and_visits(
            folder / "access.log", site, origin.url, browser, options.visits, options.seed
        )
    model, rows = forefetch.train(folder / "access.log"), []
    for suffix, given in ({"": {}} | (PRODUCTS_ALLOWED if name == "oscar" else {})).items():
        out = folder / f"export{len(suffix)}"
        plan = forefetch.export(model, "nginx", out, site=site.url, **given).plan
        # A pasted rule has no limit on its size.
        late = list(plan.remembering)
        early = Links([route for route in plan.routes if route not in late], without=late)
        whole = replace(plan, early=early, pressed=Links(plan.routes))
        rules = [
            ("none", "nothing", plain_front(origin, None), SOME / 2),
            ("plain `conservative`", None, plain_front(origin, documents.plain(whole, "conservative")), SOME),
            ("plain `moderate`", "hover", plain_front(origin, documents.plain(whole, "moderate")), 1),
            ("plain `eager`", "eager", plain_front(origin, documents.plain(whole, "eager")), SOME),
            ("forefetch", "forefetch", behind_nginx(out, origin), 1),
        ]
        for rule, estimated, front, share in rules:
            if suffix and estimated not in ("hover", "forefetch"):
                continue
            url = stack.enter_context(front).url
            for device, all_visits in visits.items():
                choices = {choice.name: choice for choice in plan.estimate.by_device.get(device.name, ())}
                step = round(1 / share)  # of visits in order of length, so that a part is like the whole
                some = sorted(all_visits, key=lambda visit: len(visit.clicks))[step // 2 :: step]
                rows.append(Row(device, rule + suffix, url, some, choices.get(estimated)))
    return rows


async def replay_rows(site: Site, origin: SlowOrigin, rows: list[Row], at_once: int) -> None:
    """The rules take turns, so that a slow moment of the machine hits all alike."""
    jobs = [(row, number) for row in rows for number in range(len(row.visits))]
    random.Random(0).shuffle(jobs)
    jobs.sort(key=lambda job: -len(job[0].visits[job[1]].clicks))  # so that all workers end together
    waiting = iter(jobs)
    async with async_playwright() as playwright:
        browsers = {device: await playwright.chromium.launch(**device.launch_options()) for device in DEVICES}

        async def run(row: Row, number: int) -> None:
            earlier = await asyncio.to_thread(servers.fetch, site.url + site.entries[-1])  # for its cookies
            cookies = cookies_set(earlier) | THIRD_PARTIES | {VISITOR_COOKIE: (visitor := uuid4().hex)}
            browser, visit = browsers[row.device], row.visits[number]
            row.replayed[number] = await replay(browser, row.device, row.url.format(number), cookies, visit)
            row.requests[number] = origin.page_requests[visitor]

        async def work(delay: float) -> None:
            await asyncio.sleep(delay)
            for row, number in waiting:
                try:
                    await run(row, number)
                except Error as error:
                    print(f"Trying {row.rule} on {row.visits[number].urls} again: {error}", file=sys.stderr)
                    await run(row, number)

        await asyncio.gather(*(work(delay) for delay in range(at_once)))


def mean(sums: np.ndarray) -> float:
    return sums[:, 0].sum() / max(sums[:, 1].sum(), 1)


def with_interval(sums: np.ndarray, form: str = ".0f") -> str:
    """The ratio of two columns' totals, and its 95% interval by a bootstrap over the visits."""
    sums = sums[sums[:, 1] > 0]
    totals = sums[np.random.default_rng(0).integers(len(sums), size=(2000, len(sums)))].sum(axis=1)
    low, high = np.quantile(totals[:, 0] / totals[:, 1], [0.025, 0.975])
    return f"{mean(sums):{form}} ({low:{form}} to {high:{form}})"


def with_error(estimated: float, measured: float) -> str:
    return f"{estimated:.0f}" + (f" ({estimated / measured - 1:+.0%})" if measured else "")


def report(title: str, rows: list[Row]) -> None:
    by_rule, lines = {row.rule: row for row in rows}, []
    for row in rows:
        waits, extra, paired, estimates = row.waits(), row.extra(), "", ["", ""]
        if row.rule.startswith("forefetch"):
            rival = by_rule[row.rule.replace("forefetch", "plain `moderate`")]
            paired = with_interval(waits - rival.waits() * [1, 0], "+.0f")
        if row.estimate:
            estimates = [
                with_error(row.estimate.wait_ms, mean(waits)),
                with_error(100 * row.estimate.extra_requests, mean(extra)),
            ]
        lines.append(
            (row.rule, with_interval(waits), paired, estimates[0], with_interval(extra), estimates[1])
        )
    ours = by_rule["forefetch"].replayed.values()
    held = statistics.median(time for row in rows for done in row.replayed.values() for time in done.held)
    print_table(
        f"{title}: {sum(len(done.waits) for done in ours)} clicks in {len(ours)} visits, held for a "
        f"median of {held:.0f} ms; {sum(done.moved for done in ours)} on links brought out of a menu",
        [
            "rules",
            "wait, ms",
            "against `moderate`",
            "estimate (error)",
            "extra requests, %",
            "estimate (error)",
        ],
        lines,
    )


def main() -> None:
    parser = site_parser(__doc__)
    parser.add_argument("--visits", type=int, default=48, help="for each application, device and rule")
    parser.add_argument("--seed", type=int, default=2, help="the rules were designed on seed 1")
    parser.add_argument("--at-once", type=int, default=8, help="visits that run at the same time")
    options = parser.parse_args()
    for name in options.only or SITES:
        with SITES[name]() as site, SlowOrigin(site).serving() as origin, ExitStack() as stack:
            rows = rows_of(name, site, origin, stack, options)
            asyncio.run(replay_rows(site, origin, rows, options.at_once))
        for device in DEVICES:
            report(f"{TITLES[name]}, {device.name}", [row for row in rows if row.device == device])


if __name__ == "__main__":
    main()
