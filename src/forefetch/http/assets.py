"""Recognising a static asset: a style, script, image or font, which is the same for every visitor."""

import re

from forefetch.http.messages import Response

# Listed one by one, because a dot is no sign of a file: /docs/v1.2 and /team/j.doe are pages.
EMBEDDED_EXTENSIONS = (
    "css|m?js|map|wasm|gif|jpe?g|jfif|a?png|webp|avif|jxl|svgz?|ico|cur|xbm|bmp"
    "|woff2?|ttf|otf|eot|swf|class|htc"
)

_TARGET = re.compile(rb"[^?]*\.(?:%b)(?:\?|$)" % EMBEDDED_EXTENSIONS.encode(), re.IGNORECASE)
_TYPE = re.compile(
    rb"image/|font/|text/css|(?:text|application)/(?:x-)?(?:javascript|ecmascript|font|wasm|vnd\.ms-fontobject)",
    re.IGNORECASE,
)


def is_static_asset(target: bytes, response: Response) -> bool:
    """Both the name and the type must say so: /me/avatar may be an image, and /account/x.css a page."""
    content_type = response.fields.get(b"content-type", b"")
    return response.status == 200 and bool(_TYPE.match(content_type) and _TARGET.match(target))


# The parts of HLS and DASH streams. A media file may be a segment, or a whole film.
PLAYLIST_EXTENSIONS = "m3u8|mpd"
SEGMENT_EXTENSIONS = "m4s|ts|cmf[avt]|dash|aac|vtt"
MEDIA_EXTENSIONS = "mp[34]|m4[av]|webm"
