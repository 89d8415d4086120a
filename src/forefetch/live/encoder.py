"""Live requests as numbers: who sent each, which URL it names, and what its answer says."""

import re

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forefetch.live.batch import RequestBatch
from forefetch.live.memo import RuleMemo
from forefetch.live.urls import LiveUrls
from forefetch.live.visitors import LiveVisitors
from forefetch.traffic.access import (
    CALL,
    INDEXED,
    NAMED,
    PROGRAM,
    SIGNED_IN,
    STREAMED,
    UNSHARED,
    is_from_search,
)
from forefetch.traffic.bots.agents import is_own, is_program
from forefetch.traffic.bots.behaviour import (
    NEAR_SECONDS,
    NO_ASSETS,
    PROBES,
    ROBOTS_TXT,
    is_probe,
    is_robots_txt,
)
from forefetch.traffic.cache_statuses import were_passed
from forefetch.traffic.clients.forwarded import address_keys, real_client
from forefetch.traffic.encoding.keys import stable_keys
from forefetch.traffic.encoding.requests import is_named_bot, is_write, outcomes_of
from forefetch.traffic.encoding.url_index import referred_url, reported_urls, url_prefix
from forefetch.traffic.kinds import is_html, is_stream_part
from forefetch.traffic.prefetches.markers import is_prerender, is_speculative
from forefetch.traffic.profile import SiteProfile
from forefetch.traffic.urls import OWN_FOLDER, identities

ROW = np.dtype(
    [
        ("time", "f8"),
        ("size", "i8"),
        ("row", "i4"),  # its place in the batch
        ("slot", "i4"),
        ("item", "i4"),
        ("cited", "i4"),  # the page of this site that its referrer names, or -1
        ("reported", "i4"),  # the page that it reports as a beacon, or -1
        ("status", "i2"),
        ("outcome", "i1"),
        ("access", "u1"),  # all of its bits but LINKED
        ("marked", "?"),  # a prefetch that the browser declared
        ("prerender", "?"),
        ("personal", "?"),
    ],
    align=True,
)
Rows = NDArray[np.void]

_AGENT = np.dtype([("counts", "?"), ("program", "?")])
_SENDER = np.dtype([("key", "u8"), ("address", "u8"), *_AGENT.descr], align=True)
_KIND = np.dtype([(name, "?") for name in ("get", "write", "marked", "prerender", "typed", "html", "passed")])
_TARGET = np.dtype(
    [("item", "i4"), ("reported", "i4"), ("robots_txt", "?"), ("probe", "?"), ("streamed", "?")], align=True
)
_REFERRER = np.dtype([("item", "i4"), ("search", "?")], align=True)
_MOST_KINDS = 1000


