"""Collecting the prefetches that name a tier, and the requests that show their use, in bounded memory."""

import polars as pl

from forefetch.browser.published import TIMING_PATH
from forefetch.experiment.clients import Clients
from forefetch.experiment.requests import with_page
from forefetch.http.browsers import TAG
from forefetch.traffic.prefetches.markers import BEACON_PATH, is_speculative
from forefetch.training.spill_buffer import detached

MOST_REQUESTS = 300_000
FEWEST_SAMPLED = 1000  # addresses
IS_TAGGED = pl.col("tags").str.contains(TAG, literal=True).fill_null(False)

_IS_MARKED, _IS_USE = is_speculative(pl.col("purpose")), pl.col("url").str.starts_with(BEACON_PATH)
_SIGNS = {
    "prefetches": _IS_MARKED | _IS_USE,
    "tags": IS_TAGGED,
    "tags with a purpose": IS_TAGGED & _IS_MARKED,
    "beacons": _IS_USE | pl.col("url").str.starts_with(TIMING_PATH),
}


class PrefetchCollector:
    """Takes the request table batch by batch. Past `MOST_REQUESTS`, it keeps a sample of whole addresses."""

    def __init__(self, keep_bots: bool, clients: Clients) -> None:
        self.step = 1
        """One address in so many is kept."""
        self.is_cut = False
        """There were too few addresses to sample, so the earlier requests were dropped."""
        self.seen: set[str] = set()
        """The names of the `_SIGNS` that any request showed."""
        self.keep_bots = keep_bots
        self._clients = clients
        self._agents = pl.Series(dtype=pl.String)  # that prefetched in the batch before
        self._parts: list[pl.DataFrame] = []

    def add(self, batch: pl.DataFrame) -> None:
        signs = batch.select(sign.any().alias(name) for name, sign in _SIGNS.items())
        self.seen |= {name for name in _SIGNS if signs[name].item()}
        agent = pl.col("agent").fill_null("")
        agents = batch.select(agent.filter(IS_TAGGED).unique())["agent"]
        wanted, self._agents = pl.concat([self._agents, agents]), agents
        if wanted.is_empty():
            return
        rows = self._clients.named(batch.filter(agent.is_in(wanted.implode())))
        self._parts.append(detached(_needed(rows.filter(pl.col("address") % self.step == 0))))
        while sum(map(len, self._parts)) > MOST_REQUESTS:
            self._thin_out()

    def table(self) -> pl.DataFrame | None:
        """The requests that were kept, with `address` and `visitor`; None if none of them names a tier."""
        has_tags = any(part.select(IS_TAGGED.any()).item() for part in self._parts)
        return pl.concat(self._parts) if has_tags else None

    def _thin_out(self) -> None:
        if pl.concat(part["address"] for part in self._parts).n_unique() > FEWEST_SAMPLED:
            self.step *= 2
            for at, part in enumerate(self._parts):
                self._parts[at] = detached(part.filter(pl.col("address") % self.step == 0))
        else:
            self.is_cut = True
            self._parts = [detached(pl.concat(self._parts).tail(MOST_REQUESTS * 3 // 4))]


def _needed(rows: pl.DataFrame) -> pl.DataFrame:
    """The rows without most assets. One asset shows that its page was open, and the others add nothing."""
    alike = pl.struct(
        "visitor", "referrer", "purpose", pl.col("time").dt.truncate("10s"), "page", use=_IS_USE
    )
    return with_page(rows).filter(pl.col("page") | IS_TAGGED | _IS_USE | alike.is_last_distinct())
