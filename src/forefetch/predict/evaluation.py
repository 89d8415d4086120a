"""Scoring predictors on the requests after their training."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forefetch.calls import taking, values_of
from forefetch.errors import ForefetchError
from forefetch.logs.reading import LogInput
from forefetch.mining.case_settings import CaseSettings
from forefetch.mining.cases import arrivals
from forefetch.mining.events import FALLBACK, SAME_VISIT, Events, Predictor
from forefetch.mining.stream import by_visitor, events_of, named
from forefetch.options import CaseOptions, EvaluateOptions
from forefetch.predict.blend.online_fitting import OnlineFitter
from forefetch.predict.blend.predictor import Blend
from forefetch.predict.custom import PlainPredictor
from forefetch.predict.predictors import PREDICTORS, make_predictor, name_of
from forefetch.predict.training_data import TrainingPart
from forefetch.predict.variables.catalog import LogCatalog
from forefetch.predict.variables.predictor import WithVariables
from forefetch.traffic.prepare import traffic_of
from forefetch.traffic.split import Split, split

_SHOWN, _RANKED = 5, 20
_WHOLE_ANSWER = 32
_BATCH, _LEARNING_BATCH = 1 << 16, 64
_BINS = 10
_RESAMPLES = 2000
_GROUPS = 1000


@dataclass(frozen=True)
class Evaluation:
    """`predictors` has one row each:

    - `top1`, `top3`, `top5`, `top20`: the share of scored requests that were among that many guesses;
    - `mrr20`: the mean of 1 / the rank of the first right guess, or 0 where that is past 20;
    - `coverage`: the share with a guess other than the fallback, and `precision`: top-1 on those;
    - `answer_precision`, `answer_size`: for `union` and for solutions of several pages, the share of
      covered requests on which any URL of the answer came, and the answer's mean size;
    - `calibration_error` of the first guess;
    - `gap_low`, `gap_high`: a 95% interval for its `top1` less that of the best predictor.
    """

    scored: int
    predictors: pl.DataFrame
    _urls: pl.Series = field(repr=False)
    _actual: NDArray[np.int32] = field(repr=False)
    _guesses: dict[str, NDArray[np.int32]] = field(repr=False)

    def predictions(self) -> pl.DataFrame:
        """A row per scored request, in order: `actual`, and `predicted`, a struct of URLs by predictor."""
        predicted = pl.DataFrame(
            {name: named(self._urls, items[:, :_SHOWN]) for name, items in self._guesses.items()}
        )
        return pl.DataFrame({"actual": self._urls.gather(self._actual), "predicted": predicted.to_struct()})


@taking(EvaluateOptions)
def evaluate(log: LogInput, options: EvaluateOptions) -> Evaluation:
    """Train on the start of a log, and score each predictor's guesses on what follows.

    `predictors` may also hold objects with `fit` and `predict`. A guess is right anywhere inside `window`.
    """
    rules, given = CaseSettings(**values_of(options, CaseOptions)), options.predictors
    chosen = [given] if isinstance(given, str) else list(given or PREDICTORS)
    for predictor in chosen:
        name_of(predictor)
    parts = split(traffic_of(log, options), options.train, options.test)
    return score(parts, TrainingPart(parts.train, rules, options.learn, wide=True), chosen)


class _TestSet(NamedTuple):
    """The test part after its visitors' earlier requests, and which rows are to be predicted."""

    events: Events
    in_test: NDArray[np.bool_]
    grouped: Events  # the same, one visitor after another
    cursors: NDArray[np.int64]  # in `grouped`, the request before each scored one
    answer_of: NDArray[np.int64]  # for each event, the scored request that it precedes, or -1
    visitor: NDArray[np.int32]
    visitor_keys: NDArray[np.uint64]  # by event


class _Answers(NamedTuple):
    item: NDArray[np.int32]
    basis: NDArray[np.int8]
    chance: NDArray[np.float32]


def score(parts: Split, training: TrainingPart, predictors: Sequence[str | PlainPredictor]) -> Evaluation:
    test = _test_set(parts)
    running = {name_of(predictor): make_predictor(predictor, training) for predictor in predictors}
    catalog = LogCatalog(parts.test.items)
    if isinstance(blend := running.get("blend"), Blend):
        running["blend"] = WithVariables(blend, training.variables, catalog, fetched=False)
    whole = {name for name, one in running.items() if getattr(one, "answers_with_several", False)}
    widths = {name: _WHOLE_ANSWER if name in whole else _RANKED for name in running}
    answers = _answer(test, running, widths, training if training.learning else None)
    right = {
        name: arrivals(test.grouped, test.cursors, one.item, training.shape.window) > 0
        for name, one in answers.items()
    }
    best = max(right.values(), key=lambda hits: hits[:, 0].sum())[:, 0].astype(np.int8)
    rows = []
    for name, hits in right.items():
        low, high = paired_interval(hits[:, 0] - best, test.visitor)
        rows.append(
            {"name": name, **_figures(answers[name], hits, name in whole), "gap_low": low, "gap_high": high}
        )
    guesses = {name: one.item for name, one in answers.items()}
    actual = test.grouped.item[test.cursors + 1]
    return Evaluation(len(actual), pl.DataFrame(rows), catalog.urls(), actual, guesses)


