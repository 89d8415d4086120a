"""A library of HLS and DASH videos under random ids, all cut from one tiny clip that ffmpeg encodes."""

import random
import re
import statistics
import subprocess
import uuid
from itertools import accumulate, pairwise
from pathlib import Path
from xml.etree import ElementTree

from tests.proxy.rig import Call
from tests.support import program

SHORTEST, LONGEST, SEGMENT_SECONDS = 40, 150, 2
QUALITIES = ("360p", "720p")
TRACKS = (*QUALITIES, "audio")
MANIFESTS = {"hls": "master.m3u8", "dash": "manifest.mpd", "dash-time": "timeline.mpd"}

_CODECS = {"video": "avc1.42c00a", "audio": "mp4a.40.2"}
_TYPES = {"m3u8": "application/vnd.apple.mpegurl", "mpd": "application/dash+xml"}
_MPD = "{urn:mpeg:dash:schema:mpd:2011}"


class Library:
    """Every video is served in three layouts: HLS, and DASH with `$Number$` or with `$Time$` names."""

    def __init__(self, folder: Path) -> None:
        self.lengths: dict[str, int] = {}  # in segments, by id
        self.numbers: dict[str, int] = {}  # of each segment, by its name below a video
        self._files: dict[str, bytes] = {}
        self._timelines: dict[str, tuple[int, list[int]]] = {}
        _encode(folder)
        templates = ElementTree.parse(folder / "clip.mpd").iter(f"{_MPD}SegmentTemplate")
        for stream, (track, template) in enumerate(zip(TRACKS, templates, strict=True)):
            steps = [int(s.attrib["d"]) for s in template[0] for _ in range(1 + int(s.get("r", 0)))]
            self._timelines[track] = int(template.attrib["timescale"]), steps
            self._files[f"{track}/init.mp4"] = (folder / f"{stream}-init").read_bytes()
            for number in range(1, LONGEST + 1):
                for layout in MANIFESTS:
                    name = self._segment(layout, track, number)
                    self._files[name] = (folder / f"{stream}-{number}").read_bytes()
                    self.numbers[name] = number

    def add(self, chance: random.Random, length: int | None = None) -> str:
        """Publish one more video, and give its id."""
        video = str(uuid.UUID(int=chance.getrandbits(128), version=4))
        self.lengths[video] = length or chance.randint(SHORTEST, LONGEST)
        return video

    def answer(self, call: Call) -> tuple[bytes, dict[str, str]] | None:
        found = re.fullmatch(r"/videos/([^/]+)/(.+\.(\w+))", call.target)
        if not found or (length := self.lengths.get(found[1])) is None:
            return None
        body = self._files.get(found[2]) or self._manifest(found[2], length).encode()
        if not body or self.numbers.get(found[2], 0) > length:
            return None
        kind = _TYPES.get(found[3], "video/mp4")
        return body, {"Content-Type": kind, "Cache-Control": "max-age=86400", "Accept-Ranges": "bytes"}

    def successors(self, layout: str) -> dict[str, str]:
        """What a rule that adds each track's usual step to a segment's name arrives at."""
        found = {}
        for track in TRACKS:
            names = [self._segment(layout, track, number) for number in range(1, LONGEST + 2)]
            found |= pairwise(names)
            if layout == "dash-time":
                steps = self._timelines[track][1]
                starts = accumulate(steps, initial=0)
                found |= {f"{track}/{at}.m4s": f"{track}/{at + statistics.mode(steps)}.m4s" for at in starts}
        return found

    def _segment(self, layout: str, track: str, number: int) -> str:
        start = sum(self._timelines[track][1][: number - 1])
        name = {"hls": f"seg-{number}", "dash": f"chunk-{number:05}", "dash-time": start}[layout]
        return f"{track}/{name}.m4s"

    def _manifest(self, name: str, length: int) -> str:
        if name == MANIFESTS["hls"]:
            return _master_playlist()
        if name in (f"{track}/index.m3u8" for track in TRACKS):
            return _media_playlist(length)
        if name not in MANIFESTS.values():
            return ""
        timed = name == MANIFESTS["dash-time"]
        sets = (
            f'<AdaptationSet contentType="{kind}" mimeType="{kind}/mp4" codecs="{_CODECS[kind]}">'
            f"{''.join(self._representation(track, length, timed) for track in tracks)}</AdaptationSet>"
            for kind, tracks in (("video", QUALITIES), ("audio", ["audio"]))
        )
        return (
            f'<?xml version="1.0"?>\n<MPD xmlns="{_MPD[1:-1]}" type="static" minBufferTime="PT2S" '
            'profiles="urn:mpeg:dash:profile:isoff-live:2011" '
            f'mediaPresentationDuration="PT{length * SEGMENT_SECONDS}S">'
            f"<Period>{''.join(sets)}</Period></MPD>"
        )

    def _representation(self, track: str, length: int, timed: bool) -> str:
        scale, steps = self._timelines[track]
        if timed:
            timeline = "".join(f'<S d="{step}"/>' for step in steps[:length])
            naming = f'media="{track}/$Time$.m4s"><SegmentTimeline>{timeline}</SegmentTimeline>'
        else:
            naming = f'media="{track}/chunk-$Number%05d$.m4s" duration="{SEGMENT_SECONDS * scale}">'
        return (
            f'<Representation id="{track}" bandwidth="100000"><SegmentTemplate timescale="{scale}" '
            f'initialization="{track}/init.mp4" startNumber="1" {naming}</SegmentTemplate></Representation>'
        )


def _master_playlist() -> str:
    lines = ["#EXTM3U", '#EXT-X-MEDIA:TYPE=AUDIO,GROUP-ID="a",NAME="a",DEFAULT=YES,URI="audio/index.m3u8"']
    for place, quality in enumerate(QUALITIES, 1):
        lines += [f'#EXT-X-STREAM-INF:BANDWIDTH={place}00000,AUDIO="a"', f"{quality}/index.m3u8"]
    return "\n".join([*lines, ""])


def _media_playlist(length: int) -> str:
    lines = ["#EXTM3U", "#EXT-X-VERSION:7", f"#EXT-X-TARGETDURATION:{SEGMENT_SECONDS}"]
    lines += ["#EXT-X-MEDIA-SEQUENCE:1", "#EXT-X-PLAYLIST-TYPE:VOD", '#EXT-X-MAP:URI="init.mp4"']
    lines += (f"#EXTINF:{SEGMENT_SECONDS},\nseg-{number}.m4s" for number in range(1, length + 1))
    return "\n".join([*lines, "#EXT-X-ENDLIST", ""])


def _encode(folder: Path) -> None:
    """AAC frames do not fill two seconds evenly, so the audio's `$Time$` steps differ, as real ones do."""
    arguments = f"""
        -v error -nostdin -f lavfi -i testsrc=size=32x18:rate=4 -f lavfi -i anullsrc=r=12000:cl=mono
        -t {(LONGEST + 1) * SEGMENT_SECONDS} -map 0 -map 0 -map 1 -pix_fmt yuv420p -threads 1
        -c:v libx264 -preset ultrafast -g {4 * SEGMENT_SECONDS} -crf:v:0 40 -crf:v:1 30 -c:a aac
        -f dash -seg_duration {SEGMENT_SECONDS} -init_seg_name $RepresentationID$-init
        -media_seg_name $RepresentationID$-$Number$ clip.mpd"""
    subprocess.run([program("ffmpeg"), *arguments.split()], cwd=folder, check=True)
