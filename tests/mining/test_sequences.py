import random

import numpy as np
import polars as pl
from polars.testing import assert_frame_equal

from forefetch.mining.counter import NgramCounts, pooled_weights
from forefetch.mining.row_sums import SCHEMA, pair_keys, summed
from forefetch.mining.sequences import SequenceCounts, frame_of
from forefetch.mining.stream import by_visitor, events_of, traits_of
from forefetch.traffic.prepare import prepare
from tests.predict.visits import table


def test_visits_that_begin_alike_are_counted_as_if_one_by_one():
    pick, rows = random.Random(0), []
    for visitor in range(3000):
        time = visitor
        for _ in range(pick.randint(1, 11)):
            time += pick.choice([0, 0, 1, 60, 61, 121, 2000])  # about the ends of windows and of visits
            rows.append((time, f"v{visitor}", pick.choice(["/a", "/a", "/b", "/c.gif"])))
    log = table(sorted(rows, key=lambda row: row[0]))
    referrers = [pick.choice([None, None, "http://site.test/a", "http://site.test/d"]) for _ in rows]
    traffic = prepare(log.with_columns(referrer=pl.Series(referrers)), keep_bots=True)
    assert traffic.requests["source"].n_unique() > 2

    events = events_of(by_visitor(traffic.requests))
    assert np.mean(pooled_weights(events, np.ones(len(rows))) == 0) > 0.3
    one_by_one = NgramCounts(traits_of(traffic.items))
    one_by_one.learn(events)
    expected = frame_of(one_by_one.table, one_by_one.traits)
    assert_frame_equal(
        SequenceCounts.count(traffic).objects, expected, check_row_order=False, check_exact=True
    )


def test_tables_of_any_order_and_size_add_up():
    draw = np.random.default_rng(0)
    keys = draw.integers(2**64, size=(2, 500), dtype=np.uint64)
    frames = [
        pl.DataFrame([*keys[:, draw.permutation(500)[:size]], np.arange(size) + 1.0], SCHEMA, orient="col")
        for size in (400, 0, 1, 300, 500, 7)
    ]
    total = summed(frames)
    assert_frame_equal(total, pl.concat(frames).group_by("context", "next").sum(), check_row_order=False)
    assert pl.Series(pair_keys(total)).is_sorted()
