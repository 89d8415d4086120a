"""Visitors' histories for tests, and the paper's definitions worked out by brute force in exact numbers.

A history is a list of (clock window, set of items), oldest first.
"""

from datetime import UTC, datetime
from fractions import Fraction
from itertools import combinations

import numpy as np
import polars as pl
from hypothesis import strategies as st

from forefetch.habit_rules.settings import HabitSettings
from forefetch.habit_rules.windows import cut_windows
from forefetch.logs.table import SCHEMA
from forefetch.mining.events import Events

START = 1_700_000_100  # a multiple of 300


def consecutive(baskets):
    return [(clock, set(basket)) for clock, basket in enumerate(baskets)]


@st.composite
def histories(draw, longest=14):
    steps = st.tuples(st.integers(1, 4), st.sets(st.integers(0, 6), min_size=1))
    gaps, baskets = zip(*draw(st.lists(steps, min_size=1, max_size=longest)), strict=True)
    return list(zip(np.cumsum(gaps).tolist(), baskets, strict=True))


populations = st.lists(histories(), min_size=1, max_size=4)


def any_settings(age_idle=None):
    return st.builds(
        HabitSettings,
        decay=st.sampled_from([0.3, 0.5, 0.9, 1.0]),
        min_support=st.sampled_from([0.05, 0.2, 0.3, 0.5, 1.0]),
        min_windows=st.integers(1, 4),
        age_idle=st.booleans() if age_idle is None else st.just(age_idle),
    )


def requests_of(population):
    """(clock, visitor, item) in time order."""
    return sorted(
        (clock, visitor, item)
        for visitor, history in enumerate(population)
        for clock, basket in history
        for item in basket
    )


def windows_from(population):
    clock, visitor, item = np.array(requests_of(population), np.int64).reshape(-1, 3).T
    return cut_windows(visitor, clock, item)


def events_from(rows, start=0, person=0):
    clock, slot, item = np.array(rows, np.int64).reshape(-1, 3).T

    def filled(value, kind):
        return np.full(len(slot), value, kind)

    return Events(
        START + 300.0 * clock,
        slot.astype(np.int32),
        filled(start, np.int8),
        item.astype(np.int32),
        filled(200, np.int16),
        filled(-1, np.int32),
        filled(person, np.uint64),
        filled(0, np.uint8),
    )


def url_of(item):
    return item if isinstance(item, str) else f"/{item}.html"


def address_of(visitor):
    return f"10.0.{visitor // 250}.{visitor % 250 + 1}"


def log_of(population):
    rows = [
        {
            "time": datetime.fromtimestamp(START + 300 * clock, UTC),
            "client": address_of(visitor),
            "method": "GET",
            "url": url_of(item),
            "status": 200,
            "bytes": 100,
        }
        for clock, visitor, item in requests_of(population)
    ]
    return pl.DataFrame(rows, SCHEMA)


def write_log(path, population):
    lines = (
        f'{row["client"]} - - [{row["time"]:%d/%b/%Y:%H:%M:%S} +0000] "GET {row["url"]} HTTP/1.1" 200 100\n'
        for row in log_of(population).iter_rows(named=True)
    )
    path.write_text("".join(lines), encoding="utf-8")
    return path


def brute_force(history, settings, max_size):
    """Set -> (support, plain support, label), by trying every set against equations 1 to 3."""
    if len(history) < settings.min_windows:
        return {}
    clocks = sorted({clock for clock, _ in history}, reverse=True)
    index = {clock: 1 + (clocks[0] - clock if settings.age_idle else i) for i, clock in enumerate(clocks)}
    weights = [Fraction(str(settings.decay)) ** index[clock] for clock, _ in history]
    least, total, found = Fraction(str(settings.min_support)), sum(weights), {}
    items = sorted(set().union(*(basket for _, basket in history)))
    for size in range(1, max_size + 1):
        for candidate in map(frozenset, combinations(items, size)):
            held = [w for w, (_, basket) in zip(weights, history, strict=True) if candidate <= basket]
            support, plain = sum(held) / total, Fraction(len(held), len(history))
            if support >= least * (1 - Fraction(1, 10**12)):
                kind = "once" if len(held) == 1 else "habit" if plain >= least else "interest"
                found[candidate] = (float(support), float(plain), kind)
            elif plain >= least:
                found[candidate] = (float(support), float(plain), "faded")
    return found


def assert_same_sets(frame, expected):
    rows = frame.select("items", "support", "plain_support", "kind").rows()
    found = {frozenset(items): rest for items, *rest in rows}
    assert len(found) == len(rows), "a set is listed twice"
    assert {key: row[2] for key, row in found.items()} == {key: row[2] for key, row in expected.items()}
    for key, row in found.items():
        np.testing.assert_allclose(row[:2], expected[key][:2], rtol=1e-9)
