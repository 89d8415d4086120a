"""Making up the URLs that cases with variables expect after a request."""

import string
from collections import defaultdict
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forefetch.arrays import grown
from forefetch.mining.events import SAME_VISIT, Events
from forefetch.mining.variable_cases.counter import WINDOW, count_cases
from forefetch.mining.variable_cases.counts import PLACEHOLDER, VariableCounts, holds_token
from forefetch.mining.variable_cases.cutting import cut_urls
from forefetch.mining.variable_cases.templates import LONGEST_URL, STEP_DIGITS
from forefetch.predict.variables.catalog import UrlCatalog
from forefetch.traffic.visits import IDLE_SECONDS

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
        # The predictor fills in the rest.
        ("results", "i2"),  # the place of its case's record
        ("pages", "i1"),  # requested since it was made
        ("refused", "?"),  # the visit had used up its allowance
    ],
    align=True,
)

_DOUBT = 1.0  # imagined occurrences of a problem after which nothing came
_SPECIFIC_ENOUGH = 20  # occurrences of a problem from which the more general reading is not asked
_CASES_PER_PROBLEM = 16
_JUDGED_ALONG = 1 << 12
_UNJUDGED, _CLEAN, _HOLDS_TOKEN = range(3)
_GROWTH = 1.125  # the cases in use are renewed whenever the events seen have grown by this factor
_MOST_EVENTS = 20_000  # that wait to be added to the counts for good
_MOST_CONTEXT = 200_000  # events that are counted, and kept for what may still follow them
_ASSETS_IN_CONTEXT = 32  # of a visit; they tell how far a page lies back
_MOST_ROWS = 50_000  # of what is learned, unless the first counts have more


