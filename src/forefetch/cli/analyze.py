"""`forefetch analyze`, and its summary in the terminal: the answer, and the steps to take."""

import shutil
import sys
import textwrap
from dataclasses import replace
from typing import TYPE_CHECKING

import forefetch
from forefetch.cli.flags import JsonFlag, Logs, command
from forefetch.cli.output import print_json, print_table, showing_progress
from forefetch.options import AnalyzeOptions
from forefetch.report.figures import count, counted, days, milliseconds, printable
from forefetch.report.tables import WAIT_HEADINGS, wait_rows

if TYPE_CHECKING:
    from forefetch.report.analysis import Analysis
    from forefetch.report.overview import Overview
    from forefetch.report.steps import Advice

_WIDEST = 100


@command
def analyze(logs: Logs, /, options: AnalyzeOptions, *, json: JsonFlag = False) -> None:
    """Say whether prefetching pays; write a report and a model."""
    with showing_progress() as progress:
        analysis = forefetch.analyze(logs, **vars(replace(options, progress=progress)))
    if json:
        print_json(analysis.to_dict())
    else:
        print_summary(analysis)


def print_summary(analysis: "Analysis") -> None:
    from forefetch.report.remarks import beside_the_estimate

    findings, answer = analysis.findings, analysis.answer
    _say(_about_the_log(findings.log))
    print()
    _say(f"{answer.headline} {answer.explanation}")
    if findings.measured.ran:
        _say(f"Measured: {findings.measured.sentence} {beside_the_estimate(findings)}".strip())
    if findings.estimated:
        print()
        print_table(WAIT_HEADINGS, wait_rows(findings.plan.estimate))
    print()
    _print_steps(answer.plan, answer.command)
    for remark in analysis.remarks:
        _say(remark.claim)
    if findings.sampled:
        _say(f"Sampled: the latest {count(findings.trials.requests)} requests were tried (see --replay).")
    print(printable(f"Wrote {analysis.report_file} and {analysis.model_file}."))
    _say(f"Next: {answer.advice}")
    print(printable(f"  {answer.command}"))


def _print_steps(plan: "Advice", next_command: str) -> None:
    if plan.steps:
        print(f"What to do{', the largest gain first' * (plan.ranked and len(plan.steps) > 1)}:")
    for number, step in enumerate(plan.steps, start=1):
        gain = step.gain
        if step.saved_ms is not None:
            gain = f"Saves {milliseconds(step.saved_ms)}{' more' * bool(step.adds_to)} per page view."
        _say(f"{number}. {step.title}. {gain}", indent="   ")
        # The advice on the next command ends the summary.
        _say(f"   Cost: {step.cost} {step.how * (step.command != next_command)}".rstrip(), indent="   ")
        print(printable(f"     {step.command}"))
    if small_print := " ".join((*plan.passed_over, *plan.assumptions)):
        _say(small_print)
    if plan.steps or small_print:
        print()


def _about_the_log(log: "Overview") -> str:
    skipped = f" ({count(sum(log.skipped.values()))} skipped)" if log.skipped else ""
    period = f", {days(*log.period)}" if log.period else ""
    return f"{counted(log.lines, 'line')}{skipped}{period}: {counted(log.page_views, 'page view')}{log.who}."


def _say(text: str, indent: str = "") -> None:
    """A terminal breaks lines in mid-word; a pipe gets whole sentences."""
    width = min(shutil.get_terminal_size().columns, _WIDEST)
    text = printable(text)
    print(
        textwrap.fill(text, width, subsequent_indent=indent, break_on_hyphens=False)
        if sys.stdout.isatty()
        else text
    )
