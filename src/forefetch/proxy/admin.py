"""The admin port: the status page, health, Prometheus metrics and purging."""

import re
from collections.abc import Callable
from importlib.resources import files
from urllib.parse import unquote_to_bytes

from aiohttp import web

from forefetch.proxy.stats import Stats
from forefetch.service.monitoring import Metrics, Reader, is_loopback, meanings, monitoring_app

_COUNTERS = meanings(Stats) | {
    "origin_requests": "Requests to the origin, with prefetches.",
    "origin_failures": "Requests to the origin that got no valid and complete answer.",
}
_GAUGES = {
    "connections": "Open connections from clients.",
    "cache_entries": "Stored responses.",
    "cache_bytes": "Size of the stored responses, with their overhead.",
    "cache_capacity_bytes": "The cache size.",
    "origin_active": "Requests to the origin that are under way.",
}
_METRICS = Metrics("forefetch_", "outcome", _COUNTERS, _GAUGES)
_URL = re.compile(rb"(?:https?://([^/?]+))?(/.*|\?.*)?", re.IGNORECASE | re.DOTALL)
_PAGE_POLICY = "default-src 'none'; connect-src 'self'; script-src 'unsafe-inline'; style-src 'unsafe-inline'"


def _key_test(url: str, *, prefix: bool) -> Callable[[bytes], bool] | None:
    """Which cache keys a purge of `url` means. None if `url` is neither a path nor a URL.

    A path alone means that path on every host. Escapes are ignored on both sides: to purge another spelling
    too is harmless, and to miss one is not.
    """
    found = _URL.fullmatch(url.encode(errors="replace"))
    if found is None or not any(found.groups()):
        return None
    host, path = (found[1] or b"").lower(), _plain(b"/" + (found[2] or b"").removeprefix(b"/"))

    def matches(key: bytes) -> bool:
        its_host, slash, rest = key.partition(b"/")
        its_path = _plain(slash + rest)
        return host in (b"", its_host) and (its_path.startswith(path) if prefix else its_path == path)

    return matches


def _plain(target: bytes) -> bytes:
    return (unquote_to_bytes(target) if b"%" in target else target).replace(b"+", b" ")


def admin_app(read: Reader, remove: Callable[[Callable[[bytes], bool]], int]) -> web.Application:
    """`read` gives the proxy's status. `remove` drops the cache keys that pass a test, and counts them."""
    page = files(__package__).joinpath("status.html").read_text(encoding="utf-8")

    async def status_page(request: web.Request) -> web.Response:
        headers = {"Content-Security-Policy": _PAGE_POLICY}
        return web.Response(text=page, content_type="text/html", headers=headers)

    async def purge(request: web.Request) -> web.Response:
        if not is_loopback(request.remote) or "Origin" in request.headers:
            raise web.HTTPForbidden(text="Purge from this machine, and not from a web page.\n")
        given = {**request.query, **await request.post()}
        name = "prefix" if "prefix" in given else "url"
        matches = _key_test(str(given.get(name, "")), prefix=name == "prefix")
        if matches is None or len(given) != 1:
            raise web.HTTPBadRequest(text="Give one encoded url= or prefix=, as a path or a whole URL.\n")
        return web.json_response({"purged": remove(matches)})

    app = monitoring_app(read, _METRICS, health_keys=("learning",))
    app.router.add_get("/", status_page)
    app.router.add_post("/purge", purge)
    return app
