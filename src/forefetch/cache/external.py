"""The `forefetch` policy over another program's cache, which is known only from its log and its answers."""

from forefetch.cache.core.engine import HIT, MISS, UNKNOWN
from forefetch.cache.live import USUAL_SECONDS, LiveCache
from forefetch.cache.live_plans import K
from forefetch.cache.policies.registry import WARMER
from forefetch.cache.settings import MAX_CAPACITY, PolicySettings


class ExternalCache(LiveCache[K]):
    """Plans fetches as `simulate --policy warmer` does. It follows at most `max_history` copies."""

    def __init__(self, settings: PolicySettings | None = None, max_history: int = 100_000) -> None:
        super().__init__(WARMER, MAX_CAPACITY, settings, max_history)
        self._runner.cache.rules["most_entries"] = max_history

    def observe(
        self,
        key: K,
        size: int,
        lifetime: float,
        now: float,
        hit: bool | None = None,
        seconds: float = USUAL_SECONDS,
    ) -> None:
        """Count a request that the cache has logged, with whether it was a `hit` if the log says.

        A `lifetime` of 0 means that the answer is not cacheable, and a `size` of 0 that it is unknown.
        """
        self._flush_hits(now)
        if not lifetime:
            self.remove(key)
            if key in self._ledger.ids:
                self._entry_for(key, size or self._size_of(key), 0.0)
            return
        unheard_of = hit and key not in self._stored
        entry = self._entry_for(key, size or self._size_of(key), lifetime)
        known = UNKNOWN if hit is None else HIT if hit and not unheard_of else MISS
        if self._request(entry, seconds, known) == MISS:
            self._fetch_seconds.append(seconds)
            # A copy whose fetch was not seen is taken to be halfway through its life.
            self._arrive(key, entry, seconds, now + lifetime / (2 if unheard_of else 1), False)

    def found(self, key: K, expires: float) -> None:
        """End a planned fetch that the cache answered from a copy of its own, and refund it."""
        self._end(key, sent=False, has_copy=True)
        if (entry := self._stored.get(key)) is not None:
            self._arrive(key, entry, float(self._runner.cache.entries[entry]["seconds"]), expires, False)

    def _size_of(self, key: K) -> int:
        entry = self._ledger.ids.get(key)
        return 0 if entry is None else int(self._runner.cache.entries[entry]["size"])
