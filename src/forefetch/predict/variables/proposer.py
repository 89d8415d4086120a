"""Making up the URLs that cases with variables expect after a request."""

import string
from collections import defaultdict
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forefetch.mining.events import Events
from forefetch.mining.variable_cases.counts import (
    LEAST_VARIETY,
    PLACEHOLDER,
    VariableCounts,
)
from forefetch.mining.variable_cases.cutting import CutUrls, cut_urls
from forefetch.mining.variable_cases.templates import LONGEST_URL, SEGMENT_DIGITS, STEP_DIGITS
from forefetch.predict.moving_window import MovingWindows
from forefetch.predict.variables.catalog import UrlCatalog
from forefetch.traffic.access import CALL, HURRIED, PERSONAL, STREAMED
from forefetch.traffic.safety.token_levels import CLEAN, HOLDS_TOKEN, token_levels

GUESS = np.dtype(
    [
        ("case", "u8"),  # its key
        ("row", "i4"),  # of the request that it follows
        ("item", "i4"),
        ("soon", "f4"),  # the chance that it comes
        ("next_share", "f4"),  # and, if it does, that it is the next request
        ("later_share", "f4"),  # the same at each later request, while it has not come
        ("timely_share", "f4"),
        ("is_step", "?"),
        ("in_window", "?"),  # it must be fetched now, though other requests may come before it
        # The predictor fills in the rest.
        ("results", "i2"),  # the place of its case's record
        ("pages", "i1"),  # requested since it was made
        ("refused", "?"),  # the visit had used up its allowance
    ],
    align=True,
)

MOST_STEPS = 16  # the longest window in a series

_LEAST_IN_WINDOW = 0.3
_DOUBT = 1.0  # imagined occurrences of a problem after which nothing came
_SPECIFIC_ENOUGH = 20  # occurrences of a problem from which the more general reading is not asked
_CASES_PER_PROBLEM = 32


class _Case(NamedTuple):
    place: int  # among the guesses that the cases make
    count: float  # type: ignore[assignment]
    total: float
    templates: str
    step: int
    copies_id: bool
    shared_ids: int


