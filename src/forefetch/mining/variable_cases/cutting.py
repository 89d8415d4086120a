"""Finding the variables in URLs, such as the 12 in `/video/seg12.ts`.

Routes learn their slots from a whole site. Variables follow from a URL's own text, so that counts from any
two logs add up, and may be smaller than a segment. A URL has two readings. In the first, its variables are
the runs of letters and digits that are ids or tokens. In the second, the name of the page is one more.
"""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forefetch.compiled import Record, as_int, tight, tight_kernel
from forefetch.http.assets import PLAYLIST_EXTENSIONS
from forefetch.mining.variable_cases.templates import (
    ID,
    IN_RUN,
    LONGEST_CONSTANT,
    LONGEST_URL,
    NAME,
    OPAQUE,
    TEMPLATE_ROOM,
    VARIABLE,
    Text,
    Variables,
    digest,
    number_in,
    write_problem,
)

_URL = np.dtype(
    [
        ("problem", "u8", 2),  # by reading: the key of its template; 0 if it has nothing to copy
        # Sets of runs, as one of 64 bits for each. They tell at once that most pairs of URLs make no case.
        ("runs", "u8"),
        ("needed", "u8"),  # those that a problem must hold too for this URL to be its solution
        ("carried", "u8", 2),  # by reading: those that end a variable which may be copied
        *((offset, "i8") for offset in ("start", "end", "path", "query", "name", "name_end")),  # in the text
        ("first", "i4", 3),  # where the variables of each reading begin, and the last ones end
        # URLs that differ only in their last number, as a video's segments do, make a series.
        ("series", "u8"),  # its key, or 0
        ("number", "i8"),
        ("id_bit", "u8"),  # one of 64 bits for its id, which is its longest variable
        ("folder", "u8"),  # a key of its path without the last segment
        ("is_playlist", "?"),
        ("is_page", "?"),  # an asset has only the first reading
    ],
    align=True,
)
_WORD, _MOST_VARIABLES = 0, 8
_TOKEN_LENGTH, _LONGEST_NUMBER, _LONGEST_IN_QUERY, _LONGEST_DIMENSIONS = 8, 24, 10, 9
_ZERO, _NINE, _LOWER_A, _LOWER_Z, _UPPER_A, _UPPER_Z = b"09azAZ"
_PERCENT, _TIMES, _SLASH, _COLON, _QUESTION, _DOT, _HYPHEN, _SPACE, _OPEN, _CLOSE = b"%x/:?.- {}"
_UNDERSCORE, _UUID_LENGTH = ord("_"), 36
_LEAST_ID_DIGITS = 3  # beside a name, as in `red-shoe-123`


class CutUrls(NamedTuple):
    """URLs as compiled code takes them."""

    urls: NDArray[np.void]
    text: Text  # a line for each
    variables: Variables

    def values(self, first: int, last: int) -> list[str | None]:
        """The values of a range of `variables`; None for each that must not be copied."""
        text, spans = self.text.data, self.variables[first:last].tolist()
        return [
            str(text[start:end], "utf-8") if kind != OPAQUE or is_random_id else None
            for start, end, kind, *_, is_random_id in spans
        ]


def cut_urls(urls: pl.Series, is_page: NDArray[np.bool_]) -> CutUrls:
    """Find the URLs' variables. A URL that is too long, or has a brace or a control character, has none."""
    text = np.frombuffer(bytearray("\n".join([*urls.to_list(), ""]).encode()), np.uint8)
    cut = CutUrls(np.zeros(len(urls), _URL), text, np.empty(len(text) + 1, VARIABLE))
    lengths = urls.str.len_bytes().to_numpy().astype(np.int64)
    cut.urls["end"], cut.urls["is_page"] = np.cumsum(lengths + 1) - 1, is_page
    cut.urls["start"] = cut.urls["end"] - lengths
    cut.urls["is_playlist"] = urls.str.contains(rf"(?i-u:\.(?:{PLAYLIST_EXTENSIONS}))").to_numpy()
    _find_variables(cut, np.empty(TEMPLATE_ROOM, np.uint8))
    return cut


@tight
def _first(text: Text, byte: int, start: int, end: int) -> int:
    """The first place of a byte in a span, or `end`."""
    while start < end and text[start] != byte:
        start += 1
    return start


