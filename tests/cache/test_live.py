"""The live cache: the same decisions as the replay, and sound under any order of calls."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forefetch.cache import live
from forefetch.cache.external import ExternalCache
from forefetch.cache.live import LiveCache
from forefetch.cache.policies.registry import POLICIES
from forefetch.cache.settings import Origin, PolicySettings
from forefetch.errors import UsageError
from tests.cache.traces import (
    events_for,
    forecast_of,
    predictions_for,
    random_rows,
    random_trace,
    replayed,
    trace_of,
)

BOUNDED = [name for name, policy in POLICIES.items() if policy.bounded]


class Contents:
    """The caller's side: the contents, kept as the cache says."""

    def __init__(self, cache):
        self.cache, self.sizes = cache, {}

    def drop(self, keys):
        for key in keys:
            self.sizes.pop(key, None)

    def request(self, key, size):
        self.drop(advise(self.cache, 0, {}, requests=0).evicted)
        if key in self.sizes:
            self.cache.hit(key)
            return True
        self.put(key, size)
        return False

    def put(self, key, size, ahead=False):
        self.sizes[key] = size
        self.drop(self.cache.insert(key, size, ahead=ahead))


def hits(cache, keys, now):
    for key in keys:
        cache.hit(key)
    cache._flush_hits(now)


def stored_bytes(cache):
    return cache._runner.cache.totals["bytes"]


def advise(cache, item, guesses, time=0, slot=0, requests=1):
    events = events_for(trace_of([item], [], [time]), [slot])
    forecast = forecast_of([guesses])
    return cache.advise(events.rows(slice(requests)), type(forecast)(*(part[:requests] for part in forecast)))


@pytest.mark.parametrize("policy", [name for name in POLICIES if name != "habits-prefetch"])
def test_it_decides_as_the_replay_does(policy, monkeypatch):
    monkeypatch.setattr(live, "OPENING_PREFETCHES", 0)
    monkeypatch.setattr(live, "OPENING_BYTES", 0)
    trace = random_trace(7, length=700)
    rows, slots = random_rows(7, trace)
    cache = LiveCache(policy, 500)
    contents, sizes, hits = Contents(cache), trace.sizes.tolist(), []
    for item, size in enumerate(sizes):
        cache.link(item, f"/{item}", size, safe=True)
    for row, item in enumerate(trace.entry.tolist()):
        hits.append(contents.request(f"/{item}", sizes[item]))
        plan = advise(cache, item, rows[row], row, slots[row])
        contents.drop(plan.evicted)
        for key in plan.prefetch:
            contents.put(key, sizes[int(key[1:])], ahead=True)
    expected, score = replayed(policy, 500, trace, predictions_for(trace, rows, slots))
    assert hits == expected
    assert cache.stats().used == score.prefetches_used


@pytest.mark.parametrize("policy", BOUNDED)
@settings(max_examples=8)
@given(seed=st.integers(0, 10**6))
def test_it_stays_in_step_with_its_caller_through_any_calls(policy, seed):
    chance, cache = random.Random(seed), LiveCache(policy, 400, max_history=5)
    contents = Contents(cache)
    for step in range(800):
        key, size = int(chance.expovariate(1 / 15)), chance.choice([1, 9, 30, 39, 150, 401])
        call = chance.random()
        if call < 0.5:
            cache.hit(key)
        elif call < 0.7:
            contents.put(key, size)
        elif call < 0.75:
            contents.put(key, size, ahead=True)
        elif call < 0.8:
            cache.remove(key)
            contents.drop([key])
        elif call < 0.86:
            cache.link(chance.randrange(12), key, size, safe=True)
        elif call < 0.865:
            plan = cache.tick(1e9 + step)
            contents.drop(plan.evicted)
            for wanted in plan.prefetch + plan.refresh:
                chance.choice([cache.cancel, cache.fail])(wanted)
        elif call < 0.87:
            cache.unlink_all()
        else:
            guesses = dict.fromkeys(chance.sample(range(14), 3), 0.9)
            plan = advise(cache, chance.randrange(14), guesses, step, chance.randrange(30))
            contents.drop(plan.evicted)
            for wanted in plan.prefetch:
                if wanted in cache:
                    contents.put(wanted, size, ahead=True)
            assert all(key in cache for key in contents.sizes)
            assert (len(cache._stored), stored_bytes(cache)) == (
                len(contents.sizes),
                sum(contents.sizes.values()),
            )
            assert stored_bytes(cache) <= 400


