import json
from functools import cache

import numpy as np
import polars as pl
import pytest

import forefetch
from forefetch.experiment import beacons
from forefetch.experiment.measuring import measurement_of
from tests.experiment.beacon_logs import beacon, experiment, frame, hit
from tests.sites import BROWSER, table, visits
from tests.support import run_cli

GAINING = experiment(1, 2000, gain=200, wasted=1)


def mean_of(result, name="lcp"):
    return result.metrics.filter(name=name, statistic="mean").row(0, named=True)


@pytest.fixture(scope="module")
def gaining():
    return forefetch.measure(frame(GAINING))


def test_a_known_gain_is_found_overall_and_by_route(gaining):
    mean = mean_of(gaining)  # three views in four are of products
    assert (gaining.verdict, gaining.groups_fit, gaining.notes) == ("faster", True, [])
    assert mean["low"] < -150 < mean["high"] < -100
    assert gaining.extra_requests == pytest.approx(1, abs=0.001)
    assert f"{-mean['difference']:.0f} ms sooner" in gaining.sentence
    assert "100% more page requests" in gaining.sentence
    routes = gaining.routes.filter(name="ttfb", statistic="median").select("route", "low", "high").rows()
    (product, *gained), (home, *unchanged) = routes
    assert (product, home) == ("/product/:id", "/")
    assert gained[0] < -200 < gained[1]
    assert unchanged[0] < 0 < unchanged[1]


def test_the_figures_are_those_of_the_whole_groups(gaining):
    values = frame(GAINING).select(
        pl.col("url").str.extract_groups(r"group=(\w+)&ttfb=(\d+)").struct.unnest()
    )
    for group in ("control", "rules"):
        times = values.filter(pl.col("1") == group)["2"].cast(float).to_numpy()
        plain = [times.mean(), *np.quantile(times, (0.5, 0.75))]
        assert gaining.metrics.filter(name="ttfb")[group].to_list() == pytest.approx(plain, rel=0.01)


def test_a_loss_is_named():
    assert forefetch.measure(frame(experiment(2, 1500, gain=-200))).verdict == "slower"


def test_too_early_says_how_much_more_is_needed():
    few, some = (forefetch.measure(frame(experiment(3, visitors, gain=40))) for visitors in (12, 200))
    assert (few.verdict, some.verdict) == ("too-early", "too-early")
    assert f"about {some.more_views:,} more page views, or " in some.sentence
    enough = 200 * (1 + some.more_views / (some.control.views + some.rules.views))
    later = mean_of(forefetch.measure(frame(experiment(3, round(enough), gain=40))))
    assert 25 < (later["high"] - later["low"]) / 2 < 50


def test_a_long_experiment_with_no_gain_ends():
    assert forefetch.measure(frame(experiment(4, 6000, share=0.5))).verdict == "no-difference"


def test_groups_that_do_not_fit_the_share_are_named():
    log = frame(experiment(5, 1000, share=0.1, true_share=0.2))
    assert "do not fit" in forefetch.measure(log).notes[0]
    assert forefetch.measure(log, control="20%").groups_fit


@pytest.mark.parametrize("count", [1, 30, 5000])
@pytest.mark.parametrize("disguise", ["none", "agents", "addresses"])
@pytest.mark.parametrize("value", [59_000, 10**9, -5, "nan", "x"])
def test_no_one_client_moves_the_result(gaining, count, disguise, value):
    forged = [
        beacon(f"2001:db8:1:2::{n * (disguise == 'addresses'):x}", n, "rules", value, value, agent=agent)
        for n in range(count)
        for agent in [f"{BROWSER} {n * (disguise == 'agents')}"]
    ]
    collector = beacons.BeaconCollector()
    collector.add(pl.concat([gaining_frame(), frame(forged)]))
    result = measurement_of(collector, by_route=False)
    assert mean_of(result)["difference"] == pytest.approx(mean_of(gaining)["difference"], abs=5)
    assert (result.verdict, result.groups_fit) == ("faster", True)


@cache
def gaining_frame():
    return frame(GAINING)


def test_bots_and_other_shares_are_left_out(gaining):
    others = [beacon(f"192.0.2.{n}", n, "control", 1, 1, agent="Googlebot/2.1") for n in range(200)]
    others += [beacon(f"203.0.113.{n}", n, "control", 1, 1, share=0.5) for n in range(200)]
    result = forefetch.measure(frame(GAINING + others))
    assert result.control.visitors == gaining.control.visitors
    assert result.notes == ["200 beacons came from an export with another control share, and were left out."]


