"""Finding the variables in URLs, such as the 12 in `/video/seg12.ts`.

Routes learn their slots from a whole site. Variables follow from a URL's own text, so that counts from any
two logs add up, and may be smaller than a segment. A URL is read in two ways: first with the runs of letters
and digits that are ids for its variables, then with the name of the page for one more.
"""

import string

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forefetch.traffic.routes.segments import HOST

Text = NDArray[np.uint8]

READINGS = 2
LONGEST_URL = 1000
LONGEST_CONSTANT = 5  # a longer id that the problem does not hold is another object's

# The kinds of variable, by their letters in a template. What may be a token is OPAQUE, and is never copied.
ID, NAME, OPAQUE = b"inx"
VARIABLE = np.dtype(
    [
        ("start", "i8"),
        ("end", "i8"),
        ("kind", "u1"),
        ("digits", "u1"),  # how many at its end may be another URL's id, as in `p12`
        ("may_stay", "?"),  # whether a solution may hold its value as a constant
    ]
)
URL_RECORD = np.dtype(
    [
        ("key", "u8"),
        ("problem", "u8", READINGS),  # the key of its template, or 0
        # Sets of runs, as one of 64 bits for each. They tell at once that most pairs of URLs make no case.
        ("runs", "u8"),
        ("needed", "u8"),  # those that a problem must hold too for this URL to be its solution
        ("carried", "u8", READINGS),  # those that end a variable which may be copied
        *((offset, "i8") for offset in ("start", "path", "end")),  # in the text
        ("first", "i4", READINGS + 1),  # where the variables of each reading begin, and the last ones end
        ("readings", "u1"),  # how many of them apply: one to an asset, both to a page, none if it is excluded
        *((flag, "?") for flag in ("is_page", "is_judged", "is_clean")),
    ],
    align=True,
)

_WORD, _MOST_VARIABLES = 0, 8
_TOKEN_LENGTH, _LONGEST_NUMBER, _LONGEST_IN_QUERY, _LONGEST_DIMENSIONS = 8, 24, 10, 9
_DIGIT, _LOWER, _UPPER, _NOT_ASCII, _ESCAPE = range(1, 6)
_CLASSES = np.zeros(256, np.uint8)
_CLASSES[list(string.digits.encode())], _CLASSES[ord("%")], _CLASSES[128:] = _DIGIT, _ESCAPE, _NOT_ASCII
_CLASSES[list(string.ascii_lowercase.encode())] = _LOWER
_CLASSES[list(string.ascii_uppercase.encode())] = _UPPER
IN_RUN = _CLASSES != 0
_SCATTERED = (np.arange(256) ** 3 * 0x9E3779B1 >> 16).astype(np.uint8)  # an arbitrary number for each byte

_URL = pl.col("url")
_PATH = _URL.str.splitn("?", 2).struct[0]
# A name is the last segment, less its extension and its id; or `name` in `/name/page/2`.
_UP_TO_NAME = (
    _PATH.str.strip_suffix("/")
    .str.replace("/[^/]*/[0-9]*$", "")
    .str.replace(r"\.[^0-9/.][^/.]{1,4}$", "")
    .str.replace("-[0-9]{3,}$", "")
)
_BEFORE_NAME = _UP_TO_NAME.str.extract("^.*/(?:[0-9]{3,}-)?", 0)
# The offsets in a URL of its end, its path, its query, and the two ends of its name.
_LANDMARKS = [
    prefix.str.len_bytes().fill_null(0).cast(pl.Int64).alias(str(number))
    for number, prefix in enumerate((_URL, _URL.str.extract(HOST, 0), _PATH, _BEFORE_NAME, _UP_TO_NAME))
]


