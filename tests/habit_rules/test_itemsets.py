from collections import Counter

import numpy as np
import pytest
from efficient_apriori import apriori
from hypothesis import given
from hypothesis import strategies as st

from forefetch.errors import ForefetchError
from forefetch.habit_rules import itemsets
from forefetch.habit_rules.itemsets import mine, rules_of
from forefetch.habit_rules.settings import DEFAULTS, HabitSettings
from forefetch.habit_rules.windows import cut_windows, windows_of
from forefetch.traffic.prepare import prepare
from tests.habit_rules.histories import (
    any_settings,
    assert_same_sets,
    brute_force,
    consecutive,
    histories,
    populations,
    windows_from,
)
from tests.support import public_file


@given(populations, any_settings(), st.integers(1, 7))
def test_every_visitor_gets_the_sets_that_brute_force_finds(population, settings, max_size):
    found = mine(windows_from(population), settings, max_size).frame()
    for visitor, history in enumerate(population):
        assert_same_sets(found.filter(owner=visitor), brute_force(history, settings, max_size))


@given(populations, any_settings())
def test_pooled_transactions_take_the_weight_of_their_clock_window(population, settings):
    found = mine(windows_from(population).pooled(), settings).frame()
    assert_same_sets(
        found, brute_force([window for history in population for window in history], settings, 3)
    )


@given(populations, any_settings())
def test_maximal_sets_have_no_superset_with_their_label(population, settings):
    found = mine(windows_from(population), settings, None).frame()
    for visitor, history in enumerate(population):
        every = brute_force(history, settings, 7)
        maximal = {
            key: row
            for key, row in every.items()
            if not any(key < other and row[2] == every[other][2] for other in every)
        }
        assert_same_sets(found.filter(owner=visitor), maximal)


@given(populations, any_settings(), st.sampled_from([0, 0.55, 1]))
def test_rules_have_weighted_confidence_and_lift(population, settings, least):
    rules = rules_of(mine(windows_from(population), settings, 4).frame(), least)
    expected = {}
    for visitor, history in enumerate(population):
        sets = brute_force(history, settings, 4)
        for key, (support, _, kind) in sets.items():
            for item in key if len(key) > 1 and kind in ("habit", "interest") else ():
                confidence = support / sets[key - {item}][0]
                if confidence >= least * (1 - 1e-12):
                    lift = confidence / sets[frozenset([item])][0]
                    expected[visitor, key - {item}, item] = pytest.approx([support, confidence, lift])
    assert rules.height == len(expected)
    assert {(owner, frozenset(x), y): rest for owner, x, y, *rest in rules.rows()} == expected


def assert_agrees_with_efficient_apriori(windows, support, size):
    baskets = [tuple(basket.tolist()) for basket in np.split(windows.item, windows.start[1:-1])]
    by_size, rules = apriori(baskets, min_support=support, min_confidence=0.55, max_length=size)
    found = mine(windows, HabitSettings(decay=1, min_support=support, min_windows=1), size).frame()
    assert {frozenset(items): count for items, count in found.select("items", "windows").rows()} == {
        frozenset(items): count for sets in by_size.values() for items, count in sets.items()
    }
    assert set(found["kind"]) <= {"habit", "once"}
    assert {(frozenset(x), y): [c, lift] for _, x, y, _, c, lift in rules_of(found, 0.55).rows()} == {
        (frozenset(rule.lhs), rule.rhs[0]): pytest.approx([rule.confidence, rule.lift])
        for rule in rules
        if len(rule.rhs) == 1 and rule.count_full > 1
    }


@given(histories(longest=30), st.sampled_from([0.1, 0.2, 0.3, 0.5]))
def test_decay_1_is_plain_apriori(history, support):
    assert_agrees_with_efficient_apriori(windows_from([history]), support, 4)


def test_decay_1_is_plain_apriori_on_nasa():
    traffic = prepare(public_file("logs/nasa-1995-08.log.gz"), keep_bots=True)
    assert_agrees_with_efficient_apriori(windows_of(traffic.requests, 300).pooled(), 0.005, 3)


