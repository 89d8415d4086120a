"""One request to the origin, from finding a connection to the end of the response."""

import asyncio
import logging
import re
from collections.abc import Callable
from time import monotonic
from typing import Protocol

from forefetch.http.invalidation import SAFE_METHODS
from forefetch.http.messages import Request, Response, http_date, is_endless
from forefetch.http.playlists import LONGEST_PLAYLIST, is_playlist
from forefetch.proxy.wire.origin import IDLE_SECONDS, OriginError, OriginPool
from forefetch.proxy.wire.outbound import Outbound

IDLE_SECONDS_UNREPEATABLE = 1  # a request that cannot be repeated must not meet a connection that is closing
ENDLESS_SILENCE_SECONDS = 3600  # for WebSockets and event streams

_OVERLOADED = (429, 502, 503, 504)
_SIGNS_IN_A_CONNECTION = re.compile(rb"(?:^|, *)(?:ntlm|negotiate|kerberos)\b", re.IGNORECASE)  # RFC 4559, 6


class Receiver(Protocol):
    """It gets `on_head` and then `on_body` up to the last, or `on_error` at any point instead."""

    def on_interim(self, response: Response) -> None: ...

    def on_head(self, response: Response) -> None: ...

    def on_body(self, chunk: bytes, last: bool) -> None: ...

    def on_error(self, error: OriginError) -> None: ...


