"""A predictor on live events, with the counts that it goes on learning."""

import numpy as np
from numpy.typing import NDArray

from forefetch.arrays import grown
from forefetch.compiled import tight_kernel
from forefetch.habit_rules.predictor import HabitsPredictor
from forefetch.live.urls import LiveUrls
from forefetch.live.visitors import LiveVisitors
from forefetch.mining.count_table import TOTAL, Rows, floor_for
from forefetch.mining.events import NEW_VISIT, NEW_VISITOR, SAME_VISIT, Events, Forecast
from forefetch.mining.variable_cases.counts import VariableCounts
from forefetch.predict.blend.online_fitting import OnlineFitter
from forefetch.predict.blend.predictor import Blend
from forefetch.predict.blend.reranker import Reranker
from forefetch.predict.model import Model
from forefetch.predict.predictors import PREDICTORS, name_of
from forefetch.predict.training_data import ModelCounts
from forefetch.predict.variables.predictor import WithVariables
from forefetch.traffic.encoding.dictionary import Ids
from forefetch.traffic.visits import IDLE_SECONDS

_TEXT_PER_ROW = 200  # bytes; longer templates take the room of several rows
_SLOT = np.dtype([("taken", "?"), ("time", "f8")], align=True)


class LiveVariables:
    """Counts the cases with variables in live events, within a limit on their rows."""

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


class LivePredictor:
    """Guesses after each event of a batch, then counts the batch. With `predictor=None` it only counts.

    A network that training has fitted stays as it is. The shipped one is adapted to the site meanwhile.
    """

    def __init__(
        self,
        model: Model,
        urls: LiveUrls,
        visitors: LiveVisitors,
        predictor: str | None,
        max_counts: int,
        case_results: NDArray[np.void] | None,
    ) -> None:
        self._urls = urls
        counts, trends = model.sequences.ngrams("all", urls.traits), model.trends.trends("all", urls.traits)
        stored = ModelCounts(counts, Reranker(model.weights("all")), trends)
        self.learner = StreamLearner(stored, max_counts, predictor == "blend" and not model.object_weights)
        if predictor == "habits":
            self.learner.stored.personal = HabitsPredictor(model.habits, urls.traits["key"])
        self._predictor = predictor and PREDICTORS[name_of(predictor)](self.learner.stored)
        self._variables = LiveVariables(model.variables, urls, visitors, max_counts // 10)
        if isinstance(self._predictor, Blend):
            self._predictor = WithVariables(
                self._predictor, self._variables.counter, urls, fetched=True, results=case_results
            )

    def observe(self, events: Events, width: int) -> tuple[Events, Forecast]:
        """The events, marked where they open a visit, and up to `width` guesses after each."""
        if (counts := self.learner.stored.counts).traits is not self._urls.traits:
            counts.set_traits(self._urls.traits)
        events = self.learner.with_starts(events)
        self._variables.describe(events)
        forecast = (
            self._predictor.observe(events, width) if self._predictor else Forecast.empty(len(events.item), 0)
        )
        self._urls.note_successes(events.item, events.time)
        self.learner.learn(events)
        self._variables.learn(events)
        return events, forecast

    def note_failed_fetches(self, items: Ids) -> None:
        if isinstance(self._predictor, WithVariables):
            self._predictor.note_failed_fetches(items)

    def tidy(self, factor: float, items: Ids, slots: Ids) -> None:
        """Forget the item ids and slots that have been released, and age the counts by a factor."""
        self.learner.release_slots(slots)
        if not len(items) and factor == 1:
            return
        gone = np.zeros(len(self._urls.traits) + 1, np.bool_)
        gone[items] = True
        if len(items) and self.learner.stored.personal:
            self.learner.stored.personal.release(items)
        self._variables.counter.forget(items)
        if isinstance(self._predictor, WithVariables):
            self._predictor.forget(items)
        self.learner.rebuild(factor, gone)
        if factor != 1:
            self._variables.age(factor)
            self._urls.judge.age(factor)


class StreamLearner:
    """Adds live events to a model's sequence counts and trends, within a limit on their rows."""

    def __init__(self, stored: ModelCounts, max_counts: int, fits: bool) -> None:
        self.stored = stored
        self._max_counts = max(max_counts, len(stored.counts.table) * 5 // 4)
        self._slots = np.zeros(1, _SLOT)
        self._recent = stored.counts.new_recent()
        self._fitter = OnlineFitter(stored.counts, stored.trends, stored.reranker) if fits else None

    def with_starts(self, events: Events) -> Events:
        """The events, marked where they open a visit."""
        self._slots = grown(self._slots, int(events.slot.max(initial=0)) + 1)
        events = events._replace(start=np.empty(len(events.slot), np.int8))
        _mark_starts(self._slots, events)
        return events

    def learn(self, events: Events) -> None:
        counts = self.stored.counts
        if self._fitter:  # first, or the counts would give the events away
            self._fitter.note(events)
        self._recent = counts.learn(events, 1.0, self._recent)
        self.stored.trends.learn(events, counts.traits)
        if len(counts.table) > self._max_counts:
            self.rebuild()

    def release_slots(self, slots: NDArray[np.int32]) -> None:
        """The next event in each of these slots is a new visitor's."""
        self._slots["taken"][slots[slots < len(self._slots)]] = False

    def rebuild(self, factor: float = 1.0, released: NDArray[np.bool_] | None = None) -> None:
        """Age the counts, and drop those of released items and as many small ones as leaves room to grow."""
        counts = self.stored.counts
        rows = counts.table.rows()
        floor = (
            floor_for(rows.weight, self._max_counts * 3 // 5) if len(counts.table) > self._max_counts else 0.0
        )
        kept = rows.weight > floor
        if released is not None:
            kept &= (rows.item == TOTAL) | ~released[rows.item]
            self.stored.trends.release(released)
            self.release_slots(np.flatnonzero(released[self._recent.item].any(axis=1)).astype(np.int32))
        counts.restore(
            Rows(rows.context[kept], rows.item[kept], rows.weight[kept] * factor),
            (floor or counts.floor) * factor,
        )
        if self._fitter:
            self._fitter.clear()


@tight_kernel
def _mark_starts(slots: NDArray[np.void], events: Events) -> None:
    for row in range(len(events.slot)):
        slot = slots[events.slot[row]]
        idle = events.time[row] - slot.time > IDLE_SECONDS
        events.start[row] = (NEW_VISIT if idle else SAME_VISIT) if slot.taken else NEW_VISITOR
        slot.taken, slot.time = True, events.time[row]
