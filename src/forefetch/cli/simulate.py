"""forefetch simulate"""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import forefetch
from forefetch.cache.settings import Origin, SimulateOptions
from forefetch.cli.flags import JsonFlag, Logs, command
from forefetch.cli.output import print_json, print_table, reading_progress
from forefetch.report.figures import lifetime_shares

if TYPE_CHECKING:
    from forefetch.cache.simulator.simulation import Simulation


@command
def simulate(logs: Logs, /, options: SimulateOptions, *, json: JsonFlag = False) -> None:
    """Warm caches on the start of a log, and score them on what follows."""
    with reading_progress() as progress:
        result = forefetch.simulate(logs, **vars(replace(options, progress=progress)))
    origin = options.origin or Origin()
    if json:
        summary = {"warm_up_requests": result.warm_up_requests, "distinct_bytes": result.distinct_bytes}
        lifetimes = [
            {"seconds": seconds if seconds < math.inf else None, "share": share}
            for seconds, share in (result.logged_lifetimes or {}).items()
        ]
        print_json(
            {
                "runs": result.runs.to_dicts(),
                **summary,
                "logged_lifetimes": lifetimes,
                "optimistic": origin.optimistic,
            }
        )
    else:
        _print(result, origin.optimistic)


def _print(result: "Simulation", optimistic: bool) -> None:
    print(
        f"{result.runs['requests'][0]:,} requests, after {result.warm_up_requests:,} that warmed the caches."
    )
    if result.logged_lifetimes:
        print(f"Lifetimes, learned from its cache statuses: {lifetime_shares(result.logged_lifetimes)}.")
    if optimistic:
        print("These are upper bounds: prefetches arrive in time for requests with their own timestamp.")
    headings = [
        "policy",
        "hits",
        "byte\nhits",
        "origin\nrequests",
        "origin\nMB",
        "prefetches used/\nlate/wasted",
        "wait ms\nmean/p95",
    ]
    for (size, capacity), runs in result.runs.group_by("cache_size", "cache_bytes", maintain_order=True):
        print(
            f"\nCache of {size} ({capacity:,} bytes)"
            if size != str(capacity)
            else f"\nCache of {capacity:,} bytes"
        )
        print_table(headings, map(_cells, runs.to_dicts()))
        for run in runs.to_dicts():
            if run["tuning"]:
                stale = f"; {run['stale_answers']:,} of its hits were stale" if run["stale_answers"] else ""
                print(f"{run['policy']}: {run['tuning']}{stale}.")


def _cells(run: dict[str, Any]) -> list[str]:
    prefetches = [run[f"prefetches_{fate}"] for fate in ("used", "late", "wasted")]
    return [
        run["policy"],
        f"{run['hit_rate']:.1%}",
        f"{run['byte_hit_rate']:.1%}",
        f"{run['origin_requests']:,}",
        f"{run['origin_bytes'] / 1e6:,.1f}",
        "/".join(map(str, prefetches)) if any(prefetches) else "",
        f"{run['mean_wait'] * 1000:,.0f}/{run['p95_wait'] * 1000:,.0f}",
    ]
