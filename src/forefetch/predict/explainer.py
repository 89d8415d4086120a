"""Guesses for one visit given as URLs, each with its reason in words."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace

import numpy as np
import polars as pl

from forefetch.errors import UsageError
from forefetch.mining import contexts
from forefetch.mining.count_table import TOP_K
from forefetch.mining.events import FALLBACK, MADE_UP, Predictor
from forefetch.mining.sequences import SequenceCounts
from forefetch.mining.stream import events_of, traits_of
from forefetch.mining.trends import TrendCounts
from forefetch.mining.variable_cases.counts import VariableCounts
from forefetch.predict.blend import candidates
from forefetch.predict.blend.predictor import Blend
from forefetch.predict.blend.reranker import Reranker
from forefetch.predict.predictors import PREDICTORS, name_of
from forefetch.predict.training_data import ModelCounts
from forefetch.predict.variables.catalog import LogCatalog
from forefetch.predict.variables.predictor import WithVariables
from forefetch.traffic.dataset import Objects
from forefetch.traffic.encoding.keys import stable_keys
from forefetch.traffic.facts import UrlFacts
from forefetch.traffic.kinds import is_page
from forefetch.traffic.urls import identity

_READING_SECONDS, _LOADING_SECONDS = 20.0, 1.0  # assumed before a page and an asset, as no times are given
_COLUMNS = pl.Schema({"url": pl.String, "probability": pl.Float64, "case": pl.String})
_PHRASES = {
    FALLBACK: "the default case: among the most requested",
    contexts.ANY: "among the most requested",
    contexts.SKIP: "two requests after {before}",
    contexts.PAGE: "after the page {page}",
    contexts.PAGE_STATE: "after the page {page} and these of its assets",
    contexts.TWO_PAGES: "after the page {page}, reached this way",
    contexts.TEMPLATE: "after URLs like {last}",
    contexts.NOVELTY: "after {last}, at this point of a visit",
    contexts.NEARBY: "soon after {last}",
    contexts.LINK: "the next page after {page}",
    contexts.LINK_BEFORE: "the next page after the one before {page}",
    contexts.LINK_BEFORE_THAT: "the next page after an earlier one of this visit",
    contexts.NEARBY_BEFORE: "soon after {before}",
    contexts.NEARBY_PAGE: "soon after the page {page}",
    candidates.NEIGHBOURS: "often in the same visits as these pages",
    candidates.TWO_STEPS: "often in visits like this one",
    candidates.FAST_LINK: "the next page after {page}, in the last minutes",
    candidates.SLOW_LINK: "the next page after {page}, in the last hours",
    candidates.SLOW_LINK_BEFORE: "the next page after the one before {page}, in the last hours",
    candidates.TRENDING: "among the most requested in the last hour",
    candidates.OWN: "already requested in this visit",
}
_VARIABLE_PHRASE = "after {problem} comes {solution} ({count:,.0f} of {total:,.0f} times)"


class Explainer:
    """Answers `Model.predict`. It loads each stream's counts when they are first needed."""

    def __init__(
        self,
        facts: UrlFacts,
        sequences: SequenceCounts,
        trends: TrendCounts,
        variables: VariableCounts,
        weights: Callable[[Objects], tuple[float, ...]],
    ) -> None:
        self._items, self._timed = facts.frame.select("url", "key", "is_page"), facts.end > 0
        self._traits = traits_of(self._items)
        self._sequences, self._trends, self._weights = sequences, trends, weights
        self._variables = variables.pruned(variables.frame.height)
        self._variable_cases = {case["key"]: case for case in self._variables.listed().to_dicts()}
        self._names_hosts = not self._items["url"].str.starts_with("/").all()
        self._streams: dict[Objects, ModelCounts] = {}

    def guess(self, urls: list[str], top: int, objects: Objects | None, predictor: str) -> pl.DataFrame:
        if not 1 <= top <= TOP_K:
            raise UsageError(f"top is from 1 to {TOP_K}, not {top}.")
        if objects not in (None, "pages", "all"):
            raise UsageError(f"objects must be 'pages' or 'all', not {objects!r}.")
        visit = self._visit(urls)
        objects = objects or ("pages" if visit["is_page"].all() else "all")
        visit = visit.filter("is_page") if objects == "pages" else visit
        if visit.is_empty():
            raise UsageError("Give at least one URL, and a page if the guesses are to be pages.")
        catalog = LogCatalog(self._items)
        visit = visit.with_columns(item=catalog.intern_made_up(visit["url"]))
        new = visit.filter(pl.col("item") >= self._items.height).unique("item", maintain_order=True)
        running = PREDICTORS[name_of(predictor)](self._stream(objects, new))
        whole: Predictor = running
        if self._variable_cases and isinstance(running, Blend):
            cases = self._variables.for_pages() if objects == "pages" else self._variables
            whole = WithVariables(running, cases, catalog, fetched=False)
        forecast = whole.observe(events_of(self._requests(visit)), top)
        names, rows = catalog.urls(), []
        for item, chance, basis in zip(
            *(column[-1].tolist() for column in (forecast.item, forecast.next, forecast.basis)), strict=True
        ):
            if basis == MADE_UP and isinstance(whole, WithVariables):
                case = _VARIABLE_PHRASE.format_map(self._variable_cases[whole.case_behind(item)])
                rows.append((names[item], round(chance, 6), case))
            elif item >= 0:
                count = total = 0.0
                if isinstance(running, Blend):
                    basis, count, total = running.explain(item)
                case = _phrase(basis, visit) + (f" ({count:,.0f} of {total:,.0f} times)" if total else "")
                rows.append((names[item], round(chance, 6), case))
        return pl.DataFrame(rows, _COLUMNS, orient="row")

    def _visit(self, urls: list[str]) -> pl.DataFrame:
        """The URLs as the model names them, with their keys and whether they are pages."""
        given = pl.DataFrame({"url": urls}, {"url": pl.String}).select(identity(pl.col("url")).alias("url"))
        # A model of one site knows paths, but people paste whole addresses.
        path = pl.col("url").str.replace(r"^(?i:https?)://[^/?]*/?", "/")
        known = np.isin(stable_keys(given["url"]), self._traits["key"]) | self._names_hosts
        given = given.select(pl.when(pl.Series(known, dtype=pl.Boolean)).then("url").otherwise(path))
        given = given.with_columns(key=stable_keys(given["url"]))
        found = given.join(self._items.drop("url"), on="key", how="left", maintain_order="left")
        return found.with_columns(pl.col("is_page").fill_null(is_page(pl.col("url"))))

    def _stream(self, objects: Objects, new: pl.DataFrame) -> ModelCounts:
        if objects not in self._streams:
            self._streams[objects] = ModelCounts(
                self._sequences.ngrams(objects, self._traits),
                Reranker(self._weights(objects)),
                self._trends.trends(objects, self._traits),
            )
        counts = copy(self._streams[objects].counts)
        if len(new):
            counts.set_traits(np.concatenate([self._traits, traits_of(new)], dtype=self._traits.dtype))
        return replace(self._streams[objects], counts=counts)

    def _requests(self, visit: pl.DataFrame) -> pl.DataFrame:
        gap = pl.when("is_page").then(_READING_SECONDS).otherwise(_LOADING_SECONDS) * self._timed
        return visit.select("item", time=gap.cum_sum(), visitor=0, visit=0, status=200, source=-1, access=0)


def _phrase(basis: int, visit: pl.DataFrame) -> str:
    urls, pages = visit["url"].to_list(), visit.filter("is_page")["url"].to_list()
    if basis not in _PHRASES:
        return "after " + " > ".join(urls[-basis:])
    return _PHRASES[basis].format(last=urls[-1], before=urls[-2:][0], page=(pages or urls)[-1])
