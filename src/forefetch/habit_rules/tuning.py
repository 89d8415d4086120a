"""Choosing the window, decay and minimum support whose frequent sets best foretell a visitor's next window.

This is the learning phase that the paper leaves as future work.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forefetch.compiled import tight, tight_kernel
from forefetch.errors import ForefetchError
from forefetch.habit_rules.settings import ROUNDING, HabitSettings
from forefetch.habit_rules.windows import Windows, changes, clock_of, windows_of
from forefetch.traffic.split import Split

WINDOWS = (60.0, 300.0, 600.0, 1800.0, 3600.0)  # the paper's three, and two for slower sites
DECAYS = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 1.0)
SUPPORTS = (0.02, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6, 0.8)
ENOUGH_WINDOWS = 30  # a window length scored on fewer could win by luck


@dataclass(frozen=True)
class Tuning:
    """The chosen settings, and how they and plain rules did on windows that had no part in the choice.

    `held_out` has a row each for the `rules` "tuned" and "plain"; `trials` has one for each setting tried
    on the training part. Both give window, decay, min_support, windows, precision, recall and f1.
    """

    settings: HabitSettings
    held_out: pl.DataFrame
    trials: pl.DataFrame


def tune_habits(
    parts: Split,
    base: HabitSettings,
    windows: Sequence[float],
    decays: Sequence[float],
    supports: Sequence[float],
) -> Tuning:
    """Choose the settings that best foretell next windows in the training part, and test them.

    Plain rules get the same window, so that both face the same task, and their own best minimum support.
    """
    trials = pl.concat(
        _trials(parts.train.requests, replace(base, window=window), sorted({*decays, 1.0}), sorted(supports))
        for window in windows
    )
    most = int(trials["windows"].to_numpy().max())
    if most == 0:
        raise ForefetchError(
            f"Cannot tune: no visitor has more than {base.min_windows} windows in the training part."
        )
    credible = trials.filter(pl.col("windows") >= min(ENOUGH_WINDOWS, most))
    tuned = _best(credible.filter(pl.col("decay").is_in(list(decays))), base)
    plain = _best(credible.filter(window=tuned.window, decay=1.0), base)
    return Tuning(tuned, _held_out(parts, tuned, plain), trials)


def _trials(
    requests: pl.DataFrame, settings: HabitSettings, decays: Sequence[float], supports: Sequence[float]
) -> pl.DataFrame:
    upcoming = NextWindows(windows_of(requests, settings.window), settings)
    scores = pl.concat(upcoming.score(decay, supports) for decay in decays)
    return scores.select(pl.lit(settings.window, pl.Float64).alias("window"), pl.all())


def _best(trials: pl.DataFrame, base: HabitSettings) -> HabitSettings:
    """The settings with the best F1. Ties go to more windows, then to a higher decay and minimum support."""
    best = trials.sort("f1", "windows", "decay", "min_support").row(-1, named=True)
    return replace(base, window=best["window"], decay=best["decay"], min_support=best["min_support"])


def _held_out(parts: Split, tuned: HabitSettings, plain: HabitSettings) -> pl.DataFrame:
    windows = windows_of(pl.concat([parts.train.requests, parts.test.requests]), tuned.window)
    # The window in which training ends is partly training, so scoring starts after it.
    last_trained = clock_of(parts.train.requests["time"].tail(1).to_numpy(), tuned.window)[0]
    upcoming = NextWindows(windows, tuned, after=last_trained)
    return pl.concat(
        upcoming.score(settings.decay, [settings.min_support]).select(
            pl.lit(name).alias("rules"), pl.lit(tuned.window).alias("window"), pl.all()
        )
        for name, settings in (("tuned", tuned), ("plain", plain))
    )


class _Timeline(NamedTuple):
    """Arrays by window."""

    step: NDArray[np.int64]
    end: NDArray[np.int64]  # one past the same visitor's last window
    scored: NDArray[np.bool_]
    total: NDArray[np.float64]  # scratch: the visitor's summed weights, when this window is the newest


class NextWindows:
    """Windows to foretell, each from its visitor's earlier ones.

    The guess is every URL in a habit or an interest. Subsets of a frequent set are frequent, so those are
    the frequent single URLs, and no larger set needs mining.
    """

    def __init__(self, windows: Windows, settings: HabitSettings, after: int | None = None) -> None:
        """Score the windows with enough before them, and only those later than clock window `after`."""
        windows = windows.select(windows.per_group() > settings.min_windows)
        earlier = np.arange(len(windows.clock)) - np.repeat(windows.first[:-1], windows.per_group())
        scored = earlier >= settings.min_windows
        if after is not None:
            scored &= windows.clock > after
        end = np.repeat(windows.first[1:], windows.per_group())
        self._timeline = _Timeline(windows.steps(settings.age_idle), end, scored, np.empty(len(end)))
        self.count = int(scored.sum())
        self._requested = int(np.diff(windows.start)[scored].sum())
        by_item = np.argsort(windows.item, kind="stable")
        self._window = windows.window_of_items()[by_item]
        self._opens_run = changes(windows.item[by_item]) | changes(end[self._window])

    def score(self, decay: float, supports: Sequence[float]) -> pl.DataFrame:
        """Precision, recall and F1 over all the windows' URLs, for each of the ascending minimum supports."""
        thresholds = np.array(supports, np.float64) * ROUNDING
        outcomes = np.zeros((2, len(thresholds)), np.int64)
        _count_guesses(self._timeline, self._window, self._opens_run, float(decay), thresholds, outcomes)
        wrong, right = outcomes
        return pl.DataFrame(
            {
                "decay": float(decay),
                "min_support": np.array(supports, np.float64),
                "windows": self.count,
                "precision": right / np.maximum(right + wrong, 1),
                "recall": right / max(self._requested, 1),
                "f1": 2 * right / np.maximum(right + wrong + self._requested, 1),
            }
        )


@tight_kernel
def _count_guesses(
    timeline: _Timeline,
    window: NDArray[np.int64],
    opens_run: NDArray[np.bool_],
    decay: float,
    thresholds: NDArray[np.float64],
    outcomes: NDArray[np.int64],
) -> None:
    """Count the wrong and the right guesses at each threshold.

    A run is the windows in which one visitor requested one URL. Between them its support only falls.
    """
    _sum_weights(timeline, decay)
    weight = 0.0
    for row in range(len(window)):
        if opens_run[row]:
            weight = 1.0  # and a URL seen once is no guess
            continue
        seen = window[row]
        weight = 1 + weight * _ageing(timeline, decay, window[row - 1], seen)
        returns = row + 1 < len(window) and not opens_run[row + 1]
        last = window[row + 1] if returns else timeline.end[seen] - 1
        for target in range(seen + 1, last + 1):
            support = weight * _ageing(timeline, decay, seen, target - 1) / timeline.total[target - 1]
            if support < thresholds[0]:
                break
            if timeline.scored[target]:
                for level in range(len(thresholds)):
                    outcomes[int(returns and target == last), level] += support >= thresholds[level]


@tight
def _sum_weights(timeline: _Timeline, decay: float) -> None:
    for window in range(len(timeline.total)):
        timeline.total[window] = 1.0
        if window and timeline.end[window - 1] > window:
            earlier = timeline.total[window - 1]
            timeline.total[window] += earlier * _ageing(timeline, decay, window - 1, window)


@tight
def _ageing(timeline: _Timeline, decay: float, since: int, until: int) -> float:
    return float(decay ** (timeline.step[until] - timeline.step[since]))
