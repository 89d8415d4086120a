"""The one path from live requests to judged forecasts, which the proxy and the warmer share."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from forefetch.habit_rules.visitor_key import visitor_key
from forefetch.live.batch import RequestBatch
from forefetch.live.clock import LiveClock
from forefetch.live.ingest import Ingest, Ingested
from forefetch.live.links import Linker
from forefetch.live.predictor import LivePredictor
from forefetch.live.profiler import LiveProfiler
from forefetch.live.results import JudgedForecast
from forefetch.live.urls import LiveUrls
from forefetch.live.visitors import LiveVisitors
from forefetch.predict.model import Model
from forefetch.traffic.encoding.dictionary import Ids
from forefetch.traffic.profile import SiteProfile
from forefetch.traffic.safety.settings import Purpose, SafetyRules

COUNTS_PER_URL = 10

_NONE, _NO_MODEL = np.empty(0, np.int32), Model()


class LivePipeline:
    """Names, judges, predicts and learns from batches of requests. One thread uses it at a time.

    For the same requests it gives the URL names, events and verdicts of `traffic.prepare`, less what only
    a whole log shows: most bots that claim to be browsers, unmarked prefetches, who is who behind one
    shared address, and who is signed in without being named. Nor does it weigh the answers that bots got.

    What it learns stays in memory: only training writes a model. With `predictor=None` it only learns.
    `site` is the site's host, if that is known. A guess is on the host of the request that led to it, unless
    `across_hosts`. The limits rise to fit the model. `case_results` records how the guesses of each case with
    variables have fared, and may be handed from one pipeline to the next.
    """

    def __init__(
        self,
        model: Model | None = None,
        predictor: str | None = "blend",
        *,
        width: int = 16,
        safety: SafetyRules | None = None,
        purpose: Purpose = "cache",
        keep_bots: bool = False,
        site: str | None = None,
        across_hosts: bool = False,
        max_urls: int = 100_000,
        max_visitors: int = 20_000,
        case_results: NDArray[np.void] | None = None,
    ) -> None:
        self._model, self._predictor_name, self._width = model or Model(), predictor, width
        self._safety, self._purpose, self._keep_bots = self._model.safety(safety), purpose, keep_bots
        self._site, self._across_hosts = site, across_hosts
        self._max_urls, self._max_visitors, self._case_results = max_urls, max_visitors, case_results
        self._key = visitor_key(create=False) if predictor == "habits" else None
        habits = self._model.habits
        if predictor == "habits" and habits.frame.height and not habits.opens_with(self._key):
            logging.getLogger("forefetch").warning(
                "The model's habits were learned under another visitor key, so they are learned afresh; "
                "set FOREFETCH_VISITOR_KEY to the key of the machine that trained it."
            )
        self._profiler = LiveProfiler(self._model, site, by_host=bool(self._safety.hosts))
        self._start()
        self.observe(RequestBatch.of_rows([]))  # loads the compiled code before a visitor waits for it

    @property
    def profile(self) -> SiteProfile:
        return self._profiler.profile

    def observe(self, batch: RequestBatch) -> JudgedForecast:
        """Take the next requests, and give the guesses made after each that counts."""
        released = self._revise_profile(batch)
        if batch.time:
            released = np.union1d(released, self._make_room())
        (events, rows, people), lag = self._read(batch)
        events, forecast = self._predictor.observe(events, self._width)
        if not self._across_hosts:  # a path that is harmless on one host may not be on another
            host = self.urls.state["host"]
            at_home = host[forecast.item] == host[events.item][:, None]
            forecast = forecast._replace(item=np.where(at_home, forecast.item, np.int32(-1)))
        hosts = np.fromiter(map(hash, batch.host), np.int64, len(batch.host))[rows]
        links = self._linker.news(events, forecast, rows, hosts)
        return JudgedForecast(
            events._replace(time=events.time + lag), forecast, rows, released, links, people
        )

    def catch_up(self, batch: RequestBatch) -> None:
        """Learn from requests that were answered before this pipeline began."""
        self._revise_profile(batch)
        self._learn_anew(batch)

    def storable_rows(self, batch: RequestBatch) -> list[int]:
        """The rows of the batch just observed, without personal ones for URLs that no stranger has named."""
        return np.flatnonzero(~np.array(batch.personal, np.bool_) | self._ingest.storable).tolist()

    def note_failed_fetches(self, items: Sequence[int]) -> None:
        """The origin did not serve these prefetches, or served what is of no use to a shared cache."""
        self._predictor.note_failed_fetches(np.array(items, np.int32))

    def _revise_profile(self, batch: RequestBatch) -> Ids:
        """Start again if the batch changes the site's profile, and give the items that this releases."""
        released = _NONE
        if (earlier := self._profiler.revise(batch)) is not None:
            released = self.urls.pool.in_use()
            self._start()
            self._learn_anew(earlier)
        if self._profiler.settled:
            self._model = _NO_MODEL  # only a new start would read its tables
        return released

    def _start(self) -> None:
        """Begin from the model, with the names that the present profile gives."""
        model, profile = self._model, self.profile
        # As in a replay, the sites of a log that has several count as allowed.
        hosts = (*self._safety.hosts, self._site) if self._site else self._safety.hosts
        safety = replace(self._safety, hosts=hosts or (("*",) if profile.absolute_urls else ()))
        self.urls = LiveUrls(model.facts, profile, safety, self._max_urls)
        self._visitors = LiveVisitors(self._max_visitors, self._key)
        self._ingest = Ingest(self.urls, self._visitors, profile, self._keep_bots)
        self._linker = Linker(self.urls, self._purpose, fetches_unseen=not safety.known_urls_only)
        self._clock = LiveClock(model)
        max_counts = COUNTS_PER_URL * self._max_urls
        self._predictor = LivePredictor(
            model, self.urls, self._visitors, self._predictor_name, max_counts, self._case_results
        )

    def _learn_anew(self, earlier: RequestBatch) -> None:
        for batch in self._in_steps(earlier):
            self._make_room()
            self._predictor.observe(self._read(batch)[0].events, 0)

    def _in_steps(self, batch: RequestBatch) -> Iterator[RequestBatch]:
        step = max(self._max_urls // 50, 100)  # the limits are checked between batches
        for start in range(0, len(batch.time), step):
            yield RequestBatch._make(column[start : start + step] for column in batch)

    def _read(self, batch: RequestBatch) -> tuple[Ingested, float]:
        """The events in the model's time, and how far that lags behind their dates."""
        dates = batch.time
        if lag := self._clock.lag_at(dates[0]) if dates else 0.0:
            batch = batch._replace(time=[date - lag for date in dates])
        read = self._ingest.read(self._with_hosts(batch))
        if read.people:
            self._clock.advance(dates, lag, len(read.events.item))
        return read, lag

    def _with_hosts(self, batch: RequestBatch) -> RequestBatch:
        """Where names hold the host, a request that was logged without one is the site's."""
        if self._site and self.profile.absolute_urls:
            return batch._replace(host=[host or self._site for host in batch.host])
        return batch

    def _make_room(self) -> Ids:
        """Release URLs and visitors that are past their limits, and give the items released."""
        items = slots = _NONE
        if self.urls.is_full() or self._visitors.is_full():
            self._ingest.flush()
            items = self.urls.release_some() if self.urls.is_full() else _NONE
            slots = self._visitors.release_some() if self._visitors.is_full() else _NONE
            self._ingest.forget(items, slots)
            self._linker.forget(items)
        self._predictor.tidy(self._clock.ageing_due(), items, slots)
        return items
