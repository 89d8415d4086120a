"""Telling a cache what the items of a forecast stand for, and whether they may be fetched ahead."""

import numpy as np
from numpy.typing import NDArray

from forefetch.arrays import grown
from forefetch.live.results import Link
from forefetch.live.urls import LiveUrls
from forefetch.mining.events import Events, Forecast
from forefetch.traffic.encoding.dictionary import Ids
from forefetch.traffic.safety.settings import Purpose

RECHECK_SECONDS = 2  # how long a cache goes by what it was told of an item

_TOLD = np.dtype([("host", "i8"), ("time", "f8"), ("safe", "?")], align=True)


class Linker:
    """Gives a `Link` for each item of a batch whose host or verdict has changed, or is due again."""

    def __init__(self, urls: LiveUrls, purpose: Purpose, fetches_unseen: bool) -> None:
        self._urls, self._purpose, self._fetches_unseen = urls, purpose, fetches_unseen
        self._told = np.zeros(1, _TOLD)

    def forget(self, items: Ids) -> None:
        self._told[items[items < len(self._told)]] = 0

    def news(self, events: Events, forecast: Forecast, rows: Ids, hosts: NDArray[np.int64]) -> list[Link]:
        """`rows` and `hosts` give each event's place in the batch, and a hash of its host."""
        if not forecast.item.size:
            return []
        self._told = grown(self._told, len(self._urls.traits))
        latest = np.full(len(self._told) + 1, -1, np.int32)  # the extra one takes the padding
        latest[np.column_stack([forecast.item, events.item])] = np.arange(len(rows), dtype=np.int32)[:, None]
        items = np.flatnonzero(latest[:-1] >= 0)
        told, host, now = self._told.take(items), hosts[latest[items]], float(events.time[-1])
        safe = self._urls.judge.allows(items, now, self._purpose)
        sizes = self._urls.judge.sizes(items)
        due = (told["host"] != host) | (np.abs(now - told["time"]) > RECHECK_SECONDS)
        if self._fetches_unseen and (unseen := self._urls.are_unseen(items)).any():
            safe[unseen] = told["safe"][unseen]  # a verdict by route takes a while, so it is kept until due
            if (unseen := unseen & due).any():
                safe[unseen], sizes[unseen] = self._urls.judge.allows_unseen(items[unseen])
        news = due | (told["safe"] != safe)
        news &= safe | told["safe"] | np.isin(items, forecast.item, kind="table")
        items, safe = items[news], safe[news]
        self._told["host"][items], self._told["safe"][items], self._told["time"][items] = (
            host[news],
            safe,
            now,
        )
        columns = (column.tolist() for column in (items, rows[latest[items]], sizes[news], safe))
        names = self._urls.pool.names
        return [Link(item, names[item], *rest) for item, *rest in zip(*columns, strict=True)]
