"""The report as one HTML file that needs no network and can reach none."""

from base64 import b64encode
from hashlib import sha256
from importlib.resources import files

import jinja2

from forefetch import __version__
from forefetch.report import figures, tables
from forefetch.report.answer import answer_to
from forefetch.report.charts import charts_of
from forefetch.report.commands import Commands
from forefetch.report.findings import Findings
from forefetch.report.redaction import without_addresses
from forefetch.report.remarks import beside_the_estimate, on_a_small_cache, remarks_on

_STYLES = ("report.css", "tables.css", "media.css")
_SCRIPTS = (
    "vendor/chart.umd.min.js",
    "vendor/chartjs-chart-sankey.min.js",
    "controls.js",
    "charts.js",
    "lookup.js",
)
_FILTERS = (
    figures.count,
    figures.counted,
    figures.days,
    figures.duration,
    figures.exact_percent,
    figures.lifetime,
    figures.lifetime_shares,
    figures.percent,
    figures.size,
    figures.milliseconds,
    without_addresses,
)


def render(findings: Findings) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("forefetch.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {function.__name__: function for function in _FILTERS}
    style, scripts = "".join(map(_static, _STYLES)), [_static(name) for name in _SCRIPTS]
    commands = Commands(findings, None)
    return environment.get_template("report.html").render(
        vars(findings),
        sampled=findings.sampled,
        estimated=findings.estimated,
        answer=answer_to(findings, commands),
        commands=commands,
        beside_the_estimate=beside_the_estimate(findings),
        small_cache=on_a_small_cache(findings),
        example_url=next((url for url in findings.listings.pages["page"] if url != "/"), "/pricing"),
        measured_headings=[heading.capitalize() or "Statistic" for heading in tables.METRIC_HEADINGS],
        measured_rows=tables.metric_rows(findings.measured),
        policy_names=tables.POLICY_NAMES,
        policy_meanings=tables.POLICY_MEANINGS,
        predictor_meanings=tables.PREDICTOR_MEANINGS,
        remarks=remarks_on(findings),
        wait_headings=[heading.capitalize() for heading in tables.WAIT_HEADINGS],
        wait_rows=tables.wait_rows(findings.plan.estimate),
        charts=charts_of(findings),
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
