"""Parsing the times of a log, however they are written, to UTC."""

import logging
import re
from collections.abc import Callable
from functools import partial

import polars as pl

from forefetch.errors import ForefetchError
from forefetch.logs.parsing.frames import mend, sample

UTC_TIME = pl.Datetime("us", "UTC")
DATE_ORDERS = ("dmy", "mdy")
FIXED_ZONE = re.compile(r"([+-])([01]\d):?([0-5]\d)")

_TEXT, _TIME = pl.col("text"), pl.col("time")
_YEARS_1970_TO_2200 = (0, 7_258_118_400 * 10**6)
_MONTHS = {
    name: str(n) for n, name in enumerate(re.findall("...", "janfebmaraprmayjunjulaugsepoctnovdec"), 1)
}
_ANY_SPELLING = (
    r"(?i)^[\s\[]*(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +)?"
    r"(?<first>[0-9]{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?<mark>[-/. ])[ ]*"
    r"(?<second>[0-9]{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?[-/., ]+(?<third>[0-9]{1,4})"
    r"(?:(?:[T:_, @]+| at )(?<hour>[0-9]{1,2}):(?<minute>[0-9]{2})"
    r"(?::(?<seconds>[0-9]{2})(?:[.,](?<fraction>[0-9]+))?)?\s*(?:(?<half>[ap])\.?m\.?)?)?"
    r"\s*(?<utc>Z|UTC|GMT)?(?:(?<hours>[+-][0-9]{1,2}?):?(?<minutes>[0-9]{2})?(?: [a-z]{3,5})?)?[\s\]]*$"
)


