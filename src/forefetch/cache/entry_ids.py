"""Entry ids for the keys of a live cache. An id outlives eviction, so that policies can remember."""

from collections import Counter, OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

import numpy as np

from forefetch.arrays import grown
from forefetch.cache.core.records import NONE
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
        self.unlink(item)
        self.targets, self.safe = grown(self.targets, item + 2, fill=NONE), grown(self.safe, item + 2)
        self.targets[item], self.safe[item] = entry, safe
        self._links[entry] += 1
        self._idle.pop(entry, None)

    def unlink(self, item: int) -> None:
        if item < len(self.targets) and (entry := int(self.targets[item])) != NONE:
            self.targets[item] = NONE
            self._links[entry] -= 1
            if not self._links[entry]:
                del self._links[entry]
                self._mark_if_idle(entry)

    def _mark_if_idle(self, entry: int) -> None:
        if entry not in self._links and self.keys[entry] not in self.stored:
            self._idle[entry] = None
            self._idle.move_to_end(entry)
