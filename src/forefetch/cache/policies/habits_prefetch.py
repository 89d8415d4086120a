"""When a visitor returns, fetch their own frequent URLs ahead into the cache.

A. Srivastava, A. Bhosale and S. Sural, "Speeding Up Web Access Using Weighted Association Rules", 2005.
The paper names no eviction policy; this is predictive GDSF, with a URL's support as its W.
"""

from forefetch.cache.core.engine import start_prefetch
from forefetch.cache.core.predictions import Batch, Predictions, Trigger, can_prefetch, serve_with_predictions
from forefetch.cache.core.state import Cache
from forefetch.cache.policies.greedy_dual import evict
from forefetch.cache.policies.predictive_gdsf import WHOLE_VISIT, admit, enter, revalue, touch
from forefetch.compiled import as_int, tight, tight_kernel
from forefetch.mining.events import SAME_VISIT


@tight
def prefetch(cache: Cache, predictions: Predictions, trigger: Trigger) -> None:
    row, now = trigger.row, trigger.now
    if predictions.start[row] == SAME_VISIT:
        return
    for rank in range(predictions.guesses.shape[1]):
        guess = predictions.guesses[row, rank]
        entry = as_int(guess.entry)
        if not can_prefetch(cache, guess, now):
            continue
        held = cache.entries[entry]
        if not held.stored:
            enter(cache, entry, 0.0)
        if held.stored:
            start_prefetch(cache, entry, now)


@tight_kernel
def run(cache: Cache, batch: Batch) -> None:
    serve_with_predictions(cache, batch, WHOLE_VISIT, touch, admit, evict, revalue, prefetch)
