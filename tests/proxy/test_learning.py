"""The proxy learns a small site from its traffic, prefetches for it, and keeps its model."""

import itertools
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import polars as pl
import pytest

import forefetch
from forefetch.live import learner
from forefetch.predict import archive
from forefetch.sample.visits import write_log
from forefetch.traffic.prepare import prepare
from forefetch.traffic.safety.settings import SafetyRules
from tests.proxy.rig import BROWSER, FRESH, cache_status
from tests.servers import wait_until

TOUR = ["/", "/guide.html", "/prices.html"]
LASTING = {"Cache-Control": "max-age=86400"}
ADDRESSES = (f"127.0.{n // 250}.{n % 250 + 2}" for n in itertools.count())


def visit(proxy, targets, headers=None):
    """A new visitor, who reads each page for ten seconds."""
    client, answers = next(ADDRESSES), []
    for target in targets:
        proxy.clock.skipped += 10
        answers.append(proxy.get(target, {"User-Agent": BROWSER} | (headers or {}), client=client))
    return answers


def settle(proxy):
    def quiet():
        status = proxy.status()
        handled = status["requests_learned"] + status["requests_of_bots"]
        return handled == sum(status["requests"].values()) and not status["origin_active"]

    wait_until(quiet, "learning", timeout=300)


def teach(proxy, origin, tour=TOUR):
    """Afterwards the proxy knows the tour, its cache is empty, and the origin has seen nothing."""
    for _ in range(40):
        visit(proxy, tour)
    settle(proxy)
    proxy.admin("/purge?prefix=/", method="POST")
    origin.seen.clear()


@pytest.fixture(autouse=True)
def _pages(origin):
    origin.answers({"Cache-Control": "max-age=86400", "Content-Type": "text/html", "Vary": "Accept-Encoding"})


@pytest.fixture
def taught(start, origin):
    proxy = start(policy="forefetch")
    teach(proxy, origin)
    return proxy


def test_it_learns_from_nothing_and_prefetches_as_nobody(taught, origin):
    own = {"Cookie": "_ga=1", "X-Thing": "1", "Referer": "http://site.test/secret"}
    visit(taught, ["/"], own | {"Accept-Encoding": "br"})
    settle(taught)
    sent = {seen.target: seen.headers for seen in origin.prefetches()}["/guide.html"]
    assert (sent["User-Agent"], sent["Accept-Encoding"]) == (f"forefetch/{forefetch.__version__}", "br")
    assert not {*own, "X-Forwarded-For"} & set(sent)
    assert cache_status(taught.get("/guide.html", {"Accept-Encoding": "br"})).startswith("hit")
    assert taught.status()["prefetches_used"] == 1


def test_after_a_personal_request_no_page_is_prefetched(start, origin):
    proxy = start(policy="forefetch")
    origin.script = lambda call: call.answer(LASTING | {"Content-Type": f"text/{call.target[3:] or 'html'}"})
    teach(proxy, origin, ["/", "/a.css", "/b.html"])
    visit(proxy, ["/", "/a.css"], {"Cookie": "sid=ann", "Authorization": "Basic YQ=="})
    settle(proxy)
    assert "/b.html" not in {seen.target for seen in origin.prefetches()}
    assert not any(seen.headers["Cookie"] or seen.headers["Authorization"] for seen in origin.prefetches())
    visit(proxy, ["/", "/a.css"])
    wait_until(lambda: "/b.html" in {seen.target for seen in origin.prefetches()}, "a prefetch")


def test_a_popular_page_is_refreshed_before_it_expires_with_a_conditional_request(start, origin):
    told = {"Cache-Control": "max-age=60", "ETag": '"v"', "Vary": "Accept-Language", "Content-Encoding": "br"}
    origin.script = lambda call: call.answer(
        told | {"Date": formatdate(proxy.clock(), usegmt=True)},
        status=304 if call.headers["If-None-Match"] else 200,
    )
    proxy, outcomes = start(policy="forefetch"), []
    for _ in range(90):
        proxy.clock.skipped += 3
        headers = {
            "User-Agent": BROWSER,
            "Accept-Encoding": "gzip, br",
            "Accept-Language": "de",
            "Cookie": "_ga=1",
        }
        outcomes.append(cache_status(answer := proxy.get("/", headers, client=next(ADDRESSES))))
        assert answer.body == b"hello"
        if 0 < (left := int(outcomes[-1].partition("ttl=")[2] or 0)) <= 4:
            settle(proxy)
            proxy.clock.skipped += left - 1.1  # to just before the expiry, and then for a tick or two
            time.sleep(0.8)
    refreshes = origin.prefetches()
    assert proxy.status()["refreshes_started"] == len(refreshes) >= 2
    names = ("If-None-Match", "Accept-Encoding", "Accept-Language", "Cookie")
    assert {tuple(map(seen.headers.get, names)) for seen in refreshes} == {('"v"', "br", "de", None)}
    assert all(outcome.startswith("hit") for outcome in outcomes[-40:])


