"""The prefetches that our own browser rules caused, each with its tier and what became of it."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forefetch.http.browsers import REFUSED, TOUCH_AGENT
from forefetch.traffic.encoding.dictionary import VALUE, DictionaryColumn, Ids, Mask
from forefetch.traffic.encoding.requests import EncodedRequests
from forefetch.traffic.encoding.url_index import UrlIndex
from forefetch.traffic.prefetches.markers import LONGEST_MS, TIER, number, tier_of

PREFETCH_LIFETIME = 300.0  # seconds for which a browser keeps a prefetched page
SERVER_SECONDS = pl.when(pl.col("duration").is_between(0, PREFETCH_LIFETIME)).then("duration")

TAGGED = pl.Schema(
    {
        "time": pl.Float64(),
        "client": pl.String(),
        "agent": pl.String(),
        "phone": pl.Boolean(),  # or tablet: a device with no pointer
        "tier": TIER,
        "source": pl.String(),  # the page that was on show; null if no referrer names it
        "url": pl.String(),
        "seconds": pl.Float32(),  # that the server took; null where that is not logged
        "used": pl.Boolean(),  # as a beacon or a referrer shows
        "ttfb": pl.Float32(),  # seconds from the click to the first byte; null without a beacon that says
        "round_trip": pl.Float32(),  # seconds, of the visitor's network; likewise
    }
)


def tagged_prefetches(
    log: EncodedRequests, index: UrlIndex, rows: NDArray[np.int64], used: Mask, beacons: Ids
) -> pl.DataFrame:
    """A row of `TAGGED` for each of these marked `rows` that names a tier; `beacons` are rows too."""
    tiers = log.tags.each(tier_of(VALUE)).gather(log.tags.ids[rows])
    # A member's early prefetch is refused before it costs the site anything.
    named = (tiers.is_not_null() & (log.measures["status"].gather(rows) != REFUSED)).to_numpy()
    if not named.any():
        return TAGGED.to_frame()
    rows, beacons = rows[named], beacons[named]
    reports = _texts(log.url, np.where(beacons < 0, -1, log.url.ids[beacons])).to_frame("url")
    columns = {
        "time": log.time[rows],
        "client": _texts(log.client, log.client.ids[rows]),
        "agent": _texts(log.agent, log.agent.ids[rows]),
        "phone": log.agent.rows(rows).where(VALUE.str.contains(TOUCH_AGENT)),
        "tier": tiers.filter(named),
        "source": _texts(index.item, index.cited[rows]),
        "url": _texts(index.item, index.item.ids[rows]),
        "seconds": log.measures[rows].select(SERVER_SECONDS).to_series(),
        "used": used[named],
    }
    times = reports.select(
        ttfb=number("ttfb", LONGEST_MS) / 1000, round_trip=number("rtt", LONGEST_MS) / 1000
    )
    return pl.DataFrame(columns).hstack(times).cast(TAGGED)


def whole_wait(round_trip: float) -> pl.Expr:
    """The seconds that a click would have waited without its prefetch, with this default for the network."""
    return pl.col("seconds") + pl.col("round_trip").fill_null(round_trip)


def _texts(column: DictionaryColumn, ids: Ids) -> pl.Series:
    return column.values.gather(pl.Series(ids).replace(-1, None))
