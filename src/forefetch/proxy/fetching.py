"""Fetches that may fill the cache. Each outlives the client who caused it."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from functools import partial

from forefetch.http.codings import ranking_of
from forefetch.http.messages import Request, Response
from forefetch.http.playlists import may_be_unfinished
from forefetch.http.sharing import speaks_for_the_url, without_tier
from forefetch.http.stored import StoredResponse
from forefetch.http.vary import Vary, variant_of
from forefetch.proxy.negotiation import Negotiation
from forefetch.proxy.relay import Allowance, Relay
from forefetch.proxy.stats import Stats
from forefetch.proxy.store import Store, policy_key_of
from forefetch.proxy.wire.exchange import Exchange
from forefetch.proxy.wire.origin import OriginError, OriginPool
from forefetch.proxy.wire.origin_call import OriginCall

UNSHARED_SECONDS = 120


class Fetch:
    """A stranger's request for a whole response, made conditional if there is a `stale` one."""

    # Once it is answered, either there is an error or there are the next three.
    error: OriginError | None = None
    response: Response | None = None
    stored: StoredResponse | None = None
    relay: Relay | None = None  # none if `stored` is whole already
    leader: Exchange | None = None  # who gets interim responses
    unvouched = False  # a prefetch of what may not be complete yet
    outdated = False  # invalidated on its way
    complete = False  # all of it came, and was offered to the store
    unchanged = False  # the origin said 304
    _storable = False
    _stated_size = _received = 0

    def __init__(
        self,
        fetcher: "Fetcher",
        request: Request,
        stale: StoredResponse | None,
        joinable: bool,
        prefetch: bool,
    ) -> None:
        self.request = request  # as the origin gets it, but for our validators
        self.stale, self.joinable, self.prefetch = stale, joinable, prefetch
        self.began = fetcher.clock()
        self.answered_at: float | None = None
        self.demands = 0  # requests that have waited for it
        self.on_end: list[Callable[[Fetch], object]] = []
        self._fetcher = fetcher
        self._waiters: dict[Exchange, Callable[[Fetch], None]] = {}
        self._validated = stale if stale and stale.validators() else None
        asked = request.edited(frozenset(), self._validated.validators()) if self._validated else request
        self._call = OriginCall(fetcher.origin, asked, self)

    def serves(self, request: Request) -> bool:
        """Whether the answer is also for a request that only waited for it (RFC 9111, 4)."""
        return self.joinable and self.stored is not None and self.stored.matches(request)

    def wait(self, exchange: Exchange, then: Callable[["Fetch"], None]) -> None:
        """Call `then` once the origin has answered or failed, unless the client has gone by then."""
        self.demands += 1
        if self.prefetch:
            self._fetcher.store.policy.hit(policy_key_of(self.request.key))
            self._fetcher.stats.prefetches_late += self.demands == 1
        if self.answered_at is None:
            self._waiters[exchange] = then
            exchange.on_done = partial(self._waiters.pop, exchange, None)
        else:
            then(self)

    def on_interim(self, response: Response) -> None:
        if self.leader:
            self.leader.send_interim(response)

    def on_head(self, response: Response) -> None:
        """Those who wait hear of it with the first `on_body`, which follows at once."""
        fetcher, request, stale, now = self._fetcher, self.request, self.stale, self._fetcher.clock()
        response = without_tier(response)
        if self._validated and response.status == 304:
            if not self._validated.is_confirmed_by(response):
                self._validated = None  # `on_body` asks again, for the whole
                return
            stored = self._validated.freshened(request, response, self.began, now, fetcher.default_ttl)
            self._storable, self.unchanged = stored.shareable, True
        else:
            stored = StoredResponse.of(request, response, self.began, now, fetcher.default_ttl)
            self._stated_size = int(response.fields.get(b"content-length", 0))
            # An error page must not take the place of what may still stand in for it.
            spares_stale = response.status >= 500 and stale is not None and stale.reply.status < 500
            fits = self._stated_size <= fetcher.allowance.per_body
            unfinished = self.unvouched and may_be_unfinished(request.target.decode("latin-1"), response)
            self._storable = stored.shareable and fits and not (spares_stale or unfinished)
        self.response, self.stored = response, stored
        self._settle_sharing(stored)

    def on_body(self, chunk: bytes, last: bool) -> None:
        fetcher, stored = self._fetcher, self.stored
        if stored is None:
            self._call = OriginCall(fetcher.origin, self.request, self)
            return
        self._received += len(chunk)
        # The size of a URL that nobody has requested is only a guess.
        if (
            self.prefetch
            and not self.demands
            and max(self._received, self._stated_size) > fetcher.max_prefetch
        ):
            self.answered_at = fetcher.clock()
            self._call.cancel()
            self.on_error(OriginError("it is too long to prefetch"))  # the call may have ended already
            return
        if self.unchanged:
            self._wake(stored.freshness.received)
        elif self.relay is None and last and self._storable and len(chunk) <= fetcher.allowance.per_body:
            stored.complete(chunk)  # it came in one piece, so there is nothing to relay
            self._wake(stored.freshness.received)
        else:
            self._relay(stored, chunk, last)
        if last:
            if self._storable:
                self._keep(stored)
            fetcher.end(self)

    def _relay(self, stored: StoredResponse, chunk: bytes, last: bool) -> None:
        """Those who have joined a prefetch wait for all of it, and ask again if it breaks off."""
        if self.relay is None:
            self.relay = Relay(self._fetcher.allowance, self._call, self._storable)
            if not (self.prefetch and self.joinable):
                self._wake(stored.freshness.received)
        if (body := self.relay.feed(chunk, last)) is not None:
            stored.complete(body)
        elif self._storable and not self.relay.keeping:  # it turned out too long
            self._storable = self.joinable = False
            self._mark_unshared()
        if last and self.answered_at is None:
            self.relay = None
            self._wake(stored.freshness.received)

    def on_error(self, error: OriginError) -> None:
        self._fetcher.end(self)
        if self.answered_at is None or self._waiters:
            self.error, self.response, self.stored = error, None, None
            self._wake(self._fetcher.clock())
        if self.relay:
            self.relay.break_off()

    def _settle_sharing(self, stored: StoredResponse) -> None:
        """Decide whether the answer is for those who wait, and whether later requests should wait at all."""
        fetcher, status = self._fetcher, stored.reply.status
        if self._storable and stored.freshness.lifetime > 0:
            return fetcher.unshared.discard(self.request.key)
        self.joinable = False
        if speaks_for_the_url(self.request, status):
            self._mark_unshared()
            if self.stale and not self._storable:
                fetcher.store.remove_response(self.request.key, self.stale)
        return None

    def _mark_unshared(self) -> None:
        if not self.prefetch:  # it may have come too early for the answer that visitors will get
            self._fetcher.unshared.add(self.request.key, self._fetcher.clock())

    def _wake(self, now: float) -> None:
        self.answered_at, self.leader = now, None
        for exchange in list(self._waiters):
            if then := self._waiters.get(exchange):
                then(self)
                self._waiters.pop(exchange, None)

    def _keep(self, stored: StoredResponse) -> None:
        if self.outdated:
            return
        store, seconds, self.complete = self._fetcher.store, self._fetcher.clock() - self.began, True
        if self.stale and self.stale.coding != stored.coding:  # else it would be preferred, and stay stale
            store.remove_response(self.request.key, self.stale)
        if self.prefetch:
            store.put_prefetched(self.request, stored, seconds, self.demands > 0, self.unchanged)
        else:
            store.put(self.request, stored, seconds, self.demands, self.unchanged)


