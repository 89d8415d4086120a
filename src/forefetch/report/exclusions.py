"""The URLs that no rule names, with the reasons and their true totals."""

from typing import NamedTuple

import polars as pl

from forefetch.browser.rules.approval import verdicts
from forefetch.report.redaction import shown_urls
from forefetch.traffic.kinds import is_embedded
from forefetch.traffic.safety.judgement import JudgedSite
from forefetch.traffic.safety.settings import REASON_TEXTS, Reason

_JUDGED_PER_REASON, _SHOWN_PER_REASON = 200, 15
_REQUESTS = pl.col("requests")


class Exclusions(NamedTuple):
    reasons: pl.DataFrame
    """Each `reason`, with all its `urls` and their `requests`, and how many are fetched `by_route`."""
    examples: pl.DataFrame
    """The busiest for each `reason`: `url`, the number of `urls` that are shown so, and their `requests`."""
    asset_urls: int
    """Nobody expects a rule for a style sheet, so those are only counted."""


def exclusions_of(site: JudgedSite) -> Exclusions:
    judged = verdicts(site, "publish").rename({"linkable": "by_route"})
    judged = judged.drop_nulls("reason").sort(-_REQUESTS, "url")
    asset = is_embedded(pl.col("url")) | (pl.col("reason") == REASON_TEXTS[int(Reason.NOT_A_PAGE)])
    excluded = judged.filter(~asset)
    examples = _first_of_each_reason(excluded, _JUDGED_PER_REASON)
    shown = shown_urls(examples["url"], site)
    examples = examples.with_columns(pl.col("url").replace_strict(shown, return_dtype=pl.String))
    return Exclusions(
        _totals(excluded, "reason"),
        _first_of_each_reason(_totals(examples, "reason", "url"), _SHOWN_PER_REASON),
        judged.height - excluded.height,
    )


def _first_of_each_reason(excluded: pl.DataFrame, rows: int) -> pl.DataFrame:
    return excluded.filter(pl.int_range(pl.len()).over("reason") < rows)


def _totals(excluded: pl.DataFrame, *by: str) -> pl.DataFrame:
    totals = excluded.group_by(by).agg(_REQUESTS.sum(), pl.col("by_route").sum(), urls=pl.len())
    return totals.sort(-_REQUESTS, *by)
