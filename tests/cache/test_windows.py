"""Windows of confident guesses: those that are used cost no budget, and those that are not stay within it."""

from typing import NamedTuple

import numpy as np
import pytest

from forefetch.cache.core.engine import HIT
from forefetch.cache.core.runner import Runner
from forefetch.cache.external import ExternalCache
from forefetch.cache.live import USUAL_SECONDS, LiveCache
from forefetch.cache.policies.forefetch.budget import WINDOW
from forefetch.cache.policies.registry import SIMULATED
from forefetch.cache.settings import Origin, PolicySettings
from forefetch.cache.simulator.replay import Replay
from forefetch.mining.events import MADE_UP
from tests.cache.traces import events_for, forecast_of, predictions_for, trace_of

SEGMENT, ROOM, LIFETIME = 2_000_000, 10**12, 600


class Result(NamedTuple):
    misses: int
    wasted: int
    wasted_bytes: int


def in_replay(trace, rows, slots, capacity, settings):
    runner = Runner(SIMULATED["forefetch"], capacity, settings, len(trace.sizes))
    replay, sizes = Replay(runner, trace, Origin(lifetime=LIFETIME)), trace.sizes
    predictions = predictions_for(trace, rows, slots)
    first = np.full(len(sizes), len(rows))
    np.minimum.at(first, trace.entry, np.arange(len(rows)))
    guessed = predictions.guesses["entry"]
    predictions.guesses["size"] = sizes[guessed] * (first[guessed] > np.arange(len(rows))[:, None])
    outcomes = replay.test(slice(0, len(rows)), predictions).outcome
    score = replay.score()
    return Result(int((outcomes != HIT).sum()), score.prefetches_wasted, score.wasted_bytes)


def live(cache, trace, rows, slots):
    """Each forecast is as wide as its row, and each fetch arrives at once."""
    sizes, events, expires, misses = trace.sizes.tolist(), events_for(trace, slots), {}, 0
    for row, (key, now) in enumerate(zip(trace.entry.tolist(), trace.time.tolist(), strict=True)):
        if not (hit := key in cache and now < expires[key]):
            expires[key], misses = now + LIFETIME, misses + 1
        if isinstance(cache, ExternalCache):
            cache.observe(key, sizes[key], LIFETIME, now, hit)
        elif hit:
            cache.hit(key)
        else:
            cache.insert(key, sizes[key], expires=expires[key], now=now)
        for item in rows[row]:
            cache.link(item, item, sizes[item], safe=True, lifetime=LIFETIME)
        forecast = forecast_of([rows[row]])
        forecast.basis[:] = MADE_UP
        for item in cache.advise(events.rows(slice(row, row + 1)), forecast).prefetch:
            expires[item] = now + LIFETIME
            cache.insert(item, sizes[item], expires=expires[item], now=now, ahead=True)
    stats = cache.stats()
    return Result(
        misses, stats.prefetches - stats.used - stats.late, stats.prefetched_bytes - stats.used_bytes
    )


@pytest.fixture(params=["replay", "proxy", "warmer"])
def run(request):
    def run(trace, rows, slots=None, capacity=ROOM, **limits):
        settings = PolicySettings(**limits)
        if request.param == "replay":
            return in_replay(trace, rows, slots, capacity, settings)
        cache = (
            ExternalCache(settings)
            if request.param == "warmer"
            else LiveCache("forefetch", capacity, settings)
        )
        return live(cache, trace, rows, slots)

    return run


@pytest.mark.parametrize("capacity", [ROOM, 100 * SEGMENT])
@pytest.mark.parametrize(("players", "window"), [(1, 1), (1, 40), (10, 4)])
def test_a_stream_is_prefetched_from_its_first_request_on(run, players, window, capacity):
    """Each player starts with a small playlist."""
    count = 1500
    trace = trace_of(range(count), [500] * players + [SEGMENT] * (count + players * window))
    rows = [{row + players * step: 0.95 for step in range(1, window + 1)} for row in range(count)]
    assert run(trace, rows, np.arange(count) % players, capacity).misses == players