def test_a_request_joins_a_prefetch_that_is_late(taught, origin):
    gate = threading.Event()
    origin.script = lambda call: (call.target == "/" or gate.wait(20)) and call.answer()
    visit(taught, ["/"])
    wait_until(origin.prefetches, "a prefetch")
    with ThreadPoolExecutor() as pool:
        joined = pool.submit(taught.get, "/guide.html")
        taught.wait_for(prefetches_late=1)
        gate.set()
        assert joined.result().body == b"hello"
    assert [seen.target for seen in origin.seen].count("/guide.html") == 1


def test_a_refused_prefetch_is_wasted_and_spoils_nothing(taught, origin):
    origin.script = lambda call: call.answer(FRESH, status=503 if call.headers["Sec-Purpose"] else 200)
    visit(taught, ["/"])
    settle(taught)
    refused = len(origin.prefetches())
    assert taught.status()["prefetches_wasted"] == refused > 0
    assert [answer.status for answer in visit(taught, TOUR)] == [200] * 3
    settle(taught)
    assert len(origin.prefetches()) == refused


def test_prefetches_yield_to_real_requests(start, origin):
    proxy, gate = start(policy="forefetch", prefetch_connections=1), threading.Event()
    teach(proxy, origin)
    origin.script = lambda call: (call.target != "/slow" or gate.wait(20)) and call.answer()
    with ThreadPoolExecutor() as pool:
        pool.submit(proxy.get, "/slow")
        wait_until(lambda: origin.seen, "the slow request")
        visit(proxy, ["/"])
        wait_until(lambda: proxy.status()["prefetches_skipped"], "a prefetch to be given up")
        assert origin.prefetches() == []
        gate.set()


def test_only_what_the_judge_allows_is_prefetched(start, origin):
    proxy = start(policy="forefetch", safety=SafetyRules(deny=["^/prices"]))
    tour = ["/", "/logout", "/guide.html", "/cart/add?id=1", "/prices.html"]
    teach(proxy, origin, tour)
    for target in tour:
        visit(proxy, [target])
        settle(proxy)
    assert {seen.target for seen in origin.prefetches()} == {"/guide.html"}


def test_a_path_learned_on_one_host_is_not_prefetched_on_another(taught, origin):
    visit(taught, ["/"], {"Host": "other.test"})
    settle(taught)
    assert origin.prefetches() == []


def test_with_allowed_hosts_each_site_has_its_own_urls(start, origin):
    proxy = start(policy="forefetch", safety=SafetyRules(hosts=["a.test", "b.test"]))
    for _ in range(20):
        for host in ("a.test", "b.test", "unlisted.test"):
            visit(proxy, ["/", f"/only-on-{host}.html"], {"Host": host})
    settle(proxy)
    proxy.admin("/purge?prefix=/", method="POST")
    for host in ("unlisted.test", "b.test", "a.test"):
        visit(proxy, ["/"], {"Host": host})
    settle(proxy)
    fetched = {(seen.headers["Host"], seen.target) for seen in origin.prefetches() if seen.target != "/"}
    assert fetched == {("a.test", "/only-on-a.test.html"), ("b.test", "/only-on-b.test.html")}


@pytest.mark.parametrize("mark", [{"User-Agent": "Googlebot/2.1"}, {"Sec-Purpose": "prefetch"}])
def test_bots_and_browser_prefetches_teach_nothing(start, mark):
    proxy = start(policy="forefetch")
    visit(proxy, TOUR, mark)
    proxy.wait_for(requests_of_bots=3, requests_learned=0)


def test_the_model_is_saved_and_a_new_proxy_starts_from_it(start, origin, tmp_path):
    path = tmp_path / "site.ff"
    teach(start(model=path, save_every=0.2), origin)
    everything = pytest.approx(120, abs=0.2)  # each save ages the earlier ones a little
    wait_until(lambda: forefetch.load(path).facts.frame["successes"].sum() == everything, "a save")
    assert forefetch.load(path).predict(["/"])["url"][0] == "/guide.html"
    second = start(policy="forefetch", model=path, save_every=0)
    visit(second, ["/"])
    wait_until(lambda: "/guide.html" in {seen.target for seen in origin.prefetches()}, "a prefetch")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    log = tmp_path_factory.mktemp("sample") / "access.log"
    write_log(log, people=800)
    return forefetch.train(log)


