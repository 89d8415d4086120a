"""Lines of labelled values: LTSV, and logfmt as Heroku's router and many applications write it."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import polars as pl

from forefetch.logs.formats.base import Format, Reader
from forefetch.logs.options import ReadOptions
from forefetch.logs.parsing.field_names import EXAMPLE_ROWS, TARGET_ROLES, FieldMap
from forefetch.logs.parsing.frames import LINE, NO_FIELDS, NUMBER, computed, has, in_line_order, mend, sample
from forefetch.logs.table import Skip

_LABEL = r"[\w.@-]+"
_MAX_LABELS = 500
_ISO_TIME = r"[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9:.]+(?:Z|[+-][0-9:]+)?"
_FROM_THE_ROUTER = LINE.str.contains(" dyno=") & LINE.str.contains(" fwd=")
_FROM_HEROKU = LINE.str.contains(r" (?:app|heroku)(?:\[[^\]]+\]:| [\w.-]+ -) ")


@dataclass
class PairsFormat(Format):
    name: str
    as_ltsv: Callable[[pl.DataFrame], pl.DataFrame]
    """Keeps the lines that are in this format, each rewritten with a tab before every label."""
    marks: str = ""
    mixes = True

    def reader(self, options: ReadOptions) -> Reader:
        return _PairsReader(self.as_ltsv, options.fields)


class _PairsReader:
    def __init__(self, as_ltsv: Callable[[pl.DataFrame], pl.DataFrame], chosen: Mapping[str, str]) -> None:
        self._as_ltsv, self._chosen = as_ltsv, chosen
        self._examples: dict[str, list[str]] = {}

    def __call__(self, lines: pl.DataFrame) -> pl.DataFrame:
        lines = self._as_ltsv(lines)
        self._learn_labels(lines)
        found = FieldMap(self._examples, self._chosen)
        if lines.is_empty() or not found.usable:
            return NO_FIELDS
        groups = {name: f"value_{position}" for position, name in enumerate(found.names)}
        values = {group: LINE.str.extract(rf"\t{re.escape(name)}:([^\t]*)") for name, group in groups.items()}
        fields = found.select(computed(lines, **values), {name: pl.col(x) for name, x in groups.items()})
        fields = fields.filter(pl.any_horizontal(pl.col(TARGET_ROLES & found.roles.keys()).is_not_null()))
        return found.refined(fields.with_columns(pl.col("^time$").str.strip_chars("[]")))

    def _learn_labels(self, lines: pl.DataFrame) -> None:
        shapes = lines.filter(LINE.str.count_matches("\t", literal=True).is_first_distinct())
        for line in pl.concat([sample(lines, EXAMPLE_ROWS), shapes.head(100)])["line"]:
            for label, value in re.findall(rf"\t({_LABEL}):([^\t]*)", line, re.ASCII):
                if label in self._examples or len(self._examples) < _MAX_LABELS:
                    values = self._examples.setdefault(label, [])
                    values += [value][: EXAMPLE_ROWS - len(values)]


def _from_ltsv(lines: pl.DataFrame) -> pl.DataFrame:
    return lines.filter(LINE.str.contains(rf"^{_LABEL}:[^\t]*\t{_LABEL}:")).with_columns(line="\t" + LINE)


def _from_logfmt(lines: pl.DataFrame) -> pl.DataFrame:
    """A time before the pairs serves where none of them is one."""
    lines = lines.filter(LINE.str.contains(rf'^[^"{{]*?(?:^| ){_LABEL}=(?:"[^"]*"|[^ "]*) +{_LABEL}='))
    pair = rf'(?:^| +)({_LABEL})=(?:"((?:[^"\\]|\\.)*)"|([^ ]*))'
    pairs = LINE.str.replace_all("\t", " ").str.replace_all(pair, "\t${1}:${2}${3}")
    lines = computed(lines, line=pairs.str.replace(rf"^[^\t]*?({_ISO_TIME})[^\t]*", "\tlogged_at:${1}"))
    return mend(lines, LINE.str.contains("\\", literal=True), line=LINE.str.replace_all(r'\\(["\\])', "$1"))


class HerokuFormat(Format):
    name = "heroku"
    marks = "="
    mixes = True

    def reader(self, options: ReadOptions) -> Reader:
        return _HerokuReader(_PairsReader(_from_logfmt, options.fields))


@dataclass
class _HerokuReader:
    """Reads the router's lines. The application's stand among them, and often log each request again."""

    read_pairs: Reader
    has_router: bool = False

    def __call__(self, lines: pl.DataFrame) -> pl.DataFrame:
        self.has_router = self.has_router or has(lines, _FROM_THE_ROUTER)
        if not self.has_router:
            return NO_FIELDS
        others = lines.filter(~_FROM_THE_ROUTER, _FROM_HEROKU).select(
            NUMBER, skip=pl.lit(Skip.INTERNAL.value)
        )
        return in_line_order([self.read_pairs(lines.filter(_FROM_THE_ROUTER)), others])


PAIRS = [HerokuFormat(), PairsFormat("ltsv", _from_ltsv, "\t:"), PairsFormat("logfmt", _from_logfmt, "=")]
