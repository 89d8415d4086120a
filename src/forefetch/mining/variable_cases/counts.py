"""Cases with variables as a part of the model."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forefetch.mining.count_table import floor_for
from forefetch.mining.counter import mined_requests
from forefetch.mining.stream import events_of, weights_of
from forefetch.mining.variable_cases.counter import VariableCounter
from forefetch.mining.variable_cases.proposals import readable
from forefetch.mining.variable_cases.table import SCHEMA, SKETCHES, SUMS, is_general
from forefetch.mining.variable_cases.url_texts import UrlTexts, holds_token
from forefetch.traffic.dataset import Objects, Traffic


@dataclass(frozen=True)
class VariableCounts:
    """How often each problem occurred, and each solution came after it, under keys of their templates."""

    frame: pl.DataFrame = field(default_factory=SCHEMA.to_frame)

    @classmethod
    def count(cls, traffic: Traffic) -> Self:
        """Count the requests, each by its `weight` column if there is one: 0 gives context only."""
        return cls(counter_of(traffic).table.frame())

    @classmethod
    def merge(cls, parts: Iterable[Self]) -> Self:
        frames = [part.frame for part in parts if part.frame.height]
        if len(frames) < 2:
            return cls(*frames)
        merged = (
            pl.concat(frames)
            .group_by("key")
            .agg(
                pl.col("problem", "is_page", "templates").max(),
                pl.col(SUMS).sum(),
                pl.col(SKETCHES).bitwise_or(),
            )
        )
        return cls(merged.select(SCHEMA.names()))

    def aged(self, factor: float) -> Self:
        return type(self)(self.frame.with_columns(pl.col(SUMS) * factor))

    def keeping(self, url_keys: pl.Series) -> Self:
        """A case belongs to no one URL, so it outlives those that it was learned from."""
        return self

    def largest(self, max_rows: int) -> Self:
        floor = floor_for(self.frame["count"].to_numpy(), max_rows)
        return type(self)(self.frame.filter(pl.col("count") > floor))

    def pruned(self, max_rows: int) -> Self:
        """The largest counts, with no text that could be a visitor's own: what may be stored.

        A case that is not yet general keeps only its key. Its next occurrence brings its text again.
        """
        frame = self.largest(max_rows).frame
        frame = frame.with_columns(pl.when(pl.Series(is_general(frame))).then("templates")).sort("key")
        shown = frame["templates"].drop_nulls()
        secret = shown.filter(holds_token(shown.str.replace_all(r"\{[^}]*\}", "1").str.replace("\t", "/")))
        return type(self)(frame.filter(~pl.col("templates").is_in(secret.implode()).fill_null(False)))

    def general(self) -> Self:
        """Only the cases that make guesses, and their problems."""
        cases = self.pruned(self.frame.height).frame.drop_nulls("templates")
        problems = self.frame.filter(pl.col("key").is_in(cases["problem"].implode()))
        return type(self)(pl.concat([cases, problems]))

    def counter(self, urls: UrlTexts, objects: Objects = "all") -> VariableCounter:
        """A counter that starts from these counts. For `pages`, the next request is the next page."""
        if objects == "all":
            return VariableCounter(urls, self.frame)
        pages = self.frame.filter(pl.col("is_page") | (pl.col("problem") == 0))
        return VariableCounter(urls, pages.with_columns(next="next_page", between="pages_between"))

    def listed(self) -> pl.DataFrame:
        """The general cases: `key`, `problem` and `solution` as routes, `count`, and the `total`."""
        frame = self.general().frame
        totals = frame.filter(problem=0).select(problem="key", total="count")
        cases = frame.drop_nulls("templates").join(totals, on="problem", how="left", maintain_order="left")
        cases = cases.with_columns(total=pl.max_horizontal("total", "count"))
        routes = pl.Series(list(map(readable, cases["templates"])), dtype=pl.String)
        parts = routes.str.splitn("\t", 2).struct
        return cases.select("key", "count", "total", problem=parts[0], solution=parts[1])


def counter_of(traffic: Traffic) -> VariableCounter:
    """A counter that has counted the traffic. A clickstream gives nothing, as its URLs are mere numbers."""
    counter = VariableCounter(UrlTexts(traffic.items))
    if traffic.timed:
        requests = mined_requests(traffic)
        counter.learn(events_of(requests), visitor_keys(traffic, requests), weights_of(requests))
        counter.end_visits()
    return counter


def visitor_keys(traffic: Traffic, requests: pl.DataFrame) -> NDArray[np.uint64]:
    """The hash of each request's visitor."""
    keys: NDArray[np.uint64] = traffic.visitors["key"].to_numpy()[requests["visitor"].to_numpy()]
    return keys
