"""A model: the site part, and with it the predictor part that caches and `predict` need."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, Self

import polars as pl

from forefetch.calls import checked
from forefetch.habit_rules.counts import HabitCounts
from forefetch.mining.sequences import SequenceCounts
from forefetch.mining.trends import TrendCounts
from forefetch.mining.variable_cases.counts import VariableCounts
from forefetch.predict import archive
from forefetch.predict.blend.reranker import shipped_weights
from forefetch.predict.explainer import Explainer
from forefetch.predict.secrets import without_secrets
from forefetch.predict.site import Site
from forefetch.traffic.visits import IDLE_SECONDS


@dataclass(frozen=True, repr=False)
class Model(Site):
    """Everything learned about a site. Made by `train`, opened by `load`.

    To the site's facts and verdicts it adds counts of requests under URL keys, and the network of `blend`.
    """

    sequences: SequenceCounts = field(default_factory=SequenceCounts)
    trends: TrendCounts = field(default_factory=TrendCounts)
    variables: VariableCounts = field(default_factory=VariableCounts)
    habits: HabitCounts = field(default_factory=HabitCounts)
    object_weights: tuple[float, ...] = ()  # the network; empty until it is fitted to this site
    page_weights: tuple[float, ...] = ()  # formats 1 and 2 have a second one, which lasts until the next fit

    @checked
    def predict(
        self,
        urls: str | Sequence[str],
        top: int = 3,
        *,
        objects: Literal["pages", "all"] | None = None,
        predictor: str = "blend",
    ) -> pl.DataFrame:
        """Guess the next request of a visit that made these, oldest first.

        Gives `url`, `probability`, and the `case` behind each guess, best first. The guesses are pages
        unless the visit holds an asset, or `objects` says otherwise.
        """
        return self._explainer.guess([urls] if isinstance(urls, str) else list(urls), top, objects, predictor)

    @checked
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file, without secrets. A failure leaves an earlier file there as it was."""
        archive.write(self.without_secrets(), path)

    def without_secrets(self) -> Self:
        """The model with no token, session id or e-mail address in it."""
        facts, variables, profile = without_secrets(self.facts, self.variables, self.history.profile)
        return replace(self, facts=facts, variables=variables, history=replace(self.history, profile=profile))

    def weights(self, objects: Literal["pages", "all"]) -> tuple[float, ...]:
        """The network's weights, for guessing pages or all objects."""
        return (self.page_weights if objects == "pages" else ()) or self.object_weights or shipped_weights()

    @cached_property
    def _explainer(self) -> Explainer:
        # A page that has gone keeps its counts, in case it comes back. One last 404 does not show that.
        seen = pl.col("last_seen")
        served = self.facts.frame.filter(
            (seen >= pl.col("last_gone")) | (seen >= self.facts.end - IDLE_SECONDS)
        )
        sequences = self.sequences.keeping(served["key"])
        trends = self.trends.keeping(served["key"])
        return Explainer(self.facts, sequences, trends, self.variables, self.weights)

    def __repr__(self) -> str:
        return f"<forefetch.Model of {self.facts.frame.height:,} URLs>"
