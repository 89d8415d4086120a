"""Results go to standard output; messages and progress go to standard error."""

import io
import json
import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from forefetch.report.figures import printable

_QUIET_SECONDS = 15


def print_json(document: Any) -> None:
    print(json.dumps(document, allow_nan=False))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> None:
    """Print rows whose first `text_columns` cells are text, and whose other cells are figures."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for position, heading in enumerate(headings):
        table.add_column(
            Text(heading), justify="left" if position < text_columns else "right", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console()
    if not console.is_terminal:
        console.width = 10_000  # a pipe gets whole URLs, one row a line
    console.print(table)


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(printable(record.getMessage()), file=sys.stderr)


_MESSAGES = _Messages()


def show_messages() -> None:
    """The library only logs; the command line shows what it logs."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a URL may hold what the terminal cannot show
    logger = logging.getLogger("forefetch")
    logger.addHandler(_MESSAGES)
    logger.setLevel(logging.INFO)


@contextmanager
def showing_progress() -> Iterator[Callable[[str, float, float | None], None]]:
    """A callback for a stage, its work done and its total: a bar on a terminal, else a line now and then."""
    if not sys.stderr.isatty():
        yield _Lines()
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:

        def show(stage: str, done: float, total: float | None) -> None:
            if [task.description for task in bar.tasks] != [stage]:
                for task in bar.task_ids:
                    bar.remove_task(task)
                bar.add_task(stage, total=total)
            bar.update(bar.task_ids[0], completed=done, total=total)

        yield show


class _Lines:
    def __init__(self) -> None:
        self._last = time.monotonic()

    def __call__(self, stage: str, done: float, total: float | None) -> None:
        if time.monotonic() - self._last >= _QUIET_SECONDS:
            self._last = time.monotonic()
            print(f"{stage}: {done / total:.0%}" if total else f"{stage}...", file=sys.stderr)


@contextmanager
def reading_progress() -> Iterator[Callable[[int, int | None], None] | None]:
    """A callback for the bytes read and their total that moves a bar; None if there is no terminal."""
    with showing_progress() as show:
        yield partial(show, "Reading") if sys.stderr.isatty() else None
