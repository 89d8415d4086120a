"""What the imaginary shop answers to a request, and the line that it logs for it."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import jinja2

from forefetch.http.browsers import TAG
from forefetch.sample import shop
from forefetch.sample.shop import ACCOUNT, ADD_TO_CART, CART, FEED, HOST, LOGIN, LOGOUT, SHARED_ASSETS, pages

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("forefetch.sample"), autoescape=True, trim_blocks=True, lstrip_blocks=True
)

_HUES = {"green": 66, "black": 8, "oolong": 28, "herbal": 340}
DAY = 86400
ORIGIN_SECONDS = 0.3

_START = datetime(2025, 3, 3, tzinfo=UTC)
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")


class Resource(NamedTuple):
    status: int
    content_type: str
    body: bytes
    location: str | None = None


@lru_cache(maxsize=1024)
def respond(target: str, signed_in: bool = False, method: str = "GET") -> Resource:
    """The answer to a request for this path and query. A POST to the sign-in page always succeeds."""
    path = target.partition("?")[0]
    moves = {LOGOUT: "/", ADD_TO_CART: CART} | ({LOGIN: ACCOUNT} if method == "POST" else {})
    if path in moves:
        return Resource(302, "text/plain", b"", moves[path])
    if path in pages():
        if pages()[path].needs_sign_in and not signed_in:
            return Resource(302, "text/plain", b"", LOGIN)
        page = TEMPLATES.get_template("page.html").render(
            path=path, pages=pages(), shop=shop, signed_in=signed_in
        )
        return Resource(200, "text/html; charset=utf-8", page.encode())
    if path in _files():
        content_type, text = _files()[path]
        return Resource(200, content_type, text.encode())
    return Resource(404, "text/plain", b"Not found\n")


@cache
def _files() -> dict[str, tuple[str, str]]:
    style, script, _ = SHARED_ASSETS
    images = {asset for page in pages().values() for asset in page.assets if asset.endswith(".svg")}
    items = "".join(
        f"<item><title>{shop.title_of(story)}</title><link>https://{HOST}/news/{story}</link></item>"
        for story in shop.NEWS
    )
    return {image: ("image/svg+xml", _drawing(image)) for image in images} | {
        style: ("text/css", files("forefetch.sample").joinpath("static/site.css").read_text("utf-8")),
        script: ("text/javascript", 'document.documentElement.dataset.ready = "yes";\n'),
        FEED: (
            "application/rss+xml",
            f'<rss version="2.0"><channel><title>News</title>{items}</channel></rss>\n',
        ),
        "/robots.txt": ("text/plain", f"User-agent: *\nDisallow: {CART}\nDisallow: {LOGOUT}\n"),
    }


def _drawing(path: str) -> str:
    """A cup among scattered leaves, in a colour and pattern that depend on the name."""
    seed = crc32(path.replace("-small", "").encode())
    count = 0 if path.endswith("logo.svg") else 30 + seed % 30 if "-small" in path else 200 + seed % 600
    spots = (crc32(str(leaf).encode(), seed) * 2654435761 % 2**32 for leaf in range(count))
    leaves = [(spot % 160, spot // 160 % 120, spot // 19200 % 180) for spot in spots]
    name = path.removeprefix("/images/").removesuffix(".svg").removesuffix("-small")
    kind = next((kind for kind, teas in shop.TEAS.items() if name in (kind, *teas.split())), "oolong")
    return TEMPLATES.get_template("cup.svg").render(hue=_HUES[kind] + seed % 16, leaves=leaves)


class ShopRequest(NamedTuple):
    time: float
    """Seconds from the start of the log."""
    client: str
    agent: str
    target: str
    referrer: str = "-"
    signed_in: bool = False
    method: str = "GET"
    is_prefetch: bool = False
    tier: str = ""
    """Of the rule that caused a prefetch."""


def line_of(request: ShopRequest) -> str:
    """The request in the combined format, with the shop's answer."""
    when = _START + timedelta(seconds=int(request.time))
    if request.target.startswith("/.forefetch/"):
        status, size = 204, 0
    else:
        response = respond(request.target, request.signed_in, request.method)
        status, size = response.status, len(response.body)
    # %b would follow the locale.
    stamp = f"{when:%d}/{_MONTHS[when.month - 1]}/{when:%Y:%H:%M:%S} +0000"
    return (
        f'{request.client} - - [{stamp}] "{request.method} {request.target} HTTP/1.1" {status} {size} '
        f'"{request.referrer}" "{request.agent}"'
        + ' purpose="prefetch"' * request.is_prefetch
        + f' rt={ORIGIN_SECONDS:.3f} speculation_tags="\\x22{TAG}{request.tier}\\x22"' * bool(request.tier)
    )


def write_lines(path: str | Path, lines: Iterable[str]) -> None:
    Path(path).write_text("".join(line + "\n" for line in lines), encoding="ascii", newline="\n")
