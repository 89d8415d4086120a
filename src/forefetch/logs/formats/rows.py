"""Rows of cells under named columns, as in CSV and the W3C format."""

import csv
from collections.abc import Mapping, Sequence

import polars as pl

from forefetch.logs.parsing.field_names import EXAMPLE_ROWS, FieldMap
from forefetch.logs.parsing.frames import LINE, NO_FIELDS, captured, has, mend

_MAX_COLUMNS = 500


class Columns:
    """`separators` holds the characters of which any one stands between two cells."""

    def __init__(self, names: Sequence[str], separators: str, chosen: Mapping[str, str]) -> None:
        self.names, self.separators, self._chosen = names, separators, chosen
        by_name = FieldMap(dict.fromkeys(names[:_MAX_COLUMNS], ()), chosen)
        self.usable, self.dialect = by_name.usable and len(names) <= _MAX_COLUMNS, by_name.dialect
        self._found: FieldMap | None = None

    def _field_map(self, lines: pl.DataFrame) -> FieldMap:
        if self._found is None:
            rows = [split_cells(line, self.separators) for line in lines["line"].head(EXAMPLE_ROWS)]
            whole = [row for row in rows if len(row) == len(self.names)]
            examples = {name: [row[self.names.index(name)] for row in whole] for name in self.names}
            self._found = FieldMap(examples, self._chosen)
            self.dialect = self._found.dialect
        return self._found

    def fields(self, lines: pl.DataFrame, short_rows: bool = False) -> pl.DataFrame:
        """The rows that have a cell for each column, or with `short_rows` for the first few."""
        if lines.is_empty() or not self.usable:
            return NO_FIELDS
        found = self._field_map(lines)
        groups = {name: f"cell_{self.names.index(name)}" for name in found.names}
        cells = captured(lines, self._pattern(set(groups.values()), short_rows))
        cells = cells.filter(pl.col(cells.columns[1]).is_not_null())
        for group in groups.values() if has(lines, LINE.str.contains('"', literal=True)) else ():
            cells = mend(cells, pl.col(group).str.starts_with('"'), **{group: _unquoted(pl.col(group))})
        return found.select(cells, {name: pl.col(group) for name, group in groups.items()})

    def refined(self, fields: pl.DataFrame) -> pl.DataFrame:
        """The result of `fields`, as its vendor means it."""
        return self._found.refined(fields) if self._found and fields.height else fields

    def _pattern(self, wanted: set[str], short_rows: bool) -> str:
        stop = self.separators
        # Spaces may pad a quoted cell, unless they separate cells.
        padding, other = ("", "") if " " in stop else (" *", " ")
        cell = f'(?:"[^"]*")+{padding}|[^{stop}{other}"][^{stop}]*|'
        between = f"(?:[{stop}]{padding}|$)" if short_rows else f"[{stop}]{padding}"
        groups = (f"cell_{position}" for position in range(len(self.names)))
        cells = (f"(?<{group}>{cell})" if group in wanted else f"(?:{cell})" for group in groups)
        return f"^{padding}{between.join(cells)}(?:[{stop}][{stop} ]*)?$"


def split_cells(line: str, separator: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    except csv.Error:
        return []


def _unquoted(cell: pl.Expr) -> pl.Expr:
    inside = cell.str.strip_chars_end(" ").str.strip_prefix('"').str.strip_suffix('"')
    return inside.str.replace_all('""', '"', literal=True)
