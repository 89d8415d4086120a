"""Replays a trace through one cache, and scores it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from forefetch.cache.core.engine import HIT, Requests
from forefetch.cache.core.predictions import Predictions
from forefetch.cache.core.runner import Runner
from forefetch.cache.policies.custom import CustomRunner
from forefetch.cache.settings import Origin
from forefetch.cache.simulator.trace import Trace

CHUNK = 1 << 16  # requests at a time, which bounds the memory that forecasts take


@dataclass(frozen=True)
class Score:
    """What a cache did in the test part. Waits are in seconds, over all requests."""

    requests: int
    misses: int
    hit_rate: float
    byte_hit_rate: float
    page_hit_rate: float
    origin_requests: int
    origin_bytes: int
    prefetches_used: int
    prefetches_late: int
    prefetches_wasted: int
    wasted_bytes: int
    mean_wait: float
    p95_wait: float
    refreshes: int
    stale_answers: int
    mean_stale_age: float
    tuning: str


def chunks(start: int, end: int) -> Iterator[slice]:
    return (slice(first, min(first + CHUNK, end)) for first in range(start, end, CHUNK))


class Replay:
    """One cache on its way through a trace: `warm` it, then `test` each chunk and `score`, or `finish`."""

    def __init__(self, runner: Runner | CustomRunner, trace: Trace, origin: Origin, tuning: str = "") -> None:
        self._runner, self._trace, self._origin, self._tuning = runner, trace, origin, tuning
        self._missed_bytes = self._pages = self._missed_pages = 0
        self._waits: list[NDArray[np.float32]] = []
        cache = runner.cache
        # Policies read a size only as its object is fetched, or for a safe guess with no estimate.
        cache.entries["size"] = trace.sizes
        cache.rules["optimistic"] = origin.optimistic
        if cache.rules["external"]:
            cache.rules["delay"] = origin.delay_seconds
        if (lifetimes := trace.lifetimes_behind(origin)) is not None:
            cache.rules["expiring"], cache.expiry["lifetime"] = True, lifetimes

    def warm(self) -> None:
        """Serve the training part with no prefetching, since the predictor has seen those requests."""
        cache = self._runner.cache
        prefetch, cache.rules["prefetch"] = cache.rules["prefetch"], False
        for rows in chunks(0, self._trace.warm_up):
            self._runner.serve(self._trace.requests(rows))
        cache.rules["prefetch"] = prefetch
        # The limits hold for the test part by itself.
        cache.budget["extra_credit"] = cache.budget["recent_extra"] = cache.budget["new_bytes"] = 0
        for name in cache.stats.dtype.names:
            cache.stats[name] = 0

    def test(self, rows: slice, predictions: Predictions | None = None) -> Requests:
        requests = self._trace.requests(rows)
        if predictions is not None:
            named = predictions.guesses["entry"], predictions.requested
            self._make_room(max(int(entries.max(initial=0)) for entries in named) + 1)
        self._runner.serve(requests, predictions)
        missed = np.flatnonzero(requests.outcome != HIT)
        self._missed_bytes += int(self._trace.sizes[requests.entry[missed]].sum())
        self._pages += self._trace.pages_among(requests.entry)
        self._missed_pages += self._trace.pages_among(requests.entry[missed])
        self._waits.append(requests.wait[missed])
        return requests

    def finish(self) -> Score:
        """Serve the test part with no forecasts, and score it."""
        for rows in chunks(self._trace.warm_up, len(self._trace.entry)):
            self.test(rows)
        return self.score()

    def add_entries(self, first: int, logged_lifetimes: NDArray[np.float64]) -> None:
        """Add entries past the trace's, with the lifetimes of their routes unless the origin states one."""
        self._make_room(end := first + len(logged_lifetimes))
        if self._origin.lifetime is None:
            lifetimes = self._runner.cache.expiry["lifetime"][first:end]
            lifetimes[:] = logged_lifetimes[: len(lifetimes)]  # a policy in plain Python adds none

    def _make_room(self, entries: int) -> None:
        """Add entries for guessed URLs that the log never shows."""
        if entries > (known := len(self._runner.cache.entries)):
            self._runner.make_room(entries)
            self._runner.cache.expiry["lifetime"][known:] = self._origin.lifetime_seconds

    def score(self) -> Score:
        """Prefetches that are still waiting for a request at the end count as wasted."""
        stats, waits = self._runner.cache.stats, np.concatenate(self._waits)
        requests = int(stats["requests"])
        return Score(
            requests=requests,
            misses=len(waits),
            hit_rate=(requests - len(waits)) / requests,
            byte_hit_rate=1 - self._missed_bytes / self._trace.requested_bytes,
            page_hit_rate=(self._pages - self._missed_pages) / max(self._pages, 1),
            origin_requests=int(stats["fetches"] + stats["prefetches"]),
            origin_bytes=int(stats["fetched_bytes"] + stats["prefetched_bytes"]),
            prefetches_used=int(stats["used"]),
            prefetches_late=int(stats["late"]),
            prefetches_wasted=int(stats["prefetches"] - stats["used"] - stats["late"]),
            wasted_bytes=int(stats["prefetched_bytes"] - stats["used_bytes"]),
            mean_wait=float(waits.sum(dtype=np.float64)) / requests,
            p95_wait=_nearest_rank_p95(waits, requests),
            refreshes=int(stats["refreshes"]),
            stale_answers=int(stats["stale_answers"]),
            mean_stale_age=float(stats["stale_seconds"] / max(stats["stale_answers"], 1)),
            tuning=self._tuning,
        )


def _nearest_rank_p95(waits_of_misses: NDArray[np.float32], requests: int) -> float:
    """The 95th percentile of the waits of all requests, of which the hits wait for 0 seconds."""
    rank = len(waits_of_misses) - 1 - requests // 20
    return round(float(np.partition(waits_of_misses, rank)[rank]), 6) if rank >= 0 else 0.0