@tight
def _last(text: Text, byte: int, start: int, end: int) -> int:
    """The last place of a byte in a span, or the place before `start`."""
    while start < end and text[end - 1] != byte:
        end -= 1
    return end - 1


@tight
def _is_number(text: Text, start: int, end: int) -> bool:
    while start < end and _ZERO <= text[start] <= _NINE:
        start += 1
    return start == end


@tight
def _find_parts(text: Text, url: Record) -> None:
    """Find a URL's path, query and name.

    A name is the last segment, less its extension and its id; or `name` in `/name/page/2`.
    """
    is_fit = url.end - url.start <= LONGEST_URL
    for byte in text[url.start : url.end]:
        is_fit &= (byte >= _SPACE) & (byte != _OPEN) & (byte != _CLOSE)
    url.end = url.end if is_fit else url.start
    url.path, url.query = (
        _first(text, _SLASH, url.start, url.end),
        _first(text, _QUESTION, url.start, url.end),
    )
    if url.start < url.path < url.end - 1 and text[url.path - 1] == _COLON and text[url.path + 1] == _SLASH:
        url.path = _first(text, _SLASH, url.path + 2, url.end)
    end = url.query - (text[url.query - 1] == _SLASH)
    slash = _last(text, _SLASH, url.start, end)
    if _is_number(text, slash + 1, end) and _last(text, _SLASH, url.start, slash) >= url.start:
        end = _last(text, _SLASH, url.start, slash)
    name = _last(text, _SLASH, url.start, end) + 1
    dot = _last(text, _DOT, name, end)
    if dot >= name and 2 < end - dot <= 6 and not _is_number(text, dot + 1, dot + 2):
        end = dot
    hyphen = _last(text, _HYPHEN, name, end)
    if name <= hyphen < end - _LEAST_ID_DIGITS and _is_number(text, hyphen + 1, end):
        end = hyphen
    hyphen = _first(text, _HYPHEN, name, end)
    is_numbered = name + _LEAST_ID_DIGITS <= hyphen < end and _is_number(text, name, hyphen)
    url.name, url.name_end = hyphen + 1 if is_numbered else name, end


@tight
def _read_run(text: Text, start: int, in_query: bool, run: Record) -> None:
    """Describe the run of letters and digits at `start` as a variable, whose kind is 0 if it is a word."""
    end, letters, digits, last_digits, humps, escaped, after_lower = start, 0, 0, 0, 0, 0, False
    while IN_RUN[text[end]]:
        is_digit, escaped = _ZERO <= text[end] <= _NINE, 3 if text[end] == _PERCENT else max(escaped - 1, 0)
        last_digits = (last_digits + 1) * is_digit
        if not escaped:
            letters, digits = letters + (not is_digit), digits + is_digit
            humps += after_lower and _UPPER_A <= text[end] <= _UPPER_Z
        end, after_lower = end + 1, not escaped and _LOWER_A <= text[end] <= _LOWER_Z
    length = end - start
    is_numbered_word = letters >= 3 and last_digits == digits <= _LONGEST_NUMBER  # `page12`
    is_mixed = (length >= _TOKEN_LENGTH and letters >= 3) or length > _LONGEST_NUMBER
    is_token = (digits > 0 and is_mixed and not is_numbered_word) or _TOKEN_LENGTH <= length <= 5 * humps
    # Visitors' own text goes in the query, so there only a plain number is an id.
    is_free_text = in_query and digits > 0 and (last_digits < length or length > _LONGEST_IN_QUERY)
    is_dimensions = length <= _LONGEST_DIMENSIONS and digits == length - 1 and last_digits > 0  # `1200x630`
    is_dimensions = is_dimensions and text[end - last_digits - 1] == _TIMES
    id_length = digits if is_numbered_word else length
    run.kind = OPAQUE if is_token or is_free_text else ID if digits else _WORD
    run.start, run.end = end - id_length if run.kind == ID else start, end
    run.digits = 0 if is_token else last_digits
    run.is_random_id, unpadded = is_token and not in_query, end - id_length
    while unpadded < end and text[unpadded] == _ZERO:
        unpadded += 1
    run.may_stay = not is_token and (end - unpadded <= LONGEST_CONSTANT or is_dimensions)


