"""What requests show about who may see a URL: who was signed in, what linked to it, and what bots got."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forefetch.traffic.cache_statuses import were_passed
from forefetch.traffic.encoding.dictionary import VALUE, Mask
from forefetch.traffic.encoding.requests import EncodedRequests
from forefetch.traffic.encoding.url_index import UrlIndex
from forefetch.traffic.kinds import is_stream_part
from forefetch.traffic.outcomes import (
    BOT_MISSING,
    BOT_REFUSED,
    CRAWLED,
    MISSING,
    NEUTRAL,
    REDIRECT,
    REFUSED,
    SUCCESS,
    WRITE,
)
from forefetch.traffic.urls import host_of, is_search_engine

# The bits of a request's `access`.
NAMED = 1  # the log names its user
SIGNED_IN = 2  # that, or its visitor signed in or used pages that need it
LINKED = 4  # another page of the site referred to it
INDEXED = 8  # a search engine referred to it, so a crawler could see it
PROGRAM = 16  # a player, an app or a package manager sent it
STREAMED = 32  # it is for a playlist or a segment of a stream
UNSHARED = 64  # the cache says that it could not keep the answer for others
CALL = 128  # it is a program's, and not STREAMED
HURRIED = CALL | STREAMED  # no person chooses the next request, so it may come at once
PERSONAL = SIGNED_IN | UNSHARED
OF_PROGRAMS = (pl.col("access") & HURRIED > 0) & ~pl.col("view")  # a player in a browser is one too

# Pages that only signed-in visitors are linked to. /account is none: it shows strangers a login form.
_SIGNED_IN_PAGES = (
    r"(?i:/(?:wp-admin/(?:$|\?|index|edit|post|profile)|(?:log|sign)[-_]?out(?:[/?]|\.(?:php|aspx?)|$))"
    r"|[?&]action=logout"
    r"|^(?:/[^/?]+)?/(?:notifications|dashboard|inbox|(?:my-?)?account/(?:orders|edit|address)[a-z-]*"
    r"|(?:users?|account|profile)/(?:settings|preferences))(?:[/?]|$))"
)
_MEMBERS_LOAD = r"/wp-includes/(?:css|js)/admin-bar|/wp-json/wp/v2/users/me|/user/events$"
# A redirect lets the visitor in: after a POST to such a form, or back from an identity provider.
_SIGN_IN_FORM = (
    r"(?i)(?:log|sign)[-_]?(?:in|on)|/(?:user_)?sessions?/?(?:\?|$)|/(?:my-?)?account/?$|/saml2?/(?:acs|consume)"
    r"|/(?:authenticate|j_security_check|two[-_]?factor|2fa)\b"
)
_PROVIDER_CALLBACK = r"(?i)(?:auth|oidc|sso|login|signin)[^?]*\?(?:.*&)?code="
_DOCUMENTS = r"^/(?:docs?|help|wiki|tags?|category|blog)/"
# Scripts and link previews may carry credentials or a secret link; a search engine's crawler has neither.
_CRAWLER = (
    r"(?i-u:googlebot|bingbot|msnbot|slurp|duckduckbot|yandex|baiduspider|applebot|petalbot|seznambot"
    r"|ahrefsbot|semrushbot|mj12bot|dotbot|gptbot|claudebot|ccbot|amazonbot|bytespider)"
)


def is_crawler(agent: pl.Expr) -> pl.Expr:
    return agent.str.contains(_CRAWLER)


def is_from_search(referrer: pl.Expr) -> pl.Expr:
    # Mail and documents are on a search engine's domain too, and secret links come from there.
    host = host_of(referrer)
    return is_search_engine(host) & ~host.str.contains(r"mail|^(?:docs|drive|chat|calendar|groups)\.")


def access_of(
    log: EncodedRequests, index: UrlIndex, has_referrers: bool, by_behaviour: bool
) -> NDArray[np.uint8]:
    """The `access` bits of each request."""
    signed_in = named = log.user.where(VALUE != "")
    if by_behaviour:
        signed_in = named | _of_members(log, index, has_referrers)
    linked = (index.cited >= 0) & (index.cited != index.item.ids)
    indexed = log.referrer.where(is_from_search(VALUE)) & ~signed_in
    bits = {NAMED: named, SIGNED_IN: signed_in, LINKED: linked, INDEXED: indexed, PROGRAM: log.of_program}
    bits[STREAMED] = index.item.where(is_stream_part(VALUE))
    bits[CALL] = bits[PROGRAM] & ~bits[STREAMED]
    bits[UNSHARED] = were_passed(log.cache_status.values)[log.cache_status.ids]
    access = np.zeros(len(named), np.uint8)
    for bit, rows in bits.items():
        access |= rows.view(np.uint8) * np.uint8(bit)
    return access


def bot_outcomes(outcome: NDArray[np.int8], crawler: Mask) -> NDArray[np.int8]:
    """Recode the outcomes of bots' requests as evidence of who may see a URL, or else as NEUTRAL."""
    cases = [(outcome == SUCCESS) & crawler, (outcome == REFUSED) | (outcome == REDIRECT), outcome == MISSING]
    return np.select(cases, [CRAWLED, BOT_REFUSED, BOT_MISSING], NEUTRAL).astype(np.int8)


def is_open_to_all(url: pl.Expr) -> pl.Expr:
    return url.str.contains(r"^(?:http://[^/]*)?/(?:robots\.txt)?$")


def shut_out(log: EncodedRequests, index: UrlIndex) -> Mask:
    """Mark the refused requests of clients that are blocked from the whole site, as by a firewall."""
    refused: Mask = log.outcome == REFUSED
    if not refused.any():
        return refused
    open_to_all = index.item.where(is_open_to_all(VALUE))
    blocked = np.zeros(len(log.first_row), np.bool_)
    blocked[log.visitor[refused & open_to_all]] = True
    blocked[log.visitor[log.succeeded]] = False
    return refused & blocked[log.visitor]


def _of_members(log: EncodedRequests, index: UrlIndex, has_referrers: bool) -> Mask:
    """Mark all requests of visitors who signed in, or who got a page that only such visitors reach."""
    rows = (
        index.item.where(VALUE.str.contains(_SIGNED_IN_PAGES) & ~VALUE.str.contains(_DOCUMENTS)) & index.page
    )
    rows |= index.item.where(VALUE.str.contains(_MEMBERS_LOAD))
    rows &= log.succeeded & ((index.cited >= 0) | (not has_referrers))
    members = np.zeros(len(log.first_row), np.bool_)
    members[log.visitor[rows & log.maybe_person]] = True
    members[log.visitor[_sign_ins(log)]] = True
    of_members: Mask = members[log.visitor]
    return of_members


def _sign_ins(log: EncodedRequests) -> NDArray[np.int64]:
    """The rows of successful sign-ins."""
    rows = np.flatnonzero(log.measures["status"].is_between(302, 303).to_numpy())
    urls = log.url.values.gather(log.url.ids[rows])
    posted = (log.outcome[rows] == WRITE) & urls.str.contains(_SIGN_IN_FORM).to_numpy()
    return np.compress(posted | urls.str.contains(_PROVIDER_CALLBACK).to_numpy(), rows)
