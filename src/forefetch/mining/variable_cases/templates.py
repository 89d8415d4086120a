"""Writing URLs as the templates of a case, in compiled code.

In a template, `{i1}` stands for the problem's first variable, whose kind is `i`, and `{i1+20}` for the number
20 above it. Each function writes to `out` from `at` on, and returns where it ended, or FAILED.
"""

import numpy as np
from numpy.typing import NDArray

from forefetch.compiled import Record, inner, tight

FAILED = -1
LONGEST_URL, TEMPLATE_ROOM = 1000, 5000  # a name of one character takes four
LONGEST_CONSTANT = 5  # a longer id that the problem does not hold is another object's
STEP_DIGITS, _LONGEST_STEP = 5, 100  # pages, offsets and chapters; a longer number is an id, and has no next
SEGMENT_DIGITS, _LONGEST_SEGMENT_STEP = 18, 10**9  # a stream's segments may be named by their times
_OPEN, _CLOSE, _PLUS, _MINUS, _ZERO = b"{}+-0"

# The kinds of variable, by their letters in a template. What may be a token is OPAQUE.
ID, NAME, OPAQUE = b"inx"
VARIABLE = np.dtype(
    [
        ("start", "i8"),
        ("end", "i8"),
        ("kind", "u1"),
        ("digits", "u1"),  # how many at its end may be another URL's id, as in `p12`
        ("may_stay", "?"),  # whether a solution may hold its value as a constant
        ("is_random_id", "?"),  # it is OPAQUE and in the path, so a cache may copy it
    ]
)
# By byte: whether it belongs to a run of letters and digits. Variables begin and end where runs do.
IN_RUN = np.array([byte >= 128 or chr(byte).isalnum() or chr(byte) == "%" for byte in range(256)])

Text = NDArray[np.uint8]
Variables = NDArray[np.void]


@inner()
def digest(text: Text, start: int, end: int, seed: np.uint64) -> np.uint64:
    """A hash of a span, never 0. Stored models hold these keys, so this must never change."""
    key = seed ^ np.uint64(0xCBF29CE484222325)
    while start < end:
        key, start = (key ^ np.uint64(text[start])) * np.uint64(0x100000001B3), start + 1
    key = (key ^ (key >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return (key ^ (key >> np.uint64(29))) | np.uint64(1)


@tight
def copy_text(text: Text, start: int, end: int, out: Text, at: int) -> int:
    while start < end:
        out[at], at, start = text[start], at + 1, start + 1
    return at


@tight
def _equal(text: Text, start: int, end: int, other: int, other_end: int) -> bool:
    if end - start != other_end - other:
        return False
    while start < end and text[start] == text[other]:
        start, other = start + 1, other + 1
    return start == end


@tight
def _write_variable(variable: Record, index: int, out: Text, at: int) -> int:
    out[at], out[at + 1], out[at + 2], out[at + 3] = _OPEN, variable.kind, _ZERO + 1 + index, _CLOSE
    return at + 4


@inner()
def write_problem(text: Text, url: Record, variables: Variables, out: Text, at: int) -> int:
    here = url.start
    for index in range(len(variables)):
        at = copy_text(text, here, variables[index].start, out, at)
        at, here = _write_variable(variables[index], index, out, at), variables[index].end
    return copy_text(text, here, url.end, out, at)


@inner()
def write_solution(
    text: Text, url: Record, own: Variables, variables: Variables, out: Text, at: int
) -> tuple[int, np.uint64]:
    """Write a URL, whose ids are `own`, in terms of another's variables. Also gives a key of what it copies.

    It fails if it copies nothing, or holds a token or a long id that is not among the variables.
    """
    values, here, ahead, name = np.uint64(0), url.path, 0, -1
    at = copy_text(text, url.start, here, out, at)
    for index in range(len(variables)):
        name = index if variables[index].kind == NAME else name
    initial = text[variables[name].start] if name >= 0 else 0
    while True:
        while ahead < len(own) and own[ahead].start < here:
            ahead += 1
        plain_until = own[ahead].start if ahead < len(own) else url.end
        while here < plain_until and text[here] != initial:  # neither an id nor the name can begin here
            out[at], at, here = text[here], at + 1, here + 1
        if here == url.end:
            return (at if values else FAILED), values
        found, start, end = -1, here, here + 1
        if name >= 0 and not IN_RUN[text[here - 1]] and here > url.path:
            stop = here + variables[name].end - variables[name].start
            is_whole = stop <= url.end and not IN_RUN[text[stop]]
            if is_whole and _equal(text, here, stop, variables[name].start, variables[name].end):
                found, end = name, stop
        if found < 0 and ahead < len(own) and own[ahead].start == here:
            end = own[ahead].end
            for begin in (end - own[ahead].digits, here):  # the whole id is better than its last digits
                for index in range(len(variables) - 1, -1, -1):
                    theirs = variables[index]
                    may_copy = theirs.kind == ID or (theirs.is_random_id and own[ahead].is_random_id)
                    if may_copy and _equal(text, begin, end, theirs.start, theirs.end):
                        found, start = index, begin
            if found < 0 and not own[ahead].may_stay:
                return FAILED, values
        at, here = copy_text(text, here, end if found < 0 else start, out, at), end
        if found >= 0:
            at, values = _write_variable(variables[found], found, out, at), digest(text, start, end, values)


@tight
def number_in(text: Text, variable: Record) -> int:
    """The number with which an id ends, or -1."""
    if variable.kind != ID or not 0 < variable.digits <= SEGMENT_DIGITS:
        return -1
    value = 0
    for at in range(variable.end - variable.digits, variable.end):
        value = value * 10 + text[at] - _ZERO
    return value


@inner()
def write_step(
    text: Text, url: Record, own: Variables, variables: Variables, is_segment: bool, out: Text, at: int
) -> int:
    """Write a URL in terms of another with the same problem, which is a short step away in one number."""
    here, steps = url.start, 0
    for index in range(len(variables)):
        old, new = variables[index], own[index]
        is_same = _equal(text, old.start, old.end, new.start, new.end)
        if old.kind == OPAQUE and is_same and old.end - old.start <= LONGEST_CONSTANT:
            continue
        at, here = _write_variable(old, index, out, copy_text(text, here, new.start, out, at)), new.end
        if is_same and (old.kind != OPAQUE or old.is_random_id):
            continue
        before, after = number_in(text, old), number_in(text, new)
        if min(before, after) < 0 or (max(before, after) >= 10**STEP_DIGITS and not is_segment):
            return FAILED
        step, steps = after - before, steps + 1
        same_head = _equal(text, old.start, old.end - old.digits, new.start, new.end - new.digits)
        if not (same_head and 0 < abs(step) <= (_LONGEST_SEGMENT_STEP if is_segment else _LONGEST_STEP)):
            return FAILED
        out[at - 1] = _PLUS if step > 0 else _MINUS
        power = _LONGEST_SEGMENT_STEP
        while power:
            out[at] = _ZERO + abs(step) // power % 10
            at, power = at + (abs(step) >= power), power // 10
        out[at], at = _CLOSE, at + 1
    return copy_text(text, here, url.end, out, at) if steps == 1 else FAILED
