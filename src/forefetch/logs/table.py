"""The one request table that every log format becomes, and the account of the lines left out of it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum

import polars as pl

from forefetch.errors import ForefetchError

SCHEMA = pl.Schema(
    {
        "time": pl.Datetime("us", "UTC"),  # null throughout for a clickstream
        "client": pl.String(),  # for a clickstream, the visit's number
        "method": pl.String(),
        "host": pl.String(),
        "url": pl.String(),  # path and query
        "status": pl.Int16(),
        "bytes": pl.Int64(),
        "referrer": pl.String(),
        "agent": pl.String(),
        "duration": pl.Float64(),  # seconds
        "content_type": pl.String(),
        "cache_status": pl.String(),
        "forwarded_for": pl.String(),
        "purpose": pl.String(),  # the Sec-Purpose header
        "user": pl.String(),  # the name under which the server let the client in
        "tags": pl.String(),  # the Sec-Speculation-Tags header
    }
)
EXAMPLE_LENGTH = 200


class Skip(StrEnum):
    """Why a line is not in the table."""

    BLANK = "blank"
    HEADER = "comment or header"
    TOO_LONG = "line too long"
    INCOMPLETE = "incomplete last line"
    UNRECOGNISED = "unrecognised"
    NO_REQUEST = "no request"
    BAD_TIME = "bad time"
    BAD_NUMBER = "bad status or size"
    INTERNAL = "not a visitor's request"
    DUPLICATE = "also in another file"
    TIME = "outside the time range"
    HOST = "other host"
    URL = "excluded URL"


UNREADABLE = (Skip.TOO_LONG, Skip.UNRECOGNISED, Skip.BAD_TIME, Skip.BAD_NUMBER)


@dataclass(frozen=True)
class Example:
    """The start of the first line that was skipped for some reason."""

    file: str
    line: int
    text: str


@dataclass
class ParsedLog:
    """The account of a reading: `lines` equals `requests` plus everything in `skipped`."""

    files: dict[str, str] = field(default_factory=dict)  # file -> format, in the order read
    requests: int = 0
    skipped: dict[str, int] = field(default_factory=dict)
    examples: dict[str, Example] = field(default_factory=dict)
    ignored: dict[str, str] = field(default_factory=dict)  # file -> why it gave no request
    refusals: list[ForefetchError] = field(default_factory=list, compare=False)  # the same, in full
    doubts: dict[str, str] = field(default_factory=dict)  # what may have been misread -> the first file
    damaged: dict[str, str] | None = None  # file -> what is wrong; None where that stops the reading

    @property
    def format(self) -> str:
        """The format's name, or several joined by commas when the files differ."""
        return ", ".join(dict.fromkeys(name for names in self.files.values() for name in names.split(", ")))

    @property
    def lines(self) -> int:
        return self.requests + sum(self.skipped.values())

    @property
    def skips_in_words(self) -> str:
        return ", ".join(f"{count:,} {reason}" for reason, count in self.skipped.items())

    def count(self, *reasons: Skip) -> int:
        return sum(self.skipped.get(reason, 0) for reason in reasons)

    def skip(self, reason: str, file: str, rows: pl.DataFrame) -> None:
        """Count `rows`, which have a `number` and a `line`, under one reason."""
        if rows.height:
            number, text = rows.select("number", "line").row(0)
            self._skip(str(reason), rows.height, Example(file, number, (text or "")[:EXAMPLE_LENGTH]))

    def doubt(self, doubts: Iterable[str], file: str) -> None:
        self.doubts = dict.fromkeys(doubts, file) | self.doubts

    def add(self, other: "ParsedLog") -> None:
        """Take in the account of other files."""
        self.files |= other.files
        self.ignored |= other.ignored
        self.refusals += other.refusals
        self.damaged = (self.damaged or {}) | other.damaged if other.damaged else self.damaged
        self.doubts = other.doubts | self.doubts
        self.requests += other.requests
        for reason, count in other.skipped.items():
            self._skip(reason, count, other.examples[reason])

    def _skip(self, reason: str, count: int, example: Example) -> None:
        self.skipped[reason] = self.skipped.get(reason, 0) + count
        self.examples.setdefault(reason, example)
