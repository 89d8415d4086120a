"""The compiled policies behind a small class, for a cache that is serving real requests."""

import math
import statistics
from collections import deque
from typing import Generic

import numpy as np
from numpy.typing import NDArray

from forefetch.arrays import grown
from forefetch.cache import live_updates
from forefetch.cache.core.engine import HIT, MISS, Requests
from forefetch.cache.core.predictions import Predictions
from forefetch.cache.core.runner import Runner, specialized
from forefetch.cache.core.state import NONE
from forefetch.cache.live_plans import K, KeyLedger, PrefetchPlan
from forefetch.cache.policies.forefetch.budget import give_opening_credit
from forefetch.cache.policies.registry import Policy, policy_named
from forefetch.cache.settings import PolicySettings
from forefetch.compiled import Record
from forefetch.mining.events import MADE_UP, Events, Forecast

MAX_WAITING_HITS = 1024
USUAL_SECONDS = 0.1
TIMED_FETCHES = 15
# Without credit to start with, a small site that seldom misses would never earn a prefetch.
OPENING_PREFETCHES, OPENING_BYTES = 10, 1_000_000
_BRIEFEST = 0.001  # the lifetime of a copy that is kept only to be revalidated


class LiveCache(Generic[K]):
    """Decides what a cache keeps, prefetches and refreshes; the caller keeps the contents.

    Keys are any hashable values. The history of up to `max_history` keys is kept after their eviction. Times
    are seconds since 1970, and `now` is by default the last that any call was given. For one thread only.
    """

    def __init__(
        self,
        policy: str | Policy,
        capacity: int,
        settings: PolicySettings | None = None,
        max_history: int = 100_000,
    ) -> None:
        settings = settings or PolicySettings()
        chosen = policy_named(policy) if isinstance(policy, str) else policy
        self.predictor = chosen.predictor
        """The predictor whose forecasts `advise` wants, if any."""
        self._runner = Runner(chosen, capacity, settings, entries=0)
        self._ledger = KeyLedger[K](self._runner, max_history)
        self._stored = self._ledger.stored
        self._now = 0.0
        self._hits: list[int] = []
        self._fetch_seconds: deque[float] = deque(maxlen=TIMED_FETCHES)
        self._nothing, self._one = Requests.none(), Requests.of([0], [0], [0])
        self._waiting = Requests.of(*np.zeros((3, MAX_WAITING_HITS)))
        cache = self._runner.cache
        cache.rules["live"] = cache.rules["expiring"] = True
        give_opening_credit(cache.budget, OPENING_PREFETCHES, min(OPENING_BYTES, capacity // 10))
        self._describe = specialized(live_updates.describe, cache, 0, False, 0, 0.0, False)
        self._mark_arrived = specialized(live_updates.mark_arrived, cache, 0, 0.0, 0.0, 0.0, False)
        self._abandon_fetch = specialized(live_updates.abandon_fetch, cache, 0, False)
        self._remove = specialized(live_updates.remove, cache, 0, False)

    def __contains__(self, key: K) -> bool:
        return key in self._stored

    @property
    def origin_seconds(self) -> float:
        """How long a fetch usually takes: the median of the last few, or USUAL_SECONDS before the first."""
        return statistics.median(self._fetch_seconds or [USUAL_SECONDS])

    def hit(self, key: K) -> None:
        """Count a request that was answered from the cache, or that joined a prefetch on its way.

        A hit adds no bytes, so it waits here until the next call that could depend on it.
        """
        entry = self._stored.get(key)
        if entry is not None:
            self._hits.append(entry)
            if len(self._hits) >= MAX_WAITING_HITS:
                self._flush_hits()

    def insert(
        self,
        key: K,
        size: int,
        seconds: float = USUAL_SECONDS,
        expires: float = math.inf,
        *,
        now: float | None = None,
        lifetime: float | None = None,
        validator: bool = False,
        ahead: bool = False,
        unchanged: bool = False,
    ) -> list[K]:
        """Take a copy whose fetch took `seconds`. Returns the keys to drop, with `key` if it is refused.

        It counts as a miss, unless it was fetched `ahead`, and then it may be `unchanged` after a 304.
        `lifetime` is how long a new copy would be fresh; by default, as long as this one has left. With a
        `validator`, refreshes are expected to be conditional, and so to cost no bytes.
        """
        self._flush_hits(now)
        self._fetch_seconds.append(seconds)
        lifetime = max(_BRIEFEST, expires - self._now if lifetime is None else lifetime)
        entry = self._entry_for(key, size, lifetime, whole=ahead and not unchanged)
        if ahead:
            self._ledger.planned.pop(key, None)
            self._serve(self._nothing)
        else:
            self._request(entry, seconds, MISS)
        return self._arrive(key, entry, seconds, expires, validator)

    def cancel(self, key: K) -> None:
        """End a planned fetch that did not reach the origin, and refund it."""
        self._end(key, sent=False, has_copy=False)

    def fail(self, key: K) -> None:
        """End a planned fetch that brought nothing to keep. Its price is spent, and an older copy stays."""
        self._end(key, sent=True, has_copy=False)

    def remove(self, key: K) -> None:
        """Forget a copy that the caller has dropped."""
        self._flush_hits()
        if key in self._stored:
            self._remove(self._runner.argument, self._stored[key], not self._ledger.planned.get(key))
            self._ledger.read_journal()
        self._ledger.evicted.pop(key, None)

    def link(
        self, item: int, key: K, size: int = 0, safe: bool = False, lifetime: float | None = None
    ) -> None:
        """Say which key the forecasts' `item` means, and whether it may be prefetched and refreshed.

        `size` and `lifetime` stand in until the key has been fetched. A key with no size is never prefetched.
        """
        ledger = self._ledger
        if (entry := ledger.ids.get(key)) is None:
            entry = self._entry_for(key, 0, math.inf)
            self._runner.cache.entries[entry]["size"] = 0
        ledger.targets, cache = grown(ledger.targets, item + 2, fill=NONE), self._runner.cache
        if (earlier := ledger.targets[item]) not in (NONE, entry):
            cache.expiry[earlier]["safe"] = False
        held, expiry, ledger.targets[item] = cache.entries[entry], cache.expiry[entry], entry
        if not held["size"] and size > 0:
            held["size"], held["seconds"] = size, USUAL_SECONDS
        if lifetime is not None and key not in self._stored:
            expiry["lifetime"] = lifetime
        expiry["safe"] = safe and held["size"] > 0

    def unlink_all(self) -> None:
        """The forecasts' items no longer mean what they did."""
        self._ledger.targets[:], self._runner.cache.expiry["safe"] = NONE, False

    def advise(self, events: Events, forecast: Forecast) -> PrefetchPlan[K]:
        """Follow the forecasts made after requests that the cache has already been told of."""
        self._flush_hits()
        if len(forecast.item) != len(events.time):
            raise ValueError("Each event needs its row of the forecast.")
        if self.predictor is not None and (count := len(events.time)):
            self._now = max(self._now, float(events.time[-1]))
            self._runner.make_room(0, decisions=2 * forecast.item.size)
            served = Requests.of(np.full(count, NONE), events.time, np.zeros(count))
            entries, safe = self._linked(forecast.item)
            # A made-up guess that nobody has requested yet has only the size that it was linked with.
            made_up, sizes = safe & (forecast.basis == MADE_UP), np.zeros(safe.shape, np.int64)
            held = self._runner.cache.entries[entries[made_up]]
            sizes[made_up] = held["size"] * (held["tick"] == 0)
            targets, refreshable = self._ledger.targets, self._linked(events.item)[1]
            self._serve(served, Predictions.of(events, forecast, targets, safe, sizes, refreshable))
        return self._ledger.take_plan()

    def _linked(self, items: NDArray[np.int32]) -> tuple[NDArray[np.int32], NDArray[np.bool_]]:
        """The entry of each item, and whether it is safe to fetch ahead."""
        entries = self._ledger.targets.take(items, mode="clip")
        safe = (entries != NONE) & (items >= 0)
        safe[safe] = self._runner.cache.expiry["safe"][entries[safe]]
        return entries, safe

    def tick(self, now: float) -> PrefetchPlan[K]:
        """Plan the refreshes that are due. Call it a few times a second, also when no request comes."""
        self._flush_hits(now)
        if self.predictor is not None:
            self._one.entry[0], self._one.time[0] = NONE, now
            self._runner.serve(self._one, run_timers=True)
            self._ledger.read_journal()
        return self._ledger.take_plan()

    def stats(self) -> Record:
        """The running totals of `STATS`, such as how many prefetches were `used` and `late`."""
        self._flush_hits()
        return self._runner.cache.stats

    def _entry_for(self, key: K, size: int, lifetime: float, whole: bool = False) -> int:
        """The id of the key's entry, which is added if need be, and given this size and lifetime."""
        entry = self._ledger.ids.get(key)
        new = entry is None
        if entry is None:
            entry = self._ledger.add(key)
            self._runner.make_room(entry + 1, decisions=MAX_WAITING_HITS)
        self._describe(self._runner.argument, entry, new, max(1, size), lifetime, whole)
        return entry

    def _request(self, entry: int, seconds: float, outcome: int) -> int:
        one = self._one
        one.entry[0], one.time[0], one.seconds[0], one.outcome[0] = entry, self._now, seconds, outcome
        self._serve(one)
        return int(one.outcome[0])

    def _arrive(self, key: K, entry: int, seconds: float, expires: float, validator: bool) -> list[K]:
        ledger = self._ledger
        if self._mark_arrived(self._runner.argument, entry, seconds, expires, self._now, validator):
            self._stored[key] = entry
            ledger.evicted.pop(key, None)
            if key in ledger.planned:
                ledger.planned[key] = False
        else:
            ledger.drop(key)
        return ledger.take_evicted()

    def _end(self, key: K, sent: bool, has_copy: bool) -> None:
        self._flush_hits()
        if key in self._ledger.planned:
            self._abandon_fetch(self._runner.argument, self._stored[key], sent)
            if self._ledger.planned[key] and not has_copy:
                self.remove(key)
            self._ledger.planned.pop(key, None)

    def _flush_hits(self, now: float | None = None) -> None:
        """Set the time, and pass the hits that are waiting to the policy."""
        if now is not None:
            self._now = now
        if hits := self._hits:
            self._hits = []
            waiting, count = self._waiting, len(hits)
            waiting.entry[:count], waiting.time[:count], waiting.outcome[:count] = hits, self._now, HIT
            self._serve(Requests(waiting.entry[:count], *waiting[1:]))

    def _serve(self, requests: Requests, predictions: Predictions | None = None) -> None:
        self._runner.serve(requests, predictions, run_timers=False)
        self._ledger.read_journal()