class Encoder:
    """Reads requests by the same rules as training. Each rule runs only on values that it has not met."""

    def __init__(self, urls: LiveUrls, visitors: LiveVisitors, profile: SiteProfile, keep_bots: bool) -> None:
        self._urls, self._visitors, self._profile, self._keep_bots = urls, visitors, profile, keep_bots
        self._agents = RuleMemo(_AGENT, self._read_agents, visitors.limit)
        self._senders = RuleMemo(_SENDER, self._read_senders, visitors.limit)
        self._kinds = RuleMemo(_KIND, _read_kinds, _MOST_KINDS)
        self._targets = RuleMemo(_TARGET, self._read_targets, urls.limit)
        self._referrers = RuleMemo(_REFERRER, self._read_referrers, urls.limit)

    def encode(self, batch: RequestBatch) -> Rows:
        """A `ROW` for each request of a person. Bots, and forefetch itself, are left out."""
        senders = self._senders(client=batch.client, forwarded_for=batch.forwarded_for, agent=batch.agent)
        places = np.flatnonzero(senders["counts"])
        if len(places) < len(senders):
            batch, senders = batch.rows(places.tolist()), senders[places]
        kinds = self._kinds(
            method=batch.method,
            purpose=batch.purpose,
            content_type=batch.content_type,
            cache_status=batch.cache_status,
        )
        targets = self._targets(host=batch.host, url=batch.url)
        rows = np.empty(len(places), ROW)
        rows["row"], rows["time"], rows["size"] = places, batch.time, batch.bytes
        rows["status"], rows["personal"] = batch.status, batch.personal
        rows["item"], rows["reported"] = targets["item"], targets["reported"]
        rows["marked"], rows["prerender"] = kinds["marked"], kinds["prerender"]
        streamed = senders["program"] | targets["streamed"]
        rows["outcome"] = outcomes_of(kinds["get"], kinds["write"], rows["status"], streamed)
        rows["slot"] = self._visitors.slots(senders["key"], senders["address"], rows["time"])
        typed = kinds["typed"] & kinds["get"] & (rows["status"] == 200)  # error pages are HTML too
        self._urls.note_types(rows["item"][typed], kinds["html"][typed])
        referrers = self._referrers(value=batch.referrer)
        rows["cited"] = np.where(self._urls.are_pages(referrers["item"]), referrers["item"], -1)
        named = np.fromiter(map(bool, batch.user), np.bool_, len(rows))
        named = rows["personal"] if self._profile.forward_proxy else named
        access = np.where(named, NAMED | SIGNED_IN, referrers["search"] * INDEXED)
        access |= senders["program"] * PROGRAM
        access |= np.where(targets["streamed"], STREAMED, senders["program"] * CALL)
        rows["access"] = access | (kinds["passed"] | rows["personal"]) * UNSHARED
        return rows if self._keep_bots else self._without_caught_bots(rows, targets)

    def _without_caught_bots(self, rows: Rows, targets: NDArray[np.void]) -> Rows:
        """Two of the signs of a bot show in a single request. The others need the rest of its visit."""
        signs, caught_at = self._profile.bot_signs, self._visitors.state["caught_at"]
        refused = (rows["status"] >= 400) & (rows["status"] < 500)
        caught = targets["robots_txt"] & (ROBOTS_TXT in signs)
        caught |= targets["probe"] & refused & (PROBES in signs)
        caught_at[rows["slot"][caught]] = rows["time"][caught]
        if not caught_at[rows["slot"]].any():
            return rows
        # A person may share the bot's address, and shows themselves by loading assets.
        like_a_person = ~self._urls.are_pages(rows["item"]) | (NO_ASSETS not in signs)
        caught_at[rows["slot"][like_a_person & (rows["time"] - caught_at[rows["slot"]] > NEAR_SECONDS)]] = 0
        return rows.compress(caught_at[rows["slot"]] == 0)

    def _read_agents(self, new: pl.DataFrame) -> pl.DataFrame:
        agent = pl.col("agent")
        bot = pl.lit(False) if self._keep_bots else is_named_bot(agent, self._profile.has_agents)
        return new.select(counts=~is_own(agent) & ~bot, program=is_program(agent))

    def _read_senders(self, new: pl.DataFrame) -> pl.DataFrame:
        addresses = new.select(pl.col("client", "forwarded_for").replace("", None))
        client = real_client(addresses, self._profile.forwarded_hops).fill_null("")
        agents, key = self._agents(agent=new["agent"].to_list()), stable_keys(client + "\n" + new["agent"])
        return pl.DataFrame(agents).with_columns(key=key, address=address_keys(client) * ~agents["program"])

    def _read_targets(self, new: pl.DataFrame) -> pl.DataFrame:
        url = pl.col("url")
        read = new.select(
            url=url_prefix(pl.col("host"), self._profile) + url,
            robots_txt=is_robots_txt(url),
            probe=is_probe(url),
            streamed=is_stream_part(url),
        )
        # A beacon's times would make each a new URL.
        asked = read["url"].str.replace(f"({re.escape(OWN_FOLDER)}[a-z]+)[?].*", "$1")
        items = self._urls.intern(identities(pl.concat([asked, reported_urls(read["url"]).alias("url")])))
        return read.drop("url").with_columns(item=items[: new.height], reported=items[new.height :])

    def _read_referrers(self, new: pl.DataFrame) -> pl.DataFrame:
        urls = new.select(referred_url(self._profile)).to_series()
        search = new.select(search=is_from_search(pl.col("value")).fill_null(False))
        return search.with_columns(item=self._urls.intern(identities(urls)))


def _read_kinds(new: pl.DataFrame) -> pl.DataFrame:
    method, purpose, html = pl.col("method"), pl.col("purpose"), is_html(pl.col("content_type"))
    return new.select(
        get=method == "GET",
        write=is_write(method),
        marked=is_speculative(purpose),
        prerender=is_prerender(purpose),
        typed=html.is_not_null(),
        html=html.fill_null(False),
        passed=were_passed(new["cache_status"]),
    )