def find_variables(urls: pl.Series, records: NDArray[np.void]) -> tuple[Text, NDArray[np.void]]:
    """Fill in the URLs' sets and offsets. Gives them as lines of text, and their variables in order.

    A URL that is too long, or has a brace or a control character, counts as empty.
    """
    unfit = _URL.str.contains(r"[\x00-\x1f{}]") | (_URL.str.len_bytes() > LONGEST_URL)
    frame = urls.to_frame("url").select(pl.when(unfit).then(pl.lit("")).otherwise(_URL).alias("url"))
    text = np.frombuffer((frame["url"] + "\n").str.join().cast(pl.Binary).item(), np.uint8)
    landmarks = frame.select(_LANDMARKS).to_numpy().T
    start = np.cumsum(landmarks[0] + 1) - landmarks[0] - 1
    end, path, query, name_start, name_end = landmarks + start

    first, last = np.flatnonzero(np.diff(IN_RUN.take(text), prepend=False)).reshape(-1, 2).T
    url = np.searchsorted(start, first, "right") - 1
    runs, bits = _classified(text, first, last, in_query=first > query[url])
    after_host = np.flatnonzero(first >= path[url])
    runs, bits, url, first = runs.take(after_host), bits[after_host], url[after_host], first[after_host]
    kind = runs["kind"]

    def union(chosen: NDArray[np.bool_]) -> NDArray[np.uint64]:
        sets = np.zeros(len(urls), np.uint64)
        np.bitwise_or.at(sets, url[chosen], bits[chosen])
        return sets

    in_name, is_variable = (first >= name_start[url]) & (first < name_end[url]), kind != _WORD
    has_name = (union(in_name & ~is_variable) != 0) & (union(in_name & (kind == OPAQUE)) == 0)
    has_name &= IN_RUN[text[name_start]] & IN_RUN[text[name_end - 1]]
    ends_name = has_name[url] & (runs["end"] == name_end[url])
    named = np.flatnonzero(ends_name | (has_name[url] & is_variable & ~in_name))
    with_names, are_names = runs.take(named), ends_name[named]
    with_names["start"][are_names], with_names["kind"][are_names] = name_start[has_name], NAME
    owners = np.concatenate([url[is_variable] * READINGS, url[named] * READINGS + 1])
    variables = np.concatenate([runs.compress(is_variable), with_names]).take(
        np.argsort(owners, kind="stable")
    )
    sizes = np.bincount(owners, minlength=len(urls) * READINGS).reshape(-1, READINGS)
    carried = union(kind == ID), union(ends_name | (has_name[url] & (kind == ID) & ~in_name))
    records["runs"], records["needed"] = union(bits != 0), union(is_variable & ~runs["may_stay"])
    records["carried"] = np.column_stack(carried) * (sizes <= _MOST_VARIABLES)
    records["start"], records["path"], records["end"] = start, path, end
    ends = sizes.cumsum().reshape(-1, READINGS)
    records["first"] = np.column_stack([ends[:, 0] - sizes[:, 0], ends])
    return text.copy(), variables  # kernels take writable arrays


def _classified(
    text: Text, start: NDArray[np.int64], end: NDArray[np.int64], in_query: NDArray[np.bool_]
) -> tuple[NDArray[np.void], NDArray[np.uint64]]:
    """Each run as a `VARIABLE`, whose kind is 0 if it is a word; and its bit, which `p12` and `12` share."""
    classes, length = _CLASSES.take(text), end - start
    is_digit = classes == _DIGIT
    digit_starts = np.append(0, np.flatnonzero(is_digit[1:] & ~is_digit[:-1]) + 1)
    last_digits = (end - digit_starts[np.searchsorted(digit_starts, end) - 1]) * is_digit[end - 1]
    escaped = np.flatnonzero(classes == _ESCAPE)
    for _ in range(2):
        escaped = escaped[classes[escaped + 1] != 0] + 1
        classes[escaped] = _ESCAPE
    is_hump = (classes[:-1] == _LOWER) & (classes[1:] == _UPPER)
    digits, escapes, humps = (
        np.bincount(np.searchsorted(start, np.flatnonzero(marks), "right") - 1, minlength=len(start))
        for marks in (classes == _DIGIT, classes == _ESCAPE, is_hump)
    )
    letters, is_long = length - digits - escapes, length >= _TOKEN_LENGTH
    is_numbered_word = (letters >= 3) & (last_digits == digits) & (digits <= _LONGEST_NUMBER)  # `page12`
    is_random = (digits > 0) & ~is_numbered_word & ((is_long & (letters >= 3)) | (length > _LONGEST_NUMBER))
    is_token = is_random | (is_long & (humps * 5 >= length))
    # Visitors' own text goes in the query, so there only a plain number is an id.
    is_free_text = in_query & (digits > 0) & ((last_digits < length) | (length > _LONGEST_IN_QUERY))
    is_dimensions = (length <= _LONGEST_DIMENSIONS) & (digits == length - 1) & (last_digits > 0)  # `1200x630`
    is_dimensions &= text[end - last_digits - 1] == ord("x")
    id_length = np.where(is_numbered_word, digits, length)

    runs = np.zeros(len(start), VARIABLE)
    runs["kind"] = np.where(is_token | is_free_text, OPAQUE, ID * (digits > 0))
    runs["start"], runs["end"] = np.where(runs["kind"] == ID, end - id_length, start), end
    runs["digits"] = last_digits * ~is_token
    runs["may_stay"] = ~is_token & ((id_length <= LONGEST_CONSTANT) | is_dimensions)
    # A run's hash is a sum over its last digits, or over all of it if it ends in a letter.
    sums = np.cumsum(_SCATTERED.take(text), dtype=np.uint8)
    first = np.where(last_digits, end - last_digits, start)
    hashes = (sums[end - 1] - sums[first] + _SCATTERED[text[first]]).astype(np.uint64)
    return runs, np.left_shift(np.uint64(1), hashes & np.uint64(63))
