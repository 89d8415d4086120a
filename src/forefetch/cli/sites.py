"""The commands for a site's owner: `demo`, `analyze`, `export` and `measure`."""

import logging
import shutil
import sys
import textwrap
from contextlib import nullcontext, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import forefetch
from forefetch.cli.flags import JsonFlag, Logs, ModelFile, OptionalLogs, command
from forefetch.cli.output import print_json, print_records, print_table, showing_progress, with_progress
from forefetch.options import AnalyzeOptions, ExportOptions, MeasureOptions
from forefetch.report import figures
from forefetch.report.figures import count, counted, days, milliseconds, printable

if TYPE_CHECKING:
    from forefetch.browser.exporting import Export
    from forefetch.browser.rules.estimate import Estimate, Point
    from forefetch.browser.rules.plan import RulePlan
    from forefetch.report.analysis import Analysis
    from forefetch.report.findings import Findings
    from forefetch.report.steps import Advice
    from forefetch.sample.server import Addresses

_WIDEST = 100
_CASES_SHOWN = 6


@command
def analyze(logs: OptionalLogs = None, /, *, options: AnalyzeOptions, json: JsonFlag = False) -> None:
    """Say whether prefetching pays; write a report and a model."""
    analysis = with_progress(forefetch.analyze, logs, options)
    if json:
        print_json(analysis.to_dict())
    else:
        print_summary(analysis)


