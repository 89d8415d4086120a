"""Live requests into events and evidence, as `traffic.prepare` does it for a whole log."""

from typing import NamedTuple

import numpy as np

from forefetch.live.batch import RequestBatch
from forefetch.live.encoder import ROW, Encoder, Rows
from forefetch.live.urls import LiveUrls
from forefetch.live.views import LiveViews
from forefetch.live.visitors import LiveVisitors
from forefetch.mining.events import NEW_VISIT, NEW_VISITOR, SAME_VISIT, Events
from forefetch.traffic.access import LINKED
from forefetch.traffic.assembly import REDIRECT_SECONDS, self_redirects, sources
from forefetch.traffic.encoding.dictionary import Ids, Mask, latest_before, renumber
from forefetch.traffic.outcomes import MOVED, NEUTRAL, REDIRECT, REFUSED, SUCCESS
from forefetch.traffic.profile import SiteProfile
from forefetch.traffic.safety.response_rules import observations
from forefetch.traffic.visits import number_visits

_MOST_REFUSALS_HELD = 1000


class Ingested(NamedTuple):
    events: Events
    rows: Ids  # for each event, its request's place in the batch
    people: int  # how many of the requests were people's own, and no prefetches


class Ingest:
    """Gives the events of each batch, and tells the safety judge what the answers were.

    The rules are those of training. Some look at a visitor's earlier requests, so those are kept here and
    put in front of the next batch.
    """

    def __init__(self, urls: LiveUrls, visitors: LiveVisitors, profile: SiteProfile, keep_bots: bool) -> None:
        self._urls, self._visitors, self._profile = urls, visitors, profile
        self._encoder, self._views = Encoder(urls, visitors, profile, keep_bots), LiveViews(urls, visitors)
        self._redirects = np.zeros(0, ROW)  # those that their visitors may still follow
        self._refusals = np.zeros(0, ROW)  # of visitors who are shut out; they count once those are served
        self.unstorable = np.zeros(0, np.bool_)
        """Which requests of the last batch were personal, and for URLs that no stranger has named."""

    def read(self, batch: RequestBatch) -> Ingested:
        if self._visitors.is_full():
            self._forget(self._visitors.release_some())
        rows, urls = self._encoder.encode(batch), self._urls.state
        self._urls.note_strangers(rows["item"][~rows["personal"]])
        self.unstorable = np.array(batch.personal, np.bool_)
        self.unstorable[rows["row"]] = ~urls["storable"][rows["item"]]
        self._visitors.state["served"][rows["slot"][rows["outcome"] == SUCCESS]] = True
        views = self._views.of(rows)
        self._record(views.compress(~views["personal"]))  # a stranger might not have got the others
        self._note_setbacks(rows)
        self._release_refusals()
        return Ingested(self._events(views), views["row"], int((~rows["marked"]).sum()))

    def flush(self) -> None:
        """Count the redirects that their visitors have not followed yet."""
        self._record_setbacks(self._redirects)
        self._redirects = self._redirects[:0]

    def _forget(self, slots: Ids) -> None:
        """These visitors have gone, and others will get their slots."""
        self.flush()
        self._views.forget(slots)
        self._refusals = self._refusals.compress(~np.isin(self._refusals["slot"], slots))

    def _note_setbacks(self, new: Rows) -> None:
        if not len(self._redirects) and (new["outcome"] == SUCCESS).all():
            return
        rows = np.concatenate([self._redirects, new])
        time, slot, outcome = rows["time"], rows["slot"], rows["outcome"]
        shut_out = self._shut_out(rows)
        self._refusals = np.concatenate([self._refusals, rows.compress(shut_out)])[-_MOST_REFUSALS_HELD:]
        against = (outcome != SUCCESS) & (outcome != NEUTRAL) & ~shut_out
        against[self_redirects(time, slot, rows["item"], outcome)] = False
        waiting = ((outcome == REDIRECT) | (outcome == MOVED)) & (time.max() - time <= REDIRECT_SECONDS)
        followed = latest_before(slot, slot)
        waiting[followed[followed >= 0]] = False
        self._redirects = rows.compress(waiting)
        self._record_setbacks(rows.compress(against & ~waiting))

    def _shut_out(self, rows: Rows) -> Mask:
        """The refusals of visitors whom the site has so far refused everything, as a firewall does."""
        state, slot, refused = self._visitors.state, rows["slot"], rows["outcome"] == REFUSED
        state["blocked"][slot[refused & self._urls.state["open_to_all"][rows["item"]]]] = True
        shut_out: Mask = refused & state["blocked"][slot] & ~state["served"][slot]
        return shut_out

    def _release_refusals(self) -> None:
        if len(held := self._refusals) and (served := self._visitors.state["served"][held["slot"]]).any():
            self._refusals = held.compress(~served)
            self._record_setbacks(held.compress(served))

    def _record_setbacks(self, rows: Rows) -> None:
        self._record(rows.compress(~rows["marked"] & ~self._urls.state["own"][rows["item"]]))

    def _record(self, rows: Rows) -> None:
        key, address = (self._visitors.state[name][rows["slot"]] for name in ("key", "address"))
        linked = (rows["cited"] >= 0) & (rows["cited"] != rows["item"])
        access = rows["access"] | linked * LINKED
        columns = rows["item"], rows["time"], rows["outcome"], rows["size"], key, address, access
        self._urls.judge.record(observations(*columns, np.full(len(rows), np.nan)))

    def _events(self, views: Rows) -> Events:
        """The views with their visits and source pages. A leading row stands for each visit so far."""
        state = self._visitors.state
        slots, firsts, inverse = np.unique(views["slot"], return_index=True, return_inverse=True)
        visitor = np.concatenate([np.arange(len(slots)), inverse]).astype(np.int32)
        item = np.concatenate([state["page"][slots], views["item"]])
        cited = np.concatenate([np.full(len(slots), -1, np.int32), views["cited"]])
        visit = number_visits(np.concatenate([state["event_time"][slots], views["time"]]), visitor)
        is_page, start = self._urls.are_pages(item), np.full(len(visit), SAME_VISIT, np.int8)
        source, _ = sources(visit, item, is_page, cited, self._profile.has_referrers)
        start[renumber(visit)[1]] = NEW_VISIT
        start[len(slots) + firsts[np.isinf(state["event_time"][slots])]] = NEW_VISITOR
        changes = is_page | (start != SAME_VISIT)
        state["page"][slots[visitor[changes]]] = np.where(is_page, item, -1)[changes]
        state["event_time"][views["slot"]] = views["time"]
        time, slot, item, status, access = (
            views[name].copy() for name in ("time", "slot", "item", "status", "access")
        )
        own = slice(len(slots), None)
        return Events(time, slot, start[own], item, status, source[own], state["person"][slot], access)
