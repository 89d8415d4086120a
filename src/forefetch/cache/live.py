"""The compiled policies behind a small class, for a cache that is serving real requests."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic

import numpy as np
from numpy.typing import NDArray

from forefetch.cache import live_updates
from forefetch.cache.core.engine import HIT, MISS, Requests
from forefetch.cache.core.predictions import Predictions
from forefetch.cache.core.runner import Runner, guesses_wanted, specialized
from forefetch.cache.core.state import NONE
from forefetch.cache.live_plans import EntryIds, K, PendingDecisions, PrefetchPlan
from forefetch.cache.policies.forefetch.budget import give_opening_credit
from forefetch.cache.policies.registry import Policy, policy_named
from forefetch.cache.settings import PolicySettings
from forefetch.mining.events import MADE_UP, Events, Forecast

MAX_WAITING_HITS = 1024
USUAL_SECONDS = 0.1
# Without credit to start with, a small site that seldom misses would never earn a prefetch.
OPENING_PREFETCHES, OPENING_BYTES = 10, 1_000_000
_BRIEFEST = 0.001  # the lifetime of a copy that is kept only to be revalidated


@dataclass(frozen=True)
class CacheStats:
    """`prefetches`, and what became of them, include the `refreshes`."""

    stored_bytes: int
    entries: int
    prefetches: int
    refreshes: int
    used: int
    late: int
    wasted: int
    wasted_bytes: int
    trust: float
    falling_back: bool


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
        self.purpose = chosen.purpose
        """What to tell the safety judge before calling `link`."""
        self.width = guesses_wanted(settings)
        self._runner = Runner(chosen, capacity, settings, entries=0)
        self._ids = EntryIds[K](max_history)
        self._stored = self._ids.stored
        self._now = 0.0
        self._hits: list[int] = []
        self._pending = PendingDecisions(self._ids, self._runner.cache)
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

    def hit(self, key: K) -> None:
        """Count a request that was answered from the cache, or that joined a prefetch on its way.

        A hit adds no bytes, so it waits here until the next call that could depend on it.
        """
        entry = self._stored.get(key)
        if entry is not None:
            self._hits.append(entry)
            if len(self._hits) >= MAX_WAITING_HITS:
                self._flush_hits()

    def hits(self, keys: Iterable[K], now: float | None = None) -> None:
        """Count many hits, in the order of their requests."""
        self._hits += [entry for entry in map(self._stored.get, keys) if entry is not None]
        self._flush_hits(now)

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
    ) -> list[K]:
        """Count a miss that took `seconds` to fetch. Returns the keys to drop, with `key` if it is refused.

        `lifetime` is how long a new copy would be fresh; by default, as long as this one has left. With a
        `validator`, refreshes are expected to be conditional, and so to cost no bytes.
        """
        self._flush_hits(now)
        entry = self._entry_for(key, size, self._lifetime(lifetime, expires))
        self._request(entry, seconds, MISS)
        return self._arrive(key, entry, seconds, expires, validator)

    def update(
        self,
        key: K,
        size: int,
        seconds: float = USUAL_SECONDS,
        expires: float = math.inf,
        *,
        now: float | None = None,
        lifetime: float | None = None,
        validator: bool = False,
        unchanged: bool = False,
    ) -> list[K]:
        """Take in a prefetch or a refresh; `unchanged` if it was answered 304. The rest is as in `insert`."""
        self._flush_hits(now)
        entry = self._entry_for(key, size, self._lifetime(lifetime, expires), whole=not unchanged)
        self._pending.planned.discard(key)
        self._serve(self._nothing)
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
            self._remove(self._runner.argument, self._stored[key], key not in self._pending.reserved)
            self._pending.read_journal(self._runner.cache)
        self._pending.evicted.pop(key, None)

    def link(
        self, item: int, key: K, size: int = 0, safe: bool = False, lifetime: float | None = None
    ) -> None:
        """Say which key the forecasts' `item` means, and whether it may be prefetched and refreshed.

        `size` and `lifetime` stand in until the key has been fetched. A key with no size is never prefetched.
        """
        self.unlink([item])
        entry = self._ids.ids.get(key)
        if entry is None:
            entry = self._entry_for(key, 0, math.inf)
            self._runner.cache.entries[entry]["size"] = 0
        held, expiry = self._runner.cache.entries[entry], self._runner.cache.expiry[entry]
        if not held["size"] and size > 0:
            held["size"], held["seconds"] = size, USUAL_SECONDS
        if lifetime is not None and key not in self._stored:
            expiry["lifetime"] = lifetime
        expiry["safe"] = safe = bool(safe and held["size"] > 0)
        self._ids.link(item, entry, safe)

    def unlink(self, items: Iterable[int]) -> None:
        """These item ids no longer mean what they did."""
        for item in items:
            if item < len(self._ids.targets) and (entry := self._ids.targets[item]) != NONE:
                self._runner.cache.expiry[entry]["safe"] = False
                self._ids.unlink(item)

    def advise(self, events: Events, forecast: Forecast) -> PrefetchPlan[K]:
        """Follow the forecasts made after requests that the cache has already been told of."""
        self._flush_hits()
        if len(forecast.item) != len(events.time):
            raise ValueError("Each event needs its row of the forecast.")
        if self.predictor is not None and (count := len(events.time)):
            self._now = max(self._now, float(events.time[-1]))
            self._runner.make_room(0, decisions=2 * forecast.item.size)
            served = Requests.of(np.full(count, NONE), events.time, np.zeros(count))
            safe, refreshable = (
                self._ids.safe.take(items, mode="clip") for items in (forecast.item, events.item)
            )
            sizes = self._estimates(forecast)
            self._serve(served, Predictions.of(events, forecast, self._ids.targets, safe, sizes, refreshable))
        return self._pending.take_plan()

    def _estimates(self, forecast: Forecast) -> NDArray[np.int64]:
        """The linked size of each made-up guess that nobody has requested yet, and 0 for the others."""
        made_up, sizes = forecast.basis == MADE_UP, np.zeros(forecast.item.shape, np.int64)
        held = self._runner.cache.entries[self._ids.targets.take(forecast.item[made_up], mode="clip")]
        sizes[made_up] = held["size"] * (held["tick"] == 0)
        return sizes

    def tick(self, now: float) -> PrefetchPlan[K]:
        """Plan the refreshes that are due. Call it a few times a second, also when no request comes."""
        self._flush_hits(now)
        if self.predictor is not None:
            self._one.entry[0], self._one.time[0] = NONE, now
            self._runner.serve(self._one, run_timers=True)
            self._pending.read_journal(self._runner.cache)
        return self._pending.take_plan()

    def stats(self) -> CacheStats:
        self._flush_hits()
        cache = self._runner.cache
        names = ("prefetches", "refreshes", "used", "late", "wasted", "wasted_bytes")
        return CacheStats(
            int(cache.totals["bytes"]),
            len(self._stored),
            trust=float(cache.budget["throttle"]),
            falling_back=bool(cache.totals["falling_back"]),
            **{name: int(cache.stats[name]) for name in names},
        )

    def _lifetime(self, stated: float | None, expires: float) -> float:
        return max(_BRIEFEST, expires - self._now if stated is None else stated)

    def _entry_for(self, key: K, size: int, lifetime: float, whole: bool = False) -> int:
        """The id of the key's entry, which is added if need be, and given this size and lifetime."""
        entry = self._ids.ids.get(key)
        new = entry is None
        if entry is None:
            entry = self._ids.add(key)
            self._runner.make_room(entry + 1, decisions=MAX_WAITING_HITS)
        self._describe(self._runner.argument, entry, new, max(1, size), lifetime, whole)
        return entry

    def _request(self, entry: int, seconds: float, outcome: int) -> int:
        one = self._one
        one.entry[0], one.time[0], one.seconds[0], one.outcome[0] = entry, self._now, seconds, outcome
        self._serve(one)
        return int(one.outcome[0])

    def _arrive(self, key: K, entry: int, seconds: float, expires: float, validator: bool) -> list[K]:
        self._pending.reserved.discard(key)
        if self._mark_arrived(self._runner.argument, entry, seconds, expires, self._now, validator):
            self._ids.store(entry)
            self._pending.evicted.pop(key, None)
        else:
            self._pending.drop(entry)
        return self._pending.take_evicted()

    def _end(self, key: K, sent: bool, has_copy: bool) -> None:
        self._flush_hits()
        if key in self._pending.planned:
            self._pending.planned.remove(key)
            self._abandon_fetch(self._runner.argument, self._stored[key], sent)
            if key in self._pending.reserved and not has_copy:
                self.remove(key)
            self._pending.reserved.discard(key)

    def _flush_hits(self, now: float | None = None) -> None:
        """Set the time, and pass the hits that are waiting to the policy."""
        if now is not None:
            self._now = now
        if hits := self._hits:
            self._hits = []
            waiting = self._waiting
            for first in range(0, len(hits), MAX_WAITING_HITS):
                count = len(batch := hits[first : first + MAX_WAITING_HITS])
                waiting.entry[:count], waiting.time[:count], waiting.outcome[:count] = batch, self._now, HIT
                self._serve(Requests(waiting.entry[:count], *waiting[1:]))

    def _serve(self, requests: Requests, predictions: Predictions | None = None) -> None:
        self._runner.serve(requests, predictions, run_timers=False)
        self._pending.read_journal(self._runner.cache)
