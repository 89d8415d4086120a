"""Counting cases with variables.

Each request is compared with the visit's latest pages, and an asset also with its latest assets. Where it can
be written from the variables of one of them, that is a case. A program's calls all count as pages here.
"""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forefetch.compiled import Record, as_int, inner, tight, tight_kernel
from forefetch.mining.events import SAME_VISIT, Events
from forefetch.mining.variable_cases.cutting import CutUrls
from forefetch.mining.variable_cases.templates import (
    FAILED,
    TEMPLATE_ROOM,
    Text,
    copy_text,
    digest,
    write_problem,
    write_solution,
    write_step,
)
from forefetch.traffic.access import CALL, HURRIED, PERSONAL, PROGRAM, STREAMED

SUMS = ("count", "next", "next_page", "between", "pages_between", "timely")
SKETCHES = ("values", "visitors", "shared_ids")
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
        "shared_ids": pl.UInt64(),  # and for each id under which a stranger got an answer that may be shared
        "is_page": pl.Boolean(),  # the solution
        "templates": pl.String(),  # the problem, a tab and the solution; null if they are withheld
    }
)
_NUMBERS = SCHEMA.names()[:-1]
_ROW = np.dtype([(name, "f8" if name in SUMS else "?" if name == "is_page" else "u8") for name in _NUMBERS])

WINDOW = 8  # the pages after a problem among which its solution counts
_PAGES_BEFORE_ASSET, _ASSETS_BEFORE_ASSET = 3, 2
REMEMBERED = 32  # of each kind, among which the last URL of a series is sought; players may share an address
START_UP = 24  # the requests after a playlist that count with it, as long as the player makes no pause
_TIMELY_SECONDS, _PAUSE_SECONDS = 0.1, 1.5
_ASSETS, _PAGES = 0, 1
_TAB, _NEWLINE = b"\t\n"
_ONE, _TO_BIT = np.uint64(1), np.uint64(58)  # a key's highest six bits choose its bit in a sketch
_SPARE_ROWS, _TEXT_PER_ROW = 50_000, 200
_PAIR_BITS = 17


class _Table(NamedTuple):
    """The cases counted so far, and the latest requests of each visit."""

    rows: NDArray[np.void]  # as in `SCHEMA`, after an empty one that stands for none
    places: NDArray[np.int32]  # a hash table that finds them
    templates: Text  # a line for each row that is a case
    used: NDArray[np.int64]  # how many rows, and how many bytes of templates
    pairs: NDArray[np.void]  # the case of each pair of URLs that was compared lately
    # By slot, and then for assets and for pages: how many the visit has had, and a ring of the latest.
    sizes: NDArray[np.int32]
    latest: NDArray[np.void]


def count_cases(
    cut: CutUrls, events: Events, visitors: NDArray[np.uint64], weights: NDArray[np.float64]
) -> pl.DataFrame:
    """The rows of `SCHEMA`, given a hash of each event's visitor. An event of weight 0 gives context only.

    A real site has far fewer cases than requests. Once the table is full, further ones are left out.
    """
    slots, room = int(events.slot.max(initial=0)) + 1, len(weights) + _SPARE_ROWS
    table = _Table(
        rows=np.zeros(room, _ROW),
        places=np.zeros(2 << room.bit_length(), np.int32),
        templates=np.empty(room * _TEXT_PER_ROW, np.uint8),
        used=np.array([1, 0]),
        pairs=np.zeros(1 << _PAIR_BITS, [("key", "u8"), ("values", "u8"), ("row", "i8")]),
        sizes=np.zeros((slots, 2), np.int32),
        latest=np.zeros((slots, 2, REMEMBERED), [("time", "f8"), ("item", "i4"), ("number", "i4")]),
    )
    _count(table, cut, events, visitors, weights)
    rows = table.rows[1 : table.used[0]]
    lines = table.templates[: table.used[1]].tobytes().decode().split("\n")[:-1]
    templates = pl.repeat(None, len(rows), dtype=pl.String, eager=True)
    templates.scatter(np.flatnonzero(rows["problem"]), pl.Series(lines, dtype=pl.String))
    return pl.DataFrame({name: rows[name] for name in _NUMBERS} | {"templates": templates}, SCHEMA)


@tight
def _row_of(table: _Table, key: np.uint64) -> int:
    """The row of a key, which is added if need be; 0 if there is no room for it."""
    place = as_int(key >> np.uint64(8)) & (len(table.places) - 1)
    while table.places[place] and table.rows[table.places[place]].key != key:
        place = (place + 1) & (len(table.places) - 1)
    has_room = table.used[0] < len(table.rows) and table.used[1] + 3 * TEMPLATE_ROOM < len(table.templates)
    if has_room and not table.places[place]:
        table.places[place], table.rows[table.used[0]].key = table.used[0], key
        table.used[0] += 1
    return as_int(table.places[place])


