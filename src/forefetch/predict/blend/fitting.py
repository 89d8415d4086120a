"""Fitting the reranker on requests that are described before they are counted, as they would be live."""

from collections.abc import Sequence
from itertools import cycle, pairwise

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forefetch.compiled import tight_kernel
from forefetch.mining.cases import SOON, arrivals
from forefetch.mining.counter import NgramCounts
from forefetch.mining.events import NEW_VISIT, SAME_VISIT, Events
from forefetch.mining.stream import events_of
from forefetch.mining.trends import Trends
from forefetch.predict.blend.features import LONGLIST, SHORTLIST, Features
from forefetch.predict.blend.reader import CHUNK, FeatureReader
from forefetch.predict.blend.reranker import Network, Reranker, Targets, one_thread

SAMPLE_REQUESTS = 40_000  # to adapt a fitted network to a site
_REQUESTS_FROM_SCRATCH = 80_000
_PER_VISIT = 2000  # requests in the sample, so that one visit cannot fill it
_PERIODS, _WIDE_PERIODS = 8, 4  # in the last ones, the longlists may be described too
_LONG_TAIL = 0.25  # they are, if the shortlist misses this share of the requests
# In a period without learning, the trends are read this many seconds late, by turns.
_DELAYS = (0, 3600, 0, 4 * 3600, 0, 16 * 3600, 0, 7 * 86400)
_PER_UNIT = np.float32(127)  # no feature exceeds 2
_WARM_UP = 15
_FETCH_SECONDS = 0.11  # the least time in which a prefetch can arrive
_STEPS = {SHORTLIST: (500, 192), LONGLIST: (350, 128)}  # the most steps, and requests in each
_EPOCHS, _RATE, _LONG_RATE, _DECAY = 6, 0.03, 0.01, 0.08
_ADAPTING = (0.03, 4, 300)  # the learning rate, the passes over the sample, and the most steps

_MOMENTUM, _MEMORY = 0.9, 0.97
_STEPS_PER_BASIS = 20


class Examples:
    """Features noted as requests come, to fit on once it is known what followed. It holds up to `room`."""

    def __init__(self, ngrams: NgramCounts, trends: Trends, room: int) -> None:
        self.reader = FeatureReader(ngrams, trends)
        self._shortlists, self._longlists = (
            Features.empty(room, places, np.uint8) for places in (SHORTLIST, LONGLIST)
        )
        self.clear()

    def clear(self) -> None:
        """Drop the examples. The reader goes on following its visitors."""
        self._events: list[Events] = []
        self._noted = self._wide = 0

    def note(self, events: Events, wide: bool = False, delays: Sequence[float] = (0,)) -> None:
        """Describe the next events, which are not counted yet. Once `wide`, it must stay so."""
        self._events.append(events)
        for first, delay in zip(range(0, len(events.item), CHUNK), cycle(delays)):
            shortlist, longlist = self.reader.read(events.rows(slice(first, first + CHUNK)), wide, delay)
            self._noted = _pack(shortlist, self._shortlists, self._noted)
            self._wide = _pack(longlist, self._longlists, self._wide)

    def missed(self, latest: int) -> float:
        """The share of next requests that the latest shortlists did not hold."""
        if not (latest and self._noted):
            return 0.0
        targets = self._targets(self._shortlists.item[max(self._noted - latest, 0) : self._noted])
        return 1 - int(targets.next.sum()) / max(int(targets.went_on.sum()), 1)

    def shortlists(self) -> tuple[Features, Targets]:
        """The shortlist after each noted event, and which of its guesses came true."""
        shortlists = self._shortlists.rows(slice(self._noted))
        return shortlists, self._targets(shortlists.item)

    def fit(self, reranker: Reranker, rate: float = 1.0, epochs: int = _EPOCHS) -> None:
        """Improve the reranker; `rate` is a share of the learning rate of a fit from scratch."""
        if not self._noted:
            return
        shortlists, targets = self.shortlists()
        with one_thread():
            descend(reranker.short, shortlists, targets, rate * _RATE, epochs)
            if self._wide:
                self._fit_long(reranker, shortlists.rows(slice(-self._wide, None)))

    def _fit_long(self, reranker: Reranker, shortlists: Features) -> None:
        longlists, settled = self._longlists.rows(slice(self._wide)), []
        for first in range(0, self._wide, CHUNK):
            rows = slice(first, first + CHUNK)
            part = shortlists.rows(rows)
            items, _ = reranker.settle(part._replace(guess=part.guess / _PER_UNIT), longlists.rows(rows))
            settled.append(items)
        targets, answered = self._targets(longlists.item), self._targets(np.vstack(settled)).next.any(axis=1)
        reranker.long = Network(reranker.short.weights)
        descend(reranker.long, longlists, targets._replace(went_on=targets.went_on & ~answered), _LONG_RATE)

    def _targets(self, guesses: NDArray[np.int32]) -> Targets:
        """What came of the guesses after the latest events."""
        events = Events(*map(np.concatenate, zip(*self._events, strict=True)))
        events = events.rows(slice(-len(guesses), None))
        order = np.argsort(events.slot, kind="stable")  # one visitor after another
        events, rows = events.rows(order), np.argsort(order)
        events.start[1:][events.slot[1:] != events.slot[:-1]] = NEW_VISIT
        steps = arrivals(events, rows, guesses, SOON)
        went_on = np.append(events.start[1:] == SAME_VISIT, False)
        following = np.where(went_on, np.roll(events.item, -1), -2)
        came = np.nonzero(steps)
        timely = np.zeros(steps.shape, np.bool_)
        timely[came] = events.time[rows[came[0]] + steps[came]] >= events.time[rows[came[0]]] + _FETCH_SECONDS
        return Targets(guesses == following[rows, None], steps > 0, timely, went_on[rows])


