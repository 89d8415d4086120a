"""The safety judge for live traffic: facts kept up to date batch by batch."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from forefetch.arrays import grown
from forefetch.traffic.encoding.keys import stable_key, stable_keys
from forefetch.traffic.facts import UrlFacts, records_of, shows_harm
from forefetch.traffic.kinds import is_page
from forefetch.traffic.routes.patterns import example_of
from forefetch.traffic.safety.response_rules import (
    HOME,
    RECORD,
    SUMS,
    limits_for,
    note_all,
    observations,
    response_verdicts,
)
from forefetch.traffic.safety.settings import REASON_TEXTS, Purpose, Reason, SafetyRules, is_public
from forefetch.traffic.safety.site_context import SiteContext

_ENTRY = np.dtype([("url", object), ("content_type", object)])


class OnlineSafetyFilter:
    """Facts by the caller's item ids. It is as large as the largest id; one thread uses it at a time."""

    def __init__(self, rules: SafetyRules | None = None) -> None:
        self.rules = rules or SafetyRules()
        self._limits = {
            "cache": limits_for("cache", self.rules),
            "personal": limits_for("personal", self.rules),
        }
        self._records = np.zeros(1, RECORD)
        self._entries = np.zeros(1, _ENTRY)
        self._model_end: float | None = None
        self._resumed: float | None = None
        self._tail = UrlFacts.merge([]).tail
        self._requests = 0
        self._context = SiteContext(self.rules, "cache", self.facts, self._urls)

    def name(
        self, items: ArrayLike, urls: Sequence[str], content_types: Sequence[str | None] | None = None
    ) -> None:
        """Give ids to URL identities, forgetting whatever the ids stood for."""
        ids = np.asarray(items, np.int64)
        self._make_room(ids)
        self._records[ids] = 0
        self._entries["url"][ids] = urls
        self._entries["content_type"][ids] = content_types
        self._context.forget(ids)

    def release(self, items: ArrayLike) -> None:
        """Forget these URLs. Their evidence still counts for their routes, as when training prunes."""
        ids = np.asarray(items, np.int64)
        self._tail = self._facts_of(ids).pruned(0).tail
        self.name(ids, [""] * len(ids))

    def shows_harm(self, items: ArrayLike) -> NDArray[np.bool_]:
        """Whether the responses to each item show that it is private, or that it acts."""
        ids = np.asarray(items, np.int64)
        evidence = pl.from_numpy(self._records[ids]).hstack(self._urls(ids))
        return evidence.select(shows_harm()).to_series().to_numpy()

    def seed(self, items: ArrayLike, facts: UrlFacts) -> None:
        """Start these ids from the rows of a model's `facts.frame`."""
        frame, self._tail = facts.frame, facts.tail
        self._requests += int(frame["successes"].sum())
        types = ["text/html" if page else "application/octet-stream" for page in frame["is_page"]]
        self.name(items, frame["url"].to_list(), types)
        self._records[np.asarray(items, np.int64)] = records_of(frame)
        self._model_end = max(self._model_end or 0, facts.end)

    def record(
        self,
        items: ArrayLike,
        times: ArrayLike,
        outcomes: ArrayLike,
        sizes: ArrayLike,
        visitor_keys: ArrayLike,
        address_keys: ArrayLike = 0,
        access: ArrayLike = 0,
    ) -> None:
        """Note requests by their outcome, such as SUCCESS. Only `address_keys` count toward publishing."""
        columns = (items, times, outcomes, sizes, visitor_keys, address_keys, access, np.nan)
        seen = observations(*(np.broadcast_to(column, np.shape(items)) for column in columns))
        if len(seen.item) == 0:
            return
        if seen.item.min() < 0 or seen.item.max() >= len(self._records):
            raise ValueError("An item must be named before it is recorded.")
        if self._resumed is None:
            self._resumed = float(seen.time.min())
        note_all(self._records, seen)
        self._requests += len(seen.item)
        self._context.advance(self._requests, len(self._records))

    def allows(self, items: ArrayLike, now: float, purpose: Purpose = "cache") -> NDArray[np.bool_]:
        """Whether each item may be fetched ahead, in the shape of `items`. Item -1 is refused."""
        ids = np.asarray(items, np.int64)
        allowed: NDArray[np.bool_] = (self._verdicts(ids.ravel(), now, purpose) == 0).reshape(ids.shape)
        return allowed

    def reasons(self, items: ArrayLike, now: float, purpose: Purpose = "cache") -> list[str | None]:
        """Why each item is excluded, or None."""
        ids = np.asarray(items, np.int64).ravel()
        return REASON_TEXTS.gather(self._verdicts(ids, now, purpose, explain=True)).to_list()

    def allows_unseen(self, items: ArrayLike) -> tuple[NDArray[np.bool_], NDArray[np.int64]]:
        """Whether each named item passes by its route, and the route's mean size.

        It need not have been requested yet; if it has, only evidence against it counts.
        """
        ids = np.asarray(items, np.int64)
        return self._context.unseen(self._urls(ids)["url"], self._records[ids])

    def route_keys(self, urls: pl.Series) -> NDArray[np.uint64]:
        """For each URL identity, a key of its route's pattern, or 0 if it has no route yet."""
        table = self._context.judge.table
        routes = table.tree.match(urls).tolist()
        keys = {route: stable_key(example_of(table.parts[route])) for route in set(routes) - {-1}}
        return np.array([keys.get(route, 0) for route in routes], np.uint64)

    def age(self, factor: float) -> None:
        for name in SUMS:
            self._records[name] *= factor
        self._tail = replace(UrlFacts.merge([]), tail=self._tail).aged(factor).tail

    def sizes(self, items: ArrayLike) -> NDArray[np.int64]:
        """The largest size seen for each item."""
        return self._records["size"][np.asarray(items, np.int64)].astype(np.int64)

    def facts(self) -> UrlFacts:
        return self._facts_of(np.flatnonzero(self._entries["url"] != 0))

    def _facts_of(self, named: NDArray[np.int64]) -> UrlFacts:
        texts = {name: self._entries[name][named].tolist() for name in ("url", "content_type")}
        urls = pl.DataFrame(texts, schema=dict.fromkeys(texts, pl.String))
        urls = urls.with_columns(key=stable_keys(urls["url"]), is_page=is_page(*map(pl.col, texts)))
        return replace(UrlFacts.merge([UrlFacts.of(urls, self._records[named])]), tail=self._tail)

    def _urls(self, ids: NDArray[np.int64]) -> pl.DataFrame:
        return pl.DataFrame({"url": [url or "" for url in self._entries["url"][ids]]}, {"url": pl.String})

    def _verdicts(
        self, ids: NDArray[np.int64], now: float, purpose: Purpose, explain: bool = False
    ) -> NDArray[np.int8]:
        if is_public(purpose):
            raise ValueError("To publish, ask `judge` about `facts()`.")
        limits, verdicts = self._limits[purpose], np.full(len(ids), Reason.NEVER_SUCCEEDED, np.int8)
        now = self._clock(now, limits.max_age)
        rows = np.flatnonzero((ids >= 0) & (ids < len(self._records)))
        if not explain:  # most new URLs fail at best, so their text is never read
            at_best = response_verdicts(self._records[ids[rows]], np.full(len(rows), HOME), limits, now)
            rows = rows[at_best == 0]
        if len(items := ids[rows]):
            own = response_verdicts(self._records[items], self._context.kinds(items), limits, now)
            verdicts[rows] = self._context.verdicts(items, own)
        return verdicts

    def _clock(self, now: float, max_age: float) -> float:
        """The unwatched time from the model's end to the first live request ages nothing."""
        resumed = now if self._resumed is None else self._resumed
        if self._model_end is None or now - resumed > max_age:
            return now
        return now - max(resumed - self._model_end, 0)

    def _make_room(self, ids: NDArray[np.int64]) -> None:
        needed = int(ids.max(initial=0)) + 1
        self._records, self._entries = grown(self._records, needed), grown(self._entries, needed)
