"""CSV with a header, as programs write it and as spreadsheets save it."""

from collections.abc import Mapping

import polars as pl

from forefetch.logs.formats.base import Format, Reader
from forefetch.logs.formats.rows import Columns, split_cells
from forefetch.logs.options import ReadOptions
from forefetch.logs.parsing.frames import LINE, NO_FIELDS, NUMBER, in_line_order, mend, without
from forefetch.logs.table import Skip

FORMULA_START = r"[=+\-@\t\r]"

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 50
_MAX_LINES_A_ROW = 50
_NOTHING = ["NULL", "null", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "None", "\\N"]


class CsvFormat(Format):
    name = "csv"

    def reader(self, options: ReadOptions) -> Reader:
        return _CsvReader(options.fields)

    def field_names(self, line: str) -> list[str]:
        names = max((split_cells(line, separator) for separator in _SEPARATORS), key=len)
        return names if len(names) > 1 and all(len(name) < 40 for name in names) else []


class _CsvReader:
    def __init__(self, chosen: Mapping[str, str]) -> None:
        self._chosen = chosen
        self._columns: Columns | None = None
        self._header = ""
        self._open_row: list[str] = []

    def __call__(self, lines: pl.DataFrame) -> pl.DataFrame:
        top = 0 if self._columns else self._find_header(lines)
        if self._columns is None:
            return NO_FIELDS
        is_header = (top >= NUMBER) | (self._header == LINE)  # again, where files were joined
        headers = lines.filter(is_header).select(NUMBER, skip=pl.lit(Skip.HEADER.value))
        rows = lines.filter(~is_header)
        parts = [self._columns.fields(rows)]
        if parts[0].height < rows.height:
            odd = self._joined(without(rows, parts[0]))
            # Spreadsheets drop the empty cells at the end of a row.
            odd = odd.filter(LINE.str.contains(self._columns.separators, literal=True))
            parts.append(self._columns.fields(odd, short_rows=True))
        return in_line_order([headers, self._columns.refined(_cleaned(in_line_order(parts)))])

    def _find_header(self, lines: pl.DataFrame) -> int:
        """Learn the columns, and return the number of their line; titles may stand above it."""
        for number, line in lines.head(_HEADER_WITHIN).iter_rows():
            for separator in _SEPARATORS:
                if separator not in line or line.startswith(("{", "#Fields")):
                    continue
                if (columns := Columns(split_cells(line, separator), separator, self._chosen)).usable:
                    self._columns, self._header = columns, line
                    return int(number)
        return 0

    def _joined(self, odd: pl.DataFrame) -> pl.DataFrame:
        """Join a row that has a line break in a quoted cell, under the number of its last line."""
        toggles = LINE.str.count_matches('"', literal=True) % 2 == 1
        if not self._open_row and not odd.select(toggles.any()).item():
            return odd
        rows = []
        for number, line, toggle in odd.with_columns(toggle=toggles).iter_rows():
            if len(self._open_row) > _MAX_LINES_A_ROW:
                self._open_row = []
            if toggle == bool(self._open_row):
                rows.append((number, " ".join([*self._open_row, line])))
                self._open_row = []
            else:
                self._open_row.append(line)
        return pl.DataFrame(rows, schema=odd.schema, orient="row")


def _cleaned(fields: pl.DataFrame) -> pl.DataFrame:
    """Drop empty rows, and undo what spreadsheets and our own guard against formulas do to a cell."""
    if fields.is_empty():
        return fields
    names = fields.columns[1:]
    fields = fields.with_columns(pl.col(names).str.strip_chars())
    for name in names:
        cell = pl.col(name)
        plain = cell.str.replace(f"^'('*{FORMULA_START})", "$1").str.replace('^="(.*)"$', "$1")
        fields = mend(fields, cell.str.starts_with("'") | cell.str.starts_with("="), **{name: plain})
    fields = fields.with_columns(pl.when(~pl.col(name).is_in(_NOTHING)).then(name) for name in names)
    return fields.filter(pl.any_horizontal(pl.col(names) != ""))


CSV = CsvFormat()
