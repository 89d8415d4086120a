"""What a user can set about a policy, and about the origin that a replay assumes."""

import math
import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Annotated, Literal

from forefetch import units
from forefetch.calls import Flag, checked
from forefetch.errors import UsageError
from forefetch.files import PathLike
from forefetch.options import Objects, SafetyOption, SplitOptions

if TYPE_CHECKING:
    from forefetch.cache.simulator.sweep import Policies, Sizes
    from forefetch.predict.custom import PlainPredictor

GOALS = ("hits", "bytes", "latency")
MAX_TOP = 64
MAX_CAPACITY = 2**60  # sums of sizes stay within 64 bits
MAX_FETCH_SECONDS = 86400
# A prefetch into a full cache also costs the fetch of what it displaces, so a hit is dearer there.
DEFAULT_EXTRA, DEFAULT_EXTRA_WITHOUT_ROOM = 0.3, 0.7
# Such a cache misses mostly its largest objects, so a small share of their bytes goes far.
DEFAULT_WASTE_WITHOUT_ROOM = 0.1


@checked
@dataclass(frozen=True)
class PolicySettings:
    """Settings of the policies; each policy reads those that concern it. Shares are 0.1 or "10%"."""

    _heading = "Policy"

    optimize: Annotated[str, Flag(hint=Literal["hits", "bytes", "latency"])] = "hits"
    """What forefetch and the GDSF family try to save."""
    prefetch: bool = True
    """Without it, forecasts only steer what is kept."""
    max_waste: str | float | None = None
    """forefetch: most bytes wasted, as a share of those fetched and requested. By default as --max-extra, and
    10% where room is short."""
    max_prefetches: float = 2.0
    """forefetch: most prefetches and refreshes per request."""
    top: int = 3
    """predictive-gdsf-prefetch: guesses prefetched per request."""
    buffer: str | float = "10%"
    """predictive-gdsf-prefetch: the buffer's share of the cache."""
    max_extra: str | float | None = None
    """forefetch: most origin requests beyond a plain cache's, as a share of those. By default 30%, and 70%
    where room is short."""

    def __post_init__(self) -> None:
        if self.optimize not in GOALS:
            raise UsageError(f"Cannot optimize {self.optimize!r}; choose from {', '.join(GOALS)}.")
        if not 0 <= self.max_prefetches <= MAX_TOP:
            raise UsageError(
                f"Prefetches per request must be from 0 to {MAX_TOP}, not {self.max_prefetches}."
            )
        if not 1 <= self.top <= MAX_TOP:
            raise UsageError(
                f"The number of guesses to prefetch must be from 1 to {MAX_TOP}, not {self.top}."
            )
        if units.share(self.buffer) == 1:
            raise UsageError("The prefetch buffer must be smaller than the whole cache.")
        self.extra_shares()
        self.waste_shares()

    def extra_shares(self) -> tuple[float, float]:
        """The extra requests allowed for each miss of a plain cache: as a rule, and for lack of room."""
        if self.max_extra is None:
            return DEFAULT_EXTRA, DEFAULT_EXTRA_WITHOUT_ROOM
        return units.share(self.max_extra), units.share(self.max_extra)

    def waste_shares(self) -> tuple[float, float]:
        """The waste allowed for each byte fetched and requested: as a rule, and for lack of room."""
        if self.max_waste is None:
            return self.extra_shares()[0], DEFAULT_WASTE_WITHOUT_ROOM
        return units.share(self.max_waste), units.share(self.max_waste)


