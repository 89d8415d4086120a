"""Learning from live traffic for as long as it runs: a pipeline predicts, and training renews its model."""

import gc
import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

import polars as pl

from forefetch.errors import ForefetchError
from forefetch.live.batch import MOST_KEPT_BYTES, KeptRequests, RequestBatch
from forefetch.live.model_file import WatchedModel
from forefetch.live.pipeline import COUNTS_PER_URL, LivePipeline, LiveSettings, lag_at
from forefetch.live.results import JudgedForecast
from forefetch.predict.history import FROM_PROXY
from forefetch.predict.model import Model
from forefetch.traffic.clock import DAY
from forefetch.traffic.dataset import Traffic
from forefetch.traffic.facts import UrlFacts, shows_harm
from forefetch.traffic.profile import SiteProfile
from forefetch.traffic.sites import with_twins
from forefetch.training.engine import LocalEngine, no_progress
from forefetch.training.finishing import finished, judged
from forefetch.training.learning import count_logs
from forefetch.training.settings import TrainSettings, return_freed_memory
from forefetch.units import seconds

_TRAINING_MEMORY = "425MB"  # training reckons 400 MB of it for libraries, which are loaded already
# A model that is not saved is trained daily. A young one is trained sooner: once it has waited this long,
# and there are more new requests than it holds.
_YOUNG_SECONDS, _LEAST_REQUESTS = 600, 1000


class LiveLearner:
    """Runs a `LivePipeline`, keeps its requests, and starts another once training has learned them.

    If it `saves`, the model is the one in `file`, and requests are kept until they are in there. Otherwise
    the model stays in memory, until the file is replaced. Call `begin` first, and `renew` every second.
    """

    pipeline: LivePipeline

    def __init__(self, model: Model, settings: LiveSettings, file: WatchedModel | None, saves: bool) -> None:
        self._model, self._settings, self._file, self._saves = model, settings, file, saves
        self._kept = KeptRequests()

    def begin(self) -> None:
        """Start a pipeline from the model. The first time, this may have to compile."""
        self.pipeline = LivePipeline(self._model, self._settings)
        self._model_requests = self._model.facts.frame["successes"].sum()
        self._first = self._last = 0.0  # the dates of the pipeline's requests
        self._kept_before = self._kept.size()
        if self._saves:  # the file holds the rest; the deny list is kept in case the file is deleted
            self._model = Model().denying(self._model.deny)
        return_freed_memory()

    def observe(
        self, batch: RequestBatch, failed: Sequence[int] = (), origin_seconds: float = 0
    ) -> JudgedForecast:
        """As `LivePipeline.observe`."""
        forecast = self.pipeline.observe(batch, failed, origin_seconds)
        self._kept.add(self.pipeline.storable(batch), forecast.people)
        while self.pipeline.urls.released:
            self._kept.add_facts(self.pipeline.urls.released.pop(0))
        if forecast.people:
            self._first, self._last = self._first or batch.time[0], batch.time[-1]
        return forecast

    def is_save_due(self) -> bool:
        """Whether to save now, before the usual time: to keep up, or before switching to a new model."""
        # Requests that a failed save has left do not hurry the next, since each try stops prefetching.
        has_many = self._kept.size() - self._kept_before > MOST_KEPT_BYTES // 2
        return has_many or self.pipeline.is_full() or bool(self._file and self._file.has_news())

    def save(self, patience: float = 0) -> bool:
        """Have training add the kept requests to the model's file, and say whether it did.

        It waits `patience` seconds for another writer. What is not saved is tried again next time.
        """
        if not (self._file and self._saves and self._kept.people):
            return False
        with self._file.lock.if_free(patience) as free:
            if free:
                self._kept_before = self._kept.size()
                self._model = self._file.load() if self._file.path.exists() else self._model
                self._train(self._file)
        return free

    def finish(self, patience: float) -> bool:
        """The last save, which fails unless all requests are in the file."""
        saved = self.save(patience)
        if self._file and self._saves and self._kept.people:
            raise ForefetchError(f"Cannot write {self._file.path}: another run is still using it.")
        return saved

    def renew(self) -> bool:
        """Switch to a replaced file, or train in memory if that is due; say whether it did either."""
        has_model = True
        if self._file and self._file.has_news():
            self._model = self._file.load()
            self._kept = self._kept if self._saves else KeptRequests()
        elif self._file and self._saves:
            if not self.pipeline.is_full():  # a save empties it, so it is full only if that has failed
                return False
            try:
                self._model = self._file.load()
            except ForefetchError:
                has_model = False
        else:
            wait = _YOUNG_SECONDS if self._kept.people > max(self._model_requests, _LEAST_REQUESTS) else DAY
            if self._last - self._first < wait and not self.is_save_due():
                return False
        self._train(None, has_model)
        return True

    def _train(self, out: WatchedModel | None, has_model: bool = True) -> None:
        """Add the kept requests to the model, write it to `out` if that is given, and start from it.

        Evidence that URLs are private or act is carried over wherever the new model may lack it.
        """
        harmful = self.pipeline.urls.harmful()
        profile, kept, is_trained = self.pipeline.profile, self._kept, False
        settled = None if self.pipeline.unsettled else profile
        del self.pipeline  # it need not fit in memory beside training
        gc.collect()  # its parts refer to each other
        return_freed_memory()
        self._kept = kept if self._saves else KeptRequests()
        try:
            for requests in kept.tables():
                self._model, sample = _counted(self._model, requests, self._settings, profile)
                self._model = finished(self._model, sample)  # apart, so that the earlier model is freed first
                del requests, sample
            # Only for URLs that training has kept. The others are recalled, and would count again each time.
            late = UrlFacts(kept.facts).keeping(self._model.facts.frame["key"])
            if late.frame.height:
                self._model = judged(replace(self._model, facts=UrlFacts.merge([self._model.facts, late])))
            is_trained = True
            if out:
                out.write(self._model)
                self._kept = KeptRequests()
        finally:
            self.begin()
            if self.pipeline.profile == settled:
                self.pipeline.unsettled = None
            for batch in () if is_trained else kept.latest():
                self.pipeline.catch_up(batch)
            self.pipeline.urls.released.clear()  # the requests that were caught up on are kept already
            self.pipeline.recall(harmful, only_unknown=is_trained and has_model)


