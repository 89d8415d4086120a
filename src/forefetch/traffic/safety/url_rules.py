"""The part of the safety judge that reads the URL itself."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forefetch.logs.parsing.frames import mend
from forefetch.traffic import kinds
from forefetch.traffic.routes.patterns import DATE
from forefetch.traffic.safety import suspect_patterns as suspect
from forefetch.traffic.safety import tokens
from forefetch.traffic.safety import unsafe_patterns as unsafe
from forefetch.traffic.safety.settings import Purpose, Reason, SafetyRules, as_regex, is_navigation, is_public
from forefetch.traffic.safety.vocabulary import unaccented
from forefetch.traffic.urls import host_of, is_own_url, plain_host

LONGEST_URL = 2000
_AT_ONCE = 25_000

# The name of a plain style, script or image does nothing: /icons/cart.svg, /js/login.js?v=3.
_STATIC_PARAMETER = r"(?:(?:v|ver|version|t|rev|hash|itok|[whq]|width|height|quality|crop|fit)=)?[^&=]*"
_STATIC_NAME = (
    rf"(?:/(?:static|assets|wp-content)(?:/[^?;]*)?)?/[^/?;]*\.(?:{kinds.EMBEDDED_EXTENSIONS})"
    rf"(?:\?{_STATIC_PARAMETER}(?:&{_STATIC_PARAMETER})*)?$"
)
_DOWNLOAD_SCRIPT = (
    rf"{unsafe.DOWNLOAD_PATH}|/download(?:\.[a-z]+)?\?|/attachment\.php"
    r"|[?&](?:download(?:_file)?|dl|wpdmdl|attachment|export)(?:[=&]|$)"
)
# What these answer depends on headers that only the page's router sends.
_ROUTER_DATA = r"[?&]_(?:rsc|data)=|^/_next/data/"

# Browsers drop tabs and line ends, read \ as /, and resolve dot segments: each can lead off the site.
_MALFORMED = r"[\x00-\x1f\x7f\\\u{fffd}]|^[^?]*/\.\.?(?:[/?;]|$)"
_ESCAPES = {f"%{code:02x}": chr(code) for code in range(128)}
_LETTERS = {quote(chr(code)): chr(code) for code in (*range(0xC0, 0x180), *range(0x400, 0x460))}
_TEXT, _LOWER = pl.col("text"), pl.col("lower")

Verdicts = NDArray[np.int8]


class UrlVerdicts(NamedTuple):
    """What the text of some URLs says, with one entry a URL."""

    firm: Verdicts
    """A `Reason` that holds whatever the log shows."""
    suspect: Verdicts
    """A `Reason` that holds unless the URL's route shows its words to be a title."""
    random: NDArray[np.bool_]
    """It holds a random string, so it may be an unlisted link."""
    long: NDArray[np.bool_]
    """That string is as long as a token, so the URL is never named, even where the site links to it."""


def url_verdicts(
    urls: pl.Series, pages: pl.Series | None, purpose: Purpose, rules: SafetyRules
) -> UrlVerdicts:
    """What the text of each URL says against it. Links and publishing also need which are `pages`."""
    return url_verdicts_for([purpose], urls, pages, rules)[purpose]


def url_verdicts_for(
    purposes: Sequence[Purpose], urls: pl.Series, pages: pl.Series | None, rules: SafetyRules
) -> dict[Purpose, UrlVerdicts]:
    """`url_verdicts` for several purposes, in little more time than for one."""
    slices = [
        _read(purposes, urls[rows], None if pages is None else pages[rows], rules) for rows in _slices(urls)
    ]
    columns = [np.concatenate(column) for column in zip(*slices, strict=True)]
    return {
        purpose: UrlVerdicts(columns[at], *columns[len(purposes) :]) for at, purpose in enumerate(purposes)
    }


def _slices(urls: pl.Series) -> list[slice]:
    """Reading makes a dozen copies of each URL, so it takes only so many at a time."""
    return [slice(start, start + _AT_ONCE) for start in range(0, max(len(urls), 1), _AT_ONCE)]


