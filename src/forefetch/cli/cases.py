import sys
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter, validators

from forefetch.cli.flags import JsonFlag, Logs, command
from forefetch.cli.output import print_json, print_table, reading_progress
from forefetch.options import CaseListOptions

if TYPE_CHECKING:
    import polars as pl


@command
def cases(
    logs: Logs,
    /,
    options: CaseListOptions,
    *,
    sort: Literal["support", "confidence"] = "support",
    limit: Annotated[int | None, Parameter(validator=validators.Number(gte=1))] = None,
    as_json: JsonFlag = False,
) -> None:
    """List the rules of the form: after these URLs comes that one.

    Cases with variables, such as /article/:id to /article/:id/pdf, follow in a list of their own.

    Args:
        sort: What comes first.
        limit: The most cases to list. By default, 40 in a terminal and all otherwise.
    """
    from forefetch.predict.case_listing import list_cases, list_variable_cases, mine_cases

    with reading_progress() as progress:
        exact, general = mine_cases(
            logs, replace(options, progress=progress), list_cases, list_variable_cases
        )
    limit = limit or (40 if sys.stdout.isatty() and not as_json else None)
    if sort == "confidence":
        exact, general = (one.sort(sort, descending=True, maintain_order=True) for one in (exact, general))
    if as_json:
        print_json({"cases": exact[:limit].to_dicts(), "variable_cases": general[:limit].to_dicts()})
        return
    _print(exact, limit, " + " if options.sets else " > ", "cases")
    if general.height:
        print()
        _print(general, limit, "", "cases with variables")


def _print(found: "pl.DataFrame", limit: int | None, joint: str, name: str) -> None:
    rows = [
        (
            joint.join(case["problem"]) or "(default case)",
            " or ".join(case["solution"]),
            f"{case['count']:,}",
            f"{case['support']:.2%}",
            f"{case['confidence']:.1%}",
        )
        for case in found[:limit].iter_rows(named=True)
    ]
    print_table(("after", "comes", "count", "support", "confidence"), rows, text_columns=2)
    print(f"{len(rows):,} of {len(found):,} {name}.", file=sys.stderr)
