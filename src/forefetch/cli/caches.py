"""The commands for a cache's operator: `simulate`, `warm` and `serve`."""

import math
import signal
import sys
import threading
from dataclasses import asdict, replace
from typing import Any

import forefetch
from forefetch.cache.settings import Origin, SimulateOptions
from forefetch.cli.flags import JsonFlag, Logs, ModelFile, command
from forefetch.cli.output import print_json, print_records, with_progress
from forefetch.errors import UsageError
from forefetch.options import LogOptions
from forefetch.proxy.settings import ServeOptions
from forefetch.report.figures import age, lifetime_shares, printable
from forefetch.warmer.limits import WarmOptions
from forefetch.warmer.results import WarmResult


@command
def simulate(logs: Logs, /, options: SimulateOptions, *, json: JsonFlag = False) -> None:
    """Warm caches on the start of a log, and score them on what follows."""
    result = with_progress(forefetch.simulate, logs, options)
    optimistic = (options.origin or Origin()).optimistic
    if json:
        summary = {"warm_up_requests": result.warm_up_requests, "distinct_bytes": result.distinct_bytes}
        lifetimes = [
            {"seconds": seconds if seconds < math.inf else None, "share": share}
            for seconds, share in (result.logged_lifetimes or {}).items()
        ]
        origin = {"logged_lifetimes": lifetimes, "optimistic": optimistic}
        print_json({"runs": result.runs.to_dicts(), **summary, **origin})
        return
    requests = result.runs["requests"][0]
    print(f"{requests:,} requests, after {result.warm_up_requests:,} that warmed the caches.")
    if result.logged_lifetimes:
        print(f"Lifetimes, learned from its cache statuses: {lifetime_shares(result.logged_lifetimes)}.")
    if optimistic:
        print("These are upper bounds: prefetches arrive in time for requests with their own timestamp.")
    for (size, capacity), runs in result.runs.group_by("cache_size", "cache_bytes", maintain_order=True):
        in_bytes = f"{capacity:,} bytes"
        print("\nCache of", in_bytes if size == str(capacity) else f"{size} ({in_bytes})")
        print_records([_cells(run) for run in runs.to_dicts()])
        for run in runs.to_dicts():
            if run["tuning"]:
                stale = f"; {run['stale_answers']:,} of its hits were stale"
                stale += f", by {age(run['mean_stale_age'])} on average"
                print(f"{run['policy']}: {run['tuning']}{stale * bool(run['stale_answers'])}.")


def _cells(run: dict[str, Any]) -> dict[str, str]:
    prefetches = [run[f"prefetches_{fate}"] for fate in ("used", "late", "wasted")]
    return {
        "policy": run["policy"],
        "hits": f"{run['hit_rate']:.1%}",
        "byte\nhits": f"{run['byte_hit_rate']:.1%}",
        "origin\nrequests": f"{run['origin_requests']:,}",
        "origin\nMB": f"{run['origin_bytes'] / 1e6:,.1f}",
        "prefetches used/\nlate/wasted": "/".join(map(str, prefetches)) if any(prefetches) else "",
        "wait ms\nmean/p95": f"{run['mean_wait'] * 1000:,.0f}/{run['p95_wait'] * 1000:,.0f}",
    }


@command
def warm(model: ModelFile, /, options: WarmOptions, *, verbose: bool = False, json: JsonFlag = False) -> None:
    """Fill an existing cache, once or following the live log.

    Args:
        verbose: List each request.
    """
    follow, dry_run = options.follow, options.dry_run
    if options.include or options.exclude or (follow is None and options.reading() != LogOptions().reading()):
        raise UsageError(
            "Reading options say how to read the log of --follow, and not what to fetch; "
            "to keep URLs from being fetched, use --deny."
        )
    stop = threading.Event()
    if follow is not None:
        _stop_on_signals(stop)
    listed: list[WarmResult] = []

    def show(fetch: WarmResult) -> None:
        if json and (verbose or dry_run):
            listed.append(fetch)
        elif verbose or dry_run:
            why = f" ({fetch.reason})" if fetch.reason else ""
            line = fetch.url if dry_run else f"{fetch.status or '-'} {fetch.outcome} {fetch.url}{why}"
            print(printable(line), flush=True)

    totals = forefetch.warm(model, **vars(replace(options, stop=stop, on_fetch=show)))
    if json:
        print_json(asdict(totals) | {"requests": [fetch._asdict() for fetch in listed]})
    else:
        print(totals, file=sys.stderr if dry_run else sys.stdout)


def _stop_on_signals(stop: threading.Event) -> None:
    """The first signal ends the run with its summary; a second has its usual effect."""

    def handle(number: int, frame: object) -> None:
        stop.set()
        signal.signal(number, usual[number])

    usual = {int(number): signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}


@command
def serve(*, origin: str, options: ServeOptions) -> None:
    """Run a caching reverse proxy that learns from its traffic, and prefetches.

    Args:
        origin: The one server behind the proxy, such as http://127.0.0.1:3000.
    """
    forefetch.serve(origin, **vars(options))
