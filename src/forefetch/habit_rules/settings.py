"""The settings of the weighted rules: window, decay and minimum support."""

from dataclasses import dataclass, replace
from typing import Self

from forefetch.errors import UsageError
from forefetch.options import HabitOptions
from forefetch.units import seconds, share

# A support that equals the threshold is frequent, however the two were rounded.
ROUNDING = 1 - 1e-12
SHORTEST_WINDOW = 0.001


@dataclass(frozen=True)
class HabitSettings:
    """How windows are cut and weighed, and how much weight makes a set frequent."""

    window: float = 300.0  # seconds
    decay: float = 0.9  # the paper's hWeight; 1 gives plain rules
    min_support: float = 0.2  # a share of the sum of all weights
    min_windows: int = HabitOptions.min_windows
    age_idle: bool = HabitOptions.age_idle

    def __post_init__(self) -> None:
        if not self.window >= SHORTEST_WINDOW:
            raise UsageError("The window must be at least 1ms long.")
        if not 0 < self.decay <= 1:
            raise UsageError("The decay must be above 0 and at most 1.")
        if not 0 < self.min_support <= 1:
            raise UsageError("The minimum support must be above 0 and at most 100%.")
        if self.min_windows < 1:
            raise UsageError("The minimum number of windows must be at least 1.")

    def given(
        self, window: str | float | None, decay: str | float | None, min_support: str | float | None
    ) -> Self:
        """These settings with the given values, such as "5m" or "20%", in the place of their own."""
        return replace(
            self,
            window=self.window if window is None else seconds(window),
            decay=self.decay if decay is None else share(decay),
            min_support=self.min_support if min_support is None else share(min_support),
        )


DEFAULTS = HabitSettings()
