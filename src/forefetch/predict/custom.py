"""A researcher's own predictor, written in plain Python."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Protocol

import polars as pl

from forefetch.errors import UsageError
from forefetch.mining.events import SAME_VISIT, Events, Forecast
from forefetch.predict.training_data import TrainingPart


class PlainPredictor(Protocol):
    """Results carry the object's `name` if it has one, else its class's."""

    def fit(self, visits: list[list[str]]) -> None:
        """Learn from the training visits, each a list of URLs."""

    def predict(self, visit: Sequence[str]) -> Iterable[tuple[str, float]]:
        """URLs that may follow the visit so far, with their chances, best first."""


class CustomPredictor:
    """Fits a `PlainPredictor`, and asks it for its guesses after each event."""

    def __init__(self, plain: PlainPredictor, training: TrainingPart) -> None:
        if isinstance(plain, type) or not (hasattr(plain, "fit") and hasattr(plain, "predict")):
            raise UsageError("A predictor is a name, or an object with fit(visits) and predict(visit).")
        urls = training.traffic.items["url"]
        self._plain, self._urls = plain, urls.to_list()
        self._items = {url: item for item, url in enumerate(self._urls)}
        self._visits: dict[int, list[str]] = {}
        named = training.requests.select("visit", urls.gather(training.requests["item"]))
        plain.fit(named.group_by("visit", maintain_order=True).agg(pl.col("url"))["url"].to_list())

    def observe(self, events: Events, width: int) -> Forecast:
        forecast = Forecast.empty(len(events.item), width)
        for row, (slot, start, item) in enumerate(
            zip(events.slot.tolist(), events.start, events.item, strict=True)
        ):
            if start != SAME_VISIT:
                self._visits[slot] = []
            self._visits[slot].append(self._urls[item])
            for column, (url, chance) in enumerate(
                islice(self._plain.predict(tuple(self._visits[slot])), width)
            ):
                # A URL that the log never shows keeps its place, and is wrong.
                at = row, column
                forecast.item[at], forecast.basis[at] = self._items.get(url, -1), 1
                forecast.next[at] = forecast.soon[at] = forecast.ahead[at] = chance
        return forecast
