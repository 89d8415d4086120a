"""Numba's function objects for our kernels, with a disk cache that follows edits to any of their callees."""

import hashlib
import logging
import os
import pickle
import subprocess
import sys
import time
import zlib
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numba
import numpy as np
import numpy.ma  # Numba would load it lazily, which fails if two threads do so at once
from llvmlite import ir
from numba.core import caching, cgutils, serialize
from numba.core.compiler import CompileResult
from numba.core.registry import CPUDispatcher
from numba.core.types.misc import unliteral
from numba.extending import intrinsic

from forefetch.compiler import InnerCompiler, KernelCompiler
from forefetch.errors import ForefetchError
from forefetch.files import cache_folder, replacing

_LONGEST_WAIT = 60.0  # seconds, for a kernel that another process is compiling
_OPTIONS = {"nopython": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch(typing_context: Any, array: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [address, *map(cgutils.int32_t, (0, 3, 1))])  # to read, keep close, as data

    return numba.void(array, numba.int64), generate


def read_ahead(array: Any, row: int) -> None:
    _prefetch(array, row)


class Inner(CPUDispatcher):  # type: ignore[misc]
    def __init__(self, function: Any, **options: Any) -> None:
        options = _OPTIONS | {"no_cpython_wrapper": True} | options
        super().__init__(function, targetoptions=options, pipeline_class=InnerCompiler)

    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        """Compile once for a type of argument, and not again for each constant of that type."""
        return super().get_call_template(tuple(map(unliteral, arguments)), keywords)


class Kernel(CPUDispatcher):  # type: ignore[misc]
    def __init__(self, function: Any, source_digest: str) -> None:
        super().__init__(function, targetoptions=_OPTIONS | {"nogil": True}, pipeline_class=KernelCompiler)
        self._cache = _DiskCache(cache_folder() / source_digest, function.__qualname__)

    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        """Compiled code that calls a kernel gets it as an inner function."""
        return self._as_inner.get_call_template(arguments, keywords)

    def get_overload(self, signature: Any) -> Any:
        return self._as_inner.get_overload(signature)

    @cached_property
    def _as_inner(self) -> Inner:
        return Inner(self.py_func)


class _DiskCache(caching.NullCache):  # type: ignore[misc]
    """Keeps a kernel's machine code, in one file for each set of argument types.

    Numba's own cache misses edits to callees in other files, and sets up the whole compiler before it loads.
    """

    def __init__(self, folder: Path, name: str) -> None:
        self._folder, self._name = folder, name
        self.writer: subprocess.Popen[bytes] | None = None
        """Another process that is compiling this kernel."""

    def can_be_filled(self) -> bool:
        """Whether nothing is saved for this kernel yet, and its folder is writable."""
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            return not any(self._folder.glob(f"{self._name}-*.kernel")) and os.access(self._folder, os.W_OK)
        except OSError:
            return False

    def load_overload(self, signature: Any, context: Any) -> Any:
        path, deadline = self._path(signature, context), time.monotonic() + _LONGEST_WAIT
        while (
            self.writer and self.writer.poll() is None and not path.exists() and time.monotonic() < deadline
        ):
            time.sleep(0.02)
        try:
            saved = pickle.loads(zlib.decompress(path.read_bytes()))
        except (OSError, zlib.error):
            _log_once(logging.INFO, "Compiling for this machine; later runs skip this step.")
            return None
        return CompileResult._rebuild(context, *saved)

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # addresses that hold only in this process
            return
        try:
            with replacing(self._path(signature, result.target_context)) as scratch:
                # For zlib's checksum, since damaged machine code would crash the process.
                scratch.write_bytes(zlib.compress(serialize.dumps(result._reduce()), level=0))
        except (OSError, ForefetchError):
            _log_once(
                logging.WARNING,
                f"Cannot keep compiled code in {cache_folder()}, so every run compiles; "
                "set NUMBA_CACHE_DIR to a writable folder.",
            )

    def _path(self, signature: Any, context: Any) -> Path:
        machine = context.codegen().magic_tuple(), sys.version, np.__version__, numba.__version__
        key = hashlib.sha256(repr((signature, machine, numba.config.BOUNDSCHECK)).encode()).hexdigest()
        return self._folder / f"{self._name}-{key[:16]}.kernel"


@cache
def _log_once(level: int, message: str) -> None:
    logging.getLogger("forefetch").log(level, message)
