"""Running the `ProxyLearner` in a child process, so that no response waits for its hold on the GIL.

`multiprocessing` would run the caller's main module again, and start a third process to track resources.
"""

import logging
import os
import pickle
import signal
import subprocess
import sys
import traceback
from contextlib import suppress
from logging.handlers import BufferingHandler
from typing import TYPE_CHECKING, Any

from forefetch.errors import ForefetchError

if TYPE_CHECKING:
    from forefetch.proxy.settings import ProxySettings

NICENESS = 5  # more would let other programs on a busy machine starve it
# Batches are small, so more threads would only take memory and the server's core. Freed memory goes back.
_ENVIRONMENT = {
    "POLARS_MAX_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_THRESHOLD_": "300000",
    "NUMPY_MADVISE_HUGEPAGE": "0",
    "_RJEM_MALLOC_CONF": "narenas:1,dirty_decay_ms:0,muzzy_decay_ms:0",
}


class LearnerProcess:
    """Starts the child process and sends it calls. `call` blocks, and is for one thread at a time."""

    def __init__(self, settings: "ProxySettings") -> None:
        environment = {**os.environ, **_ENVIRONMENT, "PYTHONPATH": os.pathsep.join(map(str, sys.path))}
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
        )
        self._send(settings)

    def call(self, method: str, *arguments: Any) -> Any:
        """Call a method of the `ProxyLearner`. What it logs is logged here, and what it raises is raised."""
        assert self._child.stdout
        try:
            self._send((method, arguments))
            result, error, messages = pickle.load(self._child.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            raise ChildProcessError(f"The learning process ended with status {self._child.wait()}") from None
        for level, message in messages:
            logging.getLogger("forefetch").log(level, "%s", message)
        if error:
            raise error
        return result

    def close(self) -> None:
        with suppress(OSError), self._child:
            self._child.kill()

    def _send(self, value: object) -> None:
        assert self._child.stdin
        self._child.stdin.write(pickle.dumps(value, pickle.HIGHEST_PROTOCOL))
        self._child.stdin.flush()


def _answer_calls() -> None:
    """Run the proxy's calls until it has gone. Signals are ignored, since a stopping proxy wants a save."""
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.SIG_IGN)
    calls, answers = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints must not pass for an answer
    logging.getLogger("forefetch").addHandler(logged := BufferingHandler(sys.maxsize))
    logging.getLogger("forefetch").setLevel(logging.INFO)
    if sys.platform != "win32":
        os.nice(NICENESS)  # first, so that the libraries' threads inherit it

    from forefetch.proxy.learning.learner import ProxyLearner

    learner = ProxyLearner(pickle.load(calls))
    while True:
        method, arguments = pickle.load(calls)
        result: Any = None
        error: Exception | None = None
        try:
            result = getattr(learner, method)(*arguments)
        except ForefetchError as refusal:
            error = refusal.with_traceback(None)  # whose frames would keep a whole training in memory
        except Exception:
            error = RuntimeError(traceback.format_exc())
        messages = [(record.levelno, record.getMessage()) for record in logged.buffer]
        answers.write(pickle.dumps((result, error, messages), pickle.HIGHEST_PROTOCOL))
        answers.flush()
        logged.flush()


if __name__ == "__main__":
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        _answer_calls()
    os._exit(0)
