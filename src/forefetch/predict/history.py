"""What a model remembers of its training, so that an update can go on where that ended."""

from dataclasses import dataclass, field

import polars as pl

from forefetch.logs.io.bookmarks import BOOKMARKS
from forefetch.predict.fingerprints import Fingerprints
from forefetch.traffic.profile import SiteProfile

OPEN_VISITS = pl.Schema(
    {
        "person": pl.UInt64,  # a keyed hash, as for habits
        "time": pl.Float64,
        "key": pl.UInt64,
        "source": pl.UInt64,  # 0 for none
        "status": pl.Int16,
        "is_page": pl.Boolean,
    }
)

FROM_PROXY = "handed over"
"""The `cache_status` of the requests that a proxy gives to training. Their time is that of their end."""

UPDATED = "updates"
"""In the place of a command, for a model that no one run could make again."""


@dataclass(frozen=True)
class History:
    bookmarks: pl.DataFrame = field(default_factory=BOOKMARKS.to_frame)
    """How far each log has been read."""
    open_visits: pl.DataFrame = field(default_factory=OPEN_VISITS.to_frame)
    """The requests of the visits that may go on in the next log, each in time order."""
    end: float = 0.0
    """The time to which the counts have been aged, in seconds since 1970."""
    profile: SiteProfile = field(default_factory=SiteProfile)
    profiled: int = 0
    """The number of requests in the last update that `profile` was checked against."""
    doubts: dict[str, float] = field(default_factory=dict)
    """For each decision in `profile`, the evidence against it that is not yet enough to change it."""
    alone_until: float = 0.0
    """Until this time, the logs held no site but the model's own."""
    former_hosts: tuple[str, ...] = ()
    """The hosts that led the names of the site's URLs, until it was chosen from among several."""
    logged: Fingerprints = field(default_factory=Fingerprints)
    """The requests that have been counted, from logs or from a proxy."""
    lag: float = 0.0
    lag_since: float = 0.0
    """As in `Clock`."""
    max_age: float = 0.0
    """How long training keeps a URL after its last success; 0 in files from before that was recorded."""
    half_life: float = 14 * 86400.0
    """That of the last update, in seconds, by which a proxy goes on; 0 for none."""
    made_by: str = "train"
    """The commands that may write the file afresh, separated by spaces; or `UPDATED`."""

    def includes(self, other: "History") -> bool:
        """Whether this model has read all that the other has, and counted requests as late as its last."""
        both = other.bookmarks.join(self.bookmarks, on=["length", "digest"], how="left")
        behind = (pl.col("offset_right") < pl.col("offset")).fill_null(True)
        end = other.logged.periods["last"].tail(1).to_numpy()
        return both.filter(behind).is_empty() and bool(self.logged.overlaps(end, end).all())
