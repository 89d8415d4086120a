"""Case-based reasoners: a case base and a way to choose among its cases (the paper's sections 4 to 6)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from forefetch.compiled import Record, as_int, tight, tight_kernel
from forefetch.mining.cases import CaseShape, describe, problem_buffer
from forefetch.mining.contexts import ANY, ANY_KEY
from forefetch.mining.count_table import TOP_K, Counts, find
from forefetch.mining.counter import NgramCounts
from forefetch.mining.events import FALLBACK, Events, Forecast
from forefetch.mining.recent_requests import RecentRequests, advance
from forefetch.mining.stream import Traits

LONGEST, CONFIDENT, UNION = 0, 1, 2

_GUESS = np.dtype([("rank", "f8"), ("confidence", "f8"), ("weight", "f8"), ("id", "i4"), ("length", "i4")])


class Strategy(NamedTuple):
    """The thresholds that a case must pass, and the rule that ranks those that do."""

    choice: int
    shortest: int = 1
    longest: int = 99
    min_support: float = 0.0
    min_confidence: float = 0.0
    solutions: int = 1  # above 1, answer with that many pages of the one best problem description
    default_basis: int = FALLBACK  # the default case and the next most frequent URLs fill the row


DEFAULT_CASE = Strategy(LONGEST, longest=0)
POPULAR = DEFAULT_CASE._replace(default_basis=ANY)
MARKOV = Strategy(CONFIDENT, longest=1)


class _Workspace(NamedTuple):
    shape: CaseShape
    strategy: Strategy
    problems: NDArray[np.void]
    guesses: NDArray[np.void]


class Reasoner:
    """A predictor that applies cases."""

    def __init__(self, ngrams: NgramCounts, strategy: Strategy) -> None:
        self.ngrams = ngrams
        self.answers_with_several = strategy.choice == UNION or strategy.solutions > 1
        self._recent = RecentRequests.empty()
        guesses = np.zeros((ngrams.shape.problems_per_request() + 1) * TOP_K, _GUESS)
        self._work = _Workspace(ngrams.shape, strategy, problem_buffer(), guesses)

    def observe(self, events: Events, width: int) -> Forecast:
        self._recent = self._recent.with_slots(events)
        forecast = Forecast.empty(len(events.item), width)
        _reason(self.ngrams.table.counts, self._recent, self.ngrams.traits, self._work, events, forecast)
        return forecast


@tight
def _cases_of(counts: Counts, problem: Record, strategy: Strategy) -> tuple[int, int, float]:
    """The range of top followers that pass the thresholds, and the problem's own count."""
    if not strategy.shortest <= problem.length <= strategy.longest:
        return 0, 0, 0.0
    context = counts.contexts[find(counts, problem.key)]
    first = end = as_int(context.first)
    while end < first + context.length:
        count = counts.top[end].count
        if count <= 0 or count < strategy.min_support or count / context.total < strategy.min_confidence:
            break
        end += 1
    return first, end, context.total


@tight
def _propose(work: _Workspace, made: int, item: int, confidence: float, length: int) -> int:
    """Note that a case names an item; returns the new number of guesses."""
    at = 0
    while at < made and work.guesses[at].id != item:
        at += 1
    guess = work.guesses[at]
    if at == made:
        guess.id, guess.rank, guess.confidence, guess.weight, guess.length = item, -1, 0, 0, length
    guess.weight += confidence
    # Between equal confidences, the longer case wins.
    rank = confidence + length * (2.0 if work.strategy.choice == LONGEST else 1e-9)
    if rank > guess.rank:
        guess.rank, guess.confidence, guess.length = rank, confidence, length
    return max(made, at + 1)


@tight
def _apply_cases(counts: Counts, work: _Workspace, problems: int) -> int:
    strategy, made, best = work.strategy, 0, 0.0
    for index in range(problems):
        length = work.problems[index].length
        first, end, total = _cases_of(counts, work.problems[index], strategy)
        if strategy.solutions > 1 and strategy.choice != UNION and end > first:
            end = min(end, first + strategy.solutions)
            score = length * (2.0 * TOP_K if strategy.choice == LONGEST else 1e-9)
            for at in range(first, end):
                score += counts.top[at].count / total
            if score <= best:
                continue
            best, made = score, 0
        for at in range(first, end):
            made = _propose(work, made, counts.top[at].id, counts.top[at].count / total, length)
    if strategy.choice == UNION:
        for at in range(made):
            work.guesses[at].rank = work.guesses[at].weight
    return made


@tight
def _write_best(work: _Workspace, made: int, forecast: Forecast, row: int) -> int:
    written = min(made, forecast.item.shape[1])
    for column in range(written):
        best = 0
        for at in range(1, made):
            if work.guesses[at].rank > work.guesses[best].rank:
                best = at
        guess = work.guesses[best]
        forecast.item[row, column], forecast.basis[row, column] = guess.id, guess.length
        forecast.next[row, column] = forecast.ahead[row, column] = guess.confidence
        forecast.soon[row, column] = guess.weight
        guess.rank = -1
    return written


@tight
def _write_defaults(counts: Counts, strategy: Strategy, forecast: Forecast, row: int, written: int) -> None:
    everything = counts.contexts[find(counts, ANY_KEY)]
    for at in range(everything.first, everything.first + everything.length):
        follower, fresh = counts.top[at], written < forecast.item.shape[1]
        for column in range(written):
            fresh &= forecast.item[row, column] != follower.id
        if fresh:
            forecast.item[row, written], forecast.basis[row, written] = follower.id, strategy.default_basis
            forecast.next[row, written] = follower.count / everything.total
            written += 1


@tight_kernel
def _reason(
    counts: Counts,
    recent: RecentRequests,
    traits: Traits,
    work: _Workspace,
    events: Events,
    forecast: Forecast,
) -> None:
    for row in range(len(events.item)):
        advance(recent, traits, events, row)
        problems = describe(recent, traits, as_int(events.slot[row]), as_int(0), work.shape, work.problems)
        written = _write_best(work, _apply_cases(counts, work, problems), forecast, row)
        _write_defaults(counts, work.strategy, forecast, row, written)
