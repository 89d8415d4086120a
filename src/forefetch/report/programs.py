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
from forefetch.traffic.safety.url_rules import is_denied, url_verdicts

AWAITED = pl.col("view") | OF_PROGRAMS

_NOTABLE_SHARE, _NOTABLE_REQUESTS = 0.2, 100
_MOST_JUDGED, _MOST_SHOWN = 200, 10
_VARIABLE = r":id[0-9]?|:name|\*"
_WITH_STEP = rf"(?:{_VARIABLE})(?:[+-][0-9]+)?"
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
    asked = _askers(theirs, site)
    general = _renamed(general, _shown_templates(_texts(general), asked, site))
    cases = [_with_constants(case, asked["url"]) for case in general.to_dicts()]
    general = pl.DataFrame(cases, general.schema)
    exact = _renamed(exact, _shown_urls(_texts(exact), asked, site))
    return pl.concat([general.with_columns(variables=True), exact.with_columns(variables=False)]).drop(
        "support"
    )


def _askers(traffic: Traffic, site: JudgedSite) -> pl.DataFrame:
    """Each `url` that is not denied, with enough of its `clients` to tell whether it is well known.

    The judge counts no program's address, lest browsers be told of its URLs, so they are counted here.
    """
    clients = pl.lit(traffic.visitors["client"]).gather("visitor").alias("clients")
    asked = (
        traffic.requests.select("item", clients)
        .group_by("item")
        .agg(pl.col("clients").unique().head(LEAST_ADDRESSES))
        .select("clients", url=pl.lit(traffic.items["url"]).gather("item"))
    )
    return asked.filter(~is_denied(asked["url"], site.rules))


def _pattern(template: str) -> str:
    """A regular expression for its URLs, with a group for each variable."""
    return f"^{'([^/]+?)'.join(map(pl.escape_regex, re.split(_WITH_STEP, template)))}$"


def _texts(cases: pl.DataFrame) -> pl.Series:
    return pl.concat([cases["problem"], cases["solution"]]).unique().alias("url")


def _renamed(cases: pl.DataFrame, names: dict[str, str]) -> pl.DataFrame:
    """The cases whose two sides both have a name, under those."""
    sides = pl.col("problem", "solution").replace_strict(names, default=None, return_dtype=pl.String)
    named = cases.with_columns(sides).drop_nulls()
    return named.unique(["problem", "solution"], keep="first", maintain_order=True).head(_MOST_SHOWN)


def _shown_templates(templates: pl.Series, asked: pl.DataFrame, site: JudgedSite) -> dict[str, str]:
    """Those that a cache may fetch by, and that several addresses used: their fixed text may be a name."""
    examples = templates.str.replace_all(_WITH_STEP, "1")
    text = url_verdicts(examples, None, "cache", replace(site.rules, allow=(), hosts="*"))
    verdicts, _ = site.judge.with_copied_ids(examples, text, np.zeros(len(examples), RECORD), "cache")
    return {
        template: template
        for template in templates.filter(verdicts == 0)
        if asked["clients"].filter(asked["url"].str.contains(_pattern(template))).explode().n_unique()
        >= LEAST_ADDRESSES
    }


def _with_constants(case: dict[str, Any], urls: pl.Series) -> dict[str, Any]:
    """Write a variable that has only one short value, such as the v1 or m4s of a URL, as that value."""
    values = urls.str.extract_groups(_pattern(case["problem"])).struct.unnest().drop_nulls()
    names, unused = {}, (f":id{number if number > 1 else ''}" for number in count(1))
    for variable, column in zip(re.findall(_VARIABLE, case["problem"]), values, strict=True):
        if variable.startswith(":id"):
            is_constant = column.n_unique() == 1 and len(column[0]) <= LONGEST_CONSTANT
            names[variable] = column[0] if is_constant else next(unused)
    return case | {
        side: legible(without_addresses(re.sub(_VARIABLE, lambda one: names.get(one[0], one[0]), case[side])))
        for side in ("problem", "solution")
    }


def _shown_urls(urls: pl.Series, asked: pl.DataFrame, site: JudgedSite) -> dict[str, str]:
    urls = urls.filter(~url_verdicts(urls, None, "cache", site.rules).random & ~site.hidden(urls))
    well_known = pl.col("url").is_in(
        asked.filter(pl.col("clients").list.len() >= LEAST_ADDRESSES)["url"].implode()
    )
    enough = 2**LEAST_ADDRESSES - 1  # a set of bits
    facts = site.facts.frame.with_columns(addresses=pl.when(well_known).then(enough).otherwise("addresses"))
    shown = redacted(urls, facts, site.hidden)
    return {url: legible(re.sub(_DIGEST, HIDDEN, text)) for url, text in shown.items()}
