"""The model's clock under live traffic. Time in which few people came, or nobody watched, ages nothing."""

from collections.abc import Sequence

from forefetch.predict.model import Model
from forefetch.traffic.clock import DAY, seconds_per_request
from forefetch.traffic.visits import IDLE_SECONDS

_FREE_STEP = 10.0  # requests that come this often are traffic, whatever the size of the model


class LiveClock:
    """Turns the dates of live requests into the model's time, which goes on from where the model ended.

    A request's time is its date less `lag_at` that date. The lag grows by the gaps that are skipped.
    """

    def __init__(self, model: Model) -> None:
        clock, self._half_life = model.clock(), model.history.half_life
        self._end, self._lag = clock.end, clock.lag
        self._aged_at = model.history.end or clock.end
        self._requests = float(model.facts.frame["successes"].sum())
        self._allowance = DAY  # seconds that the clock may still advance; requests earn more

    def lag_at(self, date: float) -> float:
        """How many seconds the model's time is behind this date."""
        elapsed = date - self._lag - self._end
        if not self._end or -DAY < elapsed <= self._allowance + _FREE_STEP:
            return self._lag
        step = _FREE_STEP + IDLE_SECONDS * (self._allowance > IDLE_SECONDS)  # a long gap still ends visits
        return max(date - self._end - step, 0.0)

    def advance(self, dates: Sequence[float], lag: float, successes: int) -> None:
        """Move on past a batch in which people made requests."""
        first, last = dates[0] - lag, min(dates[-1], dates[len(dates) // 2] + DAY) - lag
        self._requests += successes
        left = max(self._allowance - max(first - (self._end or first), 0), 0)
        self._allowance = min(left + successes * seconds_per_request(self._requests), DAY)
        self._end = last if last < self._end - DAY else max(last, self._end)
        self._lag, self._aged_at = lag, min(self._aged_at or first, self._end)

    def ageing_due(self) -> float:
        """The factor by which to multiply all counts now. They age once a day, and otherwise it is 1."""
        elapsed = self._end - self._aged_at
        if elapsed < DAY:
            return 1.0
        factor = float(0.5 ** (elapsed / self._half_life)) if self._half_life else 1.0
        self._aged_at = self._end
        self._requests *= factor
        return factor
