"""Recognising the secrets that URLs hold: tokens, session ids, e-mail addresses and random names."""

import numpy as np
import polars as pl

from forefetch.traffic import kinds
from forefetch.traffic.safety.vocabulary import any_of

STAND_IN = r"<secret-[0-9]+>"  # what a stored model has in the place of a secret

# These read a decoded, lower-case URL.
_SECRET = (
    r"[?&;][^=&/]*(?:token|secret|passw(?:or)?d|nonce|signature|credential|csrf|xsrf"
    r"|sess(?:ion)?[-_]?(?:id|key)|(?:api|access|auth|private|form|reset|activation)[-_]?key)[^=&]*="
    r"|[?&;](?:session|sess|jwt|otp|pwd|hmac|cfid|oscsid|zenid|e-?mail)="
    r"|/\([a-z]\([a-z0-9]+\)|eyj[a-z0-9_-]{8,}\.[a-z0-9_-]{8,}"
    r"|[a-z0-9._+-]@(?:[a-z0-9-]+\.)+[a-z]{2,}"
    rf"|{STAND_IN}"
)
_VERSIONED_FILE = rf"@(?:[0-9][a-z0-9.-]*|[a-z]+)\.(?:{kinds.EMBEDDED_EXTENSIONS})\b"  # as in logo@2x.png
TOKEN_PARAMETER = r"[?&;](?:[a-z]*_)?(?:sid|sig|key|auth|code|pass|hash|ticket)="
# What follows these words is a token, however little it looks like one.
_SHARING = any_of("s sh shares?d? sharing invit(?:e|es|ations?) join public unlisted secret")
ONE_TIME = any_of(
    """[a-z_\\-]*(?:token|reset|passw(?:or)?d|confirm|verif|activat|unsubscribe|invit|magic|recover)[a-z_\\-]*
    login auth checkouts? sid sig key code pass hash ticket"""
)
_REVISION = r"/(?:commits?|blob|tree|blame|raw|compare|revisions?|changeset)/[0-9a-f.]{7,}"
# The files of package indexes, which are named by a digest of their contents, or by version and platform.
_FILE = "[A-Za-z0-9_.:+~!-]+"
_RELEASE = rf"{_FILE}[-_][0-9]+(?:[_.:+~-]{_FILE})?"
_PACKAGE_FILE = (
    rf"/(?:packages/[0-9a-f]{{2}}/[0-9a-f]{{2}}/[0-9a-f]{{60}}|\+[ef]/[0-9a-f]{{3}}/[0-9a-f]{{13}})/{_FILE}"
    r"|/(?:blobs|manifests)/sha256:[0-9a-f]{64}|/by-hash/[A-Za-z0-9]+/[0-9a-f]{32,}"
    rf"|/{_RELEASE}\.(?:whl|deb|rpm|conda|crate)\b|/-/{_RELEASE}\.tgz"
)
_SEARCH = r"[?&]s=[^&]*"  # unlike /s/, it does not share

_LONG, _SHARED = 16, 8  # a shorter string after /s/ is a public id
_UUID = r"(?i:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})"
_PIECE = r"[A-Z]?[a-z]+|[A-Z]+|[0-9]+"
# Pairs of letters that words hardly have.
_RARE_PAIR = (
    r"q[a-tv-z]|[jv][b-df-hj-nqstw-z]|[b-df-hj-mpqstvwz][qx]|[cfghkpwx][jvz]|[xz][bdfgjkrw]|[fk][bdgmpw]"
    r"|[bg][fkpw]"
)
# A cheap test that most URLs fail: letters mixed with digits or capitals, or consonants that words lack.
_IRREGULAR = (
    r"[0-9][A-Za-z]|[A-Za-z][0-9]|[a-z][A-Z]|[A-Z]{2}[a-z]|[b-df-hj-np-tv-z]{5}|-[0-9a-f]{12}|" + _RARE_PAIR
)


def is_secret(lower: pl.Expr) -> pl.Expr:
    """Whether a decoded, lower-case URL names a token, a session id or an e-mail address."""
    return lower.str.replace_all(_VERSIONED_FILE, "").str.contains(_SECRET)


