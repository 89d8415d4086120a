"""Formatting numbers, and text from logs, for people to read."""

import math
from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def printable(text: str) -> str:
    """Spell out control characters, so that a URL cannot move the cursor or reorder a line."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def count(number: float) -> str:
    return f"{number:,.0f}"


def counted(number: float, noun: str, plural: str = "") -> str:
    return f"{count(number)} {noun if round(number) == 1 else plural or noun + 's'}"


def percent(share: float) -> str:
    """Whole percent, except near the ends, where rounding would say none or all."""
    if 0 < share < 0.0005:
        return "under 0.1%"
    if 0.9995 <= share < 1:
        return "over 99.9%"
    return f"{share:.1%}" if 0 < share < 0.095 or 0.99 < share < 1 else f"{share:.0%}"


def exact_percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def change(share: float) -> str:
    """A relative change in a count."""
    return f"{percent(abs(share))} {'fewer' if share < 0 else 'more'}" if share else "no more"


def size(number: float) -> str:
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if number >= scale * 0.9995:
            return f"{number / scale:,.{0 if number >= 9.95 * scale else 1}f} {unit}"
    return f"{number:.0f} B"


def milliseconds(number: float) -> str:
    return f"{number:,.0f} ms"


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:,.1f} s"


def days(first: float, last: float) -> str:
    """The days of a period given in seconds since 1970, in UTC."""
    try:
        start, end = (_EPOCH + timedelta(seconds=time) for time in (first, last))
    except OverflowError:
        return "with dates beyond the calendar"
    whole = f"{end.day} {end:%b %Y}"
    if start.date() == end.date():
        return whole
    return f"{start.day} {start:{'%b' if start.year == end.year else '%b %Y'}} to {whole}"


def lifetime(seconds: float) -> str:
    """How long a copy is fresh."""
    if seconds in (0, math.inf):
        return "no expiry seen" if seconds else "not cacheable"
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds % length == 0 or seconds >= 5 * length:
            return counted(seconds / length, unit)
    return counted(seconds, "second")


def lifetime_shares(shares: dict[float, float], most: int = 4) -> str:
    """The most common lifetimes, with the share of requests that has each."""
    return ", ".join(
        f"{lifetime(seconds)} ({percent(share)})" for seconds, share in list(shares.items())[:most]
    )
