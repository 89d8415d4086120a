"""Quantities as people type and read them: 30s, 64MB, 10%, 3 routes."""

import math
import re

from forefetch.errors import UsageError

_QUANTITY = re.compile(r"\s*((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*([a-z%]*)\s*")
_SECONDS = {"": 1, "ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 604800}
_BYTES = {"": 1, "b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", start=1)
    for suffix, base in (("", 1000), ("b", 1000), ("ib", 1024))
}


def _scaled(value: str | float, units: dict[str, float] | dict[str, int], expected: str) -> float:
    match = _QUANTITY.fullmatch(str(value).lower())
    if match is None or match[2] not in units or not math.isfinite(float(match[1]) * units[match[2]]):
        raise UsageError(f"{value!r} is not {expected}.")
    return float(match[1]) * units[match[2]]


def seconds(value: str | float) -> float:
    """A duration; a bare number is in seconds."""
    return _scaled(value, _SECONDS, "a duration such as 500ms, 30s, 5m, 2h or 7d")


def byte_size(value: str | float) -> int:
    """A size; MB is 10**6 bytes and MiB is 2**20."""
    return round(_scaled(value, _BYTES, "a size such as 500kB, 64MB or 2GiB"))


def share(value: str | float) -> float:
    """A fraction from 0 to 1, written as 0.2 or 20%."""
    expected = "a share from 0 to 1, such as 0.2 or 20%"
    fraction = _scaled(value, {"": 1, "%": 1}, expected) / (100 if is_percentage(value) else 1)
    if fraction > 1:
        raise UsageError(f"{value!r} is not {expected}.")
    return fraction


def is_percentage(value: str | float) -> bool:
    return str(value).rstrip().endswith("%")


def count_or_share(value: str | float, total: float) -> float:
    """A whole number is a count; 2% or 0.02 is that share of `total`."""
    if not is_percentage(value):
        number = _scaled(value, {"": 1}, "a count such as 100, or a share such as 0.8 or 80%")
        if number >= 1:
            return number
    return share(value) * total


def counted(number: float, noun: str, plural: str = "") -> str:
    plural = plural or noun + ("es" if noun.endswith("ch") else "s")
    return f"{number:,.0f} {noun if round(number) == 1 else plural}"
