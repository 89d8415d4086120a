"""What playlists say about their segments."""

import gzip
import subprocess
import tracemalloc

import pytest

from forefetch.http import playlists
from forefetch.http.messages import Response
from forefetch.http.playlists import LIVE_SECONDS, Playlists
from tests.streams import playlist
from tests.support import program

HOME = "http://a.test/v/7/"
OK = Response.of(200, [])
TEMPLATE = """<MPD xmlns="urn:mpeg:dash:schema:mpd:2011" type="{}" mediaPresentationDuration="PT1M1.5S">
<BaseURL>media/</BaseURL><Period><AdaptationSet>
<SegmentTemplate media="$RepresentationID$/$Number%05d$.m4s" timescale="10" duration="20"/>
<Representation id="sd"/><Representation id="hd"><SegmentTemplate startNumber="0"/></Representation>
</AdaptationSet></Period></MPD>"""


def complete(text, *names, known=None, response=OK, now=0):
    known = known or Playlists()
    known.read(HOME + "list?token=1", response, text.encode() if isinstance(text, str) else text, 0)
    return [known.is_complete(HOME + name, now) for name in names]


@pytest.mark.parametrize("folder", ["", "./", "/v/7/", "https://a.test/v/7/"])
@pytest.mark.parametrize("name", ["seg-{}.ts", "720p_{:05}-v1.m4s", "{}/media", "get?n={}&q=2"])
def test_a_run_ends_with_its_last_segment(folder, name):
    text = playlist(100, False, folder + name).replace("\n", "\r\n")
    names = [name.format(number) for number in (1, 100, 101)]
    assert complete(text, *names, "other-1.ts") == [True, True, False, None]


def test_a_numeric_id_is_not_taken_for_the_counter():
    known = Playlists()
    complete(playlist(3, True, "/v/7/seg-{}.ts"), known=known)
    assert [known.is_complete(f"http://a.test/v/{video}/seg-3.ts", 0) for video in (6, 8)] == [None, None]


def test_a_live_stream_has_only_what_it_has_lately_listed():
    text = playlist(3, True) + '#EXT-X-PART:DURATION=1,URI="part-4.0.m4s"\n'
    assert complete(text, "seg-3.ts", "seg-4.ts", "part-4.1.m4s", "page.html") == [True, False, False, None]
    assert complete(text, "seg-3.ts", now=LIVE_SECONDS + 1) == [False]
    assert complete(text + "#EXT-X-BYTERANGE:9@0\n", "seg-3.ts") == [False]
    assert complete(text + '#EXT-X-MAP:URI="init.mp4"\n', "init.mp4") == [True]
    assert complete(playlist(0, True), "seg-1.ts") == [False]


def test_a_playlist_elsewhere_cannot_lift_the_live_edge():
    known = Playlists()
    complete(playlist(3, True), known=known)
    known.read("http://a.test/uploads/x.m3u8", OK, playlist(9, False, "/v/7/seg-{}.ts").encode(), 0)
    assert known.is_complete(HOME + "seg-4.ts", 0) is False


def test_an_mpd_s_templates_are_inherited_and_a_dynamic_one_vouches_for_nothing():
    names = [f"media/{name}.m4s" for name in ("sd/00031", "sd/00032", "hd/00030", "hd/00031")]
    assert complete(TEMPLATE.format("static"), *names) == [True, False, True, False]
    assert complete(TEMPLATE.format("dynamic"), *names) == [False] * 4


@pytest.mark.parametrize("layout", ["-use_timeline 0", "", "-use_template 0", "-media_seg_name $Time$.m4s"])
def test_an_mpd_of_ffmpeg_s_ends_where_its_files_do(tmp_path, layout):
    arguments = f"-v error -f lavfi -i testsrc=32x18:4 -t 5 -c:v mpeg4 -g 8 -seg_duration 2 {layout} a.mpd"
    subprocess.run([program("ffmpeg"), "-nostdin", *arguments.split()], cwd=tmp_path, check=True)
    names = [file.name for file in tmp_path.glob("*.m4s")]
    after = (
        f"{max(int(name[:-4]) for name in names if 'init' not in name) + 1}.m4s"
        if "Time" in layout
        else "chunk-stream0-00004.m4s"
    )
    expected = [None if "init" in name and "template" in layout else True for name in names] + [False]
    assert len(names) == 4
    assert complete((tmp_path / "a.mpd").read_text(), *names, after) == expected


@pytest.mark.parametrize(
    ("body", "status", "lines"),
    [
        ("#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=1\nseg-1.ts\nseg-2.ts\n", 200, []),
        (playlist(3, True), 206, [(b"Content-Range", b"bytes 0-90/999")]),
        (playlist(3, True), 200, [(b"Content-Encoding", b"br")]),
        (gzip.compress(playlist(3, True).encode() + bytes(2_000_000)), 200, [(b"Content-Encoding", b"gzip")]),
        ("#EXTM3U\nhttp://[\n", 200, []),
        ('<!DOCTYPE a [<!ENTITY a "b">]>' + TEMPLATE.format("dynamic"), 200, []),
        (TEMPLATE.format("dynamic")[:-3], 200, []),
        (TEMPLATE.format("static").replace('"20"', '"0"'), 200, []),
    ],
    ids=["master", "range", "brotli", "too long", "bad URL", "entity", "cut short", "no duration"],
)
def test_what_cannot_be_read_says_nothing(body, status, lines):
    assert complete(body, "seg-2.ts", response=Response.of(status, lines)) == [None]


@pytest.mark.parametrize(
    "start", ['<!DOCTYPE MPD [<!ATTLIST a x CDATA "{}">]><MPD xmlns:n="n">', '<MPD xmlns:n="{}">']
)
def test_a_small_mpd_takes_little_memory(start):
    text = start.format("x" * 50_000) + "".join(f"<a/><n:b{n}/>" for n in range(1000)) + "</MPD>"
    tracemalloc.start()
    complete(text, "seg-2.ts")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000_000


def test_old_playlists_are_forgotten(monkeypatch):
    monkeypatch.setattr(playlists, "_MOST_FACTS", 10)
    known, urls = Playlists(), [f"/v/{video}/" for video in range(20)]
    for url in urls:
        known.read(url + "index.m3u8", OK, playlist(3, False).encode(), 0)
    assert [known.is_complete(urls[place] + "seg-3.ts", 0) for place in (0, -1)] == [None, True]
