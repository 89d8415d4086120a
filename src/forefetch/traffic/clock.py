"""Protecting a model's sense of time from requests with wrong dates.

Ageing, staleness and held-out periods all count back from the latest request, so one line dated next year
would age everything. A long gap in the dates is therefore accepted only if enough requests follow it.
Otherwise those requests are strays: their times are moved back, as if they had come right after the others.
"""

import time
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Times = NDArray[np.float64]

DAY = 86400.0
LEAST_BODY = 10  # the fewest requests that can prove a gap to be real

_LONG_GAP = DAY / 4
_PROOF_SHARE = 0.2  # a gap of any length is accepted if this share of all requests follows it
_EARLY_SHARE = 0.01  # dates that are far too early are looked for in this share of the requests
# A model holds about 20 days of traffic, so traffic at a fifth of its usual rate still moves the clock.
_SPAN_OF_ALL = 100 * DAY


@dataclass(frozen=True)
class Clock:
    """The time of the latest request, strays aside. Times are seconds since 1970."""

    end: float = 0.0
    lag: float = 0.0
    """The length of the gaps that were closed, which is taken off later dates."""
    lag_since: float = 0.0
    """The date from which `lag` holds."""


@dataclass(frozen=True)
class Timeline:
    """A map from logged dates to the times under which they count. It keeps their order."""

    clock: Clock
    """The clock after these requests; its end is 0 if they are all strays."""
    strays: int
    """How many requests were moved to close a gap."""
    starts: Times
    """The dates that follow a closed gap."""
    lags: Times
    """The seconds to subtract from dates: before the first of `starts`, and then from each of them on."""
    last: float
    """The latest time that counts, the earlier traffic's included."""

    def times(self, dates: Times) -> Times:
        """The times of sorted dates, which may also be those of errors and of bots."""
        part = np.searchsorted(self.starts, dates, side="right")
        # A closed gap lasts a second. What was dated within it stays before the request that ends it.
        ends = np.append(self.starts - self.lags[1:] - 0.5, np.inf)
        times: Times = np.minimum(dates - self.lags[part], ends[part])
        if not self.last:
            return times
        return times.clip(max=times.max(initial=self.last + 1, where=times <= self.last + DAY))


def seconds_per_request(requests: float) -> float:
    """How many seconds of a gap each request after it can account for, given the total number of requests."""
    return _SPAN_OF_ALL / max(requests, 1)


def timeline_of(dates: Times, earlier: Clock | None = None, requests: float = 0.0) -> Timeline:
    """Find the strays among sorted dates. A model has counted `requests` before them, up to `earlier`."""
    earlier, count = earlier or Clock(), len(dates)
    lagging = bool(earlier.lag) and (not count or dates[count // 2] >= earlier.lag_since - _LONG_GAP)
    lag, since = (earlier.lag, earlier.lag_since) if lagging else (0.0, 0.0)
    if not count:
        return Timeline(Clock(), 0, np.empty(0), np.array([lag]), earlier.end)
    credit = seconds_per_request(requests + count)
    if not requests:  # a first log may span years
        low, high = count // 10, (count - 1) * 7 // 10
        credit = max(credit, 5 * (dates[high] - dates[low]) / max(high - low, 1))
    gaps = np.diff(dates, prepend=dates[0])
    early = np.flatnonzero(gaps[: int(count * _EARLY_SHARE) + 1 + (count > 2 * LEAST_BODY)] > DAY)
    early = early[gaps[early] > DAY + credit * early]
    ahead = np.minimum(gaps, dates - lag - earlier.end)
    ahead[0] = dates[0] - lag - earlier.end if earlier.end else 0.0
    ahead[early] = np.where(bool(earlier.end), ahead[early], 0.0)
    cut = _first_stray(dates, ahead, credit, max(LEAST_BODY, _PROOF_SHARE * (requests + count)))
    early = early[early < cut]
    late = cut + np.flatnonzero(ahead[cut:] > _LONG_GAP)
    closed = np.cumsum([0.0, *(gaps[early] - 1), *(ahead[late] - 1)])
    lags = lag + closed - closed[len(early)]
    last = float(dates[-1] - lags[-1])
    if count - cut >= LEAST_BODY:  # traffic goes on after a pause
        clock = Clock(last, float(lags[-1]), float(dates[late[-1]]))
    else:
        clock = Clock(float(dates[cut - 1] - lag), lag, since) if cut else Clock()
    strays = count - cut + int(early.max(initial=0))
    return Timeline(clock, strays, dates[np.append(early, late)], lags, max(last, earlier.end))


def _first_stray(dates: Times, gaps: Times, credit: float, enough: float) -> int:
    """The index of the first request after a gap that is not accepted; `len(dates)` if all are accepted.

    A gap into the future is never accepted. Another is if `enough` requests follow it, or if it is no longer
    than a day plus `credit` seconds for each of them.
    """
    count, tomorrow = len(dates), time.time() + DAY
    unproven, previous = 0.0, 0
    for row in np.flatnonzero(gaps > _LONG_GAP).tolist():
        if dates[row] - gaps[row] <= tomorrow < dates[row]:
            return int(row)
        if count - row < enough:
            # Gaps add up; otherwise one line a day would move the clock as far as real traffic does.
            unproven, previous = max(unproven - credit * (row - previous), 0) + gaps[row], row
            if unproven > DAY + credit * (count - row):
                return int(row)
    return count