def _counted(
    model: Model, requests: pl.DataFrame, settings: LiveSettings, live: SiteProfile
) -> tuple[Model, Traffic | None]:
    """The model with the counts of requests that were read by a `live` profile, and a sample to fit it on."""
    history, clock, first = model.history, model.clock(), float(requests["time"].dt.epoch("s")[0])
    if (lag := lag_at(first, clock)) > clock.lag:
        history = replace(history, lag=lag, lag_since=first)
    # Training would follow every visit of the last half hour, however many a flood has opened.
    latest = pl.col("person").sort_by("time", descending=True).unique(maintain_order=True)
    visits = history.open_visits.filter(pl.col("person").is_in(latest.head(settings.max_visitors).implode()))
    model = replace(model, history=replace(history, open_visits=visits))
    requests = _with_site_hosts(requests, history.profile, settings, live)
    training = _training_settings(model, settings)
    requests = requests.with_columns(cache_status=f"{FROM_PROXY} " + pl.col("cache_status").fill_null(""))
    with closing(LocalEngine(training, no_progress)) as engine:
        run = count_logs(engine, requests, training, model, {})
    # A warmer asks its own site for every URL that is named without a host.
    own = with_twins({settings.site or ""}) + (() if live.absolute_urls else live.own_hosts)
    other = set(() if run.profile.absolute_urls else run.profile.sites[:1]).difference(own)
    if other and (settings.site or settings.across_hosts):
        raise ForefetchError(f"Nearly all requests are for {other.pop()}; to learn them, give it as --site.")
    return run.model.denying(settings.safety.deny), run.sample


def _training_settings(model: Model, settings: LiveSettings) -> TrainSettings:
    """An update keeps the model's half-life, and any of its limits that are higher than the live ones."""
    history, urls = model.history, model.facts.frame
    tables = (model.sequences.objects, model.sequences.pages, model.clicks.links, model.habits.frame)
    cases = max(settings.max_urls, model.variables.frame.height)
    # An older model has no `max_age`. It gets one that drops nothing from it today.
    served = urls.filter(pl.col("last_seen") > 0, ~shows_harm())["last_seen"].to_numpy()
    span = history.end - float(served.min(initial=history.end)) + DAY
    max_age = history.max_age or max(seconds(TrainSettings.max_age), span)
    return TrainSettings(
        memory=_TRAINING_MEMORY,
        keep_bots=settings.keep_bots,
        half_life=history.half_life or "off",
        max_urls=max(settings.max_urls, math.ceil(model.facts.room())),
        max_counts=max(COUNTS_PER_URL * cases, *map(len, tables)),
        max_age=max(seconds(settings.safety.max_age), max_age),
    )


def _with_site_hosts(
    requests: pl.DataFrame, stored: SiteProfile, settings: LiveSettings, live: SiteProfile
) -> pl.DataFrame:
    """The requests under the hosts by which training should know them."""
    host = pl.col("host")
    if live.absolute_urls:
        return requests.with_columns(host.fill_null(pl.lit(settings.site, pl.String)))
    if settings.site and not settings.across_hosts:  # or a busier site in the log would take the model over
        requests = requests.filter(host.is_in(live.own_hosts).fill_null(True))
    if not stored.sites:
        return requests
    # A host that was taken for the model's site, as on a staging server, counts for it.
    return requests.with_columns(host.replace(list({*live.own_hosts} - {*stored.own_hosts}), stored.sites[0]))
