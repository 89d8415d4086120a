"""Who is asking, for which host, and what the origin is told about it."""

import logging
import re
import secrets
from functools import lru_cache

from forefetch.http.codings import ranking_of
from forefetch.http.fields import delta_seconds
from forefetch.http.messages import HOP_BY_HOP, Fields, Line, Reply, Request, error_reply, hop_by_hop
from forefetch.http.parse_cache import ParseCache
from forefetch.http.playlists import PLAYLIST_TARGET
from forefetch.http.strangers import Strangers
from forefetch.proxy.trusted_proxies import TrustedProxies
from forefetch.proxy.wire.exchange import Exchange

# A trusted proxy may set these. They can change the answer, so they select a variant as Vary does.
_ROUTING = (b"x-forwarded-host", b"x-forwarded-port", b"x-forwarded-prefix")
# Origins take these for the word of a proxy. Nobody's are passed on; the ones we vouch for are set anew.
_FORWARDED = re.compile(
    rb"(?:x[-_])?(?:forwarded(?:[-_].*)?|(?:real|client|true[-_]client|cluster[-_]client)[-_]ip)"
    rb"|x[-_](?:original[-_](?:ur[il]|host|forwarded[-_].*)|rewrite[-_]url|host|(?:url[-_])?scheme)"
    rb"|x[-_](?:script[-_]name|http[-_]host[-_]override|arr[-_]ssl)"
    rb"|front[-_]end[-_]https|cf[-_](?:connecting[-_]ip|visitor)|proxy"
)
_HOST = re.compile(rb"(?:[a-z0-9_.-]{1,255}|\[[0-9a-f:.]{2,45}\])(?::\d{1,5})?")
_ABSOLUTE = re.compile(rb"https?://([^/?#]*)/?(.*)", re.IGNORECASE)
_PLAIN: tuple[Line, ...] = ((b"X-Forwarded-Proto", b"http"),)
_SECURE: tuple[Line, ...] = ((b"X-Forwarded-Proto", b"https"),)
_SET_ANEW = frozenset({b"host", b"expect", b"cdn-loop"})

_BAD_HOST = error_reply(400, "The request needs one valid Host.")
_BAD_TARGET = error_reply(400, "The request's target is not a path.")
_LOOP = error_reply(508, "The origin sends requests back to this proxy.")
_LAST_HOP = error_reply(
    501, "Max-Forwards ends this request at the proxy, which only passes such requests on."
)


class Forwarding:
    def __init__(
        self, trusted: TrustedProxies | None, strangers: Strangers, default_host: str, origin_host: str | None
    ) -> None:
        self._trusted = trusted
        self._strangers = strangers
        self._default_host = default_host.encode()
        self._origin_host = origin_host and origin_host.encode()
        self._may_advise = trusted is None
        self._name = b"forefetch-" + secrets.token_hex(4).encode()

    def locate(self, exchange: Exchange) -> Reply | None:
        """Fill in who is asking and for which URL, or return the answer if the request goes no further."""
        request = exchange.request
        fields = request.fields
        request.personal, request.route = not self._strangers.sent(fields), _PLAIN
        if self._trusted and (client := self._trusted.client(exchange.client, fields)):
            exchange.client, request.route = client, _route(fields)
        host = _HOSTS[fields.get(b"host", self._default_host if exchange.legacy else b"")]
        if request.target[:1] != b"/" and (request.method, request.target) != (b"OPTIONS", b"*"):
            if not (absolute := _ABSOLUTE.fullmatch(request.target)):
                return _BAD_TARGET
            host, request.target = host and _HOSTS[absolute[1]], b"/" + absolute[2]
        request.host, request.key = host, host + request.target
        if b"cdn-loop" in fields and self._name in fields[b"cdn-loop"]:  # RFC 8586
            return _LOOP
        if b"max-forwards" in fields and _hops_left(request) == 0:
            return _LAST_HOP
        return None if host else _BAD_HOST

    def onward(
        self, request: Request, client: str | None, without: frozenset[bytes] = frozenset()
    ) -> Request:
        """The request as the origin gets it. Caching decisions are made on this one, not the client's."""
        fields = request.fields
        if self._may_advise and b"x-forwarded-for" in fields:
            self._may_advise = False
            advice = (
                "Ignoring X-Forwarded-For from %s. If that is your front end, name it with --trusted-proxy."
            )
            logging.getLogger("forefetch").warning(advice, client)
        dropped = {*filter(_IS_REWRITTEN.__getitem__, fields), *without.intersection(fields)}
        if (hops := hop_by_hop(fields)) is not HOP_BY_HOP:
            dropped |= hops
        loop = fields[b"cdn-loop"] + b", " + self._name if b"cdn-loop" in fields else self._name
        lines = [(b"Host", self._origin_host or request.host), *request.route, (b"CDN-Loop", loop)]
        if self._origin_host and b"X-Forwarded-Host" not in dict(request.route):
            lines.append((b"X-Forwarded-Host", request.host))
        if client:
            lines.append((b"X-Forwarded-For", client.encode()))
        if b"max-forwards" in fields and (left := _hops_left(request)):
            dropped.add(b"max-forwards")
            lines.append((b"Max-Forwards", b"%d" % (left - 1)))
        if PLAYLIST_TARGET.match(request.target) and b"gzip" in ranking_of(fields):  # which we can read
            dropped.add(b"accept-encoding")
            lines.append((b"Accept-Encoding", b"gzip"))
        return request.edited(dropped, lines)


@lru_cache(maxsize=64)
def rewrites_any(names: tuple[bytes, ...]) -> bool:
    """Whether the origin gets other values for any of these fields than the client sent."""
    return any(_IS_REWRITTEN[name] for name in names)


def _is_rewritten(name: bytes) -> bool:
    return name in HOP_BY_HOP or name in _SET_ANEW or bool(_FORWARDED.fullmatch(name))


def _route(fields: Fields) -> tuple[Line, ...]:
    secure = b"x-forwarded-proto" in fields and fields[b"x-forwarded-proto"][:5].lower() == b"https"
    scheme = _SECURE if secure else _PLAIN
    if fields.keys().isdisjoint(_ROUTING):
        return scheme
    return (*scheme, *[(name.title(), fields[name]) for name in _ROUTING if name in fields])


def _hops_left(request: Request) -> int | None:
    """RFC 9110, 7.6.2."""
    return (
        delta_seconds(request.fields[b"max-forwards"]) if request.method in (b"OPTIONS", b"TRACE") else None
    )


def _valid_host(host: bytes) -> bytes:
    return host.lower() if _HOST.fullmatch(host.lower()) else b""


_HOSTS = ParseCache(_valid_host, 20_000)
_IS_REWRITTEN = ParseCache(_is_rewritten, 50_000)
