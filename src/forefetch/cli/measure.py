"""`forefetch measure`."""

from dataclasses import replace
from typing import TYPE_CHECKING

import forefetch
from forefetch.cli.flags import JsonFlag, Logs, command
from forefetch.cli.output import print_json, print_table, reading_progress
from forefetch.options import MeasureOptions
from forefetch.report.tables import METRIC_HEADINGS, ROUTE_HEADINGS, metric_rows, route_rows

if TYPE_CHECKING:
    from forefetch.experiment.result import Measurement


@command
def measure(logs: Logs, /, options: MeasureOptions, *, json: JsonFlag = False) -> None:
    """Say how much faster pages are with the rules, from an experiment's beacons in the log."""
    with reading_progress() as progress:
        result = forefetch.measure(logs, **vars(replace(options, progress=progress)))
    if json:
        print_json(result.to_dict())
    else:
        _print_measurement(result)


def _print_measurement(result: "Measurement") -> None:
    print(result.sentence, *result.notes, sep="\n")
    if result.metrics.height:
        print(
            f"\n{result.rules.visitors:,} visitors had the rules, and {result.rules.prefetched:.0%} of their "
            f"page views were prefetched; {result.control.visitors:,} had none.\n"
        )
        print_table(METRIC_HEADINGS, metric_rows(result), text_columns=2)
    if result.routes.height:
        print()
        print_table(ROUTE_HEADINGS, route_rows(result), text_columns=2)
