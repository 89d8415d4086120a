"""The report's charts as plain data, which static/charts.js draws."""

from typing import Any

import polars as pl

from forefetch.report import figures
from forefetch.report.findings import Findings
from forefetch.report.overview import LONG_VISIT
from forefetch.report.tables import POLICY_NAMES
from forefetch.report.trials import CASE_LENGTHS, EXPIRY_POLICIES, STRATEGIES

Chart = dict[str, Any]

# predictive-gdsf often lies right on top of gdsf, which has to show through.
_LINES = {"unlimited": "bound", "predictive-gdsf": "dotted"}


def charts_of(findings: Findings) -> dict[str, Chart]:
    """By the name that the template gives each canvas. A chart with nothing to show is left out."""
    trials = findings.trials
    charts = _gain(findings) | _paths(findings.listings.paths) | _habits(findings.listings.habits)
    charts |= _visit_lengths(findings.visits.lengths)
    if trials.full and trials.evaluation is not None:
        charts |= _predictors(trials.evaluation.predictors)
    if trials.full and trials.simulation is not None:
        charts |= _caches(trials.simulation.runs)
    if trials.expiry is not None:
        charts |= _expiry(trials.expiry)
    return charts


def _gain(findings: Findings) -> dict[str, Chart]:
    plan = findings.plan
    curve = [point for point in plan.estimate.curve if point.waste is not None]
    if not plan.enough_evidence or not curve:
        return {}
    points = [
        {
            "x": point.waste,
            "y": point.instant,
            "low": point.instant_interval[0],
            "high": point.instant_interval[1],
            "budget": point.budget,
            "chosen": point == plan.estimate.chosen and not plan.refusal,
        }
        for point in curve
    ]
    return {"gain": {"kind": "gain", "points": points}}


def _paths(paths: pl.DataFrame) -> dict[str, Chart]:
    if paths.is_empty():
        return {}
    flows = []
    labels: dict[str, str] = {}
    columns: dict[str, int] = {}
    for step, page, url, visits in paths.iter_rows():
        source, target = f"{step} {page}", f"{step + 1} {url}"
        flows.append({"from": source, "to": target, "flow": visits})
        labels |= {source: page, target: url}
        columns |= {source: step, target: step + 1}
    return {"paths": {"kind": "flow", "flows": flows, "labels": labels, "columns": columns}}


def _visit_lengths(lengths: tuple[int, ...]) -> dict[str, Chart]:
    if not lengths:
        return {}
    labels = [str(pages) for pages in range(1, len(lengths) + 1)]
    labels[-1] += "+" * (len(lengths) == LONG_VISIT)
    return {
        "visits": {"kind": "counts", "labels": labels, "x": "Page views in the visit", "values": lengths},
    }


def _predictors(scores: pl.DataFrame) -> dict[str, Chart]:
    def series(names: tuple[str, ...], columns: dict[str, str]) -> list[Chart]:
        rows = scores.filter(pl.col("name").is_in(names))
        return [{"name": name, "values": rows[column].to_list()} for column, name in columns.items()]

    lengths = [name.removeprefix("cb") for name in CASE_LENGTHS]
    by_length = series(CASE_LENGTHS, {"precision": "precision", "top1": "top 1", "coverage": "coverage"})
    by_strategy = series(STRATEGIES, {"precision": "precision", "top1": "top 1", "top3": "top 3"})
    return {
        "lengths": {
            "kind": "lines",
            "labels": lengths,
            "x": "Last requests used (cb1 to cb5)",
            "series": by_length,
        },
        "strategies": {"kind": "bars", "labels": STRATEGIES, "series": by_strategy},
    }


def _expiry(runs: pl.DataFrame) -> dict[str, Chart]:
    lifetimes = runs["lifetime"].unique(maintain_order=True)
    labels = [f"Kept {figures.lifetime(seconds)}" if seconds else "As logged" for seconds in lifetimes]
    series = [
        {"name": POLICY_NAMES[policy], "values": runs.filter(policy=policy)["page_hit_rate"].to_list()}
        for policy in EXPIRY_POLICIES
    ]
    return {"expiry": {"kind": "bars", "labels": labels, "series": series}}


def _caches(runs: pl.DataFrame) -> dict[str, Chart]:
    sizes = runs.select("cache_size", "cache_bytes").unique(maintain_order=True)
    labels = [[share, figures.size(capacity)] for share, capacity in sizes.iter_rows()]
    policies = runs.partition_by("policy", as_dict=True)
    return {
        rate: {
            "kind": "lines",
            "labels": labels,
            "x": "Cache size",
            "series": [
                {"name": name, "values": own[rate].to_list(), "line": _LINES.get(name)}
                for (name,), own in reversed(policies.items())
            ],
        }
        for rate in ("hit_rate", "byte_hit_rate")
    }


def _habits(curves: pl.DataFrame) -> dict[str, Chart]:
    return {
        f"{visitor} {support}": {
            "kind": "supports",
            "threshold": own["threshold"][0],
            "series": [
                {
                    "name": line["url"][0],
                    "points": line.select(x="transaction", y=pl.col(support).round(4)).to_dicts(),
                }
                for line in own.partition_by("line")
            ],
        }
        for (visitor,), own in curves.partition_by("visitor", as_dict=True).items()
        for support in ("plain_support", "support")
    }
