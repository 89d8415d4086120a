"""What one pass over the requests shows, before any are counted: enough to plan the rest."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import polars as pl

from forefetch.errors import ForefetchError
from forefetch.logs.table import SCHEMA
from forefetch.predict.fingerprints import Fingerprints
from forefetch.predict.history import History
from forefetch.traffic.encoding.keys import row_keys
from forefetch.traffic.profiling import SAMPLE_ROWS
from forefetch.training.repeats import LEARNED_LIVE, requests_of
from forefetch.training.spill_buffer import detached
from forefetch.training.tables import stacked, whole

_FEW_ROWS = SAMPLE_ROWS // 10
_VISITOR = ("client", "agent", "forwarded_for")


@dataclass(frozen=True)
class Survey:
    """Its sample comes out the same however the requests were cut into blocks."""

    requests: int = 0
    timed: int = 0
    step: int = 1  # one visitor in so many is in the sample
    sample: pl.DataFrame = field(default_factory=pl.DataFrame)  # whole visitors, from the whole period
    first: pl.DataFrame = field(default_factory=pl.DataFrame)
    fingerprints: Fingerprints = field(default_factory=Fingerprints)

    def adding(self, block: pl.DataFrame) -> Self:
        """With the next slim table."""
        block = block.drop(LEARNED_LIVE, strict=False)
        timed = block["time"].count() if "time" in block.columns else 0
        new = type(self)(block.height, timed, sample=block, first=block)
        if timed == block.height:
            new = replace(new, fingerprints=Fingerprints.of(requests_of(whole([block]))))
        return self.merge([self, new])

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        requests = sum(part.requests for part in parts)
        # Steps are powers of two, so the sample of a longer log is a part of each earlier one.
        step = 1 if requests < 2 * SAMPLE_ROWS else 2 ** (requests // SAMPLE_ROWS).bit_length()
        samples = (part.sample if part.step == step else _sampled(part.sample, step) for part in parts)
        return cls(
            requests=requests,
            timed=sum(part.timed for part in parts),
            step=step,
            sample=stacked(samples).head(2 * SAMPLE_ROWS - 1),
            first=stacked(part.first.head(_FEW_ROWS) for part in parts).head(_FEW_ROWS),
            fingerprints=Fingerprints.merge([part.fingerprints for part in parts]),
        )

    def continuing(self, history: History) -> History:
        """The history with the profile and the fingerprints that hold once these requests are in."""
        if not self.requests:
            return history
        if 0 < self.timed < self.requests or (history.profiled and history.profile.timed != bool(self.timed)):
            raise ForefetchError("One model cannot hold both a clickstream and logs with times.")
        history = replace(history, logged=Fingerprints.merge([history.logged, self.fingerprints]))
        return history

    def table(self) -> pl.DataFrame:
        """The sample as a request table; or the first rows, if few visitors leave it next to empty."""
        return whole([max(self.sample, self.first, key=len)]).cast(SCHEMA)


def _sampled(table: pl.DataFrame, step: int) -> pl.DataFrame:
    mixed = np.zeros(table.height, np.uint64)
    for turn, name in enumerate(_VISITOR):
        texts = table.get_column(name, default=pl.repeat(None, table.height, dtype=pl.String, eager=True))
        mixed ^= row_keys(texts) >> np.uint64(32 + turn)  # other bits than partitions go by
    sample = table.filter(mixed % np.uint64(step) == 0)
    return detached(sample) if pl.String in sample.dtypes else sample
