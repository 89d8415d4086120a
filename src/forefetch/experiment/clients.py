"""Saying which address and which visitor each request came from."""

import polars as pl

from forefetch.experiment.limits import FEWEST_ADDRESSES
from forefetch.traffic.clients.forwarded import forwarded_hops, network_of, real_client
from forefetch.traffic.clients.shared_addresses import is_cloudflare

VISITOR = pl.struct(pl.col("client", "agent").fill_null("")).hash().alias("visitor")
_ADDRESS = network_of(pl.col("client").fill_null("")).hash().alias("address")

_MOST_PEERS = 5000
_HEADER = pl.col("forwarded_for")


class Clients:
    """Finds out whether a proxy's header names the clients, and then reads them from it."""

    def __init__(self) -> None:
        self._hops = 0
        self._peers = pl.DataFrame(schema={"client": pl.String, "forwarded_for": pl.String})

    def learn(self, ours: pl.DataFrame) -> None:
        """Look for a proxy in beacons and tagged prefetches. Other lines may be in an older log format.

        Anyone can send the header, so it does not count while most peers, and ten or more, send none.
        """
        peers = pl.concat([self._peers, ours.select(self._peers.columns)])
        self._peers = peers = peers.unique("client", keep="last", maintain_order=True).tail(_MOST_PEERS)
        direct = peers.filter(_HEADER.is_null())["client"]
        if (~is_cloudflare(direct)).sum() >= max(peers["forwarded_for"].count(), FEWEST_ADDRESSES):
            self._hops = 0
        elif ours["forwarded_for"].count():
            # A client can only make the list longer, so each last public address votes with its shortest.
            lists = ours.drop_nulls("forwarded_for").sort(_HEADER.str.count_matches(","))
            votes = lists.filter(real_client(lists, 1).is_first_distinct())
            hops = forwarded_hops(votes.with_columns(client=_HEADER))
            self._hops = min(hops, self._hops or hops)

    def named(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The rows with the real `client`, whether it was `forwarded`, and its `address` and `visitor`."""
        client = real_client(rows, self._hops)
        rows = rows.with_columns(
            client, forwarded=pl.col("client").ne_missing(client), forwarded_for=pl.lit(None, pl.String)
        )
        return rows.with_columns(_ADDRESS, VISITOR)
