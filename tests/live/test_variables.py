from polars.testing import assert_frame_equal

import forefetch
from forefetch.live.pipeline import LivePipeline
from forefetch.mining.events import MADE_UP
from forefetch.mining.variable_cases.counts import VariableCounts
from forefetch.predict.variables.predictor import MOST_FAILURES
from forefetch.traffic.prepare import prepare
from tests.articles import log_of, readings, rows_of
from tests.live.batches import batch_of
from tests.live.serving import learned, save, started
from tests.predict.visits import START

DAY = 86400


def feed(live, rows, step=50, **fields):
    rows = [(START.timestamp() + time, *rest) for time, *rest in rows]
    return [live.observe(batch_of(rows[at : at + step], **fields)) for at in range(0, len(rows), step)][-1]


def made_up(live, judged):
    return [live.urls.pool.names[item] for item in judged.forecast.item[judged.forecast.basis == MADE_UP]]


def taught(**options):
    live = LivePipeline(**options)
    feed(live, rows_of(readings(40)))
    return live


def test_live_counts_equal_those_of_training():
    visits = readings(100, pattern=("/article/{}", "/img/{}-1.gif", "/article/{}/figures", "/list?page=2"))
    live = LivePipeline()
    feed(live, rows_of(visits), step=37)
    trained = VariableCounts.count(prepare(log_of(visits), keep_bots=True)).pruned(1000)
    assert trained.listed().height
    assert_frame_equal(learned(live).variables.frame.drop("visitors"), trained.frame.drop("visitors"))


def test_a_model_s_cases_are_used_and_go_on_growing():
    live = LivePipeline(forefetch.train(log_of(readings(40)), keep_bots=True))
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


def test_failed_fetches_switch_the_case_off():
    live, guesses = taught(), 0
    for number in range(20):
        judged = feed(live, [(9000 + number, f"new{number}", f"/article/{number + 10}")])
        guesses += len(made_up(live, judged))
        live.note_failed_fetches(judged.forecast.item[judged.forecast.basis == MADE_UP].tolist())
    assert guesses == MOST_FAILURES


def test_a_case_that_is_off_stays_off_after_the_proxy_saves(tmp_path):
    forefetch.train(log_of(readings(40)), model := tmp_path / "site.ff", keep_bots=True)
    learner, guesses, failed = started(model, keep_bots=True), 0, []
    for number in range(20):
        *columns, _ = batch_of(
            [(START.timestamp() + 9000 + number, f"new{number}", f"/article/{number + 10}")]
        )
        forecast = learner.observe([(*row, 0.1) for row in zip(*columns, strict=True)], failed).forecast
        failed = forecast.item[forecast.basis == MADE_UP].tolist()
        guesses += len(failed)
        assert number != 10 or save(learner)
    assert guesses == MOST_FAILURES


def test_the_counts_halve_in_two_weeks():
    live = taught()
    # The first gap is over a day, and so ages nothing; the last day's ageing comes with the next batch.
    for day in range(1, 17):
        feed(live, [(2500 + day * DAY, "daily", "/")])
    assert 19 < learned(live).variables.listed()["count"][0] < 22


def test_a_flood_of_new_shapes_stays_bounded_and_leaves_the_cases():
    live = taught(max_urls=1000)
    words = (f"{n:o}".translate(str.maketrans("01234567", "aeioulmn")) for n in range(4000))
    feed(live, [(9000, "flood", f"/{word}/5/{end}") for word in words for end in "xy"], step=200)
    assert learned(live).variables.frame.height <= 1000
    assert made_up(live, feed(live, [(9900, "new", "/article/7")])) == ["/article/7/figures"]
