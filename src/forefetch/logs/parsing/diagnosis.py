"""Working out why a file of text gave no requests."""

import polars as pl

from forefetch.errors import EmptyLogError, ForefetchError, NotALogError
from forefetch.logs.formats.registry import FORMATS
from forefetch.logs.io.chunks import LINE_LIMIT
from forefetch.logs.io.sources import is_binary
from forefetch.logs.options import ReadOptions
from forefetch.logs.parsing.detection import detect
from forefetch.logs.parsing.field_names import find_roles, lacking, missing_fields, role_of
from forefetch.logs.table import Example, ParsedLog, Skip

_FAULTS = {
    Skip.BAD_TIME: "has no time that can be read; pass --time-format, or --field time=NAME",
    Skip.BAD_NUMBER: "has a status or a size that is not a number",
    Skip.TOO_LONG: f"is longer than the limit of {LINE_LIMIT // 2**20} MiB",
}


def diagnose(file: str, account: ParsedLog, start: bytes, options: ReadOptions) -> ForefetchError:
    """The error for a file whose every line was skipped; `start` is its first bytes."""
    if is_binary(start):
        return NotALogError(f"{file} is a binary file, not a log.")
    for reason, fault in _FAULTS.items():
        if example := account.examples.get(reason):
            return ForefetchError(f"{file} holds no requests: line {example.line} {fault}.\n  {example.text}")
    if example := account.examples.get(Skip.UNRECOGNISED):
        lines = start.decode("utf-8-sig", "replace").splitlines()[:200]
        return _unknown_format(file, example, lines, options)
    if example := account.examples.get(Skip.INCOMPLETE):
        return EmptyLogError(f"{file} holds no requests: line {example.line} is cut short.\n  {example.text}")
    if account.lines == account.count(Skip.BLANK):
        return EmptyLogError(f"{file} is empty.")
    return EmptyLogError(f"{file} holds no requests (its lines: {account.skips_in_words}).")


def _unknown_format(file: str, example: Example, lines: list[str], options: ReadOptions) -> NotALogError:
    if options.format:
        frame = pl.DataFrame({"number": range(len(lines)), "line": pl.Series(lines, dtype=pl.String)})
        if found := detect(frame, FORMATS, options):
            advice = f"it looks like {found.format.name}, which is detected without --format"
        else:
            advice = f"line {example.line} is"
        return NotALogError(f"{file} does not fit the format given; {advice}:\n  {example.text}")
    for line in lines[:50]:
        names = next((names for format in FORMATS if (names := format.field_names(line))), [])
        familiar = line.startswith("{") or any(map(role_of, names)) or options.fields
        if names and familiar and lacking(find_roles(names, options.fields), options.fields):
            return missing_fields(file, names, options.fields)
    return NotALogError(
        f"{file} is in no known log format; pass --format with your server's LogFormat or log_format string, "
        f"or give a table a header row. Line {example.line} is:\n  {example.text}"
    )