def test_a_model_that_someone_else_wrote_is_adopted_and_never_overwritten(start, trained, tmp_path, caplog):
    caplog.set_level("INFO")
    path = tmp_path / "site.ff"
    proxy = start(model=path, save_every=0.1, keep_bots=True)  # these visitors load no assets
    wait_until(path.exists, "a save")
    path.write_bytes(b"half a copy")
    visit(proxy, ["/live.html"])
    wait_until(
        lambda: "site.ff" in caplog.records[-1].getMessage() and caplog.records[-1].levelno > 20, "a warning"
    )
    time.sleep(0.3)
    assert path.read_bytes() == b"half a copy"
    trained.save(path)
    wait_until(lambda: "Switched" in caplog.text, "the new model")
    visit(proxy, ["/later.html"])
    expected = {"/live.html", "/later.html", *trained.facts.frame["url"]}
    wait_until(lambda: set(forefetch.load(path).facts.frame["url"]) == expected, "all to be saved")


def test_speculation_rules_are_those_that_export_writes(start, origin, trained, tmp_path):
    trained.save(tmp_path / "site.ff")
    exported = forefetch.export(tmp_path / "site.ff", "nginx", tmp_path / "out")
    written = {file.name: json.loads(file.read_text()) for file in exported.files if file.suffix == ".json"}
    page = exported.plan.rules["page"][0]
    proxy = start(model=tmp_path / "site.ff", speculation_rules=True, save_every=0)
    headers = {
        proxy.get(target).headers["Speculation-Rules"] for target in (page, page, f"{page}?utm_source=x")
    }
    own, hover = json.loads(f"[{headers.pop()}]")
    assert not headers
    for path in (own, hover):
        answer = proxy.get(path)
        assert answer.headers["Content-Type"] == "application/speculationrules+json"
        assert json.loads(answer.body) == written[path.rpartition("/")[2]]
    origin.answers(FRESH | {"Content-Type": "image/png"})
    assert proxy.get("/a.png").headers["Speculation-Rules"] is None


def test_training_and_the_log_get_the_tier_of_a_prefetch_and_its_beacon(
    start, trained, tmp_path, monkeypatch
):
    def saved_urls():
        return set(forefetch.load(tmp_path / "site.ff").facts.frame["url"])

    trained.save(tmp_path / "site.ff")
    tables, count_logs, log = [], learner.count_logs, tmp_path / "access.log"
    monkeypatch.setattr(learner, "count_logs", lambda *given: tables.append(given[1]) or count_logs(*given))
    proxy = start(
        model=tmp_path / "site.ff", speculation_rules=True, save_every=0.3, access_log=log, keep_bots=True
    )
    early = {"Sec-Purpose": "prefetch", "Sec-Speculation-Tags": '"forefetch-eager", "forefetch-moderate"'}
    beacons = [f"/.forefetch/used?url=%2F{name}.html&ttfb=20&rtt=50" for name in ("guide", "forged")]
    for target in [*TOUR, "/guide.html", *beacons]:
        answer = proxy.get(target, {"User-Agent": BROWSER} | (early if target in TOUR[1:] else {}))
        assert "personal" not in (answer.headers["Cache-Status"] or "")
    wait_until(lambda: sum(map(len, tables)) == 6 == log.read_text().count("\n"), "a save", timeout=120)
    for requests in (pl.concat(tables), forefetch.read(log)):
        prefetches = prepare(requests, keep_bots=True).prefetches
        assert set(prefetches["tier"]) == {"eager"}
        used = prefetches.filter("used").select("url", "ttfb", "round_trip").rows()
        assert used == [("/guide.html", pytest.approx(0.02), pytest.approx(0.05))]
    urls = wait_until(lambda: "/guide.html" in (known := saved_urls()) and known, "the saved model")
    assert not [url for url in urls if "forged" in url or "forefetch" in url]


def test_a_new_model_withdraws_rules_though_the_save_fails(start, trained, tmp_path, monkeypatch, caplog):
    def write_to_a_full_disk(*arguments):
        raise forefetch.ForefetchError("Cannot write: No space left on device.")

    trained.save(tmp_path / "site.ff")
    forefetch.Model().save(tmp_path / "empty.ff")
    page = forefetch.export(trained, "nginx", tmp_path / "out").plan.rules["page"][0]
    proxy = start(model=tmp_path / "site.ff", speculation_rules=True)
    before = visit(proxy, [page])[0].headers["Speculation-Rules"]
    settle(proxy)
    with monkeypatch.context() as patch:
        patch.setattr(archive, "write", write_to_a_full_disk)
        (tmp_path / "empty.ff").replace(tmp_path / "site.ff")
        wait_until(lambda: "No space" in caplog.text, "a failed save", timeout=240)
        wait_until(lambda: proxy.get(page).headers["Speculation-Rules"] != before, "the rules to go")
