"""What a live cache keeps by key: each key's entry id, and the plans that the caller has yet to carry out."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from forefetch.cache.core.runner import Runner
from forefetch.cache.core.state import EVICTED, NONE, PREFETCHED

K = TypeVar("K", bound=Hashable)


@dataclass(frozen=True)
class PrefetchPlan(Generic[K]):
    """Drop `evicted` first. Fetch the others, and end each with `insert`, `cancel`, `fail` or `remove`."""

    evicted: list[K]
    prefetch: list[K]
    refresh: list[K]
    """Copies that are about to expire; in an external cache, that have. They stay until replaced."""


class KeyLedger(Generic[K]):
    """Gives keys their entry ids, and turns the policy's journal of evictions and fetches into plans.

    An id outlives eviction, so that policies can remember. Of the keys that are neither stored nor linked to
    an item, up to `max_idle` keep theirs: those that were requested last.
    """

    def __init__(self, runner: Runner, max_idle: int) -> None:
        self.ids: dict[K, int] = {}
        self.keys: list[K] = []  # by id
        self.stored: dict[K, int] = {}
        self.targets = np.full(1, NONE, np.int32)  # by item; the last stands for all higher ones
        self.evicted: dict[K, None] = {}
        self.planned: dict[K, bool] = {}  # until the caller ends the fetch: whether it has no copy yet
        self._decided: dict[K, int] = {}  # the kind of fetch, until it is handed out in a plan
        self._runner, self._max_idle, self._most_ids = runner, max_idle, max_idle
        self._free: list[int] = []
        self._count = memoryview(runner.cache.totals.base["decisions"])  # far quicker to read than a record

    def add(self, key: K) -> int:
        """The id for a key that has none."""
        if len(self.ids) >= self._most_ids:
            self._free_idle_ids()
        entry = self.ids[key] = self._free.pop() if self._free else len(self.keys)
        self.keys[entry : entry + 1] = [key]
        return entry

    def _free_idle_ids(self) -> None:
        entries = self._runner.cache.entries[: len(self.keys)]
        is_idle = ~entries["stored"]
        is_idle[self.targets[self.targets != NONE]] = is_idle[self._free] = False
        idle = np.flatnonzero(is_idle)
        for entry in idle[np.argsort(-entries["tick"][idle])][self._max_idle * 3 // 4 :].tolist():
            del self.ids[self.keys[entry]]
            self._free.append(entry)
        self._most_ids = len(self.ids) + self._max_idle // 4

    def read_journal(self) -> None:
        if count := self._count[0]:
            self._count[0], cache = 0, self._runner.cache
            for entry, kind in cache.journal[:count].tolist():
                key = self.keys[entry]
                if kind != EVICTED:
                    self.planned[key] = self.planned.get(key) or key not in self.stored
                    self.stored[key], self._decided[key] = entry, kind
                elif not cache.entries["stored"][entry]:  # else it came back within the batch
                    self.drop(key)

    def drop(self, key: K) -> None:
        self.evicted[key] = None
        for held in (self.stored, self.planned, self._decided):
            held.pop(key, None)

    def take_plan(self) -> PrefetchPlan[K]:
        decided, self._decided = self._decided, {}
        prefetch = [key for key, kind in decided.items() if kind == PREFETCHED]
        refresh = [key for key, kind in decided.items() if kind != PREFETCHED]
        return PrefetchPlan(self.take_evicted(), prefetch, refresh)

    def take_evicted(self) -> list[K]:
        evicted, self.evicted = list(self.evicted), {}
        return evicted
