"""Logs whose addresses belong to a CDN or load balancer, and so do not tell visitors apart."""

from ipaddress import ip_address, ip_network

import numpy as np
import polars as pl

from forefetch.traffic.encoding.dictionary import Ids, latest_before, pair, pick, renumber
from forefetch.traffic.encoding.requests import EncodedRequests
from forefetch.traffic.encoding.url_index import UrlIndex
from forefetch.traffic.visits import IDLE_SECONDS, number_visits

# The addresses of Cloudflare's edge, as it lists them at cloudflare.com/ips.
_RANGES = """
    173.245.48.0/20 103.21.244.0/22 103.22.200.0/22 103.31.4.0/22 141.101.64.0/18 108.162.192.0/18
    190.93.240.0/20 188.114.96.0/20 197.234.240.0/22 198.41.128.0/17 162.158.0.0/15 104.16.0.0/13
    104.24.0.0/14 172.64.0.0/13 131.0.72.0/22 2400:cb00::/32 2606:4700::/32 2803:f800::/32 2405:b500::/32
    2405:8100::/32 2a06:98c0::/29 2c0f:f248::/32"""
NETWORKS = [ip_network(text) for text in _RANGES.split()]

_COULD_BE = "(?i)^(?:" + "|".join({text[:4].replace(".", r"\.") for text in _RANGES.split()}) + ")"
_MANY_AGENTS = 8
_LONG_VISIT = 500


def is_cloudflare(addresses: pl.Series) -> pl.Series:
    """For each client, whether it is an address in one of Cloudflare's ranges."""
    candidates = addresses.filter(addresses.str.contains(_COULD_BE)).unique()
    return addresses.is_in([text for text in candidates if _is_in_a_range(text)]).fill_null(False)


def _is_in_a_range(text: str) -> bool:
    try:
        address = ip_address(text)
    except ValueError:
        return False
    return any(address in network for network in NETWORKS)


def addresses_are_shared(log: EncodedRequests) -> bool:
    """Whether most traffic comes from proxies: addresses with many agents, or with only very long visits."""
    rows = log.maybe_person & log.succeeded
    client, visitor = log.client.ids[rows], log.visitor[rows]
    client_of_visitor = client[renumber(visitor)[1]]
    shared = np.bincount(client_of_visitor, minlength=len(log.client.values)) >= _MANY_AGENTS
    # Cloudflare has so many edge addresses that, on a small site, none of them looks shared.
    shared |= is_cloudflare(log.client.values).to_numpy()
    visit = number_visits(log.time[rows], visitor)
    # A heavy user has long visits too, but among short ones.
    in_long_visits = np.bincount(client[np.bincount(visit)[visit] >= _LONG_VISIT], minlength=len(shared))
    shared |= in_long_visits > 0.9 * np.bincount(client, minlength=len(shared))
    # A scraper looks shared too, but it leaves the other visitors their addresses.
    most_visitors = shared[client_of_visitor].sum() > 0.5 * len(client_of_visitor)
    return bool(most_visitors and shared[client].sum() > 0.6 * len(client))


def follow_referrers(log: EncodedRequests, index: UrlIndex) -> Ids:
    """Group requests into visitors by their referrers, and give each row the first row of its visitor.

    A request joins whoever last fetched its referrer with the same agent. A page without a referrer on this
    site starts a new visitor, unless a program asks for it, since programs send none.
    """
    agent, rows = log.agent.ids, np.arange(len(log.time), dtype=np.int32)
    pages = pair(np.tile(agent, 2), np.concatenate([index.cited, index.item.ids]) + 1)[0]
    wanted, offered = np.split(pages, 2)
    parent = latest_before(wanted, np.where(index.page & log.succeeded, offered, -1))
    parent = np.where(
        (parent < 0) & (~index.page | log.of_program), latest_before(log.visitor, log.visitor), parent
    )
    parent = np.where(log.time - pick(log.time, parent, -np.inf) <= IDLE_SECONDS, parent, rows)
    while not np.array_equal(grandparent := parent[parent], parent):
        parent = grandparent
    return parent
