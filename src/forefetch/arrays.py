"""NumPy arrays that grow as ids are handed out."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def grown(array: NDArray[Any], length: int, fill: int = 0) -> NDArray[Any]:
    """`array` if it has `length` rows; else a copy with at least that many, at least doubled."""
    if len(array) >= length:
        return array
    larger = np.zeros((max(length, 2 * len(array)), *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    if fill:
        larger[len(array) :] = fill
    return larger
