"""The visitors of live traffic: their slots, their keyed hashes, and the state of their visits."""

import numpy as np
from numpy.typing import NDArray

from forefetch.arrays import grown
from forefetch.habit_rules.visitor_key import persons
from forefetch.id_pool import IdPool
from forefetch.traffic.encoding.dictionary import Ids

Keys = NDArray[np.uint64]

_VISITOR = np.dtype(
    [
        ("key", "u8"),
        ("address", "u8"),
        ("person", "u8"),
        ("time", "f8"),  # of the last request
        ("event_time", "f8"),  # of the last one that became an event, or -inf
        ("caught_at", "f8"),  # when they last did what only a bot does, or 0
        ("page", "i4"),  # the page on show, or -1
        ("served", "?"),  # some request of theirs has succeeded
        ("blocked", "?"),  # they were refused what is open to all
        ("prefetches", "?"),  # their browser has prefetched a page
    ],
    align=True,
)


class LiveVisitors:
    """`state` is by slot, and is replaced as it grows."""

    def __init__(self, max_visitors: int, key: bytes | None) -> None:
        self._pool, self.limit, self._key = IdPool[int](), max_visitors, key
        self.state = np.zeros(1, _VISITOR)

    def is_full(self) -> bool:
        return len(self._pool) > self.limit

    def release_some(self) -> Ids:
        """Free the slots of the quarter that has been idle longest."""
        slots = self._pool.in_use()
        idle = slots[np.argsort(self.state["time"][slots], kind="stable")[: len(slots) - self.limit * 3 // 4]]
        self._pool.release(idle.tolist())
        return idle

    def slots(self, keys: Keys, addresses: Keys, times: NDArray[np.float64]) -> Ids:
        """The slot of each request's visitor, who is given one if they are new."""
        slots, firsts = self._pool.intern(keys.tolist())
        if len(firsts):
            new = np.zeros(len(firsts), _VISITOR)
            new["key"], new["address"], new["page"] = keys[firsts], addresses[firsts], -1
            new["person"], new["event_time"] = persons(keys[firsts], self._key), -np.inf
            self.state = grown(self.state, len(self._pool.names))
            self.state[slots[firsts]] = new
        self.state["time"][slots] = times
        return slots
