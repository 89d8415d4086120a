"""The options of training, the sizes that follow from its memory budget, and giving memory back."""

import ctypes
import sys
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Annotated

from forefetch.calls import Flag
from forefetch.errors import UsageError
from forefetch.files import PathLike
from forefetch.options import BotOption, MemoryOption, ReadingInStages
from forefetch.units import byte_size, seconds

if TYPE_CHECKING:
    from forefetch.predict.model import Model

UNLIMITED = sys.maxsize

_LIMIT = Flag(heading="Limits")
_LIBRARY_BYTES = 400_000_000  # Python, Polars and Numba, before any data
_MODEL_BYTES = 250_000_000  # at the default limits, with the requests that `analyze` replays
_LEAST_WORKING_BYTES = 25_000_000
_BYTES_PER_REQUEST = 2600  # while it is counted, with room left for what waits in the spill buffers
_LEAST_REQUESTS_PER_THREAD = 200_000  # smaller partitions leave more to merge than a thread gains


@dataclass(frozen=True, kw_only=True)
class TrainSettings(MemoryOption, BotOption):
    """How logs are counted. On a cluster, `memory` is the budget of each task."""

    half_life: str | float = "14d"
    """In an update, the time over which old counts halve, or off."""
    by_behaviour: bool = True
    """Tell bots and prefetches by what they do, besides what they say."""
    prune: Annotated[bool, _LIMIT] = True
    """Keep the model within these limits."""
    max_urls: Annotated[int, _LIMIT] = 500_000
    """The most URLs to keep; the least requested go."""
    max_counts: Annotated[int, _LIMIT] = 2_000_000
    """The most rows in each table of counts; the smallest go."""
    max_age: Annotated[str | float, _LIMIT] = "30d"
    """In an update, how long a URL stays after its last success."""

    def __post_init__(self) -> None:
        if byte_size(self.memory) < 1_000_000:
            raise UsageError(f"A memory budget of {self.memory} bytes is too small; give one such as 2GB.")
        if self.half_life != "off" and seconds(self.half_life) == 0:
            raise UsageError("The half-life is a duration above 0, such as 14d, or off.")
        if min(self.max_urls, self.max_counts, seconds(self.max_age)) <= 0:
            raise UsageError("The most URLs, the most counts and the greatest age must each be above 0.")

    def ageing(self, elapsed: float) -> float:
        """What is left of a count after so many seconds."""
        return 1.0 if self.half_life == "off" else float(0.5 ** (elapsed / seconds(self.half_life)))

    @property
    def half_life_seconds(self) -> float:
        return 0.0 if self.half_life == "off" else float(seconds(self.half_life))

    @property
    def url_limit(self) -> int:
        return self.max_urls if self.prune else UNLIMITED

    @property
    def count_limit(self) -> int:
        return self.max_counts if self.prune else UNLIMITED

    @property
    def variable_limit(self) -> int:
        """Cases with variables are far fewer than exact ones, and hold text."""
        return self.count_limit // 10

    @property
    def working_bytes(self) -> int:
        """The memory that reading and counting may use."""
        free = byte_size(self.memory) - _LIBRARY_BYTES
        return max(free - min(_MODEL_BYTES, free // 2), _LEAST_WORKING_BYTES)

    @property
    def requests_at_once(self) -> int:
        """How many requests can be counted at a time, by all threads together."""
        return self.working_bytes // _BYTES_PER_REQUEST

    @property
    def thread_bytes(self) -> int:
        return self.working_bytes // self.threads

    @property
    def threads(self) -> int:
        import polars as pl  # late, as the command line takes its defaults from this class

        return max(min(pl.thread_pool_size(), self.requests_at_once // _LEAST_REQUESTS_PER_THREAD), 1)


@dataclass(frozen=True)
class TrainOptions(TrainSettings, ReadingInStages):
    out: Annotated[PathLike | None, Flag(required=True)] = None
    """The model file."""
    _: KW_ONLY
    update: Annotated["bool | Model", Flag(hint=bool)] = False
    """Add to the model the lines that it has not counted yet."""
    cluster: str | None = None
    """The address of a Dask scheduler, or local to start workers here."""
    deny: Annotated[str | Sequence[str], Flag(heading="Safety")] = ()
    """Never fetch ahead or publish URLs that match this regular expression. The model keeps it."""
    undeny: Annotated[str | Sequence[str], Flag(heading="Safety")] = ()
    """Take this pattern off the model's deny list."""


def return_freed_memory() -> None:
    """Give freed memory back to the system. glibc would keep it, though Polars allocates elsewhere."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
