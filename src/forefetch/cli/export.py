"""`forefetch export`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import forefetch
from forefetch.cli.flags import JsonFlag, ModelFile, command
from forefetch.cli.output import print_json, print_table
from forefetch.options import ExportOptions
from forefetch.report.figures import counted, printable
from forefetch.report.tables import WAIT_HEADINGS, wait_rows

if TYPE_CHECKING:
    from forefetch.browser.exporting import Export
    from forefetch.browser.rules.estimate import Estimate, Point
    from forefetch.browser.rules.plan import RulePlan


@command
def export(
    model: ModelFile, /, options: ExportOptions, *, show_excluded: bool = False, json: JsonFlag = False
) -> None:
    """Write browser prefetch rules for a web server or static host.

    Args:
        show_excluded: List each URL that may not be published, with the reason.
    """
    done = forefetch.export(model, **vars(options))
    if json:
        print_json(_document(done, show_excluded))
        return
    if show_excluded:
        rows = done.plan.excluded.select("url", "reason", "requests").iter_rows()
        print_table(["excluded URL", "reason", "requests"], ((u, r, f"{n:,.0f}") for u, r, n in rows), 2)
        print()
    if options.to == "urls":
        print(
            printable(done.plan.refusal or "")
            if done.plan.mixed_sites
            else f"{len(done.plan.pages):,} pages."
        )
    else:
        _print_plan(done.plan)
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
        "eager": [
            {"page": page.pattern, "links": [route.pattern for route in links]}
            for page, links in plan.eager.items()
        ],
        "hover": plan.hover,
        "fetches_early": plan.fetches_early,
        "client_routed": plan.client_routed,
        "control": plan.options.control,
        "preloads": plan.preloads.to_dicts(),
        "refusal": plan.refusal,
        "estimate": asdict(plan.estimate),
        "files": [str(path) for path in done.files],
        "steps": done.steps,
        "changes": asdict(done.changes),
    }


def _print_plan(plan: "RulePlan") -> None:
    figures = plan.estimate
    if plan.client_routed:
        print("Most clicks on this site fetch data and not pages, and these rules do nothing for those.")
    when = "hovered" if plan.fetches_early else "pressed"
    print(f"Links of {counted(len(plan.routes), 'route')} are fetched when they are {when}.")
    if pairs := sum(map(len, plan.eager.values())):
        print(f"{counted(pairs, 'eager rule')} on {counted(len(plan.eager), 'route')} start earlier.")
    if plan.preloads.height:
        print(f"{counted(plan.preloads.height, 'asset')} are preloaded.")
    if plan.refusal or figures.chosen is None:
        print(printable(f"No immediate rules. {plan.refusal}"))
    else:
        print(f"{plan.rules.height:,} immediate rules on {plan.rules['page'].n_unique():,} pages.")
        print(_verdict(figures, figures.chosen))
    if plan.fetches_early and plan.enough_evidence and figures.curve:
        headings = [
            "",
            "budget",
            "rules",
            "instant clicks",
            "wasted per instant",
            "extra requests",
            "extra MB",
        ]
        print()
        print_table(
            headings, (_row(point, point is figures.chosen and not plan.refusal) for point in figures.curve)
        )
    if figures.choices and plan.routes:
        print(f"\nAll tiers together, estimated on {counted(figures.clicks, 'held-out click')}:")
        print_table(WAIT_HEADINGS, wait_rows(figures))
        print(*figures.assumptions, sep="\n")
    print()


def _verdict(figures: "Estimate", point: "Point") -> str:
    low, high = point.instant_interval
    least, most = (f"{bound:.0%}" for bound in point.instant_bounds)
    timing = f"\nThe log's times leave anything from {least} to {most} open." if least != most else ""
    return (
        f"Of {figures.clicks:,} held-out clicks in {figures.views:,} page views, they make "
        f"{point.instant:.0%} instant (95% interval {low:.0%} to {high:.0%}),\n"
        f"and waste {point.waste:.1f} fetches on each.{timing}"
    )


def _row(point: "Point", chosen: bool) -> list[str]:
    return [
        "chosen" if chosen else "",
        f"{point.budget:g}",
        f"{point.rules:,}",
        f"{point.instant:.1%}",
        "-" if point.waste is None else f"{point.waste:.2f}",
        f"{point.extra_requests:,}",
        f"{point.extra_bytes / 1e6:,.1f}",
    ]
