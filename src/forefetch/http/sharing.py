"""Which requests the cache may answer, and which responses it may keep for others (RFC 9111, 3)."""

import re
from http import HTTPStatus

from forefetch.http.browsers import TIER_TIMING
from forefetch.http.fields import request_directives
from forefetch.http.freshness import HEURISTIC_STATUSES, Freshness
from forefetch.http.messages import Request, Response, is_endless
from forefetch.http.response_directives import ResponseDirectives

# With any of these, the origin's answer would be for one client, or only a part, or empty.
NOT_FOR_A_SHARED_FETCH = frozenset(b"cookie range if-range if-none-match if-modified-since".split())

# Preconditions that only the origin can judge (RFC 9111, 4.3.2), and GETs that may not be GETs there.
_FOR_THE_ORIGIN = frozenset(
    b"if-match if-unmodified-since x-http-method x-http-method-override x-method-override".split()
    + b"x_http_method x_http_method_override x_method_override".split()
)
# These speak of one request or one client, not of the resource, whatever lifetime they come with: under a
# blanket lifetime, one banned address or malformed header would otherwise lock everybody out.
_PERSONAL_STATUSES = frozenset({206, 304, 511, *range(400, 452)}) - {404, 405, 410, 414}
_WITHDRAWN = (401, 403, 451)  # a page that has been made private must not stay
_KNOWN_STATUSES = frozenset(HTTPStatus)
_TIER = re.compile(f"(?:^|, *){TIER_TIMING}[a-z]+".encode())


def may_answer(request: Request) -> bool:
    fields = request.fields
    return (
        request.method in (b"GET", b"HEAD")
        and fields.keys().isdisjoint(_FOR_THE_ORIGIN)
        and not (b"upgrade" in fields and b"websocket" in fields[b"upgrade"].lower())
    )


def without_tier(response: Response) -> Response:
    """Without the Server-Timing that names the tier of one visitor's prefetch, which is not for others."""
    if not _TIER.search(response.fields.get(b"server-timing", b"")):
        return response
    lines = []
    for name, value in response.lines:
        if name.lower() != b"server-timing" or (value := _TIER.sub(b"", value).lstrip(b", ")):
            lines.append((name, value))
    return Response.of(response.status, lines, response.reason)


def purpose_of(request: Request) -> bytes:
    """Browsers have marked their prefetches in three ways."""
    fields = request.fields
    return fields.get(b"sec-purpose") or fields.get(b"purpose") or fields.get(b"x-moz", b"")


def may_store(request: Request, response: Response, freshness: Freshness) -> bool:
    return (
        _response_allows(response, freshness.told)
        and _request_allows(request, response)
        and _is_of_use(response, freshness)
    )


def speaks_for_the_url(request: Request, status: int) -> bool:
    """Whether an answer with this status is what other strangers would get now."""
    if status != 200 and b"prefetch" in purpose_of(request):
        return False
    return status < 500 and (status in _WITHDRAWN or status not in _PERSONAL_STATUSES)


def _response_allows(response: Response, told: ResponseDirectives) -> bool:
    """A response that sets a cookie was made for someone."""
    fields = response.fields
    forbidden = response.status not in _KNOWN_STATUSES if told.must_understand else told.no_store
    explicit = (
        told.public or told.lifetime is not None or (b"expires" in fields and not told.overrides_expires)
    )
    return (
        not forbidden
        and not told.private
        and response.status not in _PERSONAL_STATUSES
        and b"no-store" not in fields.get(b"surrogate-control", b"").lower()
        and b"set-cookie" not in fields
        and b"set-cookie2" not in fields
        and not is_endless(response)
        and b"*" not in fields.get(b"vary", b"")
        and (response.status in HEURISTIC_STATUSES or explicit)
    )


def _request_allows(request: Request, response: Response) -> bool:
    """Nothing made for a cookie is kept, whatever its lifetime: many origins state one for all pages."""
    if request.personal or b"cookie" in request.fields or b"no-store" in request_directives(request.fields):
        return False
    return response.status == 200 or b"prefetch" not in purpose_of(request)  # else it may be a refusal


def _is_of_use(response: Response, freshness: Freshness) -> bool:
    has_validator = b"etag" in response.fields or b"last-modified" in response.fields
    return bool(
        freshness.lifetime or has_validator or freshness.told.while_revalidating or freshness.told.if_error
    )
