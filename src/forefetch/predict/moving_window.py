"""The moving window: how many requests to fetch ahead of a client that asks faster than the origin answers.

A window covers what the client would ask for while a fetch takes its time. It at most doubles or halves with
each request, so a client must keep up a pace to be given a long one.
"""

import math

import numpy as np
from numpy.typing import NDArray

from forefetch.compiled import as_int, tight_kernel
from forefetch.mining.count_table import combine
from forefetch.mining.events import SAME_VISIT, Events

LONGEST_WINDOW = 64
_SLACK, _DELAY_SECONDS = 2, 0.2  # some fetches take longer than usual, and deciding on them takes time too
_STREAMS = 1 << 15  # that are followed at once; one that loses its place starts again
_STREAM = np.dtype(
    [
        ("key", "u8"),
        ("time", "f8"),
        ("length", "f8"),
        *((name, "i8") for name in ("number", "step", "stride")),
    ]
)


class MovingWindows:
    """The windows of many streams of requests. A visitor may have several, as for audio and video."""

    def __init__(self) -> None:
        self.origin_seconds = 0.1
        """How long a fetch usually takes."""
        self._streams = np.zeros(_STREAMS, _STREAM)

    def advance(
        self, events: Events, keys: NDArray[np.uint64], numbers: NDArray[np.int64], first: int, longest: int
    ) -> NDArray[np.int64]:
        """The window after each event, and the stream's stride: the step that its number last took twice.

        `keys` tell a visitor's streams apart. Each begins with a window of `first`.
        """
        found = np.zeros((2, len(keys)), np.int64)
        horizon = _SLACK * self.origin_seconds + _DELAY_SECONDS
        _advance(self._streams, events, np.array(keys), np.array(numbers), horizon, first, longest, found)
        return found


@tight_kernel
def _advance(
    streams: NDArray[np.void],
    events: Events,
    keys: NDArray[np.uint64],
    numbers: NDArray[np.int64],
    horizon: float,
    first: int,
    longest: int,
    found: NDArray[np.int64],
) -> None:
    for row in range(len(keys)):
        key = combine(keys[row], as_int(events.slot[row]))
        stream = streams[as_int(key >> np.uint64(8)) & (_STREAMS - 1)]
        if stream.key != key or events.start[row] != SAME_VISIT:
            stream.key, stream.length, stream.number = key, first, numbers[row]
            stream.step = stream.stride = 0
        else:
            wanted = horizon / max(events.time[row] - stream.time, 1e-6)
            stream.length = min(max(wanted, stream.length / 2, 1), 2 * stream.length, longest)
        step = numbers[row] - stream.number
        if step == stream.step or not stream.stride:  # a seek, or one shorter segment, changes nothing
            stream.stride = step
        stream.time, stream.number, stream.step = events.time[row], numbers[row], step
        found[0, row], found[1, row] = math.ceil(stream.length), stream.stride