def test_streams_that_end_early_are_prefetched_though_there_are_more_guesses_than_requests(run):
    requested = [item for item in range(3000) if item % 30 < 27]
    rows = [dict.fromkeys(range(item + 1, item + 4), 0.9) for item in requested]
    assert run(trace_of(requested, [SEGMENT] * 3000), rows).misses == 100


@pytest.mark.parametrize("again", [True, False], ids=["expired copies", "new objects"])
def test_a_wide_window_is_fetched_whole_every_time(run, again):
    """An install: a small index page foretells 60 files of very different sizes."""
    runs, sizes = 20, [500] + [30 * SEGMENT, 1000, SEGMENT] * 20
    entries = np.arange(61 * runs) % (61 if again else 61 * runs)
    trace = trace_of(entries, sizes * runs, np.arange(61 * runs) + np.repeat(np.arange(runs), 61) * 10**5)
    rows = [{} if item % 61 else dict.fromkeys(range(item + 1, item + 61), 0.85) for item in entries.tolist()]
    assert run(trace, rows).misses == runs


def test_faint_guesses_do_not_burn_the_credit_that_a_stream_earns(run):
    count = 1500
    trace = trace_of(range(count), [SEGMENT] * (2 * count + 1))
    result = run(trace, [{row + 1: 0.95, count + 1 + row: 0.15} for row in range(count)])
    assert result.misses == 1
    assert result.wasted < 0.03 * count


def never_true(count, width, visits):
    trace = trace_of(range(count), [SEGMENT] * count * (width + 1))
    rows = [dict.fromkeys(range(count + row * width, count + (row + 1) * width), 1.0) for row in range(count)]
    return trace, rows, np.arange(count) % visits


@pytest.mark.parametrize("limit", ["max_extra", "max_waste", "max_prefetches"])
@pytest.mark.parametrize(("count", "width", "visits"), [(5, 64, 1), (500, 8, 100)])
def test_confident_guesses_that_never_come_true_cost_the_budget_and_one_window(
    run, limit, count, width, visits
):
    result = run(*never_true(count, width, visits), **{limit: 0.02})
    assert 0 < result.wasted <= 0.02 * count + WINDOW + 10  # a live cache opens with a credit of 10
    assert result.wasted_bytes == result.wasted * SEGMENT


@pytest.mark.parametrize("limit", ["max_extra", "max_waste", "max_prefetches"])
def test_a_limit_of_zero_allows_no_window(run, limit):
    trace = trace_of(range(50), [SEGMENT] * 51)
    assert run(trace, [{row + 1: 1.0} for row in range(50)], **{limit: 0}) == (50, 0, 0)


def test_the_origin_s_usual_time_settles_quickly_and_ignores_an_outlier():
    cache = LiveCache("forefetch", ROOM)
    assert cache.origin_seconds == USUAL_SECONDS
    for key, seconds in enumerate([0.3, 0.3, 20]):
        cache.insert(key, 10, seconds)
    assert cache.origin_seconds == 0.3
    for key in range(10):
        cache.insert(key, 10, 0.8, ahead=True)
    assert cache.origin_seconds == 0.8


def test_an_external_cache_learns_the_origin_s_time_from_logged_misses():
    cache = ExternalCache()
    for now, (hit, seconds) in enumerate([(False, 0.4), (True, 0.001), (True, 0.001)]):
        cache.observe("page", 10, 60, now, hit, seconds)
    assert cache.origin_seconds == 0.4


def test_a_large_fetch_long_ago_does_not_raise_the_overdraft(run):
    count, wrong = 12_000, 300
    trace = trace_of(range(count), [100, 20 * SEGMENT] + [100] * (count - 2) + [SEGMENT] * wrong)
    rows = [{1: 1.0}] + [{}] * (count - 1)
    for place in range(0, wrong, 60):
        rows[-1 - place // 60] = dict.fromkeys(range(count + place, count + place + 60), 1.0)
    assert 0 < run(trace, rows).wasted_bytes <= (WINDOW + 8) * SEGMENT
