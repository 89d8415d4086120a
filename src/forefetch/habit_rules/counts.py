"""The habit counts of a model: the URLs in each visitor's newest windows."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forefetch.habit_rules.settings import DEFAULTS
from forefetch.habit_rules.visitor_key import Words, key_id, persons, visitor_key
from forefetch.habit_rules.windows import Integers, Windows, clock_of, cut_windows
from forefetch.traffic.dataset import Traffic

HORIZON = 64  # windows kept per visitor; at the default decay all older ones together weigh 0.1%
MAX_URLS = 256  # per window
MAX_ROWS = 4_000_000
FORGET_SECONDS = 30 * 86400
FORGET_WINDOWS = int(FORGET_SECONDS / DEFAULTS.window)
SCHEMA = pl.Schema({"person": pl.UInt64, "window": pl.Int64, "key": pl.UInt64})


@dataclass(frozen=True)
class HabitCounts:
    """One sorted row per person, window and URL key.

    Windows are stored, not their summed weights, because those would not merge: a window's weight depends
    on how many follow it, and a file may end within one. The limits on windows and URLs keep rows in a
    fixed order, so they give the same result however the requests were divided.
    """

    frame: pl.DataFrame = field(default_factory=SCHEMA.to_frame)
    key_id: str = ""  # of the visitor key; empty while there are no rows

    @classmethod
    def count(cls, traffic: Traffic, key: bytes | None = None) -> Self:
        """Count under the given visitor key, by default this user's. A clickstream has no habits."""
        if not traffic.timed or traffic.requests.is_empty():
            return cls()
        key = key or visitor_key()
        requests = traffic.requests.select("time", "visitor", "item")
        # Older requests would be forgotten at once, so they need no sorting.
        requests = requests.filter(pl.col("time") >= pl.col("time").max() - FORGET_SECONDS - DEFAULTS.window)
        people, visitor = np.unique(persons(traffic.visitors["key"].to_numpy(), key), return_inverse=True)
        urls, item = np.unique(traffic.items["key"].to_numpy(), return_inverse=True)
        clock = clock_of(requests["time"].to_numpy(), DEFAULTS.window)
        frame = _table(
            people, urls, visitor[requests["visitor"].to_numpy()], clock, item[requests["item"].to_numpy()]
        )
        return cls(frame, key_id(key) if key else "")

    @classmethod
    def merge(cls, parts: Iterable[Self]) -> Self:
        """The counts of all the parts' requests together, however these were divided."""
        filled = [part for part in parts if part.frame.height]
        if len(filled) < 2:
            return filled[0] if filled else cls()
        if len({part.key_id for part in filled}) > 1:
            logging.getLogger("forefetch").warning(
                "The visitor key has changed, so habits learned under the earlier one will not be recognised."
            )
        newest = max(filled, key=lambda part: (part.frame["window"].to_numpy().max(), part.key_id))
        return cls(_tidied(pl.concat(part.frame for part in filled)), newest.key_id)

    def keeping(self, url_keys: pl.Series) -> Self:
        return replace(self, frame=self.frame.filter(pl.col("key").is_in(url_keys.implode())))

    def pruned(self, max_rows: int) -> Self:
        """At most `max_rows` rows: whole visitors, first those who can have habits, then the latest seen."""
        if self.frame.height <= max_rows:
            return self
        window = pl.col("window")
        people = self.frame.group_by("person").agg(
            pl.len(), regular=window.n_unique() >= DEFAULTS.min_windows, last=window.max()
        )
        ranked = people.sort("regular", "last", "person", descending=True)
        kept = ranked.filter(pl.col("len").cum_sum() <= max_rows)["person"]
        return replace(self, frame=self.frame.filter(pl.col("person").is_in(kept.implode())))

    def opens_with(self, key: bytes | None) -> bool:
        """Whether visitors hashed with this key can be found here."""
        return key is not None and self.key_id in ("", key_id(key))


def _tidied(rows: pl.DataFrame) -> pl.DataFrame:
    rows = rows.sort("window")
    people, visitor = np.unique(rows["person"].to_numpy(), return_inverse=True)
    urls, item = np.unique(rows["key"].to_numpy(), return_inverse=True)
    return _table(people, urls, visitor, rows["window"].to_numpy(), item)


def _table(
    people: Words, urls: Words, visitor: Integers, clock: NDArray[np.int64], item: Integers
) -> pl.DataFrame:
    """Requests in time order, which index the sorted `people` and `urls`, as sorted and bounded rows."""
    windows = cut_windows(visitor, clock, item)
    lengths = _kept_lengths(windows)
    ends = np.cumsum(lengths)
    rows = np.arange(ends[-1]) + np.repeat(windows.start[:-1] - (ends - lengths), lengths)
    person = np.repeat(people[windows.owner], windows.per_group())
    columns = [np.repeat(person, lengths), np.repeat(windows.clock, lengths), urls[windows.item[rows]]]
    return pl.DataFrame(columns, SCHEMA, orient="col")


def _kept_lengths(windows: Windows) -> NDArray[np.int64]:
    """How many URLs each window keeps; none, if it is forgotten."""
    index = np.repeat(windows.first[1:], windows.per_group()) - np.arange(len(windows.clock))
    kept = (index <= HORIZON) & (windows.clock > windows.clock.max() - FORGET_WINDOWS)
    lengths: NDArray[np.int64] = np.minimum(np.diff(windows.start), MAX_URLS) * kept
    if lengths.sum() > MAX_ROWS:
        newest_first = np.argsort(-windows.clock, kind="stable")
        lengths[newest_first[np.cumsum(lengths[newest_first]) > MAX_ROWS]] = 0
    return lengths
