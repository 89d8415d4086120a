"""The model's side of the proxy: the live pipeline and the model's file. It runs in a process of its own."""

import gc
import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from forefetch.browser.published import PublishedRules
from forefetch.browser.rules.documents import rules_to_serve
from forefetch.cache.core.runner import guesses_wanted
from forefetch.cache.policies.registry import policy_named
from forefetch.errors import ForefetchError
from forefetch.live.batch import RequestBatch
from forefetch.live.checkpoint import Checkpoint, UnsavedRequests
from forefetch.live.pipeline import COUNTS_PER_URL, LivePipeline
from forefetch.live.results import JudgedForecast
from forefetch.predict.model import Model
from forefetch.predict.model_file import load
from forefetch.predict.variables.predictor import CASE_RESULTS, RESULTS
from forefetch.proxy.settings import ProxySettings
from forefetch.traffic.clock import DAY
from forefetch.traffic.facts import shows_harm
from forefetch.traffic.visits import IDLE_SECONDS
from forefetch.training.memory import return_freed_memory
from forefetch.training.run import train
from forefetch.training.settings import TrainSettings
from forefetch.units import seconds

_LAST_SAVE_SECONDS = 60  # systemd kills a service 90 s after asking it to stop
_TRAINING_MEMORY = "425MB"  # training reckons 400 MB of it for libraries, which are loaded already
_NO_MODEL = Model()


class ProxyLearner:
    """Predicts from the proxy's requests, learns from them, and has training save them.

    The proxy calls one method at a time. Whatever they take, return or raise must be picklable.
    """

    def __init__(self, settings: ProxySettings) -> None:
        self._settings = settings
        self._checkpoint = Checkpoint(settings.model) if settings.model else None
        self._model = _NO_MODEL  # from loading it until the first requests; the pipeline keeps what it needs
        self._unsaved, self._has_people = UnsavedRequests(), False
        self._pipeline: LivePipeline | None = None  # from `begin` until a save
        self._is_replaced = False  # a save found another's model in the file
        self._has_save_failed = False
        self._denials = _NO_MODEL  # the last model's deny list, in case its file goes
        self._case_results = np.zeros(RESULTS, CASE_RESULTS)  # so that a case that is off stays off

    def open(self) -> None:
        """Load the model, or create its file. Raises ForefetchError if neither can be done."""
        if self._checkpoint:
            self._model = self._checkpoint.load_or_create(saving=self._settings.saves_model())

    def rules(self) -> PublishedRules:
        """The browser rules of the model just loaded. Ask before the next `observe`."""
        return rules_to_serve(self._model, self._settings.control, self._settings.safety)

    def begin(self) -> None:
        """Start learning from the loaded model. The first time, this may have to compile."""
        settings, policy = self._settings, policy_named(self._settings.policy)
        self._denials = _NO_MODEL.denying(self._model.deny)
        self._pipeline = LivePipeline(
            self._model,
            policy.predictor,
            width=guesses_wanted(settings.policy_settings),
            safety=settings.safety,
            purpose=policy.purpose,
            keep_bots=settings.keep_bots,
            max_urls=settings.max_urls,
            max_visitors=settings.max_visitors,
            case_results=self._case_results,
        )
        for batch in self._unsaved.batches():  # after a failed save, they may still show a URL to be unsafe
            self._pipeline.catch_up(batch)

    def observe(self, rows: list[tuple[Any, ...]], failed: list[int]) -> JudgedForecast:
        """Learn from requests, and from the items whose prefetches have `failed`.

        After a personal request no page is guessed, since that visitor would not be given it.
        """
        assert self._pipeline
        self._model = _NO_MODEL
        self._pipeline.note_failed_fetches(failed)
        *columns, durations = zip(*rows, strict=True)
        batch = RequestBatch._make([*columns, [None] * len(columns[0])])  # `personal` stands for `user`
        judged = self._pipeline.observe(batch)
        if self._checkpoint and self._settings.saves_model():
            rows_kept = self._pipeline.storable_rows(batch)
            self._unsaved.add(batch.rows(rows_kept), [durations[row] for row in rows_kept])
            self._has_people |= judged.people > 0
        if any(batch.personal):
            items = judged.forecast.item
            items[
                np.array(batch.personal)[judged.rows, None] & self._pipeline.urls.traits["is_page"][items]
            ] = -1
        return judged

    def is_save_due(self) -> bool:
        """Whether to save now, before the usual time: to keep up, or before switching to a new model."""
        is_pressing = self._unsaved.is_half_full() and not self._has_save_failed  # each try stops prefetching
        return bool(self._checkpoint and (self._checkpoint.has_news() or is_pressing))

    def save(self, patience: float = 0) -> bool:
        """Have training add the unsaved requests to the model's file, and say whether it did.

        It waits `patience` seconds for another writer. What is not saved is tried again next time.
        Call `adopt_replacement` next, even after an error.
        """
        if not (self._checkpoint and self._has_people and self._checkpoint.is_writable(patience)):
            return False
        if self._checkpoint.has_news():
            self._checkpoint.load()  # if it is damaged, the pipeline goes on
            self._is_replaced = True
        live_hosts = self._pipeline.profile.own_hosts if self._pipeline else ()
        self._drop_pipeline()  # it need not fit in memory beside training
        self._has_save_failed = True
        while self._unsaved:
            self._train(self._checkpoint.path, self._unsaved.oldest(), live_hosts)
            self._unsaved.drop_oldest()
        self._has_people = self._has_save_failed = False
        return True

    def finish(self) -> bool:
        """The last save, which waits for an update that is under way and adds to its model."""
        saved = self.save(_LAST_SAVE_SECONDS)
        if self._has_people:
            raise ForefetchError(f"Cannot write {self._settings.model}: it is damaged, or still in use.")
        return saved

    def adopt_replacement(self) -> bool:
        """Start again from the file, after a save or if someone else has replaced it. Items get new ids."""
        has_saved = self._pipeline is None
        if not (self._checkpoint and (has_saved or self._checkpoint.has_news())):
            return False
        try:
            model = self._checkpoint.load()
        except ForefetchError:
            if not has_saved:
                raise
            model = self._denials  # the file has gone; the requests that are unsaved will start another
        self._drop_pipeline()  # two of them need not fit in memory
        self._model = model
        self.begin()
        if self._is_replaced or not has_saved:
            logging.getLogger("forefetch").info("Switched to the new model at %s.", self._checkpoint.path)
        self._is_replaced = False
        return True

    def _train(self, path: Path, requests: pl.DataFrame, live_hosts: tuple[str, ...]) -> None:
        """Update the model's file with these requests, keeping its half-life and any higher limits."""
        settings, model = self._settings, load(path) if path.exists() else self._denials
        requests = _on_the_models_host(requests, model, live_hosts)
        options: dict[str, Any] = {
            "update": _after_downtime(model, requests) or True,
            "half_life": model.history.half_life or "off",
            "max_urls": max(settings.max_urls, model.facts.frame.height),
            "max_counts": max(COUNTS_PER_URL * settings.max_urls, _longest_table(model)),
            "max_age": max(seconds(settings.safety.max_age), _max_age_of(model)),
            "deny": model.safety(settings.safety).deny,
        }
        del model  # training reads its own copy, under the file's lock
        train(requests, path, memory=_TRAINING_MEMORY, keep_bots=settings.keep_bots, **options)

    def _drop_pipeline(self) -> None:
        self._pipeline, self._model = None, _NO_MODEL
        gc.collect()  # its parts refer to each other
        return_freed_memory()


