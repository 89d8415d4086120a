"""Running the stages of a `TrainingPlan`; on this machine, in threads with spill buffers between them."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import polars as pl

from forefetch.logs.io.background import ahead
from forefetch.logs.reading import LogInput, as_table, batches
from forefetch.mining.sequences import SequenceCounts
from forefetch.options import Progress
from forefetch.predict.history import History
from forefetch.training import shards
from forefetch.training.intake import Intake, Reading
from forefetch.training.plan import Totals, TrainingPlan, fold
from forefetch.training.settings import TrainSettings, return_freed_memory
from forefetch.training.spill_buffer import SpillBuffer
from forefetch.training.tables import TextEncoder, size_of, slim, stacked, whole

READING, PARTITIONING, COUNTING, ADDING, FITTING = "Reading", "Partitioning", "Counting", "Adding", "Fitting"
T = TypeVar("T")
Watcher = Callable[[pl.DataFrame], None]  # is shown each batch of the request table as it is read

_MICROSECONDS = pl.col("time").dt.epoch("us").fill_null(0)


def no_progress(stage: str, done: float, total: float | None) -> None:
    pass


class Engine(ABC):
    """Runs the stages in turn, and holds what each hands to the next."""

    def __init__(self, settings: TrainSettings, progress: Progress) -> None:
        self._settings, self._progress = settings, progress
        self.partition_size = settings.requests_at_once
        self.survives_damage = False  # whether the other files are still read when one is damaged

    @abstractmethod
    def read(self, log: LogInput, history: History, read_options: dict[str, Any]) -> Reading:
        """Parse what the model has not counted."""

    @abstractmethod
    def count(self, plan: TrainingPlan) -> Totals:
        """Count what was read, and keep its sequence counts for `add`."""

    @abstractmethod
    def add(self, plan: TrainingPlan, earlier: SequenceCounts, weight: float) -> SequenceCounts:
        """Add those sequence counts, each times `weight`, to the earlier ones."""

    @abstractmethod
    def close(self) -> None: ...


class LocalEngine(Engine):
    def __init__(self, settings: TrainSettings, progress: Progress, watch: Watcher | None = None) -> None:
        super().__init__(settings, progress)
        self._watch, self.partition_size = watch, settings.requests_at_once // settings.threads
        self._blocks: SpillBuffer[pl.DataFrame] = SpillBuffer(settings.working_bytes // 6)
        self._encoder = TextEncoder(settings.working_bytes // 3)
        self._room = settings.working_bytes // 12  # for results that wait to be merged
        self._shards: SpillBuffer[SequenceCounts] = SpillBuffer(0)
        self._ends: list[int] = []  # of each block, in microseconds

    def read(self, log: LogInput, history: History, read_options: dict[str, Any]) -> Reading:
        intake, progress = Intake(history, self.survives_damage), partial(self._progress, READING)
        tables: Iterable[pl.DataFrame]
        if isinstance(log, pl.DataFrame):
            tables = [intake.bookmarks.unread(as_table(log, **read_options))]
        else:
            tables = batches(
                log, intake.account, progress=progress, bookmarks=intake.bookmarks, **read_options
            )
        with closing(ahead(intake.new_requests(tables))) as new:
            for number, block in enumerate(intake.blocks(map(self._encoded, new), self.partition_size)):
                self._ends.append(block.select(_MICROSECONDS.max()).item() if "time" in block.columns else 0)
                self._blocks.put(number, block, size_of(block))
        return intake.reading()

    def count(self, plan: TrainingPlan) -> Totals:
        pieces: SpillBuffer[pl.DataFrame] = SpillBuffer(-1 if self._blocks.spilled else 0)
        held = 0 if self._blocks.spilled else self._blocks.sizes.total()
        self._shards = SpillBuffer(self._settings.working_bytes // 3 - held)

        # Small blocks are split together, since each piece has a cost of its own.
        together = max(self._room // max(self._blocks.sizes.values()) // 2, 1)
        numbers = range(len(self._ends))

        def split(turn: int) -> dict[int, pl.DataFrame]:
            chosen = numbers[turn * together : (turn + 1) * together]
            return plan.split(stacked(block for number in chosen for block in self._blocks.items(number)))

        def count(number: int) -> Totals:
            totals = plan.count(number, pieces.items(number), self._store_shard)
            pieces.release(number)
            return totals

        # Merging takes about as much memory as counting, so it waits until that is done.
        counted: SpillBuffer[Totals] = SpillBuffer(self._room)
        with closing(pieces), closing(counted):
            for by_partition in self._each(PARTITIONING, split, -(-len(numbers) // together)):
                for number, piece in by_partition.items():
                    pieces.put(number, piece, 0)  # it shares its block's text
            self._blocks.close()
            busiest = Totals()  # only its sample is kept, since a sample is most of a partition's size
            for totals in self._each(COUNTING, count, plan.partitions):
                busiest = totals if totals.requests > busiest.requests or not busiest.sample else busiest
                totals = replace(totals, sample=None)
                counted.put(0, totals, totals.size() if plan.partitions > 1 else 0)
            pieces.close()
            del self._encoder
            totals = fold(plan.add_totals, counted.items(0), Totals.size, 2 * self._room)
            return replace(totals, sample=busiest.sample)

    def add(self, plan: TrainingPlan, earlier: SequenceCounts, weight: float) -> SequenceCounts:
        old = shards.split(earlier, plan.shards)

        def pieces(number: int) -> Iterator[SequenceCounts]:
            yield old[number]
            yield from (shard if weight == 1 else shard.aged(weight) for shard in self._shards.items(number))

        def add(number: int) -> SequenceCounts:
            size = self._shards.sizes[number] + shards.size(old[number])
            added = plan.add_shard(partial(pieces, number), size)
            self._shards.release(number)
            return added

        with closing(self._shards):
            return fold(plan.join_shards, self._each(ADDING, add, plan.shards), shards.size, self._room)

    def latest(self, rows: int) -> pl.DataFrame:
        """The last `rows` requests by time, ties in file order. Counting uses them up."""
        kept: dict[int, pl.DataFrame] = {}
        times, since = np.empty(0, np.int64), -1  # the latest times so far, and the earliest of them
        for end, number in sorted(((end, number) for number, end in enumerate(self._ends)), reverse=True):
            if len(times) == rows and end <= since:
                break
            kept[number] = whole(self._blocks.items(number))
            times = np.sort(np.append(times, kept[number].select(_MICROSECONDS).to_series()))[-rows:]
            since = int(times[0]) if len(times) == rows else -1
            # Where the blocks' periods overlap, all are read, and only their ends may stay.
            if sum(map(len, kept.values())) > rows + 2 * self.partition_size:
                kept = {at: block.filter(since <= _MICROSECONDS) for at, block in kept.items()}
        table = whole(slim(kept[number]) for number in sorted(kept))
        return (table if table["time"].is_sorted() else table.sort("time", maintain_order=True)).tail(rows)

    def close(self) -> None:
        self._blocks.close()
        self._shards.close()

    def _encoded(self, table: pl.DataFrame) -> pl.DataFrame:
        if self._watch:
            self._watch(table)
        return self._encoder.encoded(table)

    def _store_shard(self, number: int, shard: SequenceCounts) -> None:
        self._shards.put(number, shard, shards.size(shard))

    def _each(self, stage: str, work: Callable[[int], T], count: int) -> Iterator[T]:
        """The results for 0 to `count`, in order, with only a few waiting at any time."""
        threads = self._settings.threads
        running: deque[Future[T]] = deque()
        pool = ThreadPoolExecutor(threads)
        try:
            for done in range(count):
                self._progress(stage, done, count)
                for number in range(done + len(running), min(done + threads + 1, count)):
                    running.append(pool.submit(work, number))
                yield running.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)
            return_freed_memory()