def print_summary(analysis: "Analysis") -> None:
    from forefetch.report.answer import beside_the_estimate

    findings, answer = analysis.findings, analysis.answer
    if findings.log.lines:
        _say(_about_the_log(findings))
    if findings.live:
        _say(findings.live.summary)
    print()
    _say(f"{answer.headline} {answer.explanation}")
    if findings.measured.ran:
        _say(f"Measured: {findings.measured.sentence} {beside_the_estimate(findings)}".strip())
    if findings.estimated and not findings.cache_leads:
        print()
        print_table(figures.WAIT_HEADINGS, figures.wait_rows(findings.plan.estimate))
        _say(figures.beside_the_plain_rules(findings.plan))
    if (cases := findings.listings.cases).height:
        print("\nThe commonest cases of players, apps and package managers:")
        kinds = cases.partition_by("variables")
        rows = [row for kind in kinds for row in figures.case_rows(kind.head(_CASES_SHOWN // len(kinds)))]
        print_table(figures.CASE_HEADINGS, rows, text_columns=2)
    print()
    _print_steps(answer.plan, answer.command, findings.unit)
    for remark in analysis.remarks:
        _say(remark.claim)
    if findings.sampled:
        _say(f"Sampled: the latest {count(findings.trials.requests)} requests were tried (see --replay).")
    print(printable(f"Wrote {analysis.report_file} and {analysis.model_file}."))
    _say(f"Next: {answer.advice}")
    print(printable(f"  {answer.command}"))


def _print_steps(plan: "Advice", next_command: str, unit: str) -> None:
    if plan.steps:
        print(f"What to do{', the largest gain first' * (plan.ranked and len(plan.steps) > 1)}:")
    for number, step in enumerate(plan.steps, start=1):
        gain = step.gain
        if step.saved_ms is not None:
            gain = f"Saves {milliseconds(step.saved_ms)}{' more' * bool(step.adds_to)} per {unit}."
        _say(f"{number}. {step.title}. {gain}", indent="   ")
        # The advice on the next command ends the summary.
        _say(f"   Cost: {step.cost} {step.how * (step.command != next_command)}".rstrip(), indent="   ")
        for server, lines in step.configuration.items():
            print(f"     {server}:", textwrap.indent(lines, " " * 7), sep="\n")
        print(printable(f"     {step.command}"))
    if small_print := " ".join((*plan.passed_over, *plan.assumptions)):
        _say(small_print)
    if plan.steps or small_print:
        print()


def _about_the_log(findings: "Findings") -> str:
    log = findings.log
    parts = [f"{counted(log.page_views, 'page view')}{log.who}"] * bool(
        log.page_views or not findings.programs
    )
    parts += [f"{counted(log.of_programs, 'request')} by players, apps and package managers"] * bool(
        findings.programs
    )
    skipped = f" ({count(sum(log.skipped.values()))} skipped)" if log.skipped else ""
    period = f", {days(*log.period)}" if log.period else ""
    return f"{counted(log.lines, 'line')}{skipped}{period}: {', and '.join(parts)}."


def _say(text: str, indent: str = "") -> None:
    """A terminal breaks lines in mid-word; a pipe gets whole sentences."""
    width = min(shutil.get_terminal_size().columns, _WIDEST)
    text = printable(text)
    wrapped = textwrap.fill(text, width, subsequent_indent=indent, break_on_hyphens=False)
    print(wrapped if sys.stdout.isatty() else text)


def demo(
    *,
    out: Path = Path("forefetch-demo"),
    serve: bool = False,
    listen: str = "127.0.0.1:0",
    json: JsonFlag = False,
) -> None:
    """Generate the logs of an imaginary shop, and analyse them.

    Args:
        out: The folder for the generated logs, report.html and model.ff.
        serve: Then serve the shop with and without prefetching, and as an experiment, until Ctrl-C.
        listen: Where --serve offers the shop with its rules; port 0 is any free one.
    """
    from forefetch.sample import run

    if serve:
        from forefetch.sample.server import DemoServer

        server = DemoServer(listen)
    analysis = run.demo(out)
    if json:
        print_json(analysis.to_dict())
    else:
        print(printable(f"This site and its log are generated: {out / run.LOG_NAME}"))
        print_summary(analysis)
    if serve:
        sys.stdout.flush()
        with suppress(KeyboardInterrupt):
            server.run(analysis, _announce)


def _announce(addresses: "Addresses") -> None:
    for line in (
        "",
        "Follow the first links in Chrome or Edge; each page shows its wait. Ctrl-C stops.",
        f"  with forefetch's rules:     {addresses.prefetching}",
        f"  without prefetching:        {addresses.plain}",
        f"  the report:                 {addresses.report}",
        f"  with the plain hover rule:  {addresses.hover_rule}",
        f"  the experiment:             {addresses.experiment}",
    ):
        logging.getLogger("forefetch").info("%s", line)


@command
def export(
    model: ModelFile, /, options: ExportOptions, *, show_excluded: bool = False, json: JsonFlag = False
) -> None:
    """Write browser prefetch rules for a web server or static host.

    Args:
        show_excluded: List each URL that may not be published, with the reason.
    """
    with showing_progress() if options.site else nullcontext() as show:
        done = forefetch.export(model, **vars(replace(options, progress=show)))
    if json:
        print_json(_document(done, show_excluded))
        return
    if show_excluded:
        rows = done.plan.excluded.select("url", "reason", "requests").iter_rows()
        print_table(["excluded URL", "reason", "requests"], ((u, r, f"{n:,.0f}") for u, r, n in rows), 2)
        print()
    if not (done.plan.routes or done.plan.unproven or done.plan.estimate.views or done.plan.mixed_sites):
        print(figures.FOR_BROWSERS_ALONE)
    if options.to != "urls":
        _print_plan(done.plan)
    elif done.plan.mixed_sites:
        print(printable(done.plan.refusal or ""))
    else:
        _say(f"{len(done.plan.pages):,} pages. {figures.on_naming(done.plan)}".strip())
    if options.site and done.plan.site.observed.shortfall:
        _say(done.plan.site.observed.shortfall)
    if not show_excluded and (pages := done.plan.refused["is_page"].sum()):
        print(f"{pages:,} pages may not be named in a rule or list; --show-excluded says why.")
    if not done.changes.first:
        print(printable(str(done.changes)))
    print(printable(f"Wrote the export to {options.out}. To install it:"))
    for number, step in enumerate(done.steps, start=1):
        print(f"  {number}.", "\n       ".join(map(printable, step.split("\n"))))


def _document(done: "Export", show_excluded: bool) -> dict[str, Any]:
    plan = done.plan
    # Excluded URLs can hold tokens, so they are printed only on request.
    excluded = {"excluded": plan.excluded.drop("is_page").to_dicts()} if show_excluded else {}
    return excluded | {
        "rules": plan.rules.to_dicts(),
        "eager": [{"page": page, "links": links} for page, links in plan.eager.items()],
        "hover": plan.hover,
        "remembering": [route.pattern for route in plan.remembering],
        "unproven": {"routes": len(plan.unproven), "pages": plan.unproven_pages},
        "fetches_early": plan.fetches_early,
        "told_by": plan.members.told_by,
        "client_routed": plan.client_routed,
        "control": plan.options.control,
        "against": plan.options.against,
        "preloads": plan.preloads.to_dicts(),
        "refusal": plan.refusal,
        "estimate": asdict(plan.estimate),
        "files": [str(path) for path in done.files],
        "steps": done.steps,
        "changes": asdict(done.changes),
    }


def _print_plan(plan: "RulePlan") -> None:
    estimate = plan.estimate
    if plan.client_routed:
        print("Most clicks on this site fetch data and not pages, and these rules do nothing for those.")
    when = "hovered" if plan.fetches_early else "pressed"
    print(f"Links of {counted(len(plan.routes), 'route')} are fetched when they are {when}.")
    for sentence in filter(None, [figures.TOLD_BY[plan.members.told_by], *figures.further_gains(plan)]):
        _say(sentence)
    if plan.tiers.all_eager:
        print("Pointers get the plain eager rule, which does best here within the limits.")
    elif links := sum(map(len, plan.eager.values())):
        print(f"Pointers get {counted(links, 'eager rule')} on {counted(len(plan.eager), 'page')}.")
    if plan.preloads.height:
        print(f"{counted(plan.preloads.height, 'asset')} are preloaded.")
    if plan.refusal or estimate.chosen is None:
        print(printable(f"No immediate rules. {plan.refusal}"))
    else:
        print(
            f"{plan.rules.height:,} immediate rules on {plan.rules['page'].n_unique():,} pages: "
            f"{plan.rules['touch'].sum():,} for phones, and {plan.rules['pointer'].sum():,} for pointers."
        )
        print(_verdict(estimate, estimate.chosen))
    if plan.fetches_early and plan.enough_evidence and estimate.curve:
        print()
        chosen = None if plan.refusal else estimate.chosen
        print_records([_cells(point, point is chosen) for point in estimate.curve])
    if estimate.choices and plan.routes:
        print(f"\nAll tiers together, estimated on {counted(estimate.clicks, 'held-out click')}:")
        print_table(figures.WAIT_HEADINGS, figures.wait_rows(estimate))
        for sentence in (figures.beside_the_plain_rules(plan), *estimate.measured, *estimate.assumptions):
            _say(sentence)
    print()


def _verdict(estimate: "Estimate", point: "Point") -> str:
    low, high = point.instant_interval
    least, most = (f"{bound:.0%}" for bound in point.instant_bounds)
    timing = f"\nThe log's times leave anything from {least} to {most} open." if least != most else ""
    return (
        f"On {estimate.views:,} held-out page views, in the browsers that get them, they make "
        f"{point.instant:.0%} of the clicks instant (95% interval {low:.0%} to {high:.0%}),\n"
        f"and waste {point.waste:.1f} fetches on each.{timing}"
    )


def _cells(point: "Point", chosen: bool) -> dict[str, str]:
    return {
        "": "chosen" if chosen else "",
        "budget": f"{point.budget:g}",
        "rules": f"{point.rules:,}",
        "instant clicks": f"{point.instant:.1%}",
        "wasted per instant": "-" if point.waste is None else f"{point.waste:.2f}",
        "extra requests": f"{point.extra_requests:,}",
        "extra MB": f"{point.extra_bytes / 1e6:,.1f}",
    }


@command
def measure(logs: Logs, /, options: MeasureOptions, *, json: JsonFlag = False) -> None:
    """Say what the rules fetched, by tier, and how much faster an experiment shows pages to be."""
    result = with_progress(forefetch.measure, logs, options)
    if json:
        print_json(result.to_dict())
        return
    print(result.sentence, *result.notes, sep="\n")
    if result.metrics.height:
        print(f"\n{figures.about_the_groups(result)}\n")
        print_table(figures.metric_headings(result), figures.metric_rows(result), text_columns=2)
    if result.routes.height:
        print()
        print_table(figures.ROUTE_HEADINGS, figures.route_rows(result), text_columns=2)
    if press := figures.about_the_press(result):
        print(f"\n{press}")
    by = [([], result.tiers), (["group"], result.tiers_by_group), (["route"], result.tiers_by_route)]
    for first, tiers in by:
        if tiers.height:
            print()
            print_table([*first, *figures.TIER_HEADINGS], figures.tier_rows(tiers), len(first) + 2)
