"""The commands that make and read tables and models: `parse`, `train`, `predict` and `routes`."""

import os
import sys
from dataclasses import asdict, replace
from typing import Annotated, Literal

from cyclopts import Parameter

import forefetch
from forefetch.cli.flags import JsonFlag, Logs, ModelFile, command
from forefetch.cli.output import print_json, print_table, showing_progress, with_progress
from forefetch.options import ParseOptions, RouteListOptions
from forefetch.report.figures import FOR_BROWSERS_ALONE, printable
from forefetch.training.settings import TrainOptions

_IN_A_TERMINAL = 60


@command
def parse(logs: Logs, /, options: ParseOptions, *, json: JsonFlag = False) -> None:
    """Turn logs into one table, and account for every line."""
    # Polars returns freed memory at once, and the next batch then has to fault it in again.
    os.environ.setdefault("_RJEM_MALLOC_CONF", "dirty_decay_ms:5000")
    account = with_progress(forefetch.parse, logs, options)
    if json:
        counts = {key: value for key, value in asdict(account).items() if key not in ("damaged", "refusals")}
        print_json({"format": account.format, "lines": account.lines, **counts})
        return
    several = len(account.files) + len(account.ignored) > 1
    files = f" of {len(account.files):,} files" if len(account.files) > 1 else ""
    print(f"{account.requests:,} requests in {account.lines:,} lines{files} ({account.format}).")
    rows = []
    for reason, count in sorted(account.skipped.items(), key=lambda skipped: -skipped[1]):
        example = account.examples[reason]
        place = f"{example.file}:{example.line}" if several else f"line {example.line}"
        rows.append((reason, place, example.text[:100], f"{count:,}"))
    if rows:
        print_table(["skipped", "first at", "example", "lines"], rows, text_columns=3)
    if options.out:
        print(f"Wrote {printable(str(options.out))}.")


@command
def train(logs: Logs, /, options: TrainOptions, *, json: JsonFlag = False) -> None:
    """Build or update a model, from logs of any size."""
    from forefetch.training.run import train_counted

    with showing_progress() as progress:
        run = train_counted(logs, replace(options, progress=progress))
    parsed, deny, urls = run.parsed, run.model.deny, run.model.facts.frame.height
    lines = parsed.lines if parsed else 0
    if json:
        read = {"model": str(options.out), "lines": lines, "skipped": parsed.skipped if parsed else {}}
        made = {"counted": run.requests, "funnel": run.funnel, "urls": urls, "partitions": run.partitions}
        print_json(read | made | {"deny": deny, "notes": run.shortcuts()})
    else:
        counted = f", of which {run.requests:,} count" if lines else ""
        holds = f"{printable(str(options.out))} holds {urls:,} URLs"
        print(f"Read {lines:,} {'new lines' if options.update else 'lines'}{counted}. {holds}.")
        if deny:
            print(printable(f"It denies {' '.join(deny)}"))
        for note in run.shortcuts():
            print(note)
    run.raise_for_damage()


def predict(
    model: ModelFile,
    urls: Annotated[list[str], Parameter(name="URL")],
    /,
    *,
    top: int = 3,
    objects: Literal["pages", "all"] | None = None,
    predictor: str = "blend",
    json: JsonFlag = False,
) -> None:
    """Guess what follows the given URLs, and name the case behind each guess.

    Args:
        urls: A visit so far, oldest request first.
        top: How many guesses to give, up to 64.
        objects: Pages alone, or assets too. By default, pages unless the visit holds an asset.
        predictor: blend, or another name that evaluate knows.
    """
    guesses = forefetch.load(model).predict(urls, top, objects=objects, predictor=predictor)
    if json:
        print_json({"predictions": guesses.to_dicts()})
    else:
        rows = [(url, case, f"{probability:.1%}") for url, probability, case in guesses.iter_rows()]
        print_table(("next", "because", "probability"), rows, text_columns=2)


@command
def routes(model: ModelFile, /, options: RouteListOptions, *, json: JsonFlag = False) -> None:
    """List the site's URL patterns, and say whether links to each may be fetched early."""
    found, url = forefetch.routes(model, **vars(options)), options.urls
    if json:
        print_json({"routes": found.to_dicts()})
        return
    shown = found.head(_IN_A_TERMINAL) if sys.stdout.isatty() and not url else found
    rows = [
        (
            *([row["url"]] if url else []),
            row["pattern"] or "(none)",
            f"excluded: {row['reason']}" if row["reason"] else "safe",
            f"{row['urls']:,}",
            f"{row['requests']:,}",
        )
        for row in shown.to_dicts()
    ]
    texts = ("URL", "route", "verdict") if url else ("route", "verdict")
    print_table((*texts, "URLs", "requests"), rows, text_columns=len(texts))
    if not url:
        safe = found["reason"].null_count()
        print(f"{len(shown):,} of {len(found):,} routes; {safe:,} are safe.", file=sys.stderr)
        if not safe:
            print(FOR_BROWSERS_ALONE, file=sys.stderr)
