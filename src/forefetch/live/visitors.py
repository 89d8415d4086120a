"""The visitors of live traffic: their slots, their keyed hashes, and the state of their visits."""

import numpy as np
from numpy.typing import NDArray

from forefetch.arrays import grown
from forefetch.habit_rules.visitor_key import persons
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
        self.state, self.limit, self._key = np.zeros(1, _VISITOR), max_visitors, key
        self._slots: dict[int, int] = {}  # by key
        self._free: list[int] = []

    def is_full(self) -> bool:
        return len(self._slots) > self.limit

    def release_some(self) -> Ids:
        """Free the slots of the quarter that has been idle longest."""
        slots = np.fromiter(self._slots.values(), np.int32)
        idle = slots[np.argsort(self.state["time"][slots], kind="stable")[: len(slots) - self.limit * 3 // 4]]
        self._free += map(self._slots.pop, self.state["key"][idle].tolist())
        return idle

    def slots(self, keys: Keys, addresses: Keys, times: NDArray[np.float64]) -> Ids:
        """The slot of each request's visitor, who is given one if they are new."""
        known, listed, firsts = self._slots, keys.tolist(), []
        for row, key in enumerate(listed):
            if key not in known:
                known[key] = self._free.pop() if self._free else len(known)
                firsts.append(row)
        slots = np.fromiter(map(known.__getitem__, listed), np.int32)
        if firsts:
            new = np.zeros(len(firsts), _VISITOR)
            new["key"], new["address"], new["page"] = keys[firsts], addresses[firsts], -1
            new["person"], new["event_time"] = persons(keys[firsts], self._key), -np.inf
            self.state = grown(self.state, int(slots.max()) + 1)
            self.state[slots[firsts]] = new
        self.state["time"][slots] = times
        return slots