def _test_set(parts: Split) -> _TestSet:
    earlier = parts.train.requests.filter(
        pl.col("visitor").is_in(parts.test.requests["visitor"].unique().implode())
    )
    requests = pl.concat([earlier, parts.test.requests]).with_row_index("row")
    ordered = by_visitor(requests)
    grouped, row = events_of(ordered), ordered["row"].to_numpy()
    scored = np.flatnonzero((grouped.start == SAME_VISIT) & (row >= len(earlier)))
    if not len(scored):
        raise ForefetchError(
            "The log is too short: no visit in its test part has a second request to predict."
        )
    cursors = scored[np.argsort(row[scored])] - 1
    answer_of = np.full(len(row), -1)
    answer_of[row[cursors]] = np.arange(len(cursors))
    in_test = np.arange(len(row)) >= len(earlier)
    keys = parts.test.visitors["key"].to_numpy()[requests["visitor"].to_numpy()]
    visitors = ordered["visitor"].to_numpy()[cursors], keys
    return _TestSet(events_of(requests), in_test, grouped, cursors, answer_of, *visitors)


def _answer(
    test: _TestSet, running: dict[str, Predictor], widths: dict[str, int], learner: TrainingPart | None
) -> dict[str, _Answers]:
    size, batch = len(test.cursors), _LEARNING_BATCH if learner else _BATCH
    answers = {
        name: _Answers(
            np.empty((size, width), np.int32), np.empty((size, width), np.int8), np.empty(size, np.float32)
        )
        for name, width in widths.items()
    }
    learning = [(ngrams, ngrams.new_recent()) for ngrams in (learner.mined.values() if learner else ())]
    fitter = None
    if learner and "blend" in running:
        fitter = OnlineFitter(learner.ngrams(), learner.trends, learner.reranker)
    for first in range(0, len(test.in_test), batch):
        rows = slice(first, first + batch)
        events, asked = test.events.rows(rows), np.flatnonzero(test.answer_of[rows] >= 0)
        at = test.answer_of[rows][asked]
        for name, predictor in running.items():
            forecast, answer = predictor.observe(events, widths[name]), answers[name]
            answer.item[at], answer.basis[at] = forecast.item[asked], forecast.basis[asked]
            answer.chance[at] = forecast.next[asked, 0]
        weights = test.in_test[rows].astype(np.float64)
        if fitter:  # first, or the counts would give the events away
            (fitter.note if weights.all() else fitter.follow)(events)
        learning = [(ngrams, ngrams.learn(events, weights, recent)) for ngrams, recent in learning]
        if learner and fitter:
            learner.trends.learn(events, learner.traits, weights)
            if learner.traffic.timed and isinstance(blend := running["blend"], WithVariables):
                blend.learn(events, test.visitor_keys[rows], weights)
    return answers


def _figures(answers: _Answers, right: NDArray[np.bool_], whole: bool) -> dict[str, float]:
    own = answers.basis != FALLBACK
    covered = own[:, 0]
    answer = own if whole else own[:, :1]
    cases = max(int(covered.sum()), 1)
    return {
        **{f"top{top}": float(right[:, :top].any(axis=1).mean()) for top in (1, 3, 5, _RANKED)},
        "mrr20": float((right[:, :_RANKED] / np.arange(1, _RANKED + 1)).max(axis=1).mean()),
        "precision": int((right[:, 0] & covered).sum()) / cases,
        "coverage": float(covered.mean()),
        "answer_precision": int((right[:, : answer.shape[1]] & answer).any(axis=1).sum()) / cases,
        "answer_size": int(answer.sum()) / cases,
        "calibration_error": calibration_error(answers.chance, right[:, 0]),
    }


def calibration_error(chance: NDArray[np.float32], right: NDArray[np.bool_]) -> float:
    """The expected calibration error, over ten bins of equal count."""
    order = np.argsort(chance, kind="stable")
    excess = chance[order].astype(np.float64) - right[order]
    return float(sum(abs(part.sum()) for part in np.array_split(excess, _BINS)) / len(chance))


def paired_interval(difference: NDArray[np.int8], visitor: NDArray[np.int32]) -> tuple[float, float]:
    """A 95% bootstrap interval for the mean of `difference`, resampling visitors.

    Beyond a thousand visitors it resamples groups of them, which gives the same spread in bounded time.
    """
    group = visitor % _GROUPS
    sizes = np.bincount(group)
    sums, sizes = np.bincount(group, difference)[sizes > 0], sizes[sizes > 0]
    drawn = np.random.default_rng(0).integers(len(sizes), size=(_RESAMPLES, len(sizes)), dtype=np.int16)
    low, high = np.quantile(sums[drawn].sum(axis=1) / sizes[drawn].sum(axis=1), [0.025, 0.975])
    return float(low), float(high)