class Proposer:
    """Applies the general cases among `counts` to the URLs of a catalog.

    With `windows`, the guesses are for a cache. For programs and players they then run several steps
    ahead. They may also copy a random id from a stranger's request whose answer could be shared, by a case
    that has led to such answers under several other ids.
    """

    def __init__(
        self, counts: VariableCounts, catalog: UrlCatalog, windows: MovingWindows | None = None
    ) -> None:
        self._windows = windows
        self._catalog = catalog
        self.has_had_cases = False
        self.use(counts)

    def use(self, counts: VariableCounts) -> None:
        """Make guesses by these counts from now on."""
        cases = counts.general().sort("count", descending=True, maintain_order=True)
        cases = cases.filter(pl.int_range(pl.len()).over("problem") < _CASES_PER_PROBLEM).with_columns(
            place=pl.int_range(pl.len()),
            step=pl.col("templates").str.extract(r"\{..([+-][0-9]{1,10})\}").cast(pl.Int64).fill_null(0),
            copies_id=pl.col("templates").str.contains(r"\t.*\{x"),
        )
        count, next_, between = (cases[name].to_numpy() for name in ("count", "next", "between"))
        self._cases = np.zeros(cases.height, GUESS)
        self._cases["case"], self._cases["timely_share"] = cases["key"], cases["timely"] / count
        self._cases["next_share"], self._cases["is_step"] = next_ / count, cases["step"] != 0
        self._cases["later_share"] = (count - next_ + _DOUBT) / (between + 2 * _DOUBT)
        self._by_problem: dict[int, list[_Case]] = defaultdict(list)  # the most frequent first
        self.has_had_cases |= cases.height > 0
        for problem, *case in cases.select("problem", *_Case._fields).rows():
            self._by_problem[problem].append(_Case(*case))

    def propose(
        self, events: Events, is_page: NDArray[np.bool_], weights: NDArray[np.float32], least: float
    ) -> NDArray[np.void]:
        """The URLs whose chance, times the weight of the request that they follow, is at least `least`.

        Each has a `GUESS`, in the order of the requests. None is built from a URL that holds a token.
        """
        rows, made = np.flatnonzero(weights >= least), []
        if not len(rows):
            return self._cases[:0]
        events, is_page = events.rows(rows), is_page[rows]
        cut = cut_urls(self._catalog.urls_of(events.item), is_page)
        readings, is_segment = 1 + (is_page | (events.access & CALL != 0)), events.access & STREAMED != 0
        in_window, windows, strides = self._windows_after(events, cut)
        columns = (one.tolist() for one in (weights[rows], readings, is_segment, in_window, windows, strides))
        requests = zip(cut.urls["problem"].tolist(), cut.urls["first"].tolist(), *columns, strict=True)
        for at, (problems, first, weight, readings, segment, hurried, window, stride) in enumerate(requests):
            floor = _LEAST_IN_WINDOW if hurried else least
            for reading in range(readings):
                cases, values = self._by_problem.get(problems[reading], []), None
                for case in _with_stride(cases, stride) if segment and stride else cases:
                    if (soon := weight * case.count / (case.total + _DOUBT)) < floor:
                        break
                    values = values or cut.values(first[reading], first[reading + 1])
                    for steps in range(1, 1 + (window if case.step else 1)):
                        url = _filled_in(case.templates, values, steps, segment)
                        if url and soon**steps >= floor:
                            made.append((at, case.place, soon**steps, url, case.copies_id, case.shared_ids))
                if cases and cases[0].total >= _SPECIFIC_ENOUGH:
                    break
        if not made:
            return self._cases[:0]
        after, places, chances, texts, copies_id, shared_ids = map(list, zip(*made, strict=True))
        urls = pl.Series("url", texts)
        # The text is judged in one call, which takes about as long for any number of URLs.
        sources = self._catalog.urls_of(events.item[after])
        levels = token_levels(pl.concat([sources, urls])).reshape(2, -1).max(axis=0)
        other_ids = np.bitwise_count(np.array(shared_ids, np.uint64) & ~cut.urls["id_bit"][after])
        may_copy = in_window[after] & (events.access[after] & PERSONAL == 0) & (other_ids >= LEAST_VARIETY)
        allowed = (levels != HOLDS_TOKEN) & (may_copy | (levels == CLEAN) & ~np.array(copies_id))
        # A call whose answers no cache has been able to keep could be an action.
        allowed &= (events.access[after] & CALL == 0) | (other_ids > 0)
        proposals: NDArray[np.void] = self._cases[places]
        proposals["row"], proposals["soon"], proposals["in_window"] = rows[after], chances, in_window[after]
        proposals = proposals.compress(allowed)
        proposals["item"] = self._catalog.intern_made_up(urls.filter(allowed))
        return proposals

    def _windows_after(self, events: Events, cut: CutUrls) -> tuple[NDArray[Any], ...]:
        """For each event: whether it has a window, how many steps that holds, and its series' stride."""
        in_window = (events.access & HURRIED != 0) & bool(self._windows)
        lengths, strides = np.ones(len(in_window), np.int64), np.zeros(len(in_window), np.int64)
        if self._windows and (rows := in_window & (cut.urls["series"] != 0)).any():
            series = events.rows(rows), cut.urls["series"][rows], cut.urls["number"][rows]
            lengths[rows], strides[rows] = self._windows.advance(*series, 1, MOST_STEPS)
        return in_window, lengths, strides


def _with_stride(cases: list[_Case], stride: int) -> list[_Case]:
    """The cases for a series that moves by `stride`. If that is a known step, it stands for all."""
    if not (same := [case for case in cases if case.step == stride]):
        return cases
    steps = sum(case.count for case in cases if case.step * stride > 0)
    others = (case for case in cases if case.step * stride <= 0)
    return sorted([same[0]._replace(count=min(steps, same[0].total)), *others], key=lambda case: -case.count)


@lru_cache(1 << 12)
def _solution(templates: str) -> tuple[str, list[tuple[int, int, str]]]:
    """A case's solution as its beginning; then each variable's place, its step and the text after it."""
    beginning, *rest = PLACEHOLDER.split(templates.partition("\t")[2])
    variables = zip(rest[::3], rest[1::3], rest[2::3], strict=True)
    return beginning, [(int(name[1]) - 1, int(step or 0), text) for name, step, text in variables]


def _filled_in(templates: str, values: list[str | None], steps: int, is_segment: bool) -> str | None:
    """The URL that a case gives with these values, if any. Templates from a model file may be any text."""
    url, variables = _solution(templates)
    for index, step, text in variables:
        if index >= len(values) or (value := values[index]) is None:
            return None
        if step:
            head = value.rstrip(string.digits)
            number = value[len(head) :]
            if not 0 < len(number) <= SEGMENT_DIGITS or (following := int(number) + step * steps) < 0:
                return None
            if int(number) >= 10**STEP_DIGITS and not is_segment:
                return None
            value = head + str(following).zfill(len(number) if number[0] == "0" else 0)
        url += value + text
    return url if len(url) <= LONGEST_URL and "{" not in url else None
