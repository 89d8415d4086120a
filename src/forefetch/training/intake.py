"""The first stage of training: take in the requests that a model has not counted, and sample them.

A bookmark skips the part of a file that was read before. Fingerprints catch the rest: a cut or a copy of an
earlier log, and requests that come both from a proxy and in its own or its front end's log.
"""

from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forefetch.logs.io.bookmarks import Bookmarks
from forefetch.logs.table import SCHEMA, ParsedLog
from forefetch.predict.fingerprints import MOST_KEPT, Fingerprints, Keys, RequestKeys, Seconds
from forefetch.predict.history import FROM_PROXY, History
from forefetch.traffic.clients.forwarded import PRIVATE, real_client
from forefetch.traffic.encoding.dictionary import Mask, encode
from forefetch.traffic.encoding.keys import row_keys, stable_keys
from forefetch.traffic.profiling import SAMPLE_ROWS
from forefetch.training.spill_buffer import detached
from forefetch.training.tables import blocks_of, stacked, whole

_FEW_ROWS = SAMPLE_ROWS // 10
_VISITOR = ("client", "agent", "forwarded_for")
Sender = Literal["client", "forwarded", "agent"]
"""What a fingerprint takes for the sender. Two logs of one request may have only one of these in common."""

_REASON = "counted before"
_AGENT_LENGTH = 200
# A log dates a request at its start or at its end, and a front end's clock and rounding differ a little.
_EARLIER_SECONDS, _LATER_SECONDS = 1, 2


