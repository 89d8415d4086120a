"""What the warmer reports."""

from dataclasses import dataclass, field
from typing import Annotated, Literal, NamedTuple

Outcome = Literal["warmed", "uncacheable", "failed", "planned"]


class WarmResult(NamedTuple):
    """One URL that the warmer fetched; in a dry run, one that it would have fetched."""

    url: str
    outcome: Outcome
    status: int | None
    reason: str = ""  # why it is uncacheable, or how it failed


@dataclass
class Warming:
    """What a run of the warmer did."""

    warmed: Annotated[int, "Answers that the cache holds."] = 0
    found: Annotated[int, "Warmed answers that the cache held already."] = 0
    presumed: Annotated[int, "Warmed answers that go by the origin's headers, as the cache does not say."] = 0
    uncacheable: Annotated[int, "Answers that the cache did not keep for visitors."] = 0
    reasons: Annotated[dict[str, int], "Uncacheable answers, by why."] = field(default_factory=dict)
    skipped: Annotated[int, "URLs not fetched, since the cache keeps nothing of their route."] = 0
    failed: Annotated[int, "Fetches that got a 429, a 5xx or no answer."] = 0
    planned: Annotated[int, "URLs that a dry run would have fetched."] = 0
    used: Annotated[int, "Warmed answers that a visitor in the followed log then asked for."] = 0
    bytes: Annotated[int, "Body bytes fetched."] = 0
    lines: Annotated[int, "Lines read from the followed log."] = 0

    def headline(self) -> str:
        fetched = f"{self.warmed:,} warmed, {self.uncacheable:,} uncacheable, {self.failed:,} failed"
        done = f"{self.planned:,} planned" if self.planned else f"{fetched}, {self.bytes / 1e6:,.1f} MB"
        followed = f"; {self.used:,} then asked for, in {self.lines:,} log lines" if self.lines else ""
        return f"{done}{followed}."

    def __str__(self) -> str:
        notes = {
            "already in the cache": self.found,
            "presumed kept, by the origin's headers; X-Cache-Status from the cache would tell": self.presumed,
            **{f"not kept: {reason}": count for reason, count in self.reasons.items()},
            "not fetched, since the cache kept no other URL of the same route": self.skipped,
        }
        return "\n".join([self.headline(), *(f"  {n:,} {note}" for note, n in notes.items() if n)])
