"""Cases with variables on live traffic: learned, aged and kept within bounds."""

from forefetch.live.urls import LiveUrls
from forefetch.live.visitors import LiveVisitors
from forefetch.mining.events import Events
from forefetch.mining.variable_cases.counts import VariableCounts

_TEXT_PER_ROW = 200  # bytes; longer templates take the room of several rows


class LiveVariables:
    def __init__(self, stored: VariableCounts, urls: LiveUrls, visitors: LiveVisitors, max_rows: int) -> None:
        self.counter, self._urls, self._visitors = stored.counter(urls.texts), urls, visitors
        self._max_rows = max(max_rows, self._size() * 5 // 4)

    def describe(self, events: Events) -> None:
        """Call this before the events are used. A URL that no stranger has named is in no case."""
        items = events.item
        self._urls.texts.revise(
            items, self._urls.traits["is_page"][items], ~self._urls.state["storable"][items]
        )

    def learn(self, events: Events) -> None:
        self.counter.learn(events, self._visitors.state["key"][events.slot])
        if self._size() > self._max_rows:
            self.counter.restore(self._counts().pruned(len(self.counter.table) * 3 // 5).frame)

    def age(self, factor: float) -> None:
        self.counter.restore(self._counts().aged(factor).frame)

    def _counts(self) -> VariableCounts:
        return VariableCounts(self.counter.table.frame())

    def _size(self) -> int:
        table = self.counter.table
        return max(len(table), table.text_bytes() // _TEXT_PER_ROW)
