"""The URL of each item as compiled code takes it: its text, its variables and the keys of its problems."""

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from forefetch.arrays import grown
from forefetch.compiled import as_int, tight_kernel
from forefetch.mining.variable_cases.templates import TEMPLATE_ROOM, Variables, digest, write_problem
from forefetch.mining.variable_cases.variables import (
    OPAQUE,
    READINGS,
    URL_RECORD,
    VARIABLE,
    Text,
    find_variables,
)
from forefetch.traffic.safety import url_rules
from forefetch.traffic.safety.settings import Reason, SafetyRules

_AT_ONCE, _JUDGED_ALONG = 1 << 13, 1 << 12


class UrlTexts:
    """URLs by item id. One thread uses this at a time."""

    def __init__(self, items: pl.DataFrame | None = None) -> None:
        self.records, self.variables = np.zeros(0, URL_RECORD), np.zeros(0, VARIABLE)
        self.text = np.zeros(0, np.uint8)
        self._text_used = self._variables_used = self._text_unused = 0
        if items is not None:
            self.name(np.arange(items.height), items["url"], items["is_page"].to_numpy())

    def name(self, items: NDArray[np.integer], urls: pl.Series, is_page: ArrayLike) -> None:
        """Set the URLs of these ids, which may have had others."""
        records = self.records = grown(self.records, int(items.max(initial=0)) + 1)
        self._text_unused += int((records["end"][items] - records["start"][items]).sum())
        records[items] = 0
        self.revise(items, np.asarray(is_page, np.bool_), np.False_)
        if self._text_unused * 2 > self._text_used:  # store the others anew, without the gaps between them
            others = np.flatnonzero(records["end"])
            texts = self.texts(others)
            self._text_used = self._variables_used = self._text_unused = 0
            self._store(others, texts)
        self._store(items.astype(np.int64), urls)

    def revise(
        self, items: NDArray[np.integer], is_page: NDArray[np.bool_], excluded: NDArray[np.bool_] | np.bool_
    ) -> None:
        """Say which of these are pages, and which must be in no case."""
        self.records["is_page"][items], self.records["readings"][items] = is_page, (1 + is_page) * ~excluded

    def texts(self, items: NDArray[np.integer]) -> pl.Series:
        """The URLs of these items; empty for those that can be in no case."""
        text, spans = self.text.data, self.records[["start", "end"]][items].tolist()
        return pl.Series("url", [str(text[start:end], "utf-8") for start, end in spans], pl.String)

    def values(self, first: int, last: int) -> list[str | None]:
        """The values of a range of `variables`; None for each that must not be copied."""
        text, variables = self.text.data, self.variables[first:last].tolist()
        return [
            None if kind == OPAQUE else str(text[start:end], "utf-8") for start, end, kind, *_ in variables
        ]

    def are_clean(self, items: NDArray[np.int32]) -> NDArray[np.bool_]:
        """Whether each item's URL holds no token."""
        records = self.records
        if len(new := items[~records["is_judged"][items]]):
            # Judging one URL takes about as long as judging thousands, so the next ids are taken along.
            others = np.arange(new.min(), min(new.min() + _JUDGED_ALONG, len(records)))
            new = np.union1d(
                new, others[records["problem"][others].any(axis=1) & ~records["is_judged"][others]]
            )
            records["is_judged"][new], records["is_clean"][new] = True, ~holds_token(self.texts(new))
        clean: NDArray[np.bool_] = records["is_clean"][items]
        return clean

    def _store(self, items: NDArray[np.int64], urls: pl.Series) -> None:
        for first in range(0, len(items), _AT_ONCE):
            some, offset, used = items[first : first + _AT_ONCE], self._text_used, self._variables_used
            records = self.records.take(some)
            text, variables = find_variables(urls[first : first + _AT_ONCE], records)
            _set_keys(records, text, variables, np.empty(TEMPLATE_ROOM, np.uint8))
            for ends in (
                records["start"],
                records["path"],
                records["end"],
                variables["start"],
                variables["end"],
            ):
                ends += offset
            records["first"] += used
            self._text_used, self._variables_used = offset + len(text), used + len(variables)
            self.text = grown(self.text, self._text_used)
            self.variables = grown(self.variables, self._variables_used)
            self.text[offset : self._text_used], self.variables[used : self._variables_used] = text, variables
            self.records.put(some, records)


def holds_token(urls: pl.Series) -> NDArray[np.bool_]:
    """Which URLs hold a token, are private or act, whatever the user allows."""
    if urls.is_empty():
        return np.zeros(0, np.bool_)
    text = url_rules.url_verdicts(urls, None, "cache", SafetyRules(hosts="*"))
    firm = np.isin(text.firm, (Reason.SECRET, Reason.TOKEN_LIKE, Reason.PRIVATE, Reason.ACTION))
    held: NDArray[np.bool_] = firm | text.random
    return held


@tight_kernel
def _set_keys(records: NDArray[np.void], text: Text, variables: Variables, scratch: Text) -> None:
    for row in range(len(records)):
        url, first = records[row], as_int(0)
        url.key = digest(text, url.start, url.end, np.uint64(0))
        for reading in range(READINGS):
            if url.carried[reading]:
                own = variables[url.first[reading] : url.first[reading + 1]]
                end = write_problem(text, url, own, scratch, first)
                url.problem[reading] = digest(scratch, first, end, np.uint64(0))
