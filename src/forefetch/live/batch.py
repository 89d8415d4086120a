"""Live requests in columns: the one form in which the proxy and the warmer hand over and keep them."""

import io
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import polars as pl

from forefetch.logs.table import SCHEMA
from forefetch.traffic.encoding.requests import PERSONAL_USER
from forefetch.traffic.facts import UrlFacts
from forefetch.traffic.urls import plain_host

Text = str | bytes | None
Texts = Sequence[Text]

MOST_KEPT_BYTES = 32_000_000  # a million requests or more

_PACKED_REQUESTS, _PARTS_PER_TABLE, _LATEST_PARTS = 5000, 40, 4
_MOST_FACTS = 100_000
_NUMBERS = ("time", "status", "bytes", "personal", "duration")


class RequestBatch(NamedTuple):
    """Answered requests of any method, in time order, under the names of the request table's columns.

    Text may stay as the bytes that came, since only a value not seen before is decoded. None and the empty
    text both mean that there is no value.
    """

    time: Sequence[float]  # seconds since 1970
    client: Texts
    forwarded_for: Texts
    agent: Texts
    method: Texts
    host: Texts
    url: Texts
    referrer: Texts
    purpose: Texts
    tags: Texts
    status: Sequence[int]
    bytes: Sequence[int]
    content_type: Texts
    personal: Sequence[bool]  # not a stranger's request; a log cannot tell
    user: Texts  # as a log names one who is signed in
    duration: Sequence[float | None]  # in seconds, up to `time`
    cache_status: Texts

    @staticmethod
    def of_rows(rows: Sequence[Sequence[Any]]) -> "RequestBatch":
        """From one tuple a request, with the fields in this class's order."""
        return RequestBatch._make(zip(*rows, strict=True) if rows else [()] * len(RequestBatch._fields))

    @staticmethod
    def of_table(table: pl.DataFrame) -> "RequestBatch":
        columns = table.with_columns(
            pl.col("status").fill_null(200),
            pl.col("bytes").fill_null(0),
            time=pl.col("time").dt.epoch("us").fill_null(0) / 1e6,
            personal=pl.col("user").eq_missing(PERSONAL_USER),
        )
        return RequestBatch._make(columns[name].to_list() for name in RequestBatch._fields)

    @staticmethod
    def joined(batches: Iterable["RequestBatch"]) -> "RequestBatch":
        columns = zip(RequestBatch.of_rows([]), *batches, strict=True)
        return RequestBatch._make(list(chain.from_iterable(parts)) for parts in columns)

    def rows(self, which: Sequence[int]) -> "RequestBatch":
        return RequestBatch._make(list(map(column.__getitem__, which)) for column in self)

    def table(self) -> pl.DataFrame:
        """As the request table, for training."""
        texts = text_frame(**{name: getattr(self, name) for name in self._fields if name not in _NUMBERS})
        table = texts.with_columns(
            pl.all().replace("", None),
            time=(pl.Series(self.time, dtype=pl.Float64) * 1e6).cast(pl.Int64),
            status=pl.Series(self.status),
            bytes=pl.Series(self.bytes),
            duration=pl.Series(self.duration, dtype=pl.Float64),
        )
        personal = pl.Series(self.personal, dtype=pl.Boolean)
        table = table.with_columns(user=pl.when(personal).then(pl.lit(PERSONAL_USER)).otherwise("user"))
        absent = (pl.lit(None).alias(name) for name in SCHEMA if name not in table)
        return table.with_columns(absent).select(SCHEMA.names()).cast(SCHEMA)


def text_frame(**columns: Texts) -> pl.DataFrame:
    """The columns as a log would give them, but with the empty text for no value."""
    frame = pl.DataFrame(
        {name: list(map(_decoded, values)) for name, values in columns.items()},
        dict.fromkeys(columns, pl.String),
    )
    return frame.with_columns(plain_host(pl.col("host"))) if "host" in columns else frame


def _decoded(value: Text) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else value or ""


class KeptRequests:
    """Requests that wait for training. They hold addresses, so they wait in memory, compressed.

    If they keep waiting, the oldest are dropped.
    """

    def __init__(self) -> None:
        self._loose: list[RequestBatch] = []
        self._loose_requests = 0
        self._packed: deque[bytes] = deque()
        self.people = 0
        """How many of the requests are people's own."""
        self.facts = UrlFacts.merge([]).frame
        """Evidence from requests that could not be kept, against URLs that may be named now."""

    def size(self) -> int:
        return sum(map(len, self._packed))

    def add(self, batch: RequestBatch, people: int) -> None:
        self._loose += [batch] if batch.time else []
        self._loose_requests += len(batch.time)
        self.people += people
        if self._loose_requests >= _PACKED_REQUESTS:
            self._pack()

    def add_facts(self, facts: pl.DataFrame) -> None:
        """A URL's first row stands, since a later one would repeat it and the requests kept meanwhile."""
        unique = pl.concat([self.facts, facts]).unique("key", keep="first", maintain_order=True)
        self.facts = unique.tail(_MOST_FACTS)

    def tables(self) -> Iterator[pl.DataFrame]:
        """All of them, oldest first, as request tables of bounded size."""
        self._pack()
        parts = list(self._packed)
        for first in range(0, len(parts), _PARTS_PER_TABLE):
            yield pl.concat(map(pl.read_parquet, parts[first : first + _PARTS_PER_TABLE]))

    def latest(self) -> list[RequestBatch]:
        """The last few thousands, as they were added."""
        self._pack()
        return [RequestBatch.of_table(pl.read_parquet(part)) for part in list(self._packed)[-_LATEST_PARTS:]]

    def _pack(self) -> None:
        if self._loose_requests:
            table, packed = RequestBatch.joined(self._loose).table(), io.BytesIO()
            table.write_parquet(packed, compression_level=1, statistics=False)
            self._packed.append(packed.getvalue())
        self._loose, self._loose_requests = [], 0
        while self.size() > MOST_KEPT_BYTES:
            self._packed.popleft()
