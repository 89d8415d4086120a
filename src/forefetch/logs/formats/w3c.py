"""The W3C extended format of IIS, CloudFront and others."""

import re
from collections.abc import Mapping
from datetime import date

import polars as pl

from forefetch.logs.dialects import cloudfront
from forefetch.logs.dialects.base import plus_decoded
from forefetch.logs.formats.base import Format, Reader
from forefetch.logs.formats.lines import LineFormat
from forefetch.logs.formats.rows import Columns
from forefetch.logs.options import ReadOptions
from forefetch.logs.parsing.frames import LINE, NO_FIELDS, NUMBER, in_line_order, mend, sample, without
from forefetch.logs.table import Skip

DIRECTIVE = "#Fields:"

# What IIS logs by default, for a file whose directive was cut off; before 8.5 it left out the referrer.
_IIS_DEFAULT = (
    "date time s-ip cs-method cs-uri-stem cs-uri-query s-port cs-username c-ip cs(User-Agent) cs(Referer) "
    "sc-status sc-substatus sc-win32-status time-taken"
)
_IIS_LINE = r"^[0-9-]{10} [0-9:]{8} \S+ [A-Z]+ \S+ \S+ [0-9]+ "
_CLOUDFRONT_LINE = r"^(?:[0-9]+\t\w+\t)?[0-9-]{10}\t[0-9:]{8}\t[^\t]+\t[0-9]+\t[^\t]+\t[A-Z]+\t[^\t]+\t/"
_REAL_TIME_LINE = r"^[0-9]{10}\.[0-9]{3}\t(?:[^\t]*\t){0,9}/"
_HEADER_DATE = r"^#(?:Start-)?Date: *([0-9]{4}-[0-9]{2}-[0-9]{2}|[0-9]{1,2}-[A-Za-z]{3}-[0-9]{4})"
_TIME_OF_DAY = r"^[0-9]{1,2}:[0-9]{2}(?::[0-9.]+)?$"


class W3cFormat(Format):
    name = "w3c"
    timezone = "UTC"
    time_format = "%Y-%m-%d %H:%M:%S%.f"

    def reader(self, options: ReadOptions) -> Reader:
        return _W3cReader(options.fields)

    def header(self, first_line: bytes) -> bytes:
        return b"#" if first_line.startswith(b"#") else b""


class _W3cReader:
    def __init__(self, chosen: Mapping[str, str]) -> None:
        self._chosen = chosen
        self._directive = ""
        self._dates = _HeaderDates()

    def __call__(self, lines: pl.DataFrame) -> pl.DataFrame:
        directive = pl.when(LINE.str.starts_with(DIRECTIVE)).then(LINE).forward_fill()
        lines = lines.with_columns(directive=directive.fill_null(pl.lit(self._directive)))
        self._directive = lines["directive"][-1] if lines.height else self._directive
        is_comment = LINE.str.starts_with("#")
        sections = lines.filter(~is_comment, LINE != "").partition_by("directive", as_dict=True)
        parts = [self._section(names, rows.select(NUMBER, LINE)) for (names,), rows in sections.items()]
        comments = lines.filter(is_comment)
        directives = comments.filter(LINE.str.starts_with(DIRECTIVE))
        rows = self._dates.added_to(in_line_order(parts), comments)
        return in_line_order([directives.select(NUMBER, skip=pl.lit(Skip.HEADER.value)), rows])

    def _section(self, directive: str, rows: pl.DataFrame) -> pl.DataFrame:
        if directive:
            return self._rows(directive.removeprefix(DIRECTIVE).split(), rows)
        if (edge := rows.filter(LINE.str.contains(_CLOUDFRONT_LINE))).height:
            cells = edge["line"][0].split("\t")
            names = (["timestamp", "id"] if cells[0].isdigit() else []) + cloudfront.DEFAULT_FIELDS.split()
            return self._rows([*names, *["later"] * len(cells)][: len(cells)], edge)
        if (edge := rows.filter(LINE.str.contains(_REAL_TIME_LINE))).height:
            cells = sample(edge, 200)["line"].str.split("\t").to_list()
            width = max(map(len, cells))  # a line may be cut short
            return self._rows(cloudfront.real_time_fields([row for row in cells if len(row) == width]), edge)
        rows = rows.filter(LINE.str.contains(_IIS_LINE)).with_columns(LINE.str.strip_chars_end())
        defaults = _IIS_DEFAULT, _IIS_DEFAULT.replace(" cs(Referer)", "")
        return in_line_order(self._rows(names.split(), rows) for names in defaults)

    def _rows(self, names: list[str], rows: pl.DataFrame) -> pl.DataFrame:
        if rows.is_empty():
            return NO_FIELDS
        is_local = [bool(re.fullmatch("(?i)(?:date|time)-?local|local-?(?:date|time)", x)) for x in names]
        if in_utc := "time" in names and ("date" in names or not any(is_local)):
            names = ["unused" if local else name for name, local in zip(names, is_local, strict=True)]
        tabbed = rows.head(20)["line"].str.contains("\t").any()
        columns = Columns(names, "\t" if tabbed else " ", self._chosen)
        fields = columns.fields(rows)
        if fields.height < rows.height and not tabbed:
            spaced = without(rows, fields).with_columns(LINE.str.replace_all(" +", " ").str.strip_chars())
            fields = in_line_order([fields, columns.fields(spaced)])
        if any(is_local) and not in_utc:
            fields = fields.with_columns(local_time=True)
        return columns.refined(fields) if columns.dialect else _iis_decoded(fields)


