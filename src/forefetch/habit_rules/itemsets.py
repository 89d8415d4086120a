"""Mining the frequent sets of URLs of many visitors at once, and the association rules between them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forefetch.errors import ForefetchError
from forefetch.habit_rules import search as state
from forefetch.habit_rules.miners import find_frequent, find_maximal
from forefetch.habit_rules.search import Found, Search
from forefetch.habit_rules.settings import ROUNDING, HabitSettings
from forefetch.habit_rules.windows import Windows, by_popularity, sorted_pairs
from forefetch.options import HabitOptions

KINDS = pl.Enum(["habit", "interest", "once", "faded"])  # in the order of the search's codes
MAX_TOTAL_SETS = 10_000_000
SETS_PER_GROUP, SETS_PER_REQUEST = 16_384, 16  # the lesser gives a first guess at the result's size
RULE_SCHEMA = pl.Schema(
    {
        "owner": pl.Int64(),
        "antecedent": pl.List(pl.Int32),
        "consequent": pl.Int32(),
        "support": pl.Float64(),
        "confidence": pl.Float64(),
        "lift": pl.Float64(),
    }
)


@dataclass(frozen=True)
class Itemsets:
    """Sets that are frequent with weights, without them, or both."""

    found: Found  # group after group; its members index `items`
    items: NDArray[np.int32]
    windows: Windows
    per_group: NDArray[np.int64]
    limited: dict[int, int]  # for each owner past the limit, the size up to which its sets are complete

    def __len__(self) -> int:
        return len(self.found.kind)

    def frame(self) -> pl.DataFrame:
        """A row for each set: owner, ascending items, size, support, plain_support, windows and kind."""
        found = self.found
        return pl.DataFrame(
            {
                "owner": np.repeat(self.windows.owner, self.per_group),
                "items": _ascending_lists(self.items[found.members], found.size),
                "size": found.size,
                "support": found.support,
                "plain_support": found.windows / np.repeat(self.windows.per_group(), self.per_group),
                "windows": found.windows.astype(np.int64),
                "kind": pl.Series(KINDS.categories, dtype=KINDS).gather(found.kind),
            }
        )


def _ascending_lists(values: NDArray[np.int32], sizes: NDArray[np.uint32]) -> pl.Series:
    """The values cut into lists. One sort of them all is many times faster than `list.sort`."""
    row, value = sorted_pairs(np.repeat(np.arange(len(sizes)), sizes), values)
    rows = pl.DataFrame({"row": row, "value": value.astype(np.int32)}).set_sorted("row")
    return rows.group_by("row", maintain_order=True).agg("value")["value"]


def mine(
    windows: Windows,
    settings: HabitSettings,
    max_size: int | None = 3,
    max_sets: int = HabitOptions.max_sets,
    repeated_only: bool = False,
) -> Itemsets:
    """Each group's sets of up to `max_size` items, or, when that is None, its maximal sets.

    A group with more than `max_sets` keeps the sizes that fit. `repeated_only` leaves out sets that just
    one window holds.
    """
    windows, items = by_popularity(windows.select(windows.per_group() >= settings.min_windows))
    weight = windows.weights(settings.decay, settings.age_idle)
    deepest = len(items) if max_size is None else min(max_size, len(items))
    groups = np.zeros(len(windows.owner), state.GROUP)
    groups["total"] = np.add.reduceat(weight, windows.first[:-1])
    groups["min_weight"] = groups["total"] * settings.min_support * ROUNDING  # the paper's equation 3
    groups["min_count"] = np.ceil(windows.per_group() * settings.min_support * ROUNDING)
    groups["max_size"] = deepest
    found = _run(_new_search(windows, weight, groups, max_sets, repeated_only), maximal=max_size is None)
    cut = groups["max_size"] < deepest
    limited = dict(zip(windows.owner[cut].tolist(), groups["max_size"][cut].tolist(), strict=True))
    return Itemsets(found, items, windows, groups["sets"], limited)


def _new_search(
    windows: Windows, weight: NDArray[np.float64], groups: NDArray[Any], limit: int, repeated_only: bool
) -> Search:
    items = int(windows.item.max(initial=0)) + 1
    largest = int(np.diff(windows.start[windows.first]).max(initial=0)) + 1
    sets = min(SETS_PER_GROUP * len(groups), SETS_PER_REQUEST * len(windows.item), MAX_TOTAL_SETS) + 1
    by_set = (np.empty(sets, kind) for kind in (np.float64, np.uint32, np.uint32, np.uint8))
    return Search(
        windows=windows,
        weight=weight,
        groups=groups,
        limit=min(limit, MAX_TOTAL_SETS),
        min_seen=2 if repeated_only else 1,
        tree=np.empty(largest, state.PREFIX),
        shortcuts=np.zeros(state.SHORTCUTS, np.uint32),
        tallies=np.zeros(items + 1, state.TALLY),
        touched=np.empty(items + 1, np.uint32),
        path=np.empty(items + 1, np.int32),
        pending=np.empty(4 * items, state.PENDING),
        holders=np.empty(3 * largest // 2 + 1024, state.HOLDER),
        found=Found(*by_set, np.empty(3 * sets, np.int32)),  # type: ignore[arg-type,call-arg]
        cursor=np.zeros(1, state.CURSOR),
    )


def _run(search: Search, maximal: bool) -> Found:
    """Run the search. When the kernel runs out of room, grow its arrays and let it redo that group."""
    find = find_maximal if maximal else find_frequent
    while True:
        outcome, at = find(search), search.cursor[0]
        if at["sets"] > MAX_TOTAL_SETS:
            raise ForefetchError(
                f"More than {MAX_TOTAL_SETS:,} sets are frequent. Ask for fewer with --top, --visitor, "
                "--maximal, a lower --max-size, or a higher --min-support or --min-windows."
            )
        used = [at["members" if name == "members" else "sets"] for name in Found._fields]
        columns: list[NDArray[Any]] = list(search.found)
        if outcome == state.DONE:
            return Found._make(column[:end] for column, end in zip(columns, used, strict=True))
        if outcome == state.NO_ROOM_TO_SEARCH:
            search = search._replace(pending=_larger(search.pending, 0), holders=_larger(search.holders, 0))
        else:
            search = search._replace(found=Found._make(map(_larger, columns, used)))


def _larger(array: NDArray[Any], used: int) -> NDArray[Any]:
    larger = np.empty(2 * len(array), array.dtype)
    larger[:used] = array[:used]
    return larger


def rules_of(sets: pl.DataFrame, min_confidence: float) -> pl.DataFrame:
    """The rules X -> y, with confidence and lift, from an `Itemsets.frame()` with every subset of its sets.

    Only habits and interests give rules: a single window makes all its rules certain and none credible.
    """
    frequent = sets.filter(pl.col("kind").is_in(["habit", "interest"]))
    by_size = {
        size: _spread(part, size) for (size,), part in frequent.partition_by("size", as_dict=True).items()
    }
    parts = [
        _rules(by_size, size, consequent).filter(pl.col("confidence") >= min_confidence * ROUNDING)
        for size in sorted(by_size.keys() - {1})
        for consequent in range(size)
    ]
    return pl.concat([RULE_SCHEMA.to_frame(), *pl.collect_all(parts)])


def _spread(sets: pl.DataFrame, size: int) -> pl.LazyFrame:
    """Sets of one size, with each member in a column of its own."""
    members = (pl.col("items").list.get(place).alias(str(place)) for place in range(size))
    return sets.select("owner", "support", *members).lazy()


def _rules(by_size: dict[int, pl.LazyFrame], size: int, consequent: int) -> pl.LazyFrame:
    places = [str(place) for place in range(size)]
    others = places[:consequent] + places[consequent + 1 :]
    confidence = (pl.col("support") / pl.col("support_x")).clip(upper_bound=1)
    return (
        by_size[size]
        .join(by_size[size - 1], left_on=["owner", *others], right_on=["owner", *places[:-1]], suffix="_x")
        .join(by_size[1], left_on=["owner", places[consequent]], right_on=["owner", "0"], suffix="_y")
        .select(
            "owner",
            antecedent=pl.concat_list(others),
            consequent=places[consequent],
            support="support",
            confidence=confidence,
            lift=confidence / pl.col("support_y"),
        )
    )
