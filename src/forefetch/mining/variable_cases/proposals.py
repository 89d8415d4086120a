"""Applying the general cases: the URLs that may follow each request, and the cases as people read them."""

import re
import string
from functools import cache

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forefetch.mining.variable_cases.counter import VariableCounter
from forefetch.mining.variable_cases.templates import STEP_DIGITS
from forefetch.mining.variable_cases.variables import LONGEST_URL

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


def readable(templates: str) -> str:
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
