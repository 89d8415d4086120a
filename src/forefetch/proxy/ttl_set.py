"""A set of bounded size whose members expire, for URLs to avoid for a while."""

from collections import OrderedDict
from collections.abc import Hashable


class TtlSet:
    """Holds hashes, so a long URL costs no more than a short one; a collision only costs some speed."""

    def __init__(self, seconds: float, capacity: int = 20_000) -> None:
        self._seconds = seconds
        self._capacity = capacity
        self._until: OrderedDict[int, float] = OrderedDict()

    def add(self, thing: Hashable, now: float) -> None:
        self._until[hash(thing)] = now + self._seconds
        self._until.move_to_end(hash(thing))
        if len(self._until) > self._capacity:
            self._until.popitem(last=False)

    def discard(self, thing: Hashable) -> None:
        self._until.pop(hash(thing), None)

    def has(self, thing: Hashable, now: float) -> bool:
        return self._until.get(hash(thing), now) > now
