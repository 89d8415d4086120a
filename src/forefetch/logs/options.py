"""The reading options, checked and converted to the form that the readers use."""

import zoneinfo
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Any

import polars as pl

from forefetch.errors import ForefetchError, UsageError
from forefetch.logs.parsing.field_names import ROLES
from forefetch.logs.parsing.times import DATE_ORDERS, FIXED_ZONE, TimeReader
from forefetch.options import LogOptions
from forefetch.units import seconds


@dataclass(frozen=True)
class ReadOptions:
    format: str | None
    fields: Mapping[str, str]  # role -> the log's own name for it
    since: datetime | None
    until: datetime | None
    host: str | None
    include: tuple[str, ...]
    exclude: tuple[str, ...]
    timezone: str
    time_format: str | None


def read_options(**keywords: Any) -> ReadOptions:
    """Check the reading options, and convert them to the form that the readers use."""
    given = LogOptions(**keywords)
    zone = _zone(given.timezone or "UTC")
    start, end = _moment("--since", given.since, zone), _moment("--until", given.until, zone)
    if start and end and start >= end:
        raise UsageError(f"--since {given.since} is not before --until {given.until}.")
    return ReadOptions(
        format=given.format,
        fields=_fields(given.field or ()),
        since=start,
        until=end,
        host=given.host and given.host.lower().strip().split("://")[-1].split("/")[0],
        include=_patterns(given.include),
        exclude=_patterns(given.exclude),
        timezone=zone,
        time_format=checked_time_format(given.time_format),
    )


def _each(values: Iterable[str] | str | None) -> tuple[str, ...]:
    return (values,) if isinstance(values, str) else tuple(values or ())


def _fields(field: Mapping[str, str] | Iterable[str] | str) -> dict[str, str]:
    pairs = [f"{role}={name}" for role, name in field.items()] if isinstance(field, Mapping) else _each(field)
    fields = {role.strip(): name.strip() for role, _, name in (pair.partition("=") for pair in pairs)}
    for role, name in fields.items():
        if role not in ROLES or not name:
            raise UsageError(
                f"--field takes COLUMN=NAME, as in url=path; the columns are {', '.join(ROLES)}."
            )
    return fields


def _patterns(patterns: Iterable[str] | str | None) -> tuple[str, ...]:
    for pattern in (patterns := _each(patterns)):
        try:
            pl.Series([""]).str.contains(pattern)
        except pl.exceptions.PolarsError as error:
            raise UsageError(
                f"{pattern!r} is not a regular expression, such as '^/api/' or '\\.png$'."
            ) from error
    return patterns


def _zone(name: str) -> str:
    if name.upper() == "UTC" or FIXED_ZONE.fullmatch(name):
        return name.upper()
    try:
        zoneinfo.ZoneInfo(name)
        pl.Series([datetime(2000, 1, 1)]).dt.replace_time_zone(name)
    except (KeyError, ValueError, OSError, pl.exceptions.PolarsError) as error:
        raise UsageError(f"{name!r} is not a time zone such as UTC, Europe/Paris or +05:30.") from error
    return name


def checked_time_format(spelling: str | None) -> str | None:
    if spelling is None or spelling in DATE_ORDERS:
        return spelling
    spelling = spelling.replace(".%f", "%.f")  # Python's fraction of a second, as Polars writes it
    try:
        written = pl.Series([datetime(2001, 2, 3, 4, 5, tzinfo=UTC)]).dt.strftime(spelling)
        written.str.to_datetime(spelling)
    except pl.exceptions.PolarsError as error:
        raise UsageError(f"{spelling!r} is not dmy, mdy or a format such as '%d.%m.%Y %H:%M:%S'.") from error
    return spelling


def _moment(option: str, value: str | date | None, zone: str) -> datetime | None:
    if value is None:
        return None
    text = str(value).strip()
    try:
        if text.replace(".", "").isdigit() and len(text) < 9:  # a year, or an age without its unit
            raise ValueError(text)
        moment: datetime | None = (
            TimeReader(option, zone).read(pl.DataFrame({"number": 1, "text": text})).item()
        )
        return moment or datetime.now(UTC) - timedelta(seconds=seconds(text))
    except (ForefetchError, ValueError, OverflowError) as error:
        expected = "a time such as 2024-05-01 or 2024-05-01T12:00, or an age such as 7d"
        raise UsageError(f"{option} {text!r} is not {expected}.") from error
