"""The request headers of Chromium and of programs, so that behind Vary the cache keeps what they ask for."""

import re
from collections.abc import Set
from typing import Literal

from forefetch.http.messages import Response, tokens

Kind = Literal["document", "style", "image", "script", "font", "empty"]  # as Sec-Fetch-Dest names them

SECURE_ENCODINGS, PLAIN_ENCODINGS = "gzip, deflate, br, zstd", "gzip, deflate"
BY_SCHEME = frozenset({"accept-encoding", "origin", "sec-fetch-dest", "sec-fetch-mode"})  # differ over HTTPS

_ACCEPT: dict[Kind, str] = {
    "document": "text/html,application/xhtml+xml,application/xml;q=0.9,image/jxl,image/avif,image/webp,"
    "image/apng,*/*;q=0.8,application/signed-exchange;v=b3;q=0.7",
    "style": "text/css,*/*;q=0.1",
    "image": "image/jxl,image/avif,image/webp,image/apng,image/svg+xml,image/*,*/*;q=0.8",
}
_EXTENSIONS: dict[Kind, str] = {
    "style": "css",
    "image": "gif|jpe?g|jfif|a?png|webp|avif|jxl|svgz?|ico|bmp|xbm",
    "script": "m?js",
    "font": "woff2?|ttf|otf",
    "empty": "json|wasm",
}
_TYPES: dict[Kind, bytes] = {
    "document": b"html",
    "style": b"text/css",
    "image": b"image/",
    "script": b"javascript",
    "font": b"font",
    "empty": b"json",
}
_MODES: dict[Kind, str] = {"document": "navigate", "font": "cors", "empty": "cors"}
# Each visitor has their own value of these, so no copy that varies by them is likely to be theirs.
_OF_ONE_VISITOR = re.compile(r"\*|referer|sec-ch-ua.*|sec-fetch-(?:site|user)")
_SIMPLE_INDEX = (
    "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html; q=0.1, text/html; q=0.01"
)
# Logs show neither header. Each row has an agent, a path, and the Accept and Accept-Encoding, if any.
_PROGRAMS = (
    ("^pip/", "/$", _SIMPLE_INDEX, "gzip, deflate"),
    ("^pip/", "", "*/*", "identity"),
    ("^npm/", r"\.tgz$", "*/*", "gzip,deflate"),
    ("^npm/", "", "application/json", "gzip,deflate"),
    ("^Lavf/", "", "*/*", ""),
    ("ExoPlayer|AndroidXMedia3", r"\.(?:m3u8|mpd)$", "", "gzip"),
    ("ExoPlayer|AndroidXMedia3", "", "", "identity"),
    ("okhttp/", "", "", "gzip"),
    ("^(?!Mozilla/|Opera/).", "", "*/*", "gzip"),
)


def program_headers(agent: str, url: str) -> dict[str, str]:
    """What the program with this agent sends for the URL; nothing for a browser."""
    for name, path, *values in _PROGRAMS:
        if re.search(name, agent) and re.search(path, url.partition("?")[0]):
            return {
                field: value
                for field, value in zip(("accept", "accept-encoding"), values, strict=True)
                if value
            }
    return {}


def kind_by_name(url: str) -> Kind | None:
    path = url.partition("?")[0].lower()
    return next((kind for kind, names in _EXTENSIONS.items() if re.search(rf"\.(?:{names})$", path)), None)


def kind_by_type(response: Response) -> Kind | None:
    content_type = response.fields.get(b"content-type", b"").partition(b";")[0].lower()
    return next((kind for kind, part in _TYPES.items() if part in content_type), None)


def varied_by(response: Response) -> frozenset[str]:
    return frozenset(name.decode("latin-1") for name in tokens(response.fields.get(b"vary", b"")))


def cannot_match(names: Set[str]) -> bool:
    return any(map(_OF_ONE_VISITOR.fullmatch, names))


def browser_headers(kind: Kind, secure: bool, origin: str, varied: Set[str]) -> dict[str, str]:
    """What Chromium sends for this kind of thing, over HTTPS or plain HTTP, from a page of `origin`.

    Only two are always sent, and the others if the site is known to vary by them. A site that chose its
    language by Accept-Language without saying so would otherwise have English cached for everyone.
    """
    others = {"accept-language": "en-US,en;q=0.9"}
    if secure:
        others |= {"sec-fetch-dest": kind, "sec-fetch-mode": _MODES.get(kind, "no-cors")}
    if kind == "document":
        others["upgrade-insecure-requests"] = "1"
    if kind == "font":
        others["origin"] = origin
    encodings = SECURE_ENCODINGS if secure else PLAIN_ENCODINGS
    always = {"accept": _ACCEPT.get(kind, "*/*"), "accept-encoding": encodings}
    return always | {name: value for name, value in others.items() if name in varied}
