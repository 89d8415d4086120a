"""Sanity checks on parsed fields, since a format can match a line and still misread it."""

import polars as pl

from forefetch.logs.parsing.frames import sample

ROUTE_TEMPLATE = r"^[^?]*/(?:\[[\w.\[\]]+\]|:[A-Za-z]\w*|\{\w+\}|<[\w:]+>)(?:/|$)"

# What stands before a line, and is taken for its first fields by a format that merely fits.
_NOT_A_NAME = (
    r"^(?:[0-9]{4}-[0-9]{2}-[0-9]{2}|[0-9]{2}:[0-9]{2}:[0-9]{2}(?:[.,][0-9]+)?$|std(?:out|err)$|<[0-9]+>)"
)
_LONGEST_USUAL_SECONDS = 30
_ROWS_TO_JUDGE_URLS = 200


def is_plausible(fields: pl.DataFrame) -> bool:
    """Whether most clients and hosts could be such, and are not timestamps or the like."""
    names = [name for name in ("client", "host", "forwarded_for") if name in fields]
    return all(2 * fields[name].str.contains(_NOT_A_NAME).sum() <= fields.height for name in names)


def duration_scale(seconds: pl.Series, unit_is_named: bool) -> float:
    """The factor that corrects durations which were taken for seconds, but are in a smaller unit."""
    seconds = seconds.drop_nulls()
    if seconds.is_empty():
        return 1.0
    usual, scale = float(seconds.median()), 1.0  # type: ignore[arg-type]
    if not unit_is_named and usual >= 2 and (seconds >= 10).any() and (seconds == seconds.round()).all():
        scale = 1e-3
    while usual * scale >= _LONGEST_USUAL_SECONDS:
        scale *= 1e-3
    return scale


def doubt_about_urls(rows: pl.DataFrame) -> str | None:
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
