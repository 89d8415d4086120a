"""Counting cases with variables: the one learner behind training, evaluation and live traffic.

Each request is compared with the visit's latest pages, and an asset also with its latest assets. Where it can
be written from the variables of one of them, that is a case.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forefetch.arrays import grown
from forefetch.compiled import Record, as_int, inner, tight, tight_kernel
from forefetch.mining.events import SAME_VISIT, Events
from forefetch.mining.variable_cases.templates import (
    FAILED,
    TEMPLATE_ROOM,
    Variables,
    copy_text,
    digest,
    write_problem,
    write_solution,
    write_step,
)
from forefetch.mining.variable_cases.url_texts import UrlTexts
from forefetch.mining.variable_cases.variables import Text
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
_ROOM = 64  # more rows, and more templates, than one request can add
_CASES_PER_PROBLEM = 16

WINDOW = 8  # the pages after a problem among which its solution counts
_PAGES_BEFORE_ASSET, _ASSETS_BEFORE_ASSET = 3, 2
_TIMELY_SECONDS = 0.1
_ASSETS, _PAGES = 0, 1
_TAB, _NEWLINE = b"\t\n"
_ONE, _TO_BIT = np.uint64(1), np.uint64(58)  # a key's highest six bits choose its bit in a sketch

_REQUEST = np.dtype([("time", "f8"), ("item", "i4"), ("number", "i4")])
_PAIR = np.dtype([("key", "u8"), ("values", "u8"), ("row", "i8")])
_PAIRS = 1 << 17

Records = NDArray[np.void]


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
        self.new_text = np.empty(4 * _ROOM * TEMPLATE_ROOM, np.uint8)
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
        self.rows = grown(self.rows, len(self) + 1 + _ROOM)
        self.templates, self.changed = (grown(one, len(self.rows)) for one in (self.templates, self.changed))
        if (places := 2 << len(self.rows).bit_length()) > len(self.places):
            self.places, self.used["placed"] = np.zeros(places, np.int32), 1


def is_general(cases: pl.DataFrame | NDArray[np.void]) -> NDArray[np.bool_]:
    values, visitors = (np.bitwise_count(np.asarray(cases[name])) for name in SKETCHES)
    general: NDArray[np.bool_] = np.minimum(values, visitors) >= LEAST_VARIETY
    return general


@tight
def _claim_row(rows: NDArray[np.void], places: NDArray[np.int32], key: np.uint64, new_row: int) -> int:
    """The row of a key. If it has none, it is given `new_row`."""
    place = as_int(key >> np.uint64(8)) & (len(places) - 1)
    while places[place] and rows[places[place]].key != key:
        place = (place + 1) & (len(places) - 1)
    if not places[place]:
        places[place], rows[new_row].key = new_row, key
    return as_int(places[place])


class VariableCounter:
    """The table of cases, the URLs that its items stand for, and the visits that it is following."""

    def __init__(self, urls: UrlTexts, frame: pl.DataFrame | None = None) -> None:
        self.urls = urls
        self.restore(SCHEMA.to_frame() if frame is None else frame)
        self.end_visits()

    def restore(self, frame: pl.DataFrame) -> None:
        """Replace the counts with these."""
        self.table = CaseTable(frame)
        self._pairs = np.zeros(_PAIRS, _PAIR)  # the case of each pair of URLs that was compared lately

    def end_visits(self) -> None:
        # By slot, and then for assets and for pages: how many the visit has had, and a ring of the latest.
        self._sizes, self._latest = np.zeros((1, 2), np.int32), np.zeros((1, 2, WINDOW), _REQUEST)

    def learn(
        self, events: Events, visitors: NDArray[np.uint64], weight: float | NDArray[np.float64] = 1.0
    ) -> None:
        """Count events, given a hash of each one's visitor. One whose weight is 0 gives context only."""
        slots, urls, table = int(events.slot.max(initial=0)) + 1, self.urls, self.table
        self._sizes, self._latest = grown(self._sizes, slots), grown(self._latest, slots)
        weights, done = np.full(len(events.item), weight, np.float64), 0
        columns = events.time, events.slot, events.start, events.item, np.array(visitors, np.uint64), weights
        state = self._sizes, self._latest, self._pairs, urls.records, urls.text, urls.variables
        while True:  # at least once, so that a live learner is compiled before its first request
            cases = table.rows, table.places, table.changed, table.new_text, table.used[0]
            done = _learn(*columns, *state, *cases, done)
            table.settle()
            if done == len(weights):
                return

    def forget(self, items: NDArray[np.int32]) -> None:
        """These ids have stopped meaning their URLs, so the visits that hold one start afresh."""
        self._sizes[np.isin(self._latest["item"], items).any(axis=(1, 2))] = 0


