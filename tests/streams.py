"""An origin of HLS streams that is as careless as real ones can be, and a model of their viewers."""

import gzip
import re
from email.utils import formatdate
from functools import cache

import forefetch
from tests.articles import log_of

PLAYER = {"User-Agent": "Lavf/59.27.100", "Accept": "*/*", "Range": "bytes=0-"}
WHOLE = b"a whole segment"
KEPT = {"Cache-Control": "max-age=600"}


def viewing(video, segments):
    return [f"/v/{video}/index.m3u8", *(f"/v/{video}/seg-{number}.ts" for number in range(1, segments + 1))]


@cache
def viewers():
    return forefetch.train(log_of([viewing(1000 + 137 * n, 20) for n in range(40)], gap=2), keep_bots=True)


def playlist(last, live, name="seg-{}.ts"):
    segments = "".join(f"#EXTINF:2,\n{name.format(number)}\n" for number in range(1, last + 1))
    return f"#EXTM3U\n#EXT-X-TARGETDURATION:2\n{segments}" + "#EXT-X-ENDLIST\n" * (not live)


class Stream:
    """A script for the origin. If it is live, the segment after the last is half written.

    Later ones are 404s. Both have a lifetime, and only with `dated` does a segment say when it was changed.
    """

    def __init__(self, last, live, dated=False):
        self.last, self.live, self.dated = last, live, dated

    def __call__(self, call):
        if not (found := re.search(r"seg-(\d+)", call.target)):
            text, headers = playlist(self.last, self.live).encode(), {"Cache-Control": "no-store"}
            if "br" in (offered := call.headers.get("Accept-Encoding", "")):
                return call.answer(headers | {"Content-Encoding": "br"}, b"unreadable")
            if "gzip" in offered:
                return call.answer(headers | {"Content-Encoding": "gzip"}, gzip.compress(text))
            return call.answer(headers, text)
        if int(found[1]) > self.last + self.live:
            return call.answer(KEPT, b"", 404)
        whole = int(found[1]) <= self.last
        changed = {"Last-Modified": formatdate(0 if whole else None, usegmt=True)} if self.dated else {}
        return call.answer(KEPT | changed | {"Content-Type": "video/mp2t"}, WHOLE if whole else WHOLE[:7])


def segments_asked(origin):
    """Their numbers, in ascending order."""
    return sorted(int(found[1]) for seen in origin.seen if (found := re.search(r"seg-(\d+)", seen.target)))