class TimeReader:
    """Reads the times of one file, remembering how the file spells them."""

    def __init__(self, file: str, zone: str = "UTC", time_format: str | None = None) -> None:
        self._file, self._zone = file, zone
        self._date_order = time_format if time_format in DATE_ORDERS else None
        self._said_no_seconds = False
        self._spellings: list[Callable[[pl.DataFrame], pl.Expr]] = [_ncsa, self._number]
        self._spellings += [
            partial(self._formatted, spelling)
            for spelling in (
                "%Y-%m-%dT%H:%M:%S%.f%#z",
                "%Y-%m-%d %H:%M:%S%.f",
                "%Y-%m-%dT%H:%M:%S%.f",
                "%Y-%m-%d %H:%M:%S%.f%#z",
                "%d/%b/%Y:%H:%M:%S%.f",
                "%a %b %e %H:%M:%S %Y",
                "%Y%m%d%H%M%S",
            )
        ]
        self._in_use: list[Callable[[pl.DataFrame], pl.Expr]] = []
        if time_format and not self._date_order:
            self._in_use.append(partial(self._formatted, time_format))

    def read(self, rows: pl.DataFrame) -> pl.Series:
        """The times in the column `text`, null where there is none. `number` serves error messages."""
        if isinstance(kind := rows.schema["text"], pl.Datetime):
            time = _TEXT.dt.cast_time_unit("us")
            return rows.select(time=time.cast(UTC_TIME) if kind.time_zone else self._local(time)).to_series()
        unread = _TIME.is_null() & _TEXT.is_not_null()
        rows = rows.with_columns(time=pl.lit(None, UTC_TIME))
        for spelling in [*self._in_use, *(other for other in self._spellings if other not in self._in_use)]:
            if rows["time"].null_count() == rows["text"].null_count():
                return rows["time"]
            if spelling in self._in_use or self._starts_using(spelling, sample(rows.filter(unread), 50)):
                rows = mend(rows, unread, time=spelling(rows)).with_columns(_plausible(_TIME))
        if (places := rows.select(pl.arg_where(unread)).to_series()).is_empty():
            return rows["time"]
        return rows["time"].scatter(places, self._any_spelling(rows[places], 2 * len(places) < rows.height))

    def _starts_using(self, spelling: Callable[[pl.DataFrame], pl.Expr], rows: pl.DataFrame) -> bool:
        if fits := bool(rows.select(_plausible(spelling(rows)).count()).item()):
            self._in_use.append(spelling)
        return fits

    def _local(self, time: pl.Expr) -> pl.Expr:
        if fixed := FIXED_ZONE.fullmatch(self._zone):
            minutes = int(fixed[1] + "1") * (int(fixed[2]) * 60 + int(fixed[3]))
            return (time - pl.duration(minutes=minutes)).dt.replace_time_zone("UTC")
        return time.dt.replace_time_zone(self._zone, ambiguous="earliest", non_existent="null").cast(UTC_TIME)

    def _formatted(self, spelling: str, _: pl.DataFrame) -> pl.Expr:
        time = _TEXT.str.to_datetime(spelling, time_unit="us", strict=False, cache=False)
        return time if re.search(r"%[#:]*z|%\+", spelling) else self._local(time)

    def _number(self, rows: pl.DataFrame) -> pl.Expr:
        """Time since 1970 in a unit told by its magnitude, or a spreadsheet's count of days."""
        # In 1.71279E+18 a spreadsheet has rounded the time away.
        number = pl.when(~_TEXT.str.contains(r"^.{0,10}[eE]")).then(_TEXT.cast(pl.Float64, strict=False))
        if rows.head(1000).select(number.is_between(30_000, 60_000).all() & (number.count() > 0)).item():
            milliseconds = ((number - 25_569) * 86_400_000).round()
            return self._local(_since_1970(milliseconds * 1000))
        scale = pl.when(number < 1e11).then(1e6).when(number < 1e14).then(1e3).when(number < 1e17).then(1.0)
        return _since_1970(number * scale.otherwise(1e-3)).dt.replace_time_zone("UTC")

    def _any_spelling(self, rows: pl.DataFrame, exceptions: bool) -> pl.Series:
        """Take the text apart, which reads dates as people and spreadsheets write them."""
        parts = rows.with_columns(_TEXT.str.extract_groups(_ANY_SPELLING).struct.unnest())
        if exceptions and not self._date_order:
            # Among times that a machine wrote, 4-03-15 is a damaged line and no reason to stop.
            day = pl.max_horizontal(pl.col("first", "second").cast(pl.Int32, strict=False))
            unsure = _IN_DOUBT & ((day <= 12) | (pl.col("third").str.len_bytes() < 4))
            parts = mend(parts, unsure, first=pl.lit(None, pl.String))
        elif not exceptions:
            self._check_seconds(parts)
        first, second, third = pl.col("first"), pl.col("second"), pl.col("third")
        year_first = first.str.contains("^[0-9]{4}$")
        month_first = first.str.contains("^[A-Za-z]") | (_IN_DOUBT & (self._order_of(parts) == "mdy"))
        year = pl.when(year_first).then(first).otherwise(third).str.replace("^([0-6].)$", "20$1")
        month = pl.when(month_first).then(first).otherwise(second).str.head(3).str.to_lowercase()
        day = pl.when(year_first).then(third).when(month_first).then(second).otherwise(first)
        hour, half = pl.col("hour").cast(pl.Int32).fill_null(0), pl.col("half").str.to_lowercase()
        hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "p"))
        rest = (pl.col(name).fill_null("00") for name in ("minute", "seconds", "fraction"))
        date = year.str.replace("^(..)$", "19$1"), month.replace(_MONTHS), day
        time = pl.format("{}-{}-{} {}:{}:{}.{}", *date, hour, *rest)
        time = time.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False)
        offset = (pl.col("hours") + pl.col("minutes").fill_null("00")).cast(pl.Int32)
        offset = pl.coalesce(offset, pl.when(pl.col("utc").is_not_null()).then(0))
        time = pl.when(offset.is_null()).then(self._local(time)).otherwise(_at_offset(time, offset))
        return parts.select(_plausible(time)).to_series()

    def _order_of(self, parts: pl.DataFrame) -> str | None:
        """Whether 01/02/2024 has the day or the month first, as the dates around it show."""
        dates = parts.filter(_IN_DOUBT).with_columns(pl.col("first", "second").cast(pl.Int32))
        dates = dates.filter(pl.col("first") != pl.col("second"))
        if self._date_order is None and dates.height:
            day_first, month_first = dates.select((pl.col("first", "second") > 12).any()).row(0)
            if day_first == month_first:
                raise ForefetchError(
                    f"{self._file}, line {dates['number'][0]}: the date in {dates['text'][0]!r} could "
                    "have the day or the month first; pass --time-format dmy or --time-format mdy."
                )
            self._date_order = "dmy" if day_first else "mdy"
        return self._date_order

    def _check_seconds(self, parts: pl.DataFrame) -> None:
        if not self._said_no_seconds and parts["first"].count() > 1 and not parts["seconds"].count():
            self._said_no_seconds = True
            logging.getLogger("forefetch").warning(
                "The times in %s have no seconds, as after saving from a spreadsheet.", self._file
            )


_IN_DOUBT = (pl.col("first") + "/" + pl.col("second")).str.contains("^[0-9]{1,2}/[0-9]+$") & (
    pl.col("mark") != "."
)


def _ncsa(_: pl.DataFrame) -> pl.Expr:
    # Polars reads a time without a zone several times faster, so the offset is applied by hand.
    time = _TEXT.str.head(20).str.to_datetime("%d/%b/%Y:%H:%M:%S", time_unit="us", strict=False, cache=False)
    offset = _TEXT.str.tail(5).cast(pl.Int32, strict=False)
    return pl.when(_TEXT.str.len_bytes() == 26).then(_at_offset(time, offset))


def _at_offset(time: pl.Expr, hhmm: pl.Expr) -> pl.Expr:
    minutes = hhmm - 40 * (hhmm / 100).cast(pl.Int32)  # the cast rounds towards zero
    return (time.cast(pl.Int64) - minutes.cast(pl.Int64) * 60_000_000).cast(UTC_TIME)


def _since_1970(microseconds: pl.Expr) -> pl.Expr:
    possible = pl.when(microseconds.is_between(*_YEARS_1970_TO_2200)).then(microseconds)
    return possible.round().cast(pl.Int64, strict=False).cast(pl.Datetime("us"))


def _plausible(time: pl.Expr) -> pl.Expr:
    return pl.when(time.cast(pl.Int64).is_between(*_YEARS_1970_TO_2200)).then(time)