def test_memory_is_bounded_under_endless_new_keys():
    cache = LiveCache("forefetch", 1000, max_history=50)
    for key in range(5000):
        cache.insert(key, 10)
    assert len(cache._ledger.keys) <= 100 + 52


def test_a_reused_id_inherits_no_popularity():
    cache = LiveCache("forefetch", 10, max_history=0)
    for key in ["once popular"] * 50 + ["kept"] * 5:
        cache.insert(key, 10)
        if key == "once popular":
            cache.remove(key)
    assert cache.insert("new", 10) == ["new"]


def test_a_reused_id_has_never_been_requested():
    cache = LiveCache("forefetch", 10, max_history=0)
    cache.insert("gone", 10)
    cache.remove("gone")
    cache.link(0, "made up", 5, safe=True)
    assert (cache._ledger.keys, cache._runner.cache.entries["tick"][0]) == (["made up"], 0)


def test_an_entry_that_grows_keeps_its_standing_and_pushes_others_out():
    cache = LiveCache("gdsf", 100)
    cache.insert("often", 40)
    cache.insert("once", 40)
    cache.hit("often")
    assert cache.insert("often", 70, ahead=True) == ["once"]
    assert cache.insert("often", 101, ahead=True) == ["often"]


def test_prefetches_are_counted_used_late_and_wasted():
    cache = LiveCache("predictive-gdsf-prefetch", 1000)
    for item, key in enumerate(["used", "late", "failed"]):
        cache.link(item, key, 20, safe=True)
    assert advise(cache, 9, {0: 1, 1: 1, 2: 1}).prefetch == ["used", "late", "failed"]
    cache.insert("used", 20, ahead=True)
    cache.hit("used")
    cache.hit("late")
    cache.insert("late", 20, ahead=True)
    cache.remove("failed")
    stats = cache.stats()
    assert (stats.prefetches, stats.used, stats.late, stats.wasted, stats.wasted_bytes) == (3, 1, 1, 1, 20)


def test_only_linked_safe_keys_of_known_size_are_prefetched():
    cache = LiveCache("predictive-gdsf-prefetch", 1000)
    cache.link(2, "released", 20, safe=True)
    cache.unlink_all()
    cache.link(0, "unsafe", 20, safe=False)
    cache.link(1, "no size", safe=True)
    assert advise(cache, 9, {0: 1, 1: 1, 2: 1}).prefetch == []
    assert advise(cache, 9, {3: 1, 500: 1}).prefetch == []


@pytest.mark.parametrize(("limit", "expected"), [(0.3, ["page"]), (0, [])])
def test_a_fresh_cache_can_prefetch_at_once_unless_forbidden(limit, expected):
    cache = LiveCache("forefetch", 10**6, PolicySettings(max_prefetches=limit))
    cache.insert("first", 100)
    cache.link(0, "page", 20_000, safe=True)
    assert advise(cache, 9, {0: 0.4}).prefetch == expected


def test_a_stale_entry_is_refreshed_ahead():
    cache = LiveCache("predictive-gdsf-prefetch", 1000)
    cache.insert("page", 20, expires=1e9 + 60)
    cache.link(0, "page", safe=True)
    assert advise(cache, 9, {0: 1}, time=59).prefetch == []
    assert advise(cache, 9, {0: 1}, time=61).prefetch == ["page"]


@pytest.mark.parametrize(("policy", "capacity"), [("mru", 10), ("lru", 0)])
def test_a_wrong_call_is_refused(policy, capacity):
    with pytest.raises(UsageError):
        LiveCache(policy, capacity)


def roomy(policy):
    return ExternalCache() if policy == "warmer" else LiveCache(policy, 10**6)


def busy_cache(policy="forefetch", **arrival):
    """A cache whose one page was fetched at 1000 for 60 s, and has been requested every second until 1050."""
    cache = roomy(policy)
    cache.insert("page", 2000, expires=1060, now=1000, **arrival)
    cache.link(0, "page", safe=True)
    for second in range(1001, 1051):
        hits(cache, ["page", "unknown"] * 10, second)
    return cache


def test_a_busy_copy_is_refreshed_once_just_before_it_expires():
    cache = busy_cache()
    assert [cache.tick(now).refresh for now in (1058, 1059, 1059.5)] == [[], ["page"], []]
    cache.insert("page", 2000, expires=1119.5, now=1059.5, ahead=True)
    hits(cache, ["page"], 1061)
    assert [cache.tick(now).refresh for now in (1118, 1119)] == [[], ["page"]]
    assert (cache.stats().refreshes, cache.stats().used) == (2, 1)


