"""Itemset mining beside pyfim and efficient-apriori, and what tuning gains on held-out windows."""

import sys
from collections.abc import Callable
from pathlib import Path

import fim
import numpy as np
from efficient_apriori import itemsets_from_transactions

import forefetch
from benchmarks.timing import FOREFETCH, argument_parser, measure, print_table, print_timings
from forefetch.habit_rules.itemsets import mine
from forefetch.habit_rules.settings import HabitSettings
from forefetch.habit_rules.windows import Windows, windows_of
from forefetch.traffic.prepare import prepare

NASA = "nasa-1995-08.log.gz"
TUNED_LOGS = [
    ("campus-2014.csv.gz", "all", "5m"),
    *((NASA, objects, window) for objects in ("pages", "all") for window in (None, "5m")),
    ("blog-2016.log.gz", "pages", None),
    ("facades-2009.log.gz", "pages", None),
]
Transactions = list[tuple[int, ...]]


def as_lists(windows: Windows) -> list[Transactions]:
    """Each group's transactions as the peers take them. Making these is not timed."""
    items = windows.item.tolist()
    rows = [tuple(items[a:b]) for a, b in zip(windows.start[:-1], windows.start[1:], strict=True)]
    return [rows[a:b] for a, b in zip(windows.first[:-1], windows.first[1:], strict=True)]


def peers(support: float, size: int) -> dict[str, Callable[[Transactions], int]]:
    def borgelt(method):
        return lambda rows: len(method(rows, supp=100 * support, zmax=size))

    def apriori(rows):
        return sum(map(len, itemsets_from_transactions(rows, support, size)[0].values()))

    return {
        "pyfim eclat": borgelt(fim.eclat),
        "pyfim fpgrowth": borgelt(fim.fpgrowth),
        "efficient-apriori": apriori,
    }


def compare(title: str, windows: Windows, support: float, size: int, rounds: int) -> None:
    settings = HabitSettings(decay=1, min_support=support)
    windows = windows.select(windows.per_group() >= settings.min_windows)
    groups = as_lists(windows)
    counters = {"forefetch": lambda: len(mine(windows, settings, size, max_sets=sys.maxsize).sets)}
    for name, peer in peers(support, size).items():
        counters[name] = lambda peer=peer: sum(map(peer, groups))
    found = {name: count() for name, count in counters.items()}
    timings = measure(counters, rounds)
    ours = timings["forefetch"].seconds
    # pyfim leaves out sets that every transaction holds, so by visitor it finds somewhat fewer.
    print_table(
        f"{title}: {len(groups):,} groups, {sum(map(len, groups)):,} windows, "
        f"{100 * support:g}% support, size up to {size}",
        ["miner", "sets", "seconds", "time against forefetch"],
        (
            [name, f"{found[name]:,}", f"{t.seconds:.4f}", f"{t.seconds / ours:.1f}x"]
            for name, t in timings.items()
        ),
    )


def mining(logs: Path, rounds: int) -> None:
    traffic = prepare(logs / NASA, keep_bots=True)
    everything, pages = (windows_of(traffic.only(kind).requests, 300) for kind in ("all", "pages"))
    compare("NASA pooled, all objects", everything.pooled(), 0.003, 4, rounds)
    compare("NASA by visitor, pages", pages, 0.2, 3, rounds)
    compare("NASA by visitor, all objects", everything, 0.2, 3, rounds)
    blog = prepare(logs / "blog-2016.log.gz", keep_bots=True)
    compare("Blog pooled, all objects", windows_of(blog.requests, 300).pooled(), 0.01, 4, rounds)


def tuning(logs: Path) -> None:
    rows = []
    for name, objects, window in TUNED_LOGS:
        held_out = forefetch.habits(
            logs / name, tune=True, objects=objects, window=window, top=1
        ).tuning.held_out
        rows += [
            [name, objects, window or "tuned", *row[:5], *np.round(row[5:], 3)]
            for row in held_out.iter_rows()
        ]
    print_table(
        "Foretelling the next window, held out", ["log", "objects", "--window", *held_out.columns], rows
    )


def commands(logs: Path, rounds: int) -> None:
    habits = [*FOREFETCH, "habits", logs / NASA]
    jobs = {f"habits {options}".strip(): [*habits, *options.split()] for options in ("", "--json", "--tune")}
    print_timings("Whole commands on NASA", measure(jobs, rounds, warm_up=True))


if __name__ == "__main__":
    arguments = argument_parser(__doc__).parse_args()
    mining(arguments.data / "logs", arguments.rounds)
    tuning(arguments.data / "logs")
    commands(arguments.data / "logs", arguments.rounds)
