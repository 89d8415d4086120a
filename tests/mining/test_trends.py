import random

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import forefetch
from forefetch.mining import trends as trends_module
from forefetch.mining.stream import events_of, traits_of
from forefetch.mining.trends import HALF_LIVES, SLOW_LINKS, TrendCounts, Trends, level_of
from forefetch.traffic.prepare import prepare
from tests.predict.visits import START, table
from tests.training.models import counted, updated

HOUR = 3600


def rows(visits=600, hours=30):
    pick = random.Random(0)
    return sorted(
        (number * hours * HOUR // visits + 20 * step, f"v{number}", f"/{page}")
        for number in range(visits)
        for step, page in enumerate(pick.sample("abcdef", 3))
    )


def learned(traffic, events, batch):
    trends, traits = Trends(), traits_of(traffic.items)
    for first in range(0, len(events.item), batch):
        trends.learn(events.rows(slice(first, first + batch)), traits)
    return trends, traits


def assert_close(one, other):
    assert one.time == other.time
    assert_frame_equal(one.urls.sort("key"), other.urls.sort("key"), rel_tol=1e-4, abs_tol=1e-4)
    links = one.links.join(other.links, on=["context", "next"], how="full").fill_null(0)
    assert links.height > 50
    # Each drops the parts that have faded when it happens to look.
    assert links["count"].to_list() == pytest.approx(links["count_right"].to_list(), rel=0.02, abs=0.05)


def test_each_count_halves_over_its_half_life():
    traffic = prepare(table([(0, "x", "/a"), (0, "x", "/b"), (9600, "y", "/c")]))
    counts = TrendCounts.count(traffic)
    keys = dict(traffic.items.select("url", "key").iter_rows())
    _, first_seen, *faded = counts.urls.row(by_predicate=pl.col("key") == keys["/b"])
    assert first_seen == START.timestamp()
    assert faded == pytest.approx(0.5 ** (9600 / HALF_LIVES), abs=1e-4)
    links = counts.links.filter(level_of(counts.links["context"].to_numpy()) == SLOW_LINKS)
    assert dict(links.select("next", "count").rows()) == pytest.approx({0: 0.5, keys["/b"]: 0.5})


@pytest.mark.parametrize("batch", [1, 50])
def test_counting_as_requests_come_equals_counting_at_once(batch):
    traffic = prepare(table(rows()))
    assert_close(
        TrendCounts.of(*learned(traffic, events_of(traffic.requests), batch)), TrendCounts.count(traffic)
    )


def test_partitions_and_updates_add_up(tmp_path):
    log = table(rows())
    whole = counted(log).model
    odd = pl.col("client").str.contains("[13579]$")
    halves = (TrendCounts.count(prepare(log.filter(half))) for half in (odd, ~odd))
    assert_close(TrendCounts.merge(halves), whole.trends)
    assert_close(updated([log[:1750], log[1750:]]).trends, whole.trends)  # cut inside a visit
    whole.save(tmp_path / "model.ff")
    assert_close(forefetch.load(tmp_path / "model.ff").trends, whole.trends)


def test_a_stray_date_fades_nothing():
    traffic = prepare(table(rows()))
    events = events_of(traffic.requests)
    events.time[1700] += 70 * 365 * 24 * HOUR
    counts = TrendCounts.of(*learned(traffic, events, 1))
    assert counts.time == events.time[-1]
    assert counts.urls[:, -1].sum() == pytest.approx(TrendCounts.count(traffic).urls[:, -1].sum(), abs=1.01)


def test_counting_goes_on_after_a_wrong_clock_is_put_right():
    traffic = prepare(table(rows()))
    events = events_of(traffic.requests)
    events.time[:100] += 365 * 24 * HOUR
    counts, right = TrendCounts.of(*learned(traffic, events, 10)), TrendCounts.count(traffic)
    assert counts.time == right.time
    assert counts.urls[:, 3].sum() == pytest.approx(right.urls[:, 3].sum(), rel=1e-3)


def test_the_counts_stay_bounded(monkeypatch):
    monkeypatch.setattr(trends_module, "_MAX_LINKS", 200)
    traffic = prepare(table((number, f"v{number // 2}", f"/{number}") for number in range(2000)))
    trends, traits = learned(traffic, events_of(traffic.requests), 10)
    assert len(trends.links) < 300
    pruned = TrendCounts.of(trends, traits).pruned(20)
    assert max(pruned.urls.height, pruned.links.height) == 20
    assert pruned.urls["first_seen"].min() == START.timestamp() + 1980
