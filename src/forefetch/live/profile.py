"""Fitting a model's site profile to live traffic, until training has seen that traffic."""

import re
from dataclasses import replace

import polars as pl

from forefetch.predict.model import Model
from forefetch.traffic.profile import SiteProfile
from forefetch.traffic.profiling import profile_site
from forefetch.traffic.sites import NO_NAME, with_twins

_STRAY_REQUESTS = 50  # fewer may all be for a minor host, and the site's own still to come


def live_profile(model: Model, requests: pl.DataFrame, site: str | None, by_host: bool) -> SiteProfile:
    """The model's profile, or that of the first live `requests` if it has none.

    If they are for none of its hosts, as on a staging server, their busiest host is taken for the site.
    `site` names that host outright, and `by_host` makes an empty model keep all hosts apart.
    """
    stored, seen = model.history.profile, profile_site(requests) if requests.height else SiteProfile()
    hosts = set(requests["host"].drop_nulls())
    named = set(with_twins({site, re.sub(r":\d+$", "", site)}) if site else ())
    own, meant = named.union(stored.own_hosts), named or hosts.intersection(stored.own_hosts)
    if not meant and requests.height < _STRAY_REQUESTS and not all(re.match(NO_NAME, host) for host in hosts):
        meant = set(stored.own_hosts)
    busiest = set(with_twins({seen.sites[0]}) if seen.absolute_urls else seen.own_hosts)
    if hosts and meant and meant.isdisjoint(busiest):
        busiest = set()
    if model.history.profiled:
        # Where agents are no longer logged, a request without one is no bot's.
        profile = replace(stored, has_agents=stored.has_agents and (seen.has_agents or requests.is_empty()))
        own |= busiest if hosts and hosts.isdisjoint(own) else set()
    else:
        names = model.facts.frame.filter(pl.col("successes") > 0)["url"]  # they keep their form
        absolute = names.str.starts_with("http://").sum() * 2 > len(names)
        profile = replace(seen, absolute_urls=absolute if len(names) else by_host or seen.absolute_urls)
        own |= busiest | (hosts if profile.absolute_urls else set())
    return replace(profile, own_hosts=tuple(sorted(own)))
