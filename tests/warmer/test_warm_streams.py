"""The warmer asks nginx for no segment that may be missing or half written, since nginx would keep it."""

import threading
import time

import pytest

from forefetch import SafetyRules
from tests.proxy.rig import Origin
from tests.servers import fetch, wait_until
from tests.streams import PLAYER, WHOLE, Stream, segments_asked, viewers, viewing
from tests.warmer.test_warm_following import nginx_cache, warmed


@pytest.fixture
def origin():
    with Origin().serving() as server:
        yield server


@pytest.fixture
def cache(origin):
    with nginx_cache(origin) as server:
        yield server


def playlists_read(origin):
    return [s.target for s in origin.seen if ".m3u8" in s.target and "forefetch" in s.headers["User-Agent"]]


@pytest.mark.parametrize("live", [True, False])
def test_segments_are_warmed_as_far_as_the_playlist_goes(origin, cache, following, live):
    origin.script = stream = Stream(4, live)
    playlist, first, *others = (cache.url + target for target in viewing(7, 4))
    with following(viewers(), cache.url, cache.log) as fetched:
        fetch(playlist, PLAYER)
        wait_until(lambda: playlists_read(origin), "the playlist to be read")
        time.sleep(0.3)
        fetch(first, PLAYER)
        for segment in others:
            warmed(fetched, segment)
            assert fetch(segment, PLAYER).headers["X-Cache-Status"] == "HIT"
        fetch(playlist, PLAYER)
        time.sleep(0.5)
    assert (segments_asked(origin), len(playlists_read(origin))) == ([1, 2, 3, 4], 1)
    stream.last = 6
    assert [fetch(f"{cache.url}/v/7/seg-{number}.ts", PLAYER).body for number in (5, 6)] == [WHOLE] * 2


@pytest.mark.parametrize("why", ["token", "signed", "denied", "slow"])
def test_no_new_segment_is_warmed_while_its_playlist_is_unread(origin, cache, following, why):
    gate, stream = threading.Event(), Stream(2, live=True)
    origin.script = lambda call: (call.target not in playlists_read(origin) or gate.wait(20)) and stream(call)
    playlist, *segments = viewing(7, 2)
    query = {"token": "?token=9f86d081884c7d65", "signed": "?md5=x7Kq2Zp9Lw4Rt6Bn&e=1790000000"}.get(why, "")
    with following(viewers(), cache.url, cache.log, safety=SafetyRules(deny=["m3u8"] * (why == "denied"))):
        for target in (playlist + query, *segments):
            fetch(cache.url + target, PLAYER)
        time.sleep(0.7)
        gate.set()
    assert (segments_asked(origin), len(playlists_read(origin))) == ([1, 2], why == "slow")
