"""Converting a format's text fields to the typed columns of the request table."""

import polars as pl

from forefetch.logs.parsing.field_names import METHOD, ROLES
from forefetch.logs.parsing.frames import NUMBER, computed, has, mend, unless_empty
from forefetch.logs.parsing.times import TimeReader
from forefetch.logs.table import SCHEMA, Skip

_REQUEST = r"^\s*(?:(?<method>[A-Za-z][A-Za-z_-]{2,19}) +)?(?<url>\S.*?)(?: +(?i:HTTP)/\S*| -)?\s*$"
_ABSOLUTE = r"^(?:[A-Za-z][A-Za-z0-9+.-]*://)?(?:[^/?#@]*@)?(?<host>[^/?#]*)/?(?<rest>.*)$"
_NAMES_A_HOST = r"^(?:[A-Za-z][A-Za-z0-9+.-]*://|(?:[A-Za-z0-9-]+\.)+[A-Za-z]{2,}/)"
# In brackets, mapped from IPv4, or with a port: which shows by too many groups, or one too long.
_DRESSED_IPV6 = (
    r"^(?:\[(.*)\](?::[0-9]+)?|::ffff:([0-9.]+)(?::[0-9]+)?|((?:[^:]+:){7}[^:]+):[0-9]+|(.*):[0-9]{5})$"
)
_SECONDS = {"duration": 1.0, "duration_ms": 1e-3, "duration_us": 1e-6, "duration_ns": 1e-9}
_UNITS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9}
_HIT_OR_MISS = {
    "true": "HIT",
    "True": "HIT",
    "TRUE": "HIT",
    "false": "MISS",
    "False": "MISS",
    "FALSE": "MISS",
}
_HEADERS = [pl.col(name) for name in ("referrer", "agent", "forwarded_for")]
_URL, _HOST, _CLIENT = pl.col("url"), pl.col("host"), pl.col("client")


def typed(fields: pl.DataFrame, clock: TimeReader, timed: bool = True) -> pl.DataFrame:
    """`number`, the table's columns, and `skip`, which says why a row cannot be used."""
    texts = [name for name, kind in fields.schema.items() if name in ROLES and kind == pl.String]
    absent = (pl.lit(None, pl.String).alias(name) for name in (*SCHEMA, "skip") if name not in fields)
    rows = fields.with_columns(unless_empty(pl.col(texts)), *absent)
    # Varnish and Fastly write this for a header that was not sent.
    rows = rows.with_columns(pl.when(header != "(null)").then(header) for header in _HEADERS)
    if rows["user"].count():  # Apache writes "" for an empty name
        rows = rows.with_columns(unless_empty(pl.col("user").cast(pl.String).str.strip_chars('"')))
    if rows["cache_status"].count():  # a field such as cache_hit is true or false
        rows = rows.with_columns(pl.col("cache_status").cast(pl.String).replace(_HIT_OR_MISS))
    rows = _with_numbers(_with_host(_with_client(_with_target(rows))), has_status="status" in fields)
    rows = rows.with_columns(
        time=clock.read(rows.select(NUMBER, text=_time_text(rows))), duration=_duration(rows)
    )
    faults = {
        Skip.NO_REQUEST: _URL.is_null(),
        Skip.BAD_TIME: pl.col("time").is_null() & timed,
        Skip.BAD_NUMBER: pl.col("bad_number"),
    }
    reasons = (pl.when(fault).then(pl.lit(reason.value)) for reason, fault in faults.items())
    rows = mend(rows, pl.any_horizontal(faults.values()), skip=pl.coalesce("skip", *reasons))
    return rows.select("number", *SCHEMA, "skip")


def _time_text(rows: pl.DataFrame) -> pl.Expr:
    time, date = pl.col("time"), pl.col("date")
    if "date" not in rows or rows.schema["time"] != pl.String:
        return time
    time_of_day = time.str.head(3).str.contains(":", literal=True)
    return pl.when(time_of_day).then(date + " " + time).otherwise(pl.coalesce(time, date))


def _with_target(rows: pl.DataFrame) -> pl.DataFrame:
    """`method` and `url`, from a request line or from a path and a query."""
    if "request" in rows and rows["request"].count():
        request = pl.col("request")
        parts = request.str.extract_groups(_REQUEST).struct
        method, target = parts.field("method"), parts.field("url")
        # A bare word is no request; a time and a quote inside one are the start of another line.
        real = target.str.contains(r"^(?:/|\w+://)") | method.str.contains("^[A-Z_-]+$")
        real &= ~target.str.contains(r'^(?:HTTP/|-$)|[0-9]\] "')
        alone = pl.when(request.str.contains(f"(?i)^{METHOD}$")).then(
            request
        )  # its URL has a field of its own
        rows = mend(
            rows,
            request.is_not_null(),
            method=pl.coalesce("method", method, alone),
            url=pl.coalesce(_URL, pl.when(real).then(target)),
        )
    if "path" in rows:
        rows = rows.with_columns(url=pl.coalesce(_URL, "path"))
    if "query" in rows:
        query = unless_empty(pl.col("query").str.strip_prefix("?"))
        rows = mend(rows, query.is_not_null() & ~_URL.str.contains("?", literal=True), url=_URL + "?" + query)
    method = pl.col("method")
    rows = mend(rows, method >= "a", method=method.str.to_uppercase())
    return rows.with_columns(method.fill_null("GET"))