def test_behind_a_balancer_and_without_lcp():
    rows = [row | {"client": "10.0.0.1", "forwarded_for": row["client"]} for row in GAINING]
    log = frame(rows).with_columns(pl.col("url").str.replace(r"&lcp=\d+", ""))
    result = forefetch.measure(log)
    assert (result.control.visitors + result.rules.visitors, set(result.metrics["name"])) == (2000, {"ttfb"})
    assert result.sentence.startswith("The first byte comes")


def test_a_large_log_is_sampled_by_whole_addresses(gaining, monkeypatch):
    monkeypatch.setattr(beacons, "MOST_ROWS", 6000)
    collector = beacons.BeaconCollector()
    for batch in gaining_frame().iter_slices(2000):
        collector.add(batch)
    result = measurement_of(collector, by_route=False)
    assert collector.views().height <= 6000
    assert (result.verdict, result.extra_requests) == ("faster", pytest.approx(1, abs=0.01))
    assert result.rules.views == pytest.approx(gaining.rules.views, rel=0.15)


@pytest.mark.parametrize("referrer", [None, "referrer"])
def test_beacons_change_nothing_that_is_learned(referrer):
    rows = table(visits())
    timed = rows.with_columns(url=pl.lit(beacon("", 0, "rules", 5)["url"]), referrer=referrer).cast(
        rows.schema
    )
    both = forefetch.train(pl.concat([rows, timed]).sort("time", maintain_order=True))
    assert both.facts.frame.sort("url").equals(forefetch.train(rows).facts.frame.sort("url"))


def test_analyze_shows_the_result_of_an_experiment_in_its_log(tmp_path):
    without = forefetch.analyze(table(visits()), tmp_path / "without")
    log = pl.concat([table(visits()), gaining_frame()], how="diagonal_relaxed")
    measured = forefetch.analyze(log, tmp_path / "with").to_dict()["measured"]
    assert without.to_dict()["measured"] is None
    assert (measured["verdict"], measured["metrics"]) == ("faster", forefetch.measure(log).metrics.to_dicts())


def test_the_command(tmp_path):
    hostile = [beacon(f"192.0.2.{n}", n, ("rules", "control")[n % 2], 9, 9, "/\x1b[2J") for n in range(40)]
    frame(GAINING + hostile).write_csv(tmp_path / "log.csv")
    done = run_cli("measure", tmp_path / "log.csv")
    assert done.stdout.startswith("Pages appear")
    assert "/product/:id" in done.stdout
    assert "\x1b" not in done.stdout
    document = json.loads(run_cli("measure", tmp_path / "log.csv", "--json").stdout)
    assert list(document["metrics"][0]) == [
        "name",
        "statistic",
        "control",
        "rules",
        "difference",
        "low",
        "high",
    ]
    assert (document["verdict"], len(document["metrics"])) == ("faster", 6)


def test_a_log_with_no_experiment_or_one_group():
    assert "--control" in forefetch.measure(frame([hit("192.0.2.1", 0, "/")])).sentence
    alone = forefetch.measure(frame([beacon("192.0.2.1", 0, "rules", 5)]))
    assert (alone.verdict, alone.metrics.height) == ("too-early", 0)


def test_one_of_a_thing_is_singular():
    result = forefetch.measure(
        frame([beacon("192.0.2.1", 0, "rules", 5), beacon("192.0.2.1", 1, "rules", -5)])
    )
    assert "with 1 visitor who" in result.sentence
    assert result.notes == ["1 beacon had impossible values, and was left out."]


def test_the_page_of_one_address_is_no_route():
    own = [
        beacon(
            "192.0.2.1",
            n,
            ("rules", "control")[n % 2],
            9,
            path="/people/ann/notes",
            share=0.5,
            agent=f"{BROWSER} {n}",
        )
        for n in range(30)
    ]
    assert set(forefetch.measure(frame(experiment(1, 100, share=0.5) + own)).routes["route"]) == {
        "/",
        "/product/:id",
    }


def test_the_first_byte_is_mentioned_where_it_tells_before_the_paint():
    rows = [
        beacon(f"192.0.2.{n}", n, ("rules", "control")[n % 2], 100 + 200 * (n % 2) + n, 400 + 5000 * (n % 3))
        for n in range(40)
    ]
    result = forefetch.measure(frame(rows))
    assert result.verdict == "too-early"
    assert result.notes[0].startswith("The first byte comes 201 ms sooner")
