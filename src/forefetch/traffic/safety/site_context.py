"""The judge's verdicts on numbered URLs while their evidence grows, for the replay and for live traffic."""

from collections.abc import Callable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forefetch.arrays import grown
from forefetch.traffic.facts import UrlFacts
from forefetch.traffic.safety.judge import Judge, combined
from forefetch.traffic.safety.privacy import kinds_of_urls
from forefetch.traffic.safety.response_rules import Kinds, Records
from forefetch.traffic.safety.settings import Purpose, SafetyRules
from forefetch.traffic.safety.url_rules import UrlVerdicts, Verdicts, holds_random, url_verdicts

_READING = np.dtype(
    [("read", "?"), ("firm", "i1"), ("suspect", "i1"), ("kind", "i1"), ("context", "i1"), ("judge", "i4")]
)
_FIRST_RENEWAL = 16
# Learning the routes takes time by the URL, so this many requests for each pass between two renewals.
_REQUESTS_PER_URL = 8


class SiteContext:
    """Holds a `Judge` of the facts so far, renews it as they grow, and remembers what it said of each item.

    `facts` gives those facts, and `urls` the URLs of some items.
    """

    def __init__(
        self,
        rules: SafetyRules,
        purpose: Purpose,
        facts: Callable[[], UrlFacts],
        urls: Callable[[NDArray[np.int64]], pl.DataFrame],
    ) -> None:
        self._rules, self._purpose, self._facts, self._urls = rules, purpose, facts, urls
        self._readings = np.zeros(1, _READING)
        self._judge: Judge | None = None
        self._judges = 0
        self.due = 0
        """The number of requests after which the judge is renewed."""

    @property
    def judge(self) -> Judge:
        if self._judge is None:
            self._judge, self._judges = Judge(self._facts(), self._rules), self._judges + 1
        return self._judge

    def share_judge(self, judges: dict[int, Judge]) -> None:
        """Use the judge that another context of the same requests has put in `judges`, or put this one."""
        if self._judge is None and self.due in judges:
            self._judge, self._judges = judges[self.due], self._judges + 1
        elif self._judge is None:
            judges.clear()
            judges[self.due] = self.judge

    def advance(self, requests: int, urls: int) -> None:
        """So many requests have been noted by now, for so many URLs."""
        if requests >= self.due:
            self._judge = None
            self.due = requests + max(min(requests, max(urls, 10_000) * _REQUESTS_PER_URL), _FIRST_RENEWAL)

    def kinds(self, items: NDArray[np.int64]) -> Kinds:
        self._read(items)
        kinds: Kinds = self._readings["kind"][items]
        return kinds

    def verdicts(self, items: NDArray[np.int64], own: Verdicts) -> Verdicts:
        """The reason against each item, given that of its `own` responses."""
        self._read(items)
        judge, readings = self.judge, self._readings
        if len(old := _distinct(items[readings["judge"][items] != self._judges])):
            readings["context"][old] = judge.context(self._urls(old)["url"], readings["suspect"][old])
            readings["judge"][old] = self._judges
        return combined(readings["firm"][items], readings["context"][items], own)

    def unseen(self, urls: pl.Series, records: Records) -> tuple[NDArray[np.bool_], NDArray[np.int64]]:
        """Whether made-up URLs with these records pass by their routes, and their likely sizes."""
        text = url_verdicts(urls, None, self._purpose, self._rules)
        verdicts, sizes = np.zeros(len(urls), np.int8), np.zeros(len(urls), np.int64)
        random = holds_random(urls)
        for rows, judge in ((~random, self.judge.inherited), (random, self.judge.with_copied_ids)):
            if rows.any():
                some = urls.filter(rows), UrlVerdicts._make(column[rows] for column in text), records[rows]
                verdicts[rows], sizes[rows] = judge(*some, self._purpose)
        return verdicts == 0, sizes

    def _read(self, items: NDArray[np.int64]) -> None:
        self._readings = readings = grown(self._readings, int(items.max(initial=0)) + 1)
        if len(new := _distinct(items[~readings["read"][items]])):
            urls = self._urls(new)
            text = url_verdicts(
                urls["url"], urls.get_column("is_page", default=None), self._purpose, self._rules
            )
            readings["firm"][new], readings["suspect"][new] = text.firm, text.suspect
            readings["kind"][new], readings["read"][new] = kinds_of_urls(urls["url"], text.random), True


def _distinct(items: NDArray[np.int64]) -> NDArray[np.int64]:
    return pl.Series(items).unique().to_numpy() if len(items) else items