def random_parts(texts: pl.Series) -> pl.DataFrame:
    """Whether each decoded URL holds a `random` string, a `long` one, and one that is a `token`.

    A token stands where links for resetting, confirming, inviting or sharing have theirs.
    """
    text, run, before = pl.col("text"), pl.col("run"), pl.col("before")
    rows = texts.to_frame("text").with_row_index("row").filter(text.str.contains(_IRREGULAR))
    parts = text.str.replace_all(f"{_REVISION}|{_PACKAGE_FILE}|{_SEARCH}", "").str.replace_all(
        _UUID, "0a1b2c3d4e5f6a7b"
    )
    parts = parts.str.replace_all(r"/[0-9]+/", "/").str.extract_all(r"[^/?&=;]+")
    rows = rows.select("row", part=parts).explode("part", empty_as_null=False)
    rows = rows.with_columns(before=pl.when(pl.col("row").diff() == 0).then(pl.col("part").shift()))
    rows = rows.filter(pl.col("part").str.len_bytes() >= 6, pl.col("part").str.contains(_IRREGULAR))
    # In a title, a short run is a model number; alone, hyphens may be part of the token.
    is_title = pl.col("part").str.contains(
        r"(?:^|[-_ +])[A-Za-z][a-z]{2,}[0-9]*[-_ +]|[-_ +][a-z]{3,}(?:$|\.)|%|[^ -~]"
    )
    stem = pl.col("part").str.replace(r"\.[a-z]{2,5}$", "")
    joined = stem.str.replace_all("[-_]", "").str.extract_all("[A-Za-z0-9]{6,}")
    runs = pl.when(is_title).then(stem.str.extract_all("[A-Za-z0-9]{12,}")).otherwise(joined)
    rows = rows.select("row", before.str.to_lowercase().fill_null(""), run=runs, stem=stem)
    rows = rows.explode("run", empty_as_null=False)
    one_time = before.str.contains(f"^{ONE_TIME}$")
    shared = before.str.contains(f"^{_SHARING}$")
    rows = rows.filter(_is_random(run, one_time | shared, pl.col("stem") == run))
    length = run.str.len_bytes()
    rows = rows.select(
        "row", random=True, long=length >= _LONG, token=one_time | (shared & (length >= _SHARED))
    )
    found = {name: np.zeros(len(texts), np.bool_) for name in ("random", "long", "token")}
    for name, marks in found.items():
        marks[rows["row"].filter(rows[name]).to_numpy()] = True
    # A stand-in must show its path to be unlisted, as the token in whose place it stands did.
    found["random"] |= texts.str.contains(STAND_IN).to_numpy()
    return pl.DataFrame(found)


def _is_random(run: pl.Expr, expected: pl.Expr, alone: pl.Expr) -> pl.Expr:
    """Words and numbers are long pieces of one kind of character; a random string has many short ones.

    Less is enough where a token is `expected`, or where the run is `alone` in its part of the URL.
    """
    length, pieces = run.str.len_bytes(), run.str.count_matches(_PIECE)
    letters, vowels = run.str.count_matches("[A-Za-z]"), run.str.count_matches("[aeiouyAEIOUY]")
    is_product_code = ~run.str.contains("[a-z]") & ((length < 16) | (letters * 4 < length))
    is_camel_case = run.str.contains(r"^[a-z]*(?:[A-Z][a-z]{2,}|By|To|Of|Id|[A-Z]{2,4}$)+[0-9]*$")
    choppy = (pieces >= 4) & (length >= 7) & (length < pieces * (3.2 + length / 16))
    unpronounceable = (letters >= 7) & (vowels * 7 < letters) & run.str.contains("[a-z]")
    mixed = (pieces >= 3) | ((pieces == 2) & ~run.str.contains(r"^[A-Za-z][a-z]*[0-9]{1,2}$"))
    oddness = run.str.to_lowercase().str.count_matches(_RARE_PAIR) + pieces.clip(upper_bound=3)
    is_odd = alone & (length >= _SHARED) & (oddness >= 4 - expected.cast(pl.Int32)) & ~is_product_code
    return ((choppy & ~is_product_code) | unpronounceable | is_odd | (expected & mixed)) & ~is_camel_case