def _with_host(rows: pl.DataFrame) -> pl.DataFrame:
    if has(rows, unrooted := ~_URL.str.starts_with("/")):
        parts = _URL.str.extract_groups(_ABSOLUTE).struct
        host, url = pl.coalesce(parts.field("host"), _HOST), pl.coalesce("/" + parts.field("rest"), _URL)
        rows = mend(rows, unrooted & _URL.str.contains(_NAMES_A_HOST), host=host, url=url)
    if not rows["host"].count():
        return rows
    name = _HOST.str.strip_chars('"').str.to_lowercase()
    rows = computed(rows, host=name.str.strip_suffix(":80").str.strip_suffix(":443"))
    return rows.with_columns(pl.when(_HOST != "_").then(unless_empty(_HOST)))  # _ is nginx's catch-all


def _with_client(rows: pl.DataFrame) -> pl.DataFrame:
    """One address without port or brackets; a list in its place is a forwarded-for list."""
    forwarded = pl.col("forwarded_for")
    if rows["client"].has_nulls():
        rows = rows.with_columns(pl.coalesce(_CLIENT, forwarded))
    if not has(rows, _CLIENT.str.contains(r'[:,"(\[]')):
        return rows
    unquoted = _CLIENT.str.strip_chars('"()')
    rows = mend(
        rows,
        _CLIENT.str.contains('[,"(]'),
        client=unless_empty(unquoted.str.splitn(",", 2).struct[0].str.strip_chars()),
        forwarded_for=pl.coalesce(forwarded, pl.when(unquoted.str.contains(",")).then(unquoted)),
    )
    rows = mend(rows, _CLIENT.str.contains("^[^:]+:[0-9]+$"), client=_CLIENT.str.splitn(":", 2).struct[0])
    return mend(
        rows, _CLIENT.str.contains(_DRESSED_IPV6), client=_CLIENT.str.replace(_DRESSED_IPV6, "$1$2$3$4")
    )


def _with_numbers(rows: pl.DataFrame, has_status: bool) -> pl.DataFrame:
    status, size = pl.col("status"), pl.col("bytes")
    rows = rows.with_columns(
        pl.col("status", "bytes").cast(pl.Int64, strict=False), status_text=status, bytes_text=size
    )
    unread = {
        name: pl.col(name).is_null() & pl.col(f"{name}_text").is_not_null() for name in ("status", "bytes")
    }
    for name, where in unread.items():
        if rows[name].count() < rows[f"{name}_text"].count():
            rows = mend(rows, where, **{name: _whole_number(pl.col(f"{name}_text"))})
    return rows.with_columns(
        bad_number=unread["status"] | unread["bytes"] | (status > 999),
        # A request that was never answered has a status of -, -1 or 000.
        status=status.clip(0, 999).fill_null(0 if has_status else 200).cast(pl.Int16),
        bytes=pl.when(size >= 0).then(size),
    )


def _whole_number(text: pl.Expr) -> pl.Expr:
    """1,234 and 1.234 and 1 234, 200.0, 1.2E+03, and 200 OK."""
    grouped = text.str.contains(r"^[1-9][0-9]{0,2}(?:[,.'’\s][0-9]{3})+(?:[.,]0{1,2})?$")  # noqa: RUF001
    digits = text.str.replace(r"[.,]0{1,2}$", "").str.replace_all("[^0-9]", "")
    other = text.str.replace(r"^([0-9]{3}) [A-Za-z][A-Za-z ]+$", "$1").str.replace(",", ".").str.strip_chars()
    number = pl.when(grouped).then(digits).otherwise(other).cast(pl.Float64, strict=False)
    return pl.when(number == number.round()).then(number).cast(pl.Int64, strict=False)


def _duration(rows: pl.DataFrame) -> pl.Expr:
    units = {name: pl.lit(unit) for name, unit in _SECONDS.items()}
    # Seconds by the W3C's draft and in nginx, but whole milliseconds in IIS and most applications.
    text = pl.col("text")
    in_seconds = text.str.contains("[.,]") | text.str.starts_with("0.").any()  # JSON's 2.0 is read as 2
    units["time_taken"] = pl.when(in_seconds).then(1.0).otherwise(1e-3)
    logged = [
        _seconds(rows[name], unit) for name, unit in units.items() if name in rows and rows[name].count()
    ]
    if not logged:
        return pl.lit(None, pl.Float64)
    seconds = pl.coalesce(logged)
    return pl.when((seconds >= 0) & seconds.is_finite()).then(seconds.round(9))


def _seconds(values: pl.Series, unit: pl.Expr) -> pl.Series:
    text = pl.col("text")
    rows = values.to_frame("text").with_columns(seconds=text.cast(pl.Float64, strict=False) * unit)
    parts = text.str.replace(",", ".").str.extract_groups(r"^([0-9.]+) ?([mnuµ]?s)?$").struct
    own_unit = parts[1].replace_strict(_UNITS, default=None, return_dtype=pl.Float64)
    written = parts[0].cast(pl.Float64, strict=False) * pl.coalesce(own_unit, unit)
    return mend(rows, pl.col("seconds").is_null() & text.is_not_null(), seconds=written)["seconds"]
