"""Live requests into events and evidence, as `traffic.prepare` does it for a whole log."""

from typing import NamedTuple

import numpy as np

from forefetch.live.batch import RequestBatch
from forefetch.live.encoder import ROW, Encoder, Rows
from forefetch.live.urls import LiveUrls
from forefetch.live.views import LiveViews
from forefetch.live.visitors import LiveVisitors
from forefetch.mining.events import Events
from forefetch.traffic.access import LINKED
from forefetch.traffic.assembly import REDIRECT_SECONDS, self_redirects, sources
from forefetch.traffic.encoding.dictionary import Ids, Mask, latest_before, renumber
from forefetch.traffic.outcomes import MOVED, NEUTRAL, REDIRECT, REFUSED, SUCCESS
from forefetch.traffic.profile import SiteProfile
from forefetch.traffic.visits import number_visits

_MOST_REFUSALS_HELD = 1000


class Ingested(NamedTuple):
    events: Events  # `start` is not filled in yet
    rows: Ids  # for each event, its request's place in the batch
    people: int  # how many of the requests were people's own, and no prefetches


class Ingest:
    """Gives the events of each batch, and tells the safety judge what the answers were.

    The rules are those of the batch code. Where one looks at a visitor's earlier requests, what it needs of
    them is kept here and put in front of the next batch.
    """

    def __init__(self, urls: LiveUrls, visitors: LiveVisitors, profile: SiteProfile, keep_bots: bool) -> None:
        self._urls, self._visitors, self._profile = urls, visitors, profile
        self._encoder, self._views = Encoder(urls, visitors, profile, keep_bots), LiveViews(urls, visitors)
        self._redirects = np.zeros(0, ROW)  # those that their visitors may still follow
        self._refusals = np.zeros(0, ROW)  # of visitors who are shut out; they count once those are served
        self.storable = np.zeros(0, np.bool_)
        """Which requests of the last batch were people's, for URLs that some stranger has named."""

    def read(self, batch: RequestBatch) -> Ingested:
        rows = self._encoder.encode(batch)
        self._urls.state["storable"][rows["item"][~rows["personal"]]] = True
        self.storable = np.zeros(len(batch.time), np.bool_)
        self.storable[rows["row"]] = self._urls.state["storable"][rows["item"]]
        self._visitors.state["served"][rows["slot"][rows["outcome"] == SUCCESS]] = True
        views = self._views.of(rows)
        self._record(views.compress(~views["personal"]))  # a stranger might not have got the others
        self._note_setbacks(rows)
        self._release_refusals()
        time, slot, item, status = (views[name].copy() for name in ("time", "slot", "item", "status"))
        person, start = self._visitors.state["person"][slot], np.empty(len(views), np.int8)
        events = Events(time, slot, start, item, status, self._sources(views), person)
        return Ingested(events, views["row"], int((~rows["marked"]).sum()))

    def flush(self) -> None:
        """Count the redirects that are still waiting. Call it before ids are released."""
        self._record_setbacks(self._redirects)
        self._redirects = self._redirects[:0]

    def forget(self, items: Ids, slots: Ids) -> None:
        """These ids have been released."""
        self._views.forget(items, slots)
        held = self._refusals
        self._refusals = held.compress(~np.isin(held["item"], items) & ~np.isin(held["slot"], slots))
        if len(items):
            self._encoder.forget_items()
            on_show = self._visitors.state["page"]
            on_show[np.isin(on_show, items)] = -1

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
        self._urls.judge.record(
            rows["item"], rows["time"], rows["outcome"], rows["size"], key, address, access
        )

    def _sources(self, views: Rows) -> Ids:
        """The page behind each view. One row for each visitor stands for their visit so far."""
        state = self._visitors.state
        slots, inverse = np.unique(views["slot"], return_inverse=True)
        visitor = np.concatenate([np.arange(len(slots)), inverse]).astype(np.int32)
        item = np.concatenate([state["page"][slots], views["item"]])
        cited = np.concatenate([np.full(len(slots), -1, np.int32), views["cited"]])
        visit = number_visits(np.concatenate([state["event_time"][slots], views["time"]]), visitor)
        is_page = self._urls.are_pages(item)
        source, _ = sources(visit, item, is_page, cited, self._profile.has_referrers)
        changes = is_page.copy()
        changes[renumber(visit)[1]] = True
        state["page"][slots[visitor[changes]]] = np.where(is_page, item, -1)[changes]
        state["event_time"][views["slot"]] = views["time"]
        return source[len(slots) :]