def examples_of(
    ngrams: NgramCounts,
    requests: pl.DataFrame,
    most: int = _REQUESTS_FROM_SCRATCH,
    trends: Trends | None = None,
    *,
    learning: bool = False,
    wide: bool = False,
) -> Examples:
    """Examples to fit on: about `most` of the latest requests that `ngrams` has counted, given in time order.

    Their visits are taken out of the counts, or these would give the answers away, and then replayed. So
    `ngrams` is of no further use. In every other period the counts stand still, as a saved model's do, unless
    the reranker is only for counts that go on `learning`. With `wide`, longlists are described too.
    `trends` are counted afresh; those given may only know when URLs were first seen.
    """
    visitor, sampled = requests["visitor"].to_numpy(), _latest_visits(requests["visit"].to_numpy(), most)
    returning = np.isin(visitor, visitor[sampled], kind="table")
    before = (np.arange(len(sampled)) < sampled.argmax()) if len(sampled) else sampled
    trends = trends or Trends()
    trends.learn(events_of(requests.filter(before)), ngrams.traits)
    events = events_of(requests.filter((returning & before) | sampled))
    size = int(sampled.sum())
    first = len(events.item) - size
    earlier, events = events.rows(slice(first)), events.rows(slice(first, None))
    examples = Examples(ngrams, trends, size)
    examples.reader.follow(earlier)
    recent, long_tail = ngrams.learn(events, -1.0), False
    for period, (start, end) in enumerate(pairwise(np.linspace(0, size, _PERIODS + 1, dtype=int))):
        if wide and period == _PERIODS - _WIDE_PERIODS and start:
            long_tail = examples.missed(start // period) > _LONG_TAIL
        frozen = period % 2 and not learning
        step, delays = (max(end - start, 1), _DELAYS) if frozen else (min(CHUNK, size // 40 + 1), (0,))
        for first in range(start, end, step):
            batch = events.rows(slice(first, min(first + step, end)))
            examples.note(batch, long_tail, delays)
            if first + step < size:
                recent = ngrams.learn(batch, 1.0, recent)
                trends.learn(batch, ngrams.traits)
    return examples


def adapted(
    weights: Sequence[float],
    ngrams: NgramCounts,
    requests: pl.DataFrame,
    trends: Trends | None = None,
    rate: float = 1.0,
) -> Reranker:
    """The network of these weights, fitted further on a bounded sample; see `examples_of` for the rest.

    `rate` is a share of the usual learning rate.
    """
    reranker = Reranker(Reranker(weights).stored())
    if requests.height:
        shortlists = examples_of(ngrams, requests, SAMPLE_REQUESTS, trends).shortlists()
        with one_thread():
            descend(reranker.short, *shortlists, rate * _ADAPTING[0], *_ADAPTING[1:])
    return reranker


def _latest_visits(visit: NDArray[np.int32], most: int) -> NDArray[np.bool_]:
    """Mark about `most` requests: those of the visits that began last."""
    in_order = pl.Series(visit).unique(maintain_order=True).to_numpy()[::-1]
    given = np.minimum(np.bincount(visit), _PER_VISIT)[in_order]
    chosen = np.zeros(int(visit.max(initial=0)) + 1, np.bool_)
    chosen[in_order[np.cumsum(given) - given < most]] = True
    sampled = chosen[visit]
    places = pl.DataFrame({"visit": visit[sampled]}).select(pl.int_range(pl.len()).over("visit"))
    sampled[sampled] = places.to_series().to_numpy() < _PER_VISIT
    return sampled


def _pack(features: Features, packed: Features, first: int) -> int:
    """Keep each guess's features in a byte: a quarter of the memory, and of the time to draw a batch."""
    rows = packed.rows(slice(first, first + len(features.item)))
    rows.item[:], rows.prior[:], rows.visit[:] = features.item, features.prior, features.visit
    _to_bytes(features.guess.ravel(), rows.guess.ravel())
    return first + len(features.item)


@tight_kernel
def _to_bytes(values: NDArray[np.float32], packed: NDArray[np.uint8]) -> None:
    for index in range(len(values)):
        packed[index] = np.int32(values[index] * _PER_UNIT + np.float32(0.5))


@tight_kernel
def _draw(packed: NDArray[np.uint8], rows: NDArray[np.int64], values: NDArray[np.float32]) -> None:
    for at in range(len(rows)):
        source, target = packed[rows[at]], values[at]
        for index in range(len(target)):
            target[index] = np.float32(source[index]) * np.float32(1 / _PER_UNIT)


def descend(
    network: Network,
    features: Features,
    targets: Targets,
    rate: float,
    epochs: int = _EPOCHS,
    most_steps: int | None = None,
) -> None:
    """Improve the network's weights by gradient descent on random batches of the examples."""
    size, places = features.item.shape
    usual_steps, largest = _STEPS[places]
    batch = min(max(size // 40, 32), largest)
    steps = min(most_steps or usual_steps, -(-size * epochs // batch))
    random = np.random.default_rng(0)
    order = np.concatenate([random.permutation(size) for _ in range(-(-steps * batch // size))])
    optimisers = [_Soap(matrix) for matrix in network.matrices]
    guess = np.empty((batch, *features.guess.shape[1:]), np.float32)
    for step in range(steps):
        rows = order[step * batch : (step + 1) * batch]
        truth = Targets(*(column[rows] for column in targets))
        _draw(features.guess.reshape(size, -1), rows, guess.reshape(batch, -1))
        drawn = Features(features.item[rows], features.prior[rows], guess, features.visit[rows])
        learning_rate = rate * min((step + 1) / _WARM_UP, 1 - step / steps)
        for optimiser, gradient in zip(optimisers, network.gradients(drawn, truth), strict=True):
            optimiser.step(gradient, learning_rate, _DECAY)


class _Soap:
    """Adam in the eigenbasis of a matrix's gradients, known as SOAP.

    The features are strongly correlated, and plain Adam needs several times the steps for the same fit.
    """

    def __init__(self, weights: NDArray[np.float32]) -> None:
        self._weights, self._steps = weights, 0
        self._mean, self._square = np.zeros_like(weights), np.zeros_like(weights)
        self._spreads = [np.zeros((size, size), np.float32) for size in weights.shape]
        self._bases = [np.eye(size, dtype=np.float32) for size in weights.shape]

    def step(self, gradient: NDArray[np.float32], learning_rate: float, decay: float) -> None:
        self._steps += 1
        for spread, latest in zip(self._spreads, (gradient @ gradient.T, gradient.T @ gradient), strict=True):
            spread += (1 - _MEMORY) * (latest - spread)
        if self._steps % _STEPS_PER_BASIS == 5:
            self._turn()
        left, right = self._bases
        self._mean += (1 - _MOMENTUM) * (gradient - self._mean)
        self._square += (1 - _MEMORY) * ((left.T @ gradient @ right) ** 2 - self._square)
        scale = np.sqrt(self._square / (1 - _MEMORY**self._steps)) + 1e-7
        direction = left @ (left.T @ self._mean @ right / scale) @ right.T / (1 - _MOMENTUM**self._steps)
        self._weights -= learning_rate * (direction + decay * self._weights)

    def _turn(self) -> None:
        bases = [np.linalg.eigh(spread)[1] for spread in self._spreads]
        left, right = (new.T @ old for new, old in zip(bases, self._bases, strict=True))
        self._square, self._bases = left**2 @ self._square @ (right**2).T, bases
