"""Finished exchanges, handed in batches to those who count, log and learn."""

import asyncio
from collections.abc import Callable, Sequence

from forefetch.http.sharing import may_answer
from forefetch.proxy.stats import BYPASS, PersonalCauses, Stats
from forefetch.proxy.wire.exchange import Exchange

BATCH_SECONDS = 0.002
BATCH_SIZE = 1024


class ExchangeQueue:
    def __init__(
        self,
        stats: Stats,
        causes: PersonalCauses,
        readers: Sequence[Callable[[list[Exchange]], None]],
        clock: Callable[[], float],
    ) -> None:
        self._clock = clock
        self._stats = stats
        self._causes = causes
        self._readers = readers
        self._pending: list[Exchange] = []

    def record(self, exchange: Exchange) -> None:
        exchange.ended = self._clock()
        self._pending.append(exchange)
        if len(self._pending) == 1:
            asyncio.get_running_loop().call_later(BATCH_SECONDS, self.flush)
        elif len(self._pending) >= BATCH_SIZE:
            self.flush()

    def flush(self) -> None:
        batch, self._pending = self._pending, []
        if not batch:
            return
        self._stats.requests.update([exchange.outcome for exchange in batch])
        self._stats.request_seconds += sum([exchange.ended - exchange.began for exchange in batch])
        for exchange in batch:
            self._stats.sent_bytes[exchange.outcome] += exchange.sent_bytes
            if exchange.outcome == BYPASS and exchange.request.personal and may_answer(exchange.request):
                self._stats.requests_personal += 1
                self._causes.count(exchange.request.fields)
        for read in self._readers:
            read(batch)