@inner()
def _case_of(
    source: Record,
    url: Record,
    reading: int,
    is_step: bool,
    text: Text,
    variables: Variables,
    rows: Records,
    places: NDArray[np.int32],
    out: Text,
    used: Record,
) -> tuple[int, np.uint64]:
    """Find or add the case by which `url` follows from `source`: its row or 0, and a key of its values."""
    theirs = variables[source.first[reading] : source.first[reading + 1]]
    own = variables[url.first[reading * is_step] : url.first[reading * is_step + 1]]
    start = len(out) - TEMPLATE_ROOM
    if is_step:
        end, values = write_step(text, url, own, theirs, out, start), source.key
    else:
        end, values = write_solution(text, url, own, theirs, out, start)
    if end == FAILED:
        return 0, values
    row = _claim_row(rows, places, digest(out, start, end, source.problem[reading]), used.rows)
    used.rows += row == used.rows
    case = rows[row]
    case.problem = source.problem[reading]
    case.problem_row = _claim_row(rows, places, case.problem, used.rows)
    used.rows += case.problem_row == used.rows
    if not case.has_text:
        tab = write_problem(text, source, theirs, out, used.text)
        used.text, case.has_text = copy_text(out, start, end, out, tab + 1) + 1, True
        out[tab], out[used.text - 1] = _TAB, _NEWLINE
    return row, values


@tight_kernel
def _learn(
    times: NDArray[np.float64],
    slots: NDArray[np.int32],
    starts: NDArray[np.int8],
    items: NDArray[np.int32],
    visitors: NDArray[np.uint64],
    weights: NDArray[np.float64],
    sizes: NDArray[np.int32],
    latest: Records,
    pairs: Records,
    urls: Records,
    text: Text,
    variables: Variables,
    rows: Records,
    places: NDArray[np.int32],
    changed: NDArray[np.int32],
    new_text: Text,
    used: Record,
    first: int,
) -> int:
    """Count the events from `first` on, until the table needs more room. Returns how far it came."""
    for row in range(used.placed, used.rows):
        _claim_row(rows, places, rows[row].key, row)
    for event in range(first, len(items)):
        used.placed = used.rows
        if used.rows + _ROOM > len(rows) or used.text + _ROOM * TEMPLATE_ROOM > len(new_text):
            return event
        slot, item, weight = slots[event], items[event], weights[event]
        if starts[event] != SAME_VISIT:
            sizes[slot, _ASSETS] = sizes[slot, _PAGES] = 0
        url, own = urls[item], _PAGES if urls[item].is_page else _ASSETS
        number, counted, stepped = sizes[slot, _ASSETS] + sizes[slot, _PAGES], -1, 0
        # What came before the visit's last request for this URL has been counted with it.
        for place in range(WINDOW):
            earlier = latest[slot, own, place]
            if place < sizes[slot, own] and earlier.item == item and earlier.number > counted:
                counted = earlier.number
        for kind in range(own, 2 if weight and url.readings else 0):
            for back in range(WINDOW if own else _PAGES_BEFORE_ASSET if kind else _ASSETS_BEFORE_ASSET):
                earlier = latest[slot, kind, (sizes[slot, kind] - 1 - back) & (WINDOW - 1)]
                if back == sizes[slot, kind] or earlier.number <= counted:
                    break
                source = urls[earlier.item]
                for reading in range(as_int(source.readings)):
                    is_step = reading < url.readings and source.problem[reading] == url.problem[reading]
                    # A step counts only from the latest such URL, so that none leads two ahead.
                    if is_step and (stepped >> reading & 1 or not source.problem[reading]):
                        continue
                    if not is_step and (url.needed & ~source.runs or not source.carried[reading] & url.runs):
                        continue
                    stepped |= is_step << reading
                    key = source.key * np.uint64(0x9E3779B97F4A7C15) + url.key + np.uint64(reading << 20)
                    pair = pairs[as_int(key >> np.uint64(20)) & (_PAIRS - 1)]
                    if pair.key != key:
                        pair.key = key
                        pair.row, pair.values = _case_of(
                            source, url, reading, is_step, text, variables, rows, places, new_text, used
                        )
                    if not pair.row:
                        continue
                    case = rows[pair.row]
                    case.count += weight
                    case.next += weight * (earlier.number + 1 == number)
                    case.next_page += weight * (url.is_page and back == 0)
                    case.between += weight * (number - earlier.number - 1)
                    case.pages_between += weight * back
                    case.timely += weight * (times[event] - earlier.time >= _TIMELY_SECONDS)
                    case.values |= _ONE << (pair.values >> _TO_BIT)
                    case.visitors |= _ONE << (visitors[event] >> _TO_BIT)
                    case.is_page |= url.is_page
                    if not (case.is_changed or case.is_listed):
                        changed[used.changed], case.is_changed = pair.row, True
                        used.changed += 1
        for reading in range(as_int(url.readings)):
            if url.problem[reading] and weight:
                row = _claim_row(rows, places, url.problem[reading], used.rows)
                used.rows += row == used.rows
                rows[row].count += weight
        request = latest[slot, own, sizes[slot, own] & (WINDOW - 1)]
        request.time, request.item, request.number = times[event], item, number
        sizes[slot, own] += 1
    used.placed = used.rows
    return len(items)
