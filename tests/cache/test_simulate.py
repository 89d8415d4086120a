"""`simulate` from a log to its figures, in Python and on the command line."""

import json

import polars as pl
import pytest

from forefetch import ForefetchError, UsageError, simulate
from forefetch.cache.policies.registry import POLICIES, SIMULATED
from forefetch.cache.settings import Origin, PolicySettings, capacity_of
from forefetch.cache.simulator import replay
from forefetch.cache.simulator.sweep import run_on_nothing
from forefetch.predict.blend.reader import fill_features
from forefetch.traffic.safety.settings import SafetyRules
from tests.cache.traces import log_of, tours
from tests.support import public_file, run_cli

LOG = log_of(tours(400))


def by_policy(runs):
    return {run["policy"]: run for run in runs.to_dicts()}


@pytest.fixture(scope="module")
def nasa():
    log, policies = public_file("logs/nasa-1995-08.log.gz"), ["lru", "gdsf", "forefetch"]
    return by_policy(simulate(log, policies, "1%", keep_bots=True, train=100_000, test=25_000).runs)


@pytest.mark.parametrize(
    ("policy", "hit_rate", "origin_bytes"), [("lru", 0.4387, 497_870_291), ("gdsf", 0.7676, 467_035_332)]
)
def test_reference_values_on_the_nasa_log(nasa, policy, hit_rate, origin_bytes):
    run = nasa[policy]
    assert (run["requests"], run["cache_bytes"]) == (25_000, pytest.approx(994_884, rel=0.001))
    assert run["hit_rate"] == pytest.approx(hit_rate, abs=0.001)
    assert run["origin_bytes"] == pytest.approx(origin_bytes, rel=0.005)


def test_forefetch_beats_gdsf_on_the_nasa_log_within_its_origin_budget(nasa):
    assert nasa["forefetch"]["misses"] <= 0.62 * nasa["gdsf"]["misses"]
    assert nasa["forefetch"]["origin_bytes"] <= 1.1 * nasa["gdsf"]["origin_bytes"]
    assert nasa["forefetch"]["origin_requests"] <= nasa["lru"]["origin_requests"]


def test_a_sweep_equals_its_runs_one_by_one_in_any_chunks(monkeypatch):
    together = simulate(LOG, cache_sizes=["5%", "30%"], keep_bots=True).runs
    assert together["policy"].to_list() == [*POLICIES] * 2
    monkeypatch.setattr(replay, "CHUNK", 37)
    for policy in ("sieve", "predictive-gdsf-prefetch", "habits-prefetch", "forefetch", "unlimited"):
        alone = simulate(LOG, policy, "30%", keep_bots=True).runs
        assert alone.to_dicts() == together.filter(policy=policy, cache_size="30%").to_dicts()


def test_sizes_are_the_largest_logged_and_percentages_are_of_the_test_part():
    requests = [
        (0, "a", "/old", 9000),
        (1, "a", "/b", 300),
        (2, "a", "/b", None, {"status": 304}),
        (3, "a", "/c", 0),
    ]
    result = simulate(log_of(requests), "lru", ["100%", "50%"], train=2, keep_bots=True)
    assert result.runs.select("cache_bytes", "hit_rate", "origin_bytes").rows() == [
        (301, 0.5, 1),
        (150, 0, 301),
    ]


def test_a_log_without_sizes_counts_objects_and_takes_no_size_in_megabytes(caplog):
    log = LOG.with_columns(bytes=pl.lit(None, pl.Int64))
    assert 0 < simulate(log, "lru", "50%", keep_bots=True).runs["hit_rate"].item() < 1
    assert "no response sizes" in caplog.text
    with pytest.raises(ForefetchError, match="no response sizes"):
        simulate(log, "lru", "64MB", keep_bots=True)


def prefetches_used(log, **options):
    return simulate(log, "forefetch", "20%", keep_bots=True, **options).runs["prefetches_used"].item()


def test_the_judge_is_asked_before_each_prefetch():
    assert prefetches_used(LOG) > 50
    assert prefetches_used(LOG, safety=SafetyRules(deny=["page|picture"])) == 0
    assert prefetches_used(LOG.with_columns(url="/logout" + pl.col("url"))) == 0


