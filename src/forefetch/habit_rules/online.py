"""The memory of the `habits` predictor: each visitor's newest windows, in bounded time and space.

A visitor has a list of URLs. Each has a word with one bit for each window, the newest lowest, so the
windows that hold a set are the AND of its URLs' words. A new window touches no word: each is shifted
when it is next read.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from forefetch.arrays import grown
from forefetch.compiled import tight
from forefetch.habit_rules.counts import HORIZON, MAX_URLS

END = 0  # entry 0 is never used, so zeroed memory is empty lists
VISITOR = np.dtype([("clock", "i8"), ("windows", "i4"), ("head", "i4")])
ENTRY = np.dtype([("bits", "u8"), ("at", "i4"), ("item", "i4"), ("generation", "i4"), ("next", "i4")])
POOL = np.dtype([("free", "i8"), ("in_use", "i8"), ("highest", "i8")])


class Memory(NamedTuple):
    visitors: NDArray[Any]  # by slot
    entries: NDArray[Any]  # `at` is the visitor's count of windows when `bits` was written
    pool: NDArray[Any]  # one record
    generation: NDArray[np.int32]  # by item: how often its id has been released
    byte_weights: NDArray[np.float64]  # what each value of each byte of a word weighs


def empty_memory(decay: float) -> Memory:
    bits = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
    by_byte = (decay ** np.arange(HORIZON, dtype=np.float64)).reshape(-1, 8)
    weights = np.ascontiguousarray(by_byte @ bits.T)
    return Memory(np.zeros(0, VISITOR), np.zeros(0, ENTRY), np.zeros(1, POOL), np.zeros(0, np.int32), weights)


def with_room(memory: Memory, slots: int = 0, items: int = 0) -> Memory:
    """Memory for so many slots and items, in which `has_room` holds."""
    return memory._replace(
        visitors=grown(memory.visitors, slots),
        entries=grown(memory.entries, memory.pool[0]["in_use"] + MAX_URLS + 1),
        generation=grown(memory.generation, items),
    )


@tight
def has_room(memory: Memory) -> bool:
    """Whether one more visitor can be given a full list."""
    return bool(memory.pool[0]["in_use"] + MAX_URLS < len(memory.entries))


@tight
def bits_of(memory: Memory, visitor: Any, entry: Any) -> np.uint64:
    """The windows that hold the entry's URL; none, once its id stands for another."""
    idle = visitor["windows"] - entry["at"]
    if idle >= HORIZON or entry["generation"] != memory.generation[entry["item"]]:
        return np.uint64(0)
    return np.uint64(entry["bits"] << np.uint64(idle))


@tight
def weight_of(memory: Memory, bits: np.uint64) -> float:
    """The paper's equation 2: the summed weight of the marked windows."""
    weight, byte = 0.0, 0
    while bits:
        weight += memory.byte_weights[byte, bits & np.uint64(255)]
        bits >>= np.uint64(8)
        byte += 1
    return weight


@tight
def forget(memory: Memory, visitor: Any) -> None:
    while visitor["head"] != END:
        visitor["head"] = _free(memory, visitor["head"])
    visitor["windows"] = 0


@tight
def note(memory: Memory, visitor: Any, clock: int, item: int) -> np.uint64:
    """Record a request, and give the windows that hold its URL. A late one joins the newest window."""
    if visitor["windows"] == 0 or clock > visitor["clock"]:
        visitor["windows"] += 1
        visitor["clock"] = clock
    entry = memory.entries[_entry_for(memory, visitor, item)]
    entry["bits"] = bits_of(memory, visitor, entry) | np.uint64(1)
    entry["at"] = visitor["windows"]
    return np.uint64(entry["bits"])


@tight
def _entry_for(memory: Memory, visitor: Any, item: int) -> int:
    """Find or add the item's entry, freeing on the way those that have left the horizon."""
    index, previous, length = visitor["head"], np.int32(END), 0
    while index != END:
        entry = memory.entries[index]
        if not bits_of(memory, visitor, entry):
            index = _free(memory, index)
            if previous == END:
                visitor["head"] = index
            else:
                memory.entries[previous]["next"] = index
        elif entry["item"] == item:
            return int(index)
        else:
            previous, index, length = index, entry["next"], length + 1
    added = _prepend(memory, visitor) if length < MAX_URLS else _lightest(memory, visitor)
    entry = memory.entries[added]
    entry["bits"], entry["at"] = 0, visitor["windows"]
    entry["item"], entry["generation"] = item, memory.generation[item]
    return added


@tight
def _lightest(memory: Memory, visitor: Any) -> int:
    index = lightest = visitor["head"]
    least = np.inf
    while index != END:
        weight = weight_of(memory, bits_of(memory, visitor, memory.entries[index]))
        if weight < least:
            lightest, least = index, weight
        index = memory.entries[index]["next"]
    return int(lightest)


@tight
def _prepend(memory: Memory, visitor: Any) -> int:
    pool = memory.pool[0]
    index = pool["free"]
    if index == END:
        pool["highest"] += 1
        index = pool["highest"]
    else:
        pool["free"] = memory.entries[index]["next"]
    pool["in_use"] += 1
    memory.entries[index]["next"] = visitor["head"]
    visitor["head"] = index
    return int(index)


@tight
def _free(memory: Memory, index: int) -> np.int32:
    """Hand an entry back to the pool, and give the one that followed it."""
    pool, entry = memory.pool[0], memory.entries[index]
    following = entry["next"]
    entry["next"], pool["free"] = pool["free"], index
    pool["in_use"] -= 1
    return np.int32(following)
