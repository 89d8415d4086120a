import os
import shutil
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pytest

from forefetch.compiled import tight, tight_kernel
from tests.support import ROOT

CALLER = """
from forefetch.callee import value
from forefetch.compiled import tight_kernel

@tight_kernel
def run(): return value()
"""
RUN = "from forefetch.caller import run; print(run(), 'loaded' if run.stats.cache_hits else 'compiled')"


class Package:
    """A copy of the compiler, with a kernel that calls a function in another file."""

    def __init__(self, folder):
        self.folder, self.cache = folder / "forefetch", folder / "cache"
        self.folder.mkdir()
        for name in ("compiled", "compiler", "dispatchers", "errors", "files"):
            shutil.copy(ROOT / f"src/forefetch/{name}.py", self.folder)
        (self.folder / "__init__.py").touch()
        (self.folder / "caller.py").write_text(CALLER)
        self.write_callee(1)

    def write_callee(self, value, decorator="tight"):
        source = f"from forefetch.compiled import {decorator}\n@{decorator}\ndef value(): return {value}"
        (self.folder / "callee.py").write_text(source)

    def run(self, code=RUN):
        env = os.environ | {"PYTHONPATH": str(self.folder.parent), "NUMBA_CACHE_DIR": str(self.cache)}
        done = subprocess.run(
            [sys.executable, "-c", code], env=env, capture_output=True, text=True, check=True
        )
        return (done.stderr + done.stdout).strip()


@pytest.fixture
def package(tmp_path):
    return Package(tmp_path)


def test_compiled_code_follows_an_edit_to_a_callee_in_another_file(package):
    assert [package.run(), package.run()] == ["1 compiled", "1 loaded"]
    package.write_callee(22)
    assert package.run() == "22 compiled"


def test_a_kernel_can_call_one_that_was_loaded_from_the_disk(package):
    package.write_callee(3, "tight_kernel")
    first = "from forefetch.callee import value; value()"
    package.run(first)
    assert package.run(f"{first}; assert value.stats.cache_hits; {RUN}") == "3 compiled"


def test_an_upgrade_under_a_running_program_leaves_no_stale_kernel(package):
    upgrade = f"open({str(package.folder / 'callee.py')!r}, 'a').write(' + 200')"
    assert package.run(f"import forefetch.caller; {upgrade}; {RUN}") == "1 compiled"
    assert package.run() == "201 compiled"


@pytest.mark.parametrize(
    "damage", [lambda data: data[:100], lambda data: data[:512] + bytes(512) + data[1024:]]
)
def test_a_damaged_kernel_is_compiled_again(package, damage):
    package.run()
    [file] = package.cache.glob("*/*.kernel")
    file.write_bytes(damage(file.read_bytes()))
    assert [package.run(), package.run()] == ["1 compiled", "1 loaded"]


def test_kernels_run_where_they_cannot_be_cached(package):
    package.cache.touch()
    warning, result = package.run().splitlines()
    assert "set NUMBA_CACHE_DIR to a writable folder" in warning
    assert result == "1 compiled"


class Table(NamedTuple):
    values: np.ndarray
    limit: float


class Pair(NamedTuple):
    whole: int
    part: float


@tight
def _scaled(table, row, factor):
    return min(table.values[row] * factor, table.limit)


@tight_kernel
def _total(table, pair):
    if pair.whole:
        bonus = max(pair)
    total, previous, row = 0.0, 0.0, 0
    while row < len(table.values):
        if row:
            total += previous
        previous = _scaled(table, row, 2) + _scaled(table, row, 3)
        row += 1
    if pair.whole:
        total += bonus
    return total


@pytest.mark.parametrize(("pair", "total"), [(Pair(0, 0.5), 14.0), (Pair(1, 2.5), 16.5)])
def test_variables_keep_their_values_across_branches_and_turns_of_a_loop(pair, total):
    assert _total(Table(np.array([1.0, 2.0, 9.0]), 5.0), pair) == total


def test_a_function_is_compiled_once_for_constants_of_one_type(package):
    (package.folder / "twice.py").write_text(
        "from forefetch.compiled import tight, tight_kernel\n"
        "@tight\ndef double(number): return 2 * number\n"
        "@tight_kernel\ndef both(): return double(2) + double(3)"
    )
    assert package.run("from forefetch.twice import *; print(both(), len(double.signatures))") == "10 1"


BACKGROUND = """
from forefetch.caller import run
from forefetch.compiled import compiling_in_background
from forefetch.triggers import {trigger} as trigger
with compiling_in_background(trigger, run):
    print(run._cache.writer is not None, run(), 'loaded' if run.stats.cache_hits else 'compiled')
"""
TRIGGERS = "from forefetch.caller import run\ndef works(): run()\ndef fails(): raise MemoryError"


@pytest.mark.skipif(os.cpu_count() == 1, reason="a second process needs a second core")
@pytest.mark.parametrize(("trigger", "first"), [("works", "True 1 loaded"), ("fails", "True 1 compiled")])
def test_a_second_process_compiles_on_the_first_run_alone_and_may_fail(package, trigger, first):
    (package.folder / "triggers.py").write_text(TRIGGERS)
    code = BACKGROUND.format(trigger=trigger)
    assert [package.run(code), package.run(code)] == [first, "False 1 loaded"]