def test_a_prefetch_does_not_fill_urls_with_tracking_parameters():
    tagged = LOG.with_columns(url=pl.col("url") + "?utm_source=" + pl.int_range(pl.len()).cast(pl.String))
    assert prefetches_used(tagged) == 0


def test_a_clickstream_cannot_be_simulated():
    with pytest.raises(ForefetchError, match="clickstream"):
        simulate(LOG.with_columns(time=pl.lit(None, LOG.schema["time"])), "lru")


def test_absurd_sizes_are_refused_rather_than_overflowing():
    with pytest.raises(ForefetchError, match="bytes field"):
        simulate(LOG.with_columns(bytes=2**62), "lru", keep_bots=True)


@pytest.mark.parametrize(
    ("size", "expected"),
    [("1%", 10), ("0.29%", 2), ("250%", 2500), ("0.001%", 1), ("0.5MB", 500_000), (77, 77)],
)
def test_cache_sizes(size, expected):
    assert capacity_of(size, 1000) == expected


@pytest.mark.parametrize("size", ["0%", "0", 0.01, 0.9, "-5", "big", "1e30", "nan%", ""])
def test_a_wrong_cache_size_is_refused(size):
    with pytest.raises(UsageError):
        capacity_of(size, 1000)


@pytest.mark.parametrize(
    "make",
    [
        lambda: PolicySettings(optimize="speed"),
        lambda: PolicySettings(max_waste="200%"),
        lambda: PolicySettings(max_prefetches=float("nan")),
        lambda: PolicySettings(top=0),
        lambda: PolicySettings(buffer="100%"),
        lambda: Origin(bandwidth=0),
        lambda: Origin(latency="soon"),
        lambda: Origin(lifetime=0),
        lambda: Origin(delay="2d"),
        lambda: Origin(stale_window=0),
        lambda: PolicySettings(max_extra="much"),
    ],
)
def test_a_wrong_setting_is_refused(make):
    with pytest.raises(UsageError):
        make()


@pytest.fixture(scope="module")
def log_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("logs") / "access.log"
    line = '{client} - - [{time:%d/%b/%Y:%H:%M:%S} +0000] "GET {url} HTTP/1.1" 200 {bytes}\n'
    path.write_text("".join(line.format(**row) for row in LOG.to_dicts()))
    return path


def test_the_command_prints_json_and_exports_the_trace(log_file, tmp_path):
    options = ["--policy", "lru", "--policy", "gdsf", "--cache-size", "64kB", "--keep-bots", "--json"]
    done = run_cli("simulate", log_file, *options, "--export-trace", tmp_path / "trace")
    expected = simulate(LOG, ["lru", "gdsf"], "64kB", keep_bots=True).runs.to_dicts()
    assert json.loads(done.stdout)["runs"] == expected
    assert (tmp_path / "trace").stat().st_size == 24 * LOG.height


def test_the_command_prints_a_table_for_each_size(log_file):
    shown = run_cli("simulate", log_file, "--policy", "lru", "--keep-bots", "--optimistic").stdout
    assert shown.count("Cache of") == shown.count("lru") == 3
    assert "upper bounds" in shown


@pytest.mark.parametrize("wrong", [["--policy", "mru"], ["--cache-size", "0"], ["--predictor", "oracle"]])
def test_a_wrong_call_is_refused_before_the_log_is_read(wrong):
    done = run_cli("simulate", "no-such.log", *wrong)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert wrong[1] in done.stderr


def test_the_help_names_every_policy():
    assert all(name in simulate.__doc__ for name in SIMULATED)


def test_kernels_are_compiled_ahead_for_the_types_that_a_simulation_passes():
    simulate(LOG, ["gdsf", "warmer"], "10%", origin=Origin(lifetime="10m"))
    kernels = (fill_features, SIMULATED["gdsf"].run, SIMULATED["forefetch"].run)
    used = [kernel.signatures for kernel in kernels]
    run_on_nothing()
    assert all(used)
    assert [kernel.signatures for kernel in kernels] == used
