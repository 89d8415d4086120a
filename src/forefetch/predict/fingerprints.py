"""Fingerprints of the requests that a model has counted, to recognise them in a cut, copy or other log.

A fingerprint is a hash of the URL and of ten bits of the sender, too few to identify anybody. It is stored
with the request's second. The newest requests all have one. Of older ten-minute periods only a sample is
kept, and the share of the sample that is found again is taken to hold for the whole period.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forefetch.compiled import tight_kernel
from forefetch.traffic.encoding.dictionary import Mask

MOST_KEPT = 500_000

Seconds = NDArray[np.int64]
Keys = NDArray[np.uint64]

_REQUESTS = pl.Schema({"second": pl.Int64, "fingerprint": pl.UInt32, "length": pl.UInt8})
# A period keeps the fingerprints whose lowest `level` bits are 0.
_PERIODS = pl.Schema({"period": pl.Int64, "level": pl.Int64, "first": pl.Int64, "last": pl.Int64})
_PERIOD_SECONDS = 600
_MOST_PERIODS = 50_000  # about a year
_SENDERS = 1024
_NEARLY_ALL, _LEAST_SHARE = 0.97, 0.25
_LEAST_DISTINCT = 3


class RequestKeys(NamedTuple):
    """Requests as parallel arrays, with the `stable_keys` of their URLs and senders."""

    second: Seconds
    length: NDArray[np.uint8]  # how many seconds later a log may date the request; 0 if it is from a log
    url: Keys
    sender: Keys

    def fingerprints(self) -> NDArray[np.uint32]:
        mixed = (self.url + (self.sender & np.uint64(_SENDERS - 1))) * np.uint64(0x9E3779B97F4A7C15)
        return (mixed >> np.uint64(32)).astype(np.uint32)

    def rows(self, which: Mask) -> Self:
        return type(self)(self.second[which], self.length[which], self.url[which], self.sender[which])


@dataclass(frozen=True)
class Fingerprints:
    requests: pl.DataFrame = field(default_factory=_REQUESTS.to_frame)
    periods: pl.DataFrame = field(default_factory=_PERIODS.to_frame)

    @classmethod
    def of(cls, requests: RequestKeys) -> Self:
        columns = [requests.second, requests.fingerprints(), requests.length]
        frame = pl.DataFrame(columns, _REQUESTS, orient="col")
        second = pl.col("second")
        periods = frame.group_by(period=second // _PERIOD_SECONDS).agg(
            level=pl.lit(0, pl.Int64), first=second.min(), last=(second + pl.col("length")).max()
        )
        return cls(frame, periods.sort("period"))

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        """All the parts' requests, thinned to about `MOST_KEPT`."""
        periods = pl.concat(part.periods for part in parts).group_by("period")
        merged = cls(
            pl.concat((part.requests for part in parts), rechunk=True),
            periods.agg(pl.max("level"), pl.min("first"), pl.max("last")).sort("period"),
        )
        return merged._thinned()

    def from_proxy(self, wanted: bool) -> Self:
        """Only the requests that a proxy handed over, or only those that came from logs."""
        return type(self)(self.requests.filter((pl.col("length") > 0) == wanted), self.periods)

    def known(self, requests: RequestKeys) -> Mask:
        """Which of these requests, given in a log's order, were counted. Each fingerprint is used once."""
        known = np.zeros(len(requests.second), np.bool_)
        sampled, found = self._look_up(requests)
        if not found.any():
            return known
        # Another server's log matches too, the more so the less its senders tell apart. The rate of such
        # matches shows when the same requests are given each other's senders.
        _, by_chance = self._look_up(requests._replace(sender=np.roll(requests.sender, len(known) // 2)))
        chance = by_chance.sum() / max(len(by_chance), 1)
        sample = requests.rows(sampled)
        known[sampled] = found = _beyond_chance(sample, found, self._during(sample).height, chance)
        period = self._period_rows(requests.second)
        tried, hits = (np.bincount(period[rows], minlength=self.periods.height) for rows in (sampled, known))
        share = np.where(tried, hits / np.maximum(tried, 1), found.mean())
        # Outside the sample, that share of the senders is left out, and other ones in each period.
        lot = (requests.sender + period.astype(np.uint64) * np.uint64(633)) % np.uint64(_SENDERS)
        inside = self.overlaps(requests.second, requests.second + requests.length)
        return known | (inside & ~sampled & (lot < share[period] * _SENDERS))

    def overlaps(self, first: Seconds, last: Seconds) -> Mask:
        """Which of these ranges of seconds meet a time that has been counted."""
        reach = np.append(np.iinfo(np.int64).min, self.periods["last"].cum_max().to_numpy())
        inside: Mask = first <= reach[np.searchsorted(self.periods["first"].to_numpy(), last, side="right")]
        return inside

    def _look_up(self, requests: RequestKeys) -> tuple[Mask, Mask]:
        """Which requests would have a fingerprint here if they were counted, and which of those have one."""
        if (sampled := self.overlaps(requests.second, requests.second + requests.length)).any():
            level = self.periods["level"].to_numpy()[self._period_rows(requests.second)]
            sampled &= _in_sample(requests.fingerprints(), level)
        found = np.zeros(int(sampled.sum()), np.bool_)
        if len(found):
            sample = requests.rows(sampled)
            starts, ends, _ = _ordered(*(column.to_numpy() for column in self._during(sample)))
            other_starts, other_ends, order = _ordered(sample.second, sample.fingerprints(), sample.length)
            _match(starts, ends, other_starts, other_ends, found)
            found[order] = found.copy()
        return sampled, found

    def _during(self, requests: RequestKeys) -> pl.DataFrame:
        second = pl.col("second")
        first, last = requests.second.min(), (requests.second + requests.length).max()
        return self.requests.filter(second + pl.col("length") >= first, second <= last)

    def _period_rows(self, second: Seconds) -> NDArray[np.int64]:
        """The row of each second's period, or of the nearest before it."""
        after = np.searchsorted(self.periods["period"].to_numpy(), second // _PERIOD_SECONDS, side="right")
        return np.maximum(after - 1, 0)

    def _thinned(self) -> Self:
        """Sample down to `MOST_KEPT`: half of it for the newest periods, and half shared equally by all."""
        level = self.periods["level"].to_numpy()
        if self.requests.height <= MOST_KEPT and len(level) <= _MOST_PERIODS and not level.any():
            return self
        row = self._period_rows(self.requests["second"].to_numpy())
        fingerprint = self.requests["fingerprint"].to_numpy()
        counts = np.bincount(row[_in_sample(fingerprint, level[row])], minlength=len(level))
        if counts.sum() > MOST_KEPT:
            newer = counts.sum() - np.cumsum(counts)
            room = np.maximum(MOST_KEPT // 2 - newer, MOST_KEPT // 2 // min(len(level), _MOST_PERIODS) + 1)
            level = np.minimum(level + np.ceil(np.log2(np.maximum(counts / room, 1))).astype(np.int64), 32)
        kept = _in_sample(fingerprint, level[row]) & (row >= len(level) - _MOST_PERIODS)
        periods = self.periods.with_columns(level=level).tail(_MOST_PERIODS)
        return type(self)(self.requests.filter(kept), periods)


def _in_sample(fingerprint: NDArray[np.uint32], level: NDArray[np.int64]) -> Mask:
    kept: Mask = fingerprint & ((1 << level) - 1) == 0
    return kept


def _ordered(
    second: Seconds, fingerprint: NDArray[np.uint32], length: NDArray[np.uint8]
) -> tuple[Seconds, Seconds, NDArray[np.int64]]:
    """Each request as a range of numbers, sorted by fingerprint and time; and the rows in that order."""
    start = (fingerprint.astype(np.int64) << 32) + second % 2**32
    order = np.argsort(start, kind="stable")
    return start[order], (start + length.astype(np.int64))[order], order


@tight_kernel
def _match(starts: Seconds, ends: Seconds, other_starts: Seconds, other_ends: Seconds, matched: Mask) -> None:
    """Mark the other ranges that meet one of the first, using each of those once."""
    at = 0
    for row in range(len(matched)):
        while at < len(starts) and ends[at] < other_starts[row]:
            at += 1
        if at < len(starts) and starts[at] <= other_ends[row]:
            matched[row] = True
            at += 1


def _beyond_chance(requests: RequestKeys, found: Mask, counted: int, chance: float) -> Mask:
    """The matches that show a repeat, given how many requests of that time were `counted`.

    All do if one side is nearly a part of the other, or if they are many, varied and well above the rate of
    `chance`. Otherwise only unbroken runs do that are too long for chance. A health check that two servers
    both get is not varied.
    """
    fingerprint = requests.fingerprints()
    share = found.sum() / min(len(found), counted)
    varied = len(np.unique(fingerprint[found])) >= min(_LEAST_DISTINCT, found.sum())
    if share >= _NEARLY_ALL or (share >= _LEAST_SHARE and varied and found.mean() > 2 * chance):
        return found
    rows = pl.DataFrame({"second": requests.second, "fingerprint": fingerprint, "run": np.cumsum(~found)})
    distinct = pl.min_horizontal(pl.col("second", "fingerprint").n_unique().over("run"))
    lengths = rows.filter(found).select(distinct).to_series().to_numpy()
    kept = found.copy()
    kept[found] = (lengths >= _LEAST_DISTINCT) & (len(found) * chance**lengths < 0.01)
    return kept