@pytest.mark.parametrize("decay", [0.5, 0.9])
def test_100_000_windows_do_not_underflow(decay):
    always, abandoned, new = 0, 1, 2
    clock = np.repeat(np.arange(100_000), 2)
    item = np.where(np.arange(200_000) % 2, always, np.where(clock < 99_995, abandoned, new))
    found = mine(cut_windows(np.zeros_like(item), clock, item), HabitSettings(decay=decay)).frame()
    old = (decay**5, 0.99995, "habit" if decay**5 >= 0.2 else "faded")
    recent = (1 - decay**5, 0.00005, "interest")
    expected = {(always,): (1, 1, "habit"), (abandoned,): old, (new,): recent}
    expected |= {(always, abandoned): old, (always, new): recent}
    assert_same_sets(found, {frozenset(key): row for key, row in expected.items()})


def test_a_set_whose_weight_underflows_has_faded():
    history = [(0, {1}), (1, {1}), (10**7, {2})]
    found = mine(windows_from([history]), HabitSettings(age_idle=True)).frame()
    assert_same_sets(found, {frozenset([1]): (0, 2 / 3, "faded"), frozenset([2]): (1, 1 / 3, "once")})


@pytest.mark.parametrize("max_size", [3, 5000])
def test_a_window_of_5000_urls_limits_that_visitor_alone(max_size):
    ordinary = consecutive([{1, 2}] * 3)
    found = mine(windows_from([consecutive([{0}, {0}, range(5000)]), ordinary]), DEFAULTS, max_size)
    assert found.limited == {0: 1}
    assert Counter(found.frame().filter(owner=0)["kind"]) == {"once": 4999, "habit": 1}
    assert_same_sets(found.frame().filter(owner=1), brute_force(ordinary, DEFAULTS, 3))


def test_a_window_of_5000_urls_is_one_maximal_set():
    found = mine(windows_from([consecutive([{0}, {0}, range(5000)])]), DEFAULTS, None)
    assert found.frame().select("kind", "size").sort("size").rows() == [("habit", 1), ("once", 5000)]
    assert not found.limited


@given(histories(), any_settings(), st.integers(1, 80))
def test_past_the_limit_all_sizes_that_fit_are_complete(history, settings, limit):
    found = mine(windows_from([history]), settings, 7, limit)
    every = brute_force(history, settings, 7)
    fitting = [size for size in range(1, 8) if sum(len(key) <= size for key in every) <= limit]
    expected = {key: row for key, row in every.items() if len(key) <= max(fitting, default=1)}
    assert_same_sets(found.frame(), expected)
    assert bool(found.limited) == (expected != every)


def test_the_search_for_maximal_sets_is_limited_too():
    all_but_one = consecutive(set(range(40)) - {left_out} for left_out in range(40))
    found = mine(windows_from([all_but_one, consecutive([{1}] * 3)]), HabitSettings(decay=1), None, 1000)
    assert found.limited == {0: 0}
    assert found.frame().select("owner", "items").rows() == [(1, [1])]


def test_too_many_sets_in_all_are_refused(monkeypatch):
    monkeypatch.setattr(itemsets, "MAX_TOTAL_SETS", 1000)
    with pytest.raises(ForefetchError, match="More than 1,000 sets"):
        mine(windows_from([consecutive([range(10)] * 3)] * 50), DEFAULTS)


@pytest.mark.parametrize("max_size", [11, None])
def test_a_search_that_outgrows_its_first_room_loses_nothing(max_size):
    random = np.random.default_rng(4)
    history = consecutive(np.flatnonzero(random.random(11) < 0.8).tolist() for _ in range(200))
    settings = HabitSettings(decay=1, min_support=0.1)
    population = [consecutive([{1}] * 3), history]
    expected = brute_force(history, settings, 11)
    if max_size is None:
        extended = {key - {item} for key in expected for item in key}
        expected = {key: row for key, row in expected.items() if key not in extended}
    found = mine(windows_from(population), settings, max_size).frame()
    assert found.filter(owner=0)["items"].to_list() == [[1]]
    assert_same_sets(found.filter(owner=1), expected)
