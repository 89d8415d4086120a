"""Stored responses by URL and variant. A policy from `forefetch.cache` decides which of them stay."""

from collections.abc import Callable
from dataclasses import dataclass

from forefetch.cache.live import LiveCache
from forefetch.http.codings import UNOFFERED, ranking_of
from forefetch.http.messages import Request
from forefetch.http.stored import StoredResponse
from forefetch.http.vary import VariantKey, Vary, variant_of
from forefetch.proxy.stats import Stats

ENTRY_OVERHEAD = 1000  # bytes of Python objects around a response
USUAL_OVERHEAD = ENTRY_OVERHEAD + 200  # with a head and a URL


@dataclass(slots=True, eq=False)
class Entry:
    key: bytes
    policy_key: int
    stored: StoredResponse
    size: int
    prefetched: bool  # and not yet asked for


class Variants(dict[VariantKey, list[Entry]]):
    """One URL's entries by variant; each variant has one for each content coding."""

    __slots__ = ("vary",)

    def __init__(self, vary: Vary) -> None:
        self.vary = vary

    def find(self, request: Request) -> Entry | None:
        ranking, best = ranking_of(request.fields), None
        for entry in self.get(variant_of(request, self.vary), ()):
            coding = entry.stored.coding
            if coding in ranking and (best is None or ranking[coding] < ranking[best.stored.coding]):
                best = entry
        return best

    def entries(self) -> list[Entry]:
        return [entry for codings in self.values() for entry in codings]


def policy_key_of(key: bytes) -> int:
    """What the policy knows a URL by. It remembers evicted ones, so it gets a hash and not the text.

    Forecasts and refreshes are about URLs. They count for the entry that has this key: the first one stored.
    """
    return hash(key)


class Store:
    def __init__(
        self, policy: LiveCache[int], capacity: int, max_body: int, stats: Stats, clock: Callable[[], float]
    ) -> None:
        self._clock = clock
        self.policy = policy
        self.capacity = capacity
        self.max_body = min(max_body, capacity)
        self.size = 0
        self._stats = stats
        self.urls: dict[bytes, Variants] = {}
        self._entries: dict[int, Entry] = {}

    def __len__(self) -> int:
        return len(self._entries)

    def find(self, request: Request) -> Entry | None:
        return self.urls[request.key].find(request) if request.key in self.urls else None

    def entry(self, policy_key: int) -> Entry | None:
        return self._entries.get(policy_key)

    def vary(self, key: bytes) -> Vary | None:
        """None if nothing is stored for the URL."""
        return self.urls[key].vary if key in self.urls else None

    def note_hit(self, entry: Entry) -> None:
        self.policy.hit(entry.policy_key)
        if entry.prefetched:
            entry.prefetched = False
            self._stats.prefetches_used += 1

    def put(
        self, request: Request, stored: StoredResponse, seconds: float, demands: int, unchanged: bool
    ) -> None:
        """Offer a response that took `seconds`, and for which `demands` requests have waited, if any."""
        key = request.key
        replaced = self._make_way(key, stored)
        policy_key = replaced.policy_key if replaced else policy_key_of(key)
        if not replaced and (first := self._entries.get(policy_key)):
            if first.stored.coding == UNOFFERED and first.stored.variant == stored.variant:
                self._forget(policy_key)  # forecasts should count for what browsers get
                first.policy_key, first.prefetched = _other_policy_key(key, first.stored), False
                self._admit(first, seconds, demands=1)
            else:
                policy_key = _other_policy_key(key, stored)
        self._admit(
            Entry(key, policy_key, stored, _size(request, stored), False), seconds, demands, unchanged
        )
        for _ in range(demands - 1):
            self.policy.hit(policy_key)

    def put_prefetched(
        self, request: Request, stored: StoredResponse, seconds: float, asked_for: bool, unchanged: bool
    ) -> None:
        """Fill the room that the policy set aside for the URL."""
        policy_key = policy_key_of(request.key)
        replaced = self._make_way(request.key, stored, sparing=policy_key)
        if replaced and replaced.policy_key != policy_key:
            self.policy.remove(replaced.policy_key)
        entry = Entry(request.key, policy_key, stored, _size(request, stored), not asked_for)
        self._admit(entry, seconds, unchanged=unchanged)

    def evict(self, policy_keys: list[int]) -> None:
        for policy_key in policy_keys:
            self._stats.evictions += self._forget(policy_key)

    def remove_url(self, key: bytes) -> int:
        entries = self.urls[key].entries() if key in self.urls else []
        for entry in entries:
            self._remove(entry)
        return len(entries)

    def remove_response(self, key: bytes, stored: StoredResponse) -> None:
        if (entry := self._in_place_of(key, stored)) and entry.stored is stored:
            self._remove(entry)

    def _in_place_of(self, key: bytes, stored: StoredResponse) -> Entry | None:
        codings = self.urls[key].get(stored.variant, ()) if key in self.urls else ()
        return next((entry for entry in codings if entry.stored.coding == stored.coding), None)

    def _make_way(self, key: bytes, stored: StoredResponse, sparing: int | None = None) -> Entry | None:
        """Take out and return the entry that `stored` replaces. If Vary has changed, all of the URL's go."""
        if (variants := self.urls.get(key)) is None:
            return None
        if variants.vary != stored.vary:
            for entry in variants.entries():
                self._forget(entry.policy_key)
                if entry.policy_key != sparing:
                    self.policy.remove(entry.policy_key)
        if replaced := self._in_place_of(key, stored):
            self._forget(replaced.policy_key)
        return replaced

    def _admit(self, entry: Entry, seconds: float, demands: int = 0, unchanged: bool = False) -> None:
        self._forget(entry.policy_key)
        self._entries[entry.policy_key] = entry
        variants = self.urls.setdefault(entry.key, Variants(entry.stored.vary))
        variants.setdefault(entry.stored.variant, []).append(entry)
        self.size += entry.size
        freshness, validator = entry.stored.freshness, bool(entry.stored.etag or entry.stored.last_modified)
        evicted = self.policy.insert(
            entry.policy_key,
            entry.size,
            seconds,
            freshness.expires,
            now=self._clock(),
            lifetime=freshness.lifetime,
            validator=validator,
            ahead=not demands,
            unchanged=unchanged,
        )
        self.evict(evicted)

    def _remove(self, entry: Entry) -> None:
        self._forget(entry.policy_key)
        self.policy.remove(entry.policy_key)

    def _forget(self, policy_key: int) -> bool:
        entry = self._entries.pop(policy_key, None)
        if entry is None:
            return False
        variants, variant = self.urls[entry.key], entry.stored.variant
        variants[variant].remove(entry)
        if not variants[variant]:
            del variants[variant]
        if not variants:
            del self.urls[entry.key]
        self.size -= entry.size
        self._stats.prefetches_wasted += entry.prefetched
        return True


def _other_policy_key(key: bytes, stored: StoredResponse) -> int:
    return hash((key, stored.variant, stored.coding))


def _size(request: Request, stored: StoredResponse) -> int:
    """The client chooses the URL and the varied fields, so they are paid for too."""
    selecting = sum([len(value) for _, value in request.route])
    for name in stored.vary:
        selecting += len(request.fields.get(name, b""))
    return len(stored.reply.body) + len(stored.reply.head) + len(request.key) + selecting + ENTRY_OVERHEAD
