"""`forefetch habits`."""

import json
import sys
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

import forefetch
from forefetch.cli.flags import JsonFlag, Logs, command
from forefetch.cli.output import print_table, reading_progress
from forefetch.errors import UsageError
from forefetch.options import HabitOptions
from forefetch.report.figures import printable

if TYPE_CHECKING:
    from forefetch.habit_rules.listing import HabitListing
    from forefetch.habit_rules.tuning import Tuning

SHOWN_VISITORS = 10
SHOWN_URLS = 6  # of one set


@command
def habits(
    logs: Logs,
    /,
    options: HabitOptions,
    *,
    rows: Annotated[int, Parameter(help="Rows to print of each label, and of rules.", group="Habits")] = 10,
    as_json: JsonFlag = False,
) -> None:
    """List each visitor's habits and current interests, by weighted association rules."""
    if rows < 1:
        raise UsageError("--rows must be at least 1.")
    if str(options.train) != str(HabitOptions.train) and not options.tune:
        raise UsageError("--train says what --tune learns from; to list a part of the log, use --until.")
    top = options.top or (None if as_json else SHOWN_VISITORS)
    with reading_progress() as progress:
        listing = forefetch.habits(logs, **vars(replace(options, top=top, progress=progress)))
    if as_json:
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
    head = json.dumps({"settings": asdict(listing.settings), "tuning": tuning})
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
