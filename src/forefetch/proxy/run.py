"""`serve`: run the proxy until it is told to stop."""

import asyncio
import gc
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from forefetch.cache.settings import PolicySettings
from forefetch.calls import taking, values_of
from forefetch.options import SafetyRules
from forefetch.proxy.server import Proxy
from forefetch.proxy.settings import ProxyOptions, ProxySettings, ServeOptions


@taking(ServeOptions)
def serve(origin: str, options: ServeOptions) -> None:
    """Run a caching reverse proxy in front of `origin`, which learns from its traffic and prefetches.

    The call returns after a graceful shutdown: on SIGINT or SIGTERM if it was made in the main thread, or
    when `stop` is set; SIGHUP only saves.
    """
    given: dict[str, Any] = values_of(options, ProxyOptions) | {
        "model": options.model and os.fspath(options.model)
    }
    chosen = ProxySettings(
        origin, options.settings or PolicySettings(), options.safety or SafetyRules(), **given
    )
    with asyncio.Runner(loop_factory=_new_loop) as runner, _rare_collections():
        runner.run(_run(Proxy(chosen, options.clock), options.stop or threading.Event()))


async def _run(proxy: Proxy, stop: threading.Event) -> None:
    signals = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous: dict[int, Any] = {number: signal.signal(number, lambda *_: stop.set()) for number in signals}
    if signals and sys.platform != "win32":  # logrotate and `systemctl reload` send it
        previous[signal.SIGHUP] = signal.signal(signal.SIGHUP, lambda *_: proxy.save_soon())
    try:
        async with proxy.running():
            while not stop.is_set():
                await asyncio.sleep(0.1)
                # Left to itself the collector waits for growth, so in a full cache the young would pile up.
                gc.collect(1)
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


@contextmanager
def _rare_collections() -> Iterator[None]:
    """Make full garbage collections rare: requests leave no cycles, and would wait while one runs."""
    usual = gc.get_threshold()
    gc.set_threshold(10_000, 1, 1_000_000)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def _new_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        return asyncio.new_event_loop()
    import uvloop

    return uvloop.new_event_loop()