class OriginCall:
    """Sends the request at once, but never calls the receiver before it has returned.

    Pass `on_room` if a body follows: it is called whenever `upload` can take more.
    """

    __slots__ = (
        "_among",
        "_answered",
        "_connecting",
        "_connection",
        "_has_body",
        "_may_repeat",
        "_on_room",
        "_playlist",
        "_pool",
        "_receiver",
        "_request",
        "_sent",
        "_uploading",
    )

    def __init__(
        self,
        pool: OriginPool,
        request: Request,
        receiver: Receiver,
        on_room: Callable[[], None] | None = None,
    ) -> None:
        self._pool, self._request, self._on_room = pool, request, on_room
        self._receiver: Receiver | None = receiver
        self._connection: Outbound | None = None
        self._connecting: asyncio.Task[None] | None = None
        self._answered = False
        self._playlist: tuple[Response, bytearray] | None = None
        self._has_body = self._uploading = on_room is not None
        self._may_repeat = on_room is None and request.method in SAFE_METHODS
        pool.calls.add(self)
        pool.requests += 1
        pool.unanswered += 1
        self._among, self._sent = pool.unanswered, 0.0
        if len(pool.calls) > pool.max_calls:
            asyncio.get_running_loop().call_soon(
                self._fail, OriginError("too many requests are waiting for it", 503)
            )
        elif connection := pool.reuse(IDLE_SECONDS if self._may_repeat else IDLE_SECONDS_UNREPEATABLE):
            self._send(connection)
        else:
            self._connect()

    def has_room(self) -> bool:
        return self._connection is not None and not self._connection.backed_up

    def upload(self, chunk: bytes, last: bool) -> None:
        if connection := self._connection:
            self._uploading &= not last
            connection.progressed = True
            if b"transfer-encoding" in self._request.fields:
                connection.write_chunk(b"", chunk, last)
            else:
                connection.write(b"", chunk)

    def open_tunnel(self, on_room: Callable[[], None]) -> None:
        """After a 101, `upload` carries the client's bytes."""
        self._on_room = on_room

    def set_paused(self, paused: bool) -> None:
        """Stop reading the response for now, or go on."""
        if self._connection:
            self._connection.set_paused(paused)

    def cancel(self) -> None:
        """Give up, if it has not ended. The receiver gets an error, which is not held against the origin."""
        if receiver := self._end(complete=False):
            receiver.on_error(OriginError("the request was given up"))

    def fail_if_overdue(self, now: float) -> None:
        """The origin's time does not run while the client holds things up."""
        if connection := self._connection:
            awaited = not connection.paused and (connection.backed_up or not self._uploading)
            if connection.is_overdue(now, awaited):
                why = (
                    "it fell silent in the middle of a body"
                    if self._answered
                    else "it did not answer in time"
                )
                self._fail(OriginError(why, 504))

    def on_interim(self, response: Response) -> None:
        if self._receiver:
            self._receiver.on_interim(response)

    def on_input(self, head: Response | None, chunk: bytes, last: bool) -> None:
        if head:
            self._note_head(head)
        # The connection is free before the receiver hears, which may then need one.
        if not (receiver := self._end(complete=True) if last else self._receiver):
            return
        try:
            if self._playlist:
                self._read_playlist(*self._playlist, chunk, last)
            if head:
                receiver.on_head(head)
            if last or self._receiver:
                receiver.on_body(chunk, last)
        except Exception as bug:
            logging.getLogger("forefetch").exception("A fetch failed unexpectedly: %r", bug)
            self._end(complete=False)
            receiver.on_error(OriginError("its answer could not be handled"))

    def on_room(self) -> None:
        if self._on_room:
            self._on_room()

    def on_broken(self, why: str) -> None:
        if self._may_repeat and self._connection and not self._connection.heard:
            self._connection.drop()  # the origin closed a kept connection as the request was leaving
            self._connect()
        else:
            self._fail(OriginError(why))

    def _connect(self) -> None:
        self._connection, self._may_repeat = None, False
        self._connecting = asyncio.create_task(self._connect_and_send())

    async def _connect_and_send(self) -> None:
        try:
            connection = await self._pool.connect()
        except OriginError as error:
            self._fail(error)
        else:
            self._connecting = None
            self._send(connection)
            self.on_room()

    def _send(self, connection: Outbound) -> None:
        self._connection, self._sent = connection, monotonic()
        connection.begin(self._request, self)

    def _note_head(self, head: Response) -> None:
        pool, self._answered = self._pool, True
        pool.unanswered -= 1
        if head.status in _OVERLOADED:
            pool.note_trouble()
        elif not self._has_body:  # an upload takes the client's time too
            pool.limit.answered(self._among, monotonic() - self._sent)
        if b"date" not in head.fields:  # RFC 9110, 6.6.1
            head.fields[b"date"] = http_date(int(pool.clock()))
            head.lines.append((b"Date", head.fields[b"date"]))
        if pool.on_playlist and is_playlist(self._request.target, head):
            self._playlist = head, bytearray()
        if self._connection and is_endless(head):
            self._connection.timeout = max(pool.timeout, ENDLESS_SILENCE_SECONDS)

    def _read_playlist(self, head: Response, body: bytearray, chunk: bytes, last: bool) -> None:
        body += chunk
        if last or len(body) > LONGEST_PLAYLIST:
            self._playlist = None
        if last and self._pool.on_playlist:
            self._pool.on_playlist(self._request, head, bytes(body))

    def _fail(self, error: OriginError) -> None:
        if receiver := self._end(complete=False):
            self._pool.note_failure(error)
            receiver.on_error(error)

    def _leaves_connection_clean(self) -> bool:
        """Whether nothing of this request can show in the answer to the next, which may be anyone's."""
        request = self._request
        # Some origins ignore the body of a GET, and would read it as a further request (RFC 9110, 9.3.1).
        if self._uploading or (self._has_body and request.method in SAFE_METHODS):
            return False
        return not _SIGNS_IN_A_CONNECTION.search(request.fields.get(b"authorization", b""))

    def _end(self, complete: bool) -> Receiver | None:
        """Let go of everything, and return the receiver unless that has been done before."""
        receiver, connection, pool = self._receiver, self._connection, self._pool
        if receiver is None:
            return None
        self._receiver = self._connection = self._on_room = None
        pool.calls.remove(self)
        pool.unanswered -= not self._answered
        if self._connecting:
            self._connecting.cancel()
            self._connecting = None
        if connection and complete and connection.reusable and self._leaves_connection_clean():
            connection.timeout = pool.timeout
            pool.release(connection)
        elif connection:
            connection.drop()
        return receiver
