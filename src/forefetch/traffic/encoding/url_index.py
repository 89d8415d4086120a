"""Numbering a log's URLs: the exact ones, their identities without tracking, and the referring pages."""

import re
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import parse_qs, quote

import numpy as np
import polars as pl

from forefetch.traffic import kinds
from forefetch.traffic.encoding.dictionary import VALUE, DictionaryColumn, Ids, Mask, encode, pair, pick
from forefetch.traffic.encoding.requests import EncodedRequests
from forefetch.traffic.prefetches.markers import BEACON_PATH
from forefetch.traffic.profile import SiteProfile
from forefetch.traffic.urls import host_of, identities, is_own_url, target_of

_WWW_OR_PORT = r"^www\.|:[0-9]+$"


@dataclass(frozen=True)
class UrlIndex:
    """`object` and `item` have one id a row. Items also hold pages that are only named by referrers."""

    object: DictionaryColumn
    item: DictionaryColumn
    kinds: pl.DataFrame
    """For each item: `is_page`, `is_asset` (a page loads it by itself) and `is_own` (it is forefetch's)."""
    cited: Ids
    """For each row, the page of this site that its referrer names, or -1."""
    reported: Ids
    """For each row, the page that it reports as a beacon, or -1."""

    @cached_property
    def page(self) -> Mask:
        return self._rows("is_page")

    @cached_property
    def asset(self) -> Mask:
        return self._rows("is_asset")

    @cached_property
    def own(self) -> Mask:
        return self._rows("is_own")

    def _rows(self, kind: str) -> Mask:
        rows: Mask = self.kinds[kind].to_numpy()[self.item.ids]
        return rows


def index_urls(log: EncodedRequests, profile: SiteProfile) -> UrlIndex:
    """Number the URLs that the requests ask for, cite and report, and classify each."""
    objects = _exact_urls(log, profile)
    referred = log.referrer.each(referred_url(profile))
    named = [objects.values, referred, reported_urls(objects.values)]
    urls = pl.concat([part.alias("url") for part in named])
    items = encode(identities(urls))
    ids = np.where(urls.is_null().to_numpy(), -1, items.ids)
    of_object, of_referrer, of_beacon = np.split(ids, np.cumsum([len(part) for part in named[:2]]))
    item = DictionaryColumn(of_object[objects.ids], items.values)
    kind = kinds_of(_served_types(log, item).with_columns(url=item.values), profile)
    of_referrer = np.where(pick(kind["is_page"].to_numpy(), of_referrer, False), of_referrer, -1)
    cited, reported = of_referrer[log.referrer.ids], of_beacon[objects.ids]
    # In an experiment no beacon holds a query, so a page that has one is known by the beacon's referrer.
    if (unnamed := objects.values.str.contains(BEACON_PATH + "?ttfb=", literal=True).to_numpy()).any():
        by_referrer = unnamed[objects.ids] & log.referrer.where(VALUE.str.contains("?", literal=True))
        reported = np.where(by_referrer, cited, reported)
    return UrlIndex(objects, item, kind, cited, reported)


def url_prefix(host: pl.Expr, profile: SiteProfile) -> pl.Expr:
    """What stands before the path in a URL's name: nothing on this site, and http://host on all others."""
    is_bare = (host == "") | (host.is_in(profile.own_hosts) & (not profile.absolute_urls))
    return pl.when(is_bare).then(pl.lit("")).otherwise("http://" + host)


def _exact_urls(log: EncodedRequests, profile: SiteProfile) -> DictionaryColumn:
    origins = encode(log.host.each(url_prefix(VALUE, profile)))
    if (origins.values == "").all():
        return log.url
    origin = origins.ids[log.host.ids]
    ids, first = pair(log.url.ids, origin)
    return DictionaryColumn(
        ids, origins.values.gather(origin[first]) + log.url.values.gather(log.url.ids[first])
    )


def referred_url(profile: SiteProfile) -> pl.Expr:
    """The name of the URL that the referrer in VALUE gives, or null if that is not on this site."""
    host = host_of(VALUE)
    if profile.absolute_urls:  # a server logs its own name and port, whichever the visitor used
        logged = {re.sub(_WWW_OR_PORT, "", name): name for name in (*profile.own_hosts, *profile.sites[::-1])}
        alias = host.str.replace_all(_WWW_OR_PORT, "").replace(logged)
        host = pl.when(host.is_in(profile.own_hosts)).then(host).otherwise(alias)
    url = "http://" + host + target_of(VALUE) if profile.absolute_urls else target_of(VALUE)
    return pl.when(host.is_in(profile.own_hosts) & profile.has_referrers).then(url)


def reported_urls(urls: pl.Series) -> pl.Series:
    """For each exact URL, the page that it reports if it is a beacon, or null."""
    reported = pl.repeat(None, len(urls), dtype=pl.String, eager=True)
    beacons = urls.str.contains(BEACON_PATH + "?", literal=True).arg_true()
    # Without their times, far fewer beacons differ.
    named = encode(urls.gather(beacons).str.replace("&ttfb=.*", ""))
    return reported.scatter(beacons, pl.Series(map(_reported_url, named.values), dtype=pl.String)[named.ids])


def _reported_url(beacon: str) -> str | None:
    origin, _, query = beacon.partition(BEACON_PATH + "?")
    path = parse_qs(query).get("url", [""])[0]
    # A request line is ASCII, however the script spelled the path.
    return origin + quote(path, safe=bytes(range(33, 127))) if path.startswith("/") else None


def kinds_of(items: pl.DataFrame, profile: SiteProfile) -> pl.DataFrame:
    """`is_page`, `is_asset` and `is_own` of each `url`, given its served types, `html` and `embedded`."""
    url, html = pl.col("url"), pl.col("html")
    loaded, called = (kinds.has_shape(url, shapes) for shapes in (profile.asset_shapes, profile.call_shapes))
    is_page = kinds.page_verdict(url, html) & ~(loaded & html.is_null()) & ~called
    is_asset = (kinds.is_embedded(url) | loaded | pl.col("embedded")) & ~kinds.is_icon(url)
    frame = items.lazy().select(is_page=is_page, is_asset=is_asset, is_own=is_own_url(url))
    frame = frame.with_columns(pl.col("is_page") & ~pl.col("is_own"), pl.col("is_asset") & ~pl.col("is_page"))
    return frame.with_columns(pl.col("is_asset") & ~pl.col("is_own")).collect()


def _served_types(log: EncodedRequests, item: DictionaryColumn) -> pl.DataFrame:
    """For each item, whether most of its typed 200s were `html` (null without any), or `embedded`."""
    types = log.content_type
    # Error pages are HTML, and so is the default type that some servers log for a 304.
    rows = np.flatnonzero(types.where(kinds.is_html(VALUE).is_not_null()) & log.succeeded)
    rows = rows[log.measures["status"].to_numpy()[rows] == 200]
    typed, html, embedded = (
        np.bincount(item.ids[rows], types.rows(rows).where(condition), len(item.values))
        for condition in (VALUE != "", kinds.is_html(VALUE), kinds.is_embedded_type(VALUE))
    )
    frame = pl.DataFrame({"typed": typed > 0, "html": html * 2 > typed, "embedded": embedded * 2 > typed})
    return frame.select(pl.when("typed").then("html"), "embedded")
