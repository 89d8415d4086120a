"""Cases with variables as a part of the model."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import polars as pl

from forefetch.mining.count_table import floor_for
from forefetch.mining.stream import events_of, mined_requests, weights_of
from forefetch.mining.variable_cases.counter import SCHEMA, SKETCHES, SUMS, count_cases
from forefetch.mining.variable_cases.cutting import cut_urls
from forefetch.traffic.dataset import Traffic
from forefetch.traffic.safety.token_levels import CLEAN, HOLDS_TOKEN, token_levels

PLACEHOLDER = re.compile(r"\{([inx][1-9])([+-][0-9]{1,10})?\}")
# A case is general once this many visitors have followed it, with this many different values. Until then it
# may be one visitor's doing, or one page's, and makes no guess.
LEAST_VARIETY = 3
_IS_GENERAL = pl.min_horizontal(pl.col("values", "visitors").bitwise_count_ones()) >= LEAST_VARIETY

_RANDOM_EXAMPLE = "x7Kq2Zp9Lw4Rt6Bn"


@dataclass(frozen=True)
class VariableCounts:
    """How often each problem occurred, and each solution came after it, under keys of their templates."""

    frame: pl.DataFrame = field(default_factory=SCHEMA.to_frame)

    @classmethod
    def count(cls, traffic: Traffic) -> Self:
        """Count the requests, each by its `weight` column if there is one. A clickstream's URLs give none."""
        if not traffic.timed:
            return cls()
        requests, items = mined_requests(traffic), traffic.items
        visitors = traffic.visitors["key"].to_numpy()[requests["visitor"].to_numpy()]
        cut = cut_urls(items["url"], items["is_page"].to_numpy())
        return cls(count_cases(cut, events_of(requests), visitors, weights_of(requests)))

    @classmethod
    def merge(cls, parts: Iterable[Self]) -> Self:
        frames = [part.frame for part in parts if part.frame.height]
        if len(frames) < 2:
            return cls(*frames)
        totals = pl.col(SUMS).sum(), pl.col(SKETCHES).bitwise_or()
        merged = pl.concat(frames).group_by("key").agg(*totals, pl.max("problem", "is_page", "templates"))
        return cls(merged.select(SCHEMA.names()))

    def aged(self, factor: float) -> Self:
        return type(self)(self.frame.with_columns(pl.col(SUMS) * factor))

    def largest(self, max_rows: int) -> Self:
        floor = floor_for(self.frame["count"].to_numpy(), max_rows)
        return type(self)(self.frame.filter(pl.col("count") > floor))

    def pruned(self, max_rows: int) -> Self:
        """The largest counts, with no text that could be a visitor's own: what may be stored.

        A case that is not yet general keeps only its key. Its next occurrence brings its text again.
        """
        frame = self.largest(max_rows).frame.with_columns(pl.when(_IS_GENERAL).then("templates")).sort("key")
        shown = frame["templates"].drop_nulls()
        plain = shown.str.replace_all(r"\{[in][^}]*\}", "1").str.replace("\t", "/")
        examples = (plain.str.replace_all(r"\{[^}]*\}", value) for value in ("1", _RANDOM_EXAMPLE))
        as_plain, as_random = np.split(token_levels(pl.concat(examples)), 2)
        secret = shown.filter((as_plain != CLEAN) | (as_random == HOLDS_TOKEN))
        return type(self)(frame.filter(~pl.col("templates").is_in(secret.implode()).fill_null(False)))

    def for_pages(self) -> Self:
        """The cases that lead to pages, with the next page taken as the next request."""
        pages = self.frame.filter(pl.col("is_page") | (pl.col("problem") == 0))
        return type(self)(pages.with_columns(next="next_page", between="pages_between"))

    def general(self) -> pl.DataFrame:
        """The rows of the cases that make guesses, each with the `total` of its problem."""
        totals = self.frame.filter(problem=0).select(problem="key", total="count")
        cases = self.frame.filter(_IS_GENERAL, pl.col("templates").is_not_null())
        cases = cases.join(totals, on="problem", how="left", maintain_order="left")
        return cases.with_columns(total=pl.max_horizontal("total", "count"))

    def listed(self) -> pl.DataFrame:
        """The cases that may be shown: `key`, `count`, `total`, and `problem` and `solution` as routes."""
        cases = self.pruned(self.frame.height).general()
        parts = pl.Series(map(_readable, cases["templates"]), dtype=pl.String).str.splitn("\t", 2).struct
        return cases.select("key", "count", "total", problem=parts[0], solution=parts[1])


def _readable(templates: str) -> str:
    """Templates as people write routes: `/article/:id?page=:id2+1`. A `*` matches a random string."""
    ids = dict.fromkeys(name for name, _ in PLACEHOLDER.findall(templates) if name[0] == "i")
    names = {variable: f":id{number if number > 1 else ''}" for number, variable in enumerate(ids, 1)}

    def named(found: re.Match[str]) -> str:
        return names.get(found[1], ":name" if found[1][0] == "n" else "*") + (found[2] or "")

    return PLACEHOLDER.sub(named, templates)
