"""The moving-window miner of Yang, Li and Zhang (sections 2 and 3), and its prediction window."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from forefetch import units
from forefetch.compiled import tight, tight_kernel
from forefetch.errors import UsageError
from forefetch.mining.count_table import TOTAL, combine, queue
from forefetch.mining.events import SAME_VISIT, Events
from forefetch.mining.recent_requests import RecentRequests, item_at, time_at
from forefetch.mining.stream import Traits

MAX_REQUESTS = 250

MAX_LENGTH = 8
_PROBLEM = np.dtype([("key", "u8"), ("length", "i4"), ("members", "i4")])


class Window(NamedTuple):
    """A request is inside when it belongs to the same visit and is within both limits."""

    requests: int = 1
    seconds: float = math.inf

    @staticmethod
    def parse(value: str | int, timed: bool = True) -> "Window":
        """A bare number counts requests; `30s` is a time."""
        text = str(value).strip()
        if text[-1:].isalpha():
            if not timed:
                raise UsageError("A clickstream has no times; give the window as a number of requests.")
            return Window(MAX_REQUESTS, float(units.seconds(text)))
        if not (text.isdecimal() and 1 <= int(text) <= MAX_REQUESTS):
            raise UsageError(
                f"A window is 1 to {MAX_REQUESTS} requests or a time such as 30s, not {value!r}."
            )
        return Window(int(text))


NEXT = Window()
SOON = Window(8, 120.0)


@tight
def inside(window: Window, requests_later: int, seconds_later: float) -> bool:
    return requests_later <= window.requests and seconds_later <= window.seconds


def arrivals(
    events: Events, rows: NDArray[np.int64], guesses: NDArray[np.int32], window: Window
) -> NDArray[np.uint8]:
    """How many requests after `rows[i]` each of `guesses[i]` first came, or 0 if not inside the window.

    The events must be one visitor after another.
    """
    steps = np.zeros(guesses.shape, np.uint8)
    _fill_arrivals(events, rows, np.require(guesses, np.int32, ["C", "W"]), window, steps)
    return steps


@tight_kernel
def _fill_arrivals(
    events: Events,
    rows: NDArray[np.int64],
    guesses: NDArray[np.int32],
    window: Window,
    steps: NDArray[np.uint8],
) -> None:
    for index in range(len(rows)):
        row = rows[index]
        for later in range(row + 1, len(events.item)):
            if events.start[later] != SAME_VISIT or not inside(
                window, later - row, events.time[later] - events.time[row]
            ):
                break
            for column in range(guesses.shape[1]):
                if guesses[index, column] == events.item[later] and steps[index, column] == 0:
                    steps[index, column] = later - row


class CaseShape(NamedTuple):
    """The observation window, prediction window and kind of the cases to count."""

    length: int = 5  # the observation window W1
    window: Window = NEXT  # the prediction window W2
    as_set: bool = False  # any subset of W1 in any order, rather than the strings that end it

    def problems_per_request(self) -> int:
        return 1 << self.length if self.as_set else self.length


STRINGS, NEARBY_CASES = CaseShape(), CaseShape(1, SOON)


def problem_buffer() -> NDArray[np.void]:
    """Room for `describe`. Bit b of `members` says that the request b steps back is part of the problem."""
    return np.zeros(1 << MAX_LENGTH, _PROBLEM)


@tight
def seed_of(shape: CaseShape) -> np.uint64:
    """The key of the empty problem, which keeps shapes apart in one table."""
    return combine(np.uint64(shape.as_set), shape.window.requests)


@tight
def describe(
    recent: RecentRequests,
    traits: Traits,
    slot: int,
    cursor: int,
    shape: CaseShape,
    problems: NDArray[np.void],
) -> int:
    """List the problem descriptions that matched `cursor` requests ago, and return their number."""
    seed = seed_of(shape)
    observed = min(shape.length, recent.head[slot].in_visit - cursor)
    if not shape.as_set:
        for back in range(observed):
            seed = combine(seed, traits[item_at(recent, slot, cursor + back)].key)
            problem = problems[back]
            problem.key, problem.length, problem.members = seed, back + 1, (2 << back) - 1
        return observed
    found = 0
    for back in range(observed):
        item, distinct = item_at(recent, slot, cursor + back), True
        for nearer in range(back):
            distinct &= item_at(recent, slot, cursor + nearer) != item
        if distinct:
            part = combine(seed, traits[item].key)
            problems[found].key, problems[found].length, problems[found].members = part, 1, 1 << back
            for smaller in range(found):
                old, new = problems[smaller], problems[found + 1 + smaller]
                new.key, new.length, new.members = old.key + part, old.length + 1, old.members | 1 << back
            found += found + 1
    return found


@tight
def queue_cases(
    additions: NDArray[np.void],
    size: int,
    recent: RecentRequests,
    traits: Traits,
    slot: int,
    shape: CaseShape,
    problems: NDArray[np.void],
    weight: float,
) -> int:
    """Queue the visitor's last request as the solution at every cursor whose window it is new to.

    A problem is counted once a request follows it, inside the window or not. Returns the new `size`.
    """
    item, now = item_at(recent, slot, 0), time_at(recent, slot, 0)
    for cursor in range(1, recent.head[slot].in_visit):
        within = inside(shape.window, cursor, now - time_at(recent, slot, cursor))
        if within or cursor == 1:
            solution = item if within else TOTAL
            for index in range(describe(recent, traits, slot, cursor, shape, problems)):
                size = queue(additions, size, problems[index].key, solution, weight, cursor == 1)
        if not within or item_at(recent, slot, cursor) == item:
            break
    return size
