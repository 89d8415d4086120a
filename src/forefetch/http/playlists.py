"""Which segments of a stream are complete, by the playlists that visitors have got.

A playlist's text is untrusted. It is never a reason to fetch anything, only a reason not to.
"""

import math
import re
import zlib
from collections import OrderedDict
from collections.abc import Hashable

from forefetch.http.assets import MEDIA_EXTENSIONS, PLAYLIST_EXTENSIONS, SEGMENT_EXTENSIONS
from forefetch.http.fields import timestamp
from forefetch.http.messages import Response
from forefetch.http.playlist_formats import listing_of, places_in_runs

LONGEST_PLAYLIST = 1_000_000  # in bytes, before and after decompression
LIVE_SECONDS = 60  # for which a live playlist is believed; a stream that restarts may use its names again
PLAYLIST_TARGET = re.compile(rf"[^?]*\.(?:{PLAYLIST_EXTENSIONS}|m3u)(?:\?|$)".encode(), re.IGNORECASE)

_WRITING_SECONDS = 30
_MOST_FACTS = 50_000
_PLAYLIST_TYPE = re.compile(rb"mpegurl|dash\+xml", re.IGNORECASE)
_SEGMENT = re.compile(rf"[^?]*\.(?:{SEGMENT_EXTENSIONS}|{MEDIA_EXTENSIONS})(?:\?|$)", re.IGNORECASE)
_GENERATED_TYPE = re.compile(rb"^text/|json|xml", re.IGNORECASE)


def is_playlist(target: bytes, response: Response) -> bool:
    return response.status in (200, 206) and bool(
        PLAYLIST_TARGET.match(target) or _PLAYLIST_TYPE.search(response.fields.get(b"content-type", b""))
    )


def is_segment(url: str) -> bool:
    return bool(_SEGMENT.match(url))


def folder_of(url: str) -> str:
    return url.partition("?")[0].rpartition("/")[0] + "/"


def may_be_unfinished(url: str, response: Response) -> bool:
    """Whether it is a file that has only just changed. Pages and data often bear the time of the request."""
    field = response.fields.get
    modified, date = timestamp(field(b"last-modified")), timestamp(field(b"date"))
    is_file = is_segment(url) or not _GENERATED_TYPE.search(field(b"content-type", b""))
    return is_file and modified is not None and date is not None and date - modified < _WRITING_SECONDS


class Playlists:
    """Holds a bounded number of hashes. URLs begin with http://host, or are all paths of one site."""

    def __init__(self) -> None:
        # By run, its last number; by folder, that it is live; by playlist, its text. Each with its expiry.
        self._facts: OrderedDict[int, tuple[float, float]] = OrderedDict()

    def read(self, url: str, response: Response, body: bytes, now: float) -> set[str]:
        """Take the whole body of an answer. If it is news of a live stream, give that stream's folders."""
        name, text = ("playlist", url.partition("?")[0]), _text_of(response, body)
        if self._fact(name) == (version := (hash(text), 0)) or not (listing := listing_of(url, text)):
            return set()
        self._note(name, *version)
        home, site = folder_of(url), "" if url.startswith("/") else r"http://\1"

        def own(address: str) -> str:
            return re.sub(r"^https?://([^/]*)", site, address)

        for (before, after), last in listing.ends.items():
            run = own(before), after
            # From another folder, as among uploads, it cannot lift what an earlier playlist has forbidden.
            earlier = None if run[0].startswith(home) else self._fact(run)
            self._note(
                run, *min(earlier or (math.inf, 0), (last, now + LIVE_SECONDS if listing.live else math.inf))
            )
        folders = (
            {home, *(folder_of(own(segment)) for segment in listing.segments)} if listing.live else set()
        )
        for folder in folders:
            self._note(folder, 0, 0)
        return folders

    def is_complete(self, url: str, now: float) -> bool | None:
        """False past the end of its run, or unlisted in a live stream. None if nothing is known."""
        ends = [(number, *fact) for run, number in places_in_runs(url) if (fact := self._fact(run))]
        if ends:
            return all(number <= last and now < until for number, last, until in ends)
        return False if is_segment(url) and self._fact(folder_of(url)) else None

    def _fact(self, about: Hashable) -> tuple[float, float] | None:
        return self._facts.get(hash(about))

    def _note(self, about: Hashable, value: float, until: float) -> None:
        self._facts[hash(about)] = value, until
        self._facts.move_to_end(hash(about))
        if len(self._facts) > _MOST_FACTS:
            self._facts.popitem(last=False)


def _text_of(response: Response, body: bytes) -> str:
    """Empty if the body is only a range, too long, or in a coding other than gzip."""
    if response.status == 206 and response.fields.get(b"content-range") != b"bytes 0-%d/%d" % (
        len(body) - 1,
        len(body),
    ):
        return ""
    if b"content-encoding" in response.fields:
        try:
            body = zlib.decompressobj(wbits=47).decompress(body, LONGEST_PLAYLIST + 1)
        except zlib.error:
            return ""
    return body.decode("utf-8-sig", "replace") if len(body) <= LONGEST_PLAYLIST else ""
