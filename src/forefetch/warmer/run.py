"""`warm`: fill an existing cache, once or following the live log."""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from contextlib import AsyncExitStack, closing
from typing import cast

from forefetch.cache.core.runner import guesses_wanted
from forefetch.cache.settings import PolicySettings
from forefetch.calls import taking
from forefetch.errors import UsageError
from forefetch.files import PathLike
from forefetch.http.strangers import Strangers
from forefetch.live.learner import LiveLearner
from forefetch.live.model_file import WatchedModel
from forefetch.live.pipeline import LiveSettings
from forefetch.logs.io.tailing import Tail
from forefetch.logs.parsing.line_parser import LineParser
from forefetch.predict.model import Model
from forefetch.service.monitoring import serving
from forefetch.service.ports import bound, url_of
from forefetch.traffic.profile import FORWARD_PROXY_NOTE
from forefetch.traffic.safety.settings import Purpose, SafetyRules
from forefetch.units import byte_size, seconds, share
from forefetch.warmer.destination import Destination
from forefetch.warmer.fetcher import WarmQueue
from forefetch.warmer.following import follow_log, warmer_app
from forefetch.warmer.limits import WarmLimits, WarmOptions
from forefetch.warmer.once import from_sitemaps, most_requested, warm_once, with_routes
from forefetch.warmer.planner import Planner
from forefetch.warmer.results import Warming
from forefetch.warmer.watcher import Watcher

_log = logging.getLogger("forefetch")


@taking(WarmOptions)
def warm(model: Model | PathLike, options: WarmOptions) -> Warming:
    """Ask the cache in front of `site` for what visitors will want, and return what was done.

    With `follow`, that log is followed from its end until `stop` is set, `duration` has passed or the byte
    budget is spent. The hosts of `safety` are reached through `via` too, but `headers` go to the site alone.
    A dry run fetches nothing but sitemaps.
    """
    follow, admin = options.follow, None if options.admin == "off" else options.admin
    if follow is None and (options.predictor != "blend" or options.keep_bots or admin):
        raise UsageError(
            "--predictor, --keep-bots and --admin need --follow; warming once goes by popularity."
        )
    if options.sitemap and options.site is None:
        raise UsageError("--sitemap needs --site, to read the sitemap from.")
    limits, safety = options.limits or WarmLimits(), options.safety or SafetyRules()
    lines = [options.headers] if isinstance(options.headers, str) else options.headers
    destination = Destination.of(
        options.site, options.via, lines, safety, Strangers(options.anonymous_cookies)
    )
    span = math.inf if options.duration is None else seconds(options.duration)

    def stopper() -> Callable[[], bool]:
        deadline = time.monotonic() + span
        return lambda: time.monotonic() >= deadline or (options.stop is not None and options.stop.is_set())

    async def run() -> Warming:
        async with AsyncExitStack() as opened:
            port = opened.enter_context(bound(admin)) if admin else None
            # Opened first, so that the lines written while the model loads are not missed.
            tail = None if follow is None else opened.enter_context(closing(Tail(follow)))
            file = None if isinstance(model, Model) else WatchedModel(model)
            loaded = file.load() if file else cast("Model", model)
            if loaded.history.profile.forward_proxy:
                _log.warning(FORWARD_PROXY_NOTE)
            queue = WarmQueue(destination, options, limits, byte_size(safety.max_size))
            opened.push_async_callback(queue.aclose)
            urls = []
            if options.sitemap or not tail:
                site = loaded.judged(destination.permitting(safety))
                urls = [] if tail else most_requested(site, destination, limits)
                if options.sitemap:
                    room = limits.top - len(urls)
                    urls += await from_sitemaps(site, loaded.history.profile, queue.client, destination, room)
            if tail is None:
                await warm_once(queue, with_routes(urls), stopper())
                return queue.totals
            queue.want(with_routes(urls))
            learner = LiveLearner(loaded, _live_settings(options, safety, destination), file, saves=False)
            del loaded  # the learner's next model takes its place
            watcher = Watcher(learner, LineParser(**options.reading()), destination)
            watcher.parse(tail.head)
            planner = Planner(queue, options.settings, share(limits.min_probability or 0))
            if port:
                await opened.enter_async_context(serving(warmer_app(queue), port))
                _log.info("Health and metrics are on %s.", url_of(port))
            _log.info("Following %s.", follow)
            await follow_log(tail, watcher, planner, queue, stopper())
            return queue.totals

    return asyncio.run(run())


def _live_settings(options: WarmOptions, safety: SafetyRules, destination: Destination) -> LiveSettings:
    width = guesses_wanted(options.settings or PolicySettings())
    purpose: Purpose = "personal" if options.predictor == "habits" else "cache"
    site, across_hosts = destination.logged_host, options.via is not None
    return LiveSettings(options.predictor, width, safety, purpose, options.keep_bots, site, across_hosts)