def _read(
    purposes: Sequence[Purpose], urls: pl.Series, pages: pl.Series | None, rules: SafetyRules
) -> list[NDArray[Any]]:
    """The firm verdicts for each purpose, and then the other columns of `UrlVerdicts`."""
    url = pl.col("url")
    frame = _readings(urls).with_columns(is_page=pl.lit(pages))
    random = tokens.random_parts(frame["text"])
    has_token = pl.col("names").str.contains(tokens.TOKEN_PARAMETER) | pl.lit(
        pl.Series(random.one_time | random.shared)
    )
    unusable = {
        Reason.MALFORMED: _TEXT.str.contains(_MALFORMED) | (url.str.len_bytes() > LONGEST_URL),
        Reason.SECRET: tokens.is_secret(_LOWER),
    }
    is_static, guessing = pl.col("static"), ~pl.col("allowed")
    read = _with_words(frame).with_columns(
        static=_LOWER.str.contains(_STATIC_NAME), allowed=_matches(rules.allow, url)
    )
    read = read.with_columns(
        denied=_denied(rules),
        unusable=_first(unusable),
        reserved=_first(_reserved() | {Reason.TOKEN_LIKE: has_token & ~is_static}),
    )

    def firm(purpose: Purpose) -> pl.Expr:
        elsewhere = _elsewhere(urls, () if is_public(purpose) else rules.hosts)
        router_data = {Reason.BACKGROUND: _LOWER.str.contains(_ROUTER_DATA)}
        stages = (
            _first({Reason.DENIED: pl.col("denied"), Reason.OTHER_HOST: elsewhere}),
            pl.col("unusable"),
            pl.col("reserved") * guessing,
            _first(_navigation_guesses() if is_navigation(purpose) else router_data) * guessing,
        )
        return pl.coalesce(*(pl.when(stage != 0).then(stage) for stage in stages), 0).cast(pl.Int8)

    found = read.select(
        *(firm(purpose).alias(purpose) for purpose in purposes),
        suspect=(_first(_suspect()) * guessing).cast(pl.Int8),
        # Build tools put hashes in the names of static files.
        random=pl.lit(pl.Series(random.any)) & ~is_static & guessing,
        long=pl.lit(pl.Series(random.long)) & ~is_static & guessing,
    ).collect(engine="in-memory")
    return [column.to_numpy() for column in found]


def word_verdicts(urls: pl.Series) -> tuple[Verdicts, Verdicts]:
    """The firm and the suspect `Reason` that each URL's words give, without any other rule."""
    found = (
        _with_words(_readings(urls)).select(firm=_first(_reserved()), suspect=_first(_suspect())).collect()
    )
    return found["firm"].to_numpy(), found["suspect"].to_numpy()


def holds_secret(urls: pl.Series) -> NDArray[np.bool_]:
    """Whether each URL's text shows a token, a session id or an e-mail address."""
    return np.concatenate([_holds_secret(urls[rows]) for rows in _slices(urls)])


def _holds_secret(urls: pl.Series) -> NDArray[np.bool_]:
    frame = _readings(urls)
    found = frame.select(secret=tokens.is_secret(_LOWER), static=_LOWER.str.contains(_STATIC_NAME))
    random = tokens.random_parts(frame["text"])
    is_token = (random.one_time | random.shared) & ~found["static"].to_numpy()
    held: NDArray[np.bool_] = found["secret"].to_numpy() | is_token
    return held


def holds_long_random(urls: pl.Series) -> NDArray[np.bool_]:
    """`UrlVerdicts.long` alone, whatever the user allows."""
    frame = _readings(urls)
    is_static = frame.select(_LOWER.str.contains(_STATIC_NAME)).to_series().to_numpy()
    held: NDArray[np.bool_] = tokens.random_parts(frame["text"]).long & ~is_static
    return held


def is_allowed(urls: pl.Series, rules: SafetyRules) -> NDArray[np.bool_]:
    return urls.to_frame("url").with_columns(url=_matches(rules.allow, pl.col("url")))["url"].to_numpy()


def is_denied(urls: pl.Series, rules: SafetyRules) -> NDArray[np.bool_]:
    if not rules.deny:
        return np.zeros(len(urls), np.bool_)
    return _readings(urls).select(_denied(rules)).to_series().to_numpy()


def _denied(rules: SafetyRules) -> pl.Expr:
    return _matches(rules.deny, pl.col("url")) | _matches(rules.deny, _TEXT)


def _first(checks: dict[Reason, pl.Expr]) -> pl.Expr:
    return pl.coalesce(*(pl.when(check).then(int(reason)) for reason, check in checks.items()), 0).cast(
        pl.Int8
    )


