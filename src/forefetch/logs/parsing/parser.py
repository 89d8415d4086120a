"""The lines of one log into rows of the request table, with every line accounted for."""

from collections.abc import Sequence

import polars as pl

from forefetch.logs.formats.base import Format
from forefetch.logs.formats.registry import candidates
from forefetch.logs.io.chunks import LINE_LIMIT
from forefetch.logs.options import ReadOptions
from forefetch.logs.parsing.detection import BLANK, COMMENT, Layout, detect, unwrapped
from forefetch.logs.parsing.field_typer import FieldTyper
from forefetch.logs.parsing.frames import LINE, NUMBER, in_line_order, without
from forefetch.logs.table import SCHEMA, ParsedLog, Skip

NO_ROWS = pl.DataFrame(schema={"number": pl.Int64(), **SCHEMA})

_MAX_LAYOUTS = 8
# A path and a status: this spares most of a server's own messages the cost of detection.
_COULD_BE_REQUEST = LINE.str.contains("/") & LINE.str.contains('[ /:"][1-5][0-9]{2}[ ,"}]')
_CUT_SHORT = LINE.str.replace_all(r"\\.", "").str.count_matches('"', literal=True) % 2 == 1


class LogParser:
    """Keeps what one log has shown so far: its formats, their headers, and the account of its lines."""

    def __init__(self, file: str, options: ReadOptions, likely: Layout | None = None) -> None:
        self.account = ParsedLog()
        self.layouts: list[Layout] = []
        self._file, self._options = file, options
        self._formats = candidates(options.format)
        self._readers: list[LayoutReader] = []
        if likely:
            self._adopt(likely)

    def parse(self, lines: pl.DataFrame, terminated: bool = True) -> pl.DataFrame:
        """`number` and the table's columns for each request among the lines."""
        rest = self._set_aside(lines, LINE.str.len_bytes() > LINE_LIMIT, Skip.TOO_LONG)
        rest = self._set_aside(rest, LINE == "", Skip.BLANK)
        if not terminated:
            rest = self._set_aside(rest, _CUT_SHORT, Skip.INCOMPLETE)
        parts: list[pl.DataFrame] = []
        # A piece of a line can look like a whole line of a shorter format.
        while rest.height and (len(parts) < len(self._readers) or self._finds_layout(rest, terminated)):
            reader = self._readers[len(parts)]
            parts.append(rows := reader(rest))
            self.account.doubt(reader.type.doubts, self._file)
            rest = rest.clear() if reader.timed and rows.height == rest.height else without(rest, rows)
        rest = self._set_aside(self._set_aside(rest, BLANK, Skip.BLANK), COMMENT, Skip.HEADER)
        unknown = Skip.INCOMPLETE if self._readers and not terminated else Skip.UNRECOGNISED
        self.account.skip(unknown, self._file, rest)
        return usable_rows(in_line_order(parts), lines, self.account, self._file)

    def _set_aside(self, lines: pl.DataFrame, where: pl.Expr, reason: Skip) -> pl.DataFrame:
        if lines.is_empty() or (found := lines.filter(where)).is_empty():
            return lines
        self.account.skip(reason, self._file, found)
        return lines.filter(~where)

    def _finds_layout(self, lines: pl.DataFrame, terminated: bool) -> bool:
        formats: Sequence[Format] = self._formats
        if self.layouts:
            lines = lines.filter(_COULD_BE_REQUEST, ~COMMENT)
            if not (terminated and self.layouts[0].format.mixes) or len(self.layouts) == _MAX_LAYOUTS:
                return False
            formats = [format for format in formats if format.mixes]
        layout = detect(lines, formats, self._options) if lines.height else None
        if layout is None or layout in self.layouts:
            return False
        self._adopt(layout)
        return True

    def _adopt(self, layout: Layout) -> None:
        self.layouts.append(layout)
        self._readers.append(LayoutReader(layout, self._file, self._options))

    @property
    def format(self) -> str:
        return ", ".join(dict.fromkeys(layout.format.name for layout in self.layouts))


class LayoutReader:
    """Turns the lines that are in one layout into typed rows."""

    def __init__(self, layout: Layout, file: str, options: ReadOptions) -> None:
        self.timed = layout.format.timed
        self._wrapped = layout.wrapped
        self._read = layout.format.reader(options)
        self.type = FieldTyper(file, options, layout.format)

    def __call__(self, lines: pl.DataFrame) -> pl.DataFrame:
        fields = self._read(unwrapped(lines) if self._wrapped else lines)
        return self.type(fields) if fields.height else fields.select(NUMBER)


def usable_rows(rows: pl.DataFrame, lines: pl.DataFrame, account: ParsedLog, file: str) -> pl.DataFrame:
    """Account for the rows that have a reason in `skip`, and return the others."""
    if rows.is_empty():
        return NO_ROWS
    if rows["skip"].count():
        skipped = rows.select(NUMBER, "skip").drop_nulls().join(lines, on="number", maintain_order="left")
        for (reason,), group in skipped.partition_by("skip", as_dict=True).items():
            account.skip(reason, file, group)
        rows = rows.filter(pl.col("skip").is_null())
    return rows.drop("skip")
