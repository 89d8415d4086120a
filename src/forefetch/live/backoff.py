"""Pausing the fetches that nobody has asked for while the site is in trouble."""

import math
import time

from forefetch.http.fields import delta_seconds, timestamp
from forefetch.http.messages import Response

_LONGEST_DOUBLED = 60.0


class Backoff:
    """A pause that doubles with each round of failures, up to a minute, or follows Retry-After.

    It reads no clock: all times are the caller's. `longest_asked` caps what Retry-After can demand.
    """

    def __init__(self, first_pause: float, longest_asked: float) -> None:
        self._first_pause, self._longest_asked = first_pause, longest_asked
        self._until = -math.inf
        self.troubles = 0
        """The rounds of failure since the last success."""

    def pause(self, now: float) -> float:
        """The seconds until the next fetch may start."""
        return max(self._until - now, 0.0)

    def succeeded(self, started: float) -> None:
        if started >= self._until:
            self.troubles = 0

    def failed(self, started: float, now: float, response: Response | None = None) -> None:
        """Requests that were under way together fail together, and double the pause only once."""
        self.troubles += started >= self._until
        doubled = min(self._first_pause * 2 ** min(self.troubles - 1, 16), _LONGEST_DOUBLED)
        asked = min(_retry_after(response) if response else 0, self._longest_asked)
        self._until = max(self._until, now + doubled, now + asked)


def _retry_after(response: Response) -> float:
    value = response.fields.get(b"retry-after")
    if (date := timestamp(value)) is None:
        return delta_seconds(value) or 0
    return date - (timestamp(response.fields.get(b"date")) or time.time())
