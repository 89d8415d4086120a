"""Decorators that compile functions with Numba, which is not imported until the first of them is used.

Compiled code must allocate nothing and return no array to Python, so it needs no reference counting.
"""

import hashlib
import os
import re
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np

F = TypeVar("F", bound=Callable[..., Any])

# One row of a structured array: in compiled code, a reference whose fields are attributes.
Record: TypeAlias = Any
# Numba compiles a callee anew for each integer type, so ids are widened with this as they are read.
as_int = cast("Callable[[Any], int]", np.int64)

_PACKAGE = Path(__file__).parent
_IMPORT = re.compile(rb"^from forefetch\.([\w.]+) import", re.MULTILINE)
_making = threading.RLock()


class _Deferred:
    """Stands in for a compiled function, in Python and in other compiled code.

    `make` is given the module `dispatchers`, and makes the function. Commands that run none start sooner.
    """

    def __init__(self, make: Callable[[Any], Any]) -> None:
        self._make, self._made = make, None

    def __call__(self, *arguments: Any) -> Any:
        return (self._made or self._function())(*arguments)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # tools that inspect a module must not set Numba off
            raise AttributeError(name)
        return getattr(self._function(), name)

    def _function(self) -> Any:
        with _making:
            self._made = self._made or self._make(import_module("forefetch.dispatchers"))
            return self._made


# In compiled code, `read_ahead(array, row)` has the CPU start loading that row. It cannot fail.
read_ahead = _Deferred(lambda dispatchers: dispatchers.Inner(dispatchers.read_ahead, forceinline=True))


def tight_kernel(function: F) -> F:
    """Compile a function that Python calls, at its first call. It is cached on disk and releases the GIL."""
    digest = _digest(function.__code__.co_filename)  # now, since an upgrade may come before the first call
    return cast("F", _Deferred(lambda dispatchers: dispatchers.Kernel(function, digest)))


def inner(**options: Any) -> Callable[[F], F]:
    """Compile a function that only compiled code calls; `options` are those of `numba.njit`."""

    def decorate(function: F) -> F:
        return cast("F", _Deferred(lambda dispatchers: dispatchers.Inner(function, **options)))

    return decorate


def tight(function: F) -> F:
    """An `inner` function that is merged into each caller, so that its arguments cost nothing."""
    return inner(forceinline=True)(function)


@contextmanager
def compiling_in_background(trigger: Callable[[], None], *kernels: Any) -> Iterator[None]:
    """While the block runs, have a second process compile those of `kernels` that are not on disk yet.

    That process calls `trigger`, a module-level function that runs them on empty input. This one waits
    when it needs one of them, and compiles it by itself if the other process fails.
    """
    missing = [kernel._cache for kernel in kernels if kernel._cache.can_be_filled()]
    process = None
    if missing and (os.cpu_count() or 1) > 1 and sys.executable:
        code = f"from {trigger.__module__} import {trigger.__name__} as trigger; trigger()"
        with suppress(OSError):
            process = subprocess.Popen(
                [sys.executable, "-P", "-c", code],  # -P: import nothing from the working directory
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
    try:
        for disk in missing:
            disk.writer = process
        yield
    finally:
        if process is not None:
            process.kill()
            process.wait()


@cache
def _digest(source: str) -> str:
    """A hash of this file, of the compiler, and of every file whose code or constants it can compile in."""
    hashes: dict[Path, bytes] = {}
    pending = [Path(source), _PACKAGE / "compiler.py", _PACKAGE / "dispatchers.py"]
    while pending:
        if (path := pending.pop()) not in hashes:
            hashes[path], imported = _scan(path)
            pending += imported
    return hashlib.sha256(b"".join(hashes.values())).hexdigest()[:16]


@cache
def _scan(path: Path) -> tuple[bytes, list[Path]]:
    """A file's hash and, if it has compiled code, the files of this package that it imports from."""
    text = path.read_bytes() if path.is_file() else b""
    names = [name.decode() for name in _IMPORT.findall(text)]
    imported = [_PACKAGE.joinpath(*name.split(".")).with_suffix(".py") for name in names]
    return hashlib.sha256(text).digest(), imported if "compiled" in names else []
