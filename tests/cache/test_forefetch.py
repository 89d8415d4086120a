"""The forefetch policy: what it keeps, its budget, and its back-off."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from forefetch.cache.policies.forefetch.budget import WINDOW
from tests.cache.traces import predictions_for, random_rows, random_trace, replayed, trace_of


def prefetches(score):
    return score.prefetches_used + score.prefetches_late + score.prefetches_wasted


@given(
    seed=st.integers(0, 10**6),
    length=st.integers(1, 1500),
    waste=st.sampled_from([0, 0.02, 0.1]),
    rate=st.sampled_from([0, 0.01, 0.3]),
    goal=st.sampled_from(["hits", "bytes", "latency"]),
    sure=st.booleans(),
)
def test_the_budget_holds_at_every_moment(seed, length, waste, rate, goal, sure):
    trace = random_trace(seed, length)
    predictions = predictions_for(trace, *random_rows(seed, trace))
    overdraft = WINDOW if sure and waste and rate else 0
    _, score = replayed(
        "forefetch", 500, trace, predictions, sure=sure, max_waste=waste, max_prefetches=rate, optimize=goal
    )
    assert prefetches(score) <= rate * length + overdraft
    allowed = waste * (score.origin_bytes - score.wasted_bytes) + overdraft * trace.sizes.max()
    assert score.wasted_bytes <= allowed


def scan_with_guesses(right):
    """A scan of new objects; each request guesses, with confidence, the next one or one that never comes."""
    count = len(right)
    trace = trace_of(range(count), [1000] * count + [1] * count)
    return trace, [{row + 1 if right[row] else count + row: 0.9} for row in range(count)]


def test_it_spends_its_budget_on_guesses_that_come_true():
    trace, rows = scan_with_guesses([True] * 5000)
    _, score = replayed("forefetch", 50_000, trace, predictions_for(trace, rows))
    assert score.prefetches_used > 0.25 * 5000


def test_it_backs_off_when_prefetches_go_unused_and_recovers():
    def score_after(right):
        trace, rows = scan_with_guesses(right)
        return replayed("forefetch", 50_000, trace, predictions_for(trace, rows))[1]

    assert prefetches(score_after([False] * 10_000)) < 0.02 * 10_000  # its limit is 0.3 a request
    assert score_after([False] * 10_000 + [True] * 3000).prefetches_used > 0.25 * 3000


@pytest.mark.parametrize("limit", [{"max_prefetches": 0.3}, {"max_extra": 0.05}])
def test_scarce_credit_goes_to_the_best_guesses(limit):
    chance = np.random.default_rng(0).choice([0.15, 0.9], 6000)
    right = np.random.default_rng(1).random(6000) < chance
    trace, rows = scan_with_guesses(right)
    rows = [dict.fromkeys(row, one) for row, one in zip(rows, chance, strict=True)]
    _, score = replayed("forefetch", 50_000, trace, predictions_for(trace, rows), **limit)
    assert score.prefetches_used > 0.75 * prefetches(score)  # taking them as they come would give 0.52


def test_a_scan_does_not_flush_what_is_popular():
    trace = trace_of([*range(10)] * 20 + [*range(10, 1000)] + [*range(10)], [10] * 1000)
    assert all(replayed("forefetch", 100, trace)[0][-10:])


def test_it_follows_a_change_of_popularity():
    trace = trace_of([*range(10)] * 3000 + [*range(10, 20)] * 300, [10] * 20)
    assert all(replayed("forefetch", 100, trace)[0][-100:])


def test_a_refused_newcomer_evicts_nothing():
    trace = trace_of([0] * 9 + [1] + [2] * 3 + [0, 1], [60, 40, 80])
    assert replayed("forefetch", 100, trace)[0][-2:] == [True, True]


def test_a_fair_guess_does_not_displace_what_every_other_request_needs():
    trace = trace_of([0, 1] * 500, [10, 50, 1])
    predictions = predictions_for(trace, [{}, {2: 0.6}] * 500)
    assert replayed("forefetch", 10, trace, predictions)[0][2::2] == [True] * 499


def test_a_forecast_protects_an_entry_until_its_visit_falls_silent():
    def kept(pause):
        trace = trace_of([0, 1, 1, 1, 0], [10, 10], [0, pause, pause + 1, pause + 2, pause + 3])
        predictions = predictions_for(trace, [{0: 0.9}, {}, {}, {}, {}], slots=[0, 1, 1, 1, 0])
        return replayed("forefetch", 10, trace, predictions, prefetch=False)[0][-1]

    assert kept(pause=5)
    assert not kept(pause=500)


def test_optimizing_bytes_keeps_the_large_object():
    trace = trace_of([0, 0, 0, *range(1, 11)] * 20, [100] + [10] * 10)
    _, for_hits = replayed("forefetch", 100, trace)
    _, for_bytes = replayed("forefetch", 100, trace, optimize="bytes")
    assert for_hits.hit_rate > 0.7 > 0.3 > for_bytes.hit_rate
    assert for_bytes.byte_hit_rate > 0.7 > 0.3 > for_hits.byte_hit_rate


def passing_fashions(count, seed=0):
    """Each object is requested twice in close succession, except a few that were popular long ago."""
    chance = np.random.default_rng(seed)
    times = np.concatenate([np.arange(count), np.arange(count) + chance.uniform(0, 8, count)])
    entries = np.tile(np.arange(count), 2)[np.argsort(times)] + 20
    return [entry if row % 200 > 1 else row // 200 % 20 for row, entry in enumerate(entries.tolist())]


def test_it_falls_back_where_the_plain_policy_does_better():
    trace = trace_of([*range(20)] * 30 + passing_fashions(10_000), [10] * 10_020)
    ours, plain = (replayed(policy, 200, trace)[1] for policy in ("forefetch", "gdsf"))
    assert ours.hit_rate >= plain.hit_rate - 0.002 > 0.3


def test_it_resumes_when_its_own_choices_pay_again():
    loop = [*range(20_000, 20_030)] * 1000  # longer than the cache, which is the plain policy's worst case
    trace = trace_of([*range(20)] * 30 + passing_fashions(3000) + loop, [10] * 20_030)
    ours, plain = (np.mean(replayed(policy, 200, trace)[0][-3000:]) for policy in ("forefetch", "gdsf"))
    assert ours > plain + 0.3
