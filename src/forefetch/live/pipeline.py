"""The one path from live requests to judged forecasts, which the proxy and the warmer share."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forefetch.habit_rules.predictor import HabitsPredictor
from forefetch.habit_rules.visitor_key import visitor_key
from forefetch.live.batch import RequestBatch
from forefetch.live.ingest import Ingest
from forefetch.live.profile import live_profile
from forefetch.live.results import JudgedForecast
from forefetch.live.urls import LiveUrls
from forefetch.live.visitors import LiveVisitors
from forefetch.mining.count_table import Rows, floor_for
from forefetch.mining.events import Events, Forecast
from forefetch.predict.blend.predictor import Blend
from forefetch.predict.blend.reranker import Reranker
from forefetch.predict.model import Model
from forefetch.predict.predictors import PREDICTORS, name_of
from forefetch.predict.training_data import ModelCounts
from forefetch.predict.variables.predictor import CASE_RESULTS, RESULTS, WithVariables
from forefetch.traffic.clock import DAY, Clock
from forefetch.traffic.safety.settings import Purpose, SafetyRules
from forefetch.traffic.visits import IDLE_SECONDS

COUNTS_PER_URL = 10  # the limit on rows of counts, for each URL that the limit on URLs allows

_GROWTH = 4 / 3  # a model that is at its limits may grow by this much before training prunes it
_PROFILED_REQUESTS = 10_000
_NO_REQUESTS = RequestBatch.of_rows([])


@dataclass(frozen=True)
class LiveSettings:
    """How live traffic is learned from. The limits rise to fit the model."""

    predictor: str | None = "blend"  # None only learns
    width: int = 16  # guesses after each request
    safety: SafetyRules = field(default_factory=SafetyRules)
    purpose: Purpose = "cache"
    keep_bots: bool = False
    site: str | None = None  # the site's host, if that is known
    across_hosts: bool = False  # otherwise a guess is on the host of the request that led to it
    max_urls: int = 100_000
    max_visitors: int = 20_000
    case_results: NDArray[np.void] = field(default_factory=lambda: np.zeros(RESULTS, CASE_RESULTS))
    """How the guesses of each case with variables have fared. It lasts from one pipeline to the next."""


def lag_at(date: float, clock: Clock) -> float:
    """How far a model's time is behind the date of its first live request. A gap of over a day is skipped.

    Otherwise a proxy that starts from last quarter's model would age it away in its first minutes.
    """
    if not clock.end or abs(date - clock.lag - clock.end) <= DAY:
        return clock.lag
    return max(date - clock.end - 2 * IDLE_SECONDS, 0.0)  # what is left of the gap still ends visits


class LivePipeline:
    """Names, judges, predicts and counts batches of requests, from a model on. For one thread at a time.

    It only adds to the model: to age, prune or fit it, `LiveLearner` has training make the next one.

    For the same requests it gives the URL names, events and verdicts of `traffic.prepare`, less what only
    a whole log shows: most bots that claim to be browsers, unmarked prefetches, who is who behind one
    shared address, and who is signed in without being named. Nor does it weigh the answers that bots got.
    """

    def __init__(self, model: Model, settings: LiveSettings) -> None:
        self._settings, self._clock = settings, model.clock()
        self._lag: float | None = None
        self._key = visitor_key(create=False) if settings.predictor == "habits" else None
        habits = model.habits
        if settings.predictor == "habits" and habits.frame.height and not habits.opens_with(self._key):
            logging.getLogger("forefetch").warning(
                "The model's habits were learned under another visitor key, so they are learned afresh; "
                "set FOREFETCH_VISITOR_KEY to the key of the machine that trained it."
            )
        self.unsettled: Model | None = model  # while its profile may still change, it is kept to start again
        self._first_requests: list[RequestBatch] = []
        self._sampled = self._next_look = 0
        self._recalled: tuple[pl.DataFrame, bool] | None = None
        self.profile = live_profile(model, _NO_REQUESTS.table(), settings.site, bool(settings.safety.hosts))
        self._start(model)
        self._predict(_NO_REQUESTS, settings.width)  # loads the compiled code before a visitor waits for it

    def _start(self, model: Model) -> None:
        """Begin from the model, with the names that the present profile gives."""
        settings, profile, self._renumbered = self._settings, self.profile, True
        safety = model.safety(settings.safety)
        # As in a replay, the sites of a log that has several count as allowed.
        hosts = (*safety.hosts, settings.site) if settings.site else safety.hosts
        safety = replace(safety, hosts=hosts or (("*",) if profile.absolute_urls else ()))
        self.urls = urls = LiveUrls(model.facts, profile, safety, settings.purpose, settings.max_urls)
        self._visitors = LiveVisitors(settings.max_visitors, self._key)
        self._ingest = Ingest(urls, self._visitors, profile, settings.keep_bots)
        self._counts = counts = model.sequences.ngrams("all", urls.traits)
        self._trends, self._recent = model.trends.trends("all", urls.traits), counts.new_recent()
        habits = HabitsPredictor(model.habits, urls.traits["key"]) if settings.predictor == "habits" else None
        stored = ModelCounts(counts, Reranker(model.weights("all")), self._trends, habits)
        self._predictor = settings.predictor and PREDICTORS[name_of(settings.predictor)](stored)
        if isinstance(self._predictor, Blend):
            self._predictor = WithVariables(
                self._predictor, model.variables, urls, fetched=True, results=settings.case_results
            )
        self._room = max(settings.max_urls, self.urls.size * _GROWTH)
        if self._recalled:
            self.recall(*self._recalled)
        self._max_counts = max(COUNTS_PER_URL * settings.max_urls, len(counts.table) * 5 // 4)

    def observe(
        self, batch: RequestBatch, failed: Sequence[int] = (), origin_seconds: float = 0
    ) -> JudgedForecast:
        """Take the next requests, and give the guesses made after each that counts.

        `failed` are the items whose prefetches brought nothing of use to a shared cache. `origin_seconds` is
        how long a fetch usually takes, if that is known.
        """
        if origin_seconds and isinstance(self._predictor, WithVariables):
            self._predictor.windows.origin_seconds = origin_seconds
        if failed and not self._renumbered and isinstance(self._predictor, WithVariables):
            self._predictor.note_failed_fetches(np.array(failed, np.int32))
        if self.unsettled and batch.time:
            self._revise_profile(self.unsettled, batch)
        events, forecast, rows, people = self._predict(batch, self._settings.width)
        if not self._settings.across_hosts:  # a path that is harmless on one host may not be on another
            host = self.urls.state["host"]
            forecast.item[host[forecast.item] != host[events.item][:, None]] = -1
        hosts = np.fromiter(map(hash, batch.host), np.int64, len(batch.host))[rows]
        links = self.urls.links(events, forecast, rows, hosts)
        if any(batch.personal):  # such a visitor would not be given a page from the cache
            forecast.item[np.array(batch.personal)[rows, None] & self.urls.are_pages(forecast.item)] = -1
        events = events._replace(time=events.time + (self._lag or 0.0))
        renumbered, self._renumbered = self._renumbered, False
        return JudgedForecast(events, forecast, rows, renumbered, links, people)

    def catch_up(self, batch: RequestBatch) -> None:
        """Learn from requests that were answered before this pipeline began. They do not make it full."""
        if self.unsettled:
            self._revise_profile(self.unsettled, batch)
        self._predict(batch, 0)
        self._room = max(self._room, self.urls.size * _GROWTH)

    def recall(self, harmful: pl.DataFrame, only_unknown: bool) -> None:
        """Take over an earlier pipeline's evidence against URLs, as `LiveUrls.recall` does."""
        before, self._recalled = self.urls.size, (harmful, only_unknown)
        self.urls.recall(harmful, only_unknown)
        self._room += self.urls.size - before

    def storable(self, batch: RequestBatch) -> RequestBatch:
        """The batch just observed, without personal requests for URLs that no stranger has named."""
        unstorable = self._ingest.unstorable
        return batch.rows(np.flatnonzero(~unstorable).tolist()) if unstorable.any() else batch

    def is_full(self) -> bool:
        """Whether it holds more URLs than its limit allows."""
        return self.urls.size > self._room

    def _revise_profile(self, model: Model, batch: RequestBatch) -> None:
        """Whenever the first requests have doubled, profile them; if that changes anything, start again."""
        self._first_requests.append(batch)
        self._sampled += len(batch.time)
        if self._sampled < self._next_look:
            return
        self._next_look = min(2 * self._sampled, _PROFILED_REQUESTS)
        table, settings = RequestBatch.joined(self._first_requests).table(), self._settings
        profile = live_profile(model, table, settings.site, bool(settings.safety.hosts))
        if profile != self.profile:
            self.profile = profile
            self._start(model)
            self._predict(RequestBatch.joined(self._first_requests[:-1]), 0)
        at_home = table["host"].is_in(profile.own_hosts).fill_null(True).any()
        fits = model.history.profiled and at_home and profile == model.history.profile
        if fits or self._sampled >= _PROFILED_REQUESTS:
            self.unsettled, self._first_requests = None, []

    def _predict(self, batch: RequestBatch, width: int) -> tuple[Events, Forecast, NDArray[np.int32], int]:
        """Guess after each event, and then count them. The events are in the model's time."""
        if self._lag is None and batch.time:
            self._lag = lag_at(batch.time[0], self._clock)
        if lag := self._lag:
            batch = batch._replace(time=[date - lag for date in batch.time])
        if self._settings.site and self.profile.absolute_urls:  # a request with no host is the site's
            batch = batch._replace(host=[host or self._settings.site for host in batch.host])
        (events, rows, people), urls, counts = self._ingest.read(batch), self.urls, self._counts
        if counts.traits is not urls.traits:
            counts.set_traits(urls.traits)
        forecast = self._predictor.observe(events, width) if self._predictor else Forecast.empty(len(rows), 0)
        self._recent = counts.learn(events, 1.0, self._recent)
        self._trends.learn(events, counts.traits)
        if isinstance(self._predictor, WithVariables):
            self._predictor.learn(events, self._visitors.state["key"][events.slot], np.ones(len(rows)))
        if len(counts.table) > self._max_counts:  # that comes too often to wait for training
            held = counts.table.rows()
            floor = floor_for(held.weight, self._max_counts * 3 // 5)
            counts.restore(Rows._make(column[held.weight > floor] for column in held), floor)
        return events, forecast, rows, people
