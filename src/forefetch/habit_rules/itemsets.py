"""Mining the frequent sets of URLs of many visitors at once, and the association rules between them."""

from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forefetch.errors import ForefetchError
from forefetch.habit_rules import search
from forefetch.habit_rules.settings import ROUNDING, HabitSettings
from forefetch.habit_rules.windows import Windows, by_popularity, sorted_pairs
from forefetch.options import HabitOptions

KINDS = pl.Enum(["habit", "interest", "once", "faded"])  # in the order of the search's codes
MAX_TOTAL_SETS = 10_000_000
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

    sets: NDArray[Any]  # of `search.SET`, group after group
    members: NDArray[np.int32]  # each set's items end to end, as indices of `items`
    items: NDArray[np.int32]
    windows: Windows
    limited: dict[int, int]  # for each owner past the limit, the size up to which its sets are complete

    def frame(self) -> pl.DataFrame:
        """A row for each set: owner, ascending items, size, support, plain_support, windows and kind."""
        sets = self.sets
        return pl.DataFrame(
            {
                "owner": self.windows.owner[sets["group"]],
                "items": _ascending_lists(self.items[self.members], sets["size"]),
                "size": sets["size"],
                "support": sets["support"],
                "plain_support": sets["windows"] / self.windows.per_group()[sets["group"]],
                "windows": sets["windows"].astype(np.int64),
                "kind": pl.Series(KINDS.categories, dtype=KINDS).gather(sets["kind"]),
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
    groups = np.zeros(len(windows.owner), search.GROUP)
    groups["total"] = np.add.reduceat(weight, windows.first[:-1])
    groups["min_weight"] = groups["total"] * settings.min_support * ROUNDING  # the paper's equation 3
    groups["min_count"] = np.ceil(windows.per_group() * settings.min_support * ROUNDING)
    groups["max_size"] = deepest
    distinct, longest = len(items) + 2, int(np.diff(windows.start[windows.first]).max(initial=0)) + 1
    for room in (2 * 4**turn for turn in count()):  # untouched memory costs nothing, so one turn is usual
        most = min(16 * len(windows.item) * room, MAX_TOTAL_SETS) + distinct
        state = search.Search(
            windows,
            weight,
            groups,
            maximal=max_size is None,
            limit=min(max_sets, MAX_TOTAL_SETS),
            min_seen=2 if repeated_only else 1,
            sets=np.empty(most, search.SET),
            members=np.empty(2 * most * room, np.int32),
            pending=np.empty(4 * distinct * room, search.PENDING),
            holders=np.empty((2 * longest + 1024) * room, search.HOLDER),
            tree=np.empty(longest, search.PREFIX),
            shortcuts=np.zeros(1 << 16, np.uint32),
            tallies=np.zeros(distinct, search.TALLY),
            touched=np.empty(distinct, np.uint32),
            path=np.empty(distinct, np.int32),
            cursor=np.zeros(1, search.CURSOR),
        )
        finished, used = search.search_groups(state), state.cursor[0]
        if used["sets"] > MAX_TOTAL_SETS:
            raise ForefetchError(
                f"More than {MAX_TOTAL_SETS:,} sets are frequent. Ask for fewer with --top, --visitor, "
                "--maximal, a lower --max-size, or a higher --min-support or --min-windows."
            )
        if finished:
            break
    cut = groups["max_size"] < deepest
    limited = dict(zip(windows.owner[cut].tolist(), groups["max_size"][cut].tolist(), strict=True))
    return Itemsets(state.sets[: used["sets"]], state.members[: used["members"]], items, windows, limited)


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
