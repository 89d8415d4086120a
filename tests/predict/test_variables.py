import random

import numpy as np
import polars as pl
import pytest

import forefetch
from forefetch.mining.events import MADE_UP
from forefetch.mining.stream import events_of
from forefetch.predict.predictors import make_predictor
from forefetch.predict.training_data import TrainingPart
from forefetch.predict.variables.catalog import LogCatalog
from forefetch.predict.variables.predictor import (
    MOST_FAILURES,
    MOST_UNUSED,
    WithVariables,
)
from forefetch.traffic.prepare import prepare
from forefetch.traffic.split import split
from tests.articles import log_of, readings

PAGING = [[f"/list?page={n}", f"/list?page={n + 1}"] for n in range(1, 90, 3)]
TRAINING = readings(40) + PAGING


class Fetcher:
    """Takes the later visits one request at a time, as a cache would."""

    def __init__(self, later, training=TRAINING):
        parts = split(prepare(log_of(training + later, gap=0.01), keep_bots=True), sum(map(len, training)))
        self.catalog, trained = LogCatalog(parts.test.items), TrainingPart(parts.train)
        blend = make_predictor("blend", trained)
        self.predictor = WithVariables(blend, trained.variables, self.catalog, fetched=True)
        self.events = events_of(parts.test.requests)

    def run(self, fails=lambda url: False):
        """For each request, the made-up URLs that were first offered after it."""
        offered, seen = [], set()
        for row in range(len(self.events.item)):
            forecast = self.predictor.observe(self.events.rows(slice(row, row + 1)), 16)
            items = [item for item in forecast.item[forecast.basis == MADE_UP] if item not in seen]
            seen.update(items)
            urls = self.catalog.urls().gather(items).to_list() if items else []
            failed = [item for item, url in zip(items, urls, strict=True) if fails(url)]
            self.predictor.note_failed_fetches(np.array(failed, np.int32))
            offered.append(urls)
        return offered


def test_predict_names_a_new_url_and_its_case(tmp_path):
    visits = readings(40, pattern=("/article/{}", "/img/{}-1.gif", "/article/{}/figures"))
    forefetch.train(log_of(visits), keep_bots=True).save(tmp_path / "site.ff")
    model = forefetch.load(tmp_path / "site.ff")
    url, chance, case = model.predict("/article/7").row(0)
    assert url == "/article/7/figures" and chance > 0.9
    assert case == "after /article/:id comes /article/:id/figures (40 of 40 times)"
    assert model.predict("/article/7", objects="all")["url"][0] == "/img/7-1.gif"
    assert model.predict(["/article/7", "/img/7-1.gif"])["url"][0] == "/article/7/figures"
    assert case not in model.predict(["/article/7/figures", "/article/7"])["case"]


def test_evaluate_scores_urls_that_training_never_saw():
    result = forefetch.evaluate(log_of(readings(100)), ["blend", "markov"], keep_bots=True)
    assert result.predictors["top1"].to_list() == [1.0, 0.0]


def test_a_guess_that_the_log_never_shows_keeps_its_place():
    later = readings(10, 900_000, ("/article/{}", "/about"))
    result = forefetch.evaluate(log_of(readings(40) + later), "blend", train=80, keep_bots=True)
    first = result.predictions()["predicted"].struct["blend"].list.first()
    assert first.to_list() == [f"{visit[0]}/figures" for visit in later]


def test_they_are_learned_during_the_test_only_when_asked():
    log = log_of([["/a", "/b"]] * 20 + readings(400))
    frozen, learning = (
        forefetch.evaluate(log, "blend", train=40, keep_bots=True, learn=learn).predictors["top1"][0]
        for learn in (False, True)
    )
    assert frozen == 0 and 0.9 < learning < 1


@pytest.mark.parametrize("learn", [False, True])
def test_guesses_do_not_depend_on_what_comes_later(learn):
    common = readings(40) + readings(60, 500_000, ("/article/{}", "/about"))
    # One future holds the very URLs that were made up before it, and another case.
    futures = readings(60, 500_000, ("/article/{}/figures", "/notes/{}")), [["/x", "/y"]] * 9
    one, other = (
        forefetch.evaluate(log_of(common + future), "blend", train=80, keep_bots=True, learn=learn)
        .predictions()
        .head(60)
        for future in futures
    )
    assert one.equals(other)
    assert one["predicted"].struct["blend"].list.first().str.ends_with("/figures").any()


def test_a_well_known_page_goes_by_its_own_counts():
    visits = readings(400) + [["/article/1", "/about"]] * 200
    guesses = forefetch.train(log_of(visits), keep_bots=True).predict("/article/1")
    assert guesses["url"][0] == "/about"
    assert guesses.filter(pl.col("url") == "/article/1/figures").is_empty()


def test_failed_fetches_switch_a_case_off_until_its_guesses_come_true_again():
    broken, mended = readings(12, 500_000, ("/article/{}",)), readings(12, 700_000)
    fetcher = Fetcher([*broken, ["/list?page=500"], *mended])
    offered = fetcher.run(fails=lambda url: url.startswith("/article/5"))
    assert list(map(len, offered[:12])) == [1] * MOST_FAILURES + [0] * (12 - MOST_FAILURES)
    assert offered[12] == ["/list?page=501"]
    assert list(map(len, offered[13::2])) == [0] * MOST_FAILURES + [1] * (12 - MOST_FAILURES)


def test_a_url_that_failed_is_not_guessed_again():
    fetcher = Fetcher([["/article/5"], ["/article/5"]])
    first = fetcher.predictor.observe(fetcher.events.rows(slice(0, 1)), 16)
    fetcher.predictor.note_failed_fetches(first.item[first.basis == MADE_UP])
    second = fetcher.predictor.observe(fetcher.events.rows(slice(1, 2)), 16)
    assert ((first.basis == MADE_UP).sum(), (second.basis == MADE_UP).sum()) == (1, 0)


def test_a_case_whose_guesses_nobody_requests_switches_off():
    offered = Fetcher(readings(200, 500_000, ("/article/{}",))).run()
    assert 10 < sum(map(len, offered)) < 30


def test_a_visitor_who_uses_no_guess_gets_no_more():
    training = [
        visit for word in "abcdefghij" for visit in readings(12, pattern=(f"/{word}/{{}}", f"/{word}/{{}}/x"))
    ]
    greedy = [f"/{word}/{n}" for n in range(6) for word in "abcdefghij"]
    offered = Fetcher([greedy, ["/a/77777"]], training).run()
    assert sum(map(len, offered[:-1])) == MOST_UNUSED
    assert offered[-1] == ["/a/77777/x"]


def test_a_browser_gets_one_step_beyond_what_it_asks_for_itself():
    walk = [f"/list?page={n}" for n in range(1000, 1101)]
    assert Fetcher([walk[:-1]]).run() == [[url] for url in walk[1:]]


def test_a_site_without_such_structure_gets_no_case_and_no_guess():
    pick = random.Random(0)
    visits = [[f"/article/{pick.randrange(10**6, 10**7)}" for _ in range(4)] for _ in range(300)]
    fetcher = Fetcher(visits[250:], visits[:250])
    assert not fetcher.predictor.has_cases()
    assert not any(fetcher.run())


def test_nothing_is_built_from_a_url_that_holds_a_token():
    training = readings(40, pattern=("/open?token={}", "/file/{}")) + readings(40)
    assert Fetcher([["/open?token=555"], ["/article/555"]], training).run() == [[], ["/article/555/figures"]]
