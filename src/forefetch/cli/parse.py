"""forefetch parse"""

import os
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from forefetch.cli.output import JsonFlag, print_json
from forefetch.cli.reading import DEFAULT_READING, Logs, ReadFlags, reading_progress
from forefetch.report.terminal import print_table, printable

if TYPE_CHECKING:
    from forefetch.logs.accounting import ParsedLog


def parse(
    logs: Logs, /, *, out: Path | None = None, reading: ReadFlags = DEFAULT_READING, json: JsonFlag = False
) -> None:
    """Turn logs into one table, and account for every line.

    Parameters
    ----------
    out
        Where to write the table: a .parquet, .csv or .jsonl file. Without it, the logs are only checked.
    """
    # Polars returns freed memory at once, and the next batch then has to fault it in again.
    os.environ.setdefault("_RJEM_MALLOC_CONF", "dirty_decay_ms:5000")
    from forefetch.logs.reading import parse as parse_logs

    with reading_progress() as progress:
        account = parse_logs(logs, out, progress=progress, **reading.options())
    if json:
        counts = {key: value for key, value in asdict(account).items() if key != "damaged"}
        print_json({"format": account.format, "lines": account.lines, **counts})
        return
    _print_account(account)
    if out:
        print(f"Wrote {printable(str(out))}.")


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
