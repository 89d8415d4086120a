"""Structs that compiled code changes in place: NumPy records with named fields."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numba
import numpy as np
from numpy.typing import NDArray

from forefetch.compiled import Record

Records: TypeAlias = NDArray[Any]

NONE = -1
_LINE = 64


def struct(**fields: type | tuple[type, int]) -> np.dtype[Any]:
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)))


def record(layout: np.dtype[Any], **values: float) -> Record:
    made = np.zeros(1, layout)[0]
    for name, value in values.items():
        made[name] = value
    return made


def aligned_zeros(length: int, layout: np.dtype[Any]) -> Records:
    """Records that start where lines of a CPU's cache do, so that one of 64 bytes takes a single read."""
    raw = np.zeros(length * layout.itemsize + _LINE, np.uint8)
    start = -raw.ctypes.data % _LINE
    return raw[start : start + length * layout.itemsize].view(layout)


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
