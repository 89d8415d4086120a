"""A researcher's own policy, written in plain Python, and scored by the same code as the others."""

import copy
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple, Protocol

import numpy as np

from forefetch.cache.core.engine import Requests, account, discard, lifetime_of, start_prefetch, store
from forefetch.cache.core.predictions import Predictions
from forefetch.cache.core.state import EVICTED, PREFETCHED, Cache, Records, new_cache, struct
from forefetch.cache.settings import PolicySettings
from forefetch.compiled import as_int, tight_kernel
from forefetch.errors import UsageError

_CHOICE = struct(row=np.int64, entry=np.int64, kind=np.int64)


class Guess(NamedTuple):
    """A URL that is not in the cache, fits in it, and is safe to prefetch."""

    url: str
    size: int
    soon: float
    ahead: float


class PlainPolicy(Protocol):
    """Each cache size runs a deep copy. Results carry the object's `name`, or else its class's.

    It may also have `start(capacity)`, called first, and `prefetch(guesses, time)`, called after each
    test request with a list of `Guess` from its `predictor` (by default "blend"), which returns the URLs
    to fetch.
    """

    def hit(self, url: str, time: float) -> None:
        """A stored URL was requested."""

    def insert(self, url: str, size: int, time: float) -> None:
        """A URL was fetched, on demand or ahead, and is now stored."""

    def evict(self) -> str:
        """The cache is over its size: forget one stored URL and return it. It may be the newcomer."""


def check_plain(policy: object) -> None:
    if isinstance(policy, type) or not all(hasattr(policy, step) for step in ("hit", "insert", "evict")):
        raise UsageError(
            "A policy is a name, or an object with hit(url, time), insert(url, size, time) and evict()."
        )


class CustomRunner:
    """Asks the plain policy for its choices, and has compiled code carry them out and count both."""

    def __init__(
        self, plain: PlainPolicy, capacity: int, settings: PolicySettings, urls: Sequence[str]
    ) -> None:
        self.cache = new_cache(capacity, settings, len(urls))
        self._plain, self._urls, self._capacity = copy.deepcopy(plain), urls, capacity
        self._prefetch = getattr(self._plain, "prefetch", None) if settings.prefetch else None
        self._sizes = self.cache.entries["size"]
        self._lifetimes = self.cache.expiry["lifetime"]
        self._lifetimes[:] = np.inf
        self._stored: dict[str, int] = {}
        self._bytes = 0
        self._choices: list[tuple[int, int, int]] = []
        if hasattr(self._plain, "start"):
            self._plain.start(capacity)

    def serve(self, requests: Requests, predictions: Predictions | None = None) -> None:
        self._choices = []
        for row, entry, time in zip(count(), requests.entry.tolist(), requests.time.tolist()):
            if self._urls[entry] in self._stored:
                self._plain.hit(self._urls[entry], time)
            elif self._can_keep(entry):
                self._insert(row, entry, time)
            if predictions is not None:
                self._offer(row, predictions.guesses[row], time)
        _carry_out(self.cache, requests, np.array(self._choices, _CHOICE))

    def make_room(self, entries: int) -> None:
        """Do nothing, as URLs that the log has not shown are not offered to a plain policy."""

    def _can_keep(self, entry: int) -> bool:
        return bool(self._sizes[entry] <= self._capacity and self._lifetimes[entry])

    def _insert(self, row: int, entry: int, time: float) -> None:
        url, size = self._urls[entry], int(self._sizes[entry])
        self._stored[url] = entry
        self._bytes += size
        self._plain.insert(url, size, time)
        while self._bytes > self._capacity:
            named = self._plain.evict()
            if named not in self._stored:
                raise UsageError(f"The policy's evict() returned {named!r}, which is not in the cache.")
            victim = self._stored.pop(named)
            self._bytes -= int(self._sizes[victim])
            self._choices.append((row, victim, EVICTED))

    def _offer(self, row: int, guesses: Records, time: float) -> None:
        if self._prefetch is None:
            return
        offered = {
            self._urls[entry]: (entry, Guess(self._urls[entry], int(self._sizes[entry]), soon, ahead))
            for entry, soon, ahead, safe, size in guesses[["entry", "soon", "ahead", "safe", "size"]].tolist()
            if safe and not size and self._urls[entry] not in self._stored and self._can_keep(entry)
        }
        for url in dict.fromkeys(self._prefetch([guess for _, guess in offered.values()], time) or ()):
            if url not in offered:
                raise UsageError(
                    f"The policy's prefetch() returned {url!r}, which was not among its guesses."
                )
            entry, _ = offered[url]
            self._choices.append((row, entry, PREFETCHED))
            self._insert(row, entry, time)


@tight_kernel
def _carry_out(cache: Cache, requests: Requests, choices: Records) -> None:
    done = 0
    for row in range(len(requests.entry)):
        held = cache.entries[requests.entry[row]]
        cacheable = lifetime_of(cache, as_int(requests.entry[row])) > 0
        if not account(cache, requests, row) and cacheable and held.size <= cache.totals.capacity:
            store(cache, held)
        while done < len(choices) and choices[done].row == row:
            entry = as_int(choices[done].entry)
            if choices[done].kind == EVICTED:
                discard(cache, entry)
            else:
                store(cache, cache.entries[entry])
                start_prefetch(cache, entry, requests.time[row])
            done += 1
