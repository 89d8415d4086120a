"""Nights of `train --update` and `export` in real Chromium and nginx: the estimate, and the counts by tier.

A scripted log gives the first export. Each day new visitors are replayed under the latest export, with a
pointer and by touch, and each night the model is updated from nginx's own log. They click after half the
published hover, and rest three times as long on other links. The saving is against some visits without rules.
`measure`'s figures by tier are set beside the origin's own count, and the run fails if they disagree.
"""

import asyncio
import re
import sys
from argparse import Namespace
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack
from itertools import pairwise
from pathlib import Path

import numpy as np

import forefetch
from benchmarks.apps.sites import SITES, TITLES, Site, site_parser
from benchmarks.hover import WITH_PRODUCTS, Row, mean, replay_rows, with_error, with_interval
from benchmarks.timing import print_table
from benchmarks.visitors.browsing import chromium
from benchmarks.visitors.devices import DEVICES
from benchmarks.visitors.log import PUBLIC, log_and_visits
from benchmarks.visitors.origin import SlowOrigin, plain_front
from benchmarks.visitors.recipe import PRESS_SECONDS, Click, Visit
from forefetch.http.browsers import TAG, TIERS
from tests import servers
from tests.browser.hosting import BEACON

HOVER_FACTOR, SKIM_FACTOR = 0.5, 3
WITHOUT_RULES = 8  # one visit in so many is also made without rules
MARGIN, LEAST_MARGIN = 0.03, 1  # by which a count may differ from the origin's: as a share, and in requests
MOST_VISITS = 250  # a visit's number is a part of its address

_HOST = PUBLIC.removeprefix("https://")
_ADDRESS = "198.19.{visit}.{group}"

Counts = Counter[tuple[str, str, str]]  # by tier, device, and "fetched" or "used"


def hurried(visit: Visit) -> Visit:
    def changed(click: Click) -> Click:
        skimmed = [(url, SKIM_FACTOR * seconds) for url, seconds in click.skimmed]
        return Click(click.url, max(HOVER_FACTOR * click.hover, PRESS_SECONDS), skimmed)

    return Visit(visit.landing, list(map(changed, visit.clicks)))


def edge(front: servers.Server) -> AbstractContextManager[servers.Server]:
    """A hop that passes on a visit to VISIT-GROUP.localhost as one from its own address to the public host.

    Only the host is in every request: a prefetch has none of Playwright's headers, and a beacon no cookie.
    """
    address = _ADDRESS.format(visit="$1", group="$2")
    http = f"""
        map $host $address {{ "~^([0-9]+)-([0-9]+)[.]" {address}; }}
        map $http_referer $public_referrer {{ "~^http://[^/]+(.*)" {PUBLIC}$1; }}"""
    site = f"""
        location / {{ proxy_pass {front.url}; }}
        proxy_set_header Host {_HOST}; proxy_set_header Referer $public_referrer;
        proxy_set_header X-Real-IP $address;
        sub_filter http://{_HOST} http://$http_host; sub_filter_once off; sub_filter_last_modified on;"""
    return servers.nginx(site, http=http, log_format=None)


def with_export(out: Path, origin: SlowOrigin) -> AbstractContextManager[servers.Server]:
    """nginx with the export and its log format, which takes each visitor's address from the `edge`."""
    site = f"""
        include "{out}/forefetch-server.conf"; set_real_ip_from 127.0.0.1;
        location / {{ proxy_pass {origin.url}; proxy_set_header Host $http_host; }}"""
    http = f'include "{out}/forefetch-log.conf"; include "{out}/forefetch-http.conf";'
    return servers.nginx(site, http=http, log_format="forefetch")


def origins_count(origin: SlowOrigin, groups: dict[int, Row]) -> Counts:
    """A tagged request is fetched. It is used if its link was clicked, and no plain request came for that.

    If a visit fetched one link more often than it used it, the later requests count as the used ones.
    """
    tiers, plain, counts = defaultdict(list), Counter(), Counter()
    for seen in origin.seen:
        link = seen.headers["X-Real-IP"], seen.headers.get("Referer", "").removeprefix(PUBLIC), seen.target
        if named := re.findall(f"{TAG}([a-z]+)", seen.headers.get("Sec-Speculation-Tags", "")):
            tiers[link].append(min(named, key=TIERS.index))
        else:
            plain[link] += 1
    for group, row in groups.items():
        for number, visit in enumerate(row.visits):
            address, clicks = _ADDRESS.format(visit=number, group=group), Counter(pairwise(visit.urls))
            for link in (link for link in tiers if link[0] == address):
                used = tiers[link][::-1][: max(clicks[link[1:]] - plain[link], 0)]
                counts.update((tier, row.device.name, "fetched") for tier in tiers[link])
                counts.update((tier, row.device.name, "used") for tier in used)
    return counts


def logs_count(log: Path) -> Counts:
    rows = forefetch.measure(log).to_dict()["tiers"]
    return Counter(
        {(row["tier"], row["device"], key): row[key] for row in rows for key in ("fetched", "used")}
    )


