"""The URLs of live traffic: their item ids, their traits, and the judge's verdicts on them."""

import sys
from array import array

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forefetch.arrays import grown
from forefetch.live.memo import RuleMemo
from forefetch.live.results import Link
from forefetch.mining.events import Events, Forecast
from forefetch.mining.stream import TRAITS, traits_of
from forefetch.traffic.access import is_open_to_all
from forefetch.traffic.encoding.dictionary import Ids, Mask
from forefetch.traffic.encoding.keys import stable_keys
from forefetch.traffic.encoding.url_index import kinds_of
from forefetch.traffic.facts import UrlFacts, requests, room_for, shows_harm
from forefetch.traffic.profile import SiteProfile
from forefetch.traffic.safety.online import OnlineSafetyFilter
from forefetch.traffic.safety.settings import Purpose, SafetyRules
from forefetch.traffic.urls import host_of

RECHECK_SECONDS = 2  # how long a cache goes by a link

_HARMFUL_SHARE = 0.25  # of the limit on URLs, for those that are carried into the next pipeline

_URL = np.dtype(
    [
        ("host", "u8"),  # a key of the host in the name
        ("link_host", "i8"),  # the host, time and verdict of its last `Link`
        ("link_time", "f8"),
        ("link_safe", "?"),
        ("page_if_html", "?"),
        ("own", "?"),  # one of forefetch's own URLs
        ("open_to_all", "?"),  # the home page or robots.txt
        ("storable", "?"),  # the model or a stranger has named it
        ("made_up", "?"),  # a case with variables has led to it
        ("typed", "f8"),  # answers of 200 with a content type
        ("html", "f8"),  # those of them that were HTML
    ],
    align=True,
)


