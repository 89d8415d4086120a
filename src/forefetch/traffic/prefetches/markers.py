"""How a prefetch, and the use of one, show in a log."""

import polars as pl

from forefetch.http.browsers import TAG, TIERS
from forefetch.traffic.urls import OWN_FOLDER

# A page shown from a prefetch reports itself with GET BEACON_PATH?url=<its encoded path>.
BEACON_PATH = OWN_FOLDER + "used"
LONGEST_MS = 60_000  # that a beacon may report
TIER = pl.Enum(TIERS)


def is_speculative(purpose: pl.Expr) -> pl.Expr:
    """Whether a Sec-Purpose, Purpose or X-Moz header says that nobody has asked for this yet."""
    return purpose.str.contains(r"(?i)prefetch|prerender|preview").fill_null(False)


def is_prerender(purpose: pl.Expr) -> pl.Expr:
    return purpose.str.contains("prerender", literal=True)


def tier_of(tags: pl.Expr) -> pl.Expr:
    """The earliest of our tiers that a Sec-Speculation-Tags header names; null if it names none."""
    named = (pl.when(tags.str.contains(TAG + tier, literal=True)).then(pl.lit(tier, TIER)) for tier in TIERS)
    return pl.coalesce(named)


def parameter(name: str) -> pl.Expr:
    """A value in the query of a beacon's `url`."""
    return pl.col("url").str.extract(f"[?&]{name}=([^&#]*)")


def number(name: str, most: float) -> pl.Expr:
    """A `parameter` from 0 to `most`. Anyone can send a beacon, so any other value is null."""
    value = parameter(name).cast(pl.Float32, strict=False)
    return pl.when(value.is_between(0, most)).then(value)
