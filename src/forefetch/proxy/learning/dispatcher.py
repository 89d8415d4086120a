"""Handing forecasts to the policy, and carrying out its plan. This runs on the event loop."""

import asyncio
import re
from collections.abc import AsyncIterator
from typing import NamedTuple

from forefetch.cache.live_plans import PrefetchPlan
from forefetch.live.results import JudgedForecast, Link
from forefetch.mining.events import Forecast
from forefetch.proxy.learning.prefetching import Prefetcher
from forefetch.proxy.negotiation import Variant
from forefetch.proxy.store import USUAL_OVERHEAD, Store, policy_key_of

STEP = 48  # links or events between two turns of serving

_TARGET = re.compile(rb"/[!-~\x80-\xff]*")  # a log, and so a model, can hold what would break a request line


class _Allowed(NamedTuple):
    item: int
    target: bytes
    variant: Variant
    served: bool


class PrefetchDispatcher:
    def __init__(self, store: Store, prefetcher: Prefetcher) -> None:
        self._store = store
        self._prefetcher = prefetcher
        self._policy_keys: dict[int, int] = {}  # by item
        self._allowed: dict[int, _Allowed] = {}  # by policy key: all that the policy may ask for

    async def follow(self, judged: JudgedForecast, variants: list[Variant]) -> None:
        """`variants` has one entry for each request of the batch."""
        if judged.renumbered:
            self.forget()
        if not judged.forecast.item.size:
            return
        now = float(judged.events.time[-1])
        async for some in _steps(len(judged.links)):
            for link in judged.links[some]:
                self._link(link, variants[link.row], now)
        async for some in _steps(len(judged.rows)):
            forecast = Forecast._make(column[some] for column in judged.forecast)
            plan = self._store.policy.advise(judged.events.rows(some), forecast)
            self._carry_out(
                plan, forecast, [variants[row] for row in judged.rows[some]] if plan.prefetch else []
            )

    def tick(self, now: float) -> None:
        """Send the refreshes that are due, and whatever has waited for the origin to have time."""
        self._carry_out(self._store.policy.tick(now), Forecast.empty(0, 1), [])

    def take_failures(self) -> list[int]:
        """The items whose prefetches have been of no use since the last call."""
        failed, self._prefetcher.failed = self._prefetcher.failed, []
        return [self._allowed[key].item for key in failed if key in self._allowed]

    def origin_seconds(self) -> float:
        return self._store.policy.origin_seconds

    def forget(self) -> None:
        """Unlink all items, as when another model takes over and numbers them anew."""
        self._store.policy.unlink_all()
        self._policy_keys, self._allowed = {}, {}

    def _carry_out(self, plan: PrefetchPlan[int], forecast: Forecast, variants: list[Variant]) -> None:
        """`variants` has one entry for each row of the forecast."""
        store = self._store
        store.evict(plan.evicted)
        for policy_key in plan.prefetch:
            if policy_key not in self._allowed:
                store.policy.cancel(policy_key)
                continue
            item, target, linked, served = self._allowed[policy_key]
            prompts = (forecast.item == item).any(axis=1).nonzero()[0]
            latest = variants[prompts[-1]] if len(prompts) else linked
            self._prefetcher.add(target, latest if latest.host == linked.host else linked, served)
        for policy_key in plan.refresh:
            if policy_key in self._allowed and (entry := store.entry(policy_key)):
                self._prefetcher.add_refresh(entry)
            else:
                store.policy.cancel(policy_key)
        self._prefetcher.send_some()

    def _link(self, link: Link, variant: Variant, now: float) -> None:
        target = link.target.encode()
        key = variant.host + target
        policy_key, earlier = policy_key_of(key), self._policy_keys.get(link.item)
        fetchable = link.size <= self._store.max_body and _TARGET.fullmatch(target) is not None
        safe = link.safe and fetchable and not self._prefetcher.is_futile(key, now)
        if (policy_key, safe) != (earlier, earlier in self._allowed):
            self._allowed.pop(earlier or 0, None)
            self._store.policy.link(link.item, policy_key, link.size + USUAL_OVERHEAD, safe)
            self._policy_keys[link.item] = policy_key
        if safe:
            self._allowed[policy_key] = _Allowed(link.item, target, variant, link.served)


async def _steps(count: int) -> AsyncIterator[slice]:
    """Cut long work into pieces, and let the event loop serve between them."""
    for start in range(0, count, STEP):
        if start:
            await asyncio.sleep(0)
        yield slice(start, start + STEP)
