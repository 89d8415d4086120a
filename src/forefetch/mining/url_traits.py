"""The key, template, directory and kind of each URL, by item id."""

import weakref

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forefetch.traffic.encoding.keys import stable_keys

TRAITS = np.dtype([("key", "u8"), ("template", "u4"), ("directory", "u2"), ("is_page", "?")], align=True)
Traits = NDArray[np.void]

_KNOWN: dict[int, Traits] = {}  # by the id of a frame, for as long as it lives


def traits_of(items: pl.DataFrame) -> Traits:
    """Traits for a frame of `url`, `key` and `is_page`. Several counters ask, so they are found once."""
    if id(items) not in _KNOWN:
        _KNOWN[id(items)] = _find_traits(items)
        weakref.finalize(items, _KNOWN.pop, id(items), None)
    return _KNOWN[id(items)].copy()


def _find_traits(items: pl.DataFrame) -> Traits:
    paths = items.select(path=pl.col("url").str.splitn("?", 2).struct[0])
    name = pl.col("path").str.split("/").list.last()
    shapes = paths.select(
        directory=pl.col("path").str.strip_suffix(name), ending=name.str.extract(r"\.\w+$", 0).fill_null("")
    )
    # A page never seen before borrows the counts of those that share its folder, numbers aside, and ending.
    template = shapes["directory"].str.replace_all(r"[0-9]+", "0") + shapes["ending"]
    traits = np.zeros(len(items), TRAITS)
    traits["key"], traits["is_page"] = items["key"].to_numpy(), items["is_page"].to_numpy()
    traits["template"], traits["directory"] = stable_keys(template), stable_keys(shapes["directory"])
    return traits


def named(urls: pl.Series, items: NDArray[np.int32]) -> pl.Series:
    """Each row of item ids as a list of URLs, leaving out -1."""
    flat = urls.gather(pl.Series(items.ravel()).replace(-1, None))
    return flat.reshape((-1, items.shape[1])).arr.to_list().list.drop_nulls()
