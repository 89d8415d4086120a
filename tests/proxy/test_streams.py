"""No guess leaves a 404 or a part of a segment for a player to find."""

import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.proxy.rig import BROWSER, cache_status
from tests.proxy.test_learning import settle
from tests.servers import wait_until
from tests.streams import KEPT, PLAYER, WHOLE, Stream, segments_asked, viewers, viewing
from tests.support import program


@pytest.fixture
def proxy(start, tmp_path):
    viewers().save(tmp_path / "site.ff")
    return start(policy="forefetch", model=tmp_path / "site.ff", save_every=0)


def play(proxy, targets, headers=PLAYER):
    answers = []
    for target in targets:
        answers.append(proxy.get(target, headers))
        settle(proxy)
    return answers


@pytest.mark.parametrize(
    "headers", [PLAYER, {"User-Agent": BROWSER, "Accept-Encoding": "gzip, br"}], ids=["ffmpeg", "browser"]
)
def test_under_a_live_playlist_only_listed_segments_are_fetched(proxy, origin, headers):
    origin.script = stream = Stream(4, live=True)
    play(proxy, viewing(7, 4), headers)
    assert segments_asked(origin) == [1, 2, 3, 4]
    stream.last = 6  # ffmpeg's second request for this playlist is passed through
    _, fifth, sixth = play(proxy, ["/v/7/index.m3u8", "/v/7/seg-5.ts", "/v/7/seg-6.ts"], headers)
    assert (fifth.body, sixth.body, cache_status(sixth)[:3]) == (WHOLE, WHOLE, "hit")
    assert segments_asked(origin) == [1, 2, 3, 4, 5, 6]


def test_a_segment_that_was_guessed_before_its_live_playlist_was_seen_is_dropped(proxy, origin):
    origin.script = stream = Stream(2, live=True)
    play(proxy, viewing(7, 2)[1:])
    assert 3 in segments_asked(origin)
    stream.last = 3
    assert play(proxy, ["/v/7/index.m3u8", "/v/7/seg-3.ts"])[1].body == WHOLE


@pytest.mark.parametrize("live", [True, False], ids=["half written", "missing"])
def test_without_a_playlist_segments_are_prefetched_and_a_premature_one_is_not_kept(proxy, origin, live):
    origin.script = stream = Stream(3, live, dated=True)
    assert cache_status(play(proxy, viewing(7, 3)[1:])[-1]).startswith("hit")
    assert 4 in segments_asked(origin)
    stream.last = 4
    first, second = play(proxy, ["/v/7/seg-4.ts"] * 2)
    assert (first.body, second.body, cache_status(second)[:3]) == (WHOLE, WHOLE, "hit")


@pytest.mark.parametrize("fault", ["missing", "half written", "broken off", "no-store"])
def test_a_request_that_joined_a_premature_prefetch_asks_for_itself(proxy, origin, fault):
    gate, early, later = threading.Event(), Stream(2, fault == "half written", dated=True), Stream(9, False)

    def script(call):
        if not (call.headers["Sec-Purpose"] and "seg-3" in call.target):
            return later(call)
        if fault == "broken off":
            call.write(
                b"HTTP/1.1 200 OK\r\nCache-Control: max-age=60\r\nContent-Length: 99\r\n\r\nhalf", True
            )
        gate.wait(20)
        if fault == "no-store":
            return call.answer({"Cache-Control": "no-store"}, b"half")
        return None if fault == "broken off" else early(call)

    origin.script = script
    for target in viewing(7, 2)[1:]:
        proxy.get(target, PLAYER)
    wait_until(lambda: 3 in segments_asked(origin), "a prefetch")
    late = proxy.status()["prefetches_late"]
    with ThreadPoolExecutor() as pool:
        joined = pool.submit(proxy.get, "/v/7/seg-3.ts", PLAYER)
        proxy.wait_for(prefetches_late=late + 1)
        gate.set()
        assert joined.result().body == WHOLE
    assert cache_status(proxy.get("/v/7/seg-3.ts", PLAYER)).startswith("hit")


def test_a_request_that_joined_a_prefetch_in_the_middle_gets_all_of_it(proxy, origin):
    gate = threading.Event()

    def script(call):
        call.write(b"HTTP/1.1 200 OK\r\nCache-Control: max-age=60\r\nContent-Length: 15\r\n\r\n" + WHOLE[:7])
        if "seg-2." in call.target:
            gate.wait(20)
        call.write(WHOLE[7:])

    origin.script = script
    proxy.get("/v/7/seg-1.ts", PLAYER)
    wait_until(lambda: 2 in segments_asked(origin), "a prefetch")
    with ThreadPoolExecutor() as pool:
        joined = pool.submit(proxy.get, "/v/7/seg-2.ts", PLAYER)
        proxy.wait_for(prefetches_late=1)
        gate.set()
        assert joined.result().body == WHOLE
    assert segments_asked(origin).count(2) == 1


def test_ffmpeg_plays_a_video_at_one_origin_request_a_segment(proxy, origin, tmp_path):
    ffmpeg = [program("ffmpeg"), "-v", "error", "-nostdin"]
    encoding = "-f lavfi -i testsrc=size=32x18:rate=4 -t 6 -c:v mpeg2video -g 4 -hls_time 1 -hls_list_size 0"
    naming = "-start_number 1 -hls_segment_filename seg-%d.ts index.m3u8"
    subprocess.run([*ffmpeg, *encoding.split(), *naming.split()], cwd=tmp_path, check=True)

    def script(call):
        file = tmp_path / call.target.rpartition("/")[2]
        call.answer(*((KEPT, file.read_bytes()) if file.exists() else (KEPT, b"", 404)))

    origin.script = script
    subprocess.run([*ffmpeg, "-i", proxy.url + "/v/7/index.m3u8", "-f", "null", "-"], check=True, timeout=60)
    settle(proxy)
    assert segments_asked(origin) == [1, 2, 3, 4, 5, 6]