class _HeaderDates:
    """Dates for rows with only a time of day: that of the last #Date, and a day more at each midnight."""

    def __init__(self) -> None:
        self._day: date | None = None
        self._hour = 0

    def added_to(self, rows: pl.DataFrame, comments: pl.DataFrame) -> pl.DataFrame:
        written = LINE.str.extract(_HEADER_DATE)
        day = pl.coalesce(
            written.str.to_date(spelling, strict=False) for spelling in ("%Y-%m-%d", "%d-%b-%Y")
        )
        hour = LINE.str.extract(" ([0-9]{1,2}):[0-9]{2}").cast(pl.Int32).fill_null(0)
        headers = comments.select(NUMBER, day=day, hour=hour).drop_nulls("day")
        if "time" not in rows or ("date" in rows and not rows["date"].has_nulls()):
            if headers.height:
                _, self._day, self._hour = headers.row(-1)
            return rows
        undated = pl.col("time").str.contains(_TIME_OF_DAY) & pl.col("date").is_null()
        rows = rows if "date" in rows else rows.with_columns(date=pl.lit(None, pl.String))
        times = rows.filter(undated).select(
            NUMBER, hour=pl.col("time").str.extract("^([0-9]+)").cast(pl.Int32)
        )
        before = pl.DataFrame([(0, self._day, self._hour)], headers.schema, orient="row")
        midnights = (pl.col("hour").diff() <= -12).fill_null(False).cum_sum()
        since_header = pl.col("day").is_not_null().cum_sum()
        days = in_line_order([before, headers, times]).with_columns(
            dated=pl.col("day").forward_fill() + pl.duration(days=midnights.over(since_header))
        )
        self._day, self._hour = days.select("dated", "hour").row(-1)
        dates = days.filter(pl.col("day").is_null(), NUMBER > 0)["dated"].cast(pl.String)
        return rows.with_columns(
            rows["date"].clone().scatter(rows.select(pl.arg_where(undated)).to_series(), dates)
        )


def _iis_decoded(fields: pl.DataFrame) -> pl.DataFrame:
    fields = plus_decoded(fields, "agent", "forwarded_for", "content_type")
    if "content_type" not in fields:
        return fields
    suffixed = pl.col("content_type").str.replace(" (xml|json)$", "+$1")
    return mend(fields, pl.col("content_type").str.contains(" "), content_type=suffixed)


W3C = [
    W3cFormat(),
    # IIS's own format, in local time.
    LineFormat(
        "w3c",
        "$client, $user, $date, $time, $service, $machine, $server, $duration_ms, $received, $bytes, "
        "$status, $win32_status, $method, $path, $query,",
        {"service": r"W3SVC[0-9]*"},
        extras=None,
    ),
]
