import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import forefetch
from forefetch.habit_rules.tuning import NextWindows
from tests.habit_rules.histories import (
    any_settings,
    brute_force,
    consecutive,
    log_of,
    populations,
    windows_from,
)


@given(populations, any_settings(), st.none() | st.integers(0, 20))
def test_scores_are_those_of_mining_before_every_window(population, settings, after):
    right = guessed = requested = scored = 0
    for history in population:
        for earlier, (clock, basket) in enumerate(history):
            if earlier >= settings.min_windows and (after is None or clock > after):
                sets = brute_force(history[:earlier], settings, 2)
                guess = set().union(*(key for key, row in sets.items() if row[2] in ("habit", "interest")))
                right, guessed = right + len(guess & basket), guessed + len(guess)
                requested, scored = requested + len(basket), scored + 1
    upcoming = NextWindows(windows_from(population), settings, after)
    score = upcoming.score(settings.decay, [0.01, settings.min_support]).row(1)
    expected = (right / max(guessed, 1), right / max(requested, 1), 2 * right / max(guessed + requested, 1))
    assert score[2:] == pytest.approx((scored, *expected))


def drifting(visitors=5):
    """Each visitor moves on to a new pair of pages every 20 windows."""
    return [consecutive({n // 20 * 2, n // 20 * 2 + 1} for n in range(200)) for _ in range(visitors)]


def test_tuning_finds_that_weights_pay_where_interests_change():
    listing = forefetch.habits(log_of(drifting()), tune=True, keep_bots=True)
    tuned, plain = listing.tuning.held_out.rows(named=True)
    assert listing.settings.decay == tuned["decay"] < plain["decay"] == 1
    assert tuned["f1"] > plain["f1"] + 0.3
    assert tuned["windows"] == plain["windows"] > 0


def test_the_test_part_has_no_say_in_the_choice():
    random = np.random.default_rng(2)
    noise = [(clock, set(random.choice(50, 2, replace=False).tolist())) for clock in range(160, 200)]
    logs = (log_of(drifting()), log_of([history[:160] + noise for history in drifting()]))
    first, second = (forefetch.habits(log, tune=True, keep_bots=True).tuning for log in logs)
    assert first.settings == second.settings
    assert_frame_equal(first.trials, second.trials)
    assert second.held_out["f1"][0] < first.held_out["f1"][0]


def test_given_settings_are_not_tuned():
    listing = forefetch.habits(log_of(drifting()), tune=True, window="15m", decay=0.85, keep_bots=True)
    assert (listing.settings.window, listing.settings.decay) == (900, 0.85)
    assert listing.tuning.held_out["decay"].to_list() == [0.85, 1]


def test_a_log_without_returning_visitors_cannot_be_tuned():
    with pytest.raises(forefetch.ForefetchError, match="Cannot tune"):
        forefetch.habits(log_of([[(n, {1})] for n in range(20)]), tune=True, keep_bots=True)
