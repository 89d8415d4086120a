"""The loop of a warmer that follows a log."""

import asyncio
import logging
import time
from collections.abc import Callable

from forefetch.logs.io.tailing import Tail
from forefetch.warmer.fetcher import WarmQueue
from forefetch.warmer.planner import Planner
from forefetch.warmer.watcher import Watcher

_TICK = 0.02
_FILE_CHECK_SECONDS = 1
_REPORT_SECONDS = 60

_log = logging.getLogger("forefetch")


async def follow_log(
    tail: Tail, watcher: Watcher, planner: Planner, queue: WarmQueue, stopped: Callable[[], bool]
) -> None:
    """Read, plan and fetch, until told to stop, the byte budget is spent, or a pipe has ended."""

    def over() -> bool:
        return stopped() or queue.client.spent or tail.ended

    reading = asyncio.create_task(_read_log(tail, watcher, planner, queue, over))
    told = time.monotonic()
    try:
        while not reading.done():
            planner.tick(time.time())
            await asyncio.gather(queue.work(_TICK), asyncio.wait([reading], timeout=_TICK))
            if time.monotonic() - told > _REPORT_SECONDS:
                told = time.monotonic()
                _log.info("So far: %s", queue.totals.headline())
        await reading
    finally:
        reading.cancel()
    await queue.finish(stopped)


async def _read_log(
    tail: Tail, watcher: Watcher, planner: Planner, queue: WarmQueue, over: Callable[[], bool]
) -> None:
    next_check = 0.0
    while not over():
        if (began := time.monotonic()) >= next_check:
            next_check = began + _FILE_CHECK_SECONDS
            if await asyncio.to_thread(watcher.renew):
                planner.forget_items()
        if lines := tail.lines():
            now = time.time()
            planner.follow(await asyncio.to_thread(watcher.read, lines, now, planner.take_failed()), now)
            queue.totals.lines += len(lines)
            queue.filler.secure = watcher.secure
            queue.start_due()
        await asyncio.sleep(_TICK)
