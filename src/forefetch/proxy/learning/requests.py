"""The queue of finished requests for the learner, with what learning and prefetching need of each."""

import pickle
import zlib
from collections import deque
from typing import Any

from forefetch.browser.published import USED_PATH
from forefetch.http.browsers import TAGS_FIELD
from forefetch.http.sharing import purpose_of
from forefetch.proxy.negotiation import Variant, variant_fields
from forefetch.proxy.stats import BYPASS, OWN
from forefetch.proxy.wire.exchange import Exchange

MAX_BATCH = 1024
LONGEST_URL = 2048
LONGEST_FIELD = 400

_USED = f"{USED_PATH}?".encode()


class RequestQueue:
    """First in, first out, in batches. A backlog is compressed, as objects take a kilobyte a request."""

    def __init__(self) -> None:
        self._packed: deque[bytes] = deque()  # full batches, which came before the loose requests
        self._rows: list[tuple[Any, ...]] = []
        self._variants: list[tuple[Any, ...]] = []

    def __len__(self) -> int:
        return MAX_BATCH * len(self._packed) + len(self._rows)

    def add(self, exchanges: list[Exchange]) -> None:
        exchanges = list(filter(_is_learnable, exchanges))
        self._rows += map(_row_of, exchanges)
        self._variants += [variant_fields(exchange.request) for exchange in exchanges]
        while len(self._rows) >= 2 * MAX_BATCH:
            self._packed.append(zlib.compress(pickle.dumps(self._take_loose()), 1))

    def take(self) -> tuple[list[tuple[Any, ...]], list[Variant]]:
        """The oldest requests: their rows for the learner, and their variants."""
        packed = self._packed
        rows, variants = pickle.loads(zlib.decompress(packed.popleft())) if packed else self._take_loose()
        return rows, list(map(Variant._make, variants))

    def _take_loose(self) -> tuple[list[tuple[Any, ...]], list[tuple[Any, ...]]]:
        batch = self._rows[:MAX_BATCH], self._variants[:MAX_BATCH]
        del self._rows[:MAX_BATCH], self._variants[:MAX_BATCH]
        return batch


def _is_learnable(exchange: Exchange) -> bool:
    """Of the proxy's own answers, only a beacon says something about the site: that a prefetch was used."""
    target = exchange.request.target
    is_telling = exchange.outcome != OWN or (exchange.status == 204 and target.startswith(_USED))
    return exchange.answered and is_telling and len(target) <= LONGEST_URL


def _row_of(exchange: Exchange) -> tuple[Any, ...]:
    """The fields of a `RequestBatch`. The client is the one that a trusted proxy named."""
    request = exchange.request
    field = request.fields.get
    return (
        exchange.ended,
        exchange.client,
        None,
        field(b"user-agent", b"")[:LONGEST_FIELD],
        request.method[:LONGEST_FIELD],
        request.host,
        request.target,
        field(b"referer", b"")[:LONGEST_URL],
        purpose_of(request)[:LONGEST_FIELD],
        field(TAGS_FIELD, b"")[:LONGEST_FIELD],
        exchange.status,
        exchange.sent_bytes,
        exchange.content_type[:LONGEST_FIELD],
        request.personal,
        None,
        exchange.ended - exchange.began,
        None if exchange.shared and exchange.outcome != BYPASS else BYPASS,
    )
