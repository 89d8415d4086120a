"""forefetch parse"""

import os
from dataclasses import asdict, replace
from typing import TYPE_CHECKING

import forefetch
from forefetch.cli.flags import JsonFlag, Logs, command
from forefetch.cli.output import print_json, print_table, reading_progress
from forefetch.options import ParseOptions
from forefetch.report.figures import printable

if TYPE_CHECKING:
    from forefetch.logs.accounting import ParsedLog


@command
def parse(logs: Logs, /, options: ParseOptions, *, json: JsonFlag = False) -> None:
    """Turn logs into one table, and account for every line."""
    # Polars returns freed memory at once, and the next batch then has to fault it in again.
    os.environ.setdefault("_RJEM_MALLOC_CONF", "dirty_decay_ms:5000")
    with reading_progress() as progress:
        account = forefetch.parse(logs, **vars(replace(options, progress=progress)))
    if json:
        counts = {key: value for key, value in asdict(account).items() if key != "damaged"}
        print_json({"format": account.format, "lines": account.lines, **counts})
        return
    _print_account(account)
    if options.out:
        print(f"Wrote {printable(str(options.out))}.")


def _print_account(account: "ParsedLog") -> None:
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
