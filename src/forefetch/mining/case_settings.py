"""The settings of the case miner, as users give them."""

from dataclasses import dataclass

from forefetch import units
from forefetch.errors import UsageError
from forefetch.mining.cases import MAX_LENGTH, CaseShape, Window
from forefetch.options import CaseOptions

MAX_SOLUTIONS = 16


@dataclass(frozen=True, kw_only=True)
class CaseSettings(CaseOptions):
    """The options that shape cases, checked, and as the numbers that the miner needs."""

    def __post_init__(self) -> None:
        self.shape(), self.support(1), self.confidence()
        if not 1 <= self.solutions <= MAX_SOLUTIONS:
            raise UsageError(f"A solution holds 1 to {MAX_SOLUTIONS} pages, not {self.solutions}.")

    def lengths(self) -> tuple[int, int]:
        ends = str(self.length).split("-")
        is_range = len(ends) <= 2 and all(map(str.isdecimal, ends))
        if not (is_range and 1 <= int(ends[0]) <= int(ends[-1]) <= MAX_LENGTH):
            raise UsageError(
                f"A length is from 1 to {MAX_LENGTH}, or a range such as 1-5, not {self.length!r}."
            )
        return int(ends[0]), int(ends[-1])

    def shape(self, timed: bool = True) -> CaseShape:
        return CaseShape(self.lengths()[1], Window.parse(self.window, timed), bool(self.sets))

    def support(self, requests: float) -> float:
        return float(units.count_or_share(self.min_support, requests))

    def confidence(self) -> float:
        return float(units.share(self.min_confidence))