class Fetcher:
    """Starts fetches, and knows which are under way."""

    def __init__(
        self,
        origin: OriginPool,
        store: Store,
        stats: Stats,
        default_ttl: float,
        max_prefetch: int,
        clock: Callable[[], float],
    ) -> None:
        self.origin, self.store, self.stats = origin, store, stats
        self.default_ttl, self.max_prefetch, self.clock = default_ttl, max_prefetch, clock
        self.allowance = Allowance(store.max_body, max(store.capacity // 2, 4 * store.max_body))
        # URLs whose last answer could not be shared: their requests do not queue behind each other.
        self.unshared = TtlSet(UNSHARED_SECONDS)
        self.negotiation = Negotiation()
        self._running: dict[bytes, list[Fetch]] = {}

    def under_way(self, request: Request, vary: Vary, same_codings: bool = False) -> Fetch | None:
        """A fetch that this request can wait for, if the URL varies as `vary` says."""
        for fetch in self._running.get(request.key, ()):
            if fetch.answered_at is None:
                alike = fetch.joinable and variant_of(fetch.request, vary) == variant_of(request, vary)
                if alike and (not same_codings or _likely_coding(fetch.request) == _likely_coding(request)):
                    return fetch
            elif fetch.serves(request):
                return fetch
        return None

    def start(
        self, request: Request, stale: StoredResponse | None, *, joinable: bool = True, prefetch: bool = False
    ) -> Fetch:
        if not prefetch:
            self.negotiation.note(request)
        fetch = Fetch(self, request, stale, joinable, prefetch)
        self._running.setdefault(request.key, []).append(fetch)
        return fetch

    def end(self, fetch: Fetch) -> None:
        key = fetch.request.key
        if fetch not in (others := self._running.get(key, [])):
            return
        others.remove(fetch)
        if not others:
            del self._running[key]
        if fetch.prefetch and not fetch.complete and not fetch.demands:
            self.stats.prefetches_wasted += 1
        while fetch.on_end:
            fetch.on_end.pop()(fetch)

    def invalidate(self, key: bytes) -> int:
        """Remove a URL, and keep any answer that was asked for before now from bringing it back."""
        for fetch in self._running.get(key, ()):
            fetch.outdated, fetch.joinable = True, False
        return self.store.remove_url(key)

    def purge(self, matches: Callable[[bytes], bool]) -> int:
        return sum(self.invalidate(key) for key in {*self.store.urls, *self._running} if matches(key))


def _likely_coding(request: Request) -> bytes:
    """The coding that an origin most likely answers with: nearly all have gzip, and few have only others."""
    ranking = ranking_of(request.fields)
    return b"gzip" if b"gzip" in ranking else next(iter(ranking))


class TtlSet:
    """URLs to avoid for a while. It holds a bounded number of hashes; a collision only costs some speed."""

    def __init__(self, seconds: float, capacity: int = 20_000) -> None:
        self._seconds = seconds
        self._capacity = capacity
        self._until: OrderedDict[int, float] = OrderedDict()

    def add(self, thing: Hashable, now: float) -> None:
        self._until[hash(thing)] = now + self._seconds
        self._until.move_to_end(hash(thing))
        if len(self._until) > self._capacity:
            self._until.popitem(last=False)

    def discard(self, thing: Hashable) -> None:
        self._until.pop(hash(thing), None)

    def has(self, thing: Hashable, now: float) -> bool:
        return self._until.get(hash(thing), now) > now
