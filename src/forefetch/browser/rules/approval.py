"""The URLs that browsers may be told of, by the judge's stored verdicts."""

import polars as pl

from forefetch.mining.clicks import ClickCounts
from forefetch.traffic.facts import requests
from forefetch.traffic.safety.judgement import JudgedSite
from forefetch.traffic.safety.settings import Purpose, Reason
from forefetch.units import byte_size

# Browsers escape other characters before they ask. Even escaped, 800 of these fit a line of a config.
_WRITABLE = r"^/[!$-;=?-\[\]-~]*$"
_LONGEST_URL = 800
_VIEWS_TO_TELL = 100
_UNWRITABLE = "is too long for a rule, or not as a browser would send it"
_IS_WRITABLE = pl.col("url").str.contains(_WRITABLE) & (pl.col("url").str.len_bytes() <= _LONGEST_URL)
# The facts do not say when a page began to answer like this.
_UNDATED = (Reason.REDIRECTS, Reason.WRITES, Reason.FAILS, Reason.REFUSES, Reason.UNDER_PRIVATE)


def verdicts(site: JudgedSite, purpose: Purpose) -> pl.DataFrame:
    """Each URL's `key`, `url`, `is_page`, `size` and `requests`, and the `reason` against it or null.

    With them come its `route`, whether it is `linkable` by that route, and whether it is `hidden`.
    """
    reason = pl.lit(site.known(purpose)).fill_null(pl.when(~_IS_WRITABLE).then(pl.lit(_UNWRITABLE)))
    judged = site.judgement.urls.select("route", "hidden", linkable=pl.col("link") == 0)
    return site.facts.frame.select("key", "url", "is_page", "size", requests(), reason=reason).hstack(judged)


def approved(judged: pl.DataFrame) -> pl.DataFrame:
    """The `key`, `url` and `size` of those `verdicts` that have no reason against them."""
    return judged.filter(pl.col("reason").is_null()).select("key", "url", "size")


def may_sign_in(site: JudgedSite) -> bool:
    """False only if the log is long enough to show a site with no sign-in, and does."""
    views = site.facts.frame.filter("is_page")["successes"].sum()
    return site.judgement.shows_sign_in or views < _VIEWS_TO_TELL


def approved_then(counts: ClickCounts, later: pl.DataFrame, site: JudgedSite) -> pl.DataFrame:
    """The pages of `counts` that may have been approved when it ends, before the `later` views.

    Rules for pages that then went, broke or fell out of use waste fetches, and leaving them out with
    hindsight would flatter the estimate. So a page that lost visitors is taken to have broken only later.
    """
    key, verdict = pl.col("key"), pl.col("verdict")
    was_well = (
        verdict.is_in([int(Reason.NONE), int(Reason.STALE)])
        | ((verdict == int(Reason.GONE)) & (pl.col("last_seen") > counts.counted_until))
        | (verdict.is_in(list(map(int, _UNDATED))) & key.is_in(_deserted(counts.pages, later).implode()))
    )
    frame = site.facts.frame.with_columns(verdict=site.judgement.urls["publish"])
    known = frame.join(counts.pages, on="key", how="semi").filter(
        was_well,
        _IS_WRITABLE,
        pl.col("size") <= min(byte_size(site.rules.max_size), 2**62),
        pl.col("addresses").bitwise_count_ones() >= site.rules.min_addresses,
    )
    forgotten = counts.pages.join(frame, on="key", how="anti").select(
        key, url=key.cast(pl.String), size=pl.lit(known["size"].median() or 0).cast(pl.Int64)
    )
    return pl.concat([known.select(forgotten.columns), forgotten])


def _deserted(pages: pl.DataFrame, later: pl.DataFrame) -> pl.Series:
    """The pages whose share of all views has fallen by a fifth or more."""
    shares = later["key"].value_counts(normalize=True, name="later")
    earlier = pl.col("views") / pl.col("views").sum()
    fallen = pl.col("later").fill_null(0) <= 0.8 * earlier
    return pages.join(shares, on="key", how="left").filter(fallen)["key"]
