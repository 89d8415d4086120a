"""The proxy prefetches the variants that programs ask for, and as many at once as the origin takes."""

import heapq
import random
import threading

import pytest

from forefetch.http.concurrency import ConcurrencyLimit
from tests.proxy.rig import cache_status
from tests.proxy.test_learning import ADDRESSES, settle
from tests.servers import wait_until

PIP = {"User-Agent": "pip/25.0 {}", "Cache-Control": "max-age=0"}
INDEX = PIP | {"Accept": "application/vnd.pypi.simple.v1+json, text/html; q=0.01", "Accept-Encoding": "gzip"}
FILE = PIP | {"Accept": "*/*", "Accept-Encoding": "identity"}
APP = {"User-Agent": "okhttp/4.12.0"}
INSTALL = {"/simple/a/": INDEX, "/files/a.whl": FILE, "/simple/b/": INDEX, "/files/b.whl": FILE}


def index(call):
    tag = f'"{call.headers["Accept"]} {call.headers["Accept-Encoding"]}"'
    headers = {"Cache-Control": "max-age=86400", "Vary": "Accept, Accept-Encoding", "ETag": tag}
    headers |= {"Content-Encoding": "gzip"} if call.headers["Accept-Encoding"] == "gzip" else {}
    call.answer(headers, status=304 if call.headers["If-None-Match"] == tag else 200)


def install(proxy, requests):
    client, outcomes = next(ADDRESSES), []
    for target, headers in requests.items():
        proxy.clock.skipped += 1
        outcomes.append(cache_status(proxy.get(target, headers, client=client)).split(";")[0])
        settle(proxy)
    return outcomes


@pytest.mark.parametrize("copies", ["purged", "expired"])
@pytest.mark.parametrize("requests", [INSTALL, dict.fromkeys(INSTALL, APP)], ids=["pip", "no accept"])
def test_each_prefetch_is_of_the_variant_that_the_program_then_asks_for(start, origin, requests, copies):
    origin.script = index
    proxy = start(policy="forefetch")
    for _ in range(12):
        install(proxy, requests)
    if copies == "purged":
        proxy.admin("/purge?prefix=/", method="POST")
    else:
        proxy.clock.skipped += 86401
    origin.seen.clear()
    assert install(proxy, requests)[1:] == ["hit"] * 3
    assert sorted(seen.target for seen in origin.seen) == sorted(requests)
    assert {"If-None-Match" in seen.headers for seen in origin.seen} == {copies == "expired"}


def test_a_queued_prefetch_is_dropped_once_its_request_has_come(start, origin):
    origin.script = index
    proxy, gate = start(policy="forefetch", prefetch_connections=1), threading.Event()
    for _ in range(12):
        install(proxy, INSTALL)
    proxy.admin("/purge?prefix=/", method="POST")
    origin.script = lambda call: (call.target != "/slow" or gate.wait(20)) and index(call)
    origin.seen.clear()
    with proxy.connect(b"GET /slow HTTP/1.1\r\nHost: a\r\n\r\n"):
        wait_until(lambda: origin.seen, "the slow request")
        for target, headers in INSTALL.items():
            learned = proxy.status()["requests_learned"]
            proxy.get(target, headers)
            proxy.wait_for(requests_learned=learned + 1)
        gate.set()
        settle(proxy)
    assert [seen.target for seen in origin.seen] == ["/slow", *INSTALL]


def loads_at(workers, seconds, limit, requests=2000):
    """Keep an origin with so many workers as busy as the limit allows. Gives the load after each request."""
    for _ in range(20):
        limit.answered(1, seconds())
    now, free_at, under_way, loads = 0.0, [0.0] * workers, [], []
    while len(loads) < requests:
        if limit.allows(len(under_way)):
            heapq.heapreplace(free_at, done := max(now, free_at[0]) + seconds())
            loads.append(len(under_way) + 1)
            heapq.heappush(under_way, (done, loads[-1], now))
        else:
            now, among, sent = heapq.heappop(under_way)
            limit.answered(among, now - sent)
    return loads


def test_the_limit_falls_to_the_workers_of_a_small_origin_and_recovers_with_a_larger():
    limit = ConcurrencyLimit(64)
    loads = loads_at(4, lambda: 0.15, limit)
    assert loads[:64] == list(range(1, 65))
    assert max(loads[80:]) <= 7
    assert 3 <= sum(loads[80:]) / len(loads[80:]) <= 5.5
    assert loads_at(100, lambda: 0.15, limit, 400)[-1] == 64


def test_slow_urls_are_not_taken_for_a_queue():
    chance = random.Random(1)
    loads = loads_at(100, lambda: 0.1 * chance.lognormvariate(0, 0.7), ConcurrencyLimit(64))
    assert sum(loads) / len(loads) > 32


def test_failures_lower_the_limit_but_never_to_nothing():
    limit = ConcurrencyLimit(64)
    for _ in range(100):
        limit.failed()
    assert limit.allows(1) and not limit.allows(2)
