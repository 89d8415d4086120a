import numpy as np
import pytest

from forefetch.habit_rules.settings import HabitSettings
from forefetch.habit_rules.trends import site_trends, support_curves
from forefetch.traffic.prepare import prepare
from tests.habit_rules.histories import brute_force, log_of

PASSERS_BY = [[(0, {"/mail", "/news", "/olympics"})]] * 2


def traffic_of(population):
    return prepare(log_of(population), keep_bots=True)


@pytest.mark.parametrize("options", [{}, {"decay": 1}, {"age_idle": True}])
def test_curves_are_the_supports_after_each_transaction(options):
    settings = HabitSettings(min_support=1e-9, min_windows=1, **options)
    history = [(n * n // 4 + n, {"/mail", "/news" if n < 12 else "/olympics"}) for n in range(20)]
    curves = support_curves(traffic_of([history, *PASSERS_BY]), settings)
    assert curves.height == 3 * 20
    for _, url, transaction, plain, support, _ in curves.rows():
        expected = brute_force(history[:transaction], settings, 1).get(frozenset([url]), (0, 0))
        assert (support, plain) == pytest.approx(expected[:2], abs=1e-8)


def test_curves_are_thinned_and_name_nobody():
    history = [(n, {"/mail", "/users/someone"}) for n in range(500)]
    curves = support_curves(traffic_of([history, *PASSERS_BY]), points=50)
    assert curves["visitor", "url", "threshold"].unique().rows() == [("Visitor 1", "/mail", 0.2)]
    assert (curves.height, curves["transaction"][0], curves["transaction"][-1]) == (50, 1, 500)


def test_trends_show_real_changes_and_not_noise():
    noise = np.random.default_rng(3).integers(0, 10, 1000)
    population = [[(n, {"/", f"/{noise[n]}", "/old" if n < 800 else "/new"})] for n in range(1000)]
    trends = site_trends(traffic_of(population))
    assert trends["url", "trend", "visitors"].rows() == [("/new", "trending", 200), ("/old", "fading", 800)]
    assert trends["plain_support"].to_list() == pytest.approx([0.2, 0.8])


def test_traffic_without_pages_gives_empty_frames():
    traffic = traffic_of([[(0, {"/logo.png"})]])
    assert site_trends(traffic).is_empty()
    assert support_curves(traffic).is_empty()
