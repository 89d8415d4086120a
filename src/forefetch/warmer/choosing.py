"""The URLs to warm once: the most requested, and those that a sitemap adds."""

import logging
import math
from contextlib import aclosing

import polars as pl

from forefetch.traffic.profile import SiteProfile
from forefetch.traffic.routes.tree import RouteTree
from forefetch.traffic.safety.judgement import JudgedSite
from forefetch.traffic.safety.settings import REASON_TEXTS, Reason
from forefetch.units import byte_size
from forefetch.warmer.client import WarmClient
from forefetch.warmer.destination import Destination
from forefetch.warmer.findings import WarmUrl
from forefetch.warmer.limits import WarmLimits
from forefetch.warmer.sitemap import Sitemaps

# A sitemap is the site's own word that a page exists and is public, which is all that these reasons doubt.
_FOR_LACK_OF_TRAFFIC = REASON_TEXTS.gather(
    [Reason.NO_ROUTE, Reason.NEVER_SUCCEEDED, Reason.STALE, Reason.ONE_VISITOR]
)

_log = logging.getLogger("forefetch")


def most_requested(site: JudgedSite, destination: Destination, limits: WarmLimits) -> list[str]:
    """The safe URLs within reach, most requested first, without those that overflow the byte budget."""
    safe = site.facts.frame.filter(site.known("cache").is_null())
    ranked = safe.sort(-pl.col("successes"), "url").select("url", "size")
    room = math.inf if limits.max_bytes is None else byte_size(limits.max_bytes)
    urls: list[str] = []
    for url, size in ranked.iter_rows():
        if size <= room and destination.locate(url):
            urls.append(url)
            room -= size
        if len(urls) == limits.top:
            break
    return urls


async def from_sitemaps(
    site: JudgedSite, profile: SiteProfile, client: WarmClient, destination: Destination, room: int
) -> list[str]:
    """Up to `room` pages that the site lists, and that the log alone would not have had warmed."""
    prefix = f"http://{destination.host}" if profile.absolute_urls else ""
    hosts = {destination.host or ""}
    if not profile.absolute_urls and destination.logged_host in (None, *profile.own_hosts):
        hosts |= set(profile.own_hosts)
    known = set(site.facts.frame["url"].filter(site.known("cache").is_null()))

    def allowed(paths: list[str]) -> list[str]:
        urls = prefix + pl.Series(paths, dtype=pl.String)
        reasons = site.judge.reasons(urls, "cache")
        passed = (reasons.is_null() | reasons.is_in(_FOR_LACK_OF_TRAFFIC.implode())).to_numpy()
        return urls.filter(passed & ~site.judge.hidden(urls)).to_list()

    pages: dict[str, None] = {}
    async with aclosing(
        Sitemaps(client, destination, hosts, lambda path: bool(allowed([path]))).pages()
    ) as files:
        async for paths in files:
            pages |= dict.fromkeys(url for url in allowed(paths) if url not in known)
            if len(pages) > room:
                _log.warning("The sitemap adds more pages than --top leaves room for, which is %d.", room)
                break
    return list(pages)[:room]


def with_routes(urls: list[str]) -> list[WarmUrl]:
    names = pl.Series(urls, dtype=pl.String)
    routes = RouteTree.learn(names).match(names).tolist()
    return [WarmUrl(url, route if route >= 0 else hash(url)) for url, route in zip(urls, routes, strict=True)]
