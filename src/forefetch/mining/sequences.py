"""N-gram counts as a model stores them: under URL keys, so that those of different logs add up."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import starmap, zip_longest
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forefetch.mining.count_table import TOTAL, CountTable, Rows, floor_for
from forefetch.mining.counter import NgramCounts, pooled_weights
from forefetch.mining.row_sums import SCHEMA, RowSums, summed
from forefetch.mining.stream import Traits, by_visitor, events_of, mined_requests, traits_of, weights_of
from forefetch.traffic.dataset import Objects, Traffic

_ROWS_PER_REQUEST, _ROWS_PER_URL = 3, 25  # a first guess at the size of a table
_STRIDE = 10_000  # requests between looks at the size of the table


@dataclass(frozen=True)
class SequenceCounts:
    """Counts over the stream of all requests, and over that of pages alone."""

    objects: pl.DataFrame = field(default_factory=SCHEMA.to_frame)
    pages: pl.DataFrame = field(default_factory=SCHEMA.to_frame)
    objects_floor: float = 0.0  # counts up to this may have been pruned
    pages_floor: float = 0.0

    @classmethod
    def count(cls, traffic: Traffic) -> Self:
        """Count the requests, each by its `weight` column if there is one: 0 gives context only."""
        return cls.merge(cls.count_in_parts(traffic, math.inf))

    @classmethod
    def count_in_parts(cls, traffic: Traffic, max_rows: float) -> Iterator[Self]:
        """Counts that add up to `count`'s. A part ends soon after a stream has `max_rows` rows."""
        traits, pages = traits_of(traffic.items), traffic.only("pages")
        if pages is traffic:
            yield from (cls(frame, frame) for frame in _counted(traffic, traits, max_rows))
            return
        streams = (_counted(stream, traits, max_rows) for stream in (traffic, pages))
        yield from starmap(cls, zip_longest(*streams, fillvalue=SCHEMA.to_frame()))

    @classmethod
    def merge(cls, parts: Iterable[Self]) -> Self:
        every = list(parts) or [cls()]
        return cls(
            summed([part.objects for part in every]),
            summed([part.pages for part in every]),
            max(part.objects_floor for part in every),
            max(part.pages_floor for part in every),
        )

    def aged(self, factor: float) -> Self:
        older = self.mapped(lambda frame: frame.with_columns(pl.col("count") * factor))
        return replace(
            older, objects_floor=self.objects_floor * factor, pages_floor=self.pages_floor * factor
        )

    def keeping(self, url_keys: pl.Series) -> Self:
        return self.mapped(lambda frame: to_urls(frame, url_keys))

    def pruned(self, max_rows: int) -> Self:
        """At most `max_rows` rows in each stream; the smallest counts go."""
        objects_floor, pages_floor = (
            floor_for(frame["count"].to_numpy(), max_rows) for frame in (self.objects, self.pages)
        )
        return type(self)(
            self.objects.filter(pl.col("count") > objects_floor),
            self.pages.filter(pl.col("count") > pages_floor),
            max(objects_floor, self.objects_floor),
            max(pages_floor, self.pages_floor),
        )

    def ngrams(self, objects: Objects, traits: Traits) -> NgramCounts:
        """One stream's counts as compiled code takes them; item ids are rows of `traits`."""
        ngrams, pages = NgramCounts(traits), objects == "pages"
        rows = rows_of(self.pages if pages else self.objects, traits)
        ngrams.restore(rows, self.pages_floor if pages else self.objects_floor)
        return ngrams

    def mapped(self, change: Callable[[pl.DataFrame], pl.DataFrame]) -> Self:
        """With the same change to both streams' tables."""
        return replace(self, objects=change(self.objects), pages=change(self.pages))


def _counted(traffic: Traffic, traits: Traits, max_rows: float) -> Iterator[pl.DataFrame]:
    requests = by_visitor(mined_requests(traffic))
    events = events_of(requests)
    weights = pooled_weights(events, weights_of(requests))
    ngrams, recent, sums = NgramCounts(traits), None, None
    expected = _ROWS_PER_REQUEST * len(weights) + _ROWS_PER_URL * np.count_nonzero(np.bincount(events.item))
    for start in range(0, len(weights), _STRIDE):
        rows = slice(start, start + _STRIDE)
        sums = sums or RowSums(_keys(traits), int(min(expected * (1 - start / len(weights)), max_rows)))
        recent = ngrams.learn(events.rows(rows), weights[rows], recent, sums.add_all)
        if len(sums) > max_rows or rows.stop >= len(weights):
            frame, sums = sums.finish(), None
            yield frame


def _keys(traits: Traits) -> NDArray[np.uint64]:
    """URL keys by item id, with 0 at index TOTAL."""
    return np.append(traits["key"], np.uint64(0))


def frame_of(table: CountTable, traits: Traits) -> pl.DataFrame:
    """A table's counts under URL keys."""
    rows = table.rows()
    return pl.DataFrame([rows.context, _keys(traits)[rows.item], rows.weight], SCHEMA, orient="col")


def rows_of(frame: pl.DataFrame, traits: Traits) -> Rows:
    """Stored counts under item ids, without those of URLs that `traits` lacks."""
    ids = pl.DataFrame({"next": _keys(traits), "item": np.append(np.arange(len(traits)), TOTAL).astype("i4")})
    rows = frame.join(ids, on="next", maintain_order="left")
    return Rows(*(rows[name].to_numpy(writable=True) for name in ("context", "item", "count")))


def to_urls(frame: pl.DataFrame, url_keys: pl.Series) -> pl.DataFrame:
    """The counts that lead to one of these URLs, and the totals."""
    return frame.filter(pl.col("next").is_in(url_keys.implode()) | (pl.col("next") == 0))
