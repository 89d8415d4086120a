"""One messy log gives the same URL names, events and verdicts in batch, in the proxy and in the warmer."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

import forefetch
from forefetch.live import learner as learning
from forefetch.live.batch import RequestBatch
from forefetch.live.pipeline import LivePipeline, LiveSettings
from forefetch.mining.events import SAME_VISIT
from forefetch.mining.sequences import SequenceCounts
from forefetch.mining.stream import events_of
from forefetch.predict.history import History
from forefetch.traffic.facts import UrlFacts
from forefetch.traffic.prepare import prepare
from forefetch.traffic.safety.judge import Judge
from tests.live.batches import BLOG, SHOP, line_of, messy_log
from tests.live.serving import learned, started
from tests.proxy.rig import Origin, proxy_thread
from tests.servers import wait_until
from tests.support import public_file
from tests.traffic.building import hit, table

HITS = messy_log()


class Recording(LivePipeline):
    """Keeps each event as (visit, URL, source, status)."""

    def __init__(self, model, settings=None):
        self.events, self.requests, self._visits = [], 0, {}
        super().__init__(model, settings or LiveSettings())

    def observe(self, batch, *others):
        judged = super().observe(batch, *others)
        self.events += readable(judged.events, self.urls, self._visits, len(self.events))
        self.requests += len(batch.time)
        return judged


def readable(events, names, visits, first=0):
    """A visit is named by the number of its first event."""
    rows = []
    for number, (_, slot, start, item, status, source, *_) in enumerate(zip(*events, strict=True), first):
        visits[slot] = visits[slot] if start == SAME_VISIT else number
        rows.append((visits[slot], names[item], names[source] if source >= 0 else None, status))
    return rows


def evidence(facts):
    """Each URL's name, kind, counts and verdicts."""
    verdicts = {purpose: Judge(facts).known(purpose) for purpose in ("cache", "publish")}
    counts = ("successes", "redirects", "missing", "failures", "writes", "visitors", "addresses")
    return facts.frame.select("url", "is_page", *counts, **verdicts).sort("url").rows()


def ngrams(frame):
    return frame.sort(pl.all()).rows()


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    path = tmp_path_factory.mktemp("messy") / "access.log"
    path.write_text("".join(map(line_of, HITS)))
    return path


@pytest.fixture(scope="module")
def traffic(log):
    return prepare(log)


@pytest.fixture(scope="module")
def profiled(traffic):
    """A model with the log's profile and no counts."""
    return forefetch.Model(history=History(profile=traffic.profile, profiled=len(HITS)))


def assert_agrees(model, traffic):
    assert evidence(model.facts) == evidence(UrlFacts.count(traffic))
    assert ngrams(model.sequences.objects) == ngrams(SequenceCounts.count(traffic).objects)


def assert_same_events(pipeline, traffic):
    assert pipeline.events == readable(events_of(traffic.requests), traffic.items["url"].to_list(), {})
    facts, urls = UrlFacts.count(traffic), pipeline.urls
    now = max(facts.end, urls.judge.facts().end)
    allowed = urls.judge.allows(urls.intern(facts.frame["url"]), now)
    assert allowed.tolist() == Judge(facts).known("cache").is_null().to_list()


def test_the_log_is_as_messy_as_it_should_be(traffic):
    reasons = {url: reason for url, *_, reason, _ in evidence(UrlFacts.count(traffic))}
    assert reasons["/"] is reasons["/new?page=2"] is None
    assert reasons["/contact"] == "mostly behaves like an action"
    assert reasons["/old"] == reasons["/moved"] == "mostly redirects"
    assert reasons[f"http://{BLOG}/post"] == "is on another host"
    assert not {"/robots.txt", "/unseen"} & set(reasons)
    assert (traffic.profile.forwarded_hops, traffic.prefetch_use.used > 10) == (1, True)


@pytest.mark.parametrize("size", [1, 7, 10_000])
def test_the_size_of_the_batches_changes_nothing(traffic, profiled, size):
    pipeline = Recording(profiled)
    for part in table(*HITS).iter_slices(size):
        pipeline.observe(RequestBatch.of_table(part))
    assert_agrees(learned(pipeline), traffic)
    assert_same_events(pipeline, traffic)


@pytest.mark.parametrize("name", ["logs/facades-2009.log.gz", "logs/blog-2016.log.gz", "apps/gitea.log.gz"])
def test_real_logs_agree_too(name):
    log = forefetch.read(public_file(name)).head(6000).sort("time", maintain_order=True)
    traffic = prepare(log, by_behaviour=False)
    history = History(profile=traffic.profile.without_behaviour(), profiled=log.height, half_life=0)
    pipeline = Recording(forefetch.Model(history=history))
    for part in log.iter_slices(500):
        pipeline.observe(RequestBatch.of_table(part))
    assert evidence(learned(pipeline).facts) == evidence(UrlFacts.count(traffic))
    assert_same_events(pipeline, traffic)


def test_a_page_that_only_named_users_get_is_private_unless_a_search_engine_leads_to_it():
    members = [
        hit(9 * n, url, client=f"203.0.{n}.7", user=f"member{n}")
        for n in range(5)
        for url in ("/", "/team/plan", "/guide")
    ]
    log = table(*members, hit(99, "/guide", "https://www.google.com/"), hit(120, "/guide", status=403))
    traffic = prepare(log, by_behaviour=False)
    pipeline = Recording(forefetch.Model(history=History(profile=traffic.profile, profiled=log.height)))
    pipeline.observe(RequestBatch.of_table(log))
    live = evidence(learned(pipeline).facts)
    assert live == evidence(UrlFacts.count(traffic))
    assert [url for url, *_, reason, _ in live if reason] == ["/team/plan"]


