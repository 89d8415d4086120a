"""What the proxy's two processes do not hold in memory."""

import gc
import subprocess
import sys
import tracemalloc
import weakref

import forefetch
from forefetch.http.messages import Request
from forefetch.proxy.learning.requests import MAX_BATCH, RequestQueue
from forefetch.proxy.wire.exchange import Exchange
from tests.live.batches import batch_of
from tests.live.serving import AGENT, serve, started
from tests.proxy.rig import BROWSER
from tests.training.models import saved, tours


def test_the_serving_process_does_without_polars():
    code = "import sys, forefetch.cli.caches, forefetch.proxy.run; print('polars' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def answered(number):
    lines = [(b"User-Agent", BROWSER.encode()), (b"Accept-Language", b"en-%d" % number)]
    request = Request.of(b"GET", b"/%d" % number, lines, b"localhost")
    exchange = Exchange(None, "203.0.113.7", request, legacy=False, keep_alive=True, body=None)
    exchange.answered, exchange.outcome, exchange.began, exchange.ended = True, "HIT", 0.0, 1.0
    return exchange


def test_a_backlog_is_small_and_comes_out_whole_and_in_order():
    queue, count, taken = RequestQueue(), 20 * MAX_BATCH + 80, []
    tracemalloc.start()
    for first in range(0, count, 80):
        queue.add([answered(number) for number in range(first, first + 80)])
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (len(queue), held < 100 * count) == (count, True)
    while queue:
        taken += [(row[6], variant.languages) for row, variant in zip(*queue.take(), strict=True)]
    assert taken == [(b"/%d" % number, b"en-%d" % number) for number in range(count)]


def test_the_learner_lets_go_of_the_loaded_model(tmp_path):
    lines = [text + AGENT for text in tours(["/", "/a.html", "/b.html"] * 20, 0, 200)]
    forefetch.train(saved(tmp_path / "old.log", lines), tmp_path / "site.ff")
    learner = started(tmp_path / "site.ff")
    loaded = weakref.ref(learner.pipeline.unsettled)
    serve(learner, lines[:300], tmp_path)
    gc.collect()
    assert loaded() is None
    assert learner.save()
    assert learner.pipeline.unsettled is None


def test_saves_carry_no_more_open_visits_than_the_proxy_follows(tmp_path):
    learner = started(tmp_path / "site.ff", max_visitors=10, keep_bots=True)
    for save in range(3):
        learner.observe(batch_of([(1e9 + 50 * save + n, f"203.0.{save}.{n}", "/") for n in range(50)]))
        assert learner.save()
    assert forefetch.load(tmp_path / "site.ff").history.open_visits.height == 10 + 50