@tight
def _uuid_end(text: Text, start: int, end: int) -> int:
    """Where a UUID that begins at `start` ends, or 0."""
    if end - start < _UUID_LENGTH or IN_RUN[text[start + _UUID_LENGTH]]:
        return 0
    for place in range(_UUID_LENGTH):
        byte = text[start + place]
        is_hex = _ZERO <= byte <= _NINE or _LOWER_A <= byte | 32 <= _LOWER_A + 5
        if not (byte == _HYPHEN if place in (8, 13, 18, 23) else is_hex):
            return 0
    return start + _UUID_LENGTH


@tight
def _hyphenated_id_end(text: Text, start: int, end: int, scratch: Record) -> int:
    """Where a segment of a path ends that is one random id with hyphens or underscores in it, or 0."""
    at, has_token = start, False
    while text[start - 1] == _SLASH and at < end and text[at] != _SLASH:
        if IN_RUN[text[at]]:
            _read_run(text, at, False, scratch)
            at, has_token = scratch.end, has_token or scratch.is_random_id
        elif text[at] == _HYPHEN or text[at] == _UNDERSCORE:
            at += 1
        else:
            return 0
    return at * has_token


@tight
def _find_series(text: Text, url: Record, variables: Variables) -> None:
    """Find a URL's last number, of which the 4 in `.mp4` is none, and its id."""
    seed, longest = np.uint64(0), 0
    for variable in variables:
        if variable.end - variable.start > longest:
            url.id_bit = np.uint64(1) << (digest(text, variable.start, variable.end, seed) >> np.uint64(58))
            longest = variable.end - variable.start
        start, number = variable.end - variable.digits, number_in(text, variable)
        is_extension = variable.end == url.query and variable.start > url.name_end and start > variable.start
        if not is_extension and number >= 0:
            url.series = digest(text, variable.end, url.end, digest(text, url.start, start, seed))
            url.number = number


@tight_kernel
def _find_variables(cut: CutUrls, scratch: Text) -> None:
    text, variables, used, seed = cut.text, cut.variables, 0, np.uint64(0)
    for url in cut.urls:
        _find_parts(text, url)
        url.folder = digest(text, url.start, _last(text, _SLASH, url.start, url.query), seed)
        url.first[0], at, name_bit, has_word, has_token = used, url.path, np.uint64(0), False, False
        while at < url.end:
            run = variables[used]
            if end := _uuid_end(text, at, url.query) or _hyphenated_id_end(text, at, url.query, run):
                run.start, run.end, run.kind, run.digits = at, end, OPAQUE, 0
                run.may_stay, run.is_random_id = False, True
            elif IN_RUN[text[at]]:
                _read_run(text, at, at > url.query, run)
            else:
                at += 1
                continue
            # `p12` and `12` share their bit.
            key = digest(text, run.end - run.digits if run.digits else at, run.end, seed)
            bit = np.uint64(1) << (key >> np.uint64(58))
            url.runs |= bit
            if run.kind != _WORD:
                url.needed |= bit * np.uint64(not run.may_stay)
                url.carried[0] |= bit * np.uint64(run.kind == ID or run.is_random_id)
                used += 1
            if url.name <= at < url.name_end:
                name_bit, has_word, has_token = bit, has_word or not run.kind, has_token or run.kind == OPAQUE
            at = run.end
        url.first[1] = used
        _find_series(text, url, variables[url.first[0] : used])
        if has_word and not has_token and IN_RUN[text[url.name]] and IN_RUN[text[url.name_end - 1]]:
            url.carried[1], used = url.carried[0] | name_bit, _add_name(variables, url, used)
        url.first[2] = used
        for reading in range(2):
            own = variables[url.first[reading] : url.first[reading + 1]]
            url.carried[reading] *= np.uint64(len(own) <= _MOST_VARIABLES)
            if url.carried[reading]:
                url.problem[reading] = digest(scratch, 0, write_problem(text, url, own, scratch, 0), seed)


@tight
def _add_name(variables: Variables, url: Record, used: int) -> int:
    """Write the second reading after the first: the variables outside the name, and the name among them."""
    first_reading = variables[url.first[0] : url.first[1]]
    for variable in first_reading:
        variables[used] = variable
        used += variable.end <= url.name
    name = variables[used]
    name.start, name.end, name.kind, name.is_random_id = url.name, url.name_end, NAME, False
    for variable in first_reading:
        variables[used + 1] = variable
        used += variable.start >= url.name_end
    return as_int(used + 1)
