"""A request's way through the proxy: from the store, through a shared fetch, or straight to the origin."""

from functools import partial

from forefetch.http.fields import request_directives
from forefetch.http.freshness import Use
from forefetch.http.messages import Request, error_reply
from forefetch.http.sharing import NOT_FOR_A_SHARED_FETCH, may_answer
from forefetch.http.stored import StoredResponse
from forefetch.http.vary import Vary
from forefetch.proxy.answering import Answerer
from forefetch.proxy.fetching import Fetch, Fetcher
from forefetch.proxy.forwarding import Forwarding, rewrites_any
from forefetch.proxy.passing import PassThrough
from forefetch.proxy.stats import BYPASS, EXPIRED, HIT, MISS, STALE
from forefetch.proxy.store import Entry
from forefetch.proxy.wire.exchange import Exchange

MAX_WAITS = 2  # one for a fetch that turns out to be of another variant, one for the right one

_NOT_CACHED = error_reply(504, "This is not in the cache.")
_FRESH, _VALIDATE = Use.FRESH, Use.VALIDATE  # an enum's members are slow to look up


class Gateway:
    def __init__(
        self, forwarding: Forwarding, fetcher: Fetcher, answerer: Answerer, reload_after: float | None
    ) -> None:
        self._forwarding, self._fetcher, self._answerer = forwarding, fetcher, answerer
        self._store, self._clock, self._reload_after = fetcher.store, fetcher.clock, reload_after

    def handle(self, exchange: Exchange) -> None:
        now = exchange.began = self._clock()
        request, answerer = exchange.request, self._answerer
        if own := exchange.refusal or self._forwarding.locate(exchange) or answerer.document(request):
            return answerer.own(exchange, own)
        # A GET with a body is passed on too: the body could change an answer that is stored under the URL.
        if exchange.body or not may_answer(request):
            return self._pass(exchange, b"bypass" if request.method in (b"GET", b"HEAD") else b"method")
        entry = self._find(exchange)
        use = self._use(request, entry.stored, now) if entry else _VALIDATE
        if entry is None or use is _VALIDATE:
            return self._forward(exchange, entry.stored if entry else None)
        if not answerer.can_send(entry.stored):
            return self._pass(exchange, b"bypass")
        self._store.note_hit(entry)
        answerer.stored(exchange, entry.stored, HIT if use is _FRESH else STALE, b"hit", now)
        return None if use is _FRESH else self._refresh(exchange, entry.stored)

    def _find(self, exchange: Exchange) -> Entry | None:
        """Variants are filed under what the origin saw, which a client must not be able to claim."""
        request = exchange.request
        if (variants := self._store.urls.get(request.key)) is None:
            return None
        if variants.vary and rewrites_any(variants.vary):
            request = self._forwarding.onward(request, exchange.client)
        return variants.find(request)

    def _use(self, request: Request, stored: StoredResponse, now: float) -> Use:
        freshness = stored.freshness
        use = freshness.use(now)
        if request.personal and not (stored.for_anyone and use is _FRESH):
            return _VALIDATE
        if self._reload_after is not None and now - freshness.received >= self._reload_after:
            return _VALIDATE if freshness.is_refused(request_directives(request.fields), now) else use
        return use

    def _refresh(self, exchange: Exchange, stale: StoredResponse) -> None:
        request = self._forwarding.onward(exchange.request, exchange.client, NOT_FOR_A_SHARED_FETCH)
        request.method = b"GET"
        if not self._fetcher.under_way(request, stale.vary):
            self._fetcher.start(request, stale)

    def _forward(self, exchange: Exchange, stale: StoredResponse | None) -> None:
        """The store cannot answer. Choose between a fetch that others may share and one that they may not."""
        request = exchange.request
        asked = request_directives(request.fields)
        if b"only-if-cached" in asked:
            return self._answerer.own(exchange, _NOT_CACHED)
        if request.personal:
            return self._pass(exchange, b"bypass; detail=personal")
        if (
            request.method == b"HEAD"
            or b"no-store" in asked
            or (stale and not self._answerer.can_send(stale))
        ):
            return self._pass(exchange, b"miss")
        vary = self._store.vary(request.key)
        if stale:
            why = b"request" if stale.freshness.left(exchange.began) > 0 else b"stale"
        else:
            why = b"uri-miss" if vary is None else b"vary-miss"
        exchange.outcome = EXPIRED if stale else MISS
        return self._join_or_lead(exchange, stale, why, vary or (), 0)

    def _join_or_lead(
        self, exchange: Exchange, stale: StoredResponse | None, why: bytes, vary: Vary, waits: int
    ) -> None:
        fetcher, asked = self._fetcher, exchange.request
        unshared = fetcher.unshared.has(asked.key, exchange.began)
        if unshared and not stale and not NOT_FOR_A_SHARED_FETCH.isdisjoint(asked.fields):
            # Nobody else would get the answer, so its harmless cookies, range and conditions may go along.
            return self._pass(exchange, why, MISS)
        request = self._forwarding.onward(asked, exchange.client, NOT_FOR_A_SHARED_FETCH)
        if not unshared and waits < MAX_WAITS and (fetch := fetcher.under_way(request, vary, waits > 0)):
            return fetch.wait(exchange, partial(self._joined, exchange, request, stale, why, vary, waits))
        fetch = fetcher.start(request, stale, joinable=not unshared)
        fetch.leader = exchange
        return fetch.wait(exchange, partial(self._answer, exchange, stale, why))

    def _joined(
        self,
        exchange: Exchange,
        request: Request,
        stale: StoredResponse | None,
        why: bytes,
        vary: Vary,
        waits: int,
        fetch: Fetch,
    ) -> None:
        # A failure is shared too, so that a struggling origin is not asked once for each who waited.
        if fetch.serves(request) or (fetch.error and not fetch.prefetch):
            self._answer(exchange, stale, why + b"; collapsed", fetch)
        else:
            self._join_or_lead(exchange, stale, why, fetch.stored.vary if fetch.stored else vary, waits + 1)

    def _answer(self, exchange: Exchange, stale: StoredResponse | None, why: bytes, fetch: Fetch) -> None:
        if not self._answerer.fetched(exchange, fetch, b"fwd=" + why, stale):
            self._pass(exchange, why, MISS)

    def _pass(self, exchange: Exchange, why: bytes, outcome: str = BYPASS) -> None:
        exchange.outcome = outcome
        request = self._forwarding.onward(exchange.request, exchange.client)
        PassThrough(exchange, request, b"fwd=" + why, self._fetcher, self._answerer)
