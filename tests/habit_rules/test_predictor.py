import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from forefetch.habit_rules.counts import FORGET_WINDOWS, HORIZON, MAX_URLS, SCHEMA, HabitCounts
from forefetch.habit_rules.itemsets import mine
from forefetch.habit_rules.predictor import HabitsPredictor
from forefetch.habit_rules.settings import DEFAULTS
from forefetch.habit_rules.windows import clock_of, cut_windows
from forefetch.mining.events import FALLBACK, NEW_VISITOR
from tests.habit_rules.histories import (
    any_settings,
    assert_same_sets,
    brute_force,
    consecutive,
    events_from,
    populations,
    requests_of,
    windows_from,
)

URL_KEYS = np.arange(100, 110, dtype=np.uint64)
ROUTINE = consecutive([{1, 2}] * 4)


def guesses(forecast, row=-1):
    return {
        item: soon for item, soon in zip(forecast.item[row], forecast.soon[row], strict=True) if item >= 0
    }


def remembered_sets(predictor, slot, settings=DEFAULTS, max_size=3):
    """What the batch miner finds in the windows that the predictor holds for one visitor."""
    memory, held = predictor._memory, []
    if slot < len(memory.visitors):
        visitor = memory.visitors[slot]
        for bits, item in memory.entries[visitor["first"] :][: visitor["length"]].tolist():
            held += [(-age, item) for age in range(HORIZON) if bits >> age & 1]
    clock, item = np.array(sorted(held), np.int64).reshape(-1, 2).T
    return mine(cut_windows(np.full(len(item), slot), clock, item), settings, max_size).frame().drop("owner")


def having_seen(population):
    predictor = HabitsPredictor()
    predictor.observe(events_from(requests_of(population)), 0)
    return predictor


def stored(history, person):
    events = events_from(requests_of([history]), person=person)
    rows = [events.person, clock_of(events.time, DEFAULTS.window), URL_KEYS[events.item]]
    return HabitCounts(pl.DataFrame(rows, SCHEMA, orient="col").unique().sort(pl.all()), "key")


@given(populations, any_settings(age_idle=False), st.integers(1, 20))
def test_online_sets_agree_with_the_batch_in_batches_of_any_size(population, settings, size):
    predictor, rows = HabitsPredictor(settings=settings), requests_of(population)
    for begin in range(0, len(rows), size):
        predictor.observe(events_from(rows[begin : begin + size]), 0)
    for slot, history in enumerate(population):
        assert_same_sets(remembered_sets(predictor, slot, settings), brute_force(history, settings, 3))


@given(populations, any_settings(age_idle=False))
def test_guesses_are_the_unrequested_habits_and_interests_of_earlier_windows(population, settings):
    rows = requests_of(population)
    forecast = HabitsPredictor(settings=settings).observe(events_from(rows), 8)
    for row, (clock, visitor, item) in list(enumerate(rows))[-12:]:
        sets = brute_force([window for window in population[visitor] if window[0] < clock], settings, 2)
        support = {key: found[0] for key, found in sets.items() if found[2] in ("habit", "interest")}
        requested = {other for *window, other in rows[: row + 1] if window == [clock, visitor]}
        expected = {
            guess: support[key | {item}] / support[frozenset([item])] if key | {item} in support else share
            for key, share in support.items()
            for guess in (key - requested if len(key) == 1 else ())
        }
        assert guesses(forecast, row) == pytest.approx(expected, rel=1e-5)
    assert (np.diff(forecast.next) <= 0).all()
    assert (forecast.next.sum(axis=1) <= 1 + 1e-6).all()
    assert ((forecast.basis != FALLBACK) == (forecast.item >= 0)).all()


def test_a_long_history_agrees_exactly_within_the_horizon_and_closely_beyond():
    random = np.random.default_rng(1)
    history = consecutive(random.choice(5, 3) + clock // 40 for clock in range(1000))
    online = remembered_sets(having_seen([history]), 0)
    assert_same_sets(online, brute_force(history[-HORIZON:], DEFAULTS, 3))
    batch = mine(windows_from([history]), DEFAULTS).frame()
    ours, exact = (
        {
            frozenset(items): share
            for items, share, kind in frame["items", "support", "kind"].rows()
            if kind != "faded"
        }
        for frame in (online, batch)
    )
    assert len(exact) > 5
    assert ours == pytest.approx(exact, abs=DEFAULTS.decay**HORIZON)


def test_a_narrow_forecast_keeps_the_best():
    history = consecutive([{1, 2, 3}, {1, 2, 3}, {2, 3}, {2}])
    assert having_seen([history]).observe(events_from([(9, 0, 7)]), 2).item.tolist() == [[2, 3]]


def test_a_flood_of_urls_stays_bounded_and_leaves_the_habits():
    predictor = having_seen([[*ROUTINE, (4, range(3, 5000))]])
    assert remembered_sets(predictor, 0, max_size=1).height <= MAX_URLS
    assert set(guesses(predictor.observe(events_from([(5, 0, 9)]), 4))) == {1, 2}


def test_memory_is_reused_as_visitors_come_and_go():
    predictor = HabitsPredictor()
    predictor.observe(events_from([(n, 0, n % 999) for n in range(20_000)], start=NEW_VISITOR), 1)
    predictor.observe(events_from([(n, 1, n % 999) for n in range(20_000)]), 1)
    assert predictor._memory.used[0] < MAX_URLS


def test_a_new_visitor_inherits_nothing_from_the_slot():
    assert not guesses(having_seen([ROUTINE]).observe(events_from([(9, 0, 1)], start=NEW_VISITOR), 4))


@given(populations)
def test_recalling_stored_habits_is_like_having_seen_them(population):
    counts = HabitCounts.merge([stored(history, 1 + n) for n, history in enumerate(population)])
    recalling, seeing = HabitsPredictor(counts, URL_KEYS), having_seen(population)
    for n in range(len(population)):
        recalled = recalling.observe(events_from([(99, 0, 1)], NEW_VISITOR, person=1 + n), 8)
        assert guesses(recalled) == pytest.approx(guesses(seeing.observe(events_from([(99, n, 1)]), 8)))


@pytest.mark.parametrize(
    ("person", "clock", "expected"),
    [(5, 9, {2}), (0, 9, set()), (6, 9, set()), (5, -9, set())],
)
def test_stored_habits_serve_only_their_person_and_only_afterwards(person, clock, expected):
    predictor = HabitsPredictor(stored(ROUTINE, 5), URL_KEYS)
    assert set(guesses(predictor.observe(events_from([(clock, 0, 1)], NEW_VISITOR, person), 4))) == expected


def test_a_visitor_is_forgotten_after_30_days():
    late = [(3 + FORGET_WINDOWS, 0, 1)]
    assert not guesses(having_seen([ROUTINE]).observe(events_from(late), 4))
    recalling = HabitsPredictor(stored(ROUTINE, 5), URL_KEYS)
    assert not guesses(recalling.observe(events_from(late, NEW_VISITOR, 5), 4))
