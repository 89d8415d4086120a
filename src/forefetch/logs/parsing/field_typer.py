"""Converting a file's text fields to typed rows, and noticing URLs and units that were misread."""

import polars as pl

from forefetch.logs.dialects.base import internal
from forefetch.logs.formats.base import Format
from forefetch.logs.options import ReadOptions
from forefetch.logs.parsing.columns import typed
from forefetch.logs.parsing.field_names import ROUTE_TEMPLATE
from forefetch.logs.parsing.frames import sample
from forefetch.logs.parsing.times import TimeReader
from forefetch.logs.table import SCHEMA

_IDS_KEPT = 100_000
_LONGEST_USUAL_SECONDS = 30
_ROWS_TO_JUDGE_URLS = 200


class FieldTyper:
    """Converts one file's fields, remembering what earlier lines showed of its times and units."""

    def __init__(self, file: str, options: ReadOptions, format: Format | None = None) -> None:
        zone, time_format = (format.timezone, format.time_format) if format else (None, None)
        self._clock = TimeReader(file, zone or options.timezone, options.time_format or time_format)
        self._local_clock = TimeReader(file, options.timezone, options.time_format)
        self._timed = None if format is None or format.timed else False
        unit_given = any(role.startswith("duration") for role in options.fields)
        self._duration_scale = 1.0 if unit_given or (format and not format.names_fields) else None
        self._latest_ids = pl.Series(dtype=pl.String)
        self._checked_urls = False
        self.doubts: list[str] = []
        """What may have been misread, in sentences for the user."""

    def __call__(self, fields: pl.DataFrame) -> pl.DataFrame:
        if self._timed is None and "client" in fields and fields["client"].count():
            # A clickstream that was saved as a table has a time column with nothing in it.
            times = fields.select(pl.col("^(time|date)$").cast(pl.String).str.len_bytes().max() > 0)
            self._timed = any(times.row(0)) if times.width else True
        clock = self._local_clock if "local_time" in fields else self._clock
        rows = typed(self._once_each(fields), clock, self._timed is not False)
        if not self._checked_urls and rows["url"].count():
            self._checked_urls = True
            self.doubts += filter(None, [_doubt_about_urls(rows.drop_nulls("url"))])
        return self._in_seconds(rows, fields)

    def _once_each(self, fields: pl.DataFrame) -> pl.DataFrame:
        """Skip the further records of a request that has several."""
        if "request_id" not in fields:
            return fields
        request = pl.col("request_id")
        if "skip" in fields:
            request = pl.when(pl.col("skip").is_null()).then(request)
        seen = ~request.is_first_distinct() | request.is_in(self._latest_ids.implode())
        self._latest_ids = pl.concat([self._latest_ids, fields.select(request).to_series()]).tail(_IDS_KEPT)
        return internal(fields, "request_id", seen & (request != ""))

    def _in_seconds(self, rows: pl.DataFrame, fields: pl.DataFrame) -> pl.DataFrame:
        if self._duration_scale is None and rows["duration"].count():
            is_our_table = SCHEMA.keys() <= {*fields.columns, "tags"}  # which version 0.2 did not write
            scale = 1.0 if is_our_table else _duration_scale(rows["duration"], "duration" not in fields)
            self._duration_scale = scale
            if scale != 1:
                self.doubts.append(
                    f"The durations are too long for requests, so they were divided by {1 / scale:,.0f}; "
                    "name their unit with --field duration=NAME, duration_ms=NAME or duration_us=NAME."
                )
        if self._duration_scale in (None, 1):
            return rows
        return rows.with_columns((pl.col("duration") * self._duration_scale).round(9))


def _duration_scale(seconds: pl.Series, unit_is_named: bool) -> float:
    """The factor that corrects durations which were taken for seconds, but are in a smaller unit."""
    usual, scale = float(seconds.median()), 1.0  # type: ignore[arg-type]
    if not unit_is_named and usual >= 2 and (seconds >= 10).any() and (seconds == seconds.round()).all():
        scale = 1e-3
    while usual * scale >= _LONGEST_USUAL_SECONDS:
        scale *= 1e-3
    return scale


def _doubt_about_urls(rows: pl.DataFrame) -> str | None:
    """What the user should be told, if these do not look like the URLs that visitors asked for."""
    urls = sample(rows, 1000)["url"]
    if 5 * urls.str.contains(ROUTE_TEMPLATE).sum() > len(urls):
        return "The URLs look like routes, such as /users/:id; name the real ones with --field url=NAME."
    paths = urls.str.splitn("?", 2).struct[0]
    if len(urls) >= _ROWS_TO_JUDGE_URLS and urls.n_unique() == len(urls) > 4 * paths.n_unique():
        return (
            "No URL comes twice, though their paths do, as when a gateway adds a parameter; "
            "name the client's own URL with --field url=NAME."
        )
    return None
