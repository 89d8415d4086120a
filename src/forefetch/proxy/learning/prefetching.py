"""Sending the prefetches and refreshes that the policy has planned, when the origin has time for them."""

from collections import deque
from functools import partial
from typing import NamedTuple

from forefetch import __version__
from forefetch.http.codings import offer_for
from forefetch.http.messages import Line, Request, Response
from forefetch.http.playlists import Playlists, folder_of, is_segment
from forefetch.http.vary import selecting_lines
from forefetch.live.backoff import Backoff
from forefetch.proxy.fetching import Fetch, Fetcher, TtlSet
from forefetch.proxy.forwarding import Forwarding
from forefetch.proxy.negotiation import Variant
from forefetch.proxy.store import Entry, policy_key_of
from forefetch.traffic.bots.agents import OWN_AGENT

MAX_QUEUED = 256
PATIENCE_SECONDS = 2  # after that, the visitor has moved on
PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 10, 600
FUTILE_SECONDS = 600
MAX_UNLISTED = 1024

# A prefetch can match a browser's request in these; one that varies on anything else would serve nobody.
# But for the first, they are absent from both: only scripts send them.
_MATCHABLE = frozenset(
    b"accept-language authorization origin x-requested-with hx-request turbo-frame x-inertia rsc next-url"
    b" next-router-state-tree next-router-prefetch next-router-segment-prefetch".split()
)
_REPEATABLE = _MATCHABLE | {b"accept"}  # for a program, and for a refresh, it is known what they accept
_OWN_FIELDS = {b"User-Agent": f"{OWN_AGENT}{__version__}".encode(), b"Sec-Purpose": b"prefetch"}


class _Planned(NamedTuple):
    time: float
    request: Request
    is_refresh: bool
    knows_accept: bool
    served: bool  # to some visitor


