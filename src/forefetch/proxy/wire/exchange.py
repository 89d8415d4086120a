"""One request from a client, and the ways to answer it."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

from forefetch.http.messages import Line, Reply, Request, Response, has_body, is_endless, written
from forefetch.proxy.wire.body import Body, SizedBody

if TYPE_CHECKING:
    from forefetch.proxy.wire.inbound import Inbound

UNANSWERED = 499  # as nginx logs a client that left first


class Upload(Protocol):
    """Where a request's body goes."""

    def has_room(self) -> bool: ...

    def upload(self, chunk: bytes, last: bool) -> None: ...

    def break_off(self, status: int) -> None:
        """The body has stopped, or is malformed."""


class Exchange:
    """Answer with `send`, or with `start` and then `write`. After `done`, all of them do nothing."""

    # These rarely change, so they cost a hit nothing.
    refusal: Reply | None = None  # set if there was no valid request
    upload: Upload | None = None
    on_room: Callable[[], object] | None = None  # the client has caught up
    on_done: Callable[[], object] | None = None  # the answer is out, or the client has gone
    endless = False  # the answer may be silent for long, and ends when the client leaves
    shared = True  # the answer may be kept for others
    _unsent_head = b""
    _chunked = False

    def __init__(
        self,
        connection: "Inbound",
        client: str,
        request: Request,
        legacy: bool,
        keep_alive: bool,
        body: Body | None,
    ) -> None:
        self.connection = connection
        self.client = client  # the peer's address, until a trusted proxy names another
        self.request = request
        self.legacy = legacy  # HTTP/1.0
        self.keep_alive = keep_alive
        self.body = body
        # How it went:
        self.began = self.ended = 0.0
        self.status = UNANSWERED
        self.content_type = b""
        self.sent_bytes = 0
        self.outcome = "-"
        self.answered = False  # the head is on its way
        self.written = False  # and so is the whole body
        self.done = False

    def send(self, reply: Reply, extra: bytes) -> None:
        """`extra` holds further header lines."""
        if self.done:
            return
        self.status, head, body, self.content_type = reply
        if self.request.method == b"HEAD":
            body = b""
        self.answered, self.written, self.sent_bytes = True, True, len(body)
        connection = self.connection
        connection.write(head + extra + self._end_of_head(), body)
        if not connection.backed_up:
            connection.finish(self)

    def send_interim(self, response: Response) -> None:
        if not (self.legacy or self.answered or self.done or self.connection.backed_up):
            self.connection.write(response.head(), b"\r\n")

    def start(self, response: Response, extra: bytes) -> None:
        """The head leaves with the next `write`, in one packet."""
        if b"content-length" not in response.fields and has_body(self.request.method, response.status):
            self.endless, self._chunked = is_endless(response), not self.legacy
            self.keep_alive &= self._chunked
            extra += b"Transfer-Encoding: chunked\r\n" if self._chunked else b""
        self.status, self.answered = response.status, True
        self.content_type = response.fields.get(b"content-type", b"")
        self._unsent_head = response.head() + extra + self._end_of_head()

    def write(self, chunk: bytes | memoryview, last: bool) -> None:
        if self.done:
            return
        connection, head, self._unsent_head = self.connection, self._unsent_head, b""
        self.sent_bytes += len(chunk)
        self.written = last
        if self._chunked:
            connection.write_chunk(head, chunk, last)
        else:
            connection.write(head, chunk)
        if last and not connection.backed_up:
            connection.finish(self)

    def cut_short(self) -> None:
        """End an answer so that the client sees that it is incomplete. HTTP/1.0 needs a reset for that."""
        if not self.done:
            self.write(b"", last=False)
            self.keep_alive = False
            if self.legacy:
                self.connection.reset()
            self.connection.finish(self)

    def pass_body_to(self, upload: Upload) -> None:
        if self.request.fields.get(b"expect", b"").lower() == b"100-continue":
            self.send_interim(Response.of(100, []))
        self.upload = upload

    def switch(self, response: Response, upgrade: list[Line], upload: Upload) -> None:
        """From here on, bytes pass both ways as they are."""
        self.status, self.answered, self.endless, self.keep_alive = response.status, True, True, False
        self._unsent_head = response.head() + written(upgrade) + b"\r\n"
        self.body, self.upload = SizedBody(), upload
        self.connection.proceed_soon()

    def _end_of_head(self) -> bytes:
        if self.body is not None and not self.body.ended:  # the rest of it may never be read
            self.keep_alive = False
        if not self.keep_alive:
            return b"Connection: close\r\n\r\n"
        return b"Connection: keep-alive\r\n\r\n" if self.legacy else b"\r\n"
