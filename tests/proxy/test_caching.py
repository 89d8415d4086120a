import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from forefetch.cache.policies.registry import POLICIES
from tests.proxy.rig import FRESH, cache_status, request
from tests.servers import wait_until

TAGGED = {"Cache-Control": "max-age=60", "ETag": '"v1"'}


def validating(headers):
    return lambda call: call.answer(headers, status=304 if call.headers["If-None-Match"] == '"v1"' else 200)


def together(proxy, origin, script, headers):
    """Send a request for each of `headers`, and let the origin answer once all have reached the proxy."""
    gate = threading.Event()
    origin.script = lambda call: gate.wait(20) and script(call)
    with ThreadPoolExecutor(len(headers)) as pool:
        answers = [pool.submit(proxy.get, "/", each) for each in headers]
        proxy.wait_for(connections=len(headers))
        threading.Timer(0.2, gate.set).start()
        return [answer.result() for answer in answers]


def test_the_tier_that_the_origin_tells_one_prefetch_is_not_kept_for_others(proxy, origin):
    timings = ["forefetch;desc=press, app;dur=9", "db;dur=5, forefetch;desc=eager", "forefetch;desc=moderate"]
    origin.answers([*FRESH.items(), *(("Server-Timing", value) for value in timings)])
    proxy.get()
    assert proxy.get().headers.get_all("Server-Timing") == ["app;dur=9", "db;dur=5"]
    assert len(origin.seen) == 1


def test_a_response_ages_expires_and_is_revalidated(proxy, origin):
    origin.script = validating(TAGGED)
    assert cache_status(proxy.get()) == "fwd=uri-miss; fwd-status=200"
    proxy.clock.skipped = 30
    hit = proxy.get()
    assert (hit.body, cache_status(hit)[:3], len(origin.seen)) == (b"hello", "hit", 1)
    assert 30 <= int(hit.headers["Age"]) < 40
    proxy.clock.skipped = 61
    again = proxy.get()
    assert (again.status, again.body) == (200, b"hello")
    assert cache_status(again).startswith("fwd=stale; fwd-status=304")
    assert cache_status(proxy.get()).startswith("hit")


def test_a_conditional_miss_fills_the_cache_and_still_gets_its_304(proxy, origin):
    origin.script = validating(TAGGED)
    assert proxy.get(headers={"If-None-Match": '"v1"'}).status == 304
    proxy.wait_for(cache_entries=1)
    assert (proxy.get().body, len(origin.seen)) == (b"hello", 1)


def test_a_private_response_is_validated_by_the_origin(proxy, origin):
    origin.script = validating(TAGGED | {"Cache-Control": "private"})
    proxy.get()
    assert proxy.get(headers={"If-None-Match": '"v1"'}).status == 304
    assert origin.seen[-1].headers["If-None-Match"] == '"v1"'


def test_head_and_ranges_come_from_the_stored_body(proxy, origin):
    assert proxy.get(method="HEAD").headers["Content-Length"] == "5"
    proxy.get()
    assert proxy.raw(request(method="HEAD").replace(b"site.test", proxy.url[7:].encode())).endswith(
        b"\r\n\r\n"
    )
    part = proxy.get(headers={"Range": "bytes=1-2"})
    assert (part.status, part.body, part.headers["Content-Range"]) == (206, b"el", "bytes 1-2/5")
    assert len(origin.seen) == 2


@pytest.mark.parametrize(("tag", "body"), [('W/"v1"', b"hello"), ('"v2"', b"other")])
def test_a_304_for_another_entity_tag_does_not_renew_the_stored_response(proxy, origin, tag, body):
    origin.answers(TAGGED)
    proxy.get()
    proxy.clock.skipped = 61
    origin.script = lambda call: call.answer(
        FRESH | {"ETag": tag}, b"other", 304 if call.headers["If-None-Match"] else 200
    )
    assert [proxy.get().body for _ in range(2)] == [body] * 2


def test_variants_are_kept_apart_and_invalidated_together(proxy, origin):
    origin.script = lambda call: call.answer(FRESH | {"Vary": "X"}, call.headers.get("X", "").encode())
    assert [proxy.get(headers={"X": x}).body for x in "abab"] == [b"a", b"b", b"a", b"b"]
    assert len(origin.seen) == 2
    proxy.get(method="DELETE")
    assert proxy.status()["cache_entries"] == proxy.status()["cache_bytes"] == 0


def test_stale_while_revalidate_answers_at_once_and_refreshes_once(proxy, origin):
    lenient = {"Cache-Control": "max-age=10, stale-while-revalidate=100"}
    origin.answers(lenient, b"old")
    proxy.get()
    proxy.clock.skipped, gate = 20, threading.Event()
    origin.script = lambda call: gate.wait(20) and call.answer(lenient, b"new")
    assert [proxy.get().body for _ in range(3)] == [b"old"] * 3
    gate.set()
    wait_until(lambda: proxy.get().body == b"new", "the refresh")
    assert len(origin.seen) == 2


