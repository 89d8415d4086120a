"""How many requests an origin takes at once before they queue, judged by its answer times."""

FEW = 2  # so many at once hardly ever queue

_SLOWER, _DEVIATIONS, _JITTER_SECONDS = 1.5, 4, 0.02
_FALL, _RISE, _NEAR = 0.8, 0.25, 0.75
_GAIN = 1 / 8


class ConcurrencyLimit:
    """Starts at `most`. It falls with each answer that has queued, and rises with prompt ones near the limit.

    An answer has queued if it took well over the usual time of those that had the origin nearly alone.
    """

    def __init__(self, most: int) -> None:
        self._limit: float = most
        self._most = most
        self._usual = self._deviation = 0.0

    def allows(self, under_way: int) -> bool:
        return under_way + 1 <= self._limit

    def answered(self, among: int, seconds: float) -> None:
        """Take the time of a request that was one of so many at the origin when it was sent."""
        usual = self._usual or seconds
        if among <= FEW or not self._usual:
            self._deviation += (abs(seconds - usual) - self._deviation) * _GAIN
            self._usual = usual + (seconds - usual) * _GAIN
        if (
            among > FEW
            and seconds > max(usual * _SLOWER, usual + _DEVIATIONS * self._deviation) + _JITTER_SECONDS
        ):
            self._fall_towards(among * usual / seconds)  # how many it has worked on at a time
        elif among >= int(self._limit * _NEAR):
            self._limit = min(self._limit + _RISE, self._most)

    def failed(self) -> None:
        self._fall_towards(0)

    def _fall_towards(self, capacity: float) -> None:
        """By a step at most, since one slow answer may only be a slow URL."""
        self._limit = min(self._limit, max(self._limit * _FALL, capacity, FEW))
