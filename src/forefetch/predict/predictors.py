"""Every predictor, by name."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from forefetch.errors import UsageError
from forefetch.mining.events import Events, Forecast, Predictor
from forefetch.predict.blend.predictor import Blend
from forefetch.predict.custom import CustomPredictor, PlainPredictor
from forefetch.predict.reasoner import (
    CONFIDENT,
    DEFAULT_CASE,
    LONGEST,
    MARKOV,
    POPULAR,
    UNION,
    Reasoner,
    Strategy,
)
from forefetch.predict.training_data import TrainingData, TrainingPart


@dataclass(frozen=True)
class WithFallback:
    """A predictor that gives the guesses of `fallback` where `first` has none."""

    first: Predictor
    fallback: Predictor

    def observe(self, events: Events, width: int) -> Forecast:
        forecast, spare = self.first.observe(events, width), self.fallback.observe(events, width)
        silent = (forecast.item[:, :1] < 0).any(axis=1)
        for name in Forecast._fields:
            getattr(forecast, name)[silent] = getattr(spare, name)[silent]
        return forecast


def _cases(choice: int, training: TrainingData, length: int | None = None) -> Predictor:
    rules = training.rules
    shortest, longest = (length, length) if length else rules.lengths()
    ngrams = training.ngrams(training.shape._replace(length=max(longest, training.shape.length)))
    support = rules.support(ngrams.requests())
    return Reasoner(ngrams, Strategy(choice, shortest, longest, support, rules.confidence(), rules.solutions))


PREDICTORS: dict[str, Callable[[TrainingData], Predictor]] = {
    "popular": lambda training: Reasoner(training.ngrams(), POPULAR),
    "markov": lambda training: Reasoner(training.ngrams(), MARKOV),
    **{f"cb{length}": partial(_cases, CONFIDENT, length=length) for length in range(1, 6)},
    "longest-match": partial(_cases, LONGEST),
    "most-confident": partial(_cases, CONFIDENT),
    "union": partial(_cases, UNION),
    "habits": lambda training: WithFallback(training.habits(), Reasoner(training.ngrams(), DEFAULT_CASE)),
    "blend": lambda training: Blend(training.ngrams(), training.trends, training.reranker),
}


def name_of(predictor: str | PlainPredictor) -> str:
    if not isinstance(predictor, str):
        return str(getattr(predictor, "name", type(predictor).__name__))
    if predictor not in PREDICTORS:
        raise UsageError(f"There is no predictor {predictor!r}; choose from {', '.join(PREDICTORS)}.")
    return predictor


def make_predictor(predictor: str | PlainPredictor, training: TrainingPart) -> Predictor:
    """A predictor that knows the training counts, and no visitor yet."""
    if isinstance(predictor, str):
        return PREDICTORS[name_of(predictor)](training)
    return CustomPredictor(predictor, training)
