from polars.testing import assert_frame_equal

import forefetch
from forefetch.mining.events import MADE_UP
from forefetch.mining.variable_cases.counts import VariableCounts
from forefetch.predict.variables.predictor import MOST_FAILURES
from forefetch.traffic.prepare import prepare
from tests.articles import log_of, readings, rows_of
from tests.live.batches import batch_of
from tests.live.serving import in_memory, learned, pipeline_of, started
from tests.predict.visits import START

DAY = 86400


def feed(live, rows, step=50, **fields):
    rows = [(START.timestamp() + time, *rest) for time, *rest in rows]
    return [live.observe(batch_of(rows[at : at + step], **fields)) for at in range(0, len(rows), step)][-1]


def made_up(live, judged):
    return [live.urls[item] for item in judged.forecast.item[judged.forecast.basis == MADE_UP]]


def taught(**options):
    live = pipeline_of(**options)
    feed(live, rows_of(readings(40)))
    return live


def test_live_counts_equal_those_of_training():
    visits = readings(100, pattern=("/article/{}", "/img/{}-1.gif", "/article/{}/figures", "/list?page=2"))
    live = pipeline_of()
    feed(live, rows_of(visits), step=37)
    trained = VariableCounts.count(prepare(log_of(visits), keep_bots=True)).pruned(1000)
    assert trained.listed().height
    assert_frame_equal(learned(live).variables.frame.drop("visitors"), trained.frame.drop("visitors"))


def test_a_visit_keeps_its_context_from_one_round_of_counting_to_the_next(monkeypatch):
    monkeypatch.setattr("forefetch.predict.variables.learner._MOST_EVENTS", 300)
    live, rows = pipeline_of(), []
    for reader in range(200):  # each comes back after several rounds, and after more assets than are kept
        page = f"/article/{10**6 + reader}"
        rows += [(reader, f"v{reader}", url) for url in (page, *["/a.png", "/b.png"] * 20)]
        rows.append((reader + 20.5, f"v{reader}", f"{page}/figures"))
    feed(live, sorted(rows, key=lambda row: row[0]))
    assert learned(live).variables.listed().select("count", "total").rows() == [(200, 200)]


def test_a_model_s_cases_are_used_and_go_on_growing():
    live = pipeline_of(forefetch.train(log_of(readings(40)), keep_bots=True))
    assert made_up(live, feed(live, [(9000, "new", "/article/7")])) == ["/article/7/figures"]
    assert "/article/7/figures" not in learned(live).facts.frame["url"]
    feed(live, [(9005, "new", "/article/7/figures")])
    assert learned(live).variables.listed().select("count", "total").rows() == [(41, 41)]


def test_only_a_successful_request_leads_to_a_guess():
    live = taught()
    for status in (301, 403, 404, 500):
        assert not feed(live, [(9000, "new", "/article/7")], status=status).forecast.item.size
    assert not feed(live, [(9000, "new", "/article/7")], method="POST").forecast.item.size


def test_urls_that_only_signed_in_visitors_name_teach_nothing_and_lead_nowhere():
    live = taught()
    assert made_up(live, feed(live, [(9000, "editor", "/article/7")], personal=True)) == []
    drafts = rows_of(readings(40, pattern=("/drafts/{}", "/drafts/{}/notes")))
    feed(live, [(9100 + time, *rest) for time, *rest in drafts], personal=True)
    assert learned(live).variables.listed()["problem"].to_list() == ["/article/:id"]


def first_reading(number):
    return batch_of([(START.timestamp() + 9000 + number, f"new{number}", f"/article/{number + 10}")])


def test_failed_fetches_switch_the_case_off():
    live, guesses, failed = taught(), 0, []
    for number in range(20):
        judged = live.observe(first_reading(number), failed)
        guesses += len(made_up(live, judged))
        failed = judged.forecast.item[judged.forecast.basis == MADE_UP].tolist()
    assert guesses == MOST_FAILURES


def test_a_case_that_is_off_stays_off_after_the_proxy_saves(tmp_path):
    forefetch.train(log_of(readings(40)), model := tmp_path / "site.ff", keep_bots=True)
    learner, guesses, failed = started(model, keep_bots=True), 0, []
    for number in range(20):
        forecast = learner.observe(first_reading(number), failed).forecast
        failed = forecast.item[forecast.basis == MADE_UP].tolist()
        guesses += len(failed)
        assert number != 10 or learner.save()
    assert guesses == MOST_FAILURES


def test_the_counts_halve_in_two_weeks():
    live = in_memory(forefetch.train(log_of(readings(40)), keep_bots=True), keep_bots=True)
    for day in range(1, 29):
        feed(live, [(2500 + day * DAY // 2, f"daily{n}", "/") for n in range(10)])
        assert day % 7 or live.renew()
    assert 19 < learned(live.pipeline).variables.listed()["count"][0] < 22


def test_a_flood_of_new_shapes_stays_bounded_and_leaves_the_cases():
    live = in_memory(max_urls=1000)
    feed(live, rows_of(readings(40)))
    words = [f"{n:o}".translate(str.maketrans("01234567", "aeioulmn")) for n in range(4000)]
    for first in range(0, 4000, 1000):
        flood = [(9000, f"flood{word}", f"/{word}/5/{end}") for word in words[first:][:1000] for end in "xy"]
        feed(live, flood, step=200)
        assert live.renew()
    assert learned(live.pipeline).variables.frame.height <= 1000
    assert made_up(live.pipeline, feed(live, [(9900, "new", "/article/7")])) == ["/article/7/figures"]
