"""What a cluster's workers run. Tables travel packed, which makes them small and lets Dask weigh them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import NamedTuple, Self

import polars as pl

from forefetch import __version__
from forefetch.errors import ForefetchError
from forefetch.logs.options import ReadOptions
from forefetch.logs.ordering import Glance
from forefetch.logs.reading import read_files
from forefetch.logs.table import ParsedLog
from forefetch.mining.sequences import SequenceCounts
from forefetch.predict.history import History
from forefetch.training.log_sample import LogSample
from forefetch.training.plan import TrainingPlan
from forefetch.training.repeats import Marks, RepeatFilter
from forefetch.training.spill_buffer import pack, unpack
from forefetch.training.tables import blocks_of, slim
from forefetch.training.totals import Totals

# Tables travel in Polars' own format, and counts in ours.
VERSIONS = f"forefetch {__version__} and Polars {pl.__version__}"

Place = tuple[int, int]  # of a block in the log: its bundle of files, and its number in that
Block = tuple[Place, bytes]
Piece = tuple[int, Place, bytes]  # the part of a block that belongs to a partition
Shard = tuple[int, bytes]


class Order(NamedTuple):
    """How to read."""

    options: ReadOptions
    history: History
    block_size: int
    survives_damage: bool
    versions: str


@dataclass(frozen=True)
class Report:
    """What reading some files showed."""

    sample: LogSample
    parsed: ParsedLog
    marks: Marks

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        parsed = ParsedLog()
        for part in parts:
            parsed.add(part.parsed)
        return cls(
            LogSample.merge([part.sample for part in parts]),
            parsed,
            Marks.merge([part.marks for part in parts]),
        )


def read(bundle: int, files: list[Glance], order: Order) -> tuple[list[Block], list[Report]]:
    _check_versions(order.versions)
    parsed, sample = ParsedLog(damaged={} if order.survives_damage else None), LogSample()
    repeats = RepeatFilter(order.history, parsed)
    blocks: list[Block] = []
    tables = read_files(files, order.options, parsed, bookmarks=repeats.bookmarks)
    for block in blocks_of(repeats.new_requests(tables), order.block_size):
        if not block["time"].count():  # each clickstream numbers its visits from 1
            block = block.with_columns(client=f"{bundle}:" + pl.col("client"))
        sample = sample.adding(block := slim(block))
        repeats.remember(block)
        blocks.append(((bundle, len(blocks)), pack(block)))
    return blocks, [Report(sample, parsed, repeats.marks())]


def split(block: Block, plan: TrainingPlan, versions: str) -> list[Piece]:
    _check_versions(versions)
    place, packed = block
    return [(number, place, pack(piece)) for number, piece in plan.split(unpack(packed)).items()]


def count(group: tuple[int, Iterable[Piece]], plan: TrainingPlan) -> tuple[Totals, list[Shard]]:
    pieces = (unpack(packed) for _, _, packed in sorted(group[1], key=itemgetter(1)))
    shards: list[Shard] = []
    return plan.count(group[0], pieces, lambda number, counts: shards.append((number, pack(counts)))), shards


def aged(shard: Shard, weight: float) -> Shard:
    return shard if weight == 1 else (shard[0], pack(unpack(shard[1]).aged(weight)))


def add(group: tuple[int, Iterable[Shard]], plan: TrainingPlan) -> SequenceCounts:
    pieces = [packed for _, packed in group[1]]
    return plan.add_shard(lambda: map(unpack, pieces), sum(map(len, pieces)))


def _check_versions(wanted: str) -> None:
    if wanted != VERSIONS:
        raise ForefetchError(f"A worker has {VERSIONS}, and must have the same as this machine: {wanted}.")
