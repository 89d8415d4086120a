"""Reading from an HLS playlist (RFC 8216) or a DASH MPD where each of its runs of segments ends."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple
from urllib.parse import urljoin
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers.expat import ExpatError, ParserCreate

Run = tuple[str, str]  # what the URLs of a run of segments have before and after their number

_LONGEST_URL, _LONGEST_DURATION = 2048, 100
_LAST_SEGMENTS, _LAST_REPRESENTATIONS, _LAST_NUMBERS = 32, 64, 8  # no more of each are read
_NUMBER = re.compile(r"(?<![0-9])[0-9]{1,19}(?![0-9])")
_COUNTER = re.compile(r"\$(Number|Time)(?:%0\d+d)?\$")
_DURATION = re.compile(r"P(?:0Y)?(?:0M)?(?:(\d+)D)?T?(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?")


class Listing(NamedTuple):
    live: bool
    ends: dict[Run, float]  # the highest number that is complete
    segments: list[str]  # a sample, which shows the folders that they are in


def places_in_runs(url: str) -> Iterator[tuple[Run, int]]:
    """Any number in a URL may count its segments. An initialization segment is a run of one."""
    yield (url, ""), 0
    for number in list(_NUMBER.finditer(url))[-_LAST_NUMBERS:]:
        yield (url[: number.start()], url[number.end() :]), int(number[0])


def listing_of(url: str, text: str) -> Listing | None:
    """None if it is malformed, or lists only other playlists."""
    try:
        return _hls(url, text) if text.startswith("#EXTM3U") else _dash(url, text)
    except (ExpatError, ValueError, LookupError, ArithmeticError):
        return None


def _hls(url: str, text: str) -> Listing | None:
    if "#EXT-X-STREAM-INF" in text:
        return None
    live = "\n#EXT-X-ENDLIST" not in text and "\n#EXT-X-PLAYLIST-TYPE:VOD" not in text
    segments = [_resolved(url, uri) for uri in re.findall(r"\n([^#\s].*)", text)[-_LAST_SEGMENTS:]]
    inits = re.findall(r'\n#EXT-X-MAP:URI="([^"\n]*)"', text)[-_LAST_SEGMENTS:]
    ends = _ends_of(segments) | {(_resolved(url, uri), ""): 0 for uri in inits}
    is_growing = live and "\n#EXT-X-BYTERANGE" in text  # the segments are parts of files
    return Listing(live, {} if is_growing else ends, segments)


def _ends_of(segments: list[str]) -> dict[Run, float]:
    numbers = defaultdict[Run, set[int]](set)
    for segment in segments:
        for run, number in places_in_runs(segment):
            numbers[run].add(number)
    return {run: max(listed) for run, listed in numbers.items() if len(listed) > 1}


def _dash(url: str, text: str) -> Listing | None:
    """A dynamic MPD may list segments before they are complete, so it vouches for none."""
    mpd = _xml(text)
    listing, timeline_end = Listing(mpd.get("type") == "dynamic", {}, []), cache(_timeline_end)
    representations = [
        (mpd, period, group, one)
        for period in mpd.findall("Period")
        for group in period.findall("AdaptationSet")
        for one in group.findall("Representation")
    ]
    for levels in representations[-_LAST_REPRESENTATIONS:]:
        base, template, timeline = url, dict[str, str](), None
        for level in levels:
            base = _resolved(base, level.findtext("BaseURL", ""))
            if (own := level.find("SegmentTemplate")) is not None:
                template, timeline = template | own.attrib, next(own.iter("SegmentTimeline"), timeline)
        parts = levels[-1].findall("SegmentList/SegmentURL")[-2:]
        segments = [_resolved(base, part.get("media", "")) for part in parts]
        ends = _ends_of(segments)
        if "media" in template:
            segments = [_resolved(base, _filled(template["media"], levels[-1]))]
            if len(pieces := _COUNTER.split(segments[0])) == 3:
                count, last_time = timeline_end(timeline) if timeline is not None else (math.inf, math.inf)
                if "duration" in template:
                    length = _seconds(levels[1].get("duration") or mpd.get("mediaPresentationDuration", ""))
                    count = length * int(template.get("timescale", 1)) / float(template["duration"])
                # The count may have a fraction, which stands for a last, shorter segment.
                last_number = int(template.get("startNumber", 1)) + count - 0.001
                ends = {(pieces[0], pieces[2]): last_time if pieces[1] == "Time" else last_number}
        if "initialization" in template:
            ends[_resolved(base, _filled(template["initialization"], levels[-1])), ""] = 0
        listing.segments.extend(segments)
        listing.ends.update(dict.fromkeys(ends, -1) if listing.live else ends)
    return listing if representations else None


def _xml(text: str) -> Element:
    """Refuses a DTD and leaves namespaces unresolved, since either can turn a small file into gigabytes."""
    if "<!DOCTYPE" in text:
        raise ValueError("it has a DTD")
    parser, tree = ParserCreate(), TreeBuilder()
    parser.StartElementHandler, parser.EndElementHandler = tree.start, tree.end
    parser.CharacterDataHandler = tree.data
    parser.Parse(text, True)
    return tree.close()


def _filled(template: str, representation: Element) -> str:
    for name, attribute in (("$RepresentationID$", "id"), ("$Bandwidth$", "bandwidth")):
        template = template[:_LONGEST_URL].replace(name, representation.get(attribute, "")[:_LONGEST_URL], 9)
    return template


def _timeline_end(timeline: Element) -> tuple[float, float]:
    """The number of segments, and the time at which the last begins."""
    count = end = step = 0
    for entry in timeline:
        step, repeats = int(entry.attrib["d"]), int(entry.get("r", 0))
        if repeats < 0:  # as many as fit
            return math.inf, math.inf
        count, end = count + repeats + 1, int(entry.get("t", end)) + step * (repeats + 1)
    return count, end - step


def _seconds(duration: str) -> float:
    if len(duration) > _LONGEST_DURATION or not (found := _DURATION.fullmatch(duration)):
        return math.inf
    return sum(
        float(amount) * unit for amount, unit in zip(found.groups(0), (86400, 3600, 60, 1), strict=True)
    )


def _resolved(base: str, reference: str) -> str:
    return urljoin(base, reference[:_LONGEST_URL].strip())[:_LONGEST_URL]
