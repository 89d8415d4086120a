"""Cases with variables as a part of the model, and the URLs that they propose after a request."""

import re
import string
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forefetch.mining.count_table import floor_for
from forefetch.mining.stream import events_of, mined_requests, weights_of
from forefetch.mining.variable_cases.counter import SCHEMA, SKETCHES, SUMS, VariableCounter, is_general
from forefetch.mining.variable_cases.templates import STEP_DIGITS
from forefetch.mining.variable_cases.url_texts import UrlTexts, holds_token
from forefetch.mining.variable_cases.variables import LONGEST_URL
from forefetch.traffic.dataset import Objects, Traffic

PROPOSAL = np.dtype(
    [
        ("case", "u8"),  # its key
        ("row", "i4"),  # of the request that it follows
        ("item", "i4"),  # for the caller to fill in
        ("soon", "f4"),  # the chance that it comes
        ("next_share", "f4"),  # and, if it does, that it is the next request
        ("later_share", "f4"),  # the same at each later request, while it has not come
        ("timely_share", "f4"),
        ("is_step", "?"),
    ],
    align=True,
)

_DOUBT = 1.0  # imagined occurrences of a problem after which nothing came
_SPECIFIC_ENOUGH = 20  # occurrences of a problem from which the more general reading is not asked
_PLACEHOLDER = re.compile(r"\{([inx][1-9])([+-][0-9]{1,3})?\}")

Solution = tuple[str, list[tuple[int, int, str]]]  # its beginning; then each variable, step and text after it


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
        totals = pl.col(SUMS).sum(), pl.col(SKETCHES).bitwise_or()
        merged = pl.concat(frames).group_by("key").agg(*totals, pl.max("problem", "is_page", "templates"))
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
        routes = pl.Series(list(map(_readable, cases["templates"])), dtype=pl.String)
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


def propose(
    counter: VariableCounter, items: NDArray[np.int32], weights: NDArray[np.float32], least: float
) -> tuple[NDArray[np.void], pl.Series]:
    """The URLs whose chance, times the weight of the request that they follow, is at least `least`.

    Each has a `PROPOSAL`, in the order of the requests. None is built from a URL that holds a token.
    """
    table, made, rows = counter.table, [], np.flatnonzero(weights >= least)
    cases_of, solution_of = cache(table.cases_of), cache(lambda case: _parsed(table.templates[case]))
    sources = counter.urls.records.take(items[rows])
    columns = rows, weights[rows], sources["readings"], sources["problem"], sources["first"]
    for row, weight, readings, problems, first in zip(*(column.tolist() for column in columns), strict=True):
        for reading in range(readings):
            (total, cases), values = cases_of(problems[reading]), None
            for count, case in cases:
                if (soon := weight * count / (max(total, count) + _DOUBT)) < least:
                    break
                values = values or counter.urls.values(first[reading], first[reading + 1])
                if url := _filled_in(solution := solution_of(case), values):
                    made.append((row, case, soon, any(step for _, step, _ in solution[1]), url))
            if total >= _SPECIFIC_ENOUGH:
                break
    proposals = np.zeros(len(made), PROPOSAL)
    if not made:
        return proposals, pl.Series("url", [], pl.String)
    proposals["row"], places, proposals["soon"], proposals["is_step"], urls = zip(*made, strict=True)
    used = table.rows.take(places)
    proposals["case"], proposals["next_share"] = used["key"], used["next"] / used["count"]
    proposals["later_share"] = (used["count"] - used["next"] + _DOUBT) / (used["between"] + 2 * _DOUBT)
    proposals["timely_share"] = used["timely"] / used["count"]
    clean = counter.urls.are_clean(items[proposals["row"]])
    return proposals[clean], pl.Series("url", urls, pl.String).filter(clean)


def _readable(templates: str) -> str:
    """Templates as people write routes: `/article/:id?page=:id2+1`. A `*` matches what may be a token."""
    ids = dict.fromkeys(name for name, _ in _PLACEHOLDER.findall(templates) if name[0] == "i")
    names = {variable: f":id{number if number > 1 else ''}" for number, variable in enumerate(ids, 1)}

    def named(found: re.Match[str]) -> str:
        return names.get(found[1], ":name" if found[1][0] == "n" else "*") + (found[2] or "")

    return _PLACEHOLDER.sub(named, templates)


def _parsed(templates: str) -> Solution:
    beginning, *rest = _PLACEHOLDER.split(templates.partition("\t")[2])
    variables = zip(rest[::3], rest[1::3], rest[2::3], strict=True)
    return beginning, [(int(name[1]) - 1, int(step or 0), text) for name, step, text in variables]


def _filled_in(solution: Solution, values: list[str | None]) -> str | None:
    """The URL that a solution gives with these values, if any. One from a model file may be any text."""
    url, variables = solution
    for index, step, text in variables:
        if index >= len(values) or (value := values[index]) is None:
            return None
        if step:
            head = value.rstrip(string.digits)
            number = value[len(head) :]
            if not 0 < len(number) <= STEP_DIGITS or int(number) + step < 0:
                return None
            value = head + str(int(number) + step).zfill(len(number) if number[0] == "0" else 0)
        url += value + text
    return url if len(url) <= LONGEST_URL and "{" not in url else None
