"""What a server adds to its answer when a request is a prefetch, a write, a sign-in or a sign-out.

Each decision is a table of regular expressions, so that every server's configuration says the same. They
begin with ^ and ignore case, and the first that matches counts. They are matched against one line of four
fields, of which all but the request line may be empty: `Location Sec-Fetch-Mode request-line Referer`.
"""

import re
from functools import lru_cache

from forefetch.http.browsers import TAG, TIER_TIMING, TIERS
from forefetch.http.members import MARKER, SIGN_IN_URL, SIGN_OUT_URL, Members

Table = tuple[tuple[str, str], ...]  # a pattern, and a header's value; an empty value sends no header

DROP = '"prefetchCache", "prerenderCache"'
_MARK = f"{MARKER}=1; Path=/; HttpOnly; SameSite=Lax"
_UNMARK = f"{MARKER}=; Path=/; Max-Age=0"

_ANY = "^[^ ]* [^ ]* [^ ]+ "
_WRITES = "(?:POST|PUT|PATCH|DELETE)"
_WRITE = f"^[^ ]* [^ ]* {_WRITES} "
_REDIRECT = "^[^ ]+ [^ ]* [^ ]+ "
_WRITE_OR_REDIRECT = f"^(?:[^ ]+ [^ ]* [^ ]+|[^ ]* [^ ]* {_WRITES}) "
_FORM = f"^[^ ]* (?:navigate)? {_WRITES} "
_BASKET = "[^ ]*(?:cart|basket|[/=]bag[^a-z]|wishlist|warenkorb|panier|carrito)"
# Scripts report with sendBeacon, whose answer they cannot read, or else to a path that says what it is for.
_REPORTS = (
    "^[^ ]* no-cors ",
    f"{_ANY}[^ ?]*/(?:_?(?:analytics|insights|speed-insights|beacons?|telemetry|metrics|rum|(?:web-)?vitals"
    "|csp-reports?|matomo|piwik|sentry)[/.? ]|(?:collect|track|ping|api/event|api/send|envelope)/?[? ])",
)

DROP_PREFETCHES: Table = (
    ("^[^ ]* [^ ]* (?:GET|HEAD|OPTIONS) ", ""),
    (_ANY + _BASKET, DROP),
    *((report, "") for report in _REPORTS),
    ("^", DROP),
)
"""The value of Clear-Site-Data. A page that was prefetched before a write may show the old basket."""

TIER_ECHO: Table = tuple((f".*{TAG}{tier}", TIER_TIMING + tier) for tier in TIERS)
"""The value of Server-Timing. Unlike the others, this table is matched against Sec-Speculation-Tags."""


def marking(members: Members) -> Table:
    """The value of Set-Cookie, where only the page tells who is signed in.

    A tab that was opened before the sign-in still has a stranger's page, so the server must remember. It
    cannot see whether a sign-in succeeded, and takes any form for one that is not known to do something else.
    """
    if members.told_by != "page":
        return ()
    own = (re.sub(r"[^\w/=-]", ".", url, flags=re.ASCII) for url in members.sign_in_urls)
    sign_in, sign_out = f"[^ ]*(?:{'|'.join([SIGN_IN_URL, *own])})", f"(?:{SIGN_OUT_URL})(?:[.][a-z]+)?/?"
    return (
        (f"^[^ ?]*/{sign_out} ", ""),  # that page may only ask whether to sign out
        (f"{_ANY}[^ ?]*/[0-9]+/{sign_out}[? ]", ""),  # of another device
        (f"{_WRITE_OR_REDIRECT}(?:[^ ?]*/|[^ ]*[?&](?:do|action)=){sign_out}[?& ]", _UNMARK),
        (_WRITE_OR_REDIRECT + sign_in, _MARK),
        (f"{_REDIRECT}[^ ?]*/(?:magic|confirm|verif|activat|callback)", _MARK),  # as from a link in an e-mail
        *((report, "") for report in _REPORTS),
        (f"{_WRITE}[^ ]+ [^ ]+ {sign_in}", _MARK),
        (
            f"{_FORM}(?:{_BASKET}|[^ ?]*/(?:search|setlang|language|currency|consent|fetch-redirect)/?[? ])",
            "",
        ),
        (_FORM, _MARK),
    )


def value_in(table: Table, line: str) -> str:
    for pattern, value in _compiled(table):
        if pattern.match(line):
            return value
    return ""


@lru_cache(maxsize=8)
def _compiled(table: Table) -> list[tuple[re.Pattern[str], str]]:
    return [(re.compile(pattern, re.IGNORECASE | re.ASCII), value) for pattern, value in table]
