"""Leaving out the requests that a model has already counted.

A bookmark skips the part of a file that was read before. Fingerprints catch the rest: a frame, a cut or a
copy of an earlier log, and requests that come both from a proxy and in its own or its front end's log.
"""

from collections.abc import Generator, Iterable, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forefetch.logs.io.bookmarks import Bookmarks
from forefetch.logs.table import ParsedLog
from forefetch.predict.fingerprints import MOST_KEPT, Fingerprints, Keys, RequestKeys, Seconds
from forefetch.predict.history import FROM_PROXY, History
from forefetch.traffic.clients.forwarded import PRIVATE, real_client
from forefetch.traffic.encoding.dictionary import Mask, encode
from forefetch.traffic.encoding.keys import row_keys, stable_keys
from forefetch.training.tables import whole

Sender = Literal["client", "forwarded", "agent"]
"""What a fingerprint takes for the sender. Two logs of one request may have only one of these in common."""

_REASON = "counted before"
_AGENT_LENGTH = 200
# A log dates a request at its start or at its end, and a front end's clock and rounding differ a little.
_EARLIER_SECONDS, _LATER_SECONDS = 1, 2


class Marks(NamedTuple):
    """What a reading adds to the model's history, so that its lines are not counted again."""

    bookmarks: pl.DataFrame
    fingerprints: Fingerprints

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        bookmarks = pl.concat(part.bookmarks for part in parts)
        return cls(
            bookmarks.unique(["length", "digest"], keep="last", maintain_order=True),
            Fingerprints.merge([part.fingerprints for part in parts]),
        )

    def added_to(self, history: History) -> History:
        marks = self.merge([type(self)(history.bookmarks, history.logged), self])
        return replace(history, bookmarks=marks.bookmarks, logged=marks.fingerprints)


class RepeatFilter:
    """Pass the tables of one reading through `new_requests`, `remember` what is left, and take `marks`."""

    def __init__(self, history: History, account: ParsedLog) -> None:
        self.bookmarks = Bookmarks(history.bookmarks)
        self._counted, self._account = history.logged, account
        self._new = [Fingerprints()]
        self._by_agent = False  # the log repeats requests that are known by their agents

    def new_requests(self, tables: Iterable[pl.DataFrame]) -> Generator[pl.DataFrame, None, None]:
        for table in tables:
            yield self._without(table, self._repeated(table)) if _is_timed(table) else table

    def remember(self, block: pl.DataFrame) -> None:
        """Fingerprint requests that will be counted. This is cheapest once their texts are encoded."""
        if not _is_timed(block := whole([block])):
            return
        # If a proxy sees no addresses, it can find its unsaved requests in this log only by their agents.
        senders = _sender_keys(block, "agent") if self._by_agent else _best_sender_keys(block)
        self._new.append(Fingerprints.of(RequestKeys(*_times(block), row_keys(block["url"]), senders)))
        if sum(part.requests.height for part in self._new) > 4 * MOST_KEPT:
            self._new = [Fingerprints.merge(self._new)]

    def marks(self) -> Marks:
        return Marks(self.bookmarks.moved(), Fingerprints.merge(self._new))

    def _repeated(self, table: pl.DataFrame) -> Mask:
        second, length = _times(table)
        repeated = np.zeros(table.height, np.bool_)
        if not self._counted.overlaps(second, second + length).any():
            return repeated
        # A proxy hands each request over once, so only a log can have brought it before.
        counted = self._counted.from_proxy(False) if length.any() else self._counted
        urls = row_keys(table["url"])
        for sender in _senders_in(table):
            requests = RequestKeys(second, length, urls, _sender_keys(table, sender))
            known = counted.known(requests)
            # A file that has grown repeats nothing, though a client may repeat itself across the bookmark.
            if self.bookmarks.resumed and not length.any() and len(np.unique(second[known])) == 1:
                known = counted.from_proxy(True).known(requests)
            self._by_agent |= sender == "agent" and known.sum() > repeated.sum()
            repeated |= known
        return repeated

    def _without(self, table: pl.DataFrame, repeated: Mask) -> pl.DataFrame:
        if not repeated.any():
            return table
        self._account.skip(_REASON, "", table.filter(repeated).select(number=0, line="url"))
        self._account.requests -= int(repeated.sum())
        return table.filter(~repeated)


def _is_timed(table: pl.DataFrame) -> bool:
    return table["time"].count() == table.height > 0


def _times(table: pl.DataFrame) -> tuple[Seconds, NDArray[np.uint8]]:
    """The first second at which a log may date each request, and how many seconds later it also may."""
    second = table["time"].dt.epoch("s").to_numpy()
    if table["cache_status"][0] != FROM_PROXY:
        return second, np.zeros(len(second), np.uint8)
    began = table["time"].dt.epoch("us") / 1e6 - table["duration"].fill_null(0)
    first = np.maximum(began.to_numpy().astype(np.int64) - _EARLIER_SECONDS, second + _LATER_SECONDS - 255)
    return first, (second + _LATER_SECONDS - first).astype(np.uint8)


def _senders_in(table: pl.DataFrame) -> list[Sender]:
    return ["client", "forwarded", "agent"] if table["forwarded_for"].count() else ["client", "agent"]


def _sender_keys(table: pl.DataFrame, sender: Sender) -> Keys:
    if sender != "agent":
        return row_keys(table["client"] if sender == "client" else real_client(table, 1))
    agents = encode(table["agent"])
    return stable_keys(agents.values.cast(pl.String).str.head(_AGENT_LENGTH))[agents.ids]


def _best_sender_keys(table: pl.DataFrame) -> Keys:
    """By the visitor's address; or by the agent, where a few private addresses of front ends hide that."""
    clients = encode(real_client(table, 1))
    keys = stable_keys(clients.values)[clients.ids]
    hidden = clients.values.cast(pl.String).str.contains(PRIVATE).fill_null(True).to_numpy()[clients.ids]
    if hidden.any() and table["agent"].filter(hidden).n_unique() >= len(np.unique(keys[hidden])):
        return np.where(hidden, _sender_keys(table, "agent"), keys)
    return keys
