"""Build the frames of `Traffic` from the rows that count."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forefetch.traffic.access import bot_outcomes, is_crawler, shut_out
from forefetch.traffic.cache_statuses import served_by_word
from forefetch.traffic.clients.forwarded import address_keys
from forefetch.traffic.encoding.dictionary import VALUE, Ids, Mask, latest_before, pick, renumber
from forefetch.traffic.encoding.keys import stable_keys
from forefetch.traffic.encoding.requests import EncodedRequests
from forefetch.traffic.encoding.url_index import UrlIndex
from forefetch.traffic.outcomes import MOVED, NEUTRAL, REDIRECT, SUCCESS
from forefetch.traffic.prefetches.views import Views
from forefetch.traffic.profile import SiteProfile
from forefetch.traffic.visits import number_visits

# The longest that a browser takes to follow a redirect.
REDIRECT_SECONDS = 10


def assemble(
    log: EncodedRequests,
    index: UrlIndex,
    visitor: Ids,
    people: Mask,
    views: Views,
    profile: SiteProfile,
    access: NDArray[np.uint8],
) -> dict[str, pl.DataFrame]:
    """The frames of `Traffic` by name, with ids in order of first appearance."""
    rows = views.rows
    who, first_of_visitor = renumber(visitor[rows])
    visit = number_visits(views.time, who)
    is_page, item = index.page[rows], index.item.ids[rows]
    source, click = sources(visit, item, is_page, index.cited[rows], profile.has_referrers)
    exact, first_of_object = renumber(index.object.ids[rows])
    named = np.concatenate([item[first_of_object], source[source >= 0]])
    old_items = named[renumber(named)[1]]
    new_item = np.full(len(index.item.values) + 1, -1, np.int32)  # its last entry keeps -1 as it is
    new_item[old_items] = np.arange(len(old_items))
    ids = {"visitor": who, "visit": visit, "item": new_item[item], "object": exact}
    shown = ~log.of_program[rows]  # browser rules come from browsers alone
    steps = {"source": new_item[source], "is_page": is_page, "view": is_page & shown, "click": click & shown}
    steps["access"] = access[rows]
    requests = (
        pl.DataFrame({"time": views.time, **ids}).hstack(log.measures[rows]).hstack(pl.DataFrame(steps))
    )
    return {
        "requests": requests,
        "items": _urls(index, old_items),
        "objects": _objects(requests, index.object.values.gather(index.object.ids[rows[first_of_object]])),
        "visitors": _visitors(log, rows[first_of_visitor], profile.follows_referrers),
        "others": _others(log, index, _other_outcomes(log, index, people), new_item),
        "prefetches": views.tagged,
        "cache_statuses": _cache_statuses(log, index, rows[first_of_object]),
    }


def sources(visit: Ids, item: Ids, is_page: Mask, cited: Ids, has_referrers: bool) -> tuple[Ids, Mask]:
    """The page that led to each request, and whether the request is a click on that page."""
    last_page = pick(item, latest_before(visit, np.where(is_page, visit, -1)), -1)
    # A font cites a style sheet, and a favicon often nothing: both belong to the page on show.
    source = np.where(is_page | (cited >= 0), cited, last_page) if has_referrers else last_page
    # A reload repeats the referrer of the click that it follows.
    return source, is_page & (source >= 0) & (source != item) & (last_page != item)


def _urls(index: UrlIndex, items: Ids) -> pl.DataFrame:
    urls = index.item.values.gather(items)
    return pl.DataFrame(
        {"url": urls, "key": stable_keys(urls), "is_page": index.kinds["is_page"].gather(items)}
    )


def _objects(requests: pl.DataFrame, urls: pl.Series) -> pl.DataFrame:
    exact = requests["object"].to_numpy()
    item, size = np.empty(len(urls), np.int32), np.ones(len(urls), np.int64)
    item[exact] = requests["item"].to_numpy()
    np.maximum.at(size, exact, requests["bytes"].fill_null(0).to_numpy())
    return pl.DataFrame({"url": urls, "item": item, "size": size})


def _visitors(log: EncodedRequests, rows: NDArray[np.int64], stand_ins: bool) -> pl.DataFrame:
    client = log.client.values.gather(log.client.ids[rows])
    agent = log.agent.values.gather(log.agent.ids[rows])
    sender = stable_keys(client + "\n" + agent)
    # Many stand-ins have one address and agent; the judge must still count those as one.
    key = (
        stable_keys(pl.Series(sender).cast(pl.String) + " " + pl.Series(rows).cast(pl.String))
        if stand_ins
        else sender
    )
    return pl.DataFrame(
        {
            "client": client,
            "agent": agent,
            "key": key,
            "sender_key": sender,
            # An app may have sent credentials that no log shows, so it makes nothing public.
            "address_key": address_keys(client) * ~log.of_program[rows],
        }
    )


def _cache_statuses(log: EncodedRequests, index: UrlIndex, first_rows: NDArray[np.int64]) -> pl.DataFrame:
    """The logged cache status of each successful GET, also of bots and warmers: they fill a cache too."""
    by_word = np.array([served_by_word(word) for word in log.cache_status.values], np.int8)
    rows = np.flatnonzero(log.succeeded & (by_word[log.cache_status.ids] > 0) if by_word.any() else [])
    new_object = np.full(len(index.object.values), -1, np.int32)
    new_object[index.object.ids[first_rows]] = np.arange(len(first_rows))
    objects, served = new_object[index.object.ids[rows]], by_word[log.cache_status.ids[rows]]
    return pl.DataFrame({"time": log.time[rows], "object": objects, "served": served}).filter(objects >= 0)


def _other_outcomes(log: EncodedRequests, index: UrlIndex, people: Mask) -> NDArray[np.int8]:
    """What each row says about its URL, where that is not a person's success; else NEUTRAL."""
    outcome = np.where(log.succeeded, np.int8(NEUTRAL), log.outcome)
    bots = ~people & ~log.ours
    if bots.any():
        crawler = log.agent.where(is_crawler(VALUE)) & log.user.where(VALUE == "")
        outcome[bots] = bot_outcomes(log.outcome[bots], crawler[bots])
    outcome[log.ours | log.marked | index.own | shut_out(log, index)] = NEUTRAL
    outcome[self_redirects(log.time, log.visitor, index.item.ids, log.outcome)] = NEUTRAL
    return outcome


def self_redirects(time: NDArray[np.float64], visitor: Ids, item: Ids, outcome: NDArray[np.int8]) -> Ids:
    """The rows that redirect to what the log shows as the same URL, as from http to https or to www."""
    before = latest_before(visitor, visitor)
    redirected = (outcome == REDIRECT) | (outcome == MOVED)
    after = np.flatnonzero(pick(redirected, before, False) & (outcome == SUCCESS))
    same = item[before[after]] == item[after]
    rows: Ids = before[after[same & (time[after] - time[before[after]] <= REDIRECT_SECONDS)]]
    return rows


def _others(log: EncodedRequests, index: UrlIndex, outcome: NDArray[np.int8], new_item: Ids) -> pl.DataFrame:
    rows = np.flatnonzero(outcome != NEUTRAL)
    item = index.item.ids[rows]
    distinct, first = renumber(item)
    urls = _urls(index, item[first])[distinct]
    found = pl.DataFrame({"time": log.time[rows], "item": new_item[item], "outcome": outcome[rows]})
    return found.with_columns(log.measures["bytes"].gather(rows).fill_null(0)).hstack(urls)
