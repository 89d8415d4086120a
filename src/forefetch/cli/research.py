"""The commands that mine and score a log: `cases`, `evaluate` and `habits`."""

import sys
from collections.abc import Sequence
from dataclasses import asdict, replace
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter, validators

import forefetch
from forefetch.cli.flags import JsonFlag, Logs, command
from forefetch.cli.output import print_json, print_table, with_progress
from forefetch.errors import UsageError
from forefetch.files import begins_with, check_output, replacing
from forefetch.options import CaseListOptions, EvaluateOptions, HabitOptions
from forefetch.report.figures import printable

if TYPE_CHECKING:
    import polars as pl

    from forefetch.habit_rules.listing import HabitListing
    from forefetch.habit_rules.tuning import Tuning

SHOWN_VISITORS = 10
SHOWN_URLS = 6  # of one set


@command
def cases(
    logs: Logs,
    /,
    options: CaseListOptions,
    *,
    sort: Literal["support", "confidence"] = "support",
    limit: Annotated[int | None, Parameter(validator=validators.Number(gte=1))] = None,
    json: JsonFlag = False,
) -> None:
    """List the rules of the form: after these URLs comes that one.

    Cases with variables, such as /article/:id to /article/:id/pdf, follow in a list of their own.

    Args:
        sort: What comes first.
        limit: The most cases to list. By default, 40 in a terminal and all otherwise.
    """
    from forefetch.predict.case_listing import list_cases, list_variable_cases, mine_cases

    def mine(logs: list[str], **given: Any) -> "Sequence[pl.DataFrame]":
        return mine_cases(logs, CaseListOptions(**given), list_cases, list_variable_cases)

    exact, general = with_progress(mine, logs, options)
    limit = limit or (40 if sys.stdout.isatty() and not json else None)
    if sort == "confidence":
        exact, general = (one.sort(sort, descending=True, maintain_order=True) for one in (exact, general))
    if json:
        print_json({"cases": exact[:limit].to_dicts(), "variable_cases": general[:limit].to_dicts()})
        return
    _print_cases(exact, limit, " + " if options.sets else " > ", "cases")
    if general.height:
        print()
        _print_cases(general, limit, "", "cases with variables")


def _print_cases(found: "pl.DataFrame", limit: int | None, joint: str, name: str) -> None:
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


@command
def evaluate(
    logs: Logs, /, options: EvaluateOptions, *, predictions: Path | None = None, json: JsonFlag = False
) -> None:
    """Score predictors on held-out requests.

    Args:
        predictions: Write each scored request and its guesses to this JSON lines file.
    """
    from forefetch.logs.reading import local_inputs

    if predictions:
        is_ours = begins_with(rb'\{"actual":[^\n]*"predicted":\{')
        check_output(
            predictions, "a list of predictions", is_ours, inputs=local_inputs(logs), option="--predictions"
        )
    result = with_progress(forefetch.evaluate, logs, options)
    if predictions:
        with replacing(predictions) as scratch:
            result.predictions().write_ndjson(scratch)
    if json:
        print_json({"scored": result.scored, "predictors": result.predictors.to_dicts()})
        return
    columns = {f"top{k}": f"top {k}" for k in (1, 3, 5, 20)}
    columns |= {"mrr20": "MRR", "precision": "precision", "coverage": "coverage"}
    if options.solutions > 1 or "union" in (options.predictors or ()):
        columns |= {"answer_precision": "any right", "answer_size": "URLs"}
    rows = [
        (row["name"], *(f"{row[column]:.3f}" for column in columns), "" if row["gap_high"] < 0 else "*")
        for row in result.predictors.iter_rows(named=True)
    ]
    print_table(("predictor", *columns.values(), ""), rows)
    print(f"{result.scored:,} requests scored. * The best at top 1, or within noise of it.")


