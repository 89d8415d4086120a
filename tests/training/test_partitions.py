import random
from dataclasses import replace

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import forefetch
from forefetch.habit_rules.counts import HabitCounts
from forefetch.mining.clicks import ClickCounts
from forefetch.mining.sequences import SequenceCounts
from forefetch.mining.variable_cases.counts import VariableCounts
from forefetch.traffic.facts import UrlFacts
from forefetch.traffic.prepare import prepare
from forefetch.training import intake, plan
from forefetch.training.learning import learn
from forefetch.training.plan import TrainingPlan, fold
from forefetch.training.settings import TrainSettings
from forefetch.training.spill_buffer import SpillBuffer
from tests.support import public_file
from tests.training.models import assert_same_counts, counted, cut, line, saved, successes, tours


@pytest.fixture
def spills(monkeypatch):
    """The buffers that have written to disk. Requests and counts are made to seem larger, so that all do."""
    monkeypatch.setattr("forefetch.training.shards._BYTES_PER_ROW", 240)
    monkeypatch.setattr("forefetch.training.engine.size_of", lambda table: 1000 * table.height)
    monkeypatch.setattr("forefetch.training.plan.Totals.size", lambda totals: 10**6)
    buffers, store = set(), SpillBuffer._store
    monkeypatch.setattr(
        SpillBuffer, "_store", lambda buffer, *item: (buffers.add(buffer), store(buffer, *item))
    )
    return buffers


def test_counts_in_parts_and_shards_in_portions_add_up(log, in_memory):
    parts = list(SequenceCounts.count_in_parts(prepare(log, by_behaviour=False), 1000))
    plan = TrainingPlan(TrainSettings(memory="1MB"), in_memory.profile, 1, 1, 0, 1, pl.DataFrame(), None)
    passes = []
    added = plan.add_shard(lambda: passes.append(1) or parts, 10**7)
    assert min(len(parts), len(passes)) > 2
    assert_same_counts(replace(in_memory.model, sequences=added), in_memory.model)


def test_one_partition_counts_what_the_tallies_count(log, in_memory):
    traffic = prepare(log, by_behaviour=False)
    tallies = {"facts": UrlFacts, "sequences": SequenceCounts, "clicks": ClickCounts, "habits": HabitCounts}
    plain = forefetch.Model(**{name: tally.count(traffic) for name, tally in tallies.items()})
    plain = replace(plain, variables=VariableCounts.count(traffic).pruned(10**9))
    assert_same_counts(in_memory.model, plain)
    assert in_memory.funnel == traffic.funnel


def test_spilled_counts_equal_those_in_memory(lines, in_memory, tmp_path, spills):
    run = counted(cut(lines, tmp_path, 3, ".gz"), memory="1MB")
    assert (run.partitions > 3, len(spills)) == (True, 4)
    assert_same_counts(run.model, in_memory.model)
    assert (run.funnel, run.period, run.profile) == (in_memory.funnel, in_memory.period, in_memory.profile)


@pytest.mark.parametrize("name", ["nasa-1995-08.log.gz", "blog-2016.log.gz"])
def test_real_logs_count_the_same_in_partitions_with_bots_told_by_behaviour(name):
    table = forefetch.read(public_file(f"logs/{name}"))
    one, many = (counted(table, memory=memory, by_behaviour=True) for memory in ("2GB", "574MB"))
    assert one.partitions == 1 < many.partitions
    assert_same_counts(many.model, one.model)