class Proposer:
    """Applies the general cases among `counts` to the URLs of a catalog, and may go on learning."""

    def __init__(self, counts: VariableCounts, catalog: UrlCatalog) -> None:
        self._counts, self._catalog, self._most_rows = counts, catalog, max(counts.frame.height, _MOST_ROWS)
        self._verdicts = np.zeros(0, np.int8)  # by item
        self._new: list[NDArray[Any]] = []  # the columns of the events that `_counts` lacks
        self._context = pl.DataFrame()  # the latest counted events of each open visit
        self._seen, self._counted = 0, -1  # so the first call counts, and compiles, even with no events
        self.has_had_cases = False
        self._use(counts)

    def _use(self, counts: VariableCounts) -> None:
        cases = counts.general().sort("count", descending=True, maintain_order=True)
        cases = cases.filter(pl.int_range(pl.len()).over("problem") < _CASES_PER_PROBLEM)
        count, next_, between = (cases[name].to_numpy() for name in ("count", "next", "between"))
        self._cases = np.zeros(cases.height, GUESS)
        self._cases["case"], self._cases["timely_share"] = cases["key"], cases["timely"] / count
        self._cases["next_share"] = next_ / count
        self._cases["later_share"] = (count - next_ + _DOUBT) / (between + 2 * _DOUBT)
        self._cases["is_step"] = cases["templates"].str.contains(r"\{..[+-]")
        # Each problem's most frequent cases: their place in `_cases`, count, total and templates.
        self._by_problem: dict[int, list[tuple[int, float, float, str]]] = defaultdict(list)
        self.has_had_cases |= cases.height > 0
        for case in cases.with_row_index()["problem", "index", "count", "total", "templates"].rows():
            self._by_problem[case[0]].append(case[1:])

    def propose(
        self, items: NDArray[np.int32], is_page: NDArray[np.bool_], weights: NDArray[np.float32], least: float
    ) -> NDArray[np.void]:
        """The URLs whose chance, times the weight of the request that they follow, is at least `least`.

        Each has a `GUESS`, in the order of the requests. None is built from a URL that holds a token.
        """
        rows, made = np.flatnonzero(weights >= least), []
        if not len(rows):
            return self._cases[:0]
        cut = cut_urls(self._catalog.urls_of(items[rows]), is_page[rows])
        columns = rows, weights[rows], 1 + is_page[rows], cut.urls["problem"], cut.urls["first"]
        for row, weight, readings, problems, first in zip(*(one.tolist() for one in columns), strict=True):
            for reading in range(readings):
                total, values = 0.0, None
                for place, count, total, templates in self._by_problem.get(problems[reading], ()):
                    if (soon := weight * count / (total + _DOUBT)) < least:
                        break
                    values = values or cut.values(first[reading], first[reading + 1])
                    if url := _filled_in(templates, values):
                        made.append((row, place, soon, url))
                if total >= _SPECIFIC_ENOUGH:
                    break
        if not made:
            return self._cases[:0]
        after, places, chances, urls = zip(*made, strict=True)
        proposals: NDArray[np.void] = self._cases[list(places)]
        proposals["row"], proposals["soon"] = after, chances
        proposals = proposals[clean := self._are_clean(items[proposals["row"]])]
        proposals["item"] = self._catalog.intern_made_up(pl.Series("url", urls).filter(clean))
        return proposals

    def learn(
        self,
        events: Events,
        visitors: NDArray[np.uint64],
        weights: NDArray[np.float64],
        is_page: NDArray[np.bool_],
    ) -> None:
        """Take further events, as `count_cases` does; `is_page` is by item.

        Counting is done in rounds, so these events affect guesses only from the next round on.
        """
        columns: list[Any] = [*events, visitors, weights]
        if not self._new:
            self._new = [column[:0] for column in columns]
            self._context = self._uncounted()
        self._new = [np.concatenate(parts) for parts in zip(self._new, columns, strict=True)]
        self._seen, is_full = self._seen + len(weights), len(self._new[0]) >= _MOST_EVENTS
        if self._seen <= self._counted * _GROWTH and not is_full:
            return
        self._use(counts := self.counts(is_page))
        self._counted = self._seen
        if is_full:
            self._context = _context_of(pl.concat([self._context, self._uncounted()]), is_page)
            self._counts, self._new = counts.pruned(self._most_rows), [column[:0] for column in self._new]

    def counts(self, is_page: NDArray[np.bool_]) -> VariableCounts:
        """The first counts, with those of all the events that `learn` has taken."""
        new = self._uncounted()
        rows = pl.concat([self._context.join(new, on="slot", how="semi", maintain_order="left"), new])
        *columns, visitors, weights = (column.to_numpy(writable=True) for column in rows)
        events = Events._make(columns)
        items, numbers = np.unique(events.item, return_inverse=True)
        cut = cut_urls(self._catalog.urls_of(items), is_page[items])
        learned = count_cases(cut, events._replace(item=numbers.astype(np.int32)), visitors, weights)
        return VariableCounts.merge([self._counts, VariableCounts(learned)])

    def _uncounted(self) -> pl.DataFrame:
        return pl.DataFrame(self._new, [*Events._fields, "visitor", "weight"], orient="col")

    def _are_clean(self, items: NDArray[np.int32]) -> NDArray[np.bool_]:
        """Whether each item's URL holds no token."""
        # Judging one URL takes about as long as judging thousands, so later calls take the next ids along.
        along = _JUDGED_ALONG if len(self._verdicts) else 0
        verdicts = self._verdicts = grown(self._verdicts, len(self._catalog))
        if len(new := items[verdicts[items] == _UNJUDGED]):
            new = np.union1d(new, np.arange(new.min(), min(new.min() + along, len(self._catalog))))
            urls = self._catalog.urls_of(new := new[verdicts[new] == _UNJUDGED])
            verdicts[new] = np.where(holds_token(urls), _HOLDS_TOKEN, _CLEAN) * (urls != "").to_numpy()
        clean: NDArray[np.bool_] = verdicts[items] == _CLEAN
        return clean


def _context_of(events: pl.DataFrame, is_page: NDArray[np.bool_]) -> pl.DataFrame:
    """The events that a later one may still be compared with, at weight 0: each open visit's latest."""
    starts, time = (pl.col("start") != SAME_VISIT).cum_sum(), pl.col("time")
    is_open = ((starts == starts.max()).over("slot")) & (time.max().over("slot") >= time.max() - IDLE_SECONDS)
    pages = is_page[events["item"].to_numpy()]
    later = pl.int_range(pl.len()).reverse().over("slot", pl.Series("page", pages))
    is_near = later < pl.Series(np.where(pages, WINDOW, _ASSETS_IN_CONTEXT))
    return events.filter(is_open, is_near).tail(_MOST_CONTEXT).with_columns(weight=0.0)


@lru_cache(1 << 12)
def _solution(templates: str) -> tuple[str, list[tuple[int, int, str]]]:
    """A case's solution as its beginning; then each variable's place, its step and the text after it."""
    beginning, *rest = PLACEHOLDER.split(templates.partition("\t")[2])
    variables = zip(rest[::3], rest[1::3], rest[2::3], strict=True)
    return beginning, [(int(name[1]) - 1, int(step or 0), text) for name, step, text in variables]


def _filled_in(templates: str, values: list[str | None]) -> str | None:
    """The URL that a case gives with these values, if any. Templates from a model file may be any text."""
    url, variables = _solution(templates)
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
