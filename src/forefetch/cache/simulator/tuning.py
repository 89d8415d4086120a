"""Tunes the two baselines for expiry, by replaying the end of the training part."""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace

from forefetch.cache.core.runner import Runner
from forefetch.cache.policies.registry import SIMULATED
from forefetch.cache.settings import Origin, PolicySettings
from forefetch.cache.simulator.replay import Replay, Score
from forefetch.cache.simulator.trace import Trace

MOST_REQUESTS = 100_000
MEMORIES = (2.0, 8.0, 32.0)  # in lifetimes
LOWEST_RATE, HIGHEST_RATE, HALVINGS = 1 / 16, 16.0, 7
WINDOWS = tuple(2.0**power for power in range(-2, 13))  # in lifetimes
ENOUGH_GAIN = 0.9  # of what the longest window gains


Parameters = tuple[float, float]
Trial = Callable[[str, Parameters], Score]


def tune(
    policy: str, capacity: int, settings: PolicySettings, trace: Trace, origin: Origin
) -> tuple[Parameters, str]:
    """The parameters of a policy that has any to tune, and what they mean in words."""
    rows = slice(max(0, trace.warm_up - MOST_REQUESTS), trace.warm_up)
    columns = {name: getattr(trace, name)[rows] for name in ("entry", "time", "seconds")}
    sample = replace(trace, warm_up=(rows.stop - rows.start) // 4, **columns)

    def trial(name: str, parameters: Parameters) -> Score:
        runner = Runner(SIMULATED[name], capacity, settings, len(sample.sizes))
        runner.cache.rules["tuned"] = parameters
        replay = Replay(runner, sample, origin)
        replay.warm()
        return replay.finish()

    if policy == "refresh-ahead":  # the fewest misses within the extra requests that `forefetch` is allowed
        allowed = (1 + settings.extra_shares()[0]) * trial("gdsf", (0.0, 0.0)).origin_requests
        _, memory, rate = min(_lowest_rate(trial, memory, allowed) for memory in MEMORIES)
        return (memory, rate), f"refreshes at {rate:.2g} requests a lifetime, over {memory:g} lifetimes"
    if policy != "stale-while-revalidate":
        return (0.0, 0.0), ""
    if (seconds := origin.stale_window_seconds) is not None:
        return (0.0, seconds), f"stale for up to {seconds:g} s"
    window = _shortest_window(trial)
    return (window, 0.0), f"stale for up to {window:g} lifetimes"


def _lowest_rate(trial: Trial, memory: float, allowed: float) -> tuple[float, float, float]:
    """The misses, memory and rate of the most eager `refresh-ahead` that stays within `allowed` requests."""
    low, high, best = LOWEST_RATE, HIGHEST_RATE, (math.inf, memory, math.inf)
    for _ in range(HALVINGS):
        rate = math.sqrt(low * high)
        score = trial("refresh-ahead", (memory, rate))
        if score.origin_requests <= allowed:
            high, best = rate, min(best, (score.misses, memory, rate))
        else:
            low = rate
    return best


def _shortest_window(trial: Trial) -> float:
    """The shortest window for stale answers that gains nearly all that any window can."""
    plain = trial("gdsf", (0.0, 0.0)).misses

    def gain(window: float) -> int:
        return plain - trial("stale-while-revalidate", (window, 0.0)).misses

    return WINDOWS[bisect_left(WINDOWS, ENOUGH_GAIN * gain(WINDOWS[-1]), hi=len(WINDOWS) - 1, key=gain)]
