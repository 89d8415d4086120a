"""Serving published rules: which requests we answer ourselves, and what we add to the site's answers.

The proxy and the middleware both decide here, as the exported configurations do for other servers.
"""

import gzip
import re
import zlib
from dataclasses import dataclass
from functools import lru_cache

from forefetch.browser import exchanges, published
from forefetch.browser.published import PublishedRules, Visitor
from forefetch.http.browsers import TAGS_FIELD, TOUCH_AGENT
from forefetch.http.codings import ranking_of
from forefetch.http.invalidation import SAFE_METHODS
from forefetch.http.messages import Fields, Line, Request

Lines = tuple[Line, ...]

NO_VARY_SEARCH = (b"No-Vary-Search", published.NO_VARY_SEARCH.encode())
_RULE_FIELDS = {
    "Content-Type": published.RULES_TYPE,
    "Cache-Control": published.RULES_CACHE_CONTROL,
    "Vary": f"{published.RULES_VARY}, Accept-Encoding",
}
_SCRIPT_FIELDS = {
    "Content-Type": "text/javascript",
    "Cache-Control": published.SCRIPT_CACHE_CONTROL,
    "Vary": "Accept-Encoding",
}
_OWN = (published.FOLDER.encode(), published.BEACONS_FOLDER.encode())
_RULES_FOLDER = published.RULES_FOLDER.encode()
_BEACONS = (published.USED_PATH, published.TIMING_PATH)
_EARLY_TAG = re.compile(published.EARLY_TAG.encode())
_TOUCH_AGENT = re.compile(TOUCH_AGENT.encode())
_PAGE_TYPES = (b"text/html", b"application/xhtml")


@dataclass(frozen=True, eq=False)
class OwnAnswer:
    """A whole response for which the site is not asked."""

    status: int
    lines: Lines
    body: bytes = b""
    content_type: bytes = b""


class Responder:
    """Serves one set of rules.

    `prefix` is the path under which an application is mounted, if it is. Our files and beacons are then
    beneath it too, since no other request may reach the application.
    """

    def __init__(self, rules: PublishedRules) -> None:
        self._rules = rules
        self._marking = exchanges.marking(rules.members)
        self._pages = {page: _page_lines(rules, page) for page in rules.pages | rules.links}
        self._other_pages = _page_lines(rules, "")

    def answer(
        self, request: Request, signed_in: bool | None = None, prefix: bytes = b""
    ) -> OwnAnswer | None:
        """Answer a request for a rule file, the script or a beacon, or refuse a member's early prefetch.

        `signed_in` is what the application says of the visitor. It matters only if `depends_on_visitor`.
        """
        fields, target = request.fields, request.target.removeprefix(prefix) if prefix else request.target
        if _is_early(fields) and self._rules.members.sent(fields, signed_in):
            return _REFUSED
        if not (target.startswith(_OWN) and request.method in (b"GET", b"HEAD")):
            return None
        asked = target.partition(b"?")[0].decode("latin-1")
        if asked in _BEACONS:
            return _NO_CONTENT
        path = self._rules.file_for(asked, self._visitor(fields, signed_in))
        if path is None:
            return None
        text, is_script = self._rules.files[path], path == published.BEACON_SCRIPT
        if is_script and prefix:
            text = text.replace(published.BEACONS_FOLDER, prefix.decode() + published.BEACONS_FOLDER)
        etag, whole, unchanged = _file(text, is_script, b"gzip" in ranking_of(fields))
        return unchanged if etag in fields.get(b"if-none-match", b"") else whole

    def page_lines(self, request: Request, status: int, content_type: bytes, prefix: bytes = b"") -> Lines:
        """The header lines of an HTML page. A 304 has no type, and needs them for the browser's copy."""
        if status == 304 and not content_type:
            content_type = b"text/html"
        if not (status in (200, 304) and content_type.lower().startswith(_PAGE_TYPES)):
            return ()
        lines = self._pages.get(self._rules.page(request.target.decode("latin-1")), self._other_pages)
        tags = request.fields.get(TAGS_FIELD)
        if tags and (tier := exchanges.value_in(exchanges.TIER_ECHO, tags.decode("latin-1"))):
            lines += ((b"Server-Timing", tier.encode()),)
        if prefix:
            mounted = b'"' + prefix + _RULES_FOLDER
            return tuple((name, value.replace(b'"' + _RULES_FOLDER, mounted)) for name, value in lines)
        return lines

    def exchange_lines(self, request: Request, status: int, location: bytes, marks: bool) -> Lines:
        """The lines that drop a browser's prefetches after a write and, if it `marks`, note who signs in."""
        writes, marks = request.method not in SAFE_METHODS, marks and bool(self._marking) and status < 400
        if not (writes or (location and marks)):
            return ()
        mode, referrer = request.fields.get(b"sec-fetch-mode", b""), request.fields.get(b"referer", b"")
        parts = (location, mode, request.method, request.target, b"HTTP", referrer)
        line = b" ".join(parts).decode("latin-1")
        drop = exchanges.value_in(exchanges.DROP_PREFETCHES, line)
        lines: Lines = ((b"Clear-Site-Data", drop.encode()),) if drop else ()
        if marks and (marker := exchanges.value_in(self._marking, line)):
            lines += ((b"Set-Cookie", marker.encode()),)
        return lines

    def _visitor(self, fields: Fields, signed_in: bool | None) -> Visitor:
        if self._rules.members.sent(fields, signed_in):
            return "member"
        return "touch" if _TOUCH_AGENT.search(fields.get(b"user-agent", b"")) else "pointer"