def _readings(urls: pl.Series) -> pl.DataFrame:
    """Each `url` as decoded `text`, as `plain` text without accents, and that in `lower` case."""
    frame = pl.DataFrame({"url": urls, "text": urls}, schema={"url": pl.String, "text": pl.String})
    once = _TEXT.str.replace_many(_ESCAPES, ascii_case_insensitive=True)
    twice = once.str.replace_many(_ESCAPES | _LETTERS, ascii_case_insensitive=True)
    frame = mend(frame, _TEXT.str.contains("%", literal=True), text=twice)
    frame = frame.with_columns(_TEXT.str.replace(r"^(?i:https?)://[^/?]*", ""))
    bare = _TEXT.str.normalize("NFKD").str.replace_all(r"\p{M}", "")
    frame = mend(frame.with_columns(plain=_TEXT), _TEXT.str.len_bytes() > _TEXT.str.len_chars(), plain=bare)
    return frame.with_columns(lower=pl.col("plain").str.to_lowercase())


def _with_words(frame: pl.DataFrame) -> pl.LazyFrame:
    """Add the text for each strength of pattern: all `words`, without `names`, and the `tagged` words."""
    # deleteItem is two words, but LogOut is one: only the suspect patterns need them apart.
    split = pl.col("plain").str.replace_all(r"([a-z])([A-Z])", "${1}_${2}").str.to_lowercase()
    frame = frame.with_columns(words=_words(_LOWER)).with_columns(fixed=_without_names(pl.col("words")))
    frame = frame.with_columns(names=pl.col("fixed").str.replace_all(unaccented(f"/{unsafe.ITEM}"), "/x/x"))
    frame = mend(frame, pl.col("plain").str.contains("[a-z][A-Z]"), fixed=_without_names(_words(split)))
    frame = frame.with_columns(words=pl.col("words").str.replace_all(DATE, "/articles/"))
    return frame.with_columns(tagged=suspect.tagged(pl.col("fixed"))).lazy()


def _words(text: pl.Expr) -> pl.Expr:
    text = text.str.replace(_STATIC_NAME, "/").str.replace(unaccented(unsafe.SPECIAL_LISTS), "/x")
    return text.str.replace_all(unsafe.SEARCH, "${1}x=x")


def _without_names(text: pl.Expr) -> pl.Expr:
    text = text.str.replace_all(f"/(?:{unsafe.NAMED})", "/x/x")
    text = text.str.replace_all(unsafe.READING_PARAMETER, "${1}x=x")
    return text.str.replace_all(unsafe.READING_ACTION, "${1}x=${2}${3}")


def _reserved() -> dict[Reason, pl.Expr]:
    return {
        Reason.ACTION: _found("words", unsafe.ALWAYS_ACTION) | _found("names", unsafe.RESERVED_ACTION),
        Reason.PRIVATE: _found("words", unsafe.ALWAYS_PRIVATE) | _found("names", unsafe.RESERVED_PRIVATE),
    }


def _suspect() -> dict[Reason, pl.Expr]:
    tagged = pl.col("tagged")
    return {
        Reason.ACTION: tagged.str.contains(suspect.ACTION),
        Reason.PRIVATE: tagged.str.contains(suspect.PRIVATE),
    }


def _found(column: str, pattern: str) -> pl.Expr:
    return pl.col(column).str.contains(unaccented(pattern))


def _matches(patterns: Sequence[str], url: pl.Expr) -> pl.Expr:
    return pl.any_horizontal(False, *(url.str.contains(as_regex(pattern)) for pattern in patterns))


def _elsewhere(urls: pl.Series, hosts: Sequence[str]) -> pl.Expr:
    url = pl.col("url")
    named = pl.select(host_of(pl.lit(urls, pl.String)).unique().drop_nulls()).to_series()
    patterns = pl.select(plain_host(pl.lit(pl.Series(hosts, dtype=pl.String)))).to_series()
    permitted = [host for host in named if any(fnmatchcase(host, pattern) for pattern in patterns)]
    host = host_of(url)
    # Without the check of its characters, evil.test\.example.com would pass for *.example.com.
    is_permitted = host.is_in(permitted) & host.str.contains(r"^[a-z0-9._:\[\]-]+$")
    is_path = url.str.starts_with("/") & ~_TEXT.str.contains(r"^/[/\\]")
    return ~(is_path | is_permitted.fill_null(False))


def _navigation_guesses() -> dict[Reason, pl.Expr]:
    is_page = pl.col("is_page")
    return {
        Reason.FEED: kinds.is_feed(_TEXT),
        Reason.BACKGROUND: kinds.is_background_call(_TEXT) | is_own_url(_TEXT),
        Reason.DOWNLOAD: (kinds.is_download(_TEXT) & ~is_page) | _LOWER.str.contains(_DOWNLOAD_SCRIPT),
        Reason.NOT_A_PAGE: ~is_page,
    }