@checked
@dataclass(frozen=True)
class Origin:
    """The server behind the cache in a replay.

    A fetch takes as long as the log says. Where the log has no duration, or `latency` or `bandwidth` is
    set, it takes `latency` (100 ms) plus the object's size at `bandwidth` (12.5MB a second).
    """

    _heading = "Origin"

    latency: str | float | None = None
    """How long any fetch takes, in place of logged durations. Without either, 100ms."""
    bandwidth: str | float | None = None
    """The origin's bytes a second, in place of logged durations. Without either, 12.5MB."""
    lifetime: str | float | None = None
    """How long a copy is fresh, such as 10m. By default, what logged cache statuses show, or for ever."""
    optimistic: bool = False
    """Let a prefetch arrive in time for requests with its own timestamp: an upper bound."""
    delay: str | float = "100ms"
    """warmer: how long after a logged request, or an expiry, its own request reaches the cache."""
    stale_window: str | float | None = None
    """stale-while-revalidate: how long an expired copy may still answer. By default, tuned."""

    def __post_init__(self) -> None:
        if self.bandwidth is not None and self.bytes_per_second < 1000:
            raise UsageError(f"The bandwidth must be at least 1kB a second, not {self.bandwidth}.")
        if self.latency_seconds > MAX_FETCH_SECONDS:
            raise UsageError(f"The origin's latency must be at most a day, not {self.latency}.")
        if self.delay_seconds > MAX_FETCH_SECONDS:
            raise UsageError(f"The warmer's delay must be at most a day, not {self.delay}.")
        if self.stale_window_seconds == 0:
            raise UsageError("The stale window must be above 0.")
        if self.lifetime_seconds == 0:
            raise UsageError("The lifetime of objects must be above 0.")

    @property
    def as_logged(self) -> bool:
        return self.latency is None and self.bandwidth is None

    @property
    def latency_seconds(self) -> float:
        return 0.1 if self.latency is None else units.seconds(self.latency)

    @property
    def delay_seconds(self) -> float:
        return units.seconds(self.delay)

    @property
    def stale_window_seconds(self) -> float | None:
        return None if self.stale_window is None else units.seconds(self.stale_window)

    @property
    def bytes_per_second(self) -> float:
        return units.byte_size("12.5MB" if self.bandwidth is None else self.bandwidth)

    @property
    def lifetime_seconds(self) -> float:
        return math.inf if self.lifetime is None else units.seconds(self.lifetime)


@dataclass(frozen=True)
class SimulateOptions(SafetyOption, SplitOptions):
    policies: Annotated["Policies", Flag("policy", Sequence)] = None
    """lru, lfuda, gd-size, gdsf, s3-fifo, sieve, predictive-gdsf, predictive-gdsf-prefetch, habits-prefetch,
    forefetch, unlimited, warmer, refresh-ahead or stale-while-revalidate. By default all, but the last
    three only where copies expire."""
    cache_sizes: Annotated["Sizes", Flag("cache_size", Sequence)] = None
    """Bytes, 64MB, or 1% of the distinct bytes of the test part. By default 0.1%, 1% and 10%."""
    _: KW_ONLY
    objects: Objects = "all"
    """Pages alone, or assets too."""
    predictor: Annotated["str | PlainPredictor | None", Flag(hint=str)] = None
    """The predictor for all policies that use one, in place of their own."""
    settings: PolicySettings | None = None
    """The policies' `PolicySettings`."""
    origin: Origin | None = None
    """The `Origin` behind the caches."""
    export_trace: PathLike | None = None
    """Also write the training and test requests to this file, in libcachesim's oracleGeneral format."""


def capacity_of(size: str | float, whole: int) -> int:
    """A cache size in bytes, from 64MB, 994884, or a percentage of `whole`, which may be above 100%."""
    number = re.fullmatch(r"\s*(\d{1,6}\.?\d*|\.\d+)\s*%\s*", str(size))
    if number and (percent := Fraction(number[1])):
        return min(max(1, int(whole * percent / 100)), MAX_CAPACITY)
    if (
        units.is_percentage(size)
        or not 1 <= units.byte_size(size) <= MAX_CAPACITY
        or re.fullmatch(r"0?\.\d+", str(size))
    ):
        raise UsageError(f"{size!r} is not a cache size such as 1%, 64MB or 500000.")
    return units.byte_size(size)
