"""The counts of problems and of their cases, in a table that grows as they are learned."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forefetch.arrays import grown
from forefetch.compiled import as_int, tight
from forefetch.mining.variable_cases.templates import TEMPLATE_ROOM
from forefetch.traffic.encoding.keys import KeyIndex

# A case is general once this many visitors have followed it, with this many different values. Until then it
# may be one visitor's doing, or one page's, and makes no guess.
LEAST_VARIETY = 3

SUMS = ("count", "next", "next_page", "between", "pages_between", "timely")
SKETCHES = ("values", "visitors")
SCHEMA = pl.Schema(
    {
        "key": pl.UInt64(),
        "problem": pl.UInt64(),  # the key of a case's problem; 0 in the row that counts a problem itself
        "count": pl.Float64(),  # how often the problem occurred, or the solution came after it
        "next": pl.Float64(),  # as the very next request
        "next_page": pl.Float64(),
        "between": pl.Float64(),  # the requests that came between the two, summed
        "pages_between": pl.Float64(),
        "timely": pl.Float64(),  # late enough for a prefetch
        "values": pl.UInt64(),  # one of 64 bits for each value that was carried
        "visitors": pl.UInt64(),  # and for each visitor
        "is_page": pl.Boolean(),  # the solution
        "templates": pl.String(),  # the problem, a tab and the solution; null if they are withheld
    }
)
_NUMBERS = SCHEMA.names()[:-1]
_ROW = np.dtype(
    [
        *((name, "f8" if name in SUMS else "u8") for name in _NUMBERS[:-1]),
        ("problem_row", "i4"),
        *((flag, "?") for flag in ("is_page", "has_text", "is_changed", "is_listed")),
    ]
)
_USED = np.dtype([("rows", "i8"), ("placed", "i8"), ("changed", "i8"), ("text", "i8")])
ROOM = 64  # more rows, and more templates, than one request can add
_CASES_PER_PROBLEM = 16


class CaseTable:
    """Rows as in `SCHEMA`, after an empty one that stands for none.

    Compiled code finds them through `places`, a hash table. It notes in `changed` the cases that it has
    counted, and writes to `new_text` a line of templates for each that had none. `settle` takes those in.
    """

    def __init__(self, frame: pl.DataFrame) -> None:
        self.rows = np.zeros(frame.height + 1, _ROW)
        for name in _NUMBERS:
            self.rows[name][1:] = frame[name].to_numpy()
        self.rows["has_text"][1:] = frame["templates"].is_not_null().to_numpy()
        self.rows["problem_row"] = KeyIndex(self.rows["key"]).find(self.rows["problem"]).clip(0)
        self.templates = np.append(np.array([None]), frame["templates"].to_numpy())
        self.general: dict[int, list[int]] = {}  # by the key of a problem: the rows of its general cases
        self.used = np.array([(len(self.rows), 1, 0, 0)], _USED)
        self.places, self.changed = np.zeros(0, np.int32), np.zeros(0, np.int32)
        self.new_text = np.empty(4 * ROOM * TEMPLATE_ROOM, np.uint8)
        self._text_bytes = int(frame["templates"].str.len_bytes().sum())
        self._list_general(np.flatnonzero(self.rows["has_text"]))
        self._make_room()

    def __len__(self) -> int:
        return int(self.used["rows"][0]) - 1

    def text_bytes(self) -> int:
        return self._text_bytes

    def settle(self) -> None:
        """Take in what compiled code has added, and make room for more."""
        _, _, changes, text_bytes = self.used.item(0)
        self._make_room()
        if changes:
            cases = self.changed[:changes]
            lines = self.new_text[:text_bytes].tobytes().decode().split("\n")[:-1]
            self.templates[cases[~self.templates[cases].astype(np.bool_)]] = np.array(lines, object)
            self._text_bytes += text_bytes
            self.rows["is_changed"][cases], self.used["changed"], self.used["text"] = False, 0, 0
            self._list_general(cases)

    def cases_of(self, problem: int) -> tuple[float, list[tuple[float, int]]]:
        """How often a problem occurred, and the count and row of its most frequent general cases."""
        counts, rows = self.rows["count"], self.general.get(problem, [])
        cases = sorted(((counts.item(row), row) for row in rows), reverse=True)[:_CASES_PER_PROBLEM]
        return counts.item(self.rows["problem_row"][rows].max()) if rows else 0.0, cases

    def frame(self) -> pl.DataFrame:
        counted = np.flatnonzero(self.rows["count"] > 0)
        columns = {name: self.rows[name][counted] for name in _NUMBERS}
        templates = [text or None for text in self.templates[counted].tolist()]
        return pl.DataFrame(columns | {"templates": templates}, SCHEMA)

    def _list_general(self, cases: NDArray[np.integer]) -> None:
        found = self.rows.take(cases)
        cases = cases[is_general(found) & ~found["is_listed"]]
        self.rows["is_listed"][cases] = True
        for row, problem in zip(cases.tolist(), self.rows["problem"][cases].tolist(), strict=True):
            self.general.setdefault(problem, []).append(row)

    def _make_room(self) -> None:
        self.rows = grown(self.rows, len(self) + 1 + ROOM)
        self.templates, self.changed = (grown(one, len(self.rows)) for one in (self.templates, self.changed))
        if (places := 2 << len(self.rows).bit_length()) > len(self.places):
            self.places, self.used["placed"] = np.zeros(places, np.int32), 1


def is_general(cases: pl.DataFrame | NDArray[np.void]) -> NDArray[np.bool_]:
    values, visitors = (np.bitwise_count(np.asarray(cases[name])) for name in SKETCHES)
    general: NDArray[np.bool_] = np.minimum(values, visitors) >= LEAST_VARIETY
    return general


@tight
def claim_row(rows: NDArray[np.void], places: NDArray[np.int32], key: np.uint64, new_row: int) -> int:
    """The row of a key. If it has none, it is given `new_row`."""
    place = as_int(key >> np.uint64(8)) & (len(places) - 1)
    while places[place] and rows[places[place]].key != key:
        place = (place + 1) & (len(places) - 1)
    if not places[place]:
        places[place], rows[new_row].key = new_row, key
    return as_int(places[place])