def depends_on_visitor(request: Request, prefix: bytes = b"") -> bool:
    """Whether the answer may depend on who is signed in: for a rule file or an early prefetch."""
    return _is_early(request.fields) or request.target.removeprefix(prefix).startswith(_RULES_FOLDER)


def _is_early(fields: Fields) -> bool:
    return TAGS_FIELD in fields and bool(_EARLY_TAG.search(fields[TAGS_FIELD]))


def _page_lines(rules: PublishedRules, page: str) -> Lines:
    header, links = rules.pages.get(page, rules.default), rules.links.get(page)
    lines = [(b"Speculation-Rules", header.encode()), NO_VARY_SEARCH] if header else []
    return (*lines, (b"Link", links.encode())) if links else tuple(lines)


@lru_cache(maxsize=4096)
def _file(text: str, is_script: bool, takes_gzip: bool) -> tuple[bytes, OwnAnswer, OwnAnswer]:
    """A file's ETag, its 200 and its 304. They are made on demand, so that new rules load quickly."""
    body, coding = text.encode(), {}
    if takes_gzip and len(packed := gzip.compress(body, mtime=0)) < len(body):
        body, coding = packed, {"Content-Encoding": "gzip"}
    etag = f'"{len(body):x}-{zlib.crc32(body):x}"'
    fields = (_SCRIPT_FIELDS if is_script else _RULE_FIELDS) | {"ETag": etag}
    whole = _answer(200, fields | coding | {"Content-Length": str(len(body))}, body)
    del fields["Content-Type"]
    return etag.encode(), whole, _answer(304, fields, content_type=whole.content_type)


def _answer(status: int, fields: dict[str, str], body: bytes = b"", content_type: bytes = b"") -> OwnAnswer:
    lines = tuple((name.encode(), value.encode()) for name, value in fields.items())
    return OwnAnswer(status, lines, body, content_type or fields.get("Content-Type", "").encode())


_NO_CONTENT = _answer(204, {"Cache-Control": "no-store"})
_REFUSED = _answer(
    published.REFUSED, {"Content-Type": "text/plain", "Cache-Control": "no-store", "Content-Length": "0"}
)
