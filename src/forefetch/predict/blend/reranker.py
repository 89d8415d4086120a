"""The reranker: a small network that corrects the rough vote's odds. Unfitted, it changes nothing."""

import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib.resources import files
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from forefetch.compiled import tight_kernel
from forefetch.predict.blend.features import (
    BASIC_GUESS_FEATURES,
    BASIC_VISIT_FEATURES,
    GUESS_FEATURES,
    VISIT_FEATURES,
    Features,
)

Floats = NDArray[np.float32]
SETTLED = 5
_FIRST, _SECOND = 32, 16  # hidden units
_SOON_WEIGHT = 0.25  # of the near future's errors against the next request's
_SHAPES = ((GUESS_FEATURES, _FIRST), (VISIT_FEATURES, _FIRST), (_FIRST, _SECOND), (3, _SECOND))
_ENDS = tuple(accumulate(map(math.prod, _SHAPES)))
_NO_OFFSETS = np.zeros((1, _SECOND), np.float32)

_controller = cache(ThreadpoolController)
_lock, _limit, _users = threading.Lock(), ExitStack(), 0


@cache
def shipped_weights() -> tuple[float, ...]:
    """A network fitted to many public logs, from which the fit to a site begins."""
    with files("forefetch.predict.blend").joinpath("weights.npy").open("rb") as file:
        return tuple(np.load(file).tolist())


class Chances(NamedTuple):
    """Request by place. `timely` is the chance that a prefetch is in time, if it comes soon."""

    next: Floats
    soon: Floats
    timely: Floats


class Targets(NamedTuple):
    """What came true, and for which requests the visit went on."""

    next: NDArray[np.bool_]
    soon: NDArray[np.bool_]
    timely: NDArray[np.bool_]
    went_on: NDArray[np.bool_]


class Reranker:
    """A network for the shortlist, and a second for wider rankings, so that a few guesses cost little.

    The second shares out, over the longlist, the chance that the first `SETTLED` guesses leave. Until it is
    fitted, the first stands in for it.
    """

    def __init__(self, weights: Sequence[float] = ()) -> None:
        self.short = Network(weights[: _ENDS[-1]])
        self.long = Network(weights[_ENDS[-1] :]) if len(weights) > _ENDS[-1] else self.short

    def is_fitted(self) -> bool:
        return bool(self.short.matrices[-1].any())

    def stored(self) -> tuple[float, ...]:
        """The weights that a model keeps: those of the first network."""
        return tuple(self.short.weights.tolist())

    def widened(self, shortlist: Features, longlist: Features) -> tuple[NDArray[np.int32], Chances]:
        """The settled guesses and the rest of the longlist, with their chances."""
        items, settled = self.settle(shortlist, longlist)
        others = self.long.chances(longlist)
        others.next[:] *= np.maximum(1 - settled.next.sum(axis=1, keepdims=True), 0)
        return np.hstack([items, longlist.item]), Chances(*map(np.hstack, zip(settled, others, strict=True)))

    def settle(self, shortlist: Features, longlist: Features) -> tuple[NDArray[np.int32], Chances]:
        """Give the best of the shortlist with their chances, and strike them from the longlist."""
        chances = self.short.chances(shortlist)
        best = np.arange(len(shortlist.item))[:, None], np.argsort(-chances.next, kind="stable")[:, :SETTLED]
        items = shortlist.item[best]
        for column in items.T:
            struck = longlist.item == column[:, None]
            longlist.item[struck], longlist.prior[struck] = -1, 0
        return items, Chances(*(chance[best] for chance in chances))


class Network:
    """Two hidden layers that turn a guess's features, and its visit's, into its `Chances`."""

    def __init__(self, weights: Sequence[float] | Floats = ()) -> None:
        if not len(weights):
            random = np.random.default_rng(0)
            weights = np.concatenate(
                [random.normal(0, shape[0] ** -0.5, shape).ravel() for shape in _SHAPES]
            ).astype(np.float32)
            guess, visit, _, out = _matrices(weights)
            # Neighbours and trends start with no say, since on some sites they are only noise.
            guess[BASIC_GUESS_FEATURES:] = visit[BASIC_VISIT_FEATURES:] = out[:] = 0
        self.weights = np.array(weights, np.float32)
        self.matrices = self._guess, self._visit, self._hidden, self._out = _matrices(self.weights)

    def chances(self, features: Features) -> Chances:
        return self._forward(features)[0]

    def _forward(self, features: Features) -> tuple[Chances, Floats, Floats]:
        rows, places = features.item.shape
        first = features.guess.reshape(-1, GUESS_FEATURES) @ self._guess
        _add_and_rectify(first.reshape(rows, places, _FIRST), features.visit @ self._visit)
        second = self._hidden.T @ first.T
        _add_and_rectify(second.reshape(1, -1, _SECOND), _NO_OFFSETS)
        logits = self._out @ second
        next_, soon, timely = np.exp(np.clip(logits, -30, 30, out=logits)).reshape(3, rows, places)
        next_ *= features.prior
        soon *= features.prior
        # The 1 stands for every URL that has no place here.
        next_ /= (1 + next_ @ np.ones(places, np.float32))[:, None]
        return Chances(next_, soon / (1 + soon), timely / (1 + timely)), first, second

    def gradients(self, features: Features, targets: Targets) -> list[Floats]:
        """Of the mean cross-entropy over the requests."""
        chances, first, second = self._forward(features)
        rows, places = features.item.shape
        errors = np.stack(
            [
                (chances.next - targets.next) * targets.went_on[:, None],
                (chances.soon - targets.soon) * _SOON_WEIGHT,
                (chances.timely - targets.timely) * targets.soon * _SOON_WEIGHT,
            ]
        ).reshape(3, -1)
        gradient = np.empty_like(self.weights)
        guess, visit, hidden, out = _matrices(gradient)
        np.matmul(errors, second.T, out=out)
        to_second = self._out.T @ errors
        _where_active(to_second.ravel(), second.ravel())
        np.matmul(first.T, to_second.T, out=hidden)
        to_first = to_second.T @ self._hidden.T
        _where_active(to_first.ravel(), first.ravel())
        np.matmul(features.guess.reshape(-1, GUESS_FEATURES).T, to_first, out=guess)
        np.matmul(
            features.visit.T, np.ones(places, np.float32) @ to_first.reshape(rows, places, -1), out=visit
        )
        return _matrices(gradient / np.float32(rows))


def _matrices(flat: Floats) -> list[Floats]:
    return [
        flat[end - math.prod(shape) : end].reshape(shape) for end, shape in zip(_ENDS, _SHAPES, strict=True)
    ]


# NumPy takes longer over these two steps than BLAS does over the products between them.


@tight_kernel
def _add_and_rectify(units: Floats, by_request: Floats) -> None:
    for row in range(units.shape[0]):
        for place in range(units.shape[1]):
            for unit in range(units.shape[2]):
                value = units[row, place, unit] + by_request[row, unit]
                units[row, place, unit] = value if value > 0 else np.float32(0)


@tight_kernel
def _where_active(gradient: Floats, units: Floats) -> None:
    for unit in range(len(units)):
        gradient[unit] *= np.float32(units[unit] > 0)


@contextmanager
def one_thread() -> Iterator[None]:
    """Hold BLAS to one thread: on matrices this small, its pool makes `blend` twice as slow.

    The setting is the process's, so the first thread to enter makes it and the last to leave undoes it.
    """
    global _users
    with _lock:
        _users += 1
        if _users == 1:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if _users == 0:
                _limit.close()
