"""The URLs of live traffic: their item ids, their traits, and the facts that the safety judge weighs."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forefetch.arrays import grown
from forefetch.id_pool import IdPool
from forefetch.mining.stream import TRAITS, traits_of
from forefetch.mining.variable_cases.url_texts import UrlTexts
from forefetch.traffic.access import is_open_to_all
from forefetch.traffic.encoding.dictionary import Ids, Mask
from forefetch.traffic.encoding.keys import stable_keys
from forefetch.traffic.encoding.url_index import kinds_of
from forefetch.traffic.facts import UrlFacts
from forefetch.traffic.profile import SiteProfile
from forefetch.traffic.safety.online import OnlineSafetyFilter
from forefetch.traffic.safety.settings import SafetyRules
from forefetch.traffic.urls import host_of

_URL = np.dtype(
    [
        ("successes", "f8"),
        ("time", "f8"),  # of the last success
        ("bytes", "i8"),  # the room that the name takes
        ("host", "u8"),  # a key of the host in the name
        ("typed", "f8"),  # answers of 200 with a content type
        ("html", "f8"),  # those of them that were HTML
        ("page_if_html", "?"),
        ("own", "?"),  # one of forefetch's own URLs
        ("open_to_all", "?"),  # the home page or robots.txt
        ("storable", "?"),  # the model or a stranger has named it
        ("made_up", "?"),  # a case with variables has led to it
    ],
    align=True,
)
_BYTES_PER_URL = 200  # a longer URL takes the room of several


class LiveUrls:
    """Starts with the URLs of a model. `traits` and `state` are by item id, and are replaced as they grow."""

    def __init__(self, facts: UrlFacts, profile: SiteProfile, rules: SafetyRules, max_urls: int) -> None:
        frame, self._profile, self.limit = facts.frame, profile, max_urls
        self.pool, self.judge = IdPool[str](frame["url"]), OnlineSafetyFilter(rules)
        self.traits, self.state, self._held = np.zeros(0, TRAITS), np.zeros(0, _URL), 0
        self.texts = UrlTexts()
        items = np.arange(len(frame), dtype=np.int32)
        self._describe(items, frame["url"])
        self.judge.seed(items, facts)
        stored, pages = self.state[: len(frame)], frame["is_page"].to_numpy()
        stored["successes"], stored["time"], stored["storable"] = frame["successes"], frame["last_seen"], True
        stored["typed"], stored["html"] = stored["successes"], stored["successes"] * pages
        self.traits["is_page"][items] = pages
        self._room = max(max_urls * _BYTES_PER_URL, self._held * 5 // 4)

    def intern(self, urls: pl.Series) -> Ids:
        """The item of each URL identity, which is given one if it is new; -1 for a null."""
        named = urls.drop_nulls()
        ids, firsts = self.pool.intern(named.to_list())
        if len(firsts):
            new = named.gather(firsts)
            self._describe(ids[firsts], new)
            self.judge.name(ids[firsts], new.to_list())
        items = np.full(len(urls), -1, np.int32)
        items[urls.is_not_null().to_numpy()] = ids
        return items

    def intern_made_up(self, urls: pl.Series) -> Ids:
        items = self.intern(urls)
        self.state["made_up"][items] = True
        return items

    def are_unseen(self, items: NDArray[np.int64]) -> Mask:
        """Which of these have been made up, and not yet served to a visitor."""
        state = self.state.take(items)
        unseen: Mask = state["made_up"] & (state["successes"] == 0)
        return unseen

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

    def note_successes(self, items: Ids, times: NDArray[np.float64]) -> None:
        np.add.at(self.state["successes"], items, 1)
        self.state["time"][items] = times

    def is_full(self) -> bool:
        return self._held > self._room

    def release_some(self) -> Ids:
        """Free a third of the room: first URLs with few successes, and among those the longest unused.

        Up to a quarter of the room is held for URLs that have shown themselves to be private or to act.
        """
        items = self.pool.in_use()
        state = self.state[items]
        # Successes fade with idle time, not with floods of new URLs, which must not wash a model away.
        weeks_idle = np.minimum((state["time"].max() - state["time"]) / (7 * 86400), 4)
        order = np.lexsort((state["time"], (np.minimum(state["successes"], 32) * 0.5**weeks_idle).round()))
        harmful = self.judge.shows_harm(items)[order]
        held = harmful & (np.cumsum((state["bytes"][order] * harmful)[::-1])[::-1] <= self._room // 4)
        order = np.concatenate([order[~held], order[held]])
        freed = np.cumsum(state["bytes"][order])
        count = int(np.searchsorted(freed, self._held - self._room * 2 // 3)) + 1
        released = items[order[:count]]
        self._held -= int(freed[count - 1])
        self.pool.release(released.tolist())
        self.judge.release(released)
        return released

    def _describe(self, items: Ids, urls: pl.Series) -> None:
        size = len(self.pool.names)
        self.traits, self.state = grown(self.traits, size), grown(self.state, size)
        names = urls.alias("url").to_frame()
        types = pl.DataFrame({"html": [None, True], "embedded": False})
        kinds = kinds_of(types.join(names, how="cross", maintain_order="left_right"), self._profile)
        untyped, as_html = kinds[: len(urls)], kinds[len(urls) :]
        self.traits[items] = traits_of(names.with_columns(untyped["is_page"], key=stable_keys(urls)))
        self.texts.name(items, urls, self.traits["is_page"][items])
        state = np.zeros(len(urls), _URL)
        state["page_if_html"], state["own"] = as_html["is_page"], untyped["is_own"]
        read = names.select(host=host_of(pl.col("url")), open_to_all=is_open_to_all(pl.col("url")))
        state["host"], state["open_to_all"] = stable_keys(read["host"]), read["open_to_all"]
        state["bytes"] = np.maximum(urls.str.len_bytes().to_numpy(), _BYTES_PER_URL)
        self.state[items] = state
        self._held += int(state["bytes"].sum())
