import json
import re
from dataclasses import replace

import polars as pl
import pytest

import forefetch
from forefetch.report.answer import answer_to, beside_the_estimate
from forefetch.report.commands import Commands
from forefetch.report.page import render
from forefetch.sample.shop import SESSION
from tests.report.logs import client, tour
from tests.support import run_cli
from tests.traffic.building import reader, table


def test_the_figures_are_those_of_the_other_commands(demo, full, demo_log, tmp_path):
    trials, log = demo.findings.trials, forefetch.read(demo_log)
    scored = forefetch.evaluate(log, ["most-confident"], objects="all").predictors
    assert (
        full.findings.trials.evaluation.predictors.filter(name="most-confident")["top1"][0]
        == scored["top1"][0]
    )
    for run in forefetch.simulate(log, ["gdsf", "forefetch"]).runs.to_dicts():
        assert full.findings.trials.run(run["policy"], run["cache_size"]) == run
        assert run["cache_size"] != "1%" or trials.run(run["policy"]) == run
    exported = forefetch.export(demo.model_file, "nginx", tmp_path, signed_in_cookies=[SESSION])
    assert exported.plan.estimate == demo.findings.plan.estimate


def test_only_what_the_advice_needs_is_tried_unless_all_is_asked_for(demo, full):
    few, every = demo.to_dict(), full.to_dict()
    assert few.keys() == every.keys()
    assert [len(few[key]) for key in ("predictors", "runs", "expiry")] == [1, 2, 3]
    assert [len(every[key]) for key in ("predictors", "runs", "expiry")] == [10, 35, 11]
    assert [step["saved_ms"] for step in few["steps"]] == [step["saved_ms"] for step in every["steps"]]


def test_every_line_is_under_one_heading(demo, demo_log):
    destinations = dict(demo.findings.log.destinations())
    assert sum(destinations.values()) == len(demo_log.read_text().splitlines())
    assert destinations["Bots that say so"] > 0


def test_the_model_predicts_pages_and_assets(demo):
    model = forefetch.load(demo.model_file)
    assert model.predict(["/guides/brewing/"])["url"][0] == "/guides/brewing/water"
    assert model.predict(["/", "/static/site.css"])["url"][0] == "/static/site.js"
    assert model.object_weights == demo.findings.trials.weights


def test_next_pages_and_paths_count_what_people_did(analyze):
    others = [row for n in range(50) for row in reader(n * 100 + 7, ["/", "/", "/c"], client(500 + n))]
    listings = analyze(table(*tour(people=100), *others)).findings.listings
    assert listings.pages.filter(page="/").select("views", "url", "share").rows() == [
        (200, "/a", 0.5),
        (200, "/c", 0.25),
    ]
    assert listings.paths.rows() == [(0, "/", "/a", 100), (0, "/", "/c", 50), (1, "/a", "/b", 100)]


def test_a_sampled_replay_says_so_and_the_model_learns_from_all(analyze):
    early = [row | {"time": row["time"] - 10**5} for row in tour(("/old", "/older"), people=50)]
    log = table(*early, *tour())
    analysis = analyze(log, replay=1000, full=True)
    document = analysis.to_dict()
    assert (document["sampled"], document["replayed"]) == (True, 1000)
    assert {run["cache_size"] for run in document["runs"]} == {"0.1%", "1%", "10%"}
    assert "latest 1,000 of 1,700 requests" in analysis.report_file.read_text(encoding="utf-8")
    assert analysis.findings.model.predict(["/old"])["url"][0] == "/older"
    assert analyze(log, replay="all").to_dict()["replayed"] == 1700


@pytest.mark.parametrize("options", [{"replay": 5}, {"replay": "most"}, {"budget": -1}, {"memory": "much"}])
def test_a_wrong_call_is_refused_before_reading(analyze, options):
    with pytest.raises(forefetch.UsageError):
        analyze("no-such.log", **options)


def test_a_file_in_the_folder_s_place_is_left_alone(tmp_path):
    (tmp_path / "out").write_text("mine")
    with pytest.raises(forefetch.ForefetchError, match="is a file"):
        forefetch.analyze("no-such.log", tmp_path / "out" / "deeper")
    assert (tmp_path / "out").read_text() == "mine"


def test_a_model_that_cannot_be_written_leaves_the_old_report(analyze, tmp_path):
    (tmp_path / "report.html").write_text(old := "<!doctype html><title>forefetch report on old</title>")
    (tmp_path / "model.ff").mkdir()
    with pytest.raises(forefetch.ForefetchError, match=r"model\.ff"):
        analyze(table(*tour(people=15)))
    assert (tmp_path / "report.html").read_text() == old


def test_the_cache_of_templates_changes_no_report(demo, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "cache").write_text("a file, so nothing can be kept")
    uncached = render(demo.findings)
    (tmp_path / "cache").unlink()
    assert render(demo.findings) == uncached
    with monkeypatch.context() as patch:
        patch.delattr("jinja2.Environment.compile")
        assert render(demo.findings) == uncached
    for file in (tmp_path / "cache").glob("*/*"):
        file.write_bytes(file.read_bytes()[:30])
    assert render(demo.findings) == uncached


def test_a_log_of_bots_alone_names_the_cause(analyze):
    with pytest.raises(forefetch.ForefetchError, match="comes from a bot"):
        analyze(table(*tour(people=20)).with_columns(agent=pl.lit("Googlebot/2.1")))


LINE = b'198.18.0.1 - - [03/Mar/2025:10:00:00 +0000] "GET / HTTP/1.1" 200 512\n'


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "access.log"), (b"", "empty"), (bytes(range(256)) * 9, "binary"), (LINE, "too short")],
)
def test_a_useless_log_gets_one_sentence(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "access.log").write_bytes(content)
    done = run_cli("analyze", "access.log", "--out", "out", cwd=tmp_path)
    said = [line for line in done.stderr.splitlines() if not line.startswith("Compiling")]
    assert (done.returncode, done.stdout, len(said)) == (1, "", 1)
    assert cause in said[0]
    assert not (tmp_path / "out").exists()


def test_the_demo_says_that_it_is_generated_and_is_always_the_same(demo, tmp_path):
    document = json.loads(run_cli("demo", "--json", cwd=tmp_path).stdout)
    assert (document["generated"], document["verdict"]) == (True, "pays")
    assert document["runs"] == demo.to_dict()["runs"]
    assert "generated site and log" in (tmp_path / "forefetch-demo/report.html").read_text(encoding="utf-8")


def test_an_experiment_is_compared_with_the_estimate_for_the_browsers_that_take_part(demo):
    assert demo.findings.plan.estimate.followers == pytest.approx(2 / 5, abs=0.05)
    measured, estimated = map(int, re.findall(r"(\d+) ms", beside_the_estimate(demo.findings)))
    assert measured == pytest.approx(estimated, rel=0.25)


def test_an_experiment_against_the_plain_rule_does_not_say_whether_prefetching_pays(demo):
    measured = replace(demo.findings.measured, against="plain", verdict="no-difference")
    findings = replace(demo.findings, measured=measured)
    answer = answer_to(findings, Commands(findings, None))
    assert (answer.verdict, bool(answer.plan.step("browser-rules"))) == ("may-pay", True)
    assert "add nothing to the plain hover rule" in answer.headline
    estimates = [
        int(re.findall(r"(\d+) ms", beside_the_estimate(one))[1]) for one in (findings, demo.findings)
    ]
    assert estimates[0] < estimates[1] / 2
    assert "Plain hover rule" in render(findings)
