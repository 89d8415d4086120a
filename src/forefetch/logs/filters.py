"""Filtering requests by --since, --until, --host, --include and --exclude."""

import polars as pl

from forefetch.logs.options import ReadOptions
from forefetch.logs.parsing.frames import NUMBER, has
from forefetch.logs.table import ParsedLog, Skip

# How many requests after a page its first asset or click may come, on the busiest of servers.
LOOKAHEAD = 20_000

_URL, _HOST, _TIME = pl.col("url"), pl.col("host"), pl.col("time")


def drop(rows: pl.DataFrame, where: pl.Expr, reason: Skip, account: ParsedLog, file: str) -> pl.DataFrame:
    where = where.fill_null(False)
    if not has(rows, where):
        return rows
    text = pl.concat_str("method", pl.concat_str(_HOST, _URL, ignore_nulls=True), separator=" ")
    account.skip(reason, file, rows.filter(where).select(NUMBER, line=text))
    return rows.filter(~where)


def filtered(rows: pl.DataFrame, options: ReadOptions, account: ParsedLog, file: str) -> pl.DataFrame:
    """The rows that the options keep. Those with no host are left to `SiteChooser`."""
    tests = []
    if options.since:
        tests.append((options.since > _TIME, Skip.TIME))
    if options.until:
        tests.append((options.until <= _TIME, Skip.TIME))
    if options.host:
        tests.append((~_is_site(_HOST, options.host), Skip.HOST))
    if options.include:
        tests.append((~pl.any_horizontal(map(_URL.str.contains, options.include)), Skip.URL))
    if options.exclude:
        tests.append((pl.any_horizontal(map(_URL.str.contains, options.exclude)), Skip.URL))
    for unwanted, reason in tests:
        rows = drop(rows, unwanted, reason, account, file)
    return rows


def filtered_table(table: pl.DataFrame, options: ReadOptions, account: ParsedLog) -> pl.DataFrame:
    """The rows that the options keep, of a request table that is already in memory."""
    rows = filtered(table.with_row_index("number", 1), options, account, "the frame")
    if options.host:
        rows = SiteChooser(options.host, account, "the frame").choose(rows, last=True)
    return rows.drop("number")


class SiteChooser:
    """Picks one site's requests where the log names no host.

    A request is the site's if its referrer is on the site, or if the same client soon gives it as a
    referrer on the site, as the assets of a landing page do. Where that client does not, another can.
    """

    def __init__(self, site: str, account: ParsedLog, file: str) -> None:
        self._site, self._account, self._file = site, account, file
        self._waiting: list[pl.DataFrame] = []

    def choose(self, rows: pl.DataFrame, last: bool) -> pl.DataFrame:
        """The rows that can be decided now; the newest wait for what follows them."""
        rows = pl.concat([*self._waiting, rows])
        if not rows["host"].has_nulls():
            self._waiting = []
            return rows
        decided = rows.height if last else max(rows.height - LOOKAHEAD, 0)
        self._waiting = [rows.slice(decided)]
        foreign = _HOST.is_null() & pl.lit(~self._belongs(rows).head(decided))
        kept = drop(rows.head(decided), foreign, Skip.HOST, self._account, self._file)
        return kept.with_columns(_HOST.fill_null(pl.lit(self._site)))

    def _belongs(self, rows: pl.DataFrame) -> pl.Series:
        parts = pl.col("referrer").str.extract_groups(r"^https?://([^/?#]+)/?([^#]*)").struct
        on_site = _is_site(parts[0].str.to_lowercase(), self._site).fill_null(False)
        # Arrivals name no page as their referrer. Every site has a home page, and fonts cite style sheets.
        lands = (parts[1].fill_null("") == "") & (_URL != "/") & ~_URL.str.contains(".css", literal=True)
        rows = rows.select(
            pl.col("client").fill_null(""), _URL, on_site=on_site, page="/" + parts[1], lands=lands
        )
        rows = rows.with_row_index("row")
        own, anyone = _next_mention(rows, ["client", "url"]), _next_mention(rows, ["url"])
        return rows["on_site"] | own.fill_null(anyone & rows["lands"]).fill_null(False)


def _next_mention(rows: pl.DataFrame, same: list[str]) -> pl.Series:
    """Whether the next referrer with each row's URL as its path is on the site; null if none comes soon."""
    mentions = rows.filter(pl.col("on_site") | (pl.col("page") != "/")).select(
        "row", "client", url="page", here="on_site"
    )
    return rows.join_asof(
        mentions, on="row", by=same, strategy="forward", tolerance=LOOKAHEAD, check_sortedness=False
    )["here"]


def _is_site(host: pl.Expr, site: str) -> pl.Expr:
    """With or without www, and on any port unless `site` names one."""
    site = site.removeprefix("www.").removesuffix(":80").removesuffix(":443")
    host = host.str.strip_prefix("www.")
    return (host == site) | host.str.starts_with(f"{site}:")
