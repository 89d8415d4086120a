"""One cache under one policy: the object that both the replay and the proxy drive."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numba
import numpy as np

from forefetch.arrays import grown
from forefetch.cache.core.engine import Requests
from forefetch.cache.core.predictions import ActivePredictions, Batch, Predictions
from forefetch.cache.core.state import BY_ENTRY, Cache, new_cache
from forefetch.cache.policies.registry import Policy
from forefetch.cache.settings import MAX_CAPACITY, PolicySettings
from forefetch.errors import UsageError

GUESSES = 16


def guesses_wanted(settings: PolicySettings) -> int:
    return max(GUESSES, settings.top)


class Runner:
    """Holds a cache's state, and calls its policy's kernel."""

    def __init__(self, policy: Policy, capacity: int, settings: PolicySettings, entries: int) -> None:
        if not 1 <= capacity <= MAX_CAPACITY:
            raise UsageError(f"A cache size must be from 1 byte to 2**60 bytes, not {capacity}.")
        capacity = capacity if policy.bounded else MAX_CAPACITY
        self._hold(new_cache(capacity, replace(settings, **policy.fixed), entries, policy.external))
        self._predictive = policy.predictor is not None
        self._active = ActivePredictions.empty(guesses_wanted(settings))
        self._no_predictions = Predictions.none()
        self._run = specialized(policy.run, self.cache, self._batch(Requests.none(), None, True))

    def serve(
        self, requests: Requests, predictions: Predictions | None = None, run_timers: bool = True
    ) -> None:
        """Serve the requests, whose entries must exist, and fill in their outcomes."""
        self._run(self.argument, self._batch(requests, predictions, run_timers))

    def make_room(self, entries: int, decisions: int = 0) -> None:
        """Grow to this many entries, with a journal for two decisions on each, and for `decisions` more."""
        cache = self.cache
        if entries > len(cache.entries) or 2 * len(cache.entries) + decisions > len(cache.journal):
            arrays = {name: grown(getattr(cache, name), entries) for name in BY_ENTRY}
            journal = grown(cache.journal, 2 * len(arrays["entries"]) + decisions)
            self._hold(cache._replace(journal=journal, **arrays))

    def _hold(self, cache: Cache) -> None:
        self.cache = cache
        self.argument = Cache(*map(as_bytes, cache))
        """The same cache, to pass to specialized kernels."""

    def _batch(
        self, requests: Requests, predictions: Predictions | None, run_timers: bool
    ) -> Requests | Batch:
        if not self._predictive:
            return requests
        if predictions is not None:
            self._active = self._active.with_room(predictions)
        return Batch(requests, predictions or self._no_predictions, self._active, run_timers)


def specialized(kernel: Any, *arguments: Any) -> Callable[..., Any]:
    """The kernel's machine code for arguments of exactly these types, which it does not check.

    Numba takes far longer to work out the type of a record than a short call takes to run.
    """
    return kernel.compile(tuple(map(numba.typeof, arguments)))  # type: ignore[no-any-return]


def as_bytes(value: Any) -> Any:
    """A record as an array of its bytes, which is quicker to pass to a specialized kernel.

    Numba needs only the record's address, but NumPy would describe every field to it on each call.
    """
    return value if isinstance(value, np.ndarray) else value.base.view(np.uint8)
