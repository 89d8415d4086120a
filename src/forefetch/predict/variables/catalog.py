"""Item ids for made-up URLs."""

from functools import cached_property
from itertools import count, filterfalse
from typing import Protocol

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forefetch.traffic.encoding.keys import KeyIndex, stable_keys


class UrlCatalog(Protocol):
    def __len__(self) -> int: ...

    def urls_of(self, items: NDArray[np.int32]) -> pl.Series:
        """The URL of each item; empty for one that must be in no case."""
        ...

    def intern_made_up(self, urls: pl.Series) -> NDArray[np.int32]:
        """The item of each URL; one that has none is given one."""
        ...


class LogCatalog:
    """The items of a log or a model, and after them the made-up URLs that it does not hold.

    A log's items include those of its future, so nothing may depend on which of the two a URL is among.
    """

    def __init__(self, items: pl.DataFrame) -> None:
        self._items = items
        self._added: dict[str, int] = {}
        self._added_urls: list[str] = []

    def __len__(self) -> int:
        return self._items.height + len(self._added_urls)

    def intern_made_up(self, urls: pl.Series) -> NDArray[np.int32]:
        items = self._index.find(stable_keys(urls))
        missing = np.flatnonzero(items < 0)
        others = urls.gather(missing).to_list()
        new = dict.fromkeys(filterfalse(self._added.__contains__, others))
        self._added.update(zip(new, count(len(self))))
        self._added_urls.extend(new)
        items[missing] = np.fromiter(map(self._added.get, others), np.int32, len(others))
        return items

    def urls(self) -> pl.Series:
        """By item."""
        return pl.concat([self._items["url"], pl.Series("url", self._added_urls, pl.String)])

    def urls_of(self, items: NDArray[np.int32]) -> pl.Series:
        """The same for some items. Another thread may be adding to the catalog meanwhile."""
        added = np.flatnonzero(items >= self._items.height)
        urls = list(map(self._added_urls.__getitem__, (items[added] - self._items.height).tolist()))
        logged = self._items["url"].gather(np.minimum(items, self._items.height - 1))
        return logged.scatter(added, pl.Series(urls, dtype=pl.String))

    @cached_property
    def _index(self) -> KeyIndex:
        return KeyIndex(self._items["key"].to_numpy())
