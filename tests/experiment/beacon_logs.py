"""Seeded logs of an experiment. Each visitor has a connection of their own, so their views are alike."""

from datetime import UTC, datetime, timedelta
from urllib.parse import quote

import numpy as np
import polars as pl

from forefetch.cli import sites
from forefetch.cli.app import main
from forefetch.experiment.beacons import BeaconCollector
from forefetch.experiment.measuring import measurement_of
from forefetch.logs.table import SCHEMA
from tests.sites import BROWSER

START = datetime(2024, 3, 15, tzinfo=UTC)


def beacon(client, second, group, ttfb, lcp=None, path="/", share=0.2, prefetched=0, agent=BROWSER, tier=""):
    values = f"group={group}&ttfb={ttfb}{f'&lcp={lcp}' * (lcp is not None)}&prefetched={prefetched}"
    values += f"&share={share}&url={quote(path, '')}{f'&tier={tier}' * bool(tier)}"
    return hit(client, second, f"/.forefetch/timing?{values}", agent)


def prefetch(client, second, path, tier, ttfb=None, agent=BROWSER):
    """A prefetch that the server answers in 300 ms, and with a `ttfb`, the beacon that reports its use."""
    marks = {"purpose": "prefetch", "tags": f'"forefetch-{tier}"', "duration": 0.3}
    used = hit(client, second + 1, f"/.forefetch/used?url={quote(path, '')}&ttfb={ttfb}&rtt=100", agent)
    return [hit(client, second, path, agent) | marks, *[used] * (ttfb is not None)]


def address(number):
    return f"198.18.{number // 250}.{number % 250}"


def hit(client, second, url, agent=BROWSER):
    time = START + timedelta(seconds=second)
    return {"time": time, "client": client, "method": "GET", "url": url, "status": 200, "agent": agent}


def experiment(seed, visitors=500, gain=0, share=0.2, true_share=None, wasted=0):
    """With the rules, product pages come `gain` ms sooner, and each view costs `wasted` more fetches."""
    random, rows = np.random.default_rng(seed), []
    for visitor in range(visitors):
        client, second = address(visitor), visitor * 300
        control = random.random() < (true_share or share)
        connection = random.lognormal(6, 0.4)
        for view in range(random.geometric(0.25)):
            path = f"/product/{random.integers(1000)}" if view else "/"
            ttfb = round(300 + connection * random.lognormal(0, 0.1) - gain * (bool(view) and not control))
            rows += [hit(client, second + view, path)] * (1 + wasted * (not control))
            group, early = "control" if control else "rules", int(bool(view and gain and not control))
            rows.append(beacon(client, second + view + 1, group, ttfb, ttfb + 200, path, share, early))
    return rows


def shown(result, capsys, monkeypatch):
    """What the command prints for this result."""
    monkeypatch.setattr(sites, "with_progress", lambda *_: result)
    main(["measure", "access.log"])
    return capsys.readouterr().out


def in_batches(log, size):
    collector = BeaconCollector()
    for batch in log.iter_slices(size):
        collector.add(batch)
    return measurement_of(collector, by_route=False)


def frame(rows):
    return pl.DataFrame(rows, SCHEMA)
