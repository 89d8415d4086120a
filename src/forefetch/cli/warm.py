"""`forefetch warm`."""

import signal
import sys
import threading
from dataclasses import asdict, replace

import forefetch
from forefetch.cli.flags import JsonFlag, ModelFile, command
from forefetch.cli.output import print_json
from forefetch.errors import UsageError
from forefetch.options import LogOptions
from forefetch.report.figures import printable
from forefetch.warmer.limits import WarmOptions
from forefetch.warmer.results import WarmResult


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