def test_a_copy_that_is_not_known_to_be_safe_is_not_refreshed():
    cache = busy_cache()
    cache.unlink_all()
    assert cache.tick(1059).refresh == []


@pytest.mark.parametrize(("ending", "spent"), [("cancel", 0), ("fail", 1)])
def test_a_refresh_that_brings_nothing_leaves_the_old_copy_and_is_not_repeated(ending, spent):
    cache = busy_cache()
    cache.tick(1059)
    for _ in range(2):
        getattr(cache, ending)("page")
    stats = cache.stats()
    assert ("page" in cache, stats.prefetches, stats.wasted) == (True, spent, spent)
    assert cache.tick(1200).refresh == []


@pytest.mark.parametrize(("ending", "fetched"), [("cancel", 50), ("fail", live.OPENING_PREFETCHES)])
def test_failed_guesses_use_up_the_budget_and_cancelled_ones_do_not(ending, fetched):
    cache, planned = LiveCache("forefetch", 10**6), []
    for item in range(50):
        cache.link(item, item, 100, safe=True)
        for key in advise(cache, 99, {item: 1}).prefetch:
            planned.append(key)
            getattr(cache, ending)(key)
    assert fetched / 3 < len(planned) <= fetched
    assert stored_bytes(cache) == 0


@pytest.mark.parametrize(("validator", "unchanged", "wasted"), [(1, 1, 0), (1, 0, 2000), (0, 0, 2000)])
def test_a_conditional_refresh_costs_bytes_only_if_the_body_has_changed(validator, unchanged, wasted):
    cache = busy_cache(validator=validator)
    cache.tick(1059)
    cache.insert("page", 2000, expires=1119, validator=validator, unchanged=unchanged, ahead=True)
    cache.remove("page")
    assert cache.stats().wasted_bytes == wasted


def test_the_warmer_refreshes_a_copy_only_once_it_has_expired():
    cache = busy_cache("warmer")
    assert [cache.tick(now).refresh for now in (1059.9, 1060)] == [[], ["page"]]
    cache.found("page", expires=1061)  # the cache still had it
    assert [cache.tick(now).refresh for now in (1060.9, 1061)] == [[], ["page"]]
    assert cache.stats().refreshes == 1


def test_the_warmer_follows_a_bounded_number_of_copies_and_no_uncacheable_ones():
    cache = ExternalCache(max_history=50)
    for key in range(3000):
        cache.observe(key, 10, 60 * (key % 3), 1000 + key, hit=[None, True, False][key // 3 % 3])
    assert (len(cache._stored), 2999 in cache, 2997 in cache) == (50, True, False)
    assert len(cache._ledger.keys) <= 103


@pytest.mark.parametrize("policy", ["forefetch", "warmer"])
def test_it_refreshes_as_much_as_the_replay_foretells(policy, monkeypatch):
    monkeypatch.setattr(live, "OPENING_PREFETCHES", 0)
    monkeypatch.setattr(live, "OPENING_BYTES", 0)
    trace = random_trace(5, length=4000)
    rows, slots = random_rows(5, trace)
    cache, sizes = roomy(policy), trace.sizes.tolist()
    expires, misses, fetches = {}, 0, 0

    def carry_out(plan, now):
        for key in plan.prefetch + plan.refresh:
            expires[key] = now + 50
            cache.insert(key, sizes[key], 0.1, now + 50, now=now, ahead=True)
        return len(plan.prefetch + plan.refresh)

    for item, size in enumerate(sizes):
        cache.link(item, item, size, safe=True, lifetime=50)
    for row, (key, now) in enumerate(zip(trace.entry.tolist(), trace.time.tolist(), strict=True)):
        fetches += carry_out(cache.tick(now - 0.5), now - 0.5)
        if not (hit := now < expires.get(key, 0)):
            expires[key], misses = now + 50, misses + 1
        if policy == "warmer":
            cache.observe(key, sizes[key], 50, now, hit)
        elif hit:
            hits(cache, [key], now)
        else:
            cache.insert(key, sizes[key], expires=now + 50, now=now)
        fetches += carry_out(advise(cache, key, rows[row], row, slots[row]), now)
    _, score = replayed(policy, 10**6, trace, predictions_for(trace, rows, slots), Origin(lifetime=50))
    assert score.refreshes > 100
    assert (misses, misses + fetches) == pytest.approx((score.misses, score.origin_requests), rel=0.06)