def days(
    site: Site, options: Namespace, given: dict[str, object]
) -> Iterator[tuple[list[Row], Counts, Counts]]:
    """Each day's rows, with rules and without, the log's count and the origin's. The last has no visits."""
    with servers.open_folder() as folder, SlowOrigin(site, inserted=BEACON).serving() as origin:
        log, model, out = folder / "scripted.log", folder / "model.ff", folder / "export"
        with chromium() as browser:
            drawn = log_and_visits(
                log, site, origin.url, browser, options.visits * options.nights, options.seed
            )
        forefetch.train(log, model)
        for day in range(options.nights + 1):
            estimate = forefetch.export(model, "nginx", out, **given).plan.estimate
            ours, bare = {}, []
            with ExitStack() as stack:
                fronts = [
                    stack.enter_context(one) for one in (with_export(out, origin), plain_front(origin, None))
                ]
                ports = [stack.enter_context(edge(front)).port for front in fronts]
                for group, device in enumerate(DEVICES, 1 + day * len(DEVICES)):
                    # Taken in order of length, so that each day is like the others.
                    visits = sorted(map(hurried, drawn[device]), key=lambda visit: len(visit.clicks))
                    visits = visits[day :: options.nights] if day < options.nights else []
                    choice = next(one for one in estimate.by_device[device.name] if one.name == "forefetch")
                    ours[group] = Row(
                        device, "forefetch", f"http://{{}}-{group}.localhost:{ports[0]}", visits, choice
                    )
                    some = [visit for visit in visits if visit.clicks][::WITHOUT_RULES]
                    bare.append(Row(device, "none", f"http://{{}}-0.localhost:{ports[1]}", some, None))
                if day == options.nights:
                    yield list(ours.values()), Counter(), Counter()
                    return
                origin.seen.clear()
                asyncio.run(replay_rows(site, origin, rows := [*ours.values(), *bare], options.at_once))
                log = folder / f"day-{day}.log"
                log.write_bytes(fronts[0].log.read_bytes())
            yield rows, logs_count(log), origins_count(origin, ours)
            forefetch.train(log, model, update=True)


def print_estimates(title: str, nights: tuple[list[Row], ...]) -> None:
    lines = []
    for device in DEVICES:
        rows = [row for night in nights for row in night if row.device == device]
        unaided = mean(np.concatenate([row.waits() for row in rows if row.rule == "none" and row.visits]))
        for night, row in enumerate(row for row in rows if row.estimate):
            estimates = row.estimate.saved_ms, 100 * row.estimate.extra_requests
            cells = [cell for estimate in estimates for cell in ("", f"{estimate:.0f}")]
            if row.visits:
                waits, extra = row.waits(), row.extra()
                saved = np.column_stack([unaided * waits[:, 1] - waits[:, 0], waits[:, 1]])
                cells = [with_interval(saved), with_error(estimates[0], mean(saved))]
                cells += [with_interval(extra), with_error(estimates[1], mean(extra))]
            lines.append((device.name, night, sum(len(visit.clicks) for visit in row.visits), *cells))
    headings = ["device", "nights of real log", "clicks on the next day", "saved, ms", "estimate (error)"]
    print_table(title, [*headings, "extra requests, %", "estimate (error)"], lines)


def compare_counts(title: str, logged: tuple[Counts, ...], seen: tuple[Counts, ...]) -> bool:
    """Print both counts, and give whether all agree."""
    lines = []
    for day, (ours, theirs) in enumerate(zip(logged, seen, strict=True), 1):
        for tier, device in sorted(
            {key[:2] for key in ours | theirs}, key=lambda key: (TIERS.index(key[0]), key)
        ):
            pairs = [(ours[tier, device, key], theirs[tier, device, key]) for key in ("fetched", "used")]
            agree = all(abs(count - true) <= max(MARGIN * true, LEAST_MARGIN) for count, true in pairs)
            lines.append((day, tier, device, *pairs[0], *pairs[1], "yes" if agree else "NO"))
    headings = ["day", "tier", "device", "fetched", "by the origin", "used", "by the origin"]
    print_table(title, [*headings, f"within {MARGIN:.0%} or {LEAST_MARGIN}"], lines)
    return bool(lines) and all(line[-1] == "yes" for line in lines)


def main() -> None:
    parser = site_parser(__doc__)
    parser.add_argument("--nights", type=int, default=3)
    parser.add_argument("--visits", type=int, default=56, help="for each day and device")
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--at-once", type=int, default=8, help="visits that run at the same time")
    options, agreed = parser.parse_args(), True
    if options.visits > MOST_VISITS:
        parser.error(f"There are addresses for {MOST_VISITS} visits.")
    for name in options.only or ["wordpress", "oscar"]:
        with SITES[name]() as site:
            # Only the shop's pages tell who is signed in to it.
            given = {"site": site.url, "safety": WITH_PRODUCTS} if name == "oscar" else {"public": True}
            nights, logged, seen = zip(*days(site, options, given), strict=True)
        print_estimates(f"{TITLES[name]}: each export's estimate, and what its visitors met", nights)
        agreed &= compare_counts(f"{TITLES[name]}: prefetches by `measure`", logged, seen)
    if not agreed:
        sys.exit("`measure` and the origin do not count the same prefetches.")


if __name__ == "__main__":
    main()
