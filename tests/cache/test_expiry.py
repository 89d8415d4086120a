"""Copies that expire: refreshes and their budget, the two baselines, and the warmer."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from forefetch import simulate
from forefetch.cache.settings import Origin, PolicySettings
from tests.cache.traces import log_of, predictions_for, random_rows, random_trace, replayed, tours, trace_of
from tests.support import public_file

ROOM = 10**9


def steady(rates, seconds=20_000, seed=0):
    """Objects that are each requested at random, at so many requests per 100 seconds."""
    chance = np.random.default_rng(seed)
    count = int(sum(rates) * seconds / 100)
    entries = chance.choice(len(rates), count, p=np.divide(rates, sum(rates)))
    return trace_of(entries, [1000] * len(rates), np.sort(chance.uniform(0, seconds, count)))


def scores(trace, policy="forefetch", rows=None, unsafe=(), origin=None, **settings):
    """The policy's score and a plain cache's, with lifetimes of 100 seconds."""
    predictions = predictions_for(trace, rows or [{}] * len(trace.entry), unsafe=unsafe)
    origin = Origin(lifetime=100, **origin or {})
    settings = {"max_waste": 1} | settings
    return replayed(policy, ROOM, trace, predictions, origin, **settings)[1], replayed(
        "gdsf", ROOM, trace, None, origin
    )[1]


def test_what_is_often_requested_is_refreshed_before_it_expires():
    ours, plain = scores(steady([10] * 20))
    assert ours.misses < 0.05 * plain.misses
    assert ours.origin_requests < 1.15 * plain.origin_requests
    assert ours.prefetches_used > 0.9 * ours.refreshes > 0


def test_scarce_credit_refreshes_the_most_requested():
    ours, plain = scores(steady([8] * 10 + [0.3] * 100), max_extra=0.05)
    # The ten make 28% of a plain cache's misses, and keeping them fresh takes 4% more requests.
    assert ours.misses < 0.78 * plain.misses


def test_urls_that_come_once_or_in_one_burst_are_not_refreshed_for_long():
    learning, later = (
        scores(trace_of(np.repeat(np.arange(urls), 3), [1000] * urls))[0] for urls in (4000, 12_000)
    )
    assert learning.refreshes < 0.04 * 4000
    assert later.refreshes - learning.refreshes < 0.001 * 8000


def test_refreshes_end_when_requests_do():
    busy = steady([10] * 20, seconds=5000)
    year_later = trace_of([*busy.entry, 0], busy.sizes, [*(busy.time - 1e9), 3e7])
    assert scores(year_later)[0].refreshes - scores(busy)[0].refreshes < 0.3 * scores(busy)[1].misses


def test_only_what_the_judge_allows_is_refreshed():
    assert scores(steady([10] * 20), unsafe=range(20))[0].refreshes == 0
    assert scores(steady([10] * 20), prefetch=False)[0].refreshes == 0


def test_a_copy_that_a_visit_is_about_to_need_is_refreshed_as_it_expires():
    def run(guessed):
        """Each object comes back 105 s after its first request, and is guessed 10 s before, while fresh."""
        starts = np.arange(400) * 200
        entries = np.column_stack([np.arange(400), np.arange(400) + 400, np.arange(400)]).ravel()
        trace = trace_of(entries, [1000] * 800, (starts[:, None] + [0, 95, 105]).ravel())
        rows = [{entry - 400: 0.9} if guessed and entry >= 400 else {} for entry in entries.tolist()]
        return scores(trace, rows=rows, max_extra=0.02)[0].prefetches_used

    assert run(guessed=True) > 300 > 100 > run(guessed=False)


@given(
    seed=st.integers(0, 10**6),
    length=st.integers(1, 1500),
    extra=st.sampled_from([0, 0.05, 0.3]),
    policy=st.sampled_from(["forefetch", "warmer"]),
)
def test_one_budget_covers_prefetches_and_refreshes(seed, length, extra, policy):
    trace = random_trace(seed, length)
    ours, plain = scores(trace, policy, random_rows(seed, trace)[0], max_extra=extra)
    # A copy fetched ahead expires sooner than the plain cache's, which is yet to make up for the last ones.
    assert ours.origin_requests <= (1 + extra) * plain.origin_requests + (10 if extra else 0)


def test_a_used_prefetch_costs_no_budget():
    trace = trace_of(range(3000), [1000] * 3001)
    ours, _ = scores(trace, rows=[{row + 1: 0.95} for row in range(3000)], max_extra=0.05)
    assert ours.prefetches_used > 0.9 * 3000


def test_the_warmer_cannot_refresh_a_fresh_copy_so_requests_just_after_an_expiry_wait():
    trace = steady([100] * 5, seconds=5000)
    own, warmer = (scores(trace, name, origin={"delay": 1})[0] for name in ("forefetch", "warmer"))
    assert own.prefetches_late == 0
    assert warmer.prefetches_late == pytest.approx((1 - np.exp(-1.1)) * warmer.refreshes, rel=0.15)


@pytest.mark.parametrize(("delay", "used"), [(0.5, True), (2, False)])
def test_the_warmer_is_late_for_what_follows_within_its_delay(delay, used):
    trace = trace_of(range(500), [1000] * 501)
    score, _ = scores(trace, "warmer", [{row + 1: 0.95} for row in range(500)], origin={"delay": delay})
    assert bool(score.prefetches_used) == used


def test_the_warmer_does_not_steer_eviction():
    trace = random_trace(3)
    predictions = predictions_for(trace, *random_rows(3, trace))
    assert replayed("warmer", 500, trace, predictions, prefetch=False)[0] == replayed("lru", 500, trace)[0]


def test_refresh_ahead_renews_what_is_requested_often_enough():
    trace = trace_of([0, 0, 0, 1, 0, 1], [10, 10], [0, 1, 2, 3, 150, 151])
    hits, score = replayed("refresh-ahead", ROOM, trace, origin=Origin(lifetime=100), tuned=(2, 0.8))
    assert (hits[-2:], score.refreshes, score.origin_requests) == ([True, False], 1, 4)


def test_stale_while_revalidate_counts_its_stale_answers():
    trace = trace_of([0] * 6, [10], [0, 50, 120, 120.05, 130, 300])
    hits, score = replayed("stale-while-revalidate", ROOM, trace, origin=Origin(lifetime=100), tuned=(0.5, 0))
    assert hits == [False, True, True, True, True, False]
    assert (score.stale_answers, score.origin_requests) == (2, 3)


@pytest.mark.parametrize(
    "policy", ["lru", "forefetch", "predictive-gdsf-prefetch", "refresh-ahead", "warmer"]
)
def test_what_is_not_cacheable_is_never_stored_or_fetched_ahead(policy):
    trace = replace(trace_of([0, 1] * 200, [10, 10]), logged_lifetimes=np.array([np.inf, 0]))
    hits, score = replayed(policy, ROOM, trace, predictions_for(trace, [{1: 0.9}, {}] * 200), tuned=(2, 1))
    assert (hits, score.origin_requests) == ([False, False] + [True, False] * 199, 201)


def runs_of(log, policies=None, **options):
    runs = simulate(log, policies, "1000GB", **options).runs
    return {run["policy"]: run for run in runs.to_dicts()}


def test_the_baselines_are_tuned_on_the_training_part_alone():
    past = [request for request in tours(400) if request[0] < 6000]
    options = {"keep_bots": True, "train": len(past), "origin": Origin(lifetime="2m")}
    one, other = (
        runs_of(log_of([*past, *tours(100, first=400, pages=pages)]), **options) for pages in (40, 4000)
    )
    for policy in ("refresh-ahead", "stale-while-revalidate"):
        assert one[policy]["tuning"] == other[policy]["tuning"] != ""
        assert one[policy]["misses"] < one["gdsf"]["misses"]


def test_refresh_ahead_is_tuned_to_the_budget():
    def extra(share):
        options = {
            "keep_bots": True,
            "origin": Origin(lifetime="2m"),
            "settings": PolicySettings(max_extra=share),
        }
        runs = runs_of(log_of(tours(1500)), ["gdsf", "refresh-ahead"], **options)
        return runs["refresh-ahead"]["origin_requests"] / runs["gdsf"]["origin_requests"] - 1

    assert (extra(0.1), extra(0.4)) == pytest.approx((0.1, 0.4), abs=0.05)


def test_a_seldom_requested_copy_is_refreshed_without_a_margin():
    """The margin of a second would take a fifth of each copy's life."""

    def refreshes(rate):
        trace = steady([100 * rate], seconds=5000)
        predictions = predictions_for(trace, [{}] * len(trace.entry))
        return replayed("forefetch", ROOM, trace, predictions, Origin(lifetime=5), max_extra=1)[1].refreshes

    assert refreshes(0.4) == pytest.approx(5000 / 4.9, rel=0.05)
    assert refreshes(4) == pytest.approx(5000 / 3.9, rel=0.03)


def test_forefetch_beats_refresh_ahead_on_the_nasa_log_within_its_budget():
    log = public_file("logs/nasa-1995-08.log.gz")
    runs = runs_of(log, ["gdsf", "refresh-ahead", "forefetch"], origin=Origin(lifetime="10m"))
    assert runs["forefetch"]["misses"] <= 0.38 * runs["gdsf"]["misses"] < runs["refresh-ahead"]["misses"]
    assert runs["forefetch"]["origin_requests"] <= 1.3 * runs["gdsf"]["origin_requests"]
