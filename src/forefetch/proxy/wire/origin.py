"""The one origin, and the pool of connections to it. No other address is ever contacted."""

import asyncio
import logging
import math
import os
import ssl
from collections import deque
from collections.abc import Callable
from time import monotonic
from typing import TYPE_CHECKING
from urllib.parse import SplitResult

from forefetch.http.concurrency import ConcurrencyLimit
from forefetch.http.messages import Request, Response
from forefetch.proxy.wire.connection import WriteBatch
from forefetch.proxy.wire.outbound import Outbound

if TYPE_CHECKING:
    from forefetch.proxy.wire.origin_call import OriginCall

CONNECT_SECONDS = 5
IDLE_SECONDS = 4  # under the 5 s after which Apache and Node close a connection
COMPLAINT_SECONDS = 10


class OriginError(ConnectionError):
    """The origin gave no usable answer. The message is for the operator, the status for the client."""

    def __init__(self, message: str, status: int = 502) -> None:
        super().__init__(message)
        self.status = status


class OriginPool:
    def __init__(
        self,
        url: SplitResult,
        timeout: float,
        max_calls: int,
        limit: ConcurrencyLimit,
        clock: Callable[[], float],
    ) -> None:
        self.calls: set[OriginCall] = set()
        self.unanswered = 0  # calls that are still without a response head
        self.requests = 0
        self.failures = 0
        self.last_trouble = -math.inf  # when it last failed, or said that it is overloaded
        self.on_playlist: Callable[[Request, Response, bytes], None] | None = None  # before anyone gets it
        self.timeout = timeout
        self.max_calls = max_calls
        self.limit = limit  # which only prefetches keep to
        self.clock = clock
        self._host = url.hostname or ""
        self._tls = ssl.create_default_context() if url.scheme == "https" else None
        self._port = url.port or (443 if self._tls else 80)
        self._idle: deque[tuple[float, Outbound]] = deque()
        self._batch = WriteBatch()
        self._next_complaint = 0.0

    def reuse(self, max_idle: float) -> Outbound | None:
        while self._idle and monotonic() - self._idle[-1][0] < max_idle:
            connection = self._idle.pop()[1]
            if connection.reusable:
                return connection
        return None

    def release(self, connection: Outbound) -> None:
        connection.caller = None
        connection.set_paused(False)
        self._idle.append((monotonic(), connection))

    async def connect(self) -> Outbound:
        """Raises OriginError."""
        try:
            async with asyncio.timeout(min(CONNECT_SECONDS, self.timeout)):
                _, connection = await asyncio.get_running_loop().create_connection(
                    lambda: Outbound(self.timeout, self._batch), self._host, self._port, ssl=self._tls
                )
        except TimeoutError:
            raise OriginError("it did not accept a connection in time", 504) from None
        except OSError as error:
            cause = os.strerror(error.errno) if isinstance(error, ConnectionError) and error.errno else error
            raise OriginError(f"cannot connect ({cause})") from None
        if connection.transport.is_closing():
            raise OriginError("it closed the connection at once")
        return connection

    def note_trouble(self) -> None:
        self.last_trouble = self.clock()
        self.limit.failed()

    def note_failure(self, error: OriginError) -> None:
        self.failures += 1
        self.note_trouble()
        if monotonic() >= self._next_complaint:
            self._next_complaint = monotonic() + COMPLAINT_SECONDS
            logging.getLogger("forefetch").warning("The origin failed: %s.", error)

    def sweep(self) -> None:
        """Fail the calls whose time is up, and close the connections that have idled too long."""
        now = monotonic()
        for call in list(self.calls):
            call.fail_if_overdue(now)
        while self._idle and now - self._idle[0][0] >= IDLE_SECONDS:
            self._idle.popleft()[1].transport.close()

    def close(self) -> None:
        while self.calls:
            next(iter(self.calls)).cancel()
        while self._idle:
            self._idle.pop()[1].drop()
