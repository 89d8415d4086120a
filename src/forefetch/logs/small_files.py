"""Parsing many small files as one text. A CDN delivers thousands, and each parse has a fixed cost."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

import polars as pl

from forefetch.logs.accounting import ParsedLog
from forefetch.logs.io.chunks import is_json_document, numbered_lines, one_record_a_line
from forefetch.logs.options import ReadOptions
from forefetch.logs.parsing.detection import Layout
from forefetch.logs.parsing.parser import LayoutReader, LogParser

MOST_STORED_BYTES, MOST_BYTES = 2**19, 2**22

_ADDRESS = re.compile(rb"[0-9.]+|[0-9a-f]*:[0-9a-f:.]*")
_JSON_KEY = re.compile(rb'"[^"]*" ?:')
_ALL_BUT_SEPARATORS = re.compile(rb'(?<=")[^" ][^"]*(?=")|[^ \t|;"\[{]+')


def as_lines(content: bytes) -> bytes | None:
    """Content that can be joined to others, as lines that each end in a line feed; else None."""
    if is_json_document(content):
        return b"".join(one_record_a_line([content]))
    content = content.replace(b"\r\n", b"\n") if b"\r" in content else content
    if b"\0" in content or b"\r" in content:
        return None
    # Any other last line may be half written.
    return content if content.endswith(b"\n") else content + b"\n" if content.endswith(b"}") else None


def shape_of(text: bytes) -> bytes:
    """The first line without its values. Files that differ in it may differ in format."""
    line = text[: text.index(b"\n")]
    if line.startswith(b"{"):
        return b"".join(_JSON_KEY.findall(line))
    # The common format's variants differ in which of the first fields are names, addresses or dashes.
    kinds = (_kind_of(word) for word in line.split(b" ", 4)[:4])
    return b"".join(kinds) + _ALL_BUT_SEPARATORS.sub(b"", line)


def _kind_of(word: bytes) -> bytes:
    return word if word == b"-" else b"0" if _ADDRESS.fullmatch(word) else b"a"


def first_requests(texts: Sequence[bytes], layout: Layout, options: ReadOptions) -> pl.DataFrame:
    """The first request of each text that has one in this layout, with the text's position as `file`."""
    rows = LayoutReader(layout, "", options)(numbered_lines([*texts], 1))
    if "skip" not in rows:
        return pl.DataFrame()
    rows = rows.filter(pl.col("skip").is_null())
    file = pl.Series(_starts(texts)).search_sorted(rows["number"], "right") - 1
    return rows.with_columns(file=file).unique("file", keep="first", maintain_order=True)


def parse_together(
    texts: dict[str, bytes], layout: Layout, options: ReadOptions
) -> tuple[list[pl.DataFrame], ParsedLog]:
    """The rows of each named text, numbered by its own lines, and the account of the lines skipped."""
    names, starts = list(texts), _starts(list(texts.values()))
    parser = LogParser(names[0], options, layout)
    rows = parser.parse(numbered_lines([*texts.values()], 1)).rechunk()
    account = parser.account
    account.files = dict.fromkeys(names, parser.format)
    for reason, example in account.examples.items():
        file = bisect_right(starts, example.line) - 1
        account.examples[reason] = replace(example, file=names[file], line=example.line - starts[file] + 1)
    first_lines = pl.Series(starts)
    cuts = rows["number"].search_sorted(first_lines)
    own_start = first_lines.gather(first_lines.search_sorted(rows["number"], "right") - 1)
    rows = rows.with_columns(pl.col("number") - own_start + 1)
    return [rows.slice(start, end - start) for start, end in pairwise(cuts)], account


def _starts(texts: Sequence[bytes]) -> list[int]:
    """The number of each text's first line in the joined text, and of the line after the last."""
    return list(accumulate((text.count(b"\n") for text in texts), initial=1))