@inner()
def _case_of(
    table: _Table, cut: CutUrls, source: Record, url: Record, reading: int, is_step: bool, is_segment: bool
) -> tuple[int, np.uint64]:
    """Find or add the case by which `url` follows from `source`: its row or 0, and a key of its values."""
    text, out, start = cut.text, table.templates, len(table.templates) - TEMPLATE_ROOM
    theirs = cut.variables[source.first[reading] : source.first[reading + 1]]
    own = cut.variables[url.first[reading * is_step] : url.first[reading * is_step + 1]]
    if is_step:
        end = write_step(text, url, own, theirs, is_segment, out, start)
        values = digest(text, source.start, source.end, np.uint64(0))
    else:
        end, values = write_solution(text, url, own, theirs, out, start)
    if end == FAILED:
        return 0, values
    row = _row_of(table, digest(out, start, end, source.problem[reading]))
    if row and not table.rows[row].problem:
        tab = write_problem(text, source, theirs, out, table.used[1])
        table.used[1] = copy_text(out, start, end, out, tab + 1) + 1
        table.rows[row].problem, out[tab], out[table.used[1] - 1] = source.problem[reading], _TAB, _NEWLINE
    return row, values


@tight
def _look_back(
    cut: CutUrls, latest: NDArray[np.void], size: int, item: int, time: float, hurried: int
) -> tuple[int, int, int]:
    """Compare a request with the visit's latest of its kind, and give three numbers.

    The first is that of the last request for the same URL, with which all before it have been counted. For a
    hurried client, the second says how far back the last URL of its series lies. Either may be -1. The third
    is how many requests have come before this one with no pause.
    """
    counted, in_series, unpaused, series = -1, -1, 0, cut.urls[item].series
    for back in range(min(size, REMEMBERED if hurried else WINDOW)):
        earlier = latest[(size - 1 - back) & (REMEMBERED - 1)]
        if earlier.item == item and back < WINDOW:
            counted = max(counted, as_int(earlier.number))
        if hurried and in_series < 0 and series and series == cut.urls[earlier.item].series:
            in_series = back
        unpaused, time = unpaused + (unpaused == back and time - earlier.time <= _PAUSE_SECONDS), earlier.time
    return counted, in_series, unpaused


@tight_kernel
def _count(
    table: _Table, cut: CutUrls, events: Events, visitors: NDArray[np.uint64], weights: NDArray[np.float64]
) -> None:
    for event in range(len(weights)):
        item, weight, time = events.item[event], weights[event], events.time[event]
        sizes, latest = table.sizes[events.slot[event]], table.latest[events.slot[event]]
        if events.start[event] != SAME_VISIT:
            sizes[_ASSETS] = sizes[_PAGES] = 0
        url, access = cut.urls[item], events.access[event]
        own, is_segment = _PAGES if url.is_page or access & CALL else _ASSETS, access & STREAMED != 0
        number, stepped = sizes[_ASSETS] + sizes[_PAGES], 0
        counted, in_series, unpaused = _look_back(cut, latest[own], sizes[own], item, time, access & HURRIED)
        for kind in range(own, 2 if weight else 0):
            near = WINDOW if own else _PAGES_BEFORE_ASSET if kind else _ASSETS_BEFORE_ASSET
            start_up = min(unpaused, START_UP) * (is_segment and kind == own)
            for back in range(max(near, in_series + 1, start_up)):
                earlier = latest[kind, (sizes[kind] - 1 - back) & (REMEMBERED - 1)]
                if back == sizes[kind] or earlier.number <= counted:
                    break
                source = cut.urls[earlier.item]
                is_near = back < near or (back < start_up and source.is_playlist)
                # A number in the folder, or in a playlist's name, is a video's id and counts no segments.
                in_stream = is_segment and source.folder == url.folder and not url.is_playlist
                for reading in range(1 + kind):
                    is_step = reading <= own and source.problem[reading] == url.problem[reading]
                    # A step counts only from the latest such URL, so that none leads two ahead.
                    if is_step and (stepped >> reading & 1 or not source.problem[reading]):
                        continue
                    if (kind != own or back != in_series) if is_step and in_series >= 0 else not is_near:
                        continue
                    if not is_step and (url.needed & ~source.runs or not source.carried[reading] & url.runs):
                        continue
                    stepped |= is_step << reading
                    key = np.uint64((as_int(earlier.item) + 1) << 32 | as_int(item) << 1 | reading)
                    pair = table.pairs[key * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64 - _PAIR_BITS)]
                    if pair.key != key:
                        pair.key = key
                        pair.row, pair.values = _case_of(table, cut, source, url, reading, is_step, in_stream)
                    if not pair.row:
                        continue
                    case = table.rows[pair.row]
                    case.count += weight
                    case.next += weight * (earlier.number + 1 == number)
                    case.next_page += weight * (url.is_page and back == 0)
                    case.between += weight * (number - earlier.number - 1)
                    case.pages_between += weight * back
                    case.timely += weight * (time - earlier.time >= _TIMELY_SECONDS)
                    value = _ONE << (pair.values >> _TO_BIT)
                    case.values |= value
                    case.visitors |= _ONE << (visitors[event] >> _TO_BIT)
                    # Programs at one address look like one visitor. But one must not teach us to walk ids.
                    if access & PROGRAM and (in_stream or not is_step):
                        case.visitors |= value
                    case.shared_ids |= url.id_bit * np.uint64(not access & PERSONAL)
                    case.is_page |= url.is_page
        for reading in range(1 + own):
            if url.problem[reading] and weight:
                table.rows[_row_of(table, url.problem[reading])].count += weight
        request = latest[own, sizes[own] & (REMEMBERED - 1)]
        request.time, request.item, request.number = time, item, number
        sizes[own] += 1
