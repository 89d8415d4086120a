"""The report as one HTML file that needs no network and can reach none, with the data of its charts."""

from base64 import b64encode
from contextlib import suppress
from hashlib import sha256
from importlib.resources import files
from inspect import getmembers, isfunction
from pathlib import Path
from typing import Any

import jinja2
import polars as pl
from jinja2.bccache import Bucket

from forefetch import __version__
from forefetch.files import cache_folder
from forefetch.report import figures
from forefetch.report.answer import answer_to, beside_the_estimate, on_a_small_cache, remarks_on
from forefetch.report.commands import Commands
from forefetch.report.findings import LONG_VISIT, Findings
from forefetch.report.redaction import without_addresses
from forefetch.report.trials import CASE_LENGTHS, EXPIRY_POLICIES, STRATEGIES

_STYLES = ("report.css", "tables.css", "media.css")
_LIBRARIES = ("vendor/chart.umd.min.js", "vendor/chartjs-chart-sankey.min.js")
_SCRIPTS = (*_LIBRARIES, "controls.js", "charts.js", "lookup.js")
Chart = dict[str, Any]

# predictive-gdsf often lies right on top of gdsf, which has to show through.
_LINES = {"unlimited": "bound", "predictive-gdsf": "dotted"}


class _TemplateCache(jinja2.FileSystemBytecodeCache):
    """Keeps compiled templates, as compiling them is a tenth of a short run. A failure is only a miss."""

    def load_bytecode(self, bucket: Bucket) -> None:
        with suppress(Exception):
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            Path(self.directory).mkdir(parents=True, exist_ok=True)
            super().dump_bytecode(bucket)


def render(findings: Findings) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("forefetch.report"),
        bytecode_cache=_TemplateCache(f"{cache_folder()}/templates-{__version__}-{jinja2.__version__}"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= dict(getmembers(figures, isfunction), without_addresses=without_addresses)
    style, scripts = "".join(map(_static, _STYLES)), [_static(name) for name in _SCRIPTS]
    commands = Commands(findings, None)
    return environment.get_template("report.html").render(
        vars(findings),
        sampled=findings.sampled,
        unit=findings.unit,
        cache_leads=findings.cache_leads,
        estimated=findings.estimated,
        answer=answer_to(findings, commands),
        commands=commands,
        beside_the_estimate=beside_the_estimate(findings),
        small_cache=on_a_small_cache(findings),
        example_url=next((url for url in findings.listings.pages["page"] if url != "/"), "/pricing"),
        names=figures,
        remarks=remarks_on(findings),
        charts=_charts_of(findings),
        style=style,
        scripts=scripts,
        policy=_content_policy(style, scripts),
        version=__version__,
    )


def _static(name: str) -> str:
    return files("forefetch.report").joinpath("static", name).read_text(encoding="utf-8")


def _content_policy(style: str, scripts: list[str]) -> str:
    """Only these very scripts may run, so that even markup that slipped through would do nothing."""
    return (
        f"default-src 'none'; script-src {' '.join(map(_hash, scripts))}; style-src {_hash(style)}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )


def _hash(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"


def _charts_of(findings: Findings) -> dict[str, Chart]:
    """The data that static/charts.js draws, by the name of each canvas. An empty chart is left out."""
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
    return {"visits": {"kind": "counts", "labels": labels, "x": "Page views in the visit", "values": lengths}}


def _predictors(scores: pl.DataFrame) -> dict[str, Chart]:
    def series(names: tuple[str, ...], columns: dict[str, str]) -> list[Chart]:
        rows = scores.filter(pl.col("name").is_in(names))
        return [{"name": name, "values": rows[column].to_list()} for column, name in columns.items()]

    lengths = [name.removeprefix("cb") for name in CASE_LENGTHS]
    by_length = series(CASE_LENGTHS, {"precision": "precision", "top1": "top 1", "coverage": "coverage"})
    by_strategy = series(STRATEGIES, {"precision": "precision", "top1": "top 1", "top3": "top 3"})
    axis = "Last requests used (cb1 to cb5)"
    return {
        "lengths": {"kind": "lines", "labels": lengths, "x": axis, "series": by_length},
        "strategies": {"kind": "bars", "labels": STRATEGIES, "series": by_strategy},
    }


def _expiry(runs: pl.DataFrame) -> dict[str, Chart]:
    lifetimes = runs["lifetime"].unique(maintain_order=True)
    labels = [f"Kept {figures.lifetime(seconds)}" if seconds else "As logged" for seconds in lifetimes]
    series = [
        {
            "name": figures.POLICY_NAMES[policy],
            "values": runs.filter(policy=policy)["page_hit_rate"].to_list(),
        }
        for policy in EXPIRY_POLICIES
    ]
    return {"expiry": {"kind": "bars", "labels": labels, "series": series}}


def _caches(runs: pl.DataFrame) -> dict[str, Chart]:
    sizes = runs.select("cache_size", "cache_bytes").unique(maintain_order=True)
    labels = [[share, figures.size(capacity)] for share, capacity in sizes.iter_rows()]
    policies = list(reversed(runs.partition_by("policy", as_dict=True).items()))

    def chart(rate: str) -> Chart:
        series = [
            {"name": name, "values": own[rate].to_list(), "line": _LINES.get(name)}
            for (name,), own in policies
        ]
        return {"kind": "lines", "labels": labels, "x": "Cache size", "series": series}

    return {rate: chart(rate) for rate in ("hit_rate", "byte_hit_rate")}


def _habits(curves: pl.DataFrame) -> dict[str, Chart]:
    def chart(own: pl.DataFrame, support: str) -> Chart:
        lines = own.select("line", "url", x="transaction", y=pl.col(support).round(4)).partition_by("line")
        series = [{"name": line["url"][0], "points": line.select("x", "y").to_dicts()} for line in lines]
        return {"kind": "supports", "threshold": own["threshold"][0], "series": series}

    visitors = curves.partition_by("visitor", as_dict=True).items()
    return {f"{name} {y}": chart(own, y) for (name,), own in visitors for y in ("plain_support", "support")}
