"""The real client behind a load balancer or CDN."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from forefetch.traffic.encoding.keys import stable_keys

PRIVATE = (
    r"^(?:(?:::ffff:)?(?:10|127|192\.168|169\.254|172\.(?:1[6-9]|2\d|3[01])"
    r"|100\.(?:6[4-9]|[7-9]\d|1[01]\d|12[0-7]))"
    r"\.[0-9.]+$|::1$|f[cd][0-9a-f]{2}:|fe80:|localhost$|unix:)"
)
_PREFIX = r"^((?:[0-9a-f]{1,4}:){4}|(?:[0-9a-f]{1,4}:){1,3}:)"


def network_of(client: pl.Expr) -> pl.Expr:
    """An IPv4 address, or the /64 of an IPv6 one, since whoever has one such address has all of those."""
    prefix = client.str.to_lowercase().str.extract(_PREFIX).str.replace(r"(?::0+)*:*$", "::")
    # The addresses of NAT64 stand for IPv4 ones.
    return pl.when(prefix != "64:ff9b::").then(prefix).otherwise(client)


def address_keys(clients: pl.Series) -> NDArray[np.uint64]:
    """The key under which each client counts as one address."""
    clients = clients.cast(pl.String)
    is_ipv6 = clients.str.contains(":", literal=True).any()
    return stable_keys(pl.select(network_of(pl.lit(clients))).to_series() if is_ipv6 else clients)


def forwarded_hops(table: pl.DataFrame) -> int:
    """The client's place from the right among the public forwarded-for addresses; 0 without a proxy.

    Each proxy appends its peer, and most clients send no list of their own, so the usual length of the list
    is the number of entries that can be trusted. What a client forges lies further left.
    """
    if table["forwarded_for"].null_count() == table.height:
        return 0
    # A client that repeats one request with forged lists has one vote.
    votes = table.unique(["client", "agent", "url"], keep="first")["forwarded_for"]
    if votes.null_count() * 2 >= len(votes):
        return 0
    counts = votes.drop_nulls().alias("list").value_counts()
    lengths = counts.group_by(length=_public(_addresses(pl.col("list"))).list.len()).agg(pl.sum("count"))
    return max(int(lengths.sort("count", "length", descending=[True, False])["length"][0]), 1)


def real_client(table: pl.DataFrame, hops: int) -> pl.Series:
    """Each request's client address, given `forwarded_hops`."""
    if not table["forwarded_for"].count():
        return table["client"]
    table = table.select("client", "forwarded_for").cast(pl.String)
    lists = table["forwarded_for"].drop_nulls().unique().alias("list").to_frame()
    lists = lists.with_columns(all=_addresses(pl.col("list"))).with_columns(public=_public(pl.col("all")))
    trusted = pl.col("public").list.tail(max(hops, 1)).list.first()
    clients = lists.select(pl.coalesce(trusted, pl.col("all").list.first())).to_series()
    forwarded = pl.col("forwarded_for").replace_strict(lists["list"], clients, default=None)
    if hops == 0:  # anyone can send the header, but a private peer is the site's own proxy
        forwarded = pl.when(pl.col("client").str.contains(PRIVATE)).then(forwarded)
    elif clients.str.contains(PRIVATE).any():  # a balancer's or backend's address, logged beside the client's
        is_inner = forwarded.str.contains(PRIVATE) & ~pl.col("client").str.contains(PRIVATE)
        forwarded = pl.when(~is_inner.fill_null(False)).then(forwarded)
    return table.select(pl.coalesce(forwarded, "client").alias("client")).to_series()


def _addresses(forwarded_for: pl.Expr) -> pl.Expr:
    """The addresses of an X-Forwarded-For or Forwarded header, without ports and brackets."""
    text = forwarded_for.str.to_lowercase().str.replace_all(r"(?:by|host|proto)=[^;,]*|%2c|%20", " ")
    bare = text.str.replace_all(r"(\]|\.[0-9]+):[0-9]+", "$1")
    return bare.str.extract_all(r"(?:[0-9a-f]*:){2,}[0-9a-f.]+|(?:[0-9]+\.){3}[0-9]+")


def _public(addresses: pl.Expr) -> pl.Expr:
    return addresses.list.filter(~pl.element().str.contains(PRIVATE))
