"""A sample of a log, taken as it is read, from which the site is profiled before anything is counted."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import polars as pl

from forefetch.logs.table import SCHEMA
from forefetch.traffic.encoding.keys import row_keys
from forefetch.traffic.profiling import SAMPLE_ROWS
from forefetch.training.spill_buffer import detached
from forefetch.training.tables import stacked, whole

_FEW_ROWS = SAMPLE_ROWS // 10
_VISITOR = ("client", "agent", "forwarded_for")


@dataclass(frozen=True)
class LogSample:
    """The number of requests, and some of them. It is the same however they were cut into blocks."""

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
