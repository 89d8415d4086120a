from collections import Counter, defaultdict
from itertools import pairwise

import numpy as np
import polars as pl
import pytest

import forefetch
from forefetch.predict.evaluation import calibration_error, paired_interval
from tests.predict.visits import log_of, table, tours
from tests.support import public_file


def figures(result):
    return {row["name"]: row for row in result.predictors.iter_rows(named=True)}


def guesses(training, visit, predictor, **options):
    """What the predictor says before the last request of one test visit."""
    train = sum(map(len, training))
    result = forefetch.evaluate(log_of([*training, visit]), predictor, train=train, min_support=1, **options)
    return result.predictions()["predicted"][-1][predictor]


def test_the_strategies_choose_as_the_paper_says():
    # After b, c has 11 of 14; after a b, d has 3 of 5.
    training = ["bc"] * 9 + ["abc"] * 2 + ["abd"] * 3
    assert guesses(training, "abc", "most-confident")[:2] == ["/c", "/d"]
    assert guesses(training, "abc", "longest-match")[:2] == ["/d", "/c"]
    assert guesses(training, "abc", "cb2")[0] == "/d"
    assert guesses(training, "abc", "cb3")[0] == "/b"  # the default case


def test_sets_match_in_any_order_and_across_gaps():
    training = ["abx"] * 3 + ["cd"] * 5
    assert guesses(training, "bzax", "cb2", sets=True)[0] == "/x"
    assert guesses(training, "bzax", "cb2")[0] != "/x"


def test_a_longer_window_counts_a_guess_that_comes_later():
    log = log_of(["ab"] * 10 + ["azb"])
    top1 = [
        figures(forefetch.evaluate(log, "markov", train=20, window=w))["markov"]["top1"]
        for w in (1, 2, "15s", "20s")
    ]
    assert top1 == [0, 0.5, 0, 0.5]


def test_a_solution_of_several_pages_is_right_when_any_comes():
    log = log_of(["ab"] * 12 + ["ac"] * 10 + ["ac"])
    one, two = (figures(forefetch.evaluate(log, ["cb1", "union"], train=44, solutions=n)) for n in (1, 2))
    assert (one["cb1"]["answer_precision"], two["cb1"]["answer_precision"]) == (0, 1)
    assert (one["union"]["answer_precision"], one["union"]["answer_size"]) == (1, 2)


def test_a_visit_that_crosses_the_split_and_a_new_url_are_scored():
    result = forefetch.evaluate(log_of(["ab"] * 10 + ["abz"]), "markov", train=21)
    assert result.predictions()["actual"].to_list() == ["/b", "/z"]
    assert figures(result)["markov"]["top1"] == 0.5


def test_learning_during_the_test_is_off_unless_asked_for():
    log = log_of(["ab"] * 20 + ["xy"] * 500)
    frozen, learning = (
        figures(forefetch.evaluate(log, ["cb1", "blend"], train=40, learn=on)) for on in (False, True)
    )
    assert frozen["cb1"]["top1"] == frozen["blend"]["top1"] == 0
    assert min(learning["cb1"]["top1"], learning["blend"]["top1"]) > 0.9


@pytest.mark.parametrize("learn", [False, True])
def test_changing_the_future_changes_no_earlier_guess(learn):
    rows = sorted(
        (number * 7 + step * 20, f"v{number % 150}", f"/{page}")
        for number, visit in enumerate(tours(400))
        for step, page in enumerate(visit)
    )
    cut = len(rows) - 200
    altered = rows[:cut] + [(at + 0.5, client, "/m" if at % 2 else "/new") for at, client, _ in rows[cut:]]
    results = [
        forefetch.evaluate(table(log), train=1000, keep_bots=True, learn=learn) for log in (rows, altered)
    ]
    before = forefetch.evaluate(table(rows[: cut + 1]), "markov", train=1000, keep_bots=True).scored
    one, other = (result.predictions()["predicted"] for result in results)
    assert before > 500
    assert one[:before].equals(other[:before])
    assert not one.equals(other)


def test_a_predictor_scores_the_same_in_any_company():
    log = log_of(tours(300))
    alone, together = (
        forefetch.evaluate(log, names).predictions() for names in (["markov"], ["blend", "markov"])
    )
    assert alone["predicted"].struct["markov"].equals(together["predicted"].struct["markov"])


def test_blend_uses_longer_contexts_and_what_the_visit_has_seen():
    found = figures(forefetch.evaluate(log_of(tours(1500)), ["markov", "blend"]))
    assert found["markov"]["gap_high"] < -0.05
    assert found["blend"]["calibration_error"] < 0.05


class Bigrams:
    def fit(self, visits):
        self.after = defaultdict(Counter)
        for visit in visits:
            for url, following in pairwise(visit):
                self.after[url][following] += 1

    def predict(self, visit):
        seen = self.after[visit[-1]]
        return [(url, count / seen.total()) for url, count in seen.most_common()]


def test_a_plain_python_predictor_is_scored_beside_ours():
    found = figures(forefetch.evaluate(log_of(["abc", "abc", "abd"] * 20), [Bigrams(), "markov"]))
    assert found["Bigrams"]["top1"] == found["markov"]["top1"] == pytest.approx(5 / 6)


def test_calibration_error_and_intervals():
    right = np.arange(1000) % 4 == 0
    assert calibration_error(np.full(1000, 0.25, np.float32), right) == pytest.approx(0)
    assert calibration_error(np.full(1000, 0.75, np.float32), right) == pytest.approx(0.5)
    lead = (np.arange(1000) < 100).astype(np.int8)
    assert paired_interval(lead, np.arange(1000))[0] > 0.07
    assert paired_interval(lead, np.arange(1000) // 100)[0] == 0  # the same lead, all from one visitor


def test_single_request_visits_cannot_be_scored():
    with pytest.raises(forefetch.ForefetchError, match="too short"):
        forefetch.evaluate(log_of("abcdefghij"))


def test_nasa_reference_values():
    log = public_file("logs/nasa-1995-08.log.gz")
    result = forefetch.evaluate(log, objects="all", keep_bots=True, train=100_000, test=25_000)
    found = figures(result)
    assert result.scored == 22_776
    cases = result.predictors.filter(pl.col("name").str.starts_with("cb"))
    assert cases["top1"].to_list() == pytest.approx([0.477, 0.378, 0.329, 0.242, 0.183], abs=0.005)
    assert cases["precision"].to_list() == pytest.approx([0.561, 0.650, 0.758, 0.770, 0.785], abs=0.005)
    assert cases["coverage"].to_list() == pytest.approx([0.851, 0.572, 0.372, 0.246, 0.163], abs=0.005)
    assert found["longest-match"]["top1"] == pytest.approx(0.544, abs=0.005)
    for name, expected in {"most-confident": (0.538, 0.616, 0.630), "markov": (0.505, 0.664, 0.724)}.items():
        assert [found[name][f"top{top}"] for top in (1, 3, 5)] == pytest.approx(expected, abs=0.005)
    assert all(row["gap_high"] < -0.05 for name, row in found.items() if name != "blend")
    assert found["blend"]["calibration_error"] < 0.03
