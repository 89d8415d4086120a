"""The site profile for live traffic: the one that training stored, or one learned from the first requests."""

import re
from dataclasses import replace

import polars as pl

from forefetch.live.batch import RequestBatch
from forefetch.predict.model import Model
from forefetch.traffic.profile import SiteProfile
from forefetch.traffic.profiling import profile_site
from forefetch.traffic.sites import NO_NAME, with_twins

ENOUGH_REQUESTS = 10_000
_STRAY_REQUESTS = 50  # fewer may all be for a minor host, and the site's own still to come


class LiveProfiler:
    """Profiles the requests so far whenever their number has doubled, until there are enough.

    A stored profile stands, unless more requests have been seen here than it was made from. Even then the
    model's URLs keep their names. If the traffic is for none of the profile's hosts, as on a staging server,
    its busiest host is taken for the site. `site` names that host outright, and `by_host` makes an empty
    model keep all hosts apart.
    """

    def __init__(self, model: Model, site: str | None = None, by_host: bool = False) -> None:
        history, served = model.history, model.facts.frame.filter(pl.col("successes") > 0)["url"]
        self._named_hosts = set(with_twins({site, re.sub(r":\d+$", "", site)}) if site else ())
        self._keeps_naming = by_host or len(served) > 0
        self._stored, self._stored_requests = history.profile, history.profiled
        if history.profiled:  # that counts only the last update, which revised the earlier ones' profile
            self._stored_requests = max(history.profiled, int(model.facts.frame["successes"].sum()))
        else:
            absolute = served.str.starts_with("http://").sum() * 2 > len(served) if len(served) else by_host
            self._stored = SiteProfile(absolute_urls=absolute)
        self._sample: list[RequestBatch] = []
        self._sampled, self._next_look = 0, 1
        self.settled = False
        self.profile = self._with_hosts(self._stored, set())

    def revise(self, batch: RequestBatch) -> RequestBatch | None:
        """Take the next requests. If they change `profile`, give all earlier ones, to be learned anew."""
        if self.settled or not batch.time:
            return None
        self._sample.append(batch)
        self._sampled += len(batch.time)
        if self._sampled < self._next_look:
            return None
        self._next_look = min(2 * self._sampled, ENOUGH_REQUESTS)
        before, earlier = self.profile, RequestBatch.joined(self._sample[:-1])
        self._look_at(RequestBatch.joined([earlier, batch]).table())
        if self.settled:
            self._sample = []
        return None if self.profile == before else earlier

    def _look_at(self, table: pl.DataFrame) -> None:
        stored, seen = self._stored, profile_site(table)
        hosts = set(table["host"].drop_nulls())
        familiar = not hosts or not hosts.isdisjoint({*stored.own_hosts, *self._named_hosts})
        if table.height <= self._stored_requests or self._stored_requests >= ENOUGH_REQUESTS:
            # Where agents are no longer logged, a request without one is no bot's.
            profile = replace(stored, has_agents=stored.has_agents and seen.has_agents)
            adopted = set() if familiar else self._hosts_of_site(seen, hosts, table.height)
        else:
            profile = replace(seen, timed=stored.timed)
            if self._keeps_naming:
                profile = replace(profile, absolute_urls=stored.absolute_urls)
            profile = replace(profile, own_hosts=stored.own_hosts)
            adopted = self._hosts_of_site(seen, hosts, table.height)
            adopted |= hosts if profile.absolute_urls else set()
        self.profile = self._with_hosts(profile, adopted)
        fits = familiar and profile == stored and self._stored_requests >= ENOUGH_REQUESTS
        self.settled = fits or table.height >= ENOUGH_REQUESTS

    def _hosts_of_site(self, seen: SiteProfile, hosts: set[str], requests: int) -> set[str]:
        """The busiest site's hosts, unless another site is known to be the one meant."""
        busiest = set(with_twins({seen.sites[0]}) if seen.absolute_urls else seen.own_hosts)
        meant = self._named_hosts or hosts.intersection(self._stored.own_hosts)
        if not meant and requests < _STRAY_REQUESTS and not all(re.match(NO_NAME, host) for host in hosts):
            meant = set(self._stored.own_hosts)
        return set() if hosts and meant and meant.isdisjoint(busiest) else busiest

    def _with_hosts(self, profile: SiteProfile, hosts: set[str]) -> SiteProfile:
        return replace(profile, own_hosts=tuple(sorted({*profile.own_hosts, *self._named_hosts, *hosts})))