@pytest.mark.parametrize(
    ("told", "default", "status"),
    [
        ("max-age=10, stale-if-error=100", 0, 200),
        ("max-age=10, stale-if-error=5", "1h", 503),
        ("max-age=10", 0, 503),
        ("max-age=10", "1h", 200),
        ("s-maxage=10", "1h", 503),
        ("max-age=10, must-revalidate", "1h", 503),
    ],
)
def test_stale_if_error(start, origin, told, default, status):
    proxy = start(stale_if_error=default)
    origin.answers({"Cache-Control": told})
    proxy.get()
    proxy.clock.skipped = 20
    origin.answers(FRESH, b"sorry", 503)
    assert [proxy.get().status for _ in range(2)] == [status] * 2
    origin.script = lambda call: call.write(b"", then_close=True)
    assert proxy.get().status == (200 if status == 200 else 502)


def test_concurrent_misses_share_one_fetch(proxy, origin):
    answers = together(proxy, origin, lambda call: call.answer(), [{}] * 8)
    assert [answer.body for answer in answers] == [b"hello"] * 8
    assert sum("collapsed" in cache_status(answer) for answer in answers) == 7
    assert len(origin.seen) == 1


@pytest.mark.parametrize(
    "told",
    [{"Cache-Control": "private"}, FRESH | {"Set-Cookie": "a=b"}, {"ETag": '"v"'}, FRESH | {"Vary": "X"}],
)
def test_a_fetch_is_shared_only_if_its_answer_may_be(proxy, origin, told):
    answers = together(
        proxy,
        origin,
        lambda call: call.answer(told, call.headers["X"].encode()),
        [{"X": x} for x in "abcdef"],
    )
    assert b"".join(answer.body for answer in answers) == b"abcdef"


def test_those_who_wait_regroup_by_variant(proxy, origin):
    def script(call):
        call.answer(FRESH | {"Vary": "X"}, call.headers["X"].encode())

    answers = together(proxy, origin, script, [{"X": x} for x in "ababab"])
    assert (b"".join(answer.body for answer in answers), len(origin.seen)) == (b"ababab", 2)


def test_requests_for_a_private_url_do_not_queue(proxy, origin):
    origin.answers({"Cache-Control": "private"})
    proxy.get()
    all_there = threading.Barrier(3, timeout=10)
    origin.script = lambda call: (all_there.wait(), call.answer({"Cache-Control": "private"}))
    with ThreadPoolExecutor(3) as pool:
        assert [answer.status for answer in pool.map(proxy.get, ["/"] * 3)] == [200] * 3


def test_a_write_outdates_a_fetch_that_is_under_way(proxy, origin):
    gate = threading.Event()
    origin.script = lambda call: (call.command == "PUT" or gate.wait(20)) and call.answer()
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(proxy.get)
        wait_until(lambda: origin.seen, "the GET")
        proxy.get(method="PUT")
        gate.set()
        assert slow.result().body == b"hello"
    assert proxy.status()["cache_entries"] == 0


def test_a_write_whose_answer_is_lost_invalidates_too(proxy, origin):
    proxy.get()
    origin.script = lambda call: call.write(b"", then_close=True)
    assert (proxy.get(method="PUT").status, proxy.status()["cache_entries"]) == (502, 0)


@pytest.mark.parametrize(
    "reload", [{"Cache-Control": "no-cache"}, {"Cache-Control": "max-age=0"}, {"Pragma": "no-cache"}]
)
def test_reloads_reach_the_origin_only_as_often_as_the_operator_allows(start, origin, reload):
    for settings, fetches in (({}, 1), ({"reload_after": "20s"}, 2), ({"reload_after": 0}, 6)):
        proxy = start(**settings)
        proxy.get()
        proxy.clock.skipped = 30
        assert [proxy.get(headers=reload).body for _ in range(5)] == [b"hello"] * 5
        assert proxy.status()["origin_requests"] == fetches


def test_an_edit_shows_at_once_unless_the_operator_gives_a_lifetime(start, origin):
    plain, lenient = start(), start(default_ttl="1m")
    for body, year in ((b"old", 2020), (b"new", 2021)):
        origin.answers(
            {"Content-Type": "text/html", "Last-Modified": f"Wed, 01 Jan {year} 00:00:00 GMT"}, body
        )
        assert (plain.get().body, lenient.get().body) == (body, b"old")
    lenient.clock.skipped = 61
    assert lenient.get().body == b"new"


def test_only_if_cached_never_reaches_the_origin(proxy, origin):
    assert (proxy.get(headers={"Cache-Control": "only-if-cached"}).status, origin.seen) == (504, [])


@pytest.mark.parametrize("policy", POLICIES)
def test_every_policy_serves_hits_and_keeps_to_the_size(start, origin, policy):
    proxy = start(policy=policy, cache_size="100kB")
    origin.script = lambda call: call.answer(body=call.target.encode().ljust(8000))
    targets = [target for n in range(25) for target in ("/hot", f"/{n}")]
    assert [proxy.get(target).body.strip().decode() for target in targets] == targets
    status = proxy.status()
    assert status["requests"]["HIT"] >= 20
    assert (status["cache_bytes"] <= 100_000) is (policy != "unlimited")