def crowded_log():
    """Far more URLs and visitors than the limits. Most of /go/N redirect, and /staff refuses a stranger."""
    hits = [hit(0, "/staff", client="192.0.2.1", status=403)]
    hits += [hit(1 + n, f"/go/{n}", client=f"198.51.{n}.1", status=301) for n in range(100, 190)]
    hits += [hit(200 + n, "/staff", client=f"192.0.2.{n}") for n in (2, 3)]
    for n in range(600):
        pages = ["/", f"/article/{n // 3}", *["/staff", f"/go/{n % 12}"] * (n >= 560)]
        client = f"203.0.{n // 200}.{n % 200}"
        hits += [hit(300 + 20 * n + 4 * step, url, client=client) for step, url in enumerate(pages)]
    return table(*hits)


def test_at_the_limits_live_and_saved_verdicts_are_those_of_the_whole_log(tmp_path):
    log, urls = crowded_log(), ["/", "/staff"]
    traffic = prepare(log, by_behaviour=False)
    facts = UrlFacts.count(traffic)
    reasons = dict(zip(facts.frame["url"], Judge(facts).known("cache"), strict=True))
    assert [reasons[url] is None for url in urls] == [True, False]
    history = History(profile=traffic.profile.without_behaviour(), profiled=10**6)
    forefetch.Model(history=history).save(path := tmp_path / "site.ff")
    learner = started(path, max_urls=60, max_visitors=20)
    for part in log.iter_slices(10):
        learner.observe(RequestBatch.of_table(part))
        assert not learner.is_save_due() or learner.save()
        assert (len(learner.pipeline.urls) <= 80, len(learner.pipeline._visitors.state) < 80) == (
            True,
            True,
        )
    live = learner.pipeline
    assert "/go/100" not in list(live.urls)
    held = live.urls.judge.facts()
    live_reasons = dict(zip(held.frame["url"], Judge(held).known("cache"), strict=True))
    assert [live_reasons[url] for url in urls] == [reasons[url] for url in urls]
    assert live.urls.judge.allows(live.urls.intern(pl.Series(urls)), facts.end).tolist() == [True, False]
    unseen = live.urls.intern(pl.Series(["/article/999", "/go/999"]))
    assert live.urls.judge.allows_unseen(unseen)[0].tolist() == [True, False]
    assert learner.finish(0)
    for model in (forefetch.train(log, by_behaviour=False), forefetch.load(path)):
        assert forefetch.routes(model).filter(pattern="/go/:id")["reason"].to_list() == ["mostly redirects"]
    stored = forefetch.load(path).facts
    assert stored.frame.height == 60
    stored_reasons = dict(zip(stored.frame["url"], Judge(stored).known("cache"), strict=True))
    assert [stored_reasons[url] for url in urls] == [reasons[url] for url in urls]
    forefetch.export(path, "urls", tmp_path / "out", force=True)
    exported = (tmp_path / "out/urls.txt").read_text().split()
    assert [url in exported for url in urls] == [True, False]


def test_the_warmer_agrees(traffic, profiled, log, tmp_path, monkeypatch):
    made, stop, followed = [], threading.Event(), tmp_path / "access.log"
    monkeypatch.setattr(learning, "LivePipeline", lambda *a, **k: made.append(Recording(*a, **k)) or made[0])
    followed.touch()
    with ThreadPoolExecutor() as thread:
        options = {"follow": followed, "dry_run": True, "stop": stop}
        running = thread.submit(forefetch.warm, profiled, "http://127.0.0.1", **options)
        try:
            wait_until(lambda: made or running.done(), "the warmer", timeout=300)
            followed.write_text(log.read_text())
            wait_until(lambda: running.done() or made[0].requests == len(HITS), "the whole log")
        finally:
            stop.set()
            running.result()
    assert_agrees(learned(made[0]), traffic)
    assert_same_events(made[0], traffic)


@pytest.mark.parametrize("stored_profile", [True, False])
def test_the_proxy_agrees(traffic, profiled, tmp_path, stored_profile):
    path = tmp_path / "site.ff"
    if stored_profile:
        profiled.save(path)
    names = {"host": "Host", "agent": "User-Agent", "referrer": "Referer", "purpose": "Sec-Purpose"}
    names |= {"forwarded_for": "X-Forwarded-For", "status": "Test-Status", "content_type": "Test-Type"}
    with Origin().serving() as origin:
        origin.script = lambda call: call.answer(
            {"Content-Type": call.headers["Test-Type"]}, status=int(call.headers["Test-Status"])
        )
        with proxy_thread(origin.url, model=path, trusted_proxies=["127.0.0.1"]) as proxy:
            began = time.time()
            for request in HITS:
                skipped = began + request["time"] - HITS[0]["time"] - time.time()
                proxy.clock.skipped = max(proxy.clock.skipped, skipped)  # it must not run backwards
                headers = {header: str(request[name]) for name, header in names.items() if request.get(name)}
                proxy.get(request["url"], headers, method=request["method"])
    model = forefetch.load(path)
    assert SHOP in model.history.profile.own_hosts
    assert_agrees(model, traffic)
    assert ngrams(model.sequences.pages) == ngrams(SequenceCounts.count(traffic).pages)
