"""Saying which address and which visitor each request came from."""

import polars as pl

from forefetch.traffic.clients.forwarded import forwarded_hops, network_of, real_client

VISITOR = pl.struct(pl.col("client", "agent").fill_null("")).hash().alias("visitor")
_ADDRESS = network_of(pl.col("client").fill_null("")).hash().alias("address")

_VOTES = 5  # of each peer, on whether the site is behind a proxy


class Clients:
    """Finds out whether a proxy's header names the clients, and then reads them from it."""

    def __init__(self) -> None:
        self._hops = 0

    def learn(self, ours: pl.DataFrame) -> None:
        """Look for a proxy in beacons and tagged prefetches. Other lines may be in an older log format."""
        if not self._hops and ours["forwarded_for"].count():
            self._hops = forwarded_hops(ours.group_by("client").tail(_VOTES))

    def named(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The rows with the real `client`, whether it was `forwarded`, and its `address` and `visitor`."""
        client = real_client(rows, self._hops)
        rows = rows.with_columns(
            client, forwarded=pl.col("client").ne_missing(client), forwarded_for=pl.lit(None, pl.String)
        )
        return rows.with_columns(_ADDRESS, VISITOR)
