"""Made-up URLs in the replay."""

import numpy as np
import polars as pl
import pytest

import forefetch
from forefetch.cache.settings import Origin, PolicySettings
from forefetch.cache.simulator.sweep import Run, Sweep, specs_of
from forefetch.predict.training_data import TrainingPart
from forefetch.traffic.prepare import prepare
from forefetch.traffic.split import split
from tests.articles import log_of, readings

TRAINING = readings(200)


def replay(later, training=TRAINING, change=lambda log: log, **options):
    log = change(log_of(training + later))
    runs = forefetch.simulate(
        log, "forefetch", "1GB", train=sum(map(len, training)), keep_bots=True, **options
    )
    return runs.runs.row(0, named=True)


def test_first_requests_become_hits_at_no_cost():
    run = replay(readings(100, 500_000))
    assert run["prefetches_used"] >= 95
    assert (run["misses"], run["origin_requests"]) == (200 - run["prefetches_used"], 200)


def test_a_guess_that_the_log_never_shows_costs_an_origin_request_until_its_case_switches_off():
    run = replay(readings(500, 500_000, ("/article/{}",)))
    assert 3 <= run["prefetches_wasted"] < 30
    assert run["origin_requests"] == 500 + run["prefetches_wasted"]
    assert run["wasted_bytes"] == 100 * run["prefetches_wasted"]


@pytest.mark.parametrize("second", ["/article/{}/delete", "/admin/article/{}", "/jobs/{}/run"])
def test_an_unsafe_route_is_never_fetched(second):
    training, later = (readings(200, first, ("/article/{}", second)) for first in (100_000, 500_000))
    assert replay(later, training)["prefetches_used"] == 0


def test_a_route_that_strangers_are_refused_is_never_fetched():
    def refuse_most(log):
        figures = log.filter(pl.col("url").str.ends_with("/figures"))
        refused = (figures.with_columns(client=pl.lit(f"198.51.100.{n}"), status=403) for n in range(3))
        return pl.concat([log, *refused], how="vertical_relaxed").sort("time", maintain_order=True)

    assert replay(readings(100, 500_000), change=refuse_most)["prefetches_used"] == 0


@pytest.mark.parametrize("safety", [{"known_urls_only": True}, {"deny": "/figures"}, {"max_size": 50}])
def test_the_operator_s_rules_hold(safety):
    run = replay(readings(100, 500_000), safety=forefetch.SafetyRules(**safety))
    assert (run["misses"], run["origin_requests"]) == (200, 200)


@pytest.mark.parametrize("capacity", [10**9, 3000])
def test_the_past_depends_neither_on_which_guesses_exist_nor_on_their_sizes(capacity):
    unfinished = readings(50, 700_000, ("/article/{}",))
    past = [visit for pair in zip(readings(50, 500_000), unfinished, strict=True) for visit in pair]
    figures = [[f"{visit[0]}/figures"] for visit in unfinished]

    def history(future, size):
        late = {visit[0] for visit in figures}
        log = log_of(TRAINING + past + future, size=lambda url: size if url in late else 100)
        parts = split(prepare(log, keep_bots=True), 400)
        sweep = Sweep(parts, TrainingPart(parts.train), PolicySettings(), Origin(), None)
        (spec,) = specs_of("forefetch", None)
        feed, run, rows = sweep.feed(spec), sweep.warmed(Run(spec, capacity)), slice(400, 550)
        predictions = feed.predictions(rows, *feed.forecast(rows))
        outcomes, cache = run.test(rows, predictions).outcome, run._runner.cache
        guesses = predictions.guesses[predictions.guesses["size"] > 0]
        totals = {name: int(cache.stats[name]) for name in ("prefetches", "prefetched_bytes", "wasted")}
        chances = np.round(guesses["soon"], 4).tolist()
        return (
            totals,
            int(cache.totals["bytes"]),
            outcomes.tolist(),
            guesses[["size", "safe"]].tolist(),
            chances,
        )

    never = history([["/about"]], 100)
    assert never[0]["prefetches"] > 20
    assert never == history(figures, 1) == history(figures, 5_000_000)


def test_nothing_is_built_from_a_request_that_failed():
    def fail_the_new_ones(log):
        failed = pl.col("url").str.contains(r"^/article/5\d+$")
        return log.with_columns(
            status=pl.when(failed).then(404).otherwise("status").cast(log.schema["status"])
        )

    run = replay(readings(100, 500_000), change=fail_the_new_ones)
    assert (run["misses"], run["origin_requests"]) == (100, 100)
