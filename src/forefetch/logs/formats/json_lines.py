"""One JSON object a line, with keys found by their names at any depth."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

import polars as pl

from forefetch.logs.dialects.base import Dialect
from forefetch.logs.formats.base import Format, Reader
from forefetch.logs.options import ReadOptions
from forefetch.logs.parsing.field_names import EXAMPLE_ROWS, TARGET_ROLES, FieldMap
from forefetch.logs.parsing.frames import LINE, NO_FIELDS, NUMBER, in_line_order, mend, sample

# Caddy's errors and debug messages repeat a request that also has its own record.
_ABOUT_A_REQUEST = r'"logger":"http\.(?:log\.error|handlers)'
_LAST_COMMA = r", *}$"
_MAX_DEPTH = 6
_MAX_KEYS = 5000

Key = tuple[str, ...]


@dataclass
class JsonFormat(Format):
    name: str
    dialect: Dialect | None = None
    """Only the records with this vendor's marker, in a log that has its fields."""
    mixes = True
    marks = "{"

    def reader(self, options: ReadOptions) -> Reader:
        return _JsonReader(self, options.fields)

    def field_names(self, line: str) -> list[str]:
        return [".".join(key) for key, _ in _leaves(_loaded(line))]


class _JsonReader:
    def __init__(self, format: JsonFormat, chosen: Mapping[str, str]) -> None:
        self._format, self._chosen = format, chosen
        self._keys: dict[str, tuple[Key, bool]] = {}  # by dotted name, with whether the value is a list
        self._examples: dict[str, list[str]] = {}

    def __call__(self, lines: pl.DataFrame) -> pl.DataFrame:
        if dialect := self._format.dialect:
            lines = lines.filter(LINE.str.contains(f'"{dialect.marker}"', literal=True))
        if lines.is_empty():
            return NO_FIELDS
        lines = lines.with_columns(LINE.str.strip_chars(" \t,\x1e"))
        lines = lines.filter(LINE.str.starts_with("{"), LINE.str.ends_with("}"))
        lines = mend(lines, LINE.str.contains(_LAST_COMMA), line=LINE.str.replace(_LAST_COMMA, "}"))
        lines = lines.filter(~LINE.str.contains(_ABOUT_A_REQUEST))
        self._learn_keys(lines)
        found = self._field_map()
        if lines.is_empty() or not found.usable or dialect not in (None, found.dialect):
            return NO_FIELDS
        keys = {name: self._keys[name] for name in found.names}
        records = _decoded(lines, _schema(list(keys.values())))
        fields = found.select(records, {name: _value(*key) for name, key in keys.items()})
        # The rest are the server's own messages.
        requests = fields.filter(pl.any_horizontal(pl.col(TARGET_ROLES & found.roles.keys()).is_not_null()))
        return found.refined(_trimmed(requests))

    def _learn_keys(self, lines: pl.DataFrame) -> None:
        """Optional keys are rare, but a record that has one differs from the others in its number of keys."""
        shapes = lines.filter(LINE.str.count_matches('":', literal=True).is_first_distinct())
        marked = lines.filter(LINE.str.contains('urpose"', literal=True))  # never miss Sec-Purpose
        tagged = marked.filter(LINE.str.contains("peculation", literal=True)).head(1)
        for line in pl.concat([sample(lines, EXAMPLE_ROWS), shapes.head(100), marked.head(10), tagged])[
            "line"
        ]:
            for key, value in _leaves(_loaded(line)):
                if (name := ".".join(key)) in self._keys or len(self._keys) < _MAX_KEYS:
                    self._keys.setdefault(name, (key, isinstance(value, list)))
                    examples = self._examples.setdefault(name, [])
                    if value is not None and len(examples) < EXAMPLE_ROWS:
                        examples.append(str(value[0] if value and isinstance(value, list) else value))

    def _field_map(self) -> FieldMap:
        parents = {key[:depth] for key, _ in self._keys.values() for depth in range(len(key))}
        leaves = {name: self._examples[name] for name, (key, _) in self._keys.items() if key not in parents}
        return FieldMap(leaves, self._chosen)


def _trimmed(fields: pl.DataFrame) -> pl.DataFrame:
    """Without spaces around a value, or the quotes that Logstash leaves on a referrer and an agent."""
    fields = fields.with_columns(pl.col(pl.String).str.strip_chars())
    for name in {"referrer", "agent"} & {*fields.columns}:
        text = pl.col(name)
        fields = mend(fields, text.str.starts_with('"'), **{name: text.str.replace('^"(.*)"$', "$1")})
    return fields


def _loaded(line: str) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None


def _leaves(value: Any, key: Key = ()) -> Iterator[tuple[Key, Any]]:
    if not isinstance(value, dict):
        yield from [(key, value)] if key else []
    elif len(key) < _MAX_DEPTH:
        for name, inner in value.items():
            if name.isprintable() and not name.startswith(("*", "^")):  # Polars reads those as patterns
                yield from _leaves(inner, (*key, name))


def _schema(keys: list[tuple[Key, bool]]) -> dict[str, pl.DataType]:
    schema: dict[str, pl.DataType] = {}
    for key, is_list in keys:
        if len(key) == 1:
            schema[key[0]] = pl.List(pl.String) if is_list else pl.String()
        else:
            schema[key[0]] = pl.Struct(_schema([(k[1:], listed) for k, listed in keys if k[0] == key[0]]))
    return schema


def _value(key: Key, is_list: bool) -> pl.Expr:
    value = reduce(lambda parent, name: parent.struct.field(name), key, pl.col("record"))
    return value.list.join(", ") if is_list else value


def _valid(lines: pl.DataFrame) -> pl.DataFrame:
    """The lines that are JSON, or would be but for a number that Python or nginx had no way to write."""
    lines = lines.with_columns(valid=LINE.str.json_path_match("$").is_not_null())
    repaired = LINE.str.replace_all(r'":\s*(?:NaN|-?Infinity|-|0[0-9]+)?\s*([,}])', '":null$1')
    lines = mend(
        lines, ~pl.col("valid"), line=repaired, valid=repaired.str.json_path_match("$").is_not_null()
    )
    return lines.filter("valid").drop("valid")


def _decoded(lines: pl.DataFrame, schema: dict[str, pl.DataType], checked: bool = False) -> pl.DataFrame:
    """`number` and `record` for the lines that are JSON. Polars refuses a whole batch for one that is not."""
    text = lines["line"].str.join("\n").cast(pl.Binary).item()
    try:
        records = pl.read_ndjson(text, schema=schema, ignore_errors=True)
        return lines.select(NUMBER, record=records.to_struct())
    except pl.exceptions.PolarsError:
        if checked and lines.height <= 1:
            return lines.clear().select(NUMBER, record=pl.lit(None, pl.Struct(schema)))
    if not checked:
        return _decoded(_valid(lines), schema, checked=True)
    halves = lines.head(lines.height // 2), lines.slice(lines.height // 2)
    return in_line_order(_decoded(half, schema, checked) for half in halves)


JSON_LINES = JsonFormat("json")
