"""What a live cache keeps by key: each key's entry id, and the plans that the caller has yet to carry out.

An id outlives eviction, so that policies can remember.
"""

from collections import Counter, OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from forefetch.arrays import grown
from forefetch.cache.core.state import EVICTED, NONE, PREFETCHED, Cache
from forefetch.id_pool import IdPool

K = TypeVar("K", bound=Hashable)


class EntryIds(Generic[K]):
    """Hands out dense ids. A key is idle while it is neither stored nor linked to an item.

    Beyond `max_idle` idle keys, a new key takes the id that has idled longest.
    """

    def __init__(self, max_idle: int) -> None:
        self._pool = IdPool[K]()
        self.ids, self.keys = self._pool.ids, self._pool.names
        self.stored: dict[K, int] = {}
        # By item. The last row is never used, so that it can stand for all higher items.
        self.targets, self.safe = np.full(1, NONE, np.int32), np.zeros(1, np.bool_)
        self._links = Counter[int]()
        self._idle: OrderedDict[int, None] = OrderedDict()
        self._max_idle = max_idle

    def add(self, key: K) -> int:
        if len(self._idle) > self._max_idle:
            self._pool.release([self._idle.popitem(last=False)[0]])
        return self._pool.add(key)

    def store(self, entry: int) -> None:
        self.stored[self.keys[entry]] = entry
        self._idle.pop(entry, None)

    def drop(self, entry: int) -> None:
        self.stored.pop(self.keys[entry], None)
        self._mark_if_idle(entry)

    def link(self, item: int, entry: int, safe: bool) -> None:
        """Tie an item that has no entry to this one."""
        self.targets, self.safe = grown(self.targets, item + 2, fill=NONE), grown(self.safe, item + 2)
        self.targets[item], self.safe[item] = entry, safe
        self._links[entry] += 1
        self._idle.pop(entry, None)

    def unlink(self, item: int) -> None:
        """Untie an item from the entry that it has."""
        entry, self.targets[item] = int(self.targets[item]), NONE
        self._links[entry] -= 1
        if not self._links[entry]:
            del self._links[entry]
            self._mark_if_idle(entry)

    def _mark_if_idle(self, entry: int) -> None:
        if entry not in self._links and self.keys[entry] not in self.stored:
            self._idle[entry] = None
            self._idle.move_to_end(entry)


@dataclass(frozen=True)
class PrefetchPlan(Generic[K]):
    """Drop `evicted` first. Fetch the others, and end each with `update`, `cancel`, `fail` or `remove`."""

    evicted: list[K]
    prefetch: list[K]
    refresh: list[K]
    """Copies that are about to expire; in an external cache, that have. They stay until replaced."""


class PendingDecisions(Generic[K]):
    """Turns the policy's journal of evictions and fetches into plans."""

    def __init__(self, ids: EntryIds[K], cache: Cache) -> None:
        self._count = memoryview(cache.totals.base["decisions"])  # far quicker to read than a record
        self._ids = ids
        self._decided: dict[K, int] = {}  # the kind of fetch, until it is handed out in a plan
        self.evicted: dict[K, None] = {}
        self.planned: set[K] = set()  # until the caller ends the fetch
        self.reserved: set[K] = set()  # those of them that have room in the cache, but no copy yet

    def read_journal(self, cache: Cache) -> None:
        if count := self._count[0]:
            self._count[0] = 0
            for entry, kind in cache.journal[:count].tolist():
                if kind != EVICTED:
                    self._add_fetch(entry, kind)
                elif not cache.entries["stored"][entry]:  # else it came back within the batch
                    self.drop(entry)

    def drop(self, entry: int) -> None:
        key = self._ids.keys[entry]
        self._ids.drop(entry)
        self.evicted[key] = None
        if key in self.planned:
            self.planned.remove(key)
            self.reserved.discard(key)
            self._decided.pop(key, None)

    def take_plan(self) -> PrefetchPlan[K]:
        decided, self._decided = self._decided, {}
        prefetch = [key for key, kind in decided.items() if kind == PREFETCHED]
        refresh = [key for key, kind in decided.items() if kind != PREFETCHED]
        return PrefetchPlan(self.take_evicted(), prefetch, refresh)

    def take_evicted(self) -> list[K]:
        evicted, self.evicted = list(self.evicted), {}
        return evicted

    def _add_fetch(self, entry: int, kind: int) -> None:
        key = self._ids.keys[entry]
        if key not in self._ids.stored:
            self.reserved.add(key)
            self._ids.store(entry)
        self._decided[key] = kind
        self.planned.add(key)