@command
def habits(
    logs: Logs,
    /,
    options: HabitOptions,
    *,
    rows: Annotated[int, Parameter(help="Rows to print of each label, and of rules.", group="Habits")] = 10,
    json: JsonFlag = False,
) -> None:
    """List each visitor's habits and current interests, by weighted association rules."""
    if rows < 1:
        raise UsageError("--rows must be at least 1.")
    if str(options.train) != str(HabitOptions.train) and not options.tune:
        raise UsageError("--train says what --tune learns from; to list a part of the log, use --until.")
    top = options.top or (None if json else SHOWN_VISITORS)
    listing = with_progress(forefetch.habits, logs, replace(options, top=top))
    if json:
        _print_document(listing)
        return
    if listing.tuning:
        _print_tuning(listing.tuning)
    used = listing.settings
    print(
        f"Windows of {used.window:g}s, decay {used.decay:.6g}, minimum support {100 * used.min_support:g}%."
    )
    for name, windows in listing.visitors.select("visitor", "windows").iter_rows():
        print(f"\n{printable(name)}: {windows:,} windows")
        _print_sets(listing, name, rows)
        _print_rules(listing, name, rows)
    if options.top is None and listing.visitors.height == SHOWN_VISITORS:
        print(f"\nThese are the {SHOWN_VISITORS} most active visitors; --top or --json lists more.")


def _print_document(listing: "HabitListing") -> None:
    import polars as pl

    visitors = listing.visitors
    for name, rows in (("itemsets", listing.itemsets), ("faded", listing.faded), ("rules", listing.rules)):
        nested = rows.group_by("visitor").agg(pl.struct(pl.exclude("visitor")).alias(name))
        visitors = visitors.join(nested, on="visitor", how="left", maintain_order="left")
        visitors = visitors.with_columns(pl.col(name).fill_null([]))
    tuning = listing.tuning and {"held_out": listing.tuning.held_out.to_dicts()}
    head = dumps({"settings": asdict(listing.settings), "tuning": tuning})
    # Polars writes the visitors: as Python objects, millions of sets would take gigabytes.
    output = sys.stdout.buffer
    output.write(f'{head[:-1]}, "visitors": '.encode())
    output.write(visitors.write_json().encode())
    output.write(b"}\n")


def _print_tuning(tuning: "Tuning") -> None:
    scored = tuning.held_out["windows"][0]
    if not scored:
        print("The test part has no window of a returning visitor, so the tuned settings are untested.\n")
        return
    print(f"Foretelling {scored:,} held-out windows:")
    cells = (
        [row["rules"], f"{row['window']:g}s", f"{row['decay']:g}", f"{100 * row['min_support']:g}%"]
        + [f"{row[score]:.3f}" for score in ("precision", "recall", "f1")]
        for row in tuning.held_out.iter_rows(named=True)
    )
    print_table(["rules", "window", "decay", "min support", "precision", "recall", "F1"], cells)
    print()


def _print_sets(listing: "HabitListing", name: str, rows: int) -> None:
    kinds = listing.itemsets.filter(visitor=name).partition_by("kind", as_dict=True)
    cells = []
    for (kind,), sets in (*kinds.items(), (("faded",), listing.faded.filter(visitor=name))):
        shown = sets[:rows].select("urls", "support", "plain_support", "windows")
        cells += [[kind, _together(u), f"{s:.1%}", f"{p:.1%}", f"{w:,}"] for u, s, p, w in shown.iter_rows()]
        if sets.height > rows:
            cells.append([kind, f"and {sets.height - rows:,} more", "", "", ""])
    if cells:
        print_table(["label", "URLs", "support", "plain", "windows"], cells, text_columns=2)
    else:
        print("No sets to list.")


def _print_rules(listing: "HabitListing", name: str, rows: int) -> None:
    rules = listing.rules.filter(visitor=name).drop("visitor")
    cells = [
        [f"{_together(antecedent)} -> {consequent}", f"{support:.1%}", f"{confidence:.1%}", f"{lift:.2f}"]
        for antecedent, consequent, support, confidence, lift in rules[:rows].iter_rows()
    ]
    if rules.height > rows:
        cells.append([f"and {rules.height - rows:,} more", "", "", ""])
    if cells:
        print()
        print_table(["rule", "support", "confidence", "lift"], cells)


def _together(urls: list[str]) -> str:
    rest = [f"{len(urls) - SHOWN_URLS:,} more"] if len(urls) > SHOWN_URLS else []
    return " + ".join(urls[:SHOWN_URLS] + rest)
