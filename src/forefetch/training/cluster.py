"""Training on Dask, which does all the scheduling, shuffling, spilling and retrying.

Tables travel between workers packed, which makes them small and lets Dask weigh them.
"""

import logging
import os
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from operator import attrgetter, call, itemgetter
from pathlib import Path
from typing import Any, cast

import polars as pl
from dask import bag, config, delayed
from distributed import Client, KilledWorker, LocalCluster, as_completed, futures_of

from forefetch import __version__
from forefetch.errors import ForefetchError, UsageError
from forefetch.logs.io.sources import LogFile, find_files, is_remote
from forefetch.logs.options import ReadOptions
from forefetch.logs.options import read_options as checked_options
from forefetch.logs.ordering import Glance, glance_at_each, start_of
from forefetch.logs.reading import LogInput, conclude, read_files
from forefetch.mining.sequences import SequenceCounts
from forefetch.options import Progress
from forefetch.predict.history import History
from forefetch.traffic.funnel import REQUESTS
from forefetch.training import shards
from forefetch.training.engine import COUNTING, READING, Engine
from forefetch.training.intake import Intake, Reading
from forefetch.training.plan import Totals, TrainingPlan
from forefetch.training.settings import TrainSettings
from forefetch.training.spill_buffer import pack, unpack
from forefetch.training.tables import slim

_BUNDLE_SHARE = 16  # a task reads files of up to this fraction of its memory, as stored
_CONNECT_SECONDS = 10
# A terminal interrupts the workers too; but we close them, and each would print a traceback.
_IGNORE_CTRL_C = "import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)"
# Tables travel in Polars' own format, and counts in ours.
VERSIONS = f"forefetch {__version__} and Polars {pl.__version__}"

Place = tuple[int, int]  # of a block in the log: its bundle of files, and its number in that
Block = tuple[Place, bytes]
Piece = tuple[int, Place, bytes]  # the part of a block that belongs to a partition
Shard = tuple[int, bytes]


class ClusterEngine(Engine):
    def __init__(self, address: str, settings: TrainSettings, progress: Progress) -> None:
        super().__init__(settings, progress)
        self._address, self._open = address, ExitStack()
        self._client: Any = None
        self._blocks: Any = None
        self._counted: Any = None

    def read(self, log: LogInput, history: History, read_options: dict[str, Any]) -> Reading:
        options, files = checked_options(**read_options), _shared_files(log)
        intake = partial(Intake, history, self.survives_damage)
        read = _constant(partial(_read, intake, options, self.partition_size, VERSIONS))
        with self._explained():
            client = self._client = self._connect()
            glances = bag.from_sequence(files).map_partitions(glance_at_each, _constant(options))
            bundles = enumerate(_bundles(client.compute(glances, sync=True), self._settings))
            reads = client.persist([delayed(call)(read, at, _constant(bundle)) for at, bundle in bundles])
            self._follow(READING, reads)
            self._blocks, readings = (bag.from_delayed([read[part] for read in reads]) for part in range(2))
            reading: Reading = client.compute(_folded(readings, Reading.merge), sync=True)
        conclude(reading.parsed, options)
        return reading

    def count(self, plan: TrainingPlan) -> Totals:
        lean = _lean(plan)
        with self._explained():
            blocks = self._blocks.repartition(npartitions=max(plan.partitions, self._blocks.npartitions))
            partitions = _grouped(blocks.map(_split, _constant(lean), VERSIONS).flatten())
            self._counted = self._client.persist(partitions.map(_count, _constant(plan)))
            self._blocks = None
            self._follow(COUNTING, self._counted)
            totals: Totals = self._client.compute(_folded(self._counted.pluck(0), lean.add_totals), sync=True)
        _check_unchanged(totals.funnel[REQUESTS], plan)
        return totals

    def add(self, plan: TrainingPlan, earlier: SequenceCounts, weight: float) -> SequenceCounts:
        lean = _lean(plan)
        with self._explained():
            old = [(number, pack(part)) for number, part in shards.split(earlier, plan.shards).items()]
            new = self._counted.pluck(1).flatten().map(_aged, weight)
            pieces = _grouped(bag.concat([bag.from_delayed([_constant(old)]), new]))
            sequences = _folded(pieces.map(_add, _constant(lean)), lean.join_shards)
            requests = self._counted.pluck(0).map(attrgetter("funnel")).pluck(REQUESTS).sum()
            added, read = self._client.compute([sequences, requests], sync=True)
        _check_unchanged(read, plan)
        return cast("SequenceCounts", added)

    def close(self) -> None:
        self._open.close()

    def _connect(self) -> Any:
        where = self._address
        if where == "local":
            folder = self._open.enter_context(tempfile.TemporaryDirectory(prefix="forefetch-"))
            self._open.enter_context(config.set(temporary_directory=folder))
            where = self._open.enter_context(_local_cluster())
        try:
            client = self._open.enter_context(Client(where, timeout=_CONNECT_SECONDS, set_as_default=False))
        except (OSError, ValueError) as error:
            raise ForefetchError(f"Cannot reach a Dask scheduler at {self._address}: {error}.") from error
        if not client.nthreads():
            logging.getLogger("forefetch").info("Waiting for the cluster to have workers.")
        return client

    def _follow(self, stage: str, persisted: Any) -> None:
        futures = futures_of(persisted)
        self._progress(stage, 0, len(futures))
        for done, future in enumerate(as_completed(futures, loop=self._client.loop), 1):
            if future.status == "error":
                future.result()
            self._progress(stage, done, len(futures))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            with warnings.catch_warnings():
                # The old model goes in the graph: scattered data would be lost with the worker that held it.
                warnings.filterwarnings("ignore", "Sending large graph")
                yield
        except ForefetchError:
            raise
        except KilledWorker as error:
            raise ForefetchError("Workers keep dying on one task; give a smaller --memory.") from error
        except Exception as error:  # Dask passes on whatever went wrong on any machine
            raise ForefetchError(f"The cluster failed: {type(error).__name__}: {error}") from error


