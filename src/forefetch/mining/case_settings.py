"""The settings of the case miner, as users give them."""

from dataclasses import dataclass

from forefetch import units
from forefetch.errors import UsageError
from forefetch.mining.cases import MAX_LENGTH, CaseShape, Window

MAX_SOLUTIONS = 16


@dataclass(frozen=True)
class CaseSettings:
    """Which cases are mined and kept. The defaults are the paper's."""

    length: str | int = "1-5"
    """Requests in a problem description: one length, or a range."""
    window: str | int = 1
    """The prediction window: a number of requests, or a time such as 30s."""
    min_support: str | float = 10
    """Occurrences that a case needs: a count, or a share of the training requests such as 2%."""
    min_confidence: str | float = "10%"
    sets: bool = False
    """Match any subset of the latest requests in any order, rather than the string that ends them."""
    solutions: int = 1
    """Pages in a solution, which is right when any of them comes."""

    def __post_init__(self) -> None:
        self.shape(), self.support(1), self.confidence()
        if not 1 <= self.solutions <= MAX_SOLUTIONS:
            raise UsageError(f"A solution holds 1 to {MAX_SOLUTIONS} pages, not {self.solutions}.")

    def lengths(self) -> tuple[int, int]:
        ends = str(self.length).split("-")
        if (
            len(ends) > 2
            or not all(map(str.isdecimal, ends))
            or not 1 <= int(ends[0]) <= int(ends[-1]) <= MAX_LENGTH
        ):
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