def test_a_small_log_never_touches_the_disk(log, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", "/no/such/folder")
    assert counted(log).requests
    monkeypatch.setattr("forefetch.training.engine.size_of", lambda table: 1000 * table.height)
    with pytest.raises(forefetch.ForefetchError, match=r"/no/such/folder.*TMPDIR"):
        counted(log, memory="1MB")


def test_a_clickstream_in_partitions(tmp_path):
    choose = random.Random(0).choices
    path = saved(tmp_path / "visits.seq", (" ".join(choose("123456", k=8)) for _ in range(4000)))
    run = counted(path, memory="1MB")
    assert run.partitions > 1
    assert_same_counts(run.model, counted(path).model)


def test_visitors_behind_a_proxy_stay_whole(lines, tmp_path):
    edge = random.Random(0).randrange
    parts = (text.split(" ", 1) for text in lines)
    path = saved(tmp_path / "edge.log", (f'10.0.0.{edge(9)} {rest} "{client}"' for client, rest in parts))
    run = counted(path, memory="1MB")
    assert run.profile.forwarded_hops == 1
    assert_same_counts(run.model, counted(path).model)


def test_one_visitor_larger_than_the_memory_is_counted_in_turns(tmp_path):
    path = saved(tmp_path / "one.log", (line(second, f"/{second % 7}.html") for second in range(45_000)))
    run = counted(path, memory="1MB", keep_bots=True)
    assert run.sample.requests.height <= 25_000
    assert sum(successes(run.model).values()) == 45_000


def test_pruning_does_not_depend_on_the_partitions(log, in_memory):
    models = [counted(log, prune=True, max_counts=9000, memory=memory).model for memory in ("2GB", "1MB")]
    expected = in_memory.model.sequences.pruned(9000)
    assert expected.objects_floor > 0
    for model in models:
        assert_frame_equal(model.sequences.objects, expected.objects)
        assert model.sequences.objects_floor == expected.objects_floor


def test_a_long_tail_does_not_grow_the_model(tmp_path):
    model = None
    for day in range(3):
        tail = [line(86400 * day + n, f"/once/{day}/{n}.html", f"198.18.{n % 250}.1") for n in range(3000)]
        path = saved(tmp_path / f"{day}.log", tours(["/", "/a.html"], 86400 * day) + tail)
        run = counted(path, model, prune=True, max_urls=100, max_counts=500)
        model = run.model
    assert model.facts.frame.height == 100
    assert max(model.sequences.objects.height, model.clicks.recent.height, model.habits.frame.height) <= 500
    assert successes(model)["/a.html"] == 60
    assert model.predict("/", predictor="markov")["url"][0] == "/a.html"
    assert "were dropped" in run.shortcuts()[-1]


@pytest.mark.parametrize("replay", [3000, None])
def test_the_replayed_requests_are_the_latest_whatever_the_files(lines, log, tmp_path, spills, replay):
    servers = [saved(tmp_path / f"{n}.log", (text for text in lines if text[7] < "3") if n else
                     (text for text in lines if text[7] >= "3")) for n in range(2)]  # fmt: skip
    assert all(path.stat().st_size for path in servers)

    def requests(source, memory):
        _, traffic = learn(source, TrainSettings(memory=memory, by_behaviour=False), replay=replay)
        return traffic.requests.select("time", url=traffic.items["url"].gather(traffic.requests["item"]))

    expected, found = requests(log, "2GB"), requests(servers, "1MB")
    assert found.height == expected.height == (replay or expected.height)
    after_ties = pl.col("time") > expected["time"][0]
    assert_frame_equal(found.filter(after_ties), expected.filter(after_ties), check_row_order=False)


def test_the_sample_is_the_same_however_the_log_is_cut(log, monkeypatch):
    monkeypatch.setattr(intake, "SAMPLE_ROWS", 3000)
    table, samples = forefetch.read(log), []
    for rows in (2500, 7000, table.height):
        seen = intake.LogSample()
        for block in table.iter_slices(rows):
            seen = seen.adding(block)
        samples.append(seen.visitors)
    assert 500 < samples[0].height < 6000
    assert samples[0].equals(samples[1]) and samples[0].equals(samples[2])


@pytest.mark.parametrize("count", [1, 2, 9, 30])
def test_fold_keeps_the_order(count):
    numbers = fold(lambda parts: [n for part in parts for n in part], ([n] for n in range(count)), len, 3)
    assert numbers == [*range(count)]


def test_encoded_requests_are_not_typed_a_second_time(lines, tmp_path, monkeypatch):
    monkeypatch.delattr("forefetch.traffic.prepare.as_table")
    assert counted(saved(tmp_path / "access.log", lines[:2000])).requests


def test_cases_with_variables_come_from_a_sample_only_within_the_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "VARIABLE_SAMPLE", 10_000)
    steps = [(n, step) for n in range(15_000) for step in ("", "/pdf")]
    lines = [
        line(5 * n + len(step), f"/article/{n}{step}", f"203.{n // 250}.{n % 250}.7") for n, step in steps
    ]
    log = saved(tmp_path / "access.log", lines)
    sampled, whole = (
        counted(log, memory="1MB", prune=prune).model.variables.listed() for prune in (True, False)
    )
    assert sampled.select("problem", "solution").equals(whole.select("problem", "solution"))
    assert whole["count"].max() == 15_000 and 5000 <= sampled["count"].max() < 10_000