@dataclass(frozen=True)
class LogSample:
    """The number of requests, and some of them to profile the site on, however they were cut into blocks."""

    requests: int = 0
    timed: int = 0
    step: int = 1  # one visitor in so many is in the sample
    visitors: pl.DataFrame = field(default_factory=pl.DataFrame)  # whole visitors, from the whole period
    first: pl.DataFrame = field(default_factory=pl.DataFrame)

    def adding(self, block: pl.DataFrame) -> Self:
        """With the next slim table."""
        timed = block["time"].count() if "time" in block.columns else 0
        return self.merge([self, type(self)(block.height, timed, visitors=block, first=block)])

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        requests = sum(part.requests for part in parts)
        # Steps are powers of two, so the sample of a longer log is a part of each earlier one.
        step = 1 if requests < 2 * SAMPLE_ROWS else 2 ** (requests // SAMPLE_ROWS).bit_length()
        samples = (part.visitors if part.step == step else _sampled(part.visitors, step) for part in parts)
        return cls(
            requests=requests,
            timed=sum(part.timed for part in parts),
            step=step,
            visitors=stacked(samples).head(2 * SAMPLE_ROWS - 1),
            first=stacked(part.first.head(_FEW_ROWS) for part in parts).head(_FEW_ROWS),
        )

    def table(self) -> pl.DataFrame:
        """The sample as a request table; or the first rows, if few visitors leave it next to empty."""
        return whole([max(self.visitors, self.first, key=len)]).cast(SCHEMA)


def _sampled(table: pl.DataFrame, step: int) -> pl.DataFrame:
    mixed = np.zeros(table.height, np.uint64)
    for turn, name in enumerate(_VISITOR):
        texts = table.get_column(name, default=pl.repeat(None, table.height, dtype=pl.String, eager=True))
        mixed ^= row_keys(texts) >> np.uint64(32 + turn)  # other bits than partitions go by
    sample = table.filter(mixed % np.uint64(step) == 0)
    return detached(sample) if pl.String in sample.dtypes else sample


@dataclass(frozen=True)
class Reading:
    """What reading some logs showed, and the marks that keep their lines from being counted again."""

    sample: LogSample
    parsed: ParsedLog
    bookmarks: pl.DataFrame
    fingerprints: Fingerprints

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        parsed, sample = ParsedLog(), LogSample.merge([part.sample for part in parts])
        for part in parts:
            parsed.add(part.parsed)
        bookmarks = pl.concat(part.bookmarks for part in parts)
        return cls(sample, parsed, bookmarks, Fingerprints.merge([part.fingerprints for part in parts]))

    def added_to(self, history: History) -> History:
        bookmarks = pl.concat([history.bookmarks, self.bookmarks])
        bookmarks = bookmarks.unique(["length", "digest"], keep="last", maintain_order=True)
        return replace(
            history, bookmarks=bookmarks, logged=Fingerprints.merge([history.logged, self.fingerprints])
        )


class Intake:
    """One reading of logs for training: it leaves out what the model has counted, and notes the rest.

    Files are read with its `account` and `bookmarks`; their tables go through `new_requests`, then `blocks`.
    If it `survives_damage`, a damaged file is only noted in the account, and the others are read.
    """

    def __init__(self, history: History, survives_damage: bool = False) -> None:
        self.account = ParsedLog(damaged={} if survives_damage else None)
        self.bookmarks = Bookmarks(history.bookmarks)
        self._counted, self._new, self._sample = history.logged, [Fingerprints()], LogSample()
        self._by_agent = False  # the log repeats requests that are known by their agents

    def new_requests(self, tables: Iterable[pl.DataFrame]) -> Generator[pl.DataFrame, None, None]:
        for table in tables:
            if _is_timed(table) and (repeated := self._repeated(table)).any():
                self.account.skip(_REASON, "", table.filter(repeated).select(number=0, line="url"))
                self.account.requests -= int(repeated.sum())
                table = table.filter(~repeated)
            yield table

    def blocks(self, tables: Iterable[pl.DataFrame], rows: int) -> Iterator[pl.DataFrame]:
        """Slim tables in blocks of so many `rows`, which are sampled and fingerprinted as they go by."""
        for block in blocks_of(tables, rows):
            self._sample = self._sample.adding(block)
            self._remember(whole([block]))
            yield block

    def reading(self) -> Reading:
        return Reading(self._sample, self.account, self.bookmarks.moved(), Fingerprints.merge(self._new))

    def _remember(self, block: pl.DataFrame) -> None:
        if not _is_timed(block):
            return
        # If a proxy sees no addresses, it can find its unsaved requests in this log only by their agents.
        senders = _sender_keys(block, "agent") if self._by_agent else _best_sender_keys(block)
        self._new.append(Fingerprints.of(RequestKeys(*_times(block), row_keys(block["url"]), senders)))
        if sum(part.requests.height for part in self._new) > 4 * MOST_KEPT:
            self._new = [Fingerprints.merge(self._new)]

    def _repeated(self, table: pl.DataFrame) -> Mask:
        second, length = _times(table)
        repeated = np.zeros(table.height, np.bool_)
        if not self._counted.overlaps(second, second + length).any():
            return repeated
        # A proxy hands each request over once, so only a log can have brought it before.
        counted = self._counted.from_proxy(False) if length.any() else self._counted
        urls = row_keys(table["url"])
        for sender in (
            ("client", "forwarded", "agent") if table["forwarded_for"].count() else ("client", "agent")
        ):
            requests = RequestKeys(second, length, urls, _sender_keys(table, sender))
            known = counted.known(requests)
            # A file that has grown repeats nothing, though a client may repeat itself across the bookmark.
            if self.bookmarks.resumed and not length.any() and len(np.unique(second[known])) == 1:
                known = counted.from_proxy(True).known(requests)
            self._by_agent |= sender == "agent" and known.sum() > repeated.sum()
            repeated |= known
        return repeated


def _is_timed(table: pl.DataFrame) -> bool:
    return table["time"].count() == table.height > 0


def _times(table: pl.DataFrame) -> tuple[Seconds, NDArray[np.uint8]]:
    """The first second at which a log may date each request, and how many seconds later it also may."""
    second = table["time"].dt.epoch("s").to_numpy()
    if not str(table["cache_status"][0]).startswith(FROM_PROXY):
        return second, np.zeros(len(second), np.uint8)
    began = table["time"].dt.epoch("us") / 1e6 - table["duration"].fill_null(0)
    first = np.maximum(began.to_numpy().astype(np.int64) - _EARLIER_SECONDS, second + _LATER_SECONDS - 255)
    return first, (second + _LATER_SECONDS - first).astype(np.uint8)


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
