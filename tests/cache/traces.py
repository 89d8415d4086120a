"""Small traces, forecasts and logs that the cache tests are built from."""

import random
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

from forefetch.cache.core.engine import HIT
from forefetch.cache.core.predictions import Predictions
from forefetch.cache.core.runner import Runner
from forefetch.cache.policies.registry import SIMULATED
from forefetch.cache.settings import Origin, PolicySettings
from forefetch.cache.simulator.replay import Replay
from forefetch.cache.simulator.trace import Trace
from forefetch.logs.table import SCHEMA
from forefetch.mining.events import NEW_VISITOR, SAME_VISIT, Events, Forecast

START = datetime(2025, 1, 6, tzinfo=UTC)
AGENT = "Mozilla/5.0 (X11; Linux x86_64; rv:135.0) Gecko/20100101 Firefox/135.0"


def trace_of(entries, sizes, times=None, seconds=0.1):
    """A trace with no warm-up; by default, a request a second."""
    times = np.arange(len(entries)) if times is None else times
    return Trace(
        np.array(entries, np.int32),
        1e9 + np.array(times, np.float64),
        np.full(len(entries), seconds, np.float32),
        np.array(sizes, np.int64),
        warm_up=0,
    )


def events_for(trace, slots=None):
    count = len(trace.entry)
    slots = np.zeros(count, np.int32) if slots is None else np.array(slots, np.int32)
    start = np.full(count, SAME_VISIT, np.int8)
    start[np.unique(slots, return_index=True)[1]] = NEW_VISITOR
    unused = np.full(count, 200, np.int16), np.full(count, -1, np.int32), np.zeros(count, np.uint64)
    return Events(trace.time, slots, start, trace.entry, *unused, np.zeros(count, np.uint8))


def forecast_of(rows):
    """From one {item: chance} a request, best first."""
    forecast = Forecast.empty(len(rows), max(1, *map(len, rows)))
    for row, guesses in enumerate(rows):
        for rank, (item, chance) in enumerate(guesses.items()):
            forecast.item[row, rank], forecast.basis[row, rank] = item, 1
            forecast.next[row, rank] = forecast.soon[row, rank] = forecast.ahead[row, rank] = chance
    return forecast


def predictions_for(trace, rows, slots=None, unsafe=()):
    forecast = forecast_of(rows)
    targets = np.array([*range(len(trace.sizes)), -1], np.int32)
    safe, refreshable = (~np.isin(items, list(unsafe)) for items in (forecast.item, trace.entry))
    return Predictions.of(events_for(trace, slots), forecast, targets, safe, refreshable=refreshable)


def replayed(policy, capacity, trace, predictions=None, origin=None, tuned=(0, 0), sure=True, **settings):
    """Which requests were hits, and the score. Without `sure`, no guess may overdraw the budget."""
    runner = Runner(SIMULATED[policy], capacity, PolicySettings(**settings), len(trace.sizes))
    runner.cache.rules["tuned"] = tuned
    if not sure:
        runner.cache.budget["sure_chance"] = np.inf
    replay = Replay(runner, trace, origin or Origin())
    served = replay.test(slice(0, len(trace.entry)), predictions)
    assert runner.cache.totals["bytes"] == trace.sizes[runner.cache.entries["stored"]].sum()
    assert runner.cache.totals["bytes"] <= runner.cache.totals["capacity"]
    return (served.outcome == HIT).tolist(), replay.score()


def random_trace(seed, length=1500, objects=80, largest=400):
    """Skewed popularity and few distinct sizes, so that there are both hits and ties."""
    chance = random.Random(seed)
    sizes = [chance.choice([1, 10, 20, 40, chance.randint(1, largest)]) for _ in range(objects)]
    entries = chance.choices(range(objects), [1 / (rank + 2) for rank in range(objects)], k=length)
    return trace_of(entries, sizes)


def random_rows(seed, trace, slots=6):
    """Guesses that are often right, with weights that add exactly; and the visit of each request."""
    chance, entries = random.Random(seed), trace.entry.tolist()
    rows = []
    for row in range(len(entries)):
        pool = [*entries[row + 1 : row + 4], *chance.sample(range(len(trace.sizes)), 3)]
        rows.append({item: chance.randint(1, 8) / 8 for item in chance.sample(pool, chance.randint(0, 3))})
    return rows, [chance.randrange(slots) for _ in entries]


def log_of(requests):
    """A request table from (second, client, url, bytes) rows, which may end in a dict of more columns."""
    rows = [
        {"time": START + timedelta(seconds=second), "client": client, "url": url, "bytes": size}
        | {"method": "GET", "status": 200, "agent": AGENT, **dict(*more)}
        for second, client, url, size, *more in requests
    ]
    return pl.DataFrame(rows, schema=SCHEMA)


def tours(visitors, seed=0, first=0, pages=40):
    """Visitors who mostly follow a page's one link. Each page has a picture, a second later."""
    chance = random.Random(seed)
    for visitor in range(first, first + visitors):
        second, page = visitor * 20, chance.randrange(pages)
        person = visitor % 150 if visitor % 3 else visitor  # a third of them come only once
        client = f"10.0.{person // 200}.{person % 200}"
        for _ in range(4):
            yield second, client, f"/page{page}.html", 2000
            yield second + 1, client, f"/picture{page}.png", 5000
            page = (page + 1) % pages if chance.random() < 0.8 else chance.randrange(pages)
            second += chance.randint(3, 9)
