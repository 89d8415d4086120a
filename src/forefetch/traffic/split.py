"""Splitting traffic by time into a training part and a later test part."""

from dataclasses import dataclass

import numpy as np

from forefetch.errors import ForefetchError, UsageError
from forefetch.traffic.dataset import Traffic
from forefetch.traffic.funnel import SUCCESSES, WITHOUT_PREFETCHES
from forefetch.units import count_or_share


@dataclass(frozen=True)
class Split:
    """Two consecutive parts of one `Traffic`, with its ids. A visit may run from one into the other."""

    train: Traffic
    test: Traffic


def split(traffic: Traffic, train: str | float = 0.8, test: str | float | None = None) -> Split:
    """Cut after `train` requests, a count or a share; the test is the next `test`, or all the rest.

    A clickstream has no times, so each cut moves on to the end of the visit in which it falls.
    """
    total = traffic.requests.height
    train_size = _size(train, total)
    test_size = total if test is None else _size(test, total)
    traffic.not_empty()
    middle = _boundary(traffic, train_size)
    end = _boundary(traffic, middle + test_size)
    if not 0 < middle < end:
        raise ForefetchError(_too_short(traffic, train, middle))
    return Split(traffic.rows(0, middle), traffic.rows(middle, end))


def _size(amount: str | float, total: int) -> int:
    number = count_or_share(amount, 1)
    if number == 0 or (number > 1 and not number.is_integer()):
        raise UsageError(f"A part of the split is a whole count, or a share above 0, and not {amount!r}.")
    # Rounded first, since 0.29 * 100 is just under 29.
    return int(round(count_or_share(amount, total), 6))


def _boundary(traffic: Traffic, row: int) -> int:
    row = min(row, traffic.requests.height)
    if traffic.timed or row == 0:
        return row
    visit = traffic.requests["visit"].to_numpy()
    return int(np.searchsorted(visit, visit[row - 1], side="right"))


def _too_short(traffic: Traffic, train: str | float, middle: int) -> str:
    count = traffic.requests.height
    advice = "" if traffic.keep_bots or not _mostly_bots(traffic) else "; --keep-bots counts bots too"
    return (
        f"The log is too short: {count:,} of its requests count, which leaves nothing to "
        f"{'train' if middle == 0 else 'test'} on with --train {train}{advice}."
    )


def _mostly_bots(traffic: Traffic) -> bool:
    return traffic.funnel.get(WITHOUT_PREFETCHES, 0) * 2 < traffic.funnel.get(SUCCESSES, 0)
