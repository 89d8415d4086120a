"""Recognising bots that claim to be browsers, by what they do.

Each sign flags visitors by their own requests. People who share an address and an agent with a bot, as in an
office or on a mobile network, are spared where their requests can be told from its.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forefetch.traffic import kinds
from forefetch.traffic.bots.agents import is_player_or_installer
from forefetch.traffic.encoding.dictionary import VALUE, Ids, Mask, encode, latest_before, pair, pick, share
from forefetch.traffic.encoding.requests import EncodedRequests
from forefetch.traffic.encoding.url_index import UrlIndex
from forefetch.traffic.urls import host_of, is_search_engine
from forefetch.traffic.visits import IDLE_SECONDS, number_visits

_PROBE = (
    r"(?i-u:/\.(?:env|git|svn|aws|ssh|htpasswd|htaccess|ds_store)|/(?:wp-login|xmlrpc|wp-config|phpinfo|shell)\.php"
    r"|/(?:wp-admin|administrator|phpmyadmin[-0-9.]*|pma|myadmin|actuator|boaform|hnap1|manager/html|phpunit)(?:/|$)"
    r"|w00tw00t|/etc/passwd|\.\./\.\./|union(?:\+|%20)+select|\.(?:sql|bak)$|\$\{jndi:)"
)
# Pages call this themselves, and are refused whenever their token has expired.
_NO_PROBE = "/admin-ajax.php"
_SPAMMER = (
    r"semalt|buttons?-for-|share-buttons|-seo-|best-seo|darodar|ilovevitaly|free-traffic|videos-for-your"
)
_FEWEST_POLLS = 8
_READING_SECONDS = 5

Rows = NDArray[np.int64]
NEAR_SECONDS = 300.0
_RARE = 0.1  # of a visitor's visits


@dataclass(frozen=True)
class Behaviour:
    """Statistics of each visitor's requests, for the signs of bots. Arrays are by visitor or by row."""

    log: EncodedRequests
    index: UrlIndex
    own_hosts: tuple[str, ...]
    assetless_hosts: tuple[str, ...] = ()

    def count(self, rows: Mask) -> NDArray[np.int64]:
        return np.bincount(self.log.visitor[rows], minlength=len(self.log.first_row))

    def any(self, rows: Mask) -> Mask:
        return self.count(rows) > 0

    @cached_property
    def page_rows(self) -> Mask:
        """The requests for pages. An app's count only if they are surely pages, since it calls much else."""
        rows: Mask = self.index.page & self.log.maybe_person
        if self.log.of_program.any():
            is_html = self.log.content_type.where(kinds.is_html(VALUE))
            scrapes = is_html | self.index.item.where(kinds.is_named_as_page(VALUE))
            rows &= ~self.log.of_program | (scrapes & ~self.log.agent.where(is_player_or_installer(VALUE)))
        return rows

    @cached_property
    def pages(self) -> NDArray[np.int64]:
        return self.count(self.page_rows)

    @cached_property
    def assets(self) -> NDArray[np.int64]:
        return self.count(self.index.asset)

    @cached_property
    def no_assets(self) -> Mask:
        return np.equal(self.assets, 0)

    @cached_property
    def refused(self) -> Mask:
        status = self.log.measures["status"].to_numpy()
        return np.logical_and(status >= 400, status < 500)

    @cached_property
    def busy(self) -> Rows:
        """The rows of the page requests of visitors who made many, sorted by visitor."""
        rows = np.flatnonzero(self.page_rows & (self.pages >= _FEWEST_POLLS)[self.log.visitor])
        return np.sort(self.log.visitor[rows].astype(np.int64) << 32 | rows) & 0xFFFFFFFF

    @cached_property
    def probe_rows(self) -> Rows:
        rows = np.flatnonzero(self.refused)
        return rows[self.log.url.rows(rows).compact().where(is_probe(VALUE))]

    @cached_property
    def hurried_rows(self) -> Rows:
        rows = self.busy
        visitor, time = self.log.visitor[rows], self.log.time[rows]
        new_second = (np.diff(np.floor(time), prepend=-1) != 0) | (np.diff(visitor, prepend=-1) != 0)
        return np.concatenate([self._within_a_minute(rows, 100), self._within_a_minute(rows[new_second], 30)])

    def _within_a_minute(self, rows: Rows, count: int) -> Rows:
        """The rows that are the last of `count` by one visitor in a minute."""
        first, last, log = rows[: 1 - count], rows[count - 1 :], self.log
        found: Rows = last[
            (log.visitor[last] == log.visitor[first]) & (log.time[last] - log.time[first] < 60)
        ]
        return found

    def made(self, rows: Rows) -> Mask:
        """For each visitor, whether one of these requests is theirs."""
        return self.among(self.log.visitor[rows]) > 0

    def among(self, visitors: Ids) -> NDArray[np.int64]:
        """How often each visitor occurs in the array."""
        return np.bincount(visitors, minlength=len(self.log.first_row))


