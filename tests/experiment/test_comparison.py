import numpy as np
import polars as pl
import pytest

from forefetch.experiment.comparison import compare


def views_of(seed, visitors, in_control, gain=0):
    """Skewed times, which are alike within a visitor."""
    random = np.random.default_rng(seed)
    visitor = np.repeat(np.arange(visitors), random.geometric(0.25, visitors))
    control = visitor < in_control
    ttfb = random.lognormal(6, 1, visitors)[visitor] * random.lognormal(0, 0.3, len(visitor))
    return pl.DataFrame(
        {"visitor": visitor, "control": control, "ttfb": ttfb + gain * control, "weight": 1.0}
    )


def test_with_no_effect_a_small_control_group_errs_as_seldom_on_each_side():
    runs = (compare(views_of(seed, 150, 15), "ttfb") for seed in range(600))
    mean, *quantiles = np.mean([[(one.high < 0, one.low > 0) for one in run] for run in runs], axis=0)
    assert mean == pytest.approx(0.025, abs=0.017)
    assert np.array(quantiles) == pytest.approx(0.022, abs=0.019)


@pytest.mark.parametrize("in_control", [600, 2400])
def test_many_visitors_are_dealt_in_bundles_and_keep_their_interval(in_control):
    views = views_of(1, 3000, in_control, gain=300)
    mean = compare(views, "ttfb")[0]
    residual = ((pl.col("ttfb") - pl.col("ttfb").mean()) / pl.len()).over("control")
    error = views.with_columns(residual).group_by("visitor").agg(pl.sum("ttfb"))["ttfb"].pow(2).sum() ** 0.5
    assert mean.low < -300 < mean.high < 0
    assert mean.high - mean.low == pytest.approx(2 * 1.96 * error, rel=0.15)


def test_an_interval_that_would_be_printed_from_zero_includes_it():
    views = views_of(1, 40, 20).with_columns(ttfb=100 + 0.4 * pl.col("control"))
    assert {(one.low, one.high) for one in compare(views, "ttfb")} == {(-1, 0)}
