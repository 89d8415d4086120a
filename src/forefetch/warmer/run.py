"""`warm`: fill an existing cache, once or following the live log."""

import asyncio
import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import AsyncExitStack, ExitStack, aclosing, closing
from functools import cache
from socket import socket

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
from forefetch.traffic.safety.settings import SafetyRules
from forefetch.units import byte_size, seconds, share
from forefetch.warmer.choosing import from_sitemaps, most_requested, with_routes
from forefetch.warmer.client import WarmClient
from forefetch.warmer.destination import Destination
from forefetch.warmer.fetcher import WarmQueue
from forefetch.warmer.findings import CacheFindings
from forefetch.warmer.following import follow_log
from forefetch.warmer.limits import WarmLimits, WarmOptions
from forefetch.warmer.monitoring import warmer_app
from forefetch.warmer.once import warm_once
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
    span, totals = math.inf if options.duration is None else seconds(options.duration), Warming()

    live = LiveSettings(
        options.predictor,
        guesses_wanted(options.settings or PolicySettings()),
        safety,
        "personal" if options.predictor == "habits" else "cache",
        options.keep_bots,
        destination.logged_host,
        across_hosts=options.via is not None,
    )

    async def run(model: Model, tail: Tail | None, file: WatchedModel | None, port: socket | None) -> None:
        findings = CacheFindings(None if limits.ttl is None else seconds(limits.ttl))
        client = WarmClient(destination.via, limits, totals)
        judged = cache(lambda: model.judged(destination.permitting(safety)))
        queue = WarmQueue(
            client,
            destination,
            findings,
            byte_size(safety.max_size),
            totals,
            options.on_fetch,
            options.dry_run,
        )
        async with aclosing(client), aclosing(queue), AsyncExitStack() as services:
            urls = [] if tail else most_requested(judged(), destination, limits)
            if options.sitemap:
                urls += await from_sitemaps(
                    judged(), model.history.profile, client, destination, limits.top - len(urls)
                )
            if tail is None:
                await warm_once(queue, with_routes(urls), _stopper(span, options.stop))
                return
            queue.want(with_routes(urls))
            watcher = Watcher(
                LiveLearner(model, live, file, saves=False), LineParser(**options.reading()), destination
            )
            watcher.parse(tail.head)
            planner = Planner(queue, options.settings, share(limits.min_probability or 0))
            if port:
                await services.enter_async_context(serving(warmer_app(queue), port))
                _log.info("Health and metrics are on %s.", url_of(port))
            _log.info("Following %s.", follow)
            await follow_log(tail, watcher, planner, queue, _stopper(span, options.stop))

    with ExitStack() as opened:
        port = opened.enter_context(bound(admin)) if admin else None
        # Opened first, so that the lines written while the model loads are not missed.
        tail = None if follow is None else opened.enter_context(closing(Tail(follow)))
        if isinstance(model, Model):
            asyncio.run(run(model, tail, None, port))
        else:
            file = WatchedModel(model)
            asyncio.run(run(file.load(), tail, file, port))
    return totals


def _stopper(span: float, stop: threading.Event | None) -> Callable[[], bool]:
    deadline = time.monotonic() + span
    return lambda: time.monotonic() >= deadline or (stop is not None and stop.is_set())