def is_robots_txt(url: pl.Expr) -> pl.Expr:
    return url == "/robots.txt"


def is_probe(url: pl.Expr) -> pl.Expr:
    """Whether only an attacker would ask for this URL on a site that refuses it."""
    return url.str.contains(_PROBE) & ~url.str.contains(_NO_PROBE, literal=True)


def _robots_txt_rows(behaviour: Behaviour) -> Rows:
    return np.flatnonzero(behaviour.log.url.where(is_robots_txt(VALUE)))


def reads_robots_txt(behaviour: Behaviour) -> Mask:
    return behaviour.made(_robots_txt_rows(behaviour))


def probes(behaviour: Behaviour) -> Mask:
    """Asks in vain for files that only attackers want, or for many pages that are mostly not there."""
    refusals = behaviour.count(behaviour.refused & behaviour.page_rows)
    guesses: Mask = (refusals >= 10) & (refusals * 2 > behaviour.pages) & behaviour.no_assets
    return behaviour.made(behaviour.probe_rows) | guesses


def hurries(behaviour: Behaviour) -> Mask:
    """Asks for pages in 30 different seconds of a minute, or for 100 pages in one.

    Counting seconds spares a person who opens a dozen tabs, or whose browser prefetches every link.
    """
    return behaviour.made(behaviour.hurried_rows)


def polls(behaviour: Behaviour) -> Mask:
    """Mostly asks for one page again and again, by the clock."""
    rows = behaviour.busy
    visitor, time, item = (
        behaviour.log.visitor[rows],
        behaviour.log.time[rows],
        behaviour.index.item.ids[rows],
    )
    gap = np.diff(time)
    # A longer period is a person's routine as often as a program's.
    again = (np.diff(visitor) == 0) & (np.diff(item) == 0) & (gap >= 1) & (gap <= 6 * 3600)
    steady = again[1:] & again[:-1] & (np.abs(np.diff(gap)) <= np.maximum(2, 0.05 * gap[1:]))
    count = behaviour.among(visitor[2:][steady]) + 2
    return (count >= _FEWEST_POLLS) & (count >= 0.6 * behaviour.pages)


def spams_referrers(behaviour: Behaviour) -> Mask:
    """Names a known spammer as its referrer, or names several other sites without ever showing a page."""
    log = behaviour.log
    host = host_of(VALUE)
    hosts = encode(
        log.referrer.each(pl.when(~host.is_in(behaviour.own_hosts) & ~is_search_engine(host)).then(host))
    )
    rows = np.flatnonzero(behaviour.page_rows)
    sites = hosts.rows(log.referrer.ids[rows])
    known = behaviour.among(log.visitor[rows[sites.where(VALUE.str.contains(_SPAMMER))]]) > 0
    referred = sites.where(VALUE != "")
    _, distinct = pair(log.visitor[rows[referred]], sites.ids[referred])
    several = behaviour.among(log.visitor[rows[referred][distinct]]) >= 3
    never_clicks = ~behaviour.any(behaviour.index.cited >= 0)
    return known | (several & never_clicks & behaviour.no_assets)


def loads_no_assets(behaviour: Behaviour) -> Mask:
    """Asks for pages, and never for a style, script, image or font."""
    suspects = (behaviour.pages > 0) & behaviour.no_assets
    if behaviour.assetless_hosts:
        suspects &= ~behaviour.any(behaviour.log.host.where(VALUE.is_in(behaviour.assetless_hosts)))
    return suspects & ~_reads_and_clicks(behaviour, suspects)


def _reads_and_clicks(behaviour: Behaviour, visitors: Mask) -> Mask:
    """Mostly goes on from the page just fetched, after time to read it: a person whose assets are cached."""
    log, index = behaviour.log, behaviour.index
    rows = np.flatnonzero(behaviour.page_rows & log.succeeded & visitors[log.visitor])
    visitor, item, cited, time = log.visitor[rows], index.item.ids[rows], index.cited[rows], log.time[rows]
    before = latest_before(visitor, visitor)
    pause = time - pick(time, before, -np.inf)
    goes_on = (pick(item, before, -1) == cited) & (cited != item)
    clicks = behaviour.among(visitor[goes_on & (pause >= _READING_SECONDS) & (pause <= IDLE_SECONDS)])
    return (clicks >= 2) & (2 * clicks >= behaviour.pages)


