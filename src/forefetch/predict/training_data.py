"""What predictors are made from: the training part of a log, or the counts of a model."""

from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from forefetch.habit_rules.predictor import HabitsPredictor
from forefetch.mining.case_settings import CaseSettings
from forefetch.mining.cases import STRINGS, CaseShape
from forefetch.mining.counter import NgramCounts
from forefetch.mining.stream import Traits, by_visitor, events_of, traits_of, without_crawlers
from forefetch.mining.trends import Trends
from forefetch.mining.variable_cases.counts import VariableCounts
from forefetch.predict.blend.fitting import adapted, examples_of
from forefetch.predict.blend.reranker import Reranker, shipped_weights
from forefetch.traffic.dataset import Traffic


@dataclass
class ModelCounts:
    """The counts and weights of one stream of a model."""

    counts: NgramCounts
    reranker: Reranker
    trends: Trends
    personal: HabitsPredictor | None = None
    rules: CaseSettings = field(default_factory=CaseSettings)
    shape: CaseShape = STRINGS

    def ngrams(self, shape: CaseShape = STRINGS) -> NgramCounts:
        return self.counts

    def habits(self) -> HabitsPredictor:
        self.personal = self.personal or HabitsPredictor()
        return self.personal


class TrainingPart:
    """What predictors learn from the training part of a log. Each count is made when it is first asked for.

    With `learning`, the counts will go on growing in the test. With `wide`, long rankings will be asked for.
    For either, the reranker is fitted from scratch; otherwise it is adapted to the site as a model's is.
    """

    def __init__(
        self, traffic: Traffic, rules: CaseSettings | None = None, learning: bool = False, wide: bool = False
    ) -> None:
        self.traffic, self.rules = traffic, rules or CaseSettings()
        self.learning, self._wide = learning, wide
        self.shape = self.rules.shape(traffic.timed)
        self.mined: dict[CaseShape, NgramCounts] = {}

    @cached_property
    def requests(self) -> pl.DataFrame:
        return without_crawlers(self.traffic.requests, self.traffic.keep_bots)

    @cached_property
    def traits(self) -> Traits:
        return traits_of(self.traffic.items)

    def ngrams(self, shape: CaseShape = STRINGS) -> NgramCounts:
        if shape not in self.mined:
            ngrams = NgramCounts(self.traits, shape, for_blend=shape == STRINGS)
            ngrams.learn(events_of(by_visitor(self.requests)))
            self.mined[shape] = ngrams
        return self.mined[shape]

    @cached_property
    def trends(self) -> Trends:
        trends = Trends()
        trends.learn(events_of(self.requests), self.traits)
        return trends

    @cached_property
    def reranker(self) -> Reranker:
        if not (self._wide or self.learning):
            return adapted(shipped_weights(), self.ngrams().copy(), self.requests)
        reranker = Reranker()
        examples = examples_of(self.ngrams().copy(), self.requests, learning=self.learning, wide=self._wide)
        examples.fit(reranker)
        return reranker

    @cached_property
    def variables(self) -> VariableCounts:
        return VariableCounts.count(self.traffic)

    def habits(self) -> HabitsPredictor:
        """Habits are learned online, from the visitor's earlier events."""
        return HabitsPredictor()


TrainingData = TrainingPart | ModelCounts  # what predictors are made from