class Prefetcher:
    def __init__(self, forwarding: Forwarding, fetcher: Fetcher) -> None:
        self.failed: list[int] = []  # the policy keys of fetches that brought nothing of use, until taken
        self._forwarding, self._fetcher = forwarding, fetcher
        self._store, self._origin, self._stats = fetcher.store, fetcher.origin, fetcher.stats
        self._clock = fetcher.clock
        self._queue: deque[_Planned] = deque()
        self._running: set[Fetch] = set()
        self._backoff = Backoff(PAUSE_SECONDS, LONGEST_PAUSE_SECONDS)
        self._trouble_noted = self._origin.last_trouble
        self._stopped = False
        self._futile = TtlSet(FUTILE_SECONDS)
        self._playlists = Playlists()
        # The folders and keys of the latest segments that were fetched before any playlist listed them.
        self._unlisted: deque[tuple[str, bytes]] = deque(maxlen=MAX_UNLISTED)

    def is_futile(self, key: bytes, now: float) -> bool:
        """Whether it was lately seen that a prefetch of this URL would serve nobody."""
        return self._futile.has(key, now) or self._fetcher.unshared.has(key, now)

    def add(self, target: bytes, variant: Variant, served: bool) -> None:
        """Of the request that led to the guess, a prefetch takes only what selects that visitor's variant."""
        lines = self._fetcher.negotiation.lines(target, variant)
        request = self._request(variant.host, target, variant.route, lines)
        self._queue.append(_Planned(self._clock(), request, False, bool(variant.program), served))

    def add_refresh(self, entry: Entry) -> None:
        """Ask again for the very variant and coding that is stored."""
        stored, (host, slash, path) = entry.stored, entry.key.partition(b"/")
        if _REPEATABLE.issuperset(stored.vary):
            route, lines = selecting_lines(stored.variant, stored.vary)
            lines.append((b"Accept-Encoding", offer_for(stored.coding)))
            lines += [] if b"accept" in stored.vary else [(b"Accept", b"*/*")]
            self._queue.append(
                _Planned(self._clock(), self._request(host, slash + path, route, lines), True, True, True)
            )
        else:
            self._store.policy.cancel(entry.policy_key)

    def read_playlist(self, request: Request, response: Response, body: bytes) -> None:
        """If it shows a stream to be live, drop the segments that were guessed before that was known."""
        if live := self._playlists.read(_url_of(request), response, body, self._clock()):
            for guess in [guess for guess in self._unlisted if guess[0] in live]:
                self._unlisted.remove(guess)
                self._fetcher.invalidate(guess[1])

    def send_some(self) -> None:
        now = self._clock()
        if (trouble := self._origin.last_trouble) > self._trouble_noted:
            self._trouble_noted = trouble
            self._backoff.failed(trouble, trouble)
        paused = self._stopped or self._backoff.pause(now) > 0
        while self._queue:
            planned = self._queue[0]
            if paused or now - planned.time > PATIENCE_SECONDS or len(self._queue) > MAX_QUEUED:
                self._stats.prefetches_skipped += 1
                self._store.policy.cancel(policy_key_of(self._queue.popleft().request.key))
            elif self._origin.limit.allows(self._load()):
                self._send(self._queue.popleft(), now)
            else:
                return

    def stop(self) -> None:
        self._stopped = True

    def _request(self, host: bytes, target: bytes, route: tuple[Line, ...], lines: list[Line]) -> Request:
        lines = [line for line in (_OWN_FIELDS | dict(lines)).items() if line[1]]
        return self._forwarding.onward(Request.of(b"GET", target, lines, host, route), None)

    def _load(self) -> int:
        """Requests that the origin is working on, and prefetches that it is still sending."""
        sending = sum(fetch.response is not None for fetch in self._running)
        return max(self._origin.unanswered + sending, len(self._running))

    def _send(self, planned: _Planned, now: float) -> None:
        store, request = self._store, planned.request
        policy_key = policy_key_of(request.key)
        entry = store.entry(policy_key) if planned.is_refresh else store.find(request)
        stored = entry.stored if entry else None
        renewed = stored is not None and stored.freshness.received > planned.time
        url = _url_of(request)
        complete = planned.is_refresh or self._playlists.is_complete(url, now)
        if self.is_futile(request.key, now) or policy_key not in store.policy or renewed or complete is False:
            store.policy.cancel(policy_key)
        elif demanded := self._fetcher.under_way(request, store.vary(request.key) or ()):
            demanded.on_end.append(lambda _: store.policy.cancel(policy_key))
        elif entry and not planned.is_refresh and entry.stored.freshness.left(now) > PATIENCE_SECONDS:
            store.policy.cancel(policy_key)
            if entry.policy_key != policy_key:  # the policy knows it by another key, and would ask again
                self._futile.add(request.key, now)
        else:
            fetch = self._fetcher.start(request, stored, prefetch=True)
            fetch.unvouched = not complete and (is_segment(url) or not planned.served)
            if not complete and is_segment(url):
                self._unlisted.append((folder_of(url), request.key))
            fetch.on_end.append(partial(self._ended, planned))
            self._running.add(fetch)
            self._stats.prefetches_started += 1
            self._stats.refreshes_started += planned.is_refresh

    def _ended(self, planned: _Planned, fetch: Fetch) -> None:
        self._running.remove(fetch)
        now, stored, key = self._clock(), fetch.stored, fetch.request.key
        if not fetch.complete:
            self._store.policy.fail(policy_key_of(key))
        matchable = _REPEATABLE if fetch.stale or planned.knows_accept else _MATCHABLE
        if stored:
            useful = fetch.complete and matchable.issuperset(stored.vary) and stored.freshness.left(now) > 0
        else:  # no answer: the URL is to blame unless it has been served before
            useful = fetch.stale is not None
        if not useful:
            self._futile.add(key, now)
            self.failed.append(policy_key_of(key))
        if fetch.response and fetch.response.status in (429, 503):
            self._backoff.failed(fetch.began, now, fetch.response)
        elif fetch.complete:
            self._backoff.succeeded(fetch.began)
        self.send_some()


def _url_of(request: Request) -> str:
    return "http://" + request.key.decode("latin-1")