def _on_the_models_host(requests: pl.DataFrame, model: Model, live_hosts: tuple[str, ...]) -> pl.DataFrame:
    """Requests for a host that the proxy took for the model's site, as on a staging server, count for it."""
    profile, host = model.history.profile, pl.col("host")
    if profile.absolute_urls or not profile.sites:
        return requests
    return requests.with_columns(host.replace(list({*live_hosts} - {*profile.own_hosts}), profile.sites[0]))


def _after_downtime(model: Model, requests: pl.DataFrame) -> Model | None:
    """If the requests begin over a day after the model's end, the model with its clock set to skip that gap.

    Otherwise a proxy that starts from last quarter's model would age it away in its first minutes.
    """
    clock, first = model.clock(), float(requests["time"].dt.epoch("s")[0])
    if not clock.end or first - clock.lag - clock.end <= DAY:
        return None
    lag = first - clock.end - 2 * IDLE_SECONDS  # what is left of the gap still ends visits
    return replace(model, history=replace(model.history, lag=lag, lag_since=first))


def _max_age_of(model: Model) -> float:
    """The `max_age` that the model was trained with, or else one that drops nothing from it today."""
    if model.history.max_age:
        return model.history.max_age
    served = model.facts.frame.filter(pl.col("last_seen") > 0, ~shows_harm())["last_seen"].to_numpy()
    span = model.history.end - float(served.min(initial=model.history.end))
    return max(seconds(TrainSettings.max_age), span + DAY)


def _longest_table(model: Model) -> int:
    """The `max_counts` that the model needs, so that a save keeps one trained with higher limits whole."""
    tables = (model.sequences.objects, model.sequences.pages, model.clicks.links, model.habits.frame)
    return max(*map(len, tables), 10 * model.variables.frame.height)