def _lean(plan: TrainingPlan) -> TrainingPlan:
    return replace(plan, visits=plan.visits.clear())  # only counting needs them


def _check_unchanged(requests: int, plan: TrainingPlan) -> None:
    """After losing a worker, Dask reads its files again, and the bookmarks would miss what they gained."""
    if requests != plan.requests:
        raise ForefetchError("A log changed while the cluster was reading it; run the command again.")


def _local_cluster() -> Any:
    return LocalCluster(
        host="127.0.0.1",
        dashboard_address=None,
        n_workers=os.cpu_count(),
        threads_per_worker=1,
        preload=[_IGNORE_CTRL_C],
        silence_logs=logging.CRITICAL,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
    )


def _shared_files(log: LogInput) -> list[LogFile]:
    files = [] if isinstance(log, pl.DataFrame) else find_files(log)
    if not files or any(file.size is None for file in files):
        raise UsageError("A cluster reads files that its workers can open, and not a pipe or a table.")
    return [
        file if is_remote(file.name) else replace(file, name=str(Path(file.name).absolute()))
        for file in files
    ]


def _bundles(glances: list[Glance], settings: TrainSettings) -> list[list[Glance]]:
    """Runs of files for one task each. Files that start together may be copies, so they stay together."""
    bundles: list[list[Glance]] = [[]]
    for glance in sorted(glances, key=start_of):
        last = bundles[-1]
        full = sum(earlier.file.size or 0 for earlier in last) > settings.working_bytes // _BUNDLE_SHARE
        if full and not any(glance.first and glance.first == earlier.first for earlier in last):
            bundles.append(last := [])
        last.append(glance)
    return bundles


def _constant(value: object) -> Any:
    """A value that is sent once, and that Dask does not look into."""
    return delayed(value, traverse=False)


def _grouped(items: Any) -> Any:
    return items.groupby(itemgetter(0), shuffle="tasks")


def _folded(items: Any, merge: Callable[[Sequence[Any]], Any]) -> Any:
    def merge_all(parts: Any) -> Any:
        return merge(list(parts))

    return items.reduction(merge_all, merge_all, split_every=8)


def _read(
    new_intake: Callable[[], Intake],
    options: ReadOptions,
    rows: int,
    versions: str,
    bundle: int,
    files: list[Glance],
) -> tuple[list[Block], list[Reading]]:
    _check_versions(versions)
    intake = new_intake()
    tables = intake.new_requests(read_files(files, options, intake.account, intake.bookmarks))
    own = f"{bundle}:" + pl.col("client")  # each clickstream numbers its visits from 1
    tables = (slim(table if table["time"].count() else table.with_columns(client=own)) for table in tables)
    blocks = [((bundle, at), pack(block)) for at, block in enumerate(intake.blocks(tables, rows))]
    return blocks, [intake.reading()]


def _split(block: Block, plan: TrainingPlan, versions: str) -> list[Piece]:
    _check_versions(versions)
    place, packed = block
    return [(number, place, pack(piece)) for number, piece in plan.split(unpack(packed)).items()]


def _count(group: tuple[int, Iterable[Piece]], plan: TrainingPlan) -> tuple[Totals, list[Shard]]:
    pieces = (unpack(packed) for _, _, packed in sorted(group[1], key=itemgetter(1)))
    shards: list[Shard] = []
    return plan.count(group[0], pieces, lambda number, counts: shards.append((number, pack(counts)))), shards


def _aged(shard: Shard, weight: float) -> Shard:
    return shard if weight == 1 else (shard[0], pack(unpack(shard[1]).aged(weight)))


def _add(group: tuple[int, Iterable[Shard]], plan: TrainingPlan) -> SequenceCounts:
    pieces = [packed for _, packed in group[1]]
    return plan.add_shard(lambda: map(unpack, pieces), sum(map(len, pieces)))


def _check_versions(wanted: str) -> None:
    if wanted != VERSIONS:
        raise ForefetchError(f"A worker has {VERSIONS}, and must have the same as this machine: {wanted}.")
