"""How a prefetch, and the use of one, show in a log."""

import polars as pl

from forefetch.traffic.urls import OWN_FOLDER

# A page shown from a prefetch reports itself with GET BEACON_PATH?url=<its encoded path>.
BEACON_PATH = OWN_FOLDER + "used"


def is_speculative(purpose: pl.Expr) -> pl.Expr:
    """Whether a Sec-Purpose, Purpose or X-Moz header says that nobody has asked for this yet."""
    return purpose.str.contains(r"(?i)prefetch|prerender|preview").fill_null(False)


def is_prerender(purpose: pl.Expr) -> pl.Expr:
    return purpose.str.contains("prerender", literal=True)
