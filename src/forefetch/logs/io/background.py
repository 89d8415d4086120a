"""Running one stage of a stream in its own thread."""

import queue
import threading
from collections.abc import Generator
from contextlib import closing, suppress
from typing import TypeVar

Item = TypeVar("Item")


def ahead(items: Generator[Item, None, None]) -> Generator[Item, None, None]:
    """The same items, each made while the one before is being used."""
    ready: queue.Queue[tuple[Item] | BaseException | None] = queue.Queue(maxsize=1)
    abandoned = threading.Event()

    def produce() -> None:
        try:
            with closing(items):
                for item in items:
                    ready.put((item,))
                    if abandoned.is_set():
                        return
            ready.put(None)
        except BaseException as error:
            ready.put(error)

    def receive() -> tuple[Item] | BaseException | None:
        while True:
            with suppress(queue.Empty):
                return ready.get(timeout=0.2)  # a Ctrl-C that reaches another thread wakes no endless wait

    # A daemon, because it may be waiting on a pipe that never ends.
    threading.Thread(target=produce, daemon=True).start()
    try:
        while (message := receive()) is not None:
            if isinstance(message, BaseException):
                raise message
            yield message[0]
    finally:
        abandoned.set()
        with suppress(queue.Empty):
            ready.get_nowait()
