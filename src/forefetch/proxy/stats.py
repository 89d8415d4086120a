"""Counting what the proxy has done since it started."""

import asyncio
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated

from forefetch.http.messages import Fields
from forefetch.http.sharing import may_answer
from forefetch.http.strangers import Cause, Strangers
from forefetch.proxy.wire.exchange import Exchange

BATCH_SECONDS, BATCH_SIZE = 0.002, 1024
MAX_NAMES = 1000
SHOWN_NAMES = 20
LONGEST_NAME = 80
# The words that nginx logs.
HIT, STALE, MISS, EXPIRED, REVALIDATED, BYPASS = "HIT", "STALE", "MISS", "EXPIRED", "REVALIDATED", "BYPASS"
OWN = "-"  # the proxy's own answer, such as a refusal
OUTCOMES = (HIT, STALE, MISS, EXPIRED, REVALIDATED, BYPASS, OWN)


class PersonalCauses:
    """Counts which cookies and headers made requests bypass the cache.

    Clients choose the names, so the rarer half is forgotten whenever there are too many.
    """

    def __init__(self, strangers: Strangers) -> None:
        self._strangers = strangers
        self._counts = Counter[Cause]()

    def count(self, fields: Fields) -> None:
        for kind, name in self._strangers.causes(fields):
            self._counts[Cause(kind, name[:LONGEST_NAME])] += 1
        if len(self._counts) > MAX_NAMES:
            self._counts = Counter(dict(self._counts.most_common(MAX_NAMES // 2)))

    def commonest(self, kind: str) -> dict[str, int]:
        """Requests by the name of the cookie or header, most first."""
        named = [(cause.name, count) for cause, count in self._counts.most_common() if cause.kind == kind]
        return dict(named[:SHOWN_NAMES])


@dataclass(slots=True)
class Stats:
    requests: Annotated[Counter[str], "Requests from clients."] = field(default_factory=Counter)  # by outcome
    sent_bytes: Annotated[Counter[str], "Body bytes sent to clients."] = field(default_factory=Counter)
    request_seconds: Annotated[float, "Time spent on requests."] = 0.0
    requests_personal: Annotated[int, "Requests that bypassed the cache for a cookie or a credential."] = 0
    evictions: Annotated[int, "Responses that the policy evicted or refused."] = 0
    prefetches_started: Annotated[int, "Prefetches sent to the origin."] = 0
    refreshes_started: Annotated[int, "Those prefetches that renew a response before it expires."] = 0
    prefetches_used: Annotated[int, "Prefetches that arrived before a request for them."] = 0
    prefetches_late: Annotated[int, "Prefetches that were asked for while on their way."] = 0
    prefetches_wasted: Annotated[int, "Prefetches that failed, or were dropped unused."] = 0
    prefetches_skipped: Annotated[int, "Prefetches not sent, because the origin was busy or failing."] = 0
    requests_learned: Annotated[int, "Requests that the model has learned from."] = 0
    requests_of_bots: Annotated[int, "Requests left out of learning as those of bots, or as prefetches."] = 0
    requests_not_learned: Annotated[int, "Requests left out of learning, because it was behind."] = 0
    log_lines_lost: Annotated[int, "Access log lines that could not be written."] = 0
    model_saves: Annotated[int, "Times that the model was saved."] = 0


def hit_share(counts: Counter[str]) -> float:
    """Of all that the cache could have answered, the share that did not wait for the origin."""
    lookups = counts.total() - counts[BYPASS] - counts[OWN]
    return (counts[HIT] + counts[STALE]) / lookups if lookups else 0.0


class ExchangeQueue:
    """Counts finished exchanges in batches, and hands them to those who log and learn."""

    def __init__(self, stats: Stats, causes: PersonalCauses, clock: Callable[[], float]) -> None:
        self._stats, self._causes, self._clock = stats, causes, clock
        self.readers: list[Callable[[list[Exchange]], None]] = []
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
        for read in self.readers:
            read(batch)
