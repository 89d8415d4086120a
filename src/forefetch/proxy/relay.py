"""One body from the origin, copied to all who wait for it and, while it fits, to memory."""

import sys
from dataclasses import dataclass
from functools import partial

from forefetch.proxy.wire.exchange import Exchange
from forefetch.proxy.wire.origin_call import OriginCall

CHUNK_OVERHEAD = 64  # a body that trickles in byte by byte must not slip under the allowance
SMALL_BYTES = 64 * 1024


@dataclass(slots=True)
class Allowance:
    """Memory for bodies that are still arriving, or that a slow reader has yet to take."""

    per_body: int
    left: int


@dataclass(slots=True, eq=False)
class _Reader:
    exchange: Exchange
    start: int  # it wants the bytes from here up to `stop`, counted from its next chunk
    stop: int
    next_chunk: int = 0


class Relay:
    """While the body is being kept, no reader holds up another. After that the slowest sets the speed."""

    def __init__(self, allowance: Allowance, call: OriginCall, keeping: bool) -> None:
        self.keeping = keeping  # only then can a newcomer still get the whole body
        self._allowance, self._call = allowance, call
        self._chunks: list[bytes] = []
        self._readers: list[_Reader] = []
        self._dropped = self._held = 0  # chunks that every reader has had; the cost of the others
        self._ended = self._broken = False

    def add_reader(self, exchange: Exchange, start: int = 0, stop: int = sys.maxsize) -> None:
        """Write the body, or these bytes of it, to an exchange whose answer has been started."""
        reader = _Reader(exchange, start, stop)
        self._readers.append(reader)
        exchange.on_room, exchange.on_done = partial(self._catch_up, reader), partial(self._remove, reader)
        if self._held:  # else the first `feed` is about to come
            self._catch_up(reader)

    def feed(self, chunk: bytes, last: bool) -> bytes | None:
        """Returns the whole body after its last chunk, if all of it was kept."""
        self._chunks.append(chunk)
        self._ended, allowance, cost = last, self._allowance, len(chunk) + CHUNK_OVERHEAD
        self._held += cost
        allowance.left -= cost
        too_long = self._held - CHUNK_OVERHEAD * len(self._chunks) > allowance.per_body
        # Any connection may buffer a small body, so large ones cannot keep small ones out of the cache.
        if too_long or (allowance.left < 0 and self._held > SMALL_BYTES):
            self.keeping = False
        for reader in self._readers.copy():
            self._write_to(reader)
        body = b"".join(self._chunks) if last and self.keeping else None
        self.keeping &= not last
        self._let_go()
        return body

    def break_off(self) -> None:
        """The body will never be complete. Each reader gets what came, and is then cut short."""
        self._broken, self.keeping = True, False
        for reader in self._readers.copy():
            self._write_to(reader)
        self._let_go()

    def _catch_up(self, reader: _Reader) -> None:
        self._write_to(reader)
        self._let_go()

    def _remove(self, reader: _Reader) -> None:
        self._readers.remove(reader)
        self._let_go()

    def _write_to(self, reader: _Reader) -> None:
        exchange, count = reader.exchange, self._dropped + len(self._chunks)
        while not (exchange.written or exchange.done or exchange.connection.backed_up):
            if reader.next_chunk == count:
                return exchange.cut_short() if self._broken else None
            chunk = self._chunks[reader.next_chunk - self._dropped]
            reader.next_chunk += 1
            start, stop, size = reader.start, reader.stop, len(chunk)
            reader.start, reader.stop = max(0, start - size), stop - size
            last = stop <= size or (self._ended and reader.next_chunk == count)
            exchange.write(memoryview(chunk)[start:stop] if start or stop < size else chunk, last)
        return None

    def _let_go(self) -> None:
        """Free what every reader has had. Read on from the origin only if someone is ready for more."""
        if self.keeping:
            return
        chunks, count = self._chunks, self._dropped + len(self._chunks)
        wanted = [reader.next_chunk for reader in self._readers if not reader.exchange.written]
        if had := min(wanted, default=count) - self._dropped:
            freed = sum(map(len, chunks[:had])) + CHUNK_OVERHEAD * had
            del chunks[:had]
            self._dropped += had
            self._held -= freed
            self._allowance.left += freed
        if self._ended or self._broken:
            return
        if wanted:
            self._call.set_paused(bool(chunks))
        else:
            self._call.cancel()
