"""`routes`: a site's routes with their verdicts, or the verdict on given URLs."""

from urllib.parse import quote

import polars as pl

from forefetch.calls import taking
from forefetch.errors import UsageError
from forefetch.files import PathLike
from forefetch.options import RouteListOptions
from forefetch.predict.model import Model
from forefetch.predict.model_file import site_of
from forefetch.predict.site import Site
from forefetch.traffic.safety.judgement import JudgedSite
from forefetch.traffic.urls import host_of, target_of

_AS_BROWSERS_SEND = bytes(range(33, 127)).translate(None, b'"<>')
_REQUESTS = pl.col("requests")


@taking(RouteListOptions)
def routes(model: Model | PathLike, options: RouteListOptions) -> pl.DataFrame:
    """List the routes of a model's site, busiest first, with whether browsers may fetch their links early.

    Gives `pattern`, `urls`, `requests`, `verdict` (safe or excluded), `reason` (null if safe), the mean
    `size` in bytes, and the mean `seconds` where the log has times. Styles, scripts and images are left out,
    and private names are shown as …. With `urls`, there is a row for each `url`, requested before or not:
    its route, or nulls if it has none, and the verdict on that URL.
    """
    site, urls = site_of(model), options.urls
    judged = site.judged(options.safety)
    if urls is None:
        return listing_of(judged)
    given = pl.Series("url", [urls] if isinstance(urls, str) else list(urls), pl.String)
    targets, judge = _targets(given, site), judged.judge
    found = judged.judgement.routes.select(
        pl.all().gather(pl.Series(judge.route_of(targets)).replace(-1, None))
    )
    return _with_verdicts(found.with_columns(reason=judge.link_reasons(targets))).insert_column(0, given)


def listing_of(site: JudgedSite) -> pl.DataFrame:
    """What `routes` gives without `urls`."""
    return _with_verdicts(_listing(site.judgement.routes.filter(~pl.col("is_asset"))))


def _listing(table: pl.DataFrame) -> pl.DataFrame:
    """Routes that look alike without their private names share a row."""
    means = (
        (pl.col(name) * _REQUESTS).sum() / _REQUESTS.filter(pl.col(name) >= 0).sum()
        for name in ("size", "seconds")
    )
    rows = table.group_by("pattern", "reason").agg(pl.col("urls", "requests").sum(), *means).fill_nan(None)
    return rows.sort(-_REQUESTS, "pattern", "reason")


def _with_verdicts(table: pl.DataFrame) -> pl.DataFrame:
    verdict = pl.when(pl.col("reason").is_null()).then(pl.lit("safe")).otherwise(pl.lit("excluded"))
    whole = pl.col("urls", "requests").fill_null(0).round().cast(pl.Int64)
    return table.select(
        "pattern", whole, verdict.alias("verdict"), "reason", pl.col("size").round().cast(pl.Int64), "seconds"
    )


def _targets(urls: pl.Series, site: Site) -> pl.Series:
    """The URLs as the log would have them, from what an address bar shows."""
    for url in urls.filter(~urls.str.contains("^(?:/|(?i:https?)://)")):
        raise UsageError(f"{url!r} is not a URL; give a path such as /pricing, or a whole https:// address.")
    url, hosts = pl.col("url"), site.history.profile.own_hosts
    sent = pl.DataFrame({"url": [quote(one, _AS_BROWSERS_SEND) for one in urls]}, {"url": pl.String})
    is_own = (host_of(url).is_in(hosts) | (not hosts)) & ~url.str.starts_with("/")
    return sent.select(pl.when(is_own).then(target_of(url)).otherwise(url)).to_series()
