"""What visitors of live traffic really saw: a prefetch counts only once something shows that it was used."""

import numpy as np

from forefetch.live.encoder import ROW, Rows
from forefetch.live.urls import LiveUrls
from forefetch.live.visitors import LiveVisitors
from forefetch.traffic.encoding.dictionary import Ids
from forefetch.traffic.outcomes import SUCCESS
from forefetch.traffic.prefetches.views import named_pages, used_prefetches

_PAGES_PER_VISITOR = 3


class LiveViews:
    """Keeps the latest requests for pages, since a prefetch and the proof of its use may be batches apart."""

    def __init__(self, urls: LiveUrls, visitors: LiveVisitors) -> None:
        self._urls, self._visitors = urls, visitors
        self._kept = _PAGES_PER_VISITOR * visitors.limit
        self._recent, self._count = np.zeros(2 * self._kept, ROW), 0

    def of(self, rows: Rows) -> Rows:
        """The successful requests that were no prefetches, and each used prefetch at the time of its use."""
        served = np.flatnonzero((rows["outcome"] == SUCCESS) & ~self._urls.state["own"][rows["item"]])
        views = rows.take(served)
        prefetches = self._visitors.state["prefetches"]
        prefetches[views["slot"][views["marked"] & self._urls.are_pages(views["item"])]] = True
        if (watched := prefetches[rows["slot"]]).any():
            used = self._used(rows.compress(watched))
            views = np.insert(views, np.searchsorted(views["row"], used["row"]), used)
        self._remember(views.compress(self._urls.are_pages(views["item"])))
        return views.compress(~views["marked"])

    def forget(self, slots: Ids) -> None:
        """These visitors have gone."""
        recent, self._count = self._recent[: self._count], 0
        self._remember(recent.compress(~np.isin(recent["slot"], slots)))

    def _used(self, new: Rows) -> Rows:
        recent = self._recent[: self._count]
        earlier = recent.compress(np.isin(recent["slot"], new["slot"], kind="table"))
        rows = np.concatenate([earlier, new])
        is_page = self._urls.are_pages(rows["item"])
        fetched = np.where(is_page & (rows["outcome"] == SUCCESS), rows["item"], -1)
        pages = named_pages(
            fetched, rows["cited"], rows["reported"], rows["marked"], rows["prerender"] & ~is_page
        )
        pages[1:, : len(earlier)] = -1  # what those showed has been acted on
        prefetch, proof = used_prefetches(rows["time"], rows["slot"], pages, rows["marked"])
        used = rows.take(prefetch)
        used["time"], used["row"], used["marked"] = rows["time"][proof], rows["row"][proof], False
        return used

    def _remember(self, pages: Rows) -> None:
        pages = pages[-self._kept :]
        if self._count + len(pages) > len(self._recent):
            self._recent[: self._kept] = self._recent[self._count - self._kept : self._count]
            self._count = self._kept
        self._recent[self._count : self._count + len(pages)] = pages
        self._count += len(pages)
