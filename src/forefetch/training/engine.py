"""What runs the stages of a `TrainingPlan`: this machine's threads, or a cluster."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from forefetch.logs.reading import LogInput
from forefetch.logs.table import ParsedLog
from forefetch.mining.sequences import SequenceCounts
from forefetch.predict.history import History
from forefetch.training.log_sample import LogSample
from forefetch.training.plan import TrainingPlan
from forefetch.training.repeats import Marks
from forefetch.training.totals import Totals

Progress = Callable[[str, float, float | None], None]  # a stage, the work done, and of how much if known

READING, PARTITIONING, COUNTING, ADDING, FITTING = "Reading", "Partitioning", "Counting", "Adding", "Fitting"


def no_progress(stage: str, done: float, total: float | None) -> None:
    pass


@dataclass(frozen=True)
class Reading:
    sample: LogSample
    parsed: ParsedLog | None  # None for a table in memory
    marks: Marks


class Engine(Protocol):
    survives_damage: bool
    """Whether a damaged file is only noted in the account, and the others are read."""

    @property
    def partition_size(self) -> int: ...

    def read(self, log: LogInput, history: History, read_options: dict[str, Any]) -> Reading:
        """Parse what the model has not counted, and hold on to it."""

    def count(self, plan: TrainingPlan) -> Totals:
        """Count what was read, and hold on to its sequence counts."""

    def add(self, plan: TrainingPlan, earlier: SequenceCounts, weight: float) -> SequenceCounts:
        """Add those sequence counts, each times `weight`, to the earlier ones."""

    def close(self) -> None: ...
