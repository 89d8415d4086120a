"""The part that players, apps and package managers have in a log, and the cases that their requests show."""

import re
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np
import polars as pl

from forefetch.mining.case_settings import CaseSettings
from forefetch.mining.variable_cases.templates import LONGEST_CONSTANT
from forefetch.predict.case_listing import list_cases, list_variable_cases
from forefetch.report.redaction import legible, without_addresses
from forefetch.traffic.access import OF_PROGRAMS
from forefetch.traffic.dataset import Traffic
from forefetch.traffic.kinds import is_embedded
from forefetch.traffic.safety.judgement import JudgedSite
from forefetch.traffic.safety.redaction import HIDDEN, LEAST_ADDRESSES, redacted
from forefetch.traffic.safety.response_rules import RECORD
from forefetch.traffic.safety.url_rules import url_verdicts

AWAITED = pl.col("view") | OF_PROGRAMS

_NOTABLE_SHARE, _NOTABLE_REQUESTS = 0.2, 100
_MOST_JUDGED, _MOST_SHOWN = 200, 10
_VARIABLE = r":id[0-9]?|:name|\*"
_DIGEST = "[0-9a-f]{32,}"
_CASES = CaseSettings(length=1, min_confidence="50%")


@dataclass(frozen=True)
class Programs:
    share: float
    """Theirs, of the replayed requests that someone waits for. The rest are page views."""
    lead: bool
    """Whether they outweigh page views."""


def programs_in(traffic: Traffic) -> Programs | None:
    """None where they matter too little. Beside page views, their images count as little as a page's do."""
    items, views = traffic.requests.filter(OF_PROGRAMS)["item"], int(traffic.requests["view"].sum())
    calls = pl.select((~is_embedded(pl.lit(traffic.items["url"].gather(items)))).sum()).item()
    if items.is_empty() or (views and calls < max(_NOTABLE_REQUESTS, _NOTABLE_SHARE * (calls + views))):
        return None
    return Programs(len(items) / (len(items) + views), calls >= views)


def cases_of_programs(traffic: Traffic, site: JudgedSite) -> pl.DataFrame:
    """The commonest cases, fit to be shown to anyone: `problem`, `solution`, `count` and `confidence`.

    Those with `variables` come first. Of cases that are shown alike, the commonest stands for all.
    """
    theirs = replace(traffic, requests=traffic.requests.filter(OF_PROGRAMS))
    general, exact = (
        listing(theirs, _CASES)
        .with_columns(pl.col("problem", "solution").list.first())
        .drop_nulls("problem")
        .head(_MOST_JUDGED)
        for listing in (list_variable_cases, list_cases)
    )
    general = _renamed(general, _shown_templates(_texts(general), site))
    urls = traffic.items["url"].gather(theirs.requests["item"].unique())
    general = pl.DataFrame([_with_constants(case, urls) for case in general.to_dicts()], general.schema)
    exact = _renamed(exact, _shown_urls(_texts(exact), theirs, site))
    return pl.concat([general.with_columns(variables=True), exact.with_columns(variables=False)]).drop(
        "support"
    )


def _texts(cases: pl.DataFrame) -> pl.Series:
    return pl.concat([cases["problem"], cases["solution"]]).unique().alias("url")


def _renamed(cases: pl.DataFrame, names: dict[str, str]) -> pl.DataFrame:
    """The cases whose two sides both have a name, under those."""
    sides = pl.col("problem", "solution").replace_strict(names, default=None, return_dtype=pl.String)
    named = cases.with_columns(sides).drop_nulls()
    return named.unique(["problem", "solution"], keep="first", maintain_order=True).head(_MOST_SHOWN)


def _shown_templates(templates: pl.Series, site: JudgedSite) -> dict[str, str]:
    """Those that a cache may fetch by."""
    examples = templates.str.replace_all(rf"(?:{_VARIABLE})(?:[+-][0-9]+)?", "1")
    text = url_verdicts(examples, None, "cache", replace(site.rules, allow=(), hosts="*"))
    verdicts, _ = site.judge.with_copied_ids(examples, text, np.zeros(len(examples), RECORD), "cache")
    return {template: without_addresses(template) for template in templates.filter(verdicts == 0)}


def _with_constants(case: dict[str, Any], urls: pl.Series) -> dict[str, Any]:
    """Write a variable that has only one short value, such as the v1 or m4s of a URL, as that value."""
    pattern = "([^/]+?)".join(map(pl.escape_regex, re.split(_VARIABLE, case["problem"])))
    values = urls.str.extract_groups(f"^{pattern}$").struct.unnest().drop_nulls()
    names, unused = {}, (f":id{number if number > 1 else ''}" for number in count(1))
    for variable, column in zip(re.findall(_VARIABLE, case["problem"]), values, strict=True):
        if variable.startswith(":id"):
            is_constant = column.n_unique() == 1 and len(column[0]) <= LONGEST_CONSTANT
            names[variable] = column[0] if is_constant else next(unused)
    return case | {
        side: legible(re.sub(_VARIABLE, lambda found: names.get(found[0], found[0]), case[side]))
        for side in ("problem", "solution")
    }


def _shown_urls(urls: pl.Series, traffic: Traffic, site: JudgedSite) -> dict[str, str]:
    """The judge counts no program's address, lest browsers be told of its URLs, so they are counted here."""
    urls = urls.filter(~url_verdicts(urls, None, "cache", site.rules).random & ~site.hidden(urls))
    asked = traffic.requests.select(
        url=pl.lit(traffic.items["url"]).gather("item"),
        client=pl.lit(traffic.visitors["client"]).gather("visitor"),
    ).filter(pl.col("url").is_in(urls.implode()))
    clients = asked.group_by("url").agg(pl.col("client").n_unique())
    well_known = pl.col("url").is_in(clients.filter(pl.col("client") >= LEAST_ADDRESSES)["url"].implode())
    enough = 2**LEAST_ADDRESSES - 1  # a set of bits
    facts = site.facts.frame.with_columns(addresses=pl.when(well_known).then(enough).otherwise("addresses"))
    shown = redacted(urls, facts, site.hidden)
    return {url: legible(re.sub(_DIGEST, HIDDEN, text)) for url, text in shown.items()}
