"""The learning loop: finished requests queue up for the learner, and its forecasts go to the policy."""

import asyncio
import logging
import math
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, closing, suppress
from time import monotonic, thread_time
from typing import Any

from forefetch.errors import ForefetchError
from forefetch.live.results import JudgedForecast
from forefetch.proxy.learning.dispatcher import PrefetchDispatcher
from forefetch.proxy.learning.process import LearnerProcess
from forefetch.proxy.learning.requests import MAX_BATCH, RequestQueue
from forefetch.proxy.settings import ProxySettings
from forefetch.proxy.speculation import Speculation
from forefetch.proxy.stats import Stats
from forefetch.proxy.wire.exchange import Exchange
from forefetch.units import seconds

# Between these lengths of the queue, the share of visitors who are learned from falls from all to none.
EASY_WAITING, MAX_WAITING = 10_000, 30_000
LONGEST_REST = 0.05
# Small batches follow each other with no rest, until this much of it is owed.
SMALL_BATCH, MOST_REST_OWED = 64, 2.0
# Serving is busy when it takes this share of a core. Learning may then take a twentieth of its time.
BUSY_SHARE, LEARNING_SHARE = 0.75, 0.05
CHECK_SECONDS = 1
LAST_SAVE_SECONDS = 60  # to wait for another writer; systemd kills a service 90 s after asking it to stop
FIRST_RESTART_SECONDS, LONGEST_RESTART_SECONDS = 2, 600  # doubling, since each start may take much memory

_log = logging.getLogger("forefetch")


class Learning:
    """Feeds the learner's process, has it save, and restarts it if it fails."""

    _learner: LearnerProcess

    def __init__(self, settings: ProxySettings, dispatcher: PrefetchDispatcher, stats: Stats) -> None:
        self.state = "starting"
        self.save_wanted = False  # set it to have the model saved, or a new one loaded, at once
        self.speculation = Speculation() if settings.speculation_rules else None
        self._settings = settings
        self._dispatcher = dispatcher
        self._stats = stats
        self._queue = RequestQueue()
        self._news = asyncio.Event()
        self._stopping = False
        self._rested_at = 0.0  # when the rests would be over, had none been skipped
        self._closing_learner = ExitStack()

    def add(self, batch: list[Exchange]) -> None:
        """Queue finished requests. If the learner is behind, some visitors are left out.

        They are left out whole, since gaps in a visit would teach false steps.
        """
        if self.state == "failed":
            self._stats.requests_not_learned += len(batch)
            return
        if len(self._queue) > EASY_WAITING:
            taken = 256 * (MAX_WAITING - len(self._queue)) // (MAX_WAITING - EASY_WAITING)
            offered, batch = batch, [done for done in batch if hash(done.client) & 255 < taken]
            self._stats.requests_not_learned += len(offered) - len(batch)
        self._queue.add(batch)
        self._news.set()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """On entry the model is loaded and its rules are served. On exit it is saved."""
        with self._closing_learner:
            await self._start_learner()
            task = asyncio.create_task(self._run())
            try:
                yield
            finally:
                self._stopping = True
                self._news.set()
                if self.state == "failed" or not self._settings.saves_model():  # nothing is worth waiting for
                    task.cancel()
                await asyncio.wait([task])
            if not task.cancelled():
                task.result()

    async def _start_learner(self) -> None:
        self._learner = self._closing_learner.enter_context(closing(LearnerProcess(self._settings)))
        if self._settings.model:
            await self._call("open")
            await self._publish_rules()

    async def _run(self) -> None:
        """Learn until stopped. After a failure the cache goes on, and learning restarts from the file."""
        pause = FIRST_RESTART_SECONDS
        while True:
            began = monotonic()
            try:
                if self.state == "failed":
                    await self._start_learner()
                await self._call("begin")
                self.state = "on"
                await self._learn_until_stopped()
                break
            except Exception as error:
                self.state, self._queue = "failed", RequestQueue()
                _log.error("Learning has stopped, and the cache goes on without it for now: %s", error)
            if self._stopping:
                return
            self._closing_learner.close()
            self._dispatcher.forget()
            if monotonic() - began > LONGEST_RESTART_SECONDS:
                pause = FIRST_RESTART_SECONDS
            await asyncio.sleep(pause)
            pause = min(2 * pause, LONGEST_RESTART_SECONDS)
        self._stats.model_saves += await self._call("finish", LAST_SAVE_SECONDS)

    async def _learn_until_stopped(self) -> None:
        saves, save_every = self._settings.saves_model(), seconds(self._settings.save_every) or math.inf
        next_save, next_check = monotonic() + save_every, monotonic() + CHECK_SECONDS
        while self._queue or not self._stopping:
            await self._learn_some()
            if self.save_wanted and len(self._queue) < MAX_BATCH:
                self.save_wanted, next_check, next_save = False, 0.0, 0.0
            now = monotonic()
            if saves and (now >= next_save or (now >= next_check and await self._call("is_save_due"))):
                saved = await self._train("save")
                self._stats.model_saves += saved
                next_save = monotonic() + save_every  # from its end, so slow saves leave time to learn
            if now >= next_check:
                await self._train("renew")
                next_check = monotonic() + CHECK_SECONDS

    async def _train(self, method: str) -> bool:
        """Call the learner's `save` or `renew`, and say whether it has another model now."""
        began, served, has_trained = monotonic(), thread_time(), False
        try:
            if has_trained := await self._call(method):
                self._dispatcher.forget()
                await self._publish_rules()
                await self._rest(monotonic() - began, thread_time() - served)
        except ForefetchError as error:
            _log.warning("%s", error)
            with suppress(ForefetchError):  # the file may have been replaced, and withdraw some rules
                await self._publish_rules()
        return has_trained

    async def _learn_some(self) -> None:
        if not self._queue:
            self._news.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(CHECK_SECONDS):
                    await self._news.wait()
            return
        rows, variants = self._queue.take()
        began, served = monotonic(), thread_time()
        failed, origin_seconds = self._dispatcher.take_failures(), self._dispatcher.origin_seconds()
        judged: JudgedForecast = await self._call("observe_rows", rows, failed, origin_seconds)
        await self._dispatcher.follow(judged, variants)
        self._stats.requests_learned += judged.people
        self._stats.requests_of_bots += len(rows) - judged.people
        took = monotonic() - began
        rested_at = max(self._rested_at, began) + took + min(4 * took, LONGEST_REST)
        self._rested_at = min(rested_at, began + took + MOST_REST_OWED)
        if len(rows) > SMALL_BATCH or rested_at > self._rested_at:
            await self._rest(took, thread_time() - served)

    async def _rest(self, took: float, used: float) -> None:
        """Pause after a batch that `took` so many seconds, of which the server `used` so many."""
        began, served = monotonic(), thread_time()
        if len(self._queue) < MAX_BATCH:
            # A batch costs about as much whatever its size. Resting lets batches grow with the load.
            await asyncio.sleep(min(4 * took, LONGEST_REST))
        # A busy server gets back the time that it lost: none, if the learner has its own core.
        until = began + (took - used) * (1 / LEARNING_SHARE - 1)
        while monotonic() < until and not self._stopping:
            await asyncio.sleep(0.005)
            if thread_time() - served < BUSY_SHARE * (monotonic() - began):
                return

    async def _publish_rules(self) -> None:
        if self.speculation:
            self.speculation.follow(await self._call("rules"))

    async def _call(self, method: str, *arguments: Any) -> Any:
        return await asyncio.to_thread(self._learner.call, method, *arguments)