class LiveUrls:
    """Starts with the URLs of a model, and only grows. It, `traits` and `state` are indexed by item."""

    def __init__(
        self, facts: UrlFacts, profile: SiteProfile, rules: SafetyRules, purpose: Purpose, max_urls: int
    ) -> None:
        frame, self._profile, self._rules, self.limit = facts.frame, profile, rules, max_urls
        self.judge = OnlineSafetyFilter(facts, self._names, rules, purpose)
        self.traits, self.state = np.zeros(0, TRAITS), np.zeros(0, _URL)
        self.size = 0.0
        """The number of URLs, with a long one counted as several."""
        self.released: list[pl.DataFrame] = []
        """What was known against URLs when a stranger first named them. No kept request shows it."""
        # As Python's strings in a dict, the names would take four times the memory.
        self._text, self._starts = bytearray(), array("q", [0])
        self._items = RuleMemo(np.dtype([("item", "i4")]), self._add, sys.maxsize)
        self.intern(frame["url"])
        stored, successes = self.state[: frame.height], frame["successes"].to_numpy()
        pages = self.traits["is_page"][: frame.height] = frame["is_page"].to_numpy()
        stored["storable"] = True
        stored["typed"], stored["html"] = successes, successes * pages

    def __len__(self) -> int:
        return len(self._starts) - 1

    def __getitem__(self, item: int) -> str:
        return self._text[self._starts[item] : self._starts[item + 1]].decode()

    def _names(self, items: NDArray[np.integer]) -> pl.Series:
        return pl.Series("url", [self[item] for item in items.tolist()], pl.String)

    def urls_of(self, items: Ids) -> pl.Series:
        """For cases with variables: each item's URL, or nothing if no stranger has named it."""
        return self._names(items).scatter(np.flatnonzero(~self.state["storable"][items]), "")

    def intern(self, urls: pl.Series) -> Ids:
        """The item of each URL identity, which is given one if it is new; -1 for a null."""
        items = np.full(len(urls), -1, np.int32)
        items[urls.is_not_null().to_numpy()] = self._items(url=urls.drop_nulls().to_list())["item"]
        return items

    def intern_made_up(self, urls: pl.Series) -> Ids:
        items = self.intern(urls)
        self.state["made_up"][items] = True
        return items

    def note_strangers(self, items: Ids) -> None:
        """Strangers have asked for these items, so a model may name them."""
        new = np.unique(items[~self.state["storable"][items]]).astype(np.int64)
        self.state["storable"][new] = True
        if len(suspects := self.judge.suspects(new)):
            self.released.append(self.judge.facts_of(suspects).frame)

    def harmful(self) -> pl.DataFrame:
        """The facts of the most requested URLs that are private or act, by their responses."""
        frame = self.judge.facts_of(self.judge.suspects(np.arange(len(self)))).frame.filter(shows_harm())
        frame = frame.with_columns(storable=self.state["storable"][self.intern(frame["url"])])
        frame = frame.sort(requests(), descending=True, maintain_order=True)
        return frame.filter(room_for(frame["url"]).cum_sum() <= self.limit * _HARMFUL_SHARE)

    def recall(self, harmful: pl.DataFrame, only_unknown: bool) -> None:
        """Take over what an earlier pipeline found `harmful`; if asked, only of URLs that the model lacks."""
        items = self.intern(harmful["url"])
        taken = ~(self.state["storable"][items] & only_unknown)
        self.judge.restore(items[taken], harmful.filter(taken))
        if not only_unknown:  # the file or the kept requests hold this evidence, so it is not to be released
            self.state["storable"][items] |= harmful["storable"].to_numpy()

    def are_pages(self, items: Ids) -> Mask:
        """False for item -1."""
        pages: Mask = (items >= 0) & self.traits["is_page"][items]
        return pages

    def note_types(self, items: Ids, html: Mask) -> None:
        """Take answers of 200 that had a content type. The majority overrules what the URL suggests."""
        np.add.at(self.state["typed"], items, 1)
        np.add.at(self.state["html"], items[html], 1)
        state = self.state.take(items)
        self.traits["is_page"][items] = state["page_if_html"] & (state["html"] * 2 > state["typed"])

    def links(self, events: Events, forecast: Forecast, rows: Ids, hosts: NDArray[np.int64]) -> list[Link]:
        """A `Link` for each item of a batch whose host or verdict has changed, or is due again.

        `rows` and `hosts` give each event's place in the batch, and a hash of its host.
        """
        if not forecast.item.size:
            return []
        latest = np.full(len(self) + 1, -1, np.int32)  # the extra one takes the padding
        latest[np.column_stack([forecast.item, events.item])] = np.arange(len(rows), dtype=np.int32)[:, None]
        items = np.flatnonzero(latest[:-1] >= 0)
        state, host, now = self.state.take(items), hosts[latest[items]], float(events.time[-1])
        safe, sizes, was_safe = self.judge.allows(items, now), self.judge.sizes(items), state["link_safe"]
        due = (state["link_host"] != host) | (np.abs(now - state["link_time"]) > RECHECK_SECONDS)
        if not self._rules.known_urls_only and (unseen := state["made_up"] & ~safe).any():
            safe[unseen] = was_safe[unseen]  # a verdict by route takes a while, so it is kept until due
            if (unseen := unseen & due).any():
                safe[unseen], estimates = self.judge.allows_unseen(items[unseen])
                sizes[unseen] = np.where(sizes[unseen], sizes[unseen], estimates)
        news = (due | (was_safe != safe)) & (safe | was_safe | np.isin(items, forecast.item, kind="table"))
        items, safe = items[news], safe[news]
        for name, value in (("link_host", host[news]), ("link_safe", safe), ("link_time", now)):
            self.state[name][items] = value
        columns = (column.tolist() for column in (items, rows[latest[items]], sizes[news], safe))
        served = (self.judge.sizes(items) > 0).tolist()
        return [Link(item, self[item], *rest) for item, *rest in zip(*columns, served, strict=True)]

    def _add(self, names: pl.DataFrame) -> pl.DataFrame:
        """Make each `url` the next `item`."""
        urls, items = names["url"], np.arange(len(self), len(self) + names.height)
        lengths = urls.str.len_bytes().to_numpy()
        self._starts.extend((len(self._text) + lengths.cumsum(dtype=np.int64)).tolist())
        self._text += urls.str.join().item().encode()
        self.size += float(room_for(urls).sum())
        self.traits, self.state = grown(self.traits, len(self)), grown(self.state, len(self))
        self.judge.grow(len(self))
        types = pl.DataFrame({"html": [None, True], "embedded": False})
        kinds = kinds_of(types.join(names, how="cross", maintain_order="left_right"), self._profile)
        untyped, as_html = kinds[: len(urls)], kinds[len(urls) :]
        self.traits[items] = traits_of(names.with_columns(untyped["is_page"], key=stable_keys(urls)))
        state = self.state[items[0] : len(self)]
        state["page_if_html"], state["own"] = as_html["is_page"], untyped["is_own"]
        read = names.select(host=host_of(pl.col("url")), open_to_all=is_open_to_all(pl.col("url")))
        state["host"], state["open_to_all"] = stable_keys(read["host"]), read["open_to_all"]
        return pl.DataFrame({"item": items})
