"""The options of `warm`, and its budgets."""

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from forefetch.cache.settings import PolicySettings
from forefetch.calls import PYTHON_ONLY, Flag, checked
from forefetch.errors import UsageError
from forefetch.files import PathLike
from forefetch.options import CookieOption, LogOptions, SafetyOption
from forefetch.units import byte_size, seconds, share
from forefetch.warmer.results import WarmResult


@checked
@dataclass(frozen=True, kw_only=True)
class WarmLimits:
    """The warmer's budgets. Sizes and durations are numbers, or strings such as 5MB and 30s."""

    _heading = "Budgets"

    rate: float | None = None
    """Requests a second. By default 10, or 500 when following a log."""
    concurrency: int | None = None
    """Requests at a time. By default 4, or when following a log 64, and fewer if they slow the origin."""
    bandwidth: str | float | None = None
    """Bytes a second, on average. By default 5MB, or 100MB when following a log."""
    max_bytes: str | float | None = None
    """Stop after this many bytes in all."""
    top: int = 1000
    """When warming once, the number of URLs."""
    min_probability: str | float | None = None
    """When following a log, ignore guesses with less chance than this."""
    ttl: str | float | None = None
    """How long the cache keeps an answer, if it does not go by the answer's headers."""
    timeout: str | float = "30s"
    """The longest wait for the next bytes of an answer."""

    def __post_init__(self) -> None:
        amounts = {
            "rate": self.rate,
            "concurrency": self.concurrency,
            "top": self.top,
            "bandwidth": self.bandwidth and byte_size(self.bandwidth),
            "max-bytes": self.max_bytes and byte_size(self.max_bytes),
            "min-probability": self.min_probability and share(self.min_probability),
            "ttl": self.ttl and seconds(self.ttl),
            "timeout": seconds(self.timeout),
        }
        for name, amount in amounts.items():
            if amount is not None and not (isinstance(amount, int | float) and 0 < amount < math.inf):
                raise UsageError(f"--{name} must be a number above 0, not {amount!r}.")


@dataclass(frozen=True)
class WarmOptions(SafetyOption, CookieOption, LogOptions):
    site: str | None = None
    """The cache's address, as https://example.com."""
    _: KW_ONLY
    follow: Annotated[PathLike | None, Flag(hint=str)] = None
    """A live access log, or - for standard input. Without it, the most requested URLs are fetched once."""
    sitemap: bool = False
    """Also fetch the pages in the site's sitemap that the log has not shown."""
    via: str | None = None
    """A forward proxy to fetch through, as http://127.0.0.1:3128."""
    dry_run: bool = False
    """List the URLs instead of fetching them."""
    headers: Annotated[Sequence[str], Flag("header")] = ()
    """A header for the site, as 'Host: example.com' or 'Accept-Encoding: gzip'."""
    predictor: str = "blend"
    """What makes the guesses when following; habits goes by each visitor's own history."""
    keep_bots: bool = False
    """Also fetch ahead for crawlers and scripts. Players, apps and package managers count without it."""
    admin: str | None = None
    """When following, an address for health and metrics, as 127.0.0.1:9181."""
    duration: str | float | None = None
    """Stop after this long, as 30m."""
    limits: WarmLimits | None = None
    """The budgets, as `WarmLimits`."""
    settings: Annotated[PolicySettings | None, Flag(without=("prefetch", "top", "buffer"))] = None
    """The `PolicySettings` under which the forefetch policy chooses what to fetch."""
    stop: Annotated[threading.Event | None, PYTHON_ONLY] = None
    """Setting it ends the run."""
    on_fetch: Annotated[Callable[[WarmResult], object], PYTHON_ONLY] = lambda fetch: None
    """Called for each URL, also in a dry run."""
