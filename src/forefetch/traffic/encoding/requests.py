"""The request table as arrays of integers, in time order."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forefetch.traffic.bots.agents import is_bot, is_own, is_program
from forefetch.traffic.clients.forwarded import real_client
from forefetch.traffic.encoding.dictionary import VALUE, DictionaryColumn, Ids, Mask, encode, pair
from forefetch.traffic.kinds import is_stream_part
from forefetch.traffic.outcomes import NEUTRAL, SUCCESS, WRITE, outcome_of_get
from forefetch.traffic.prefetches.markers import is_speculative
from forefetch.traffic.profile import SiteProfile

_TEXTS = ("url", "host", "referrer", "agent", "purpose", "tags", "content_type", "cache_status", "user")

# The name that our own proxy gives everyone who is no stranger. What only named users get is private.
PERSONAL_USER = "signed in"


@dataclass(frozen=True)
class EncodedRequests:
    """Every request, whatever its outcome. Arrays have one entry a row."""

    measures: pl.DataFrame
    """`status`, `bytes` and `duration`."""
    time: NDArray[np.float64]
    outcome: NDArray[np.int8]
    url: DictionaryColumn
    host: DictionaryColumn
    referrer: DictionaryColumn
    agent: DictionaryColumn
    purpose: DictionaryColumn
    tags: DictionaryColumn
    content_type: DictionaryColumn
    cache_status: DictionaryColumn
    user: DictionaryColumn
    client: DictionaryColumn
    visitor: Ids
    first_row: Ids
    """For each visitor, one of its rows."""
    has_agents: bool

    @cached_property
    def succeeded(self) -> Mask:
        return np.equal(self.outcome, SUCCESS)

    @cached_property
    def named_bot(self) -> Mask:
        return self.agent.where(is_named_bot(VALUE, self.has_agents))

    @cached_property
    def of_program(self) -> Mask:
        """The requests of players, apps and package managers."""
        return self.agent.where(is_program(VALUE))

    @cached_property
    def ours(self) -> Mask:
        return self.agent.where(is_own(VALUE))

    @cached_property
    def marked(self) -> Mask:
        """Prefetches that the browser declared."""
        return self.purpose.where(is_speculative(VALUE))

    @cached_property
    def maybe_person(self) -> Mask:
        return ~(self.named_bot | self.ours | self.marked)


def is_named_bot(agent: pl.Expr, has_agents: bool) -> pl.Expr:
    """Whether the agent names a program, or is empty in a log that has agents: every browser sends one."""
    return is_bot(agent) | ((agent == "") & has_agents)


def is_write(method: pl.Expr) -> pl.Expr:
    return (method != "GET") & (method != "HEAD") & (method != "OPTIONS")


def outcomes_of(get: Mask, write: Mask, status: NDArray[np.int16], streamed: Mask) -> NDArray[np.int8]:
    """What each answer says about its URL, given which requests are GETs and which are writes.

    A player asks for a range even when it wants all, so a 206 is a success where a request is `streamed`.
    """
    outcome = outcome_of_get(status)
    outcome[streamed & (status == 206)] = SUCCESS
    outcome[~get] = NEUTRAL
    outcome[write & (status < 400)] = WRITE
    return outcome


def encode_requests(table: pl.DataFrame, profile: SiteProfile) -> EncodedRequests:
    """Encode a request table's texts, find its visitors, and sort it by time."""
    texts = {name: table[name] for name in _TEXTS} | {"client": real_client(table, profile.forwarded_hops)}
    time = table["time"].dt.epoch("us").fill_null(0).to_numpy() / 1e6
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        coded = dict(zip(texts, pool.map(encode, texts.values()), strict=True))
    # A format without a status logs what was served.
    measures = table.select(pl.col("status").fill_null(200), "bytes", "duration").rechunk()
    usable = coded["url"].where(VALUE != "") & (table["time"].is_not_null().to_numpy() | (not profile.timed))
    if profile.forward_proxy:  # its users' names are no sign-in at any site
        coded["user"] = encode(table.select(pl.when(pl.col("user") == PERSONAL_USER).then("user"))["user"])
    method, status = encode(table["method"]), measures["status"].to_numpy()
    get, write = method.where(VALUE.is_in(["GET", ""])), method.where(is_write(VALUE) & (VALUE != ""))
    if (streamed := status == 206).any():
        streamed = coded["agent"].where(is_program(VALUE)) | coded["url"].where(is_stream_part(VALUE))
    outcome = outcomes_of(usable & get, usable & write, status, streamed)
    order = _order(time if profile.timed else coded["client"].ids)
    coded = {name: column.rows(order) if len(column.values) > 1 else column for name, column in coded.items()}
    visitor, first_row = pair(coded["client"].ids, coded["agent"].ids)
    return EncodedRequests(
        measures=measures[order],
        time=time[order],
        outcome=outcome[order],
        visitor=visitor,
        first_row=first_row,
        has_agents=profile.has_agents,
        **coded,
    )


def _order(keys: NDArray[np.float64] | Ids) -> NDArray[np.int64] | slice:
    # A stable sort takes little more than one pass over a log that is nearly in order.
    return slice(None) if (keys[1:] >= keys[:-1]).all() else np.argsort(keys, kind="stable")
