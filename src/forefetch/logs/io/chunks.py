"""Cutting a stream of bytes into bounded frames of numbered lines. A JSON array gives one record a line."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import polars as pl

BLOCK_SIZE = 8 * 2**20
LINE_LIMIT = 2**20
_USUAL_MOST_LINES = 250_000
_SAMPLING_STEP = 61  # bytes; a prime, so that short lines of one length cannot slip through
_LISTS = "data|logs|records|results?|rows|items|entries|events|requests|hits"
_ENVELOPE = re.compile(rf'\s*\{{[^\[]{{0,4000}}?"(?:{_LISTS})"\s*:\s*(?=\[\s*\{{)', re.IGNORECASE)
_DOCUMENT = re.compile(r'\s*(?:\[\s*(?:\{\s*"|\]\s*$)|\{[ \t]*[\r\n]\s*")')
_BETWEEN_RECORDS = re.compile(r"[\s,\[\]}]*")
_UP_TO_A_RECORD = re.compile(r".[^{]*", re.DOTALL)
_ONE_LINE = str.maketrans("\r\n", "  ")


class Chunk(NamedTuple):
    lines: pl.DataFrame  # `number`, from 1, and `line`
    end: int  # the offset in the stream just after these lines
    terminated: bool = True  # False for a last line with no line end, which may still be being written


def chunks(blocks: Iterable[bytes], boundary: int = 0) -> Iterator[Chunk]:
    """Whole lines, however the blocks cut them. A line that ends at `boundary` also ends a chunk."""
    number, offset, carry, after_return = 1, 0, b"", False
    for block in _with_few_lines(_cut_at(blocks, boundary)):
        start = int(after_return and block.startswith(b"\n"))  # the second half of a line end
        end = max(block.rfind(b"\n"), block.rfind(b"\r")) + 1
        if end > start:
            lines = numbered_lines([carry, memoryview(block)[start:end]], number)
            yield Chunk(lines, offset + end)
            number, carry = number + lines.height, b""
        # Past the limit, it is enough to keep what shows that the line is too long.
        carry = (carry + block[end:].replace(b"\0", b""))[: LINE_LIMIT + 4]
        offset, after_return = offset + len(block), block.endswith(b"\r")
    if carry:
        yield Chunk(numbered_lines([carry, b"\n"], number), offset, terminated=False)


def numbered_lines(pieces: list[bytes | memoryview], first: int) -> pl.DataFrame:
    # The empty line in front keeps Polars from taking the first bytes for a compression header.
    data = b"".join([b"\n", *pieces])
    if not data.isascii():
        data = data.decode("utf-8", "replace").replace("\ufeff", "").encode()
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if b"\0" in data:  # a log truncated under its writer starts with a hole
        data = data.replace(b"\0", b"")
    lines = pl.read_lines(data).slice(1).rechunk()
    return lines.select(number=pl.int_range(first, first + lines.height, dtype=pl.Int64), line="line")


def _with_few_lines(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Split blocks that hold very many short lines, since each line takes memory however short it is."""
    for block in blocks:
        sample = block[::_SAMPLING_STEP]
        line_ends = (sample.count(b"\n") + sample.count(b"\r")) * _SAMPLING_STEP
        size = len(block) // (line_ends // _USUAL_MOST_LINES + 1) + 1
        yield from (block[start : start + size] for start in range(0, len(block), size))


def _cut_at(blocks: Iterable[bytes], boundary: int) -> Iterator[bytes]:
    for block in blocks:
        yield from (block[:boundary], block[boundary:]) if 0 < boundary < len(block) else (block,)
        boundary -= len(block)


def is_json_document(start: bytes) -> bool:
    text = start[:8192].decode("utf-8-sig", "replace")
    return bool(_DOCUMENT.match(text) or _envelope(text))


def one_record_a_line(blocks: Iterable[bytes]) -> Iterator[bytes]:
    pending = ""
    for index, text in enumerate(codecs.iterdecode(blocks, "utf-8-sig", "replace")):
        records, pending = _records(pending + text[0 if index else _envelope(text) :], LINE_LIMIT)
        yield records
    yield _records(pending, 0)[0]


def _envelope(text: str) -> int:
    """The length of what leads up to the list in `{"data": [...]}`; 0 in a file of JSON lines."""
    match = _ENVELOPE.match(text)
    return match.end() if match and not re.search(r"\}[ \t]*[\r\n]+\{", text[:8192]) else 0


def _records(text: str, margin: int) -> tuple[bytes, str]:
    """The records as lines, and the rest: no record is begun within `margin` of the end of the text."""
    decoder, records, position = json.JSONDecoder(), [], 0
    while (start := _end_of(_BETWEEN_RECORDS, text, position)) < len(text) - margin:
        position = _end_of_record(decoder, text, start)
        records.append(text[start:position].translate(_ONE_LINE) + "\n")
    return "".join(records).encode(), text[start:]


def _end_of_record(decoder: json.JSONDecoder, text: str, start: int) -> int:
    """Where the object at `start` ends; if there is none, where the next one might begin."""
    # A failure costs time in proportion to the text given, so the text is given in growing windows.
    for window in (2**11, 2**15, LINE_LIMIT) if text[start] == "{" else ():
        try:
            return start + decoder.raw_decode(text[start : start + window])[1]
        except json.JSONDecodeError as error:
            if error.pos < window - 8 and not error.msg.startswith("Unterminated"):
                break
        except (ValueError, RecursionError):
            break
    return _end_of(_UP_TO_A_RECORD, text, start)


def _end_of(pattern: re.Pattern[str], text: str, position: int) -> int:
    match = pattern.match(text, position)
    return match.end() if match else position


def as_lines(content: bytes) -> bytes | None:
    """Content that can be joined to others, as lines that each end in a line feed; else None."""
    if is_json_document(content):
        return b"".join(one_record_a_line([content]))
    content = content.replace(b"\r\n", b"\n") if b"\r" in content else content
    if b"\0" in content or b"\r" in content:
        return None
    # Any other last line may be half written.
    return content if content.endswith(b"\n") else content + b"\n" if content.endswith(b"}") else None
