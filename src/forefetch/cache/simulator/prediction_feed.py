"""Forecasts for the test part of a replay, judged for safety, as predictions that many caches can share."""

from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forefetch.cache.core.predictions import Predictions
from forefetch.cache.core.state import NONE
from forefetch.cache.simulator.replay import chunks
from forefetch.mining.events import MADE_UP, Events, Forecast, Predictor
from forefetch.mining.stream import events_of
from forefetch.predict.variables.catalog import LogCatalog
from forefetch.predict.variables.predictor import WithVariables
from forefetch.traffic.dataset import Traffic
from forefetch.traffic.safety.point_in_time import PointInTimeFilter
from forefetch.traffic.safety.settings import Purpose, SafetyRules
from forefetch.traffic.split import Split


class PredictionFeed:
    """Gives predictions for consecutive runs of test rows, which are numbered as in the trace."""

    def __init__(
        self,
        parts: Split,
        predictor: Predictor,
        catalog: LogCatalog,
        width: int,
        safety: SafetyRules | None,
        purpose: Purpose,
    ) -> None:
        whole = replace(
            parts.test,
            requests=pl.concat([parts.train.requests, parts.test.requests]),
            others=pl.concat([parts.train.others, parts.test.others]),
        )
        self._predictor, self._catalog, self._width = predictor, catalog, width
        self._judge = PointInTimeFilter(whole, safety, purpose)
        self._targets, self._first_rows, self._entries = _targets(whole)
        self._fetches_unseen = not (safety and safety.known_urls_only)
        # The predictor follows each visitor on their own, so it can skip those who do not come back.
        returning = pl.col("visitor").is_in(parts.test.requests["visitor"].unique().implode())
        earlier = parts.train.requests.filter(returning)
        self._events = events_of(pl.concat([earlier, parts.test.requests]))
        self._skipped = parts.train.requests.height - earlier.height
        # A predictor's slot is handed on after a visitor's last request. For a policy, that would be word
        # from the future that the visit is over, so there each visitor keeps a slot of their own.
        self._slots = (parts.test.requests["visitor"].rank("dense") - 1).cast(pl.Int32).to_numpy()
        self._warm_up = parts.train.requests.height
        for rows in chunks(0, earlier.height):
            predictor.observe(self._events.rows(rows), 0)
        # The judge, too, takes in the training part now.
        self._judge.allows([self._warm_up - 1], [-1])
        if self._fetches_unseen and isinstance(predictor, WithVariables) and predictor.has_cases():
            self._judge.allows_unseen([self._warm_up - 1], pl.Series(["/"]))

    def forecast(self, rows: slice) -> tuple[Events, Forecast]:
        events = self._events.rows(slice(rows.start - self._skipped, rows.stop - self._skipped))
        forecast = self._predictor.observe(events, self._width)
        slots = self._slots[rows.start - self._warm_up : rows.stop - self._warm_up]
        return events._replace(slot=slots), forecast

    def predictions(self, rows: slice, events: Events, forecast: Forecast) -> Predictions:
        """Add the safety verdicts to a forecast. Another thread may be forecasting the next rows."""
        numbers = np.arange(rows.start, rows.stop)
        items = np.column_stack([events.item, forecast.item])
        seen = (items >= 0) & (self._first_rows.take(items, mode="clip") <= numbers[:, None])
        safe = self._judge.allows(numbers, np.where(seen, items, -1))
        guessed, sizes = safe[:, 1:], np.zeros(forecast.item.shape, np.int64)
        # Whether the log will ever show a made-up URL is the future, so all are judged alike, by their text.
        unproven = np.nonzero((forecast.basis == MADE_UP) & ~guessed)
        if len(unproven[0]) and self._fetches_unseen:
            urls = self._catalog.urls_of(forecast.item[unproven])
            guessed[unproven], estimates = self._judge.allows_unseen(numbers[unproven[0]], urls)
            sizes[unproven] = np.maximum(estimates, 1) * ~seen[:, 1:][unproven]
        targets = self._targets_up_to(int(items.max(initial=0)))
        return Predictions.of(events, forecast, targets, guessed, sizes, refreshable=safe[:, 0])

    def urls_from(self, entry: int) -> pl.Series:
        """The URL of each entry from this one on, which must lie past the trace's."""
        return self._catalog.urls_of(np.flatnonzero(self._targets >= entry).astype(np.int32))

    def _targets_up_to(self, item: int) -> NDArray[np.int32]:
        """Made-up URLs that the log never shows get the entries after all others. The last row is NONE."""
        if (missing := item + 2 - len(self._targets)) > 0:
            added = np.arange(missing, dtype=np.int32) + self._entries
            self._targets = np.concatenate([self._targets[:-1], added, self._targets[-1:]])
            self._entries += missing
        return self._targets


def _targets(traffic: Traffic) -> tuple[NDArray[np.int32], NDArray[np.int64], int]:
    """For each item, the entry that a prefetch fills and the row of its first request; and the entry count.

    That entry is the URL without tracking parameters. An item that is never requested in that form gets a new
    entry, after those of the trace.
    """
    first = traffic.requests.with_row_index("row").unique("object", keep="first")
    plain = first.filter(
        traffic.objects["url"].gather(first["object"]) == traffic.items["url"].gather(first["item"])
    )
    targets = np.full(traffic.items.height + 1, NONE, np.int32)
    first_rows = np.full(len(targets), traffic.requests.height)
    items = plain["item"].to_numpy()
    targets[items], first_rows[items] = plain["object"].to_numpy(), plain["row"].to_numpy()
    others = np.flatnonzero(targets[:-1] == NONE)
    targets[others] = traffic.objects.height + np.arange(len(others))
    return targets, first_rows, traffic.objects.height + len(others)