# In the order of the funnel, under the names that it shows.
ROBOTS_TXT, PROBES, NO_ASSETS = "readers of robots.txt", "probes", "clients that load no assets"
SIGNS: dict[str, Callable[[Behaviour], Mask]] = {
    ROBOTS_TXT: reads_robots_txt,
    PROBES: probes,
    "fast crawlers": hurries,
    "regular pollers": polls,
    "referrer spam": spams_referrers,
    NO_ASSETS: loads_no_assets,
}
# The signs that single requests set off, each with a function that finds those requests.
INCIDENTS: dict[str, Callable[[Behaviour], Rows]] = {
    ROBOTS_TXT: _robots_txt_rows,
    PROBES: lambda behaviour: behaviour.probe_rows,
    "fast crawlers": lambda behaviour: behaviour.hurried_rows,
}


def telling_signs(behaviour: Behaviour) -> tuple[str, ...]:
    """The signs of bots to use on this log. One that flags nearly every visitor is left out."""
    viewers = behaviour.pages > 0
    return tuple(
        name
        for name, sign in SIGNS.items()
        if (
            _people_load_assets(behaviour, behaviour.page_rows)
            if name == NO_ASSETS
            else share(sign(behaviour), viewers) <= 0.9
        )
    )


def assetless_hosts(behaviour: Behaviour, sites: tuple[str, ...]) -> tuple[str, ...]:
    """In a log of several sites, the host names of those whose assets are served from elsewhere."""
    names = [(bare := site.removeprefix("www."), f"www.{bare}") for site in sites]
    pages = (behaviour.page_rows & behaviour.log.host.where(VALUE.is_in(twins)) for twins in names)
    return sum(
        (twins for twins, rows in zip(names, pages, strict=True) if not _people_load_assets(behaviour, rows)),
        (),
    )


def _people_load_assets(behaviour: Behaviour, pages: Mask) -> bool:
    """Whether people's requests for assets show in the log. They do not if a CDN answers most of them."""
    loads = ~behaviour.no_assets
    searched = behaviour.any(pages & behaviour.log.referrer.where(is_search_engine(host_of(VALUE))))
    if searched.sum() >= 20:  # the surest sample of people
        return share(loads, searched) >= 0.5
    viewers = behaviour.any(pages)
    clickers = behaviour.any(pages & (behaviour.index.cited >= 0))
    if max(share(loads, viewers), share(loads, clickers)) >= 0.5:
        return True
    # Bots may be the majority, so a lower share will do. A CDN lets through single assets, and not three.
    return not clickers.any() and share(behaviour.assets >= 3, viewers) >= 0.15


def bot_rows(behaviour: Behaviour, sign: str, signs_in_use: tuple[str, ...]) -> Mask:
    """The requests that a sign removes.

    Some signs are incidents, such as one request for robots.txt. They remove what came within five minutes,
    and those of the visitor's visits that do not otherwise look like a person's.
    """
    log = behaviour.log
    removed: Mask = SIGNS[sign](behaviour)[log.visitor]
    if sign not in INCIDENTS:
        return removed
    is_incident = np.zeros(len(removed), np.bool_)
    is_incident[INCIDENTS[sign](behaviour)] = True
    rows = np.flatnonzero(behaviour.any(is_incident)[log.visitor])
    visitor, time, is_incident = log.visitor[rows], log.time[rows], is_incident[rows]
    far = _is_far(visitor, time, is_incident) & _is_far(visitor[::-1], time[::-1], is_incident[::-1])[::-1]
    visit = number_visits(time, visitor)
    like_a_person = np.isin(visit, visit[far & behaviour.index.asset[rows]])
    if NO_ASSETS not in signs_in_use:
        # Assets say nothing here, but a crawler shows itself in most of its visits.
        first = np.unique(visit, return_index=True)[1]
        tainted = np.isin(visit, visit[is_incident])
        rare = behaviour.among(visitor[first][tainted[first]]) <= _RARE * behaviour.among(visitor[first])
        like_a_person |= rare[visitor] & ~tainted
    removed[rows[far & like_a_person]] = False
    return removed


def _is_far(visitor: Ids, time: NDArray[np.float64], is_incident: Mask) -> Mask:
    """Whether the visitor's last incident before each row, if any, was more than a few minutes away."""
    last = latest_before(visitor, np.where(is_incident, visitor, -1).astype(visitor.dtype))
    far: Mask = ~is_incident & (np.abs(time - pick(time, last, -np.inf)) > NEAR_SECONDS)
    return far
